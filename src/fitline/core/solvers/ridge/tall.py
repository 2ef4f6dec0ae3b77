"""Ridge regression along a path of strengths, with exact leave-one-out errors.

A strength is scikit-learn's alpha: it multiplies |b|^2 beside the weighted sum of squares.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from fitline.core.arrays import Array, slices
from fitline.core.solvers.cholesky import inverse_cholesky
from fitline.core.solvers.quadratic import Quadratic
from fitline.core.summary.rows import Rows

_MOST_SHRINKAGE = 1e14  # an ordinary SVD is off by about EPSILON times the root of this


class TallPath:
    """In the right basis the loss and the penalty are both diagonal, for every strength at once."""

    def __init__(self, losses: Sequence[Quadratic], strengths: Array, intercept: bool) -> None:
        first = losses[0]
        self.losses, self.intercept, self.strengths = losses, intercept, strengths
        # Starting from a Cholesky factor, and not the Gram matrix, keeps columns of any unit
        # accurate.
        least, gram = strengths.min(), first.gram * first.weight
        root = inverse_cholesky(gram + np.diag(np.maximum(least, 1e-13 * gram.diagonal() + 1e-300)))
        assert root is not None
        root[:, gram.diagonal() == 0] = 0.0  # a constant column has no coefficient to shrink
        self.basis, values = _orthogonal_columns(root, strengths.max() - least)
        self.shrinkage = 1 / (1 + np.outer(values**2, strengths - least))
        moments = np.column_stack([loss.moment for loss in losses])
        self.effects = self.basis.T @ moments * first.weight

    def coefficients(self, target: int = 0) -> Array:
        """Columns x strengths."""
        return self.basis @ (self.effects[:, target, None] * self.shrinkage)

    def left_out_residuals(self, rows: Rows, lift: Array | None = None) -> Array:
        """Targets x strengths x rows. `lift` maps the loss's coefficients to the rows' columns."""
        first, basis = self.losses[0], self.basis if lift is None else lift @ self.basis
        if lift is None and rows.sparse is None:
            coordinates = self.basis.T @ (rows.dense[0] - first.x_mean).T
        else:
            with_constant = np.vstack((-first.x_mean @ self.basis, basis))
            coordinates = rows.times(np.zeros(rows.width), with_constant).T
        residuals = np.empty((len(self.losses), len(self.strengths), len(rows)))
        for target, loss in enumerate(self.losses):
            shrunk = self.shrinkage.T * -self.effects[:, target]
            np.matmul(shrunk, coordinates, out=residuals[target])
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


def _orthogonal_columns(root: Array, strongest: float) -> tuple[Array, Array]:
    """`root` turned so that its columns are orthogonal, and their lengths.

    An ordinary SVD loses the short ones beside a very long one, as of a column in a tiny unit.
    That shows under a strong penalty. Jacobi's is five times as slow, and keeps them.
    """
    directions, values, _ = np.linalg.svd(root.T)
    if not len(values) or values[0] * strongest**0.5 <= _MOST_SHRINKAGE**0.5:
        return root @ directions, values
    values, _, right, *_ = lapack.dgejsv(root.T, joba=0, jobr=0, jobp=0)  # cut or nudge nothing
    return right * values, values
