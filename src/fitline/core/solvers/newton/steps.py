"""Ways to minimise the objective's quadratic model at a point."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fitline.core.arrays import EPSILON, Array
from fitline.core.solvers.lasso.gram import descend_gram
from fitline.core.solvers.newton.objective import Objective, Point
from fitline.core.solvers.penalty import Penalty

_MOST_PRODUCTS = 2000  # in one solve by conjugate gradients
_LARGEST_WORKING_SET = 2000  # parameters that get a Hessian of their own


class Step(NamedTuple):
    change: Array
    diagonal: Array  # of the Hessian; zero for a parameter that was left out
    is_complete: bool = True  # it left out no parameter that should move


def cholesky(hessian: Array) -> Array:
    """The upper factor, with the diagonal raised as little as rounding makes necessary."""
    upper, failed = lapack.dpotrf(hessian)
    damping = 16 * EPSILON
    while failed and damping < 1:
        upper, failed = lapack.dpotrf(hessian + np.diag(damping * hessian.diagonal() + 1e-300))
        damping *= 16
    return upper


def unpacked(values: Array, chosen: Array) -> Array:
    """The values in the places that the mask marks, and zeros elsewhere."""
    full = np.zeros(chosen.shape)
    full[chosen] = values
    return full


def newton_step(objective: Objective, point: Point, goal: float) -> Step:
    assert point.hessian is not None
    free = objective.free
    change = lapack.dpotrs(cholesky(point.hessian), -point.gradient[free])[0]
    return Step(unpacked(change, free), unpacked(point.hessian.diagonal(), free))


def truncated_step(objective: Objective, point: Point, goal: float) -> Step:
    """Newton-CG, for more parameters than a Hessian can hold."""
    diagonal, with_intercepts, times = objective.linearised(point.theta)
    # With every class free the system is singular, but far better conditioned within its range.
    moving = np.broadcast_to(objective.free.any(axis=0), diagonal.shape)

    # The preconditioner is the inverse diagonal of the columns less their weighted means.
    means = with_intercepts * _inverse(diagonal[:, :1], moving[:, :1])
    means[:, 0] = 0.0
    scale = _inverse(np.maximum(diagonal - means * with_intercepts, 1e-10 * diagonal), moving)

    def precondition(residual: Array) -> Array:
        residual = objective.centred(residual)
        scaled = scale * (residual - means * residual[:, :1])
        scaled[:, 0] -= np.vecdot(means, scaled)
        return objective.centred(scaled)

    change = _conjugate_gradients(times, precondition, -point.gradient, point.value, goal)
    return Step(change, diagonal)


def _inverse(diagonal: Array, moving: Array) -> Array:
    return np.divide(1.0, diagonal, out=np.zeros(diagonal.shape), where=moving & (diagonal > 0))


def _conjugate_gradients(
    times: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    right: Array,
    value: float,
    goal: float,
) -> Array:
    """Solve the more closely the nearer the minimum is, which keeps convergence superlinear.

    See Nocedal and Wright, Numerical Optimization (2006), section 7.1.
    """
    solution, residual = np.zeros(right.shape), right.copy()
    direction = precondition(residual)
    size = np.vdot(residual, direction)
    # The squared share of the residual that may be left.
    forcing = min(0.01, max(np.sqrt(size / (value + 1e-300)), 0.01 * goal**2 / (size + 1e-300)))
    enough = forcing * size
    for _ in range(_MOST_PRODUCTS):
        product = times(direction)
        curvature = np.vdot(direction, product)
        if not curvature > 0:
            break
        solution += size / curvature * direction
        residual -= size / curvature * product
        scaled = precondition(residual)
        size, previous = np.vdot(residual, scaled), size
        if size <= enough:
            break
        direction *= size / previous
        direction += scaled
    return solution


def proximal_step(objective: Objective, point: Point, goal: float) -> Step:
    """With an L1 penalty the model is a lasso (Lee, Sun and Saunders 2014)."""
    if point.hessian is not None:
        return _lasso_step(objective, point, objective.free, point.hessian, goal)
    slopes = _least_slopes(objective, point)
    chosen, is_complete = _working_set(point.theta, slopes, objective.free)
    if chosen.sum() > _LARGEST_WORKING_SET:
        step = _orthant_step(objective, point, slopes, chosen, goal)
    else:
        step = _lasso_step(objective, point, chosen, objective.hessian(point.theta, chosen), goal)
    return step._replace(is_complete=is_complete)


def _least_slopes(objective: Objective, point: Point) -> Array:
    """The subgradient of least size, which is zero at the minimum."""
    l1, theta, gradient = objective.penalty.l1, point.theta, point.gradient
    at_zero = gradient - np.clip(gradient, -l1, l1)
    slopes = np.where(theta == 0, at_zero, gradient + l1 * np.sign(theta))
    slopes[:, 0] = gradient[:, 0]
    return slopes * objective.free


def _working_set(theta: Array, slopes: Array, free: Array) -> tuple[Array, bool]:
    """The support, and at most as many again of the steepest others; and whether that is all."""
    chosen = theta != 0
    chosen[:, 0] = free[:, 0]
    outside = np.flatnonzero((slopes != 0) & ~chosen)
    room = max(100, int(chosen.sum()))
    chosen.flat[outside[np.argsort(-np.abs(slopes.flat[outside]))[:room]]] = True
    return chosen, len(outside) <= room


def _lasso_step(
    objective: Objective, point: Point, chosen: Array, hessian: Array, goal: float
) -> Step:
    is_intercept = np.nonzero(chosen)[1] == 0
    first, rest = np.flatnonzero(is_intercept), np.flatnonzero(~is_intercept)
    gradient, old = point.gradient[chosen], point.theta[chosen][rest]

    # The intercepts have no penalty, so they are solved out.
    cross = hessian[np.ix_(first, rest)]
    solved = np.column_stack((gradient[first], cross))
    if len(first):
        solved = lapack.dpotrs(cholesky(hessian[np.ix_(first, first)]), solved)[0]
    gram = hessian[np.ix_(rest, rest)] - cross.T @ solved[:, 1:]
    np.fill_diagonal(gram, np.maximum(gram.diagonal(), 0.0))
    moment = gram @ old - gradient[rest] + cross.T @ solved[:, 0]

    new = old * (gram.diagonal() > 0)
    rounding = 16 * EPSILON * (np.abs(old) @ np.sqrt(gram.diagonal()))
    lasso = Penalty(objective.penalty.l1)  # the L2 part is in the Hessian
    descend_gram(gram, moment, 1.0, new, lasso, max(0.01 * goal, rounding), 50)
    change = np.empty(len(gradient))
    change[rest] = new - old
    change[first] = -solved[:, 0] - solved[:, 1:] @ change[rest]
    return Step(unpacked(change, chosen), unpacked(hessian.diagonal(), chosen))


def _orthant_step(
    objective: Objective, point: Point, slopes: Array, chosen: Array, goal: float
) -> Step:
    """Newton-CG with the signs fixed, where the penalty is linear.

    A coefficient that would cross zero is held there, and the others are solved for again.
    """
    theta = point.theta
    diagonal, _, undamped = objective.linearised(theta)
    signs = np.where(theta == 0, -np.sign(slopes), np.sign(theta))
    signs[:, 0] = 0.0
    scale = _inverse(diagonal, chosen)
    # Far from the minimum there may be more parameters than rows to settle them.
    damping = min(1.0, np.sqrt(np.vdot(slopes, scale * slopes) / point.value)) * diagonal

    def times(vector: Array) -> Array:
        return undamped(vector) + damping * vector

    change = np.zeros(theta.shape)
    for _ in range(10):
        right = -slopes - times(change)
        change += _conjugate_gradients(times, scale.__mul__, right, point.value, goal)
        crossing = (theta + change) * signs < 0
        if not crossing.any():
            break
        change[crossing], scale[crossing] = -theta[crossing], 0.0
    if np.vdot(slopes, change) < 0:
        return Step(change, diagonal)
    # Holding so many at zero has spoilt the descent: follow the scaled slopes instead.
    change = -_inverse(diagonal, chosen) * slopes
    return Step(np.where((theta + change) * signs < 0, -theta, change), diagonal)
