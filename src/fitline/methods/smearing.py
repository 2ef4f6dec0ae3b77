"""The mean of a transformed response in its own units, by Duan's (1983) smearing.

That is the mean of inverse(fit + e) over the residuals e. A few weighted points stand for them.
"""

from functools import reduce
from operator import add

import numpy as np

from fitline.core.arrays import Array
from fitline.formula.design import Design
from fitline.formula.expressions import Expression, text_of
from fitline.formula.untransform import Inverse, untransformed
from fitline.passes.regression import Regression, ResidualBlock

_BINS_TO_SIGMA, _REACH = 4, 80  # in bins


def own_units(design: Design) -> tuple[Expression, Inverse]:
    return untransformed(design.spec.response, design.spec.learned or {}, design.ranges)


def _across_range(design: Design) -> Array:
    low, high = design.ranges.get(text_of(design.spec.response), (0.0, 0.0))
    return own_units(design)[1](np.array([low, (low + high) / 2, high]))


def is_curved(design: Design) -> bool:
    """Whether the mean in the response's units differs from the inverse of the mean."""
    first, middle, last = _across_range(design)
    return bool(abs(first + last - 2 * middle) > 1e-9 * (abs(first) + abs(last)))


def is_reversed(design: Design) -> bool:
    first, _, last = _across_range(design)
    return bool(first > last)


def residual_points(regression: Regression) -> Array:
    """Points and their shares: two for each narrow bin, with its mean and variance."""
    width = (regression.rss / regression.count) ** 0.5 / _BINS_TO_SIGMA or 1.0

    def sums(part: ResidualBlock) -> Array:
        bins = _REACH + np.clip(np.rint(part.weighted_residuals / width), -_REACH, _REACH)
        powers = (None, part.residuals, part.residuals**2)
        return np.array([np.bincount(bins.astype(np.intp), own, 2 * _REACH + 1) for own in powers])

    by_bin = regression.reduce(sums)
    count, total, squares = by_bin[:, by_bin[0] > 0]
    mean = total / count
    spread = np.sqrt(np.maximum(squares / count - mean**2, 0.0))
    return np.array([np.append(mean - spread, mean + spread), np.tile(count / count.sum() / 2, 2)])


def normal_points(sigma: float) -> Array:
    """For a fit that no longer has its rows. They are those of Gauss and Hermite."""
    points, weights = np.polynomial.hermite_e.hermegauss(9)
    return np.array([np.nan_to_num(sigma) * points, weights / weights.sum()])


def smeared(inverse: Inverse, points: Array, fitted: Array) -> Array:
    return reduce(add, (share * inverse(fitted + point) for point, share in points.T))
