"""The exact median of more values than fit in memory."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fitline.core.arrays import Array
from fitline.passes.regression import Regression, ResidualBlock

GATHERED_VALUES = 2_000_000
_BINS = 1 << 16


def median_magnitude(regression: Regression, values: Callable[[ResidualBlock], Array]) -> float:
    """The median of |values|. Histograms narrow down the range until it is small enough to sort."""
    n = regression.count
    if n <= GATHERED_VALUES:
        return float(np.median(np.abs(np.concatenate(regression.collect(values)))))
    return float(np.mean([_at_rank(regression, values, rank) for rank in {(n - 1) // 2, n // 2}]))


def _at_rank(regression: Regression, values: Callable[[ResidualBlock], Array], rank: int) -> float:
    # The bits of floats that are not negative sort as the floats do, so each pass fixes 16 more.
    def matching(part: ResidualBlock, prefix: int, unknown: int) -> Array:
        bits = np.abs(values(part)).view(np.int64)
        return bits if unknown == 64 else bits[bits >> unknown == prefix]

    def histogram(part: ResidualBlock, prefix: int, unknown: int) -> Array:
        digits = (matching(part, prefix, unknown) >> (unknown - 16)) % _BINS
        return np.bincount(digits, minlength=_BINS)

    prefix = 0
    for unknown in (64, 48, 32, 16):
        counts = regression.reduce(partial(histogram, prefix=prefix, unknown=unknown))
        chosen = int(np.searchsorted(counts.cumsum(), rank, side="right"))
        prefix, rank = prefix * _BINS + chosen, rank - int(counts[:chosen].sum())
        if counts[chosen] <= GATHERED_VALUES and unknown > 16:
            left = regression.collect(partial(matching, prefix=prefix, unknown=unknown - 16))
            return float(np.partition(np.concatenate(left), rank)[rank].view(np.float64))
    return float(np.int64(prefix).view(np.float64))
