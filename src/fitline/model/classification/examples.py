"""Labelled rows, in an order and in folds that follow from their values alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitline.core.arrays import Array, scatter
from fitline.core.classify.discriminant import one_hot
from fitline.core.summary.rows import Rows
from fitline.formula.design import Design
from fitline.formula.matrix import design_rows
from fitline.passes.dataset import Dataset
from fitline.passes.folds import fold_keys
from fitline.passes.local import LocalDataset
from fitline.tables.block import Block

FOLDS = 5
SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class Encoding:
    """How a block becomes numbers.

    Every level of a category has a column, so that none is special.
    """

    design: Design
    classes: Sequence[str]

    def rows(self, block: Block) -> Rows:
        return design_rows(self.design, block, response=False)

    def codes(self, block: Block) -> Array:
        return block[self.design.spec.response_fields[0]].codes_in(self.classes).astype(np.intp)

    def labelled_rows(self, block: Block, exact: bool) -> Rows:
        rows = design_rows(self.design, block, exact=exact, response=False)
        return rows.with_targets(one_hot(self.codes(block), len(self.classes)), None)

    def keys(self, block: Block) -> Array:
        return fold_keys(self.design, block, self.design.spec.predictor_fields)

    def shuffled(self, block: Block) -> Block:
        return block.take(np.lexsort((self.codes(block), self.keys(block))))


def sample_of(dataset: Dataset, encoding: Encoding, count: int) -> Block:
    """All the rows, or about `SAMPLE_ROWS` of them."""
    share = SAMPLE_ROWS / count

    def chosen(block: Block) -> Block:
        draws = (encoding.keys(block) % np.uint64(1 << 30)) / (1 << 30)
        return block.take(np.flatnonzero(draws < share))

    def evenly(block: Block) -> Block:
        return block.take(slice(None, None, max(round(1 / share), 1)))

    sample = Block.joined(dataset.collect(chosen))
    if share < 1 and not SAMPLE_ROWS * 0.9 < sample.size < SAMPLE_ROWS * 1.1:  # few distinct rows
        sample = Block.joined(dataset.collect(evenly))
    return encoding.shuffled(sample)


@dataclass(frozen=True)
class Examples:
    """Rows to learn from: one block in memory, or a whole dataset."""

    encoding: Encoding
    rows: Block | Dataset

    @property
    def dataset(self) -> Dataset:
        return LocalDataset.of_block(self.rows) if isinstance(self.rows, Block) else self.rows

    def shuffled(self) -> Examples:
        encoding = self.encoding
        if isinstance(self.rows, Block):
            return self
        # Equal rows have equal keys; their row numbers spread them out.
        mixed = self.rows.sorted_by(
            lambda block: (encoding.keys(block) / 2**44 + scatter(block.row_numbers())) % 1
        )
        return Examples(encoding, mixed)
