"""The elastic net with more active columns than rows, by Newton's method on the residuals.

At the minimum the coefficients are shrink(X'r) / l2 for the residuals r, and r minimises the convex
|r|^2 / 2 - y'r + |shrink(X'r)|^2 / (2 l2). That is quadratic while no sign changes, so a full step
that changes none ends on the answer (semismooth Newton, as in Li, Sun and Toh, 2018).
"""

from functools import partial

import numpy as np
from scipy.linalg import lapack

from fitline.core.arrays import Array
from fitline.core.search import bisect
from fitline.core.solvers.penalty import Penalty

_MOST_STEPS = 60


def descend_dual(x: Array, y: Array, coef: Array, penalty: Penalty) -> bool:
    """Minimise |y - x coef|^2 / 2 + the penalty in place; or leave `coef` and give False."""
    shrink = Penalty(penalty.l1, 0.0, penalty.positive).proximal

    def coefficients(pull: Array) -> Array:
        return shrink(pull, 1.0) / penalty.l2

    def slope(residuals: Array, step: Array, pull: Array, turn: Array, length: float) -> float:
        ahead = coefficients(pull + length * turn)
        return (residuals + length * step - y) @ step + ahead @ turn

    residuals = y - x @ coef
    for _ in range(_MOST_STEPS):
        pull = x.T @ residuals
        current = coefficients(pull)
        active = x[:, np.flatnonzero(current)]
        hessian = active @ active.T / penalty.l2 + np.eye(len(y))
        step = lapack.dposv(hessian.T, y - residuals - x @ current, overwrite_a=True)[1]
        turn = x.T @ step
        if np.array_equal(np.sign(current), np.sign(last := coefficients(pull + turn))):
            coef[:] = last
            return True
        along = partial(slope, residuals, step, pull, turn)
        residuals = residuals + step * (1.0 if along(1.0) <= 0 else bisect(along, 0, 1, rounds=11))
    return False
