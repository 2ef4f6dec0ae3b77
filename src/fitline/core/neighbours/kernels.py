"""The inner loops of the searches. They share one distance and one heap, and so one file.

Each query has a heap of its k best so far, ordered by (sum, row), with the worst on top.
"""

from typing import Any

import numpy as np

from fitline.core import simd
from fitline.core.arrays import Array
from fitline.core.jit import kernel
from fitline.core.neighbours.metrics import ABSOLUTES, LARGEST, POWERS, SQUARES
from fitline.core.simd import SINGLES

TILE_QUERIES, PANEL_ROWS = 6, 2 * SINGLES
_SAFE = 1 - 1e-12  # shrinks a bound by far more than its rounding, before it rules anything out


@kernel(inline=True)
def _with_term(
    total: float, gap: float, column: int, kind: int, power: float, factors: Array
) -> float:
    if kind == SQUARES:
        return total + gap * gap
    if kind == ABSOLUTES:
        return total + abs(gap)
    if kind == LARGEST:
        return max(total, abs(gap))
    if kind == POWERS:
        return total + abs(gap) ** power
    return total + (
        abs(gap) * factors[column] if factors[column] >= 0 else 1.0 if gap != 0 else 0.0
    )


@kernel(inline=True)
def _sum(
    x: Array, i: int, queries: Array, q: int, kind: int, power: float, factors: Array
) -> float:
    """The distance, before any root is taken, from direct float64 differences."""
    p = x.shape[1]
    total, start = 0.0, 0
    if p >= simd.DOUBLES and kind <= ABSOLUTES:
        sums = simd.zeros(x)
        start = p - p % simd.DOUBLES
        for j in range(0, start, simd.DOUBLES):
            gaps = simd.subtract(simd.load(x, i * p + j), simd.load(queries, q * p + j))
            sums = (
                simd.multiply_add(gaps, gaps, sums)
                if kind == SQUARES
                else simd.add(simd.absolute(gaps), sums)
            )
        total = simd.total(sums)
    for j in range(np.uintp(start), np.uintp(p)):
        total = _with_term(
            total, x[np.uintp(i), j] - queries[np.uintp(q), j], j, kind, power, factors
        )
    return total


@kernel(inline=True)
def _sink(sums: Array, rows: Array, q: int, size: int, value: float, row: int) -> None:
    """Put (value, row) in the place of the top of a heap."""
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and (sums[q, child + 1], rows[q, child + 1]) > (
            sums[q, child],
            rows[q, child],
        ):
            child += 1
        if (sums[q, child], rows[q, child]) <= (value, row):
            break
        sums[q, place], rows[q, place] = sums[q, child], rows[q, child]
        place = child
    sums[q, place], rows[q, place] = value, row


@kernel(inline=True)
def _offer(sums: Array, rows: Array, q: int, value: float, row: int) -> None:
    if value < sums[q, 0] or (value == sums[q, 0] and row < rows[q, 0]):
        _sink(sums, rows, q, sums.shape[1], value, row)


@kernel()
def sort_heaps(sums: Array, rows: Array) -> None:
    for q in range(len(sums)):
        for size in range(sums.shape[1] - 1, 0, -1):
            value, row = sums[q, size], rows[q, size]
            sums[q, size], rows[q, size] = sums[q, 0], rows[q, 0]
            _sink(sums, rows, q, size, value, row)


