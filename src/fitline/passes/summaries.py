"""Least squares over a dataset: summarise each block, merge, solve."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fitline.core.solvers.least_squares import Attempt, Goal
from fitline.core.solvers.refinement import is_small, refine
from fitline.core.summary.centring import choose_centring
from fitline.core.summary.double_double import DoubleDouble
from fitline.core.summary.limits import OutOfRange
from fitline.core.summary.rows import Rows
from fitline.core.summary.summarise import summarise
from fitline.core.summary.summary import Centring, Summary
from fitline.errors import quoted
from fitline.formula.design import Design
from fitline.formula.matrix import design_rows, rows_per_block
from fitline.passes.dataset import Dataset
from fitline.tables.block import Block

_KEPT_ROWS = 5000
RowsOf = Callable[[Block, bool], Rows]  # the flag asks for products in double-double precision


def rows_of_design(design: Design) -> RowsOf:
    """The rows of a small table are kept, since making them costs more than a pass over them."""
    kept: dict[bool, tuple[Block, Rows]] = {}

    def rows_of(block: Block, exact: bool) -> Rows:
        last, rows = kept.get(exact, (None, None))
        if rows is None or last is not block:
            rows = design_rows(design, block, exact=exact)
            if block.size <= _KEPT_ROWS:
                kept[exact] = block, rows
        return rows

    return rows_of


@dataclass(frozen=True)
class Summariser:
    """Summarises the rows that `rows_of` makes of each block, which have the design's columns."""

    dataset: Dataset
    design: Design
    rows_of: RowsOf
    joinable: bool = True  # false if `rows_of` depends on which block it is given

    @staticmethod
    def of(dataset: Dataset, design: Design) -> Summariser:
        return Summariser(dataset.in_pieces(rows_per_block(design)), design, rows_of_design(design))

    def centring(self, exact: bool, intercept: bool) -> Centring:
        rows_of, columns = self.rows_of, self.design.selected
        return self.dataset.on_sample(
            lambda block: choose_centring(rows_of(block, False), intercept, columns, exact=exact)
        )

    def summary(self, centring: Centring, exact: bool) -> Summary:
        dataset, rows_of, width = self.dataset, self.rows_of, len(self.design.columns)
        # A block's summary has columns^2 numbers, so with many columns blocks are joined.
        if width > 300 and self.joinable:
            dataset = dataset.in_larger_blocks(min(500 * width, 4 * rows_per_block(self.design)))
        try:
            return dataset.reduce(lambda b: summarise(rows_of(b, exact), centring, exact=exact))
        except OutOfRange as error:
            if error.column >= width:
                raise error.about("the response") from None
            raise error.about(quoted(self.design.name(1 + error.column))) from None

    def first_summary(self, count: float, intercept: bool) -> Summary:
        exact = is_small(int(count) // 4, len(self.design.columns))  # a formula's overhead hides it
        return self.summary(self.centring(exact, intercept), exact)

    def refine(self, summary: Summary, goal: Goal) -> tuple[Summary, Attempt]:
        return refine(summary, self, goal)

    def total(self, work: Callable[[Rows], DoubleDouble]) -> DoubleDouble:
        rows_of = self.rows_of
        return self.dataset.reduce(lambda block: work(rows_of(block, True)))

    def gram(self, shift: np.ndarray, exact: bool) -> Summary:
        """The summary about a given shift, of rows whose one target does not matter."""
        return self.summary(Centring(np.append(shift, 0.0), np.zeros((len(shift), 1))), exact)
