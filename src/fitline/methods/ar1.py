"""Regression with AR(1) errors, by exact maximum likelihood.

Errors g steps apart have correlation r = phi^g. So z[t] - r z[t-1] is independent of all before
it, with (1 - r^2) / (1 - phi^2) times the variance of one step's innovation (Jones, 1980). With
weights, that holds for the rows times the roots of their weights, as in R's nlme.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from fitline.core.arrays import Array, long_dot
from fitline.core.search import minimise
from fitline.core.solvers.cholesky import inverse_cholesky
from fitline.core.solvers.degree import log_likelihood
from fitline.core.solvers.least_squares import Goal
from fitline.core.summary.rows import Rows
from fitline.errors import DataError, counted, quoted
from fitline.formula.specification import Specification
from fitline.methods.method import Method
from fitline.methods.sandwich import with_cov_factor
from fitline.methods.state import Fit
from fitline.passes.clock import Clock, Timeline
from fitline.passes.dataset import Dataset
from fitline.passes.regression import Regression, ResidualBlock
from fitline.passes.summaries import Summariser
from fitline.stats.fit_stats import information
from fitline.stats.lagged import Pairs
from fitline.tables.block import Block

_STEEPEST = 8.0  # the largest atanh(phi) that is tried

# From rows, the share of each residual that reaches the next, and the weight of what is new.
_Change = Callable[[ResidualBlock, Array, Array], Rows]


class _Likelihood:
    """In the orthonormal basis of the least-squares fit, on the rows z = [Q, residual].

    Rows one step apart are summed once for every phi. Only gaps need a pass for each round.
    """

    def __init__(self, regression: Regression, timeline: Timeline) -> None:
        self.regression, self.n = regression, regression.count
        self.marks, self.steps = timeline.marks, timeline.steps
        steps = self.steps  # so that the work sent to a worker does not take `self` along

        def of_neighbours(earlier: Array, later: Array) -> tuple[Array, Array]:
            gaps = steps(earlier, later)
            # Differences, so that nothing cancels as phi nears 1.
            both = np.hstack((later[:, 2:] - earlier[:, 2:], earlier[:, 2:]))[gaps == 1]
            return long_dot(both.T, both), np.array(
                [len(gaps) - len(both), (gaps[gaps < np.inf] - 1).sum()]
            )

        pairs = self._over_pairs(of_neighbours)
        self.neighbours, (self.gaps, self.skipped) = pairs.total
        self.first = pairs.first[0, 2:]

    def _over_pairs(
        self, measure: Callable[[Array, Array], tuple[Array, Array]]
    ) -> Pairs[tuple[Array, Array]]:
        marks = self.marks

        def of_part(part: ResidualBlock) -> Pairs[tuple[Array, Array]]:
            rows = np.column_stack((marks(part.block), part.basis(), part.weighted_residuals))
            return Pairs.of(rows, measure, lambda a, b: (a[0] + b[0], a[1] + b[1]))

        return self.regression.reduce(of_part, width=2 * self.regression.solution.rank + 2)

    def _whitened(self, phis: Array) -> tuple[Array, Array]:
        """For each phi, the sums of products of the independent rows, and of their log weights."""
        size, steps, stationary = len(self.first), self.steps, 1 - phis**2
        changes, mixed = self.neighbours[:size, :size], self.neighbours[:size, size:]
        levels = self.neighbours[size:, size:]
        slack = (1 - phis)[:, None, None]
        grams = changes + slack * (mixed + mixed.T) + slack**2 * levels
        grams += stationary[:, None, None] * np.outer(self.first, self.first)

        def of_gaps(earlier: Array, later: Array) -> tuple[Array, Array]:
            gaps = steps(earlier, later)
            earlier, later, gaps = earlier[gaps != 1, 2:], later[gaps != 1, 2:], gaps[gaps != 1]
            sums, logs = np.empty((len(phis), size, size)), np.empty(len(phis))
            for place, phi in enumerate(phis):
                carried, weights = _carried(phi, gaps)
                rows = (later - carried[:, None] * earlier) * np.sqrt(weights)[:, None]
                sums[place], logs[place] = long_dot(rows.T, rows), np.log(weights).sum()
            return sums, logs

        sums, logs = self._over_pairs(of_gaps).total if self.gaps else (0.0, 0.0)
        return grams + sums, np.log(stationary) + logs

    def solve(self, phis: Array) -> list[tuple[Array, Array, float, float]]:
        """For each phi: the root, the coefficients, the RSS and the log-likelihood."""
        solved = []
        for gram, log_weight in zip(*self._whitened(phis), strict=True):
            root = inverse_cholesky(gram[:-1, :-1])
            assert root is not None
            effects = root.T @ gram[:-1, -1]
            rss = float(gram[-1, -1] - effects @ effects)
            loglik = float(log_likelihood(rss, self.n, log_weight))
            solved.append((root, root @ effects, rss, loglik))
        return solved

    def best_phi(self, *, positive: bool) -> float:
        def deviances(grid: Array) -> Array:
            return -np.array([loglik for *_, loglik in self.solve(np.tanh(grid))])

        return float(np.tanh(minimise(deviances, 0 if positive else -_STEEPEST, _STEEPEST, 6)))


def _carried(phi: float, gaps: Array) -> tuple[Array, Array]:
    """How much of an error is left after each gap, and the weight of what is new."""
    carried = phi**gaps
    return carried, (1 - phi**2) / np.maximum(1 - carried**2, 1e-15)


def fit_ar1(fit: Fit, series: Dataset, timeline: Timeline) -> Fit:
    regression, n, solution = fit.regression(series), fit.tally.used, fit.solution
    rank = solution.rank
    if fit.is_perfect:
        raise DataError("The fit is perfect, so there are no errors for errors='ar1' to model.")
    if n < rank + 3:
        raise DataError(
            f"AR(1) errors need at least {rank + 3} rows for this model; there are {n}."
        )

    clock, likelihood = timeline.clock, _Likelihood(regression, timeline)
    if timeline.units is not None and len(timeline.units) == n:
        raise DataError("No unit of the panel has two rows, so there is no correlation to find.")
    # A negative phi has no power for a fraction of a step.
    phi = likelihood.best_phi(positive=bool(clock and not clock.whole))
    ((root, step, rss, loglik),) = likelihood.solve(np.array([phi]))

    coef = solution.coef + solution.inverse_cholesky @ step[:, None]
    moved = replace(
        solution, coef=coef, inverse_cholesky=solution.inverse_cholesky @ root, rss=np.array([rss])
    )
    innovation = (rss / (n - rank)) ** 0.5
    plain_rss = regression.rss + float(step @ step)
    r2 = 1 - plain_rss * (1 - fit.stats.r2) / regression.rss
    stats = replace(
        fit.stats,
        sigma=(rss / n / (1 - phi**2)) ** 0.5,
        rss=plain_rss,
        r2=r2,
        adj_r2=1 - (1 - r2) * (n - fit.design.spec.intercept) / (n - rank),
        **information(loglik + fit.summary.log_weight / 2, rank + 2, n),
    )
    fit = replace(fit, solution=moved, stats=stats, ar1=Ar1(phi, clock))

    if note := _steps_note(clock, round(likelihood.skipped)):
        fit = fit.with_note(note)
    return with_cov_factor(fit, moved.inverse_cholesky * innovation)


def _steps_note(clock: Clock | None, skipped: int) -> str:
    gaps = f"AR(1) errors count the gaps: {counted(skipped, 'step')} with no usable row."
    if clock is None:
        return gaps if skipped else ""
    step = f"A step of {quoted(clock.column.name)} is {clock.step_text()}"
    if not clock.whole:
        return f"{step}, its typical gap. Errors g steps apart have correlation phi^g."
    return f"{step}. {gaps}" if skipped else f"{step}."


@dataclass(frozen=True)
class Ar1(Method):
    """The `last_` values are those of the last row, from which forecasts go on.

    With no clock, `rows_after` counts the unusable rows that follow it.
    """

    phi: float
    clock: Clock | None
    counts_gaps: bool = True  # format 1 did not
    last_residual: float = 0.0
    last_cov_factor: Array = field(default_factory=lambda: np.empty(0))
    last_weight: float = 1.0
    last_time: float = np.nan
    rows_after: int = 0

    needs_all_rows: ClassVar[bool] = True

    def with_last_row(self, fit: Fit, series: Dataset) -> Ar1:
        block = series.reduce(lambda block: block.take(slice(-1, None)), lambda _, later: later)
        last = ResidualBlock(block, fit.regression(series).rows_of(block, True), fit.solution)
        time = float(Timeline(self.clock).marks(block)[0, 1])
        if series.dropped_rows is None:
            after = fit.tally.total - 1 - time
        else:
            after = (series.dropped_rows() > time).sum()
        return replace(
            self,
            last_residual=float(last.residuals[0]),
            last_cov_factor=fit.solution.apply(last.rows, fit.cov_factor)[0],
            last_weight=float(last.weights[0]),
            last_time=time,
            rows_after=0 if self.clock else int(after),
        )

    def steps_ahead(self, block: Block) -> Array:
        """From the last row to each new one; NaN where its time cannot be read."""
        if self.clock is None or self.clock.column not in block.columns:
            return block.row_numbers() + 1.0 + self.rows_after
        with np.errstate(invalid="ignore"):
            return self.clock.steps(np.array([self.last_time]), block[self.clock.column])

    def _paired(self, regression: Regression, timeline: Timeline, change: _Change) -> Regression:
        """The regression after a change to each row that depends on the row before it."""
        phi, rows_of, solution = self.phi, regression.rows_of, regression.solution
        marks, steps = timeline.marks, timeline.steps
        ends = regression.dataset.collect(lambda block: (block.serial, block.take(slice(-1, None))))
        before = {later: last for (later, _), (_, last) in zip(ends[1:], ends, strict=False)}

        def changed(block: Block, exact: bool) -> Rows:
            earlier = before.get(block.serial)
            whole = block if earlier is None else Block.joined([earlier, block])
            part, when = ResidualBlock(whole, rows_of(whole, False), solution), marks(whole)
            gaps = steps(when[:-1], when[1:]) if self.counts_gaps else np.ones(len(when) - 1)
            carried, shares = _carried(phi, gaps)
            carried *= np.sqrt(part.weights[:-1] / part.weights[1:])
            return change(part, carried, np.append(1 - phi**2, shares))[whole.size - block.size :]

        return replace(regression, rows_of=changed, joinable=False)

    def whitened(self, regression: Regression, timeline: Timeline) -> Regression:
        """The rows whose errors are independent if the model is right (Prais and Winsten)."""
        return self._paired(regression, timeline, _differenced)

    def innovations(self, regression: Regression, timeline: Timeline) -> Regression:
        """What the checks examine.

        Uneven weights can all but cancel the constant of a whitened row, and leave it no scale.
        Then the rows stay as they are, and only their residuals are whitened.
        """
        if "weights" not in regression.design.spec.roles:
            return self.whitened(regression, timeline)
        own = self._paired(regression, timeline, _with_innovations)
        rows = Summariser(own.dataset, own.design, own.rows_of, joinable=False)
        intercept = own.design.spec.intercept
        first = rows.first_summary(own.count, intercept)
        _, attempt = rows.refine(first, Goal(intercept, own.solution.columns))
        return replace(own, solution=attempt.solution)

    def words(self, fit: Fit) -> str:
        return f"maximum likelihood with AR(1) errors, phi {self.phi:.4g}"

    def details(self) -> dict[str, Any]:
        own: dict[str, Any] = {"phi": self.phi, "last_residual": self.last_residual}
        if self.clock is None:
            return own
        name, step = self.clock.column.name, self.clock.step
        return own | {"clock": name, "time_step": step, "last_time": self.last_time}

    def record(self) -> dict[str, Any]:
        own = {"last_spread": self.last_cov_factor, "last_weight": self.last_weight}
        if self.counts_gaps:
            own |= self.clock.calendar() if self.clock else {"rows_after": self.rows_after}
        return self.details() | own

    @staticmethod
    def restored(record: Mapping[str, Any], spec: Specification) -> Ar1:
        clock = None
        if "clock" in record:
            clock = Clock.restored(record, spec.number_field(record["clock"]))
        return Ar1(
            record["phi"],
            clock,
            counts_gaps="whole_steps" in record or "rows_after" in record,
            last_residual=record["last_residual"],
            last_cov_factor=record["last_spread"],
            last_weight=record.get("last_weight", 1.0),
            last_time=record.get("last_time", np.nan),
            rows_after=record.get("rows_after", 0),
        )


def _differenced(part: ResidualBlock, carried: Array, shares: Array) -> Rows:
    """Dividing each row by 1 - r, and making up for it in its weight, keeps the constant at 1."""
    slack = np.where(np.abs(1 - carried) < 1e-15, 1e-15, 1 - carried)
    values = np.column_stack((part.rows.matrix(), part.rows.targets))
    values[1:] = values[:-1] + np.diff(values, axis=0) / slack[:, None]
    return Rows([values[:, :-1]], values[:, -1:], part.weights * shares * np.append(1, slack**2))


def _with_innovations(part: ResidualBlock, carried: Array, shares: Array) -> Rows:
    innovations = part.residuals - np.append(0.0, carried * part.residuals[:-1])
    return part.rows.with_targets(part.fitted + innovations * np.sqrt(shares), part.weights)
