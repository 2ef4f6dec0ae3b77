"""Separation: a direction of the coefficients along which the likelihood rises for ever.

Along such a direction d, each row either stays (x'd = 0) or moves towards the bound at which its
response lies (Albert and Anderson, 1984). Newton's steps come to point that way, but a slow fit
could look the same. So nothing is concluded from the size of a coefficient: the step only suggests
a direction, and a pass over the rows then proves or refutes it. The rows that it moves are fitted
exactly in the limit. The others are fitted without them, and may in turn be separated.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fitline.core.arrays import Array, row_norms
from fitline.core.solvers.least_squares import Goal
from fitline.core.solvers.solution import Solution
from fitline.core.summary.double_double import DoubleDouble
from fitline.core.summary.rows import Rows
from fitline.core.summary.summary import Summary
from fitline.methods.state import Fit
from fitline.passes.regression import Regression, ResidualBlock

if TYPE_CHECKING:
    from fitline.methods.families.likelihood import Likelihood

_MOVED = 1e-4  # of a linear predictor, along a direction that moves separated rows by 1 or more
_NEAR = 1e-2  # the deviance of a row that may be on its way to its bound, against the typical
_MOST_TRIES = 8


@dataclass(frozen=True)
class Separation:
    """`directions` are in the order in which they were found; the first that moves a row decides.

    `unbounded` are the rows of the coefficients, as they are shown, that the other rows leave open.
    """

    directions: tuple[DoubleDouble, ...] = ()
    unbounded: Array = field(default_factory=lambda: np.empty(0, np.intp))
    rows: int = 0

    def sides(self, solution: Solution, rows: Rows) -> Array:
        """-1 or 1 for a row whose linear predictor goes to -inf or inf, and 0 for the others."""
        sides = np.zeros(len(rows))
        for direction in self.directions[::-1]:
            moves = solution.apply(rows, direction)[:, 0]
            sides = np.where(np.abs(moves) > _MOVED, np.sign(moves), sides)
        return sides


def separated(
    fit: Fit, objective: Likelihood, regression: Regression, step: DoubleDouble
) -> Fit | None:
    """The fit without the rows that a direction near the step separates; None if there is none."""
    direction = _proven_direction(fit, objective, regression, step)
    if direction is None:
        return None
    old = objective.separation
    objective = replace(objective, separation=replace(old, directions=(*old.directions, direction)))
    summary, solution, free = _pinned_by(
        fit, regression, lambda part: objective.observed(part).weights
    )

    # A coefficient is left open if it changes along a direction that the other rows do not see.
    changes = np.abs(fit.shown(free)) / np.maximum(_unit_errors(fit), 1e-300)[:, None]
    unbounded = np.flatnonzero((changes > 1e-7 * changes.max(axis=0)).any(axis=1))
    separation = Separation(
        objective.separation.directions,
        np.union1d(old.unbounded, unbounded),
        fit.tally.used - round(summary.count),
    )
    dropped = np.setdiff1d(fit.solution.kept, solution.kept)
    solution = replace(solution, coef=fit.solution.coef - free @ fit.solution.coef[dropped])
    return replace(
        fit, objective=replace(objective, separation=separation), summary=summary, solution=solution
    )


def _unit_errors(fit: Fit) -> Array:
    """A unit for each shown coefficient: its standard error, were the columns orthogonal."""
    lengths = fit.summary.lengths[: len(fit.solution.coef)]
    inverse = np.zeros(len(lengths))
    inverse[fit.solution.kept] = 1 / lengths[fit.solution.kept]
    return row_norms(fit.shown(DoubleDouble.of(np.diag(inverse))))


def _proven_direction(
    fit: Fit, objective: Likelihood, regression: Regression, step: DoubleDouble
) -> DoubleDouble | None:
    family, refuted = objective.family, list[DoubleDouble]()
    near = _NEAR * objective.typical_weight()

    def towards_bound(part: ResidualBlock, direction: DoubleDouble) -> tuple[Array, Array]:
        """Which rows the direction moves, and which of those the wrong way."""
        y, weights, _ = objective.observed(part)
        moves = part.solution.apply(part.rows, direction)[:, 0] * (weights > 0)
        moved = np.abs(moves) > _MOVED
        return moved, moved & (moves * family.bound(y) <= 0)

    def counts(direction: DoubleDouble, part: ResidualBlock) -> Array:
        return np.sum(towards_bound(part, direction), axis=1)

    def staying(part: ResidualBlock) -> Array:
        y, weights, eta = objective.observed(part)
        stays = (family.bound(y) == 0) | (family.deviances(y, eta) > near)
        for direction in refuted:
            stays |= towards_bound(part, direction)[1]
        return weights * stays

    for _ in range(_MOST_TRIES):
        _, solution, free = _pinned_by(fit, regression, staying)
        if not free.shape[1]:
            return None
        direction = free @ step[np.setdiff1d(fit.solution.kept, solution.kept)]
        moved, wrong = regression.reduce(partial(counts, direction))
        if not wrong:
            return direction if moved else None
        refuted.append(direction)
    return None


def _pinned_by(
    fit: Fit, regression: Regression, weights: Callable[[ResidualBlock], Array]
) -> tuple[Summary, Solution, DoubleDouble]:
    """The summary of the rows of positive weight, and a solution on the columns that they pin down.

    For each other column there is a direction that they do not see, in which its coefficient is 1.
    """
    current, size = fit.solution, len(fit.solution.coef)
    rows = regression.derived(
        lambda part: part.rows.with_targets(np.zeros(len(part.rows)), weights(part))
    )
    summary = rows.gram(current.shift, fit.summary.exact)
    kept, factor = current.kept[:0], DoubleDouble.zeros(size, 0)
    if summary.count:
        summary, attempt = rows.refine(summary, Goal(fit.design.spec.intercept, current.columns))
        kept, factor = attempt.solution.kept, attempt.solution.inverse_cholesky

    dropped = np.setdiff1d(current.kept, kept)
    free = DoubleDouble.zeros(size, len(dropped))
    if len(dropped) and len(kept):
        free = -(factor @ (factor.T @ summary.gram[:size, dropped]))
    free[dropped, np.arange(len(dropped))] = 1.0
    return summary, replace(current, kept=kept, inverse_cholesky=factor), free
