"""Regression with AR(1) errors, by exact maximum likelihood."""

from dataclasses import replace
from functools import partial

import numpy as np

from fitline.core.arrays import Array
from fitline.core.cholesky import inverse_root
from fitline.core.degree import log_likelihood
from fitline.core.rows import Rows
from fitline.core.search import minimise
from fitline.errors import DataError, quoted
from fitline.model.sandwich import with_spread
from fitline.model.screening import Notes
from fitline.model.state import Fit
from fitline.passes.regression import Regression
from fitline.stats.fit_stats import information
from fitline.tables.block import Block, Field

_STEEPEST = 8.0  # the largest atanh(phi) that is tried


class _Likelihood:
    """In the orthonormal basis of the least-squares fit, on the rows z = [Q, residual]."""

    def __init__(self, regression: Regression) -> None:
        self.n, self.rank = regression.count, regression.solution.rank
        lagged = regression.lagged(
            lambda part: np.column_stack((part.basis(), part.residuals)), np.eye(2), self.rank + 1
        )
        (self.same, self.previous), first, self.last = lagged.sums, lagged.head[0], lagged.tail[0]
        self.inner = self.same - np.outer(first, first) - np.outer(self.last, self.last)

    def solve(self, phi: float) -> tuple[Array, Array, float]:
        """Root, coefficients and RSS on the rows z[t] - phi z[t-1] and sqrt(1 - phi^2) z[0]."""
        gram = self.same - phi * (self.previous + self.previous.T) + phi**2 * self.inner
        root = inverse_root(gram[:-1, :-1])
        assert root is not None
        effects = root.T @ gram[:-1, -1]
        return root, root @ effects, float(gram[-1, -1] - effects @ effects)

    def at(self, phi: float) -> float:
        return float(log_likelihood(self.solve(phi)[2], self.n, np.log1p(-(phi**2))))

    def best_phi(self) -> float:
        def deviances(grid: Array) -> Array:
            return -np.array([self.at(phi) for phi in np.tanh(grid)])

        return float(np.tanh(minimise(deviances, -_STEEPEST, _STEEPEST, rounds=6)))


def fit_ar1(fit: Fit, regression: Regression) -> Fit:
    n, rank, solution = regression.count, regression.solution.rank, regression.solution
    if n < rank + 3:
        raise DataError(
            f"AR(1) errors need at least {rank + 3} rows for this model; there are {n}."
        )
    likelihood = _Likelihood(regression)
    phi, last = likelihood.best_phi(), likelihood.last
    root, step, rss = likelihood.solve(phi)
    coef = solution.coef + solution.root @ step[:, None]
    moved = replace(solution, coef=coef, root=solution.root @ root, rss=np.array([rss]))
    innovation = (rss / (n - rank)) ** 0.5
    plain_rss = regression.rss + float(step @ step)
    r2 = 1 - plain_rss * (1 - fit.stats.r2) / regression.rss
    stats = replace(
        fit.stats,
        sigma=(rss / n / (1 - phi**2)) ** 0.5,
        rss=plain_rss,
        r2=r2,
        adj_r2=1 - (1 - r2) * (n - fit.design.spec.intercept) / (n - rank),
        **information(likelihood.at(phi), rank + 2, n),
    )
    details = {
        "phi": phi,
        "last_residual": float(last[rank] - last[:rank] @ step),
        "last_spread": last[:rank] @ root * innovation,
        **_clock(regression),
    }
    fit = replace(fit, solution=moved, stats=stats, details=details)
    return with_spread(fit, moved.root * innovation)


def _clock(regression: Regression) -> dict[str, float | str]:
    """The column that tells the time: `order`, or a predictor that rises in near-even steps."""
    spec = regression.design.spec
    order = spec.role_field("order")

    def span(column: Field, block: Block) -> tuple[float, float, float]:
        return block[column][0], block[column][-1], np.diff(block[column]).min(initial=np.inf)

    for column in [order] if order else spec.number_fields:
        starts, ends, gaps = np.array(regression.dataset.collect(partial(span, column))).T
        step = (ends[-1] - starts[0]) / (regression.count - 1)
        smallest = min(gaps.min(), (starts[1:] - ends[:-1]).min(initial=np.inf))
        if order and smallest == 0:
            raise DataError(
                f"errors='ar1' follows one series, but {quoted(order.name)} has repeated "
                "values. For several series, use by or cluster."
            )
        if step > 0 and (order or smallest > step / 2):
            return {"clock": column.name, "last_time": float(ends[-1]), "time_step": float(step)}
    return {}


def forecast_decay(fit: Fit, block: Block, notes: Notes) -> Array:
    """How much of the last residual reaches each new row: phi to the number of steps ahead."""
    if "phi" not in fit.details:
        return np.zeros(block.size)
    clock = (
        fit.design.spec.number_field(str(fit.details["clock"])) if "clock" in fit.details else None
    )
    if clock in block.columns:
        steps = np.rint((block[clock] - fit.number("last_time")) / fit.number("time_step"))
    else:
        steps = block.row_numbers() + 1.0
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

    Dividing each differenced row by 1 - phi, and making up for it in its weight, keeps the
    constant column at 1.
    """
    phi, rows_of = fit.number("phi"), regression.rows_of
    ends = regression.dataset.collect(lambda block: (block.serial, block.take(slice(-1, None))))
    before = {later: last for (later, _), (_, last) in zip(ends[1:], ends, strict=False)}

    def differenced(block: Block, exact: bool) -> Rows:
        earlier = before.get(block.serial)
        rows = rows_of(block if earlier is None else Block.joined([earlier, block]), False)
        values = np.column_stack((rows.matrix(), rows.targets))
        weights = np.full(len(rows), (1 - phi) ** 2)
        values[1:] = values[:-1] + np.diff(values, axis=0) / (1 - phi)
        weights[0] = 1 - phi**2
        own = slice(len(rows) - block.size, None)
        return Rows([values[own, :-1]], values[own, -1:], weights[own])

    return replace(regression, rows_of=differenced, joinable=False, solution=fit.solution)
