"""Rows with the intercept solved out, for data too wide for a columns x columns matrix."""

import numpy as np
from scipy import sparse

from fitline.core.arrays import EPSILON, Array, Sparse
from fitline.core.sparse_shift import minus_columns, offsets, sparse_moments


class CentredRows:
    """The columns less their means, with each row scaled by the root of its share of the weight.

    Dense columns are centred in a copy. Sparse ones stay sparse: they stand for
    `matrix - outer(root, implied_mean)`.
    """

    def __init__(self, x: Array | Sparse, weights: Array | None, intercept: bool) -> None:
        n, p = x.shape
        self.weight = float(n if weights is None else weights.sum())
        self.share = np.full(n, 1 / n) if weights is None else weights / self.weight
        self.root = np.sqrt(self.share)
        self.intercept = intercept
        self.is_sparse = sparse.issparse(x)
        self.x_mean = self.share @ x if intercept else np.zeros(p)
        if self.is_sparse:
            self.variances = sparse_moments(x, self.share, intercept)[1]
            large = offsets(self.x_mean, self.variances)
            constant = self.variances <= (64 * EPSILON * self.x_mean) ** 2
            x = sparse.csc_array(minus_columns(x, large))
            x = sparse.csc_array(
                (x.data * ~constant.repeat(np.diff(x.indptr)), x.indices, x.indptr), x.shape
            )
            self.matrix = sparse.csc_array(
                (x.data * self.root[x.indices], x.indices, x.indptr), x.shape
            )
            self.implied_mean = self.share @ x if intercept else self.x_mean
            self.variances[constant] = 0.0
        else:
            self.matrix = np.subtract(x, self.x_mean, order="F")
            self.matrix *= self.root[:, None]
            self.implied_mean = np.zeros(p)
            self.variances = np.einsum("ij,ij->j", self.matrix, self.matrix)
            constant = self.variances <= (64 * EPSILON * self.x_mean) ** 2
            self.variances[constant] = self.matrix[:, constant] = 0.0

    def centred_target(self, y: Array) -> tuple[Array, float]:
        mean = float(y[0] + self.share @ (y - y[0])) if self.intercept else 0.0
        return (y - mean) * self.root, mean

    def times(self, coef: Array) -> Array:
        return self.matrix @ coef - np.multiply.outer(self.root, self.implied_mean @ coef)

    def transpose_times(self, values: Array) -> Array:
        return self.matrix.T @ values - np.multiply.outer(self.implied_mean, self.root @ values)

    def row_products(self) -> Array:
        """The rows x rows matrix of the centred columns."""
        products = self.matrix @ self.matrix.T
        if not self.is_sparse:
            return products
        along = np.outer(
            self.matrix @ self.implied_mean
            - self.root * (self.implied_mean @ self.implied_mean) / 2,
            self.root,
        )
        return products.toarray() - along - along.T
