"""The inner loops of the searches. They share one distance and one heap, and so one file.

Each query has a heap of its k best so far, ordered by (sum, row), with the worst on top.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fitline.core.arrays import Array
from fitline.core.classify.neighbours.metrics import ABSOLUTES, LARGEST, POWERS, SQUARES
from fitline.core.runtime import simd
from fitline.core.runtime.jit import kernel, read_only
from fitline.core.runtime.simd import DOUBLES, WORDS

TILE_QUERIES, PANEL_ROWS = 6, 2 * WORDS
HIGHEST_SCORE = 2**31 - 2
# Up to this many columns every search adds them in order, so that all round alike.
ORDERED_COLUMNS = 31
BATCH_ROWS = 4 * DOUBLES  # measured at a time, where the rows are held as columns
_SORTED_PLACES = 16  # a heap this small is quicker kept in falling order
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
def _squared_distance(x: Array, i: int, queries: Array, q: int) -> float:
    """From direct float64 differences, as every sum here is."""
    p = x.shape[1]
    total, start = 0.0, 0
    if p > ORDERED_COLUMNS:
        sums = simd.zeros(x)
        start = p - p % DOUBLES
        for j in range(0, start, DOUBLES):
            gaps = simd.subtract(simd.load(x, i * p + j), simd.load(queries, q * p + j))
            sums = simd.multiply_add(gaps, gaps, sums)
        total = simd.total(sums)
    for j in range(np.uintp(start), np.uintp(p)):
        gap = x[np.uintp(i), j] - queries[np.uintp(q), j]
        total += gap * gap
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
def _offer(sums: Array, rows: Array, query: int, value: float, row: int) -> None:
    q, size = np.uintp(query), sums.shape[1]
    if value > sums[q, 0] or (value == sums[q, 0] and row > rows[q, 0]):
        return
    if size > _SORTED_PLACES:
        _sink(sums, rows, q, size, value, row)
        return
    place = np.uintp(0)
    for better in range(np.uintp(1), np.uintp(size)):
        if sums[q, better] < value or (sums[q, better] == value and rows[q, better] < row):
            break
        sums[q, place], rows[q, place] = sums[q, better], rows[q, better]
        place += np.uintp(1)
    sums[q, place], rows[q, place] = value, row


@kernel()
def _sort_heaps(sums: Array, rows: Array) -> None:
    k = sums.shape[1]
    for q in range(len(sums)):
        if k <= _SORTED_PLACES:
            for i in range(k // 2):
                sums[q, i], sums[q, k - 1 - i] = sums[q, k - 1 - i], sums[q, i]
                rows[q, i], rows[q, k - 1 - i] = rows[q, k - 1 - i], rows[q, i]
            continue
        for size in range(k - 1, 0, -1):
            value, row = sums[q, size], rows[q, size]
            sums[q, size], rows[q, size] = sums[q, 0], rows[q, 0]
            _sink(sums, rows, q, size, value, row)


def searched(search: Any, inputs: Sequence[Any], count: int, k: int) -> tuple[Array, Array]:
    """Run a kernel that fills a heap of k for each of so many queries, and sort the heaps."""
    heaps = np.full((count, k), np.inf), np.full((count, k), np.iinfo(np.intp).max)
    search(*(read_only(v) if isinstance(v, np.ndarray) else v for v in inputs), *heaps)
    _sort_heaps(*heaps)
    return heaps


def blank_columns(count: int, width: int) -> Array:
    """Room for so many rows held as columns, and for a batch that runs on from the last."""
    lines = (count + BATCH_ROWS) // 8 + 1 | 1  # odd, so that columns use different cache sets
    return simd.aligned_zeros(width * 8 * lines).reshape(width, -1)


@kernel(inline=True)
def _plus_term(total: Any, columns: Array, position: int, query: Any, squared: bool) -> Any:
    gaps = simd.subtract(simd.load(columns, position), query)
    return simd.add(total, simd.multiply(gaps, gaps) if squared else simd.absolute(gaps))


@kernel(inline=True)
def _measure_batch(
    columns: Array, first: int, queries: Array, q: int, squared: bool, batch: Array
) -> None:
    """The sums of squared or of absolute differences, which stay in registers meanwhile."""
    p, stride = columns.shape
    a = b = c = d = simd.zeros(batch)
    for j in range(p):
        position, query = j * stride + first, simd.spread(queries, q * p + j)
        a = _plus_term(a, columns, position, query, squared)
        b = _plus_term(b, columns, position + DOUBLES, query, squared)
        c = _plus_term(c, columns, position + 2 * DOUBLES, query, squared)
        d = _plus_term(d, columns, position + 3 * DOUBLES, query, squared)
    simd.store(batch, 0, a)
    simd.store(batch, DOUBLES, b)
    simd.store(batch, 2 * DOUBLES, c)
    simd.store(batch, 3 * DOUBLES, d)


@kernel(inline=True)
def _offer_rows(
    columns: Array,
    labels: Array,
    start: int,
    stop: int,
    queries: Array,
    q: int,
    kind: int,
    power: float,
    factors: Array,
    batch: Array,
    sums: Array,
    rows: Array,
) -> None:
    """Offer a query the rows from `start` to `stop`, which are held as columns."""
    for first in range(start, stop, BATCH_ROWS):
        if kind in (SQUARES, ABSOLUTES):
            _measure_batch(columns, first, queries, q, kind == SQUARES, batch)
        else:
            for lane in range(BATCH_ROWS):
                batch[lane] = 0.0
            for j in range(len(columns)):
                for lane in range(BATCH_ROWS):
                    gap = columns[j, np.uintp(first + lane)] - queries[q, j]
                    batch[lane] = _with_term(batch[lane], gap, j, kind, power, factors)
        passing, worst = 0, simd.spread(sums, q * sums.shape[1])
        for lane in range(0, BATCH_ROWS, DOUBLES):
            passing |= simd.not_above(simd.load(batch, lane), worst) << lane
        passing &= (1 << min(stop - first, BATCH_ROWS)) - 1
        while passing:
            lane = simd.lowest_bit(passing)
            passing &= passing - 1
            _offer(sums, rows, q, batch[np.uintp(lane)], labels[np.uintp(first + lane)])


@kernel()
def scan(
    columns: Array,
    labels: Array,
    queries: Array,
    kind: int,
    power: float,
    factors: Array,
    sums: Array,
    rows: Array,
) -> None:
    """Every row against every query, a cache-sized run of rows at a time."""
    run, batch = BATCH_ROWS * max(1, 3000 // BATCH_ROWS // len(columns)), np.empty(BATCH_ROWS)
    for start in range(0, len(labels), run):
        stop = min(start + run, len(labels))
        for q in range(len(queries)):
            _offer_rows(
                columns, labels, start, stop, queries, q, kind, power, factors, batch, sums, rows
            )


@kernel()
def search_tree(
    columns: Array,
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
    p, first_leaf = len(columns), len(axes)
    nodes, planes, batch = np.empty(64, np.intp), np.empty(64), np.empty(BATCH_ROWS)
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
            start, stop = ends[node, 0], ends[node, 1]
            _offer_rows(
                columns, labels, start, stop, queries, q, kind, power, factors, batch, sums, rows
            )


@kernel(inline=True)
def _passing(low: Any, high: Any, limits: Array, q: int) -> int:
    return simd.not_above(simd.smaller(low, high), simd.spread(limits, q))


@kernel(inline=True)
def _keep(scores: Array, member: int, low: Any, high: Any) -> None:
    simd.store(scores, member * PANEL_ROWS, low)
    simd.store(scores, member * PANEL_ROWS + WORDS, high)


@kernel()
def search_tiles(
    x: Array,
    labels: Array,
    panels: Array,
    halves: Array,
    queries: Array,
    negated: Array,
    squares: Array,
    slacks: Array,
    scale: float,
    exact: bool,
    sums: Array,
    rows: Array,
) -> None:
    """Screen with score = |x|^2 / 2 - q.x in integers, and measure exactly whatever passes.

    `panels` is panel x pair of dimensions x row, and `negated` is tile x pair x query.
    Unless `exact`, nothing is measured, and the heaps gather the least scores.
    """
    width = panels.shape[1]
    limits = np.full(len(negated) * TILE_QUERIES, -HIGHEST_SCORE, np.int32)
    limits[: len(queries)] = HIGHEST_SCORE
    scores = np.empty(TILE_QUERIES * PANEL_ROWS, np.int32)
    run = max(1, 60_000 // (width * PANEL_ROWS))
    for start in range(0, len(panels), run):
        for tile in range(len(negated)):
            first = tile * TILE_QUERIES
            for panel in range(start, min(start + run, len(panels))):
                a0 = a1 = a2 = a3 = a4 = a5 = simd.load(halves, panel * PANEL_ROWS)
                b0 = b1 = b2 = b3 = b4 = b5 = simd.load(halves, panel * PANEL_ROWS + WORDS)
                for j in range(width):
                    low = simd.load(panels, (panel * width + j) * PANEL_ROWS)
                    high = simd.load(panels, (panel * width + j) * PANEL_ROWS + WORDS)
                    at = (tile * width + j) * TILE_QUERIES
                    a0, b0 = _both(simd.spread(negated, at), low, high, a0, b0)
                    a1, b1 = _both(simd.spread(negated, at + 1), low, high, a1, b1)
                    a2, b2 = _both(simd.spread(negated, at + 2), low, high, a2, b2)
                    a3, b3 = _both(simd.spread(negated, at + 3), low, high, a3, b3)
                    a4, b4 = _both(simd.spread(negated, at + 4), low, high, a4, b4)
                    a5, b5 = _both(simd.spread(negated, at + 5), low, high, a5, b5)
                passing = _passing(a0, b0, limits, first) | _passing(a1, b1, limits, first + 1)
                passing |= _passing(a2, b2, limits, first + 2) | _passing(a3, b3, limits, first + 3)
                passing |= _passing(a4, b4, limits, first + 4) | _passing(a5, b5, limits, first + 5)
                if not passing:
                    continue
                _keep(scores, 0, a0, b0)
                _keep(scores, 1, a1, b1)
                _keep(scores, 2, a2, b2)
                _keep(scores, 3, a3, b3)
                _keep(scores, 4, a4, b4)
                _keep(scores, 5, a5, b5)
                for q in range(first, min(first + TILE_QUERIES, len(queries))):
                    at, limit = (q - first) * PANEL_ROWS, simd.spread(limits, q)
                    mask = simd.not_above(simd.load(scores, at), limit)
                    mask |= simd.not_above(simd.load(scores, at + WORDS), limit) << WORDS
                    while mask:
                        lane = simd.lowest_bit(mask)
                        mask &= mask - 1
                        if scores[at + lane] > limits[q]:
                            continue
                        row = labels[panel * PANEL_ROWS + lane]
                        if exact:
                            value = _squared_distance(x, row, queries, q)
                            _offer(sums, rows, q, value, row)
                            limits[q] = score_limit(sums[q, 0], scale, squares[q], slacks[q])
                        else:
                            _offer(sums, rows, q, float(scores[at + lane]), row)
                            limits[q] = min(sums[q, 0], HIGHEST_SCORE)


@kernel()
def score_limit(worst: Any, scale: float, square: Any, slack: Any) -> Any:
    """The highest score of a row within the `worst` sum, for a query of this squared length."""
    reach = np.sqrt(worst) * scale * (1 + 1e-9) + slack
    return np.minimum((reach * reach - square) / 2 + 1, HIGHEST_SCORE)


@kernel()
def measure(x: Array, candidates: Array, queries: Array, sums: Array, rows: Array) -> None:
    """Offer each query its own candidates, by the Euclidean distance."""
    for q in range(len(queries)):
        for row in candidates[q]:
            _offer(sums, rows, q, _squared_distance(x, row, queries, q), row)


@kernel(inline=True)
def _both(query: Any, low: Any, high: Any, a: Any, b: Any) -> tuple[Any, Any]:
    return simd.add_pair_products(query, low, a), simd.add_pair_products(query, high, b)
