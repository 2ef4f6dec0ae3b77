"""The Shapiro-Wilk test, by the approximations of Royston (1992), for 3 to 5,000 values."""

import numpy as np

from fitline.core.arrays import Array
from fitline.stats.distributions import normal_lower, normal_quantile

MOST_VALUES = 5000
# Royston's polynomials, highest power first: corrections to the two outermost weights...
_OUTERMOST = (
    (-2.706056, 4.434685, -2.071190, -0.147981, 0.221157, 0.0),
    (-3.582633, 5.682633, -1.752461, -0.293762, 0.042981, 0.0),
)
# ...and the mean and log deviation of the transformed W, in n up to 11 and in log n beyond.
_FEW = ((-0.0006714, 0.025054, -0.39978, 0.5440), (-0.0020322, 0.062767, -0.77857, 1.3822))
_MANY = ((0.0038915, -0.083751, -0.31082, -1.5861), (0.0030302, -0.082676, -0.4803))


def shapiro_wilk(values: Array) -> tuple[float, float]:
    """W and its p-value."""
    n = len(values)
    correlation = np.corrcoef(np.sort(values) / np.abs(values).max(), _weights(n))[0, 1]
    w = min(float(correlation**2), 1 - 1e-16)
    if n == 3:
        return w, max(0.0, float(6 / np.pi * (np.arcsin(w**0.5) - np.pi / 3)))
    gap = np.log(1 - w)
    if n <= 11:
        gap = -np.log(max(0.459 * n - 2.273 - gap, 1e-300))
    polynomials, size = (_FEW, n) if n <= 11 else (_MANY, np.log(n))
    mean, log_sd = (np.polyval(c, size) for c in polynomials)
    return w, float(normal_lower((mean - gap) / np.exp(log_sd)))


def _weights(n: int) -> Array:
    scores = normal_quantile((np.arange(1, n + 1) - 0.375) / (n + 0.25))
    if n == 3:
        return scores
    ends = 2 if n > 5 else 1
    corrections = [np.polyval(c, n**-0.5) for c in _OUTERMOST[:ends]]
    outer = scores[::-1][:ends] / np.linalg.norm(scores) + corrections
    weights = scores * np.sqrt((1 - 2 * outer @ outer) / (scores[ends:-ends] ** 2).sum())
    weights[:ends], weights[-ends:] = -outer, outer[::-1]
    return weights
