"""The first rows of all a table's columns, in which to look for what a formula left out."""

from collections.abc import Sequence
from contextlib import closing, suppress
from operator import add
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from fitline.errors import FitlineError
from fitline.passes.dask.cluster import dataset_for
from fitline.passes.local import stream
from fitline.passes.model_frame import ModelFrame
from fitline.tables.block import NUMERIC_KINDS, Block, Field
from fitline.tables.source import Source

HEAD_ROWS = 60_000
_MOST_COLUMNS = 60
# Each remedy that is tried looks again.
_READ: WeakKeyDictionary[Source, dict[str, dict[Field, Any]]] = WeakKeyDictionary()


def head(block: Block) -> list[Block]:
    inside = np.flatnonzero(block.row_numbers() < HEAD_ROWS)
    return [block.take(inside)] if len(inside) else []


def other_columns(frame: ModelFrame) -> dict[Field, Any]:
    """Those that the frame does not hold. Any that cannot be read is of no use, and is left out."""
    if frame.dataset.is_subset and frame.whole is None:  # a group is refitted only with its own
        return {}
    source = frame.source
    held = {source.resolve(field.name) for field in frame.spec.fields}
    names = [name for name in source.names if name and name not in held][:_MOST_COLUMNS]
    known, fields = _READ.setdefault(source, {}), list[Field]()
    new: dict[str, dict[Field, Any]] = {name: {} for name in names if name not in known}
    for name in new:
        with suppress(FitlineError, OSError):
            kind = source.kind(source.resolve(name))
            fields.append(Field(name, kind if kind in NUMERIC_KINDS else "category"))
    for field, values in _read(source, fields).items():
        new[field.name] = {field: values}
    known.update(new)  # only now, or another thread or an interrupt would find them empty
    return {field: values for name in names for field, values in known[name].items()}


def _read(source: Source, fields: Sequence[Field]) -> dict[Field, Any]:
    if not fields:
        return {}
    try:
        return Block.joined(_first_blocks(source, fields)).columns
    except (FitlineError, OSError):
        half = len(fields) // 2
        if half:
            return _read(source, fields[:half]) | _read(source, fields[half:])
    name, kind = fields[0]  # an ID may be a number in most rows only
    return {} if kind == "category" else _read(source, [Field(name, "category")])


def _first_blocks(source: Source, fields: Sequence[Field]) -> list[Block]:
    if source.is_remote:
        dataset = dataset_for(source)
        dataset.scan(source, fields, lambda block: block, lambda block: 0, add)
        return dataset.reduce(head)
    blocks: list[Block] = []
    with closing(stream(source, fields, lambda block: None)) as reading:  # type: ignore[type-var]
        for block, _ in reading:
            blocks += head(block)
            if block.start + block.size >= HEAD_ROWS:
                break
    return blocks
