"""Exact quantiles of more values than fit in memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fitline.core.arrays import Array
from fitline.passes.regression import Regression, ResidualBlock

GATHERED_VALUES = 2_000_000

Reduce = Callable[[Callable[[Any], Any]], Any]  # makes a pass, and adds up its results


def median_magnitude(regression: Regression, values: Callable[[ResidualBlock], Array]) -> float:
    def sizes(part: ResidualBlock) -> Array:
        return np.abs(values(part))

    return float(quantiles(regression.reduce, regression.count, sizes, np.array([0.5]))[0])


def quantiles(reduce: Reduce, most: int, values: Callable[[Any], Array], shares: Array) -> Array:
    """R's default kind, of at `most` so many values.

    Of many values, only every so many are gathered. Those cut the rest into narrow ranges, a second
    pass counts the values in each, and a third gathers the ranges that hold a rank that is wanted.
    """
    if most <= GATHERED_VALUES:
        ordered = np.sort(np.concatenate(reduce(lambda part: [values(part)])))
        return _interpolated(ordered.__getitem__, len(ordered), shares)
    stride = max(100 * most // GATHERED_VALUES, 2)
    marks = np.unique(np.concatenate(reduce(lambda part: [np.sort(values(part))[::stride].copy()])))

    def edges(ordered: Array) -> Array:
        """Where each range ends: that of mark 0, that between marks 0 and 1, and so on."""
        through = np.searchsorted(ordered, marks, side="right")
        before_next = np.append(np.searchsorted(ordered, marks[1:]), len(ordered))
        return np.column_stack((through, before_next)).ravel()

    ends = reduce(lambda part: edges(np.sort(values(part))))

    def at_ranks(ranks: Array) -> Array:
        ranges = np.searchsorted(ends, ranks, side="right")
        between = np.unique(ranges[ranges % 2 == 1])

        def members(part: Any) -> list[Array]:
            own = edges(ordered := np.sort(values(part)))
            return [np.concatenate([ordered[:0], *(ordered[own[r - 1] : own[r]] for r in between)])]

        gathered = np.append(np.sort(np.concatenate(reduce(members))), np.nan)
        first = np.searchsorted(gathered, marks[ranges // 2], side="right")
        inside = gathered.take(first + ranks - ends[ranges - 1], mode="clip")
        return np.where(ranges % 2 == 1, inside, marks[ranges // 2])

    return _interpolated(at_ranks, int(ends[-1]), shares)


def _interpolated(at_ranks: Callable[[Array], Array], count: int, shares: Array) -> Array:
    places = np.round(shares * (count - 1), 6)
    below = np.floor(places).astype(np.intp)
    low, high = at_ranks(np.array([below, np.minimum(below + 1, count - 1)]))
    return low + (places - below) * (high - low)
