"""Ridge regression with no columns x columns matrix: through the rows, or by iteration."""

import numpy as np
from scipy import linalg

from fitline.core.arrays import Array
from fitline.core.summary.centred_rows import CentredRows
from fitline.core.summary.limits import LARGEST_VALUE

_SVD_CELLS = 1e8


def _spectrum(data: CentredRows) -> tuple[Array, Array, Array | None]:
    """Eigenvalues and eigenvectors U of XX', without the direction that centring removed."""
    products, first = data.row_products(), int(data.intercept)
    if data.intercept:
        products -= np.outer(data.root, data.root) * (products.trace() or 1.0)
    values, vectors = linalg.eigh(products, driver="evd")
    return values[first:], vectors[:, first:], None


def _spectrum_by_svd(data: CentredRows) -> tuple[Array, Array, Array]:
    """The same from X itself, largest columns first, and with X'U."""
    dense = data.matrix
    if data.is_sparse:
        dense = dense.toarray() - np.outer(data.root, data.implied_mean)
    basis = linalg.null_space(data.root[None]) if data.intercept else np.eye(len(data.root))
    order = np.argsort(-data.variances)
    q, r = linalg.qr((dense.T @ basis)[order], mode="economic")
    right, singular, left = linalg.svd(r, lapack_driver="gesvd")
    padding = 0, len(left) - len(singular)
    along = np.pad((q @ right * singular)[np.argsort(order)], ((0, 0), padding))
    return np.pad(singular**2, padding), basis @ left.T, along


class WidePath:
    """As `TallPath`, through the rows x rows matrix, for more columns than rows."""

    def __init__(self, data: CentredRows, targets: Array, strengths: Array) -> None:
        self.data = data
        values, self.vectors, self.right = _spectrum(data)
        # Products of rows lose the small columns beside a huge one.
        lopsided = values.max() > 1e7 * (max(values.min(), 0.0) + strengths.min() / data.weight)
        if lopsided and np.prod(data.matrix.shape) <= _SVD_CELLS:
            values, self.vectors, self.right = _spectrum_by_svd(data)
        self.inverses = 1 / (np.maximum(values[:, None], 0.0) + strengths / data.weight)
        centred, self.y_means = data.centred_targets(targets)
        self.effects = self.vectors.T @ centred

    def is_accurate(self, strength: int) -> bool:
        """Whether the coefficients for the strength at this place keep eleven digits."""
        return bool(self.inverses[:, strength].max() < 1e4 * self.inverses[:, strength].min())

    def _duals(self, target: int) -> Array:
        return self.vectors @ (self.effects[:, target, None] * self.inverses)

    def coefficients(self, target: int = 0) -> Array:
        if self.right is not None:
            return self.right @ (self.effects[:, target, None] * self.inverses)
        return self.data.transpose_times(self._duals(target))

    def left_out_residuals(self) -> Array:
        scale = (self.vectors**2 @ self.inverses) * self.data.root[:, None]
        targets = range(self.effects.shape[1])
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.array([(self._duals(target) / scale).T for target in targets])


def dual_solution(data: CentredRows, targets: Array, strength: float) -> Array | None:
    """Ridge through the rows x rows matrix; None if that is too large."""
    n, damping = len(targets), strength / data.weight
    total = data.variances.sum()
    if n > (2000 if data.is_sparse else 10_000) or not (damping and total < LARGEST_VALUE**2):
        return None
    if total > 1e11 * damping:  # products of rows would lose the small columns
        if n > 2000 or np.prod(data.matrix.shape) > _SVD_CELLS:
            return None
        values, vectors, right = _spectrum_by_svd(data)
        return right @ (vectors.T @ targets / (values[:, None] + damping))
    factor = linalg.cho_factor(data.row_products() + damping * np.eye(n), check_finite=False)
    dual, coef = np.zeros(targets.shape), np.zeros((len(data.variances), targets.shape[1]))
    for _ in range(1 if total < 1e4 * damping else 4):  # refinement, where needed
        left = targets - data.times(coef) - damping * dual
        step = linalg.cho_solve(factor, left, check_finite=False)
        dual, coef = dual + step, coef + data.transpose_times(step)
    return coef


def conjugate_gradients(
    data: CentredRows, target: Array, strength: float, tolerance: float, most_steps: int
) -> tuple[Array, int]:
    """Ridge with no square matrix at all, and the number of steps that it took."""
    damping = strength / data.weight
    varies = data.variances > 0
    scale = np.divide(1.0, data.variances + damping, out=np.zeros(len(varies)), where=varies)
    coef, negative_gradient = np.zeros(len(scale)), data.transpose_times(target)
    direction = scale * negative_gradient
    size = start = negative_gradient @ direction
    for steps in range(most_steps):
        if size <= tolerance**2 * start:
            return coef, max(steps, 1)
        curved = data.transpose_times(data.times(direction)) + damping * direction
        step = size / (direction @ curved)
        coef += step * direction
        negative_gradient -= step * curved
        previous, size = size, negative_gradient @ (scale * negative_gradient)
        direction = scale * negative_gradient + size / previous * direction
    return coef, most_steps
