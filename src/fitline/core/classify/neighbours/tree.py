"""A balanced k-d tree, for few dimensions, and the scan that is a tree of one leaf.

Rows are ranked along a column by (value, row), so that there are no ties. The top of a large tree
is grown on a sample. The rows are then dealt to its branches, each of which fits in the cache.
"""

from functools import partial

import numpy as np

from fitline.core.arrays import Array, spread_sample
from fitline.core.classify.neighbours.kernels import blank_columns, scan, search_tree, searched
from fitline.core.classify.neighbours.metrics import Metric
from fitline.core.runtime.jit import kernel, read_only
from fitline.core.runtime.threads import map_spans

_BRANCH_LEVELS = 5
_SAMPLE_A_BRANCH = 24
_SPREAD_SAMPLE = 16  # rows that show which column of a node is widest
_LEAST_SHARED_ROWS = 10_000


class Scan:
    def __init__(self, x: Array, metric: Metric) -> None:
        self.metric, self.labels, self.columns = metric, np.arange(len(x)), blank_columns(*x.shape)
        self.columns[:, : len(x)] = x.T

    def order(self, queries: Array) -> Array:
        return np.arange(len(queries))

    def nearest(self, queries: Array, k: int) -> tuple[Array, Array]:
        inputs = self.columns, self.labels, queries, *self.metric.terms
        return searched(scan, inputs, len(queries), k)


