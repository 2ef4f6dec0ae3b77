"""Least squares with more columns than rows: of all the best fits, the shortest."""

import numpy as np
from scipy import linalg

from fitline.core.arrays import EPSILON, Array
from fitline.core.rows import Rows


def minimum_norm(rows: Rows, intercept: bool) -> tuple[Array, Array, int]:
    """The coefficients, the intercepts and the rank of the centred columns."""
    x, y = rows.matrix(), rows.targets
    weights = np.ones(len(x)) if rows.weights is None else rows.weights
    x_mean, y_mean = (intercept * (v[0] + weights @ (v - v[0]) / weights.sum()) for v in (x, y))
    root = np.sqrt(weights)[:, None]
    x, y = (x - x_mean) * root, (y - y_mean) * root
    # The rank is judged on columns of one size, so that no column's unit can hide another.
    lengths = np.linalg.norm(x, axis=0)
    size = np.hypot(lengths, x_mean * weights.sum() ** 0.5)
    left, values, _ = linalg.svd(x / np.where(lengths > 0, size, 1.0), full_matrices=False)
    basis = left[:, values > 4 * EPSILON * max(x.shape)]
    # The shortest solution of the independent equations. Householder QR is accurate for each of
    # its rows, whatever their sizes, if the largest come first.
    order = np.argsort(-lengths)
    coef = np.zeros((x.shape[1], y.shape[1]))
    if basis.size:
        q, r, pivots = linalg.qr((x.T @ basis)[order], mode="economic", pivoting=True)
        coef[order] = q @ linalg.solve_triangular(r, (basis.T @ y)[pivots], trans="T")
    return coef, y_mean - x_mean @ coef, basis.shape[1]
