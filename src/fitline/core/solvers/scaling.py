"""The moments of the columns, and the scaling on which descent and the perceptron work."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.core.arrays import Array, Sparse, is_constant, long_dot, slices
from fitline.core.runtime.threads import blas_for, map_spans
from fitline.core.solvers.penalty import Penalty
from fitline.core.solvers.quadratic import Quadratic
from fitline.core.summary.centred_rows import minus_columns, offsets, sparse_moments


@dataclass(frozen=True)
class Scaling:
    centre: Array
    inverse_scale: Array  # zero for a column that does not vary
    y_centre: float
    intercept: bool
    offsets: Array | float = 0.0  # the part of `centre` that is taken off a sparse x beforehand

    @staticmethod
    def none(width: int, intercept: bool) -> Scaling:
        return Scaling(np.zeros(width), np.ones(width), 0.0, intercept)

    def ready(self, x: Array | Sparse) -> Array | Sparse:
        """x as the kernels take it. They centre a dense x themselves."""
        return x if isinstance(x, np.ndarray) else minus_columns(x, np.asarray(self.offsets))

    def coefficients(self, theta: Array) -> tuple[float, Array]:
        coef = theta[1:] * self.inverse_scale
        return float(theta[0] + self.y_centre - self.centre @ coef), coef

    def point(self, intercept: float, coef: Array) -> Array:
        varies = self.inverse_scale > 0
        scaled = np.divide(coef, self.inverse_scale, out=np.zeros(len(coef)), where=varies)
        return np.append((intercept - self.y_centre + self.centre @ coef) * self.intercept, scaled)

    def penalty(self, penalty: Penalty) -> Penalty:
        """The penalty on the coefficients in their own units, as one on `theta`."""
        scale = np.append(0.0, self.inverse_scale)
        return Penalty(penalty.l1 * scale, penalty.l2 * scale**2)


@dataclass(frozen=True)
class Moments:
    """Means and variances of the columns and the target; without an intercept, about zero."""

    x_mean: Array
    x_variance: Array
    y_mean: float
    y_variance: float
    weight: float

    @staticmethod
    def of(loss: Quadratic) -> Moments:
        return Moments(loss.x_mean, loss.gram.diagonal(), loss.y_mean, loss.square, loss.weight)

    def __add__(self, other: Moments) -> Moments:
        share = other.weight / (self.weight + other.weight)

        def pooled(
            mean: Any, variance: Any, other_mean: Any, other_variance: Any
        ) -> tuple[Any, Any]:
            gap = other_mean - mean
            growth = other_variance - variance + (1 - share) * gap**2
            return mean + share * gap, variance + share * growth

        x = pooled(self.x_mean, self.x_variance, other.x_mean, other.x_variance)
        y = pooled(self.y_mean, self.y_variance, other.y_mean, other.y_variance)
        return Moments(*x, *y, self.weight + other.weight)

    def standardising(self, intercept: bool, centre: bool, ridge: float = 0.0) -> Scaling:
        large = offsets(self.x_mean, self.x_variance)
        means = self.x_mean if centre else large
        variances = self.x_variance + (self.x_mean - means) ** 2
        varies = ~is_constant(means, variances)
        inverse_scale = varies / np.sqrt(np.where(varies, variances + ridge, 1.0))
        return Scaling(means, inverse_scale, self.y_mean, intercept, large)

    def sizes(self, scaling: Scaling) -> Array:
        mean_squares = self.x_variance + (self.x_mean - scaling.centre) ** 2
        columns = np.sqrt(mean_squares) * scaling.inverse_scale
        return np.append(1.0, columns) * (self.y_variance**0.5 or abs(self.y_mean) or 1.0) + 1e-300


def column_moments(x: Array | Sparse, weights: Array | None, centred: bool) -> tuple[Array, Array]:
    """The weighted mean of each column and its variance; or zeros and the mean square."""
    n, p = x.shape
    share = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    if not isinstance(x, np.ndarray):
        return sparse_moments(x, share, centred)
    origin = np.nan_to_num(x[share.argmax()].astype(float), posinf=0, neginf=0) * centred

    def sums(span: slice) -> Array:
        total = np.zeros((2, p))
        for piece in slices(span.stop - span.start, 50_000 // p):
            with np.errstate(all="ignore"):  # the caller looks for what is not finite
                block, own = x[span][piece] - origin, share[span][piece]
                total += long_dot(own, block), long_dot(own, np.square(block, out=block))
        return total

    with np.errstate(all="ignore"), blas_for(4 * x.size):
        first, second = np.sum(map_spans(sums, n, 100_000 // p), axis=0)
        return origin + first * centred, np.maximum(second - first**2 * centred, 0.0)
