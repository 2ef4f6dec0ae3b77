"""The least-squares loss as a quadratic in the coefficients, with the intercept solved out."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fitline.core.arrays import EPSILON, Array
from fitline.core.summary.summary import Summary


@dataclass(frozen=True)
class Quadratic:
    """The mean squared error is `square - 2 moment'b + b' gram b`, for one target."""

    gram: Array
    moment: Array
    square: float
    x_mean: Array
    y_mean: float
    weight: float

    @staticmethod
    def each_of(summary: Summary, intercept: bool) -> list[Quadratic]:
        """One for each target of the summary."""
        p, (means, sums) = summary.width, summary.moments(centred=intercept)
        sums = sums / summary.weight
        # What is left of a constant column is rounding, which scaling would blow up.
        varies = sums.diagonal() > (4 * EPSILON * means) ** 2
        sums *= np.outer(varies, varies)
        gram = np.ascontiguousarray(sums[:p, :p])
        return [
            Quadratic(gram, sums[:p, t].copy(), sums[t, t], means[:p], means[t], summary.weight)
            for t in range(p, len(means))
        ]

    def in_basis(self, basis: Array) -> Quadratic:
        """The same loss in the coefficients c of the columns `x @ basis`, so that b = basis @ c."""
        gram = basis.T @ self.gram @ basis
        return replace(self, gram=gram, moment=self.moment @ basis, x_mean=self.x_mean @ basis)

    def intercepts(self, coef: Array) -> Array:
        return self.y_mean - self.x_mean @ coef

    def mean_squared_errors(self, coef: Array, trained: Quadratic) -> Array:
        """On these rows, of each column of `coef` with the intercept that `trained` gives it."""
        bias = (self.y_mean - trained.y_mean) - (self.x_mean - trained.x_mean) @ coef
        variance = self.square + ((self.gram @ coef - 2 * self.moment[:, None]) * coef).sum(axis=0)
        return np.maximum(variance, 0.0) + bias**2