class Tree:
    """Node i holds the rows `labels[start:stop]`, for its two `ends`, within its box.

    Those of child 2i are at most `cuts[i]` in column `axes[i]`, and those of 2i + 1 at least.
    """

    def __init__(self, x: Array, metric: Metric, leaf_size: int) -> None:
        (n, p), x = x.shape, read_only(x)
        depth = min(int(np.ceil(np.log2(max(n / leaf_size, 1)))), n.bit_length() - 1)
        self.metric, self.columns = metric, blank_columns(n, p)
        self.axes, self.cuts = np.zeros(1 << depth, np.uintp), np.zeros(1 << depth)
        self._cut_rows = np.zeros(1 << depth, np.intp)
        self.ends, self.boxes = np.zeros((2 << depth, 2), np.intp), np.empty((2 << depth, 2, p))
        units = np.abs(metric.factors) if len(metric.factors) else np.ones(p)
        grow = partial(_grow, x, units, self.ends, self.axes, self.cuts, self._cut_rows)

        top = min(max(depth - _BRANCH_LEVELS, 0), 15)
        branches = 1 << top
        sample = np.unique(spread_sample(n, _SAMPLE_A_BRANCH * branches))
        self.ends[1] = 0, len(sample)
        grow(sample, 1, 2, top, 0.02)
        self.labels = _dealt(self._nodes_at(top, x), self.ends, branches)

        def finish(span: slice) -> None:
            first, stop = branches + span.start, branches + span.stop
            grow(self.labels, first, stop, depth - top, 0.1)
            leaves = first << (depth - top), stop << (depth - top)
            _fill_leaves(x, self.labels, self.ends, *leaves, self.columns, self.boxes)

        map_spans(finish, branches, _LEAST_SHARED_ROWS * branches // n)
        for first in 1 << np.arange(depth)[::-1]:
            own, below = self.boxes[first : 2 * first], self.boxes[2 * first : 4 * first]
            np.minimum(below[::2, 0], below[1::2, 0], out=own[:, 0])
            np.maximum(below[::2, 1], below[1::2, 1], out=own[:, 1])

    def _nodes_at(self, level: int, points: Array) -> Array:
        """The node of that level to which each point falls."""
        nodes = np.ones(len(points), np.uint16)  # NumPy sorts 16 bits by radix
        descend = partial(_descend, self.axes, self.cuts, self._cut_rows, level, read_only(points))
        map_spans(
            lambda span: descend(span.start, span.stop, nodes), len(nodes), _LEAST_SHARED_ROWS
        )
        return nodes

    def order(self, queries: Array) -> Array:
        """An order of the queries in which neighbours in the list visit the same leaves."""
        if len(queries) <= 2000:
            return np.arange(len(queries))
        level = min(len(self.axes).bit_length() - 1, 14)
        return np.argsort(self._nodes_at(level, queries), kind="stable")

    def nearest(self, queries: Array, k: int) -> tuple[Array, Array]:
        tree = self.columns, self.labels, self.ends, self.axes, self.cuts, self.boxes
        return searched(search_tree, (*tree, queries, *self.metric.terms), len(queries), k)


@kernel(inline=True)
def _is_below(value: float, row: int, cut: float, cut_row: int) -> bool:
    return (value < cut) | ((value == cut) & (row < cut_row))  # no branch to mispredict


@kernel()
def _partition(
    x: Array, labels: Array, axis: int, start: int, stop: int, cut: float, cut_row: int
) -> int:
    """Move the rows below the cut to the front, and give the place of the first other one."""
    edge = np.uintp(start)
    for i in range(np.uintp(start), np.uintp(stop)):
        row = labels[i]
        labels[i], labels[edge] = labels[edge], row
        edge += np.uintp(_is_below(x[np.uintp(row), axis], row, cut, cut_row))
    return np.intp(edge)  # type: ignore[return-value]


@kernel()
def _split_near_middle(
    x: Array, labels: Array, axis: int, start: int, stop: int, guess: float, slack: float
) -> tuple[int, float, int]:
    """Quickselect from a guess, stopped within `slack` of the rows from the middle."""
    middle, allowed, state = (start + stop) // 2, slack * (stop - start), start + 12345
    cut, cut_row = guess, labels[middle]
    while True:
        edge = _partition(x, labels, axis, start, stop, cut, cut_row)
        if abs(edge - middle) <= allowed:
            return edge, cut, cut_row
        if edge > middle:
            stop = edge
        else:
            start = edge
        state = (state * 1103515245 + 12345) % (1 << 31)
        cut_row = labels[start + (state * (stop - start) >> 31)]
        cut = x[cut_row, axis]


@kernel()
def _grow(
    x: Array,
    units: Array,
    ends: Array,
    axes: Array,
    cuts: Array,
    cut_rows: Array,
    labels: Array,
    first_root: int,
    last_root: int,
    levels: int,
    slack: float,
) -> None:
    """Split the nodes of so many levels from each root down, each along its widest column."""
    for root in range(first_root, last_root):
        for level in range(levels):
            for node in range(root << level, (root + 1) << level):
                start, stop = ends[node, 0], ends[node, 1]
                middle, widest, guess = start, -1.0, 0.0
                if stop > start:
                    some = range(start, stop, max(1, (stop - start) // _SPREAD_SAMPLE))
                    for j in range(x.shape[1]):
                        low, high, mean = np.inf, -np.inf, 0.0
                        for i in some:
                            value = x[np.uintp(labels[np.uintp(i)]), j]
                            low, high, mean = min(low, value), max(high, value), mean + value
                        if (high - low) * units[j] > widest:
                            axes[node], widest = j, (high - low) * units[j]
                            guess = min(max(mean / len(some), low), high)
                    middle, cuts[node], cut_rows[node] = _split_near_middle(
                        x, labels, axes[node], start, stop, guess, slack
                    )
                ends[2 * node, 0], ends[2 * node, 1] = start, middle
                ends[2 * node + 1, 0], ends[2 * node + 1, 1] = middle, stop


@kernel()
def _descend(
    axes: Array,
    cuts: Array,
    cut_rows: Array,
    levels: int,
    points: Array,
    start: int,
    stop: int,
    nodes: Array,
) -> None:
    """A run of points goes down a level together, so that no step waits for the one before."""
    for first in range(start, stop, 256):
        for _ in range(levels):
            for i in range(np.uintp(first), np.uintp(min(first + 256, stop))):
                node = nodes[i]
                below = _is_below(points[i, axes[node]], np.intp(i), cuts[node], cut_rows[node])
                nodes[i] = 2 * node + 1 - below


@kernel()
def _dealt(nodes: Array, ends: Array, first: int) -> Array:
    """A counting sort of the rows by their nodes, in the level from `first`. It sets their ends."""
    counts, labels = np.zeros(2 * first, np.intp), np.empty(len(nodes), np.intp)
    for node in nodes:
        counts[node] += 1
    place = 0
    for node in range(first, 2 * first):
        ends[node, 0] = ends[node, 1] = place
        place += counts[node]
    for row, node in enumerate(nodes):
        labels[ends[node, 1]] = row
        ends[node, 1] += 1
    return labels


@kernel()
def _fill_leaves(
    x: Array, labels: Array, ends: Array, first: int, last: int, columns: Array, boxes: Array
) -> None:
    for leaf in range(first, last):
        for j in range(x.shape[1]):
            low, high = np.inf, -np.inf
            for i in range(np.uintp(ends[leaf, 0]), np.uintp(ends[leaf, 1])):
                columns[j, i] = value = x[np.uintp(labels[i]), j]
                low, high = min(low, value), max(high, value)
            boxes[leaf, 0, j], boxes[leaf, 1, j] = low, high
