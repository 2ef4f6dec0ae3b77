"""Batch gradient descent, plain or with Nesterov's momentum."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from fitline.core.arrays import Array
from fitline.core.solvers.descent.losses import Loss
from fitline.core.solvers.penalty import Penalty

_PATIENCE = 10
# Each epoch gives the point, the loss there, and the gradient there.
Epochs = Iterator[tuple[Array, float, Array]]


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
        if flat:
            theta = theta + safe_step * negative_gradient
        else:
            theta = theta + direction @ negative_gradient / bend * direction
        value, gradient = loss.at(theta)
        yield theta, value, gradient
        earlier, negative_gradient = negative_gradient, -(gradient + penalty.l2 * theta)
        change = negative_gradient - earlier
        momentum = 0.0 if flat else max(negative_gradient @ change / (earlier @ earlier), 0.0)
        direction = negative_gradient + momentum * direction
