"""Deal rows into folds, and summarise each."""

from collections.abc import Callable, Iterable
from operator import add

import numpy as np

from fitline.core.arrays import Array
from fitline.core.summary.summarise import summarise
from fitline.core.summary.summary import Centring, Summary
from fitline.formula.design import Design
from fitline.passes.summaries import Summariser
from fitline.tables.block import Block, Field, row_hashes


def fold_keys(design: Design, block: Block, fields: Iterable[Field]) -> Array:
    """Keys from a row's values, which no order of rows, unit or offset changes."""
    columns = []
    for field in fields:
        if field.kind == "category":
            columns.append(block[field])
        else:
            low, high = design.range_of(field)
            position = (block[field] - low) / (high - low or 1.0)
            columns.append(np.floor(position * 1_000_003 + 0.3183))
    return row_hashes(columns, block.size) >> np.uint64(20)


def fold_summaries(
    rows: Summariser,
    centring: Centring,
    exact: bool,
    folds_of: Callable[[Block], Array],
    count: int,
) -> list[Summary]:
    """In one pass. `folds_of` gives each row of a block its fold, below `count`."""
    rows_of = rows.rows_of

    def by_fold(block: Block) -> list[Summary]:
        own, folds = rows_of(block, exact), folds_of(block)
        members = (np.flatnonzero(folds == fold) for fold in range(count))
        return [summarise(own[index], centring, exact=exact) for index in members]

    return rows.dataset.reduce(by_fold, lambda a, b: list(map(add, a, b)))
