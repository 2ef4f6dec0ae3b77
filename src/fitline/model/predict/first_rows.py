"""Recognise the table that a series was fitted to, so that its rows are not taken for the future.

Only checksums of its first rows are kept.
"""

import hashlib
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from fitline.errors import DataError
from fitline.formula.specification import Specification
from fitline.passes.local import stream
from fitline.passes.model_frame import ModelFrame
from fitline.tables.block import Block, Field, is_missing, row_hashes
from fitline.tables.parse.meaning import Unsettled
from fitline.tables.source import Source

_MOST_ROWS, _ENOUGH_VALUES = 1000, 5


class Checksum(NamedTuple):
    """Of so many `rows`."""

    with_response: bool
    rows: int
    digest: str


def checksums_of(frame: ModelFrame) -> list[Checksum]:
    spec, block = frame.spec, _first_rows(frame, True)
    # A few different responses do not recur by chance.
    with np.errstate(all="ignore"):
        firsts = np.sort(np.unique(spec.response_values(block), return_index=True)[1])
    rows = int(firsts[_ENOUGH_VALUES - 1]) + 1 if len(firsts) >= _ENOUGH_VALUES else block.size
    found = [Checksum(True, rows, _digest(block, _fields(spec, True), rows))]
    # Seasons do recur, so predictors alone must include one that seldom repeats.
    block = _first_rows(frame, False)
    enough = max(_ENOUGH_VALUES, 0.6 * block.size)
    if any(len(np.unique(block[field].round(9))) >= enough for field in spec.number_fields):
        found.append(Checksum(False, block.size, _digest(block, _fields(spec, False), block.size)))
    return found


def _first_rows(frame: ModelFrame, with_response: bool) -> Block:
    """As `predict` will see them, which keeps those that the fit dropped for other columns."""
    dataset, fields = frame.dataset, _fields(frame.spec, with_response)
    head = dataset.reduce(lambda block: block.take(slice(_MOST_ROWS)), lambda first, _: first)
    is_whole = frame.survey.tally.used == frame.survey.tally.total
    if not fields or is_whole or dataset.is_subset or dataset.is_remote:
        return head
    try:
        seen = _complete_rows(frame.source, fields, head.size)
    except DataError:  # a refit has its rows, even if their file has gone
        return head
    return head if seen is None else seen.take(slice(head.size))


def starts_as_fitted(spec: Specification, checksums: Sequence[Checksum], source: Source) -> bool:
    """Where the table has the response, that decides."""
    has_response = all(source.has(field.name) for field in spec.response_fields)
    for with_response, rows, digest in checksums:
        if with_response and not has_response:
            continue
        fields = _fields(spec, with_response)
        try:
            head = _complete_rows(source, fields, rows)
        except Unsettled:
            raise
        except DataError:  # a prediction needs no response, so this one may hold anything
            continue
        if head is not None:
            return _digest(head, fields, rows) == digest
    return False


def _fields(spec: Specification, with_response: bool) -> list[Field]:
    response = spec.response_fields if with_response else []
    return sorted({*response, *spec.predictor_fields})


def _complete_rows(source: Source, fields: Sequence[Field], rows: int) -> Block | None:
    """At least so many, from the start of the table; or None."""
    blocks: list[Block] = []
    with closing(stream(source, fields, lambda block: None)) as reading:  # type: ignore[type-var]
        for block, _ in reading:
            gaps = np.any([is_missing(block[field]) for field in fields], axis=0)
            blocks.append(block.take(np.flatnonzero(~gaps)[:rows]))
            if sum(own.size for own in blocks) >= rows:
                return Block.joined(blocks)
            if block.start > 10 * _MOST_ROWS:
                break
    return None


def _digest(block: Block, fields: Sequence[Field], rows: int) -> str:
    hashes = row_hashes([block[field][:rows] for field in fields], rows)
    return hashlib.sha256(hashes.astype("<u8").tobytes()).hexdigest()[:12]
