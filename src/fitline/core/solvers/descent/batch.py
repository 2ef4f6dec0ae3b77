"""Batch gradient descent, plain or with Nesterov's momentum, and what all descents share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from fitline.core.arrays import Array
from fitline.core.solvers.descent.losses import Loss
from fitline.core.solvers.penalty import Penalty
from fitline.errors import DivergenceError

_PATIENCE = 10
# Each epoch gives the point, the loss there, and the gradient there.
Epochs = Iterator[tuple[Array, float, Array]]


@dataclass(frozen=True)
class Descent:
    """`losses` has the mean loss plus twice the penalty after each epoch.

    `optimality` is the largest entry of the gradient, less what the penalty excuses, with the
    columns and the target scaled to 1. No unit changes it, and it is 0 at the minimum.
    """

    theta: Array
    losses: list[float]
    optimality: float
    converged: bool


def steepest_curvature(loss: Loss, width: int, rounds: int = 30) -> float:
    """The largest eigenvalue of the Hessian, from below, by power iteration."""
    direction, value = np.random.default_rng(0).uniform(0.5, 1.5, width), 0.0
    for _ in range(rounds):
        direction = loss.curvature(direction / np.linalg.norm(direction))
        previous, value = value, float(np.linalg.norm(direction))
        if value <= previous * 1.001:
            break
    return value or 1.0


def textbook_epochs(loss: Loss, penalty: Penalty, theta: Array, learning_rate: float) -> Epochs:
    """theta <- theta - learning_rate * 2/n X'(prediction - y)."""
    gradient = loss.at(theta)[1]
    while True:
        theta = penalty.proximal(theta - 2 * learning_rate * gradient, 2 * learning_rate)
        value, gradient = loss.at(theta)
        yield theta, value, gradient


def accelerated_epochs(loss: Loss, penalty: Penalty, theta: Array, *, quadratic: bool) -> Epochs:
    """FISTA (Beck and Teboulle, 2009).

    It restarts when momentum points uphill (O'Donoghue and Candes, 2015). Its momentum follows a
    fixed schedule, and crawls where columns are nearly dependent. So on a smooth quadratic it
    hands over to conjugate directions, if the first few epochs have not finished the work.
    """
    step = 1 / (1.05 * steepest_curvature(loss, len(theta)))
    gradient = loss.at(theta)[1]
    ahead, ahead_gradient, age = theta, gradient, 0
    for _ in range(_PATIENCE) if quadratic and not np.any(penalty.l1) else count():
        new = penalty.proximal(ahead - step * ahead_gradient, step)
        value, new_gradient = loss.at(new)
        move = new - ahead
        # The move shows the curvature along it, in case the power iteration fell short.
        bend = move @ (new_gradient - ahead_gradient)
        if step * bend > 1.2 * (move @ move) > 1e-24 * (new @ new):
            step /= 2
            continue
        yield new, value, new_gradient
        age = 0 if move @ (new - theta) < 0 else age + 1
        momentum = age / (age + 3)
        ahead = new + momentum * (new - theta)
        ahead_gradient = (
            new_gradient + momentum * (new_gradient - gradient) if quadratic else loss.at(ahead)[1]
        )
        theta, gradient = new, new_gradient
    yield from _conjugate_epochs(loss, penalty, theta, step)


def _conjugate_epochs(loss: Loss, penalty: Penalty, theta: Array, safe_step: float) -> Epochs:
    """Descent whose step and momentum are the best for a quadratic (Polak and Ribiere, 1969)."""
    negative_gradient = direction = -(loss.at(theta)[1] + penalty.l2 * theta)
    while True:
        bend = direction @ (loss.curvature(direction) + penalty.l2 * direction)
        flat = bend * safe_step <= 1e-13 * (direction @ direction)  # a long step would be noise
        theta = theta + (
            safe_step * negative_gradient
            if flat
            else direction @ negative_gradient / bend * direction
        )
        value, gradient = loss.at(theta)
        yield theta, value, gradient
        earlier, negative_gradient = negative_gradient, -(gradient + penalty.l2 * theta)
        momentum = (
            0.0
            if flat
            else max(negative_gradient @ (negative_gradient - earlier) / (earlier @ earlier), 0.0)
        )
        direction = negative_gradient + momentum * direction


def descend(
    epochs: Epochs,
    penalty: Penalty,
    sizes: Array,
    tolerance: float,
    most_epochs: int,
    ceiling: float,
    safe_rate: Callable[[], float],
    tick: Callable[[int], None],
) -> Descent:
    """Run until optimal. `sizes` are the natural sizes of the gradient's entries.

    A loss that ends above `ceiling` and is still rising has diverged.
    """
    losses: list[float] = []
    penalised = np.any(penalty.l1) or np.any(penalty.l2)
    with np.errstate(all="ignore"):
        for theta, value, gradient in epochs:
            losses.append(2 * (value + penalty.value(theta)) if penalised else 2 * value)
            violations = penalty.violations(theta, -gradient) if penalised else np.abs(gradient)
            optimality = float((violations / sizes).max())
            finished = optimality <= tolerance or len(losses) >= most_epochs
            rising = losses[-1] > ceiling and (len(losses) == 1 or losses[-1] > losses[-2])
            if not losses[-1] <= 1e6 * ceiling + 1e-300 or (
                finished and rising and optimality > tolerance
            ):
                raise DivergenceError(
                    f"Gradient descent diverged: the loss is {losses[-1]:.3g} after {len(losses)} "
                    f"epochs. Use learning_rate={safe_rate():.2g} or less, or "
                    "learning_rate='auto'."
                )
            if finished:
                break
            tick(1)
    return Descent(theta, losses, optimality, optimality <= tolerance)
