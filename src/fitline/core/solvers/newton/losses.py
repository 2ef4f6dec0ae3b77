"""What a row costs as a function of its linear predictors `eta`, of shape (predictors, rows)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitline.core.arrays import Array
from fitline.core.families import Family

_LEAST_SHARE = 1e-30  # stands for a class with no rows, whose intercept would be -inf


class Curvature(NamedTuple):
    """Each row's Hessian in eta. Off the diagonal it is -coupling[a] * coupling[b]."""

    diagonal: Array
    coupling: Array | None = None

    def weighted(self, weights: Array) -> "Curvature":
        coupling = None if self.coupling is None else self.coupling * np.sqrt(weights)
        return Curvature(self.diagonal * weights, coupling)

    def times(self, change: Array) -> Array:
        if self.coupling is None:
            return self.diagonal * change
        coupled = self.coupling * change
        return self.diagonal * change + self.coupling * (coupled - coupled.sum(axis=0))


@dataclass(frozen=True)
class FamilyLoss:
    """Half the deviance of the binomial with the logit link, or Poisson or gamma with the log."""

    family: Family
    predictors = 1

    @property
    def classes(self) -> int:
        return 2 if self.family.name == "binomial" else 0

    def values(self, y: Array, eta: Array) -> Array:
        return self.family.deviances(y, eta[0]) / 2

    def slopes(self, y: Array, eta: Array) -> Array:
        return self.derivatives(y, eta)[0]

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Curvature]:
        score, information = self.family.derivatives(y, eta[0], observed=True)
        return -score[None], Curvature(information[None])

    def totals(self, y: Array, weights: Array | None) -> Array:
        """The total weight, and then the weighted total of the response."""
        if weights is None:
            return np.array([len(y), y.sum()])
        total = weights @ y
        # Summed by class, the two are exactly equal if the first class has no weight.
        return np.array([total + weights @ (1 - y) if self.classes else weights.sum(), total])

    def intercepts(self, totals: Array) -> Array:
        """Those of the fit with no columns."""
        return np.array([self.family.linear(totals[1] / totals[0])])


@dataclass(frozen=True)
class MultinomialLoss:
    """Minus the log of the softmax at the row's own class. y numbers the classes from 0."""

    classes: int

    @property
    def predictors(self) -> int:
        return self.classes

    def values(self, y: Array, eta: Array) -> Array:
        below_top = eta - eta.max(axis=0)
        return np.log(np.exp(below_top).sum(axis=0)) - below_top[_own_class(y)]

    def slopes(self, y: Array, eta: Array) -> Array:
        return _less_indicators(softmax(eta), y)

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Curvature]:
        chances = softmax(eta)
        slopes = _less_indicators(chances.copy(), y)
        sizes = np.abs(slopes)
        return slopes, Curvature(sizes * (1 - sizes), chances)

    def totals(self, y: Array, weights: Array | None) -> Array:
        """The total weight, and then that of each class."""
        by_class = np.bincount(y.astype(np.intp), weights, self.classes)
        return np.append(by_class.sum(), by_class)

    def intercepts(self, totals: Array) -> Array:
        return np.log(np.maximum(totals[1:] / totals[0], _LEAST_SHARE))


Loss = FamilyLoss | MultinomialLoss


def softmax(eta: Array) -> Array:
    chances = np.exp(eta - eta.max(axis=0))
    chances *= 1 / chances.sum(axis=0)
    return chances


def _own_class(y: Array) -> tuple[Array, Array]:
    return y.astype(np.intp), np.arange(len(y))


def _less_indicators(chances: Array, y: Array) -> Array:
    """In place. The own class gets minus the sum of the others, because p - 1 would cancel."""
    own = _own_class(y)
    chances[own] = 0.0
    chances[own] = -chances.sum(axis=0)
    return chances
