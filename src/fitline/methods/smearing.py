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
BINS = 2 * _REACH + 1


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
    squares = regression.rss
    # Each row counts once, so the bins must be narrow before weighting.
    if "weights" in regression.design.spec.roles:
        squares = regression.reduce(lambda part: np.square(part.residuals).sum())
    sigma = (squares / regression.count) ** 0.5

    def sums(part: ResidualBlock) -> Array:
        bins = bins_of(part.residuals, sigma)
        powers = (None, part.residuals, part.residuals**2)
        return np.array([np.bincount(bins, own, BINS) for own in powers])

    return points_of(regression.reduce(sums))


def bins_of(residuals: Array, sigma: Array | float) -> Array:
    width = np.where(sigma, sigma / _BINS_TO_SIGMA, 1.0)
    return _REACH + np.clip(np.rint(residuals / width), -_REACH, _REACH).astype(np.intp)


def binned(residuals: Array, shares: Array, sigma: float) -> Array:
    """For each bin, the sums of the shares times 1, the residual and its square."""
    bins = bins_of(residuals, sigma)
    return np.array([np.bincount(bins, shares * residuals**power, BINS) for power in range(3)])


def points_of(by_bin: Array) -> Array:
    count, total, squares = by_bin[:, by_bin[0] > 0]
    mean = total / count
    spread = np.sqrt(np.maximum(squares / count - mean**2, 0.0))
    return np.array([np.append(mean - spread, mean + spread), np.tile(count / count.sum() / 2, 2)])


def moved_points(points: Array, shift: float, added_variance: float) -> Array:
    """The residuals after the fit has moved, given what that did to their mean and variance.

    Residuals of least squares are uncorrelated with the move, so it is added as independent noise.
    """
    values, shares = points
    if added_variance > 0:
        noise, chances = normal_points(added_variance**0.5)
        return np.array([np.add.outer(values + shift, noise), np.outer(shares, chances)]).reshape(
            2, -1
        )
    mean = shares @ values
    variance = shares @ (values - mean) ** 2
    factor = max(1 + added_variance / variance, 0.0) ** 0.5 if variance else 1.0
    return np.array([mean + shift + factor * (values - mean), shares])


def normal_points(sigma: float) -> Array:
    """Those of Gauss and Hermite."""
    points, weights = np.polynomial.hermite_e.hermegauss(9)
    return np.array([np.nan_to_num(sigma) * points, weights / weights.sum()])


def smeared(inverse: Inverse, points: Array, fitted: Array) -> Array:
    return reduce(add, (share * inverse(fitted + point) for point, share in points.T))
