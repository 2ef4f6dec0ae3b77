"""Ridge regression along a path of strengths, with exact leave-one-out errors.

A strength is scikit-learn's alpha: it multiplies |b|^2 beside the weighted sum of squares.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from fitline.core.arrays import Array, slices
from fitline.core.centred import CentredRows
from fitline.core.cholesky import inverse_root
from fitline.core.quadratic import Quadratic
from fitline.core.rows import Rows


class TallPath:
    """In the right basis the loss and the penalty are both diagonal, for every strength at once."""

    def __init__(self, losses: Sequence[Quadratic], strengths: Array, intercept: bool) -> None:
        first = losses[0]
        self.losses, self.intercept, self.strengths = losses, intercept, strengths
        # Starting from a Cholesky factor, and not the Gram matrix, keeps columns of any unit
        # accurate.
        least, gram = strengths.min(), first.gram * first.weight
        root = inverse_root(gram + np.diag(np.maximum(least, 1e-13 * gram.diagonal() + 1e-300)))
        assert root is not None
        directions, values, _ = np.linalg.svd(root.T)
        self.basis = root @ directions
        self.shrinkage = 1 / (1 + np.outer(values**2, strengths - least))
        self.effects = (
            self.basis.T @ np.column_stack([loss.moment for loss in losses]) * first.weight
        )

    def coefficients(self, target: int = 0) -> Array:
        """Columns x strengths."""
        return self.basis @ (self.effects[:, target, None] * self.shrinkage)

    def left_out_residuals(self, rows: Rows, lift: Array | None = None) -> Array:
        """Targets x strengths x rows. `lift` maps the loss's coefficients to the rows' columns."""
        first, basis = self.losses[0], self.basis if lift is None else lift @ self.basis
        if lift is None and rows.sparse is None:
            coordinates = self.basis.T @ (rows.dense[0] - first.x_mean).T
        else:
            coordinates = rows.times(
                np.zeros(rows.width), np.vstack((-first.x_mean @ self.basis, basis))
            ).T
        residuals = np.empty((len(self.losses), len(self.strengths), len(rows)))
        for target, loss in enumerate(self.losses):
            np.matmul(
                self.shrinkage.T * -self.effects[:, target], coordinates, out=residuals[target]
            )
            residuals[target] += rows.targets[:, target] - loss.y_mean
        slack = -self.shrinkage.T @ np.square(coordinates, out=coordinates)
        if rows.weights is None:
            slack += 1 - self.intercept / first.weight
        else:
            slack = 1 + rows.weights * (slack - self.intercept / first.weight)
        with np.errstate(divide="ignore", invalid="ignore"):  # a lone row cannot be left out
            residuals /= slack
        return residuals

    def left_out_squares(self, rows: Rows, lift: Array | None = None) -> Array:
        """Targets x strengths: the weighted sums of the squares of `left_out_residuals`."""
        total = np.zeros((len(self.losses), len(self.strengths)))
        for span in slices(len(rows), max(256, 40_000 // max(rows.width, len(self.strengths)))):
            part = rows[span]
            residuals = self.left_out_residuals(part, lift)
            weighted = residuals if part.weights is None else residuals * part.weights
            total += np.einsum("tsn,tsn->ts", weighted, residuals)
        return total


def _spectrum(data: CentredRows) -> tuple[Array, Array, Array | None]:
    """Eigenvalues and eigenvectors U of XX', without the direction that centring removed."""
    products, first = data.row_products(), int(data.intercept)
    products -= first * np.outer(data.root, data.root) * (products.trace() or 1.0)
    values, vectors = linalg.eigh(products, driver="evd")
    return values[first:], vectors[:, first:], None


def _spectrum_by_svd(data: CentredRows) -> tuple[Array, Array, Array | None]:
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
    """The same through the rows x rows matrix, for more columns than rows."""

    def __init__(self, data: CentredRows, targets: Array, strengths: Array) -> None:
        self.data = data
        # Products of rows would lose the small columns beside a huge one.
        lopsided = data.variances.sum() * data.weight > 1e7 * strengths.min()
        careful = lopsided and np.prod(data.matrix.shape) <= 1e8
        values, self.vectors, self.right = (_spectrum_by_svd if careful else _spectrum)(data)
        self.inverses = 1 / (np.maximum(values[:, None], 0.0) + strengths / data.weight)
        self.effects = self.vectors.T @ np.column_stack(
            [data.centred_target(y)[0] for y in targets.T]
        )

    def _duals(self, target: int) -> Array:
        return self.vectors @ (self.effects[:, target, None] * self.inverses)

    def coefficients(self, target: int = 0) -> Array:
        if self.right is not None:
            return self.right @ (self.effects[:, target, None] * self.inverses)
        return self.data.transpose_times(self._duals(target))

    def left_out_residuals(self) -> Array:
        scale = (self.vectors**2 @ self.inverses) * self.data.root[:, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.array(
                [(self._duals(target) / scale).T for target in range(self.effects.shape[1])]
            )


def dual_solution(data: CentredRows, target: Array, strength: float) -> Array | None:
    """Ridge through the rows x rows matrix, or None if that is too large or loses too many
    digits.
    """
    damping = strength / data.weight
    if len(target) > (2000 if data.is_sparse else 10_000) or data.variances.sum() > 1e11 * damping:
        return None
    factor = linalg.cho_factor(
        data.row_products() + damping * np.eye(len(target)), check_finite=False
    )
    dual, coef = np.zeros(len(target)), np.zeros(len(data.variances))
    for _ in range(1 if data.variances.sum() < 1e4 * damping else 4):  # refinement, where needed
        step = linalg.cho_solve(
            factor, target - data.times(coef) - damping * dual, check_finite=False
        )
        dual, coef = dual + step, coef + data.transpose_times(step)
    return coef


def conjugate_gradients(
    data: CentredRows, target: Array, strength: float, tolerance: float, most_steps: int
) -> tuple[Array, int]:
    """Ridge with no square matrix at all, and the number of steps that it took."""
    damping = strength / data.weight
    scale = np.divide(
        1.0, data.variances + damping, out=np.zeros(len(data.variances)), where=data.variances > 0
    )
    coef, downhill = np.zeros(len(scale)), data.transpose_times(target)
    direction = scale * downhill
    size = start = downhill @ direction
    for steps in range(most_steps):
        if size <= tolerance**2 * start:
            return coef, max(steps, 1)
        curved = data.transpose_times(data.times(direction)) + damping * direction
        step = size / (direction @ curved)
        coef += step * direction
        downhill -= step * curved
        previous, size = size, downhill @ (scale * downhill)
        direction = scale * downhill + size / previous * direction
    return coef, most_steps
