"""Least squares with more columns than rows: of all the best fits, the shortest."""

import numpy as np
from scipy import linalg

from fitline.core.arrays import EPSILON, Array, is_constant
from fitline.core.solvers.cholesky import inverse_cholesky
from fitline.core.solvers.least_squares import Attempt
from fitline.core.solvers.solution import Solution
from fitline.core.summary.centred_rows import CentredRows
from fitline.core.summary.double_double import DoubleDouble, matmul
from fitline.core.summary.rows import Rows
from fitline.core.summary.summary import Summary


def minimum_norm(rows: Rows, intercept: bool) -> tuple[Array, Array, int]:
    """The coefficients, the intercepts and the rank of the centred columns."""
    data = CentredRows(rows.given if rows.dense else rows.matrix(), rows.weights, intercept)
    y, y_mean = data.centred_targets(rows.targets)
    coef, rank = _by_row_products(data, y), len(y) - intercept
    if coef is None:
        coef, rank = _by_orthogonal_factors(data.matrix, y, data.x_mean)
    return coef, y_mean - data.x_mean @ coef, rank


def shortest_of_summary(
    summary: Summary, attempt: Attempt, columns: Array, *, standardised: bool = False
) -> Array:
    """The same from a summary that has been solved, as coefficients of [1, x].

    In the orthonormal basis of the fit, the `columns` are a few rows with the same solutions.
    """
    solution, intercept = attempt.solution, int(0 in attempt.solution.kept)
    means, _ = summary.moments(centred=bool(intercept))
    x = in_basis_of_fit(summary, solution, columns).hi[intercept:]
    units = column_units(x, means[columns] * summary.weight**0.5) if standardised else 1.0
    coef = np.zeros((1 + summary.width, len(solution.rss)))
    if len(x):
        shortest = minimum_norm(Rows.of(x * units, attempt.effects()[intercept:]), False)[0]
        coef[1 + columns] = (shortest.T * units).T
    coef[0] = means[summary.width :] - means[: summary.width] @ coef[1:]
    return coef


def in_basis_of_fit(summary: Summary, solution: Solution, columns: Array) -> DoubleDouble:
    """The coordinates of the `columns` in the orthonormal basis of the kept ones."""
    if 0 not in solution.kept:
        summary = summary.seen_from(summary.centring.without_shift())
    size = 1 + summary.width
    products = summary.gram[:size, 1 + columns]
    return matmul(solution.inverse_cholesky.T, products, summary.lengths[:size])


def column_units(centred: Array, offsets: Array) -> Array:
    """What scales each column to length 1, or to 0 if it is constant."""
    lengths = np.linalg.norm(centred, axis=0)
    varies = ~is_constant(offsets, lengths**2)
    return np.divide(1.0, lengths, out=np.zeros(len(lengths)), where=varies)


def _by_row_products(data: CentredRows, y: Array) -> Array | None:
    """x'(xx')^-1 y, if the rows are far from dependent."""
    x, products = data.matrix, data.row_products()
    if data.intercept:  # fill in the direction that centring removed
        products += np.outer(data.root, data.root) * products.diagonal().mean()
    root = inverse_cholesky(products)
    if root is None or not products.trace() * np.square(root).sum() < 1e10:
        return None
    coef = x.T @ (root @ (root.T @ y))
    for _ in range(2):  # each round corrects the rounding of the one before
        coef += x.T @ (root @ (root.T @ (y - x @ coef)))
    return coef


def _by_orthogonal_factors(x: Array, y: Array, offsets: Array) -> tuple[Array, int]:
    # The rank is judged on columns of one size, so that no column's unit can hide another.
    lengths = np.linalg.norm(x, axis=0)
    size = np.hypot(lengths, offsets)
    left, values, _ = linalg.svd(x / np.where(lengths > 0, size, 1.0), full_matrices=False)
    basis = left[:, values > 4 * EPSILON * max(x.shape)]
    if not basis.size:
        return np.zeros((x.shape[1], y.shape[1])), 0
    return shortest_solution(basis.T @ x, basis.T @ y), basis.shape[1]


def shortest_solution(equations: Array, right: Array) -> Array:
    """The shortest b with `equations @ b = right`, for independent equations.

    Householder QR is accurate for each of its rows, whatever their sizes, if the largest come
    first.
    """
    order = np.argsort(-np.linalg.norm(equations, axis=0))
    q, r, pivots = linalg.qr(equations.T[order], mode="economic", pivoting=True)
    coef = np.zeros((equations.shape[1], right.shape[1]))
    for _ in range(2):  # the second round corrects the rounding of the first
        left = right - equations @ coef
        coef[order] += q @ linalg.solve_triangular(r, left[pivots], trans="T")
    return coef
