"""Blocks of centred rows, and their products with parameters of shape (predictors, 1 + columns)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fitline.core.arrays import Array, Sparse, long_dot
from fitline.core.solvers.newton.losses import Curvature, Loss
from fitline.core.summary.rows import Rows


@dataclass
class Block:
    """The design is [1, x], and the column of ones is implied."""

    x: Array | Sparse
    y: Array
    weights: Array | None

    @staticmethod
    def of(rows: Rows, shift: Array) -> Block:
        """Sparse rows come with their shift taken off already."""
        x = rows.given - shift if rows.dense else rows.given
        return Block(x, rows.targets[:, 0], rows.weights)

    def times(self, theta: Array) -> Array:
        eta = np.ascontiguousarray((self.x @ theta[:, 1:].T).T)
        eta += theta[:, :1]
        return eta

    def transpose_times(self, values: Array) -> Array:
        return _sums(values, self.x)

    def weighted(self, values: Array) -> Array:
        return values if self.weights is None else values * self.weights

    def derivatives(self, loss: Loss, eta: Array) -> tuple[Array, Curvature]:
        slopes, curvature = loss.derivatives(self.y, eta)
        if self.weights is None:
            return slopes, curvature
        return slopes * self.weights, curvature.weighted(self.weights)

    def gradient(self, loss: Loss, theta: Array) -> Array:
        return self.transpose_times(self.weighted(loss.slopes(self.y, self.times(theta))))

    @cached_property
    def _squares(self) -> Array | Sparse:
        if isinstance(self.x, np.ndarray):
            return np.square(self.x)
        return sparse.csr_array((self.x.data**2, self.x.indices, self.x.indptr), self.x.shape)

    def hessian_edges(self, curvature: Curvature) -> Array:
        """For each predictor, the diagonal of its own Hessian and the row of its intercept."""
        return np.array([_sums(curvature.diagonal, x) for x in (self._squares, self.x)])

    def hessian_times(self, curvature: Curvature, theta: Array) -> Array:
        return self.transpose_times(curvature.times(self.times(theta)))

    @cached_property
    def _design(self) -> Array | Sparse:
        """[1, x], with one data row to a column."""
        if not isinstance(self.x, np.ndarray):
            return sparse.vstack((np.ones((1, len(self.y))), self.x.T.tocsr()), format="csr")
        design = np.empty((1 + self.x.shape[1], len(self.y)))
        design[0], design[1:] = 1.0, self.x.T
        return design

    def hessian(self, curvature: Curvature, chosen: Array) -> Array:
        """In the parameters that the mask `chosen` marks, taken row by row."""
        parts = [self._design if mask.all() else self._design[mask] for mask in chosen]
        if curvature.coupling is None:
            return _gram(parts[0] * np.sqrt(curvature.diagonal[0]))
        coupled = [part * own for part, own in zip(parts, curvature.coupling, strict=True)]
        stack: Any = sparse.vstack if sparse.issparse(self.x) else np.vstack
        hessian, start = -_gram(stack(coupled)), 0
        for part, diagonal in zip(parts, curvature.diagonal, strict=True):
            own = slice(start, start + part.shape[0])
            hessian[own, own], start = _gram(part * np.sqrt(diagonal)), own.stop
        return hessian


def _sums(values: Array, x: Array | Sparse) -> Array:
    sums = np.empty((len(values), 1 + x.shape[1]))
    sums[:, 0], sums[:, 1:] = values.sum(axis=1), values @ x
    return sums


def _gram(matrix: Array | Sparse) -> Array:
    gram = long_dot(matrix, matrix.T)
    return gram if isinstance(gram, np.ndarray) else gram.toarray()
