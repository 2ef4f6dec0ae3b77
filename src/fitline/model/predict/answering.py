"""Run a model's predictor over new rows, block by block."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from fitline.core.arrays import Array
from fitline.passes.local import stream
from fitline.tables.block import Block, Field, Labels
from fitline.tables.result import Table
from fitline.tables.source import Source


class BlockPredictor(Protocol):
    def fields(self, source: Source) -> list[Field]: ...

    def __call__(self, block: Block) -> dict[str, Array]: ...


def answers_as_table(source: Source, predictor: BlockPredictor) -> Table:
    fields = predictor.fields(source)
    parts = source.settling(lambda: [part for _, part in answers(source, fields, predictor)])
    table = Table.stacked([Table(part) for part in parts])
    return Table(table.to_dict(), source.row_labels(fields))


def answers(
    source: Source, fields: list[Field], work: Callable[[Block], dict[str, Array]]
) -> Iterator[tuple[Block, dict[str, Array]]]:
    """Each block of new rows with its answers. A table with no rows gives one empty block."""
    empty = True
    for pair in stream(source, fields, work):
        empty = False
        yield pair
    if empty:
        columns = {
            f: Labels.of([]) if f.kind in ("category", "verbatim") else np.empty(0) for f in fields
        }
        block = Block.of_columns(columns)
        yield block, work(block)


def beside_input(source: Source, predictor: BlockPredictor) -> Iterator[dict[str, Any]]:
    """The columns of the data as they were, and then the predictions."""
    originals = [Field(name, "verbatim") for name in source.copies]
    needed = predictor.fields(source)

    def predict(block: Block) -> dict[str, Array]:
        return predictor(replace(block, columns={field: block[field] for field in needed}))

    for block, predicted in answers(source, [*needed, *originals], predict):
        columns = {}
        for field in originals:
            name = field.name
            while name in predicted or (name != field.name and name in source.copies):
                name += "_input"
            columns[name] = block[field]
        yield columns | predicted
