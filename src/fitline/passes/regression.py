"""A fitted regression together with its rows: what every pass after the fit works from."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import TYPE_CHECKING

import numpy as np

from fitline.core.arrays import Array, slices
from fitline.core.solvers.solution import Solution
from fitline.core.summary.rows import Rows
from fitline.formula.design import Design
from fitline.passes.dataset import Dataset, Merge, Result
from fitline.passes.summaries import RowsOf, Summariser
from fitline.stats.lagged import Lagged
from fitline.tables.block import Block

if TYPE_CHECKING:
    from fitline.passes.absorbing import Projection
    from fitline.passes.clock import Timeline

_PART_CELLS = 250_000


class ResidualBlock:
    """One block of a regression. Each quantity is computed when it is first asked for."""

    def __init__(
        self, block: Block, rows: Rows, solution: Solution, absorbed: Projection | None = None
    ) -> None:
        self.block, self.rows, self.solution, self.absorbed = block, rows, solution, absorbed

    def __getitem__(self, span: slice) -> ResidualBlock:
        return ResidualBlock(self.block.take(span), self.rows[span], self.solution, self.absorbed)

    def pieces(self, rows: int) -> Iterable[ResidualBlock]:
        if len(self.rows) <= rows:
            return [self]
        return (self[span] for span in slices(len(self.rows), rows))

    @cached_property
    def residuals(self) -> Array:
        return self.solution.residuals(self.rows)[:, 0]

    @cached_property
    def linear(self) -> Array:
        """The fitted values, from the columns alone."""
        return self.solution.fitted(self.rows)[:, 0]

    @cached_property
    def fitted(self) -> Array:
        return self.rows.targets[:, 0] - self.residuals

    @cached_property
    def weights(self) -> Array:
        return np.ones(len(self.rows)) if self.rows.weights is None else self.rows.weights

    @cached_property
    def weighted_residuals(self) -> Array:
        if self.rows.weights is None:
            return self.residuals
        return self.residuals * np.sqrt(self.weights)

    @cached_property
    def hat(self) -> Array:
        hat = self.weights * self.solution.variances(self.rows, self.solution.inverse_cholesky)
        if self.absorbed is not None:
            hat += self.weights * self.absorbed.variances(self.block)
        return np.where(hat > 1 - 1e-10, 1.0, hat)

    def slack(self) -> Array:
        """1 - hat. Where the two nearly cancel, it is taken in double-double precision."""
        slack, solution = 1 - self.hat, self.solution
        if not self.absorbed and len(close := np.flatnonzero((slack > 0) & (slack < 1e-3))):
            basis = self.rows[close].times_exactly(solution.shift, solution.inverse_cholesky)
            hat = (basis * basis) @ np.ones((solution.rank, 1))
            slack[close] = (1 - hat[:, 0] * self.weights[close]).hi
        return slack

    def basis(self) -> Array:
        """These rows of Q, the orthonormal basis of the weighted columns."""
        basis = self.solution.apply(self.rows, self.solution.inverse_cholesky)
        return basis if self.rows.weights is None else basis * np.sqrt(self.weights)[:, None]

    def project(self, columns: Array) -> Array:
        """Q' sqrt(W) columns."""
        weighted = columns if self.rows.weights is None else columns * self.weights[:, None]
        return self.solution.project(self.rows, weighted)


@dataclass(frozen=True)
class Regression:
    """`scale` is a standard deviation of the errors that no outlier inflates, if there is one.

    `extra_df` is what absorbed effects use besides the rank, less what penalties give back.
    """

    dataset: Dataset
    design: Design
    rows_of: RowsOf
    solution: Solution
    count: int
    joinable: bool = True
    scale: float | None = None
    extra_df: int = 0
    absorbed: Projection | None = None
    panel: Timeline | None = None

    @property
    def df_resid(self) -> int:
        return self.count - self.solution.rank - self.extra_df

    @property
    def rss(self) -> float:
        return float(self.solution.rss[0])

    def reduce(
        self, work: Callable[[ResidualBlock], Result], merge: Merge[Result] = add, *, width: int = 1
    ) -> Result:
        """A pass over the parts. Work that holds `width` numbers for each row gets small parts."""
        rows_of, solution, rows = self.rows_of, self.solution, max(256, _PART_CELLS // width)

        absorbed = self.absorbed

        def on_block(block: Block) -> Result:
            own = rows_of(block, solution.needs_extended_precision)
            part = ResidualBlock(block, own, solution, absorbed)
            return reduce(merge, map(work, part.pieces(rows)))

        return self.dataset.reduce(on_block, merge)

    def squared_residuals(self) -> float:
        """The RSS, from the rows themselves."""
        return float(self.reduce(lambda part: part.weighted_residuals @ part.weighted_residuals))

    def collect(self, work: Callable[[ResidualBlock], Result]) -> list[Result]:
        return self.reduce(lambda part: [work(part)])

    def sums(
        self, work: Callable[[ResidualBlock], tuple[Array, ...]], width: int = 1
    ) -> tuple[Array, ...]:
        return self.reduce(work, lambda a, b: tuple(map(add, a, b)), width=width)

    def lagged(self, rows: Callable[[ResidualBlock], Array], kernels: Array, width: int) -> Lagged:
        panel = self.panel

        def of_part(part: ResidualBlock) -> Lagged:
            if panel is None:
                return Lagged.of(rows(part), kernels)
            return Lagged.of(np.hstack((panel.marks(part.block), rows(part))), kernels, panel.lags)

        return self.reduce(of_part, width=width)

    def derived(self, change: Callable[[ResidualBlock], Rows]) -> Summariser:
        """A summariser of other rows with the same columns, such as those with other weights."""
        rows_of, solution, absorbed = self.rows_of, self.solution, self.absorbed

        def changed(block: Block, exact: bool) -> Rows:
            rows = rows_of(block, exact or solution.needs_extended_precision)
            return change(ResidualBlock(block, rows, solution, absorbed))

        return Summariser(self.dataset, self.design, changed, self.joinable)
