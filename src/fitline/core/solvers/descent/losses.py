"""Losses for gradient descent, in scaled coordinates.

The point `theta` holds the intercept and then the coefficients, both of the columns
(x - centre) / scale and the target y - y_centre. A loss is half a mean, so that its gradient is
X'(prediction - y) / n.
"""

from __future__ import annotations

from typing import Protocol

import numpy as np

from fitline.core.arrays import Array, Sparse
from fitline.core.runtime.threads import map_spans
from fitline.core.solvers.quadratic import Quadratic
from fitline.core.solvers.scaling import Scaling

HUBER_BEND = 1.345  # in units of the scale: 95% efficiency when the errors are normal
NORMAL_MEDIAN = 0.6745  # the median of |z|


class Loss(Protocol):
    scaling: Scaling

    def at(self, theta: Array) -> tuple[float, Array]:
        """The value and the gradient."""

    def curvature(self, direction: Array) -> Array:
        """The squared loss's Hessian times a direction."""


class SummaryLoss:
    """The squared loss, each step of which costs columns^2 whatever the number of rows."""

    def __init__(self, loss: Quadratic, scaling: Scaling) -> None:
        self.scaling = scaling
        scale = np.append(0.0, scaling.inverse_scale)
        x_mean = (loss.x_mean - scaling.centre) * scaling.inverse_scale
        means = np.append(float(scaling.intercept), x_mean)
        y_mean = loss.y_mean - scaling.y_centre
        self.hessian = np.pad(loss.gram, (1, 0)) * np.outer(scale, scale) + np.outer(means, means)
        self.moment = np.append(0.0, loss.moment) * scale + means * y_mean
        self.square = loss.square + y_mean**2

    def at(self, theta: Array) -> tuple[float, Array]:
        gradient = self.hessian @ theta - self.moment
        return max(self.square + theta @ (gradient - self.moment), 0.0) / 2, gradient

    def curvature(self, direction: Array) -> Array:
        return self.hessian @ direction


class RowLoss:
    """Huber's loss, read from the rows. It is the squared loss while `bend` is infinite."""

    def __init__(
        self, x: Array | Sparse, y: Array, weights: Array | None, scaling: Scaling
    ) -> None:
        self.x, self.y, self.scaling, self.bend = x, y - scaling.y_centre, scaling, np.inf
        self.weights = np.ones(len(y)) if weights is None else weights / weights.mean()
        self.residuals = np.zeros(len(y))  # prediction - y, at the last point asked about

    def at(self, theta: Array) -> tuple[float, Array]:
        return self._evaluate(theta, self.y, self.bend, self.residuals)

    def curvature(self, direction: Array) -> Array:
        return self._evaluate(direction, np.zeros(len(self.y)), np.inf, np.empty(len(self.y)))[1]

    def _evaluate(
        self, theta: Array, y: Array, bend: float, residuals: Array
    ) -> tuple[float, Array]:
        scaling, coef = self.scaling, theta[1:] * self.scaling.inverse_scale
        if isinstance(self.x, np.ndarray):
            from fitline.core.solvers.descent.kernels import dense_gradient

            def on_span(span: slice) -> Array:
                rows = self.x[span], y[span], self.weights[span]
                return dense_gradient(*rows, scaling.centre, theta[0], coef, bend, residuals[span])

            sums = np.sum(map_spans(on_span, len(y), 400_000 // len(coef)), axis=0)
        else:
            centre = scaling.centre - scaling.offsets
            residuals[:] = self.x @ coef + (theta[0] - centre @ coef) - y
            clipped = np.clip(residuals, -bend, bend)
            pull = self.weights * clipped
            along = self.x.T @ pull - centre * pull.sum()
            sums = np.append([pull @ (residuals - clipped / 2), pull.sum()], along)
        scales = np.append(scaling.intercept, scaling.inverse_scale)
        return sums[0] / len(y), sums[1:] * scales / len(y)

    def robust_scale(self) -> float:
        sizes, halves = np.abs(self.residuals), [0.5 - 1e-13, 0.5 + 1e-13]
        middle = np.quantile(sizes, halves, weights=self.weights, method="inverted_cdf")
        return float(middle.mean()) / NORMAL_MEDIAN
