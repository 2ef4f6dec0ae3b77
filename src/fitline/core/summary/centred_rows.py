"""Rows with the intercept solved out, for data too wide for a columns x columns matrix."""

from functools import partial, reduce
from operator import add
from typing import Literal

import numpy as np
from scipy import sparse

from fitline.core.arrays import EPSILON, Array, Sparse, is_constant
from fitline.core.runtime.threads import map_spans


class CentredRows:
    """The columns less their means, with each row scaled by the root of its share of the weight.

    Dense columns are centred in a copy. Sparse ones stay sparse: they stand for
    `matrix - outer(root, implied_mean)`.
    """

    def __init__(
        self,
        x: Array | Sparse,
        weights: Array | None,
        intercept: bool,
        order: Literal["K", "F"] = "K",
    ) -> None:
        n, p = x.shape
        self.weight = float(n if weights is None else weights.sum())
        self.share = np.full(n, 1 / n) if weights is None else weights / self.weight
        self.root, self.intercept = np.sqrt(self.share), intercept
        self.is_sparse = sparse.issparse(x)
        self.x_mean, self.implied_mean, self.variances = np.zeros((3, p))
        if self.is_sparse:
            self._centre_sparse(x)
        else:
            self.matrix: Sparse = np.empty_like(x, np.float64, order)
            map_spans(partial(self._centre_dense, x), p, 200_000 // n)

    def _centre_dense(self, x: Array, span: slice) -> None:
        mean = self.share @ x[:, span] * self.intercept
        own = np.subtract(x[:, span], mean, out=self.matrix[:, span])
        own *= self.root[:, None]
        variances = np.einsum("ij,ij->j", own, own)
        far = np.flatnonzero(mean**2 > 1e4 * variances)  # the rounding of such a mean would show
        left = self.root @ own[:, far]
        own[:, far] -= np.outer(self.root, left)
        mean[far] += left
        variances[far] = np.square(own[:, far]).sum(axis=0)
        constant = variances <= (2 * EPSILON * mean) ** 2
        variances[constant] = own[:, constant] = 0.0
        self.x_mean[span], self.variances[span] = mean, variances

    def _centre_sparse(self, x: Sparse) -> None:
        self.x_mean, self.variances = sparse_moments(x, self.share, self.intercept)
        constant = is_constant(self.x_mean, self.variances)
        x = sparse.csc_array(minus_columns(x, offsets(self.x_mean, self.variances)))
        values = x.data * self.root[x.indices] * ~constant.repeat(np.diff(x.indptr))
        self.matrix = sparse.csc_array((values, x.indices, x.indptr), x.shape)
        self.implied_mean = self.root @ self.matrix * self.intercept
        self.variances[constant] = 0.0

    def centred_targets(self, y: Array) -> tuple[Array, Array]:
        """Rows x targets, centred and scaled like the columns; and their means."""
        means = (y[0] + self.share @ (y - y[0])) * self.intercept
        return (y - means) * self.root[:, None], means

    def times(self, coef: Array) -> Array:
        return self.matrix @ coef - np.multiply.outer(self.root, self.implied_mean @ coef)

    def transpose_times(self, values: Array) -> Array:
        return self.matrix.T @ values - np.multiply.outer(self.implied_mean, self.root @ values)

    def row_products(self) -> Array:
        """The rows x rows matrix of the centred columns."""
        matrix, mean = self.matrix, self.implied_mean
        if not self.is_sparse:
            n, p = matrix.shape
            least = 10_000_000 // n**2 if n < 2000 else p  # each span has a matrix of its own
            return reduce(add, map_spans(lambda s: matrix[:, s] @ matrix[:, s].T, p, least))
        along = np.outer(matrix @ mean - self.root * (mean @ mean) / 2, self.root)
        return (matrix @ matrix.T).toarray() - along - along.T


def sparse_moments(x: Sparse, share: Array, centred: bool) -> tuple[Array, Array]:
    """Means and variances, from deviations, so that an offset costs no digits."""
    entries, means = sparse.coo_array(x), (share @ x) * centred
    own = share[entries.row]

    def by_column(values: Array) -> Array:
        return np.bincount(entries.col, values, x.shape[1])

    has_zeros = by_column(own > 0) < np.count_nonzero(share)
    zeros = np.maximum(1 - by_column(own), 0.0) * has_zeros
    with np.errstate(all="ignore"):  # the caller looks for what is not finite
        return means, by_column(own * (entries.data - means[entries.col]) ** 2) + zeros * means**2


def offsets(means: Array, variances: Array) -> Array:
    """The means that exceed their column's spread. Such a column is more than half filled."""
    return means * (means**2 > variances)


def minus_columns(x: Sparse, shift: Array) -> Sparse:
    if not shift.any():
        return x
    return x - sparse.csr_array(np.ones((x.shape[0], 1))) @ sparse.csr_array(shift[None])
