"""The elastic net with more active columns than rows, by Newton's method on the residuals.

At the minimum the coefficients are shrink(X'r) / l2 for the residuals r, and r minimises the convex
|r|^2 / 2 - y'r + |shrink(X'r)|^2 / (2 l2). That is quadratic while no sign changes, so a full step
that changes none ends on the answer (semismooth Newton, as in Li, Sun and Toh, 2018).
"""

import numpy as np
from scipy.linalg import lapack

from fitline.core.arrays import Array
from fitline.core.penalty import Penalty

_MOST_STEPS = 60


def descend_dual(x: Array, y: Array, coef: Array, penalty: Penalty) -> bool:
    """Minimise |y - x coef|^2 / 2 + the penalty in place; or leave `coef` and give False."""
    shrink = Penalty(penalty.l1, 0.0, penalty.positive).proximal

    def coefficients(pull: Array) -> Array:
        return shrink(pull, 1.0) / penalty.l2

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
        low, high, length = 0.0, 1.0, 1.0
        for _ in range(12):  # bisect for the point where the slope along the step is zero
            slope = (residuals + length * step - y) @ step + coefficients(
                pull + length * turn
            ) @ turn
            if slope <= 0 and length == 1:
                break
            low, high = (length, high) if slope <= 0 else (low, length)
            length = (low + high) / 2
        residuals += length * step
    return False