@kernel()
def scan(
    x: Array, queries: Array, kind: int, power: float, factors: Array, sums: Array, rows: Array
) -> None:
    """Every row against every query, a cache-sized run of rows at a time."""
    run = max(16, 20_000 // x.shape[1])
    for start in range(0, len(x), run):
        for q in range(len(queries)):
            for i in range(start, min(start + run, len(x))):
                _offer(sums, rows, q, _sum(x, i, queries, q, kind, power, factors), i)


@kernel()
def search_tree(
    x: Array,
    labels: Array,
    ends: Array,
    axes: Array,
    cuts: Array,
    boxes: Array,
    queries: Array,
    kind: int,
    power: float,
    factors: Array,
    sums: Array,
    rows: Array,
) -> None:
    """Node i has children 2i and 2i + 1. A side is skipped if its plane or its box is too far."""
    p, first_leaf = x.shape[1], len(axes)
    nodes, planes = np.empty(64, np.intp), np.empty(64)
    for q in range(len(queries)):
        nodes[0], planes[0], depth = 1, 0.0, 1
        while depth:
            depth -= 1
            node = nodes[depth]
            if planes[depth] * _SAFE > sums[q, 0]:
                continue
            bound = 0.0
            for j in range(p):
                gap = max(boxes[node, 0, j] - queries[q, j], queries[q, j] - boxes[node, 1, j], 0.0)
                bound = _with_term(bound, gap, j, kind, power, factors)
            if bound * _SAFE > sums[q, 0]:
                continue
            while node < first_leaf:
                gap = queries[q, axes[node]] - cuts[node]
                planes[depth] = _with_term(0.0, gap, axes[node], kind, power, factors)
                node = 2 * node + (gap > 0)
                nodes[depth] = node ^ 1
                depth += 1
            for i in range(ends[node, 0], ends[node, 1]):
                value = _sum(x, i, queries, q, kind, power, factors)
                if value <= sums[q, 0]:
                    _offer(sums, rows, q, value, labels[i])


@kernel(inline=True)
def _passing(low: Any, high: Any, limits: Array, q: int) -> int:
    limit = simd.spread(limits, q)
    return simd.not_above(low, limit) | (simd.not_above(high, limit) << SINGLES)


@kernel()
def search_tiles(
    x: Array,
    labels: Array,
    panels: Array,
    halves: Array,
    queries: Array,
    negated: Array,
    floors: Array,
    to_score: float,
    sums: Array,
    rows: Array,
) -> None:
    """Screen in float32 with score = |x|^2 / 2 - q.x, and measure exactly whatever passes.

    `panels` is panel x dimension x row; `negated` is tile x dimension x query. A row can be among
    a query's best only if its score is at most `to_score * (the worst of them) - floors[q]`.
    """
    width = panels.shape[1]
    limits = np.full(len(negated) * TILE_QUERIES, -np.inf, np.float32)
    limits[: len(queries)] = np.inf
    masks = np.empty(TILE_QUERIES, np.intp)
    run = max(1, 60_000 // (width * PANEL_ROWS))
    for start in range(0, len(panels), run):
        for tile in range(len(negated)):
            first = tile * TILE_QUERIES
            for panel in range(start, min(start + run, len(panels))):
                a0 = a1 = a2 = a3 = a4 = a5 = simd.load(halves, panel * PANEL_ROWS)
                b0 = b1 = b2 = b3 = b4 = b5 = simd.load(halves, panel * PANEL_ROWS + SINGLES)
                for j in range(width):
                    low = simd.load(panels, (panel * width + j) * PANEL_ROWS)
                    high = simd.load(panels, (panel * width + j) * PANEL_ROWS + SINGLES)
                    at = (tile * width + j) * TILE_QUERIES
                    a0, b0 = _both(simd.spread(negated, at), low, high, a0, b0)
                    a1, b1 = _both(simd.spread(negated, at + 1), low, high, a1, b1)
                    a2, b2 = _both(simd.spread(negated, at + 2), low, high, a2, b2)
                    a3, b3 = _both(simd.spread(negated, at + 3), low, high, a3, b3)
                    a4, b4 = _both(simd.spread(negated, at + 4), low, high, a4, b4)
                    a5, b5 = _both(simd.spread(negated, at + 5), low, high, a5, b5)
                m0 = _passing(a0, b0, limits, first)
                m1 = _passing(a1, b1, limits, first + 1)
                m2 = _passing(a2, b2, limits, first + 2)
                m3 = _passing(a3, b3, limits, first + 3)
                m4 = _passing(a4, b4, limits, first + 4)
                m5 = _passing(a5, b5, limits, first + 5)
                if m0 | m1 | m2 | m3 | m4 | m5 == 0:
                    continue
                masks[0], masks[1], masks[2], masks[3], masks[4], masks[5] = m0, m1, m2, m3, m4, m5
                for q in range(first, min(first + TILE_QUERIES, len(queries))):
                    mask = masks[q - first]
                    while mask:
                        place = panel * PANEL_ROWS + simd.lowest_bit(mask)
                        mask &= mask - 1
                        if place < len(labels):
                            value = _sum(x, labels[place], queries, q, SQUARES, 2.0, floors)
                            _offer(sums, rows, q, value, labels[place])
                            limits[q] = to_score * sums[q, 0] - floors[q]


@kernel(inline=True)
def _both(query: Any, low: Any, high: Any, a: Any, b: Any) -> tuple[Any, Any]:
    return simd.multiply_add(query, low, a), simd.multiply_add(query, high, b)
