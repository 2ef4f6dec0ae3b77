"""The elastic-net penalty, of which the lasso and ridge are the two ends."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fitline.core.arrays import Array


@dataclass(frozen=True)
class Penalty:
    """sum(l1 |b| + l2 b^2 / 2), to be added to half the mean squared error."""

    l1: Array | float = 0.0
    l2: Array | float = 0.0
    positive: bool = False

    @staticmethod
    def of(alpha: float, l1_ratio: float, positive: bool = False) -> Penalty:
        return Penalty(alpha * l1_ratio, alpha * (1 - l1_ratio), positive)

    def value(self, coef: Array) -> float:
        return float((self.l1 * np.abs(coef) + self.l2 / 2 * coef**2).sum())

    def proximal(self, coef: Array, step: float) -> Array:
        excess = np.maximum(np.abs(coef) - step * self.l1, 0.0)
        shrunk = np.sign(coef) * excess / (1 + step * self.l2)
        return np.maximum(shrunk, 0.0) if self.positive else shrunk

    def violations(self, coef: Array, negative_gradient: Array) -> Array:
        """How far each coefficient is from optimal, given minus the gradient of the loss."""
        at_zero = (negative_gradient if self.positive else np.abs(negative_gradient)) - self.l1
        elsewhere = np.abs(negative_gradient - self.l2 * coef - self.l1 * np.sign(coef))
        return np.where(coef == 0, np.maximum(at_zero, 0.0), elsewhere)

    def duality_gap(self, coef: Array, negative_gradient: Array, mse: float) -> float:
        """A bound on how far the objective is above its minimum.

        The dual point is the residual, shrunk until it is feasible, with the L2 part taken as
        more rows. With no penalty there is no such point, and this is the squared gradient.
        """
        if not self.l1:
            squares = float(np.square(self.violations(coef, negative_gradient)).sum())
            return squares / (2 * float(self.l2)) if self.l2 else squares
        slope = negative_gradient - self.l2 * coef
        steepest = (slope if self.positive else np.abs(slope)).max()
        shrink = self.l1 / max(steepest, self.l1)
        unexplained = (1 - shrink) ** 2 * (mse + self.l2 * coef @ coef) / 2
        return max(float(unexplained + self.l1 * np.abs(coef).sum() - shrink * slope @ coef), 0.0)


def alpha_grid(
    moment: Array, l1_ratio: float, count: int, depth: float, positive: bool = False
) -> Array:
    """From the least alpha at which every coefficient is zero, down to `depth` times that."""
    top = max(float((moment if positive else np.abs(moment)).max(initial=0.0)) / l1_ratio, 1e-300)
    return np.geomspace(top, top * depth, count)
