"""P-values and critical values for several comparisons at once."""

import numpy as np
from scipy import special

from fitline.core.arrays import Array
from fitline.core.search import bisect
from fitline.stats.distributions import t_critical

ADJUSTMENTS = ("tukey", "holm", "bonferroni", "none")
_STEP = 0.15


def _range_upper(widths: Array, count: int) -> Array:
    """The chance that so many standard normal values span more than each width.

    If the largest is z, the others lie below it, and not all of them within the width.
    """
    z = widths[:, None] / 2 * (widths[:, None] > 8) + np.arange(-9, 12, _STEP)
    below = special.ndtr(z)
    far = np.minimum(special.ndtr(z - widths[:, None]) / below, 1 - 1e-16)
    terms = np.exp(-(z**2) / 2) * below ** (count - 1) * -np.expm1((count - 1) * np.log1p(-far))
    return count * _STEP / (2 * np.pi) ** 0.5 * terms.sum(axis=1)


def studentised_range_upper(q: float, count: int, df: float) -> float:
    """The mean of the above over the estimate s of sigma, by the trapezoidal rule in log s."""
    if not (np.isfinite(q) and df > 0):
        return np.nan if np.isnan(q) or not df > 0 else 0.0
    if df > 1e7:
        return float(min(_range_upper(np.array([q]), count)[0], 1.0))
    peak, spread = -np.log1p(q**2 / 2 / df) / 2, (2 * df) ** -0.5
    log_s, step = np.linspace(peak - 9 * spread - 30 / df, 9 * spread, 300, retstep=True)
    half = df / 2
    log_density = (
        half * np.log(half) - special.gammaln(half) + df * log_s - half * np.exp(2 * log_s)
    )
    tails = _range_upper(q * np.exp(log_s), count)
    return float(min(2 * step * np.exp(log_density) @ tails, 1.0))


def adjusted(t: Array, p: Array, adjust: str, means: int, df: float) -> tuple[Array, float]:
    """The p-values of a family of contrasts among some means, and the t of their 95% intervals.

    Holm's method has no intervals of its own, and takes Bonferroni's.
    """
    count = int(np.isfinite(p).sum())
    if adjust == "none" or count <= 1:
        return p, t_critical(0.05, df)
    bonferroni = t_critical(0.05 / count, df)
    if adjust == "tukey":

        def upper(size: float) -> float:
            return studentised_range_upper(2**0.5 * size, means, df)

        highest = t_critical(0.05 / means**2, df)
        critical = bisect(lambda size: upper(size) - 0.05, 1, highest, 40)
        return np.array([upper(size) for size in np.abs(t)]), critical
    if adjust == "bonferroni":
        return np.minimum(count * p, 1.0), bonferroni
    order, result = np.argsort(p), np.empty(len(p))
    result[order] = np.maximum.accumulate((count - np.arange(len(p))) * p[order])
    return np.minimum(result, 1.0), bonferroni
