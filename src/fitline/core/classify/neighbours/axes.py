"""Find a few principal axes on which a search can rule out most rows."""

from itertools import accumulate

import numpy as np

from fitline.core.arrays import Array, spread_sample

_EXACT_COST = 100.0  # of measuring a column of a row exactly, against screening one


def leading_axes(x: Array, centre: Array) -> Array | None:
    """The principal axes that make the search cheapest on a sample; None for no gain."""
    n, p = x.shape
    if not 48 <= p <= 2000 or n < 10_000:
        return None
    sample = x[spread_sample(n, 2000)] - centre
    sample /= np.abs(sample).max() or 1.0
    scatter = sample.T @ sample
    if np.square(scatter).sum() * p < (2 + p / len(sample)) * scatter.trace() ** 2:
        return None  # a flat spectrum
    axes = np.linalg.eigh(scatter)[1][:, ::-1]
    probes, others = np.split(sample @ axes, [64])
    widths = np.unique(np.geomspace(4, p, 14).astype(int))
    bands = np.hsplit(probes, widths[:-1]), np.hsplit(others, widths[:-1])
    partial = list(accumulate(map(_squared_distances, *bands)))
    # The nearest of the sample is about as far as the worst neighbour is early in a real search.
    nearest = partial[-1].min(axis=1, keepdims=True)
    costs = widths + _EXACT_COST * p * np.array([(sums < nearest).mean() for sums in partial])
    best = widths[costs.argmin()]
    return np.ascontiguousarray(axes[:, :best]) if costs.min() < 0.85 * p else None


def _squared_distances(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->i", a, a)[:, None] + np.einsum("ij,ij->i", b, b) - 2 * a @ b.T
