"""Regression with AR(1) errors, by exact maximum likelihood.

Errors g steps apart have correlation r = phi^g. So z[t] - r z[t-1] is independent of all before
it, with (1 - r^2) / (1 - phi^2) times the variance of one step's innovation (Jones, 1980).
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fitline.core.arrays import Array
from fitline.core.search import minimise
from fitline.core.solvers.cholesky import inverse_cholesky
from fitline.core.solvers.degree import log_likelihood
from fitline.core.summary.rows import Rows
from fitline.errors import DataError, counted, quoted
from fitline.methods.clock import Clock, series_clock
from fitline.methods.sandwich import with_cov_factor
from fitline.methods.state import Fit
from fitline.model.predict.screening import Notes
from fitline.passes.dataset import Dataset
from fitline.passes.regression import Regression, ResidualBlock
from fitline.stats.fit_stats import information
from fitline.stats.lagged import Pairs
from fitline.tables.block import Block

_STEEPEST = 8.0  # the largest atanh(phi) that is tried

_Times = Callable[[Block], Array]
_Steps = Callable[[Array, Array], Array]


def _timing(series: Dataset, clock: Clock | None) -> tuple[_Times, _Steps]:
    """Each row's time, and the steps between two. With no clock, each row of the table is one."""
    if clock is not None:
        return (lambda block: block[clock.column]), clock.steps
    if series.dropped_rows is None:
        return Block.row_numbers, lambda earlier, later: later - earlier
    dropped = series.dropped_rows()  # of one group, between whose rows lie those of the others

    def steps(earlier: Array, later: Array) -> Array:
        return 1 + np.searchsorted(dropped, later) - np.searchsorted(dropped, earlier)

    return Block.row_numbers, steps


class _Likelihood:
    """In the orthonormal basis of the least-squares fit, on the rows z = [Q, residual].

    Rows one step apart are summed once for every phi. Only gaps need a pass for each round.
    """

    def __init__(self, regression: Regression, clock: Clock | None) -> None:
        self.regression, self.n = regression, regression.count
        self.times, self.steps = _timing(regression.dataset, clock)
        steps = self.steps

        def of_neighbours(earlier: Array, later: Array) -> tuple[Array, Array]:
            gaps = steps(earlier[:, 0], later[:, 0])
            # Differences, so that nothing cancels as phi nears 1.
            both = np.hstack((later[:, 1:] - earlier[:, 1:], earlier[:, 1:]))[gaps == 1]
            return both.T @ both, np.array([len(gaps) - len(both), gaps.sum()])

        pairs = self._over_pairs(of_neighbours)
        self.neighbours, (self.gaps, self.span) = pairs.total
        self.first, self.last, self.last_time = (
            pairs.first[0, 1:],
            pairs.last[0, 1:],
            pairs.last[0, 0],
        )

    def _over_pairs(
        self, measure: Callable[[Array, Array], tuple[Array, Array]]
    ) -> Pairs[tuple[Array, Array]]:
        times = self.times

        def of_part(part: ResidualBlock) -> Pairs[tuple[Array, Array]]:
            rows = np.column_stack((times(part.block), part.basis(), part.residuals))
            return Pairs.of(rows, measure, lambda a, b: (a[0] + b[0], a[1] + b[1]))

        return self.regression.reduce(of_part, width=2 * self.regression.solution.rank + 2)

    def _whitened(self, phis: Array) -> tuple[Array, Array]:
        """For each phi, the sums of products of the independent rows, and of their log weights."""
        size, steps, stationary = len(self.first), self.steps, 1 - phis**2
        (changes, mixed), (_, levels) = (
            np.hsplit(half, 2) for half in np.vsplit(self.neighbours, 2)
        )
        slack = (1 - phis)[:, None, None]
        grams = changes + slack * (mixed + mixed.T) + slack**2 * levels
        grams += stationary[:, None, None] * np.outer(self.first, self.first)

        def of_gaps(earlier: Array, later: Array) -> tuple[Array, Array]:
            gaps = steps(earlier[:, 0], later[:, 0])
            earlier, later, gaps = earlier[gaps != 1, 1:], later[gaps != 1, 1:], gaps[gaps != 1]
            sums, logs = np.empty((len(phis), size, size)), np.empty(len(phis))
            for place, phi in enumerate(phis):
                carried, weights = _carried(phi, gaps)
                rows = (later - carried[:, None] * earlier) * np.sqrt(weights)[:, None]
                sums[place], logs[place] = rows.T @ rows, np.log(weights).sum()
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
            solved.append(
                (root, root @ effects, rss, float(log_likelihood(rss, self.n, log_weight)))
            )
        return solved

    def best_phi(self, *, positive: bool) -> float:
        def deviances(grid: Array) -> Array:
            return -np.array([loglik for *_, loglik in self.solve(np.tanh(grid))])

        return float(np.tanh(minimise(deviances, 0 if positive else -_STEEPEST, _STEEPEST, 6)))


