"""Damped Newton, and the quasi-Newton iteration that takes its place on many rows.

Both stop on Newton's decrement, sqrt(g' H^-1 g). It does not depend on the units of the columns,
and by the Cauchy-Schwarz inequality no coefficient moves by more standard errors than that.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fitline.core.arrays import EPSILON, Array
from fitline.core.solvers.newton.objective import Objective, Point
from fitline.core.solvers.newton.steps import Step, cholesky, unpacked
from fitline.core.summary.limits import LARGEST_VALUE, OutOfRange

Stepper = Callable[[Objective, Point, float], Step]

_MOST_TRIALS = 100  # in a line search; a step from where the loss is nearly straight can be vast


class Outcome(Enum):
    CONVERGED = auto()
    STOPPED_SHORT = auto()
    SEPARATED = auto()  # there is no minimum: the loss falls for ever in some direction


class Result(NamedTuple):
    theta: Array
    steps: int
    outcome: Outcome


class Stopping(NamedTuple):
    """`tolerance` is in standard errors. `weight` is the total of the rows' weights."""

    tolerance: float
    most_steps: int
    weight: float

    def goal(self, value: float, rows: int) -> float:
        """For the decrement. A close fit has small errors, whatever the family's variance says."""
        return self.tolerance * (min(max(value, 0.0), self.weight) / rows) ** 0.5


def damped_newton(
    objective: Objective, theta: Array, stepper: Stepper, with_hessian: bool, stopping: Stopping
) -> Result:
    point = objective.at(theta, with_hessian)
    _require_range(objective, point)
    rows, previous = len(objective.rows), np.inf
    is_penalised = bool(objective.penalty.l1 or objective.penalty.l2)
    # A fall in the loss below this is the last that the rounding of the Hessian leaves visible.
    negligible = 1e-13 * max(point.value, stopping.weight * bool(objective.loss.classes))
    for count in range(1, stopping.most_steps + 1):
        goal = stopping.goal(point.value, rows)
        step = stepper(objective, point, goal)
        fall = _predicted_fall(objective, point, step.change)
        decrement = abs(fall) ** 0.5

        # On separated rows the loss decays like exp(-eta), on which every step moves eta by 1.
        is_slow = decrement > previous / 4
        is_flat = not is_penalised and is_slow and fall <= negligible
        if is_flat and objective.moves_a_row(step.change, 0.25):
            return Result(point.theta, count, Outcome.SEPARATED)
        floor = _rounding(point.theta, step.diagonal)
        has_stalled = previous <= decrement <= 100 * max(goal, floor)
        if step.is_complete and (decrement <= max(goal, floor) or has_stalled):
            return Result(point.theta + step.change, count, Outcome.CONVERGED)

        found = _line_search(objective, point, step, fall)
        if found is None:
            break
        point, previous = found, decrement
    return Result(point.theta, count, Outcome.STOPPED_SHORT)


def _rounding(theta: Array, diagonal: Array) -> float:
    """The decrement that the rounding of the predictors and their exponentials alone can cause."""
    return 8 * EPSILON * (np.vdot(diagonal, theta**2) + diagonal[:, 0].sum()) ** 0.5


def _predicted_fall(objective: Objective, point: Point, change: Array) -> float:
    """To first order in the loss. For Newton's step it is the square of the decrement."""
    fall = -float(np.vdot(point.gradient, change))
    if objective.penalty.l1:
        old, new = point.theta, point.theta + change
        # The difference of two sizes would lose a small change to rounding.
        growth = np.where(old * new > 0, np.sign(old) * change, np.abs(new) - np.abs(old))
        fall -= objective.penalty.l1 * growth[:, 1:].sum()
    return float(fall)


def _line_search(objective: Objective, point: Point, step: Step, fall: float) -> Point | None:
    """Backtrack until Armijo's condition holds, as far as the rounding of the values can tell."""
    value_error = 1e-7 * abs(point.value) + 1e-13 * step.diagonal[:, 0].sum()
    length = 1.0
    for _ in range(_MOST_TRIALS):
        trial = objective.at(point.theta + length * step.change, point.hessian is not None)
        if trial.value < point.value - 1e-4 * length * fall:
            return trial
        # Near the minimum the values differ by less than their rounding, but the slopes do not.
        still_to_fall = _predicted_fall(objective, trial._replace(theta=point.theta), step.change)
        if trial.value <= point.value + value_error and still_to_fall >= -abs(fall) / 2:
            return trial
        length *= 0.5 if length > 0.1 else 0.1
    return None


def _require_range(objective: Objective, point: Point) -> None:
    """The sums show up a value that is not finite or cannot be squared, for free."""
    if np.isfinite(point.value) and np.abs(point.gradient).max() < LARGEST_VALUE / 1e20:
        return
    (sizes,) = objective.total(lambda block: [abs(block.x).sum(axis=0)])
    require_sizes(sizes)


def require_sizes(sizes: Array) -> None:
    unusable = np.flatnonzero(~(sizes < LARGEST_VALUE))
    if len(unusable):
        raise OutOfRange(int(unusable[0]))


def quasi_newton(
    objective: Objective, theta: Array, sample: Objective, inflation: float, stopping: Stopping
) -> Result:
    """BFGS from the Hessian of a sample, whose weights were raised by at most `inflation`.

    The other rows only add curvature, so the Hessian of all the rows is at least the sample's over
    `inflation`. That bounds the true decrement, whatever the sample has missed. If the decrement
    does not fall quickly, the sample was a poor guide and the start is given back.
    """
    point, free = sample.at(theta, with_hessian=True), objective.free
    assert point.hessian is not None
    upper = cholesky(point.hessian)
    goal = max(
        stopping.goal(point.value, len(objective.rows)) / inflation**0.5,
        _rounding(theta, unpacked(point.hessian.diagonal(), free)),
    )

    def whitened_gradient(at: Array) -> Array:
        return lapack.dtrtrs(upper, objective.gradient(at)[free], trans=1)[0]

    # In the whitened parameters the sample's Hessian is the identity.
    moved, gradient = theta.copy(), whitened_gradient(theta)
    allowed = 10 * np.linalg.norm(gradient)
    history: list[tuple[Array, Array]] = []
    for count in range(1, stopping.most_steps + 1):
        decrement = np.linalg.norm(gradient)
        if not decrement <= allowed < np.inf:
            break
        change = -_inverse_hessian_times(history, gradient)
        moved[free] += lapack.dtrtrs(upper, change)[0]
        if decrement <= goal:
            return Result(moved, count, Outcome.CONVERGED)
        gradient, before = whitened_gradient(moved), gradient
        if change @ (gradient - before) > 0:
            history.append((change, gradient - before))
        allowed *= 0.4  # on separated rows the gradient only halves, however long the iteration
    return Result(theta, count, Outcome.STOPPED_SHORT)


def _inverse_hessian_times(history: list[tuple[Array, Array]], vector: Array) -> Array:
    """The two-loop recursion: Nocedal and Wright, Numerical Optimization, algorithm 7.4."""
    shares = []
    for change, growth in reversed(history):
        shares.append(change @ vector / (change @ growth))
        vector = vector - shares[-1] * growth
    for (change, growth), share in zip(history, reversed(shares), strict=True):
        vector = vector + (share - growth @ vector / (change @ growth)) * change
    return vector
