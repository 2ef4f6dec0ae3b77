"""Euclidean search in many dimensions: a screen in 16-bit integers that drops no neighbour.

The screen sees a row centred, scaled, pulled into a ball and rounded, and perhaps only along its
leading principal axes. The ball and the axes can only shorten a distance, and rounding m
coordinates of two rows lengthens it by at most sqrt(m). The products of the integers are exact.
"""

import numpy as np

from fitline.core.arrays import Array, read_only, row_norms, slices, spread_sample
from fitline.core.classify.neighbours.axes import leading_axes
from fitline.core.classify.neighbours.kernels import (
    HIGHEST_SCORE,
    PANEL_ROWS,
    TILE_QUERIES,
    measure,
    score_limit,
    search_tiles,
    searched,
)
from fitline.core.runtime import simd
from fitline.core.runtime.jit import kernel
from fitline.core.runtime.threads import ordered_map, single_threaded_blas

_RADIUS = 32_000.0  # of the ball: a coordinate fits in 16 bits, and a score in 32
_ROTATION_ERROR = 1e-10  # of a float64 projection, relative to the length of the whole row
_SPARE = 2  # candidates beyond the k nearest, to show that no other row comes close


class Tiles:
    def __init__(self, x: Array) -> None:
        self.x, n = x, len(x)
        self.centre = np.median(x[spread_sample(n, int(np.clip(n // 100, 7, 255)))], axis=0)
        self.scale = _RADIUS / _reach(x[spread_sample(n, max(32, n // 50))] - self.centre)
        with single_threaded_blas():  # its idle threads would spin while ours pack and search
            self.axes = leading_axes(x, self.centre)
        self.width = x.shape[1] if self.axes is None else self.axes.shape[1]
        self.scores_suffice = self.axes is None
        # Rows in a sorted order would each beat the last, and each be measured.
        self.labels = np.random.default_rng(0).permutation(n)
        self.panels = self._blank(n, PANEL_ROWS)
        self.halves = np.full(len(self.panels) * PANEL_ROWS, HIGHEST_SCORE + 1, np.int32)

        def pack(span: slice) -> None:
            own = slice(span.start * PANEL_ROWS, min(span.stop * PANEL_ROWS, n))
            self.halves[own] = self._pack(x, self.labels[own], 1, self.panels[span]) // 2

        list(ordered_map(pack, slices(len(self.panels), 400_000 // (PANEL_ROWS * x.shape[1]))))

    def _blank(self, count: int, size: int) -> Array:
        """Room for so many rows, as group x pair of dimensions x member."""
        shape = -(-count // size), -(-self.width // 2), size
        return simd.aligned_zeros(shape[0] * shape[1] * size, np.int32).reshape(shape)

    def _pack(self, x: Array, chosen: Array, sign: int, groups: Array) -> Array:
        centre = self.centre
        if self.axes is not None:
            x = (x[chosen] - centre) @ self.axes
            chosen, centre = np.arange(len(x)), np.zeros(self.width)
        return _in_groups(*map(read_only, (x, chosen, centre)), self.scale, sign, groups)

    def order(self, queries: Array) -> Array:
        return np.arange(len(queries))

    def nearest(self, queries: Array, k: int) -> tuple[Array, Array]:
        """Measure the few rows of least score; where that proves nothing, all that pass."""
        if not self.scores_suffice:
            return self._screen(queries, k, True)[:2]
        scores, candidates, bounds = self._screen(queries, min(k + _SPARE, len(self.x)), False)
        sums, rows = searched(measure, (self.x, candidates, queries), len(queries), k)
        limits = score_limit.py_func(sums[:, -1], self.scale, *bounds)
        unsure = np.flatnonzero(scores[:, -1] <= limits)
        if len(unsure):
            sums[unsure], rows[unsure], _ = self._screen(queries[unsure], k, True)
        if len(unsure) > 5 + len(queries) / 4:  # rows tie too often for scores to part them
            self.scores_suffice = False
        return sums, rows

    def _screen(self, queries: Array, k: int, exact: bool) -> tuple[Array, Array, Array]:
        """Values and rows, and for each query its squared length and the slack of its distances."""
        count, negated = len(queries), self._blank(len(queries), TILE_QUERIES)
        bounds = np.full((2, count), self.width**0.5 + 0.01)
        bounds[0] = self._pack(queries, np.arange(count), -1, negated)
        if self.axes is not None:
            bounds[1] += _ROTATION_ERROR * self.scale * row_norms(queries - self.centre)
        arrays = self.x, self.labels, self.panels, self.halves, queries, negated, *bounds
        return *searched(search_tiles, (*arrays, self.scale, exact), count, k), bounds


def _reach(sample: Array) -> float:
    """A radius that holds nearly all rows, unless that would crush the usual ones to a point."""
    lengths = np.sqrt(np.einsum("ij,ij->i", sample, sample))
    lengths = lengths[lengths > 1e-140]
    return float(min(1.5 * lengths.max(), 50 * np.median(lengths))) if len(lengths) else 1.0


@kernel(reorder=True)
def _in_groups(
    x: Array, chosen: Array, centre: Array, scale: float, sign: int, groups: Array
) -> Array:
    """Write the chosen rows as the screen sees them, and give their squared lengths."""
    (_, pairs, size), width = groups.shape, len(centre)
    squares, members = np.empty(len(chosen), np.int64), np.zeros((size, 2 * pairs), np.int16)
    paired, gaps = members.view(np.int32), np.empty(width)
    for group in range(len(groups)):
        count = min(size, len(chosen) - group * size)
        for member in range(count):
            place, length, square = group * size + member, 0.0, 0.0
            row, later = chosen[place], chosen[min(place + 4, len(chosen) - 1)]
            for j in range(0, min(width, 64) + 7, 8):
                simd.prefetch(x, later * width + j)
            for j in range(width):
                gaps[j] = x[row, j] - centre[j]
                length += gaps[j] * gaps[j]
            factor = sign * min(scale, _RADIUS / np.sqrt(length))
            for j in range(width):
                value = np.rint(gaps[j] * factor)
                members[member, j] = value
                square += value * value
            squares[place] = square
        for pair in range(pairs):
            for member in range(count):
                groups[group, pair, member] = paired[member, pair]
    return squares