def _carried(phi: float, gaps: Array) -> tuple[Array, Array]:
    """How much of an error is left after each gap, and the weight of what is new."""
    carried = phi**gaps
    return carried, (1 - phi**2) / np.maximum(1 - carried**2, 1e-15)


def fit_ar1(fit: Fit, regression: Regression) -> Fit:
    n, rank, solution = regression.count, regression.solution.rank, regression.solution
    if n < rank + 3:
        raise DataError(
            f"AR(1) errors need at least {rank + 3} rows for this model; there are {n}."
        )
    series = regression.dataset
    clock = series_clock(series, fit.design.spec, n)
    likelihood = _Likelihood(regression, clock)
    # A negative phi has no power for a fraction of a step.
    phi, last = likelihood.best_phi(positive=bool(clock and not clock.whole)), likelihood.last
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
        **information(loglik, rank + 2, n),
    )
    details = {
        "phi": phi,
        "last_residual": float(last[rank] - last[:rank] @ step),
        "last_spread": last[:rank] @ root * innovation,
    }
    if clock is not None:
        details |= clock.details() | {"last_time": float(likelihood.last_time)}
    elif series.dropped_rows is None:
        details["rows_after"] = int(fit.tally.total - 1 - likelihood.last_time)
    else:
        details["rows_after"] = int((series.dropped_rows() > likelihood.last_time).sum())
    fit = replace(fit, solution=moved, stats=stats, details=details)
    if note := _steps_note(clock, round(likelihood.span) - (n - 1)):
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


def forecast_decay(fit: Fit, block: Block, notes: Notes) -> Array:
    """How much of the last residual reaches each new row: phi to the number of steps ahead."""
    if "phi" not in fit.details:
        return np.zeros(block.size)
    clock = Clock.of_details(fit.details, fit.design.spec)
    if clock is not None and clock.column in block.columns:
        with np.errstate(invalid="ignore"):
            steps = clock.steps(np.array([fit.number("last_time")]), block[clock.column])
        unknown = f"no forecast: {clock.column.name} does not tell the time"
        notes.add(notes.usable & np.isnan(steps), unknown)
    else:
        steps = block.row_numbers() + 1.0 + fit.details.get("rows_after", 0)
    ahead = notes.usable & (steps > 0)
    decay = np.where(ahead, fit.number("phi") ** np.where(ahead, steps, 1), 0.0)
    felt = np.flatnonzero(np.abs(decay) > 1e-3)
    notes.add(
        felt,
        np.array([f"forecast, step {step:g} after the last row" for step in steps[felt]], object),
    )
    return decay


def innovations(fit: Fit, regression: Regression) -> Regression:
    """The regression whose errors are independent if the model is right (Prais and Winsten).

    Dividing each differenced row by 1 - r, and making up for it in its weight, keeps the constant
    column at 1.
    """
    phi, rows_of = fit.number("phi"), regression.rows_of
    times, steps = _timing(regression.dataset, Clock.of_details(fit.details, fit.design.spec))
    if not fit.details.keys() & {"whole_steps", "rows_after"}:  # saved in format 1, with no gaps
        steps = _single_steps
    ends = regression.dataset.collect(lambda block: (block.serial, block.take(slice(-1, None))))
    before = {later: last for (later, _), (_, last) in zip(ends[1:], ends, strict=False)}

    def differenced(block: Block, exact: bool) -> Rows:
        earlier = before.get(block.serial)
        whole = block if earlier is None else Block.joined([earlier, block])
        rows, when = rows_of(whole, False), times(whole)
        carried, weights = _carried(phi, steps(when[:-1], when[1:]))
        values = np.column_stack((rows.matrix(), rows.targets))
        values[1:] = values[:-1] + np.diff(values, axis=0) / np.maximum(1 - carried, 1e-15)[:, None]
        weights = np.append(1 - phi**2, weights * np.maximum(1 - carried, 1e-15) ** 2)
        own = slice(len(rows) - block.size, None)
        return Rows([values[own, :-1]], values[own, -1:], weights[own])

    return replace(regression, rows_of=differenced, joinable=False, solution=fit.solution)


def _single_steps(earlier: Array, later: Array) -> Array:
    return np.ones(len(later))
