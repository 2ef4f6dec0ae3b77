"""Euclidean search in many dimensions: a float32 screen that provably drops no neighbour.

For centred rows in m dimensions, the float32 score |x|^2 / 2 - q.x is off by at most
(m + 4) 2^-24 (|x|^2 / 2 + |q||x|), which is below margin (|x|^2 + |q|^2). The margin is taken off
the two squared lengths beforehand. Leading principal axes only shorten distances, so the screen
may use a few of those in place of all the columns.
"""

import numpy as np

from fitline.core import simd
from fitline.core.arrays import Array, power_of_two_above, slices, spread_sample
from fitline.core.jit import read_only
from fitline.core.neighbours.kernels import PANEL_ROWS, TILE_QUERIES, search_tiles
from fitline.core.threads import ordered_map

_ROTATION_ERROR = 1e-11  # of a float64 projection, relative to the squared length of the whole row
_EXACT_COST = 60.0  # of measuring a column of a row exactly, against screening one


class Tiles:
    def __init__(self, x: Array) -> None:
        self.x, n = x, len(x)
        sample = x[spread_sample(n, 255)]
        self.centre = np.median(sample, axis=0)
        self.scale = 1 / float(power_of_two_above(np.abs(sample - self.centre).max() + 1e-140))
        self.axes = _leading_axes(x, self.centre)
        width = x.shape[1] if self.axes is None else self.axes.shape[1]
        self.margin = (width + 16) * 2.0**-23
        # Rows in a sorted order would each beat the last, and each be measured.
        self.labels = np.random.default_rng(0).permutation(n)
        count = -(-n // PANEL_ROWS)
        self.panels = simd.aligned_zeros(count * width * PANEL_ROWS, np.float32).reshape(
            count, width, PANEL_ROWS
        )
        self.halves = np.full(count * PANEL_ROWS, np.inf, np.float32)

        def pack(span: slice) -> None:
            own = slice(span.start * PANEL_ROWS, min(span.stop * PANEL_ROWS, n))
            points, self.halves[own] = self._screened(x[self.labels[own]])
            self.panels[span] = _in_groups(points, PANEL_ROWS)

        list(ordered_map(pack, slices(count, 100_000 // (PANEL_ROWS * x.shape[1]))))

    def _screened(self, rows: Array) -> tuple[Array, Array]:
        """The rows as the screen sees them, and a lower bound on half their squared length."""
        with np.errstate(all="ignore"):
            points = rows - self.centre
            points *= self.scale
            whole = squares = np.einsum("ij,ij->i", points, points)
            if self.axes is not None:
                points = points @ self.axes
                squares = np.einsum("ij,ij->i", points, points)
            halves = squares * (0.5 - self.margin) - _ROTATION_ERROR * whole
        remote = ~(whole < 1e30)  # too far for float32, so it passes every screen
        points[remote], halves[remote] = 0.0, -np.inf
        return points, halves

    def search(self, queries: Array, sums: Array, rows: Array) -> None:
        points, floors = self._screened(queries)
        floors -= 1e-36  # for products that underflow
        arrays = (
            self.x,
            self.labels,
            self.panels,
            self.halves,
            queries,
            _in_groups(-points, TILE_QUERIES),
            floors,
        )
        search_tiles(*map(read_only, arrays), self.scale**2 * (0.5 + self.margin), sums, rows)


def _in_groups(points: Array, size: int) -> Array:
    """Float32, as group x dimension x member."""
    padded = np.zeros((-(-len(points) // size) * size, points.shape[1]), np.float32)
    padded[: len(points)] = points
    return padded.reshape(-1, size, points.shape[1]).swapaxes(1, 2)


def _leading_axes(x: Array, centre: Array) -> Array | None:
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
    partial = [
        np.square(probes[:, :m]).sum(axis=1)[:, None]
        + np.square(others[:, :m]).sum(axis=1)
        - 2 * probes[:, :m] @ others[:, :m].T
        for m in widths
    ]
    # The nearest of the sample is about as far as the worst neighbour is early in a real search.
    nearest = partial[-1].min(axis=1, keepdims=True)
    costs = widths + _EXACT_COST * p * np.array([(sums < nearest).mean() for sums in partial])
    best = widths[costs.argmin()]
    return np.ascontiguousarray(axes[:, :best]) if costs.min() < 0.85 * p else None
