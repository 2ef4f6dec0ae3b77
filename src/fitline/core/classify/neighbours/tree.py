"""A balanced k-d tree, for few dimensions."""

from functools import partial

import numpy as np

from fitline.core.arrays import Array
from fitline.core.classify.neighbours.kernels import search_tree, searched
from fitline.core.classify.neighbours.metrics import Metric
from fitline.core.runtime.jit import kernel, read_only
from fitline.core.runtime.threads import ordered_map, thread_count


class Tree:
    def __init__(self, x: Array, metric: Metric, leaf_size: int) -> None:
        self.metric, self.x, self.labels = metric, x.copy(), np.arange(len(x))
        depth = min(int(np.ceil(np.log2(max(len(x) / leaf_size, 1)))), len(x).bit_length() - 1)
        self.axes, self.cuts = np.zeros(1 << depth, np.intp), np.zeros(1 << depth)
        self.ends = np.zeros((2 << depth, 2), np.intp)
        self.boxes = np.empty((2 << depth, 2, x.shape[1]))
        self.ends[1, 1] = len(x)
        units = np.abs(metric.factors) if len(metric.factors) else np.ones(x.shape[1])

        def grow(node: int, levels: int) -> None:
            _grow(self.x, self.labels, units, self.ends, self.axes, self.cuts, node, levels)

        shared = min(depth, (thread_count() - 1).bit_length()) if len(x) > 20_000 else 0
        for level in range(shared + 1):
            levels = 1 if level < shared else depth - shared
            list(ordered_map(partial(grow, levels=levels), range(1 << level, 2 << level)))
        _fit_boxes(self.x, self.ends, self.boxes)

    def order(self, queries: Array) -> Array:
        """An order of the queries in which neighbours in the list visit the same leaves."""
        if len(queries) <= 2000:
            return np.arange(len(queries))
        leaves = _leaves(self.axes[: 1 << 14], self.cuts, read_only(queries))
        return np.argsort(leaves, kind="stable")

    def nearest(self, queries: Array, k: int) -> tuple[Array, Array]:
        tree = self.x, self.labels, self.ends, self.axes, self.cuts, self.boxes
        return searched(search_tree, (*tree, queries, *self.metric.terms), len(queries), k)


@kernel()
def _partition(x: Array, labels: Array, axis: int, start: int, stop: int, pivot: float) -> int:
    """Move the rows below the pivot to the front, without a branch to mispredict."""
    edge = np.uintp(start)
    for i in range(np.uintp(start), np.uintp(stop)):
        below = x[i, axis] < pivot
        for j in range(np.uintp(x.shape[1])):
            x[i, j], x[edge, j] = x[edge, j], x[i, j]
        labels[i], labels[edge] = labels[edge], labels[i]
        edge += np.uintp(below)
    return np.intp(edge)  # type: ignore[return-value]


@kernel()
def _split_near_middle(
    x: Array, labels: Array, axis: int, start: int, stop: int, slack: int
) -> tuple[int, float]:
    """Quickselect, stopped within `slack` rows of the middle.

    Rows before the cut are at most its value, and the rest at least.
    """
    middle, state = (start + stop) // 2, start + 12345
    sample = np.empty(9)
    while True:
        for place in range(len(sample)):  # insertion sort of a few random rows
            state = (state * 1103515245 + 12345) % (1 << 31)
            value = x[start + (state * (stop - start) >> 31), axis]
            while place and sample[place - 1] > value:
                sample[place] = sample[place - 1]
                place -= 1
            sample[place] = value
        pivot = sample[(middle - start) * len(sample) // (stop - start)]
        edge = _partition(x, labels, axis, start, stop, pivot)
        if abs(edge - middle) <= slack:
            return edge, pivot
        if edge > middle:
            stop = edge
        elif edge > start:
            start = edge
        else:  # the pivot is the least value: set all its copies aside
            start = _partition(x, labels, axis, start, stop, np.nextafter(pivot, np.inf))
            if start > middle:
                return middle, pivot


@kernel()
def _grow(
    x: Array,
    labels: Array,
    units: Array,
    ends: Array,
    axes: Array,
    cuts: Array,
    root: int,
    levels: int,
) -> None:
    """Split the nodes of so many levels, from `root` down, each along its widest column."""
    for level in range(levels):
        for node in range(root << level, (root + 1) << level):
            start, stop = ends[node, 0], ends[node, 1]
            middle, widest = start, -1.0
            if stop > start:
                for j in range(x.shape[1]):
                    low = high = x[start, j]
                    for i in range(start, stop, max(1, (stop - start) // 16)):
                        low, high = min(low, x[i, j]), max(high, x[i, j])
                    if (high - low) * units[j] > widest:
                        axes[node], widest = j, (high - low) * units[j]
                middle, cuts[node] = _split_near_middle(
                    x, labels, axes[node], start, stop, (stop - start) // 12
                )
            ends[2 * node, 0], ends[2 * node, 1] = start, middle
            ends[2 * node + 1, 0], ends[2 * node + 1, 1] = middle, stop


@kernel()
def _fit_boxes(x: Array, ends: Array, boxes: Array) -> None:
    for node in range(len(ends) - 1, 0, -1):
        for j in range(x.shape[1]):
            low, high = np.inf, -np.inf
            if 2 * node < len(ends):
                low = min(boxes[2 * node, 0, j], boxes[2 * node + 1, 0, j])
                high = max(boxes[2 * node, 1, j], boxes[2 * node + 1, 1, j])
            else:
                for i in range(ends[node, 0], ends[node, 1]):
                    low, high = min(low, x[i, j]), max(high, x[i, j])
            boxes[node, 0, j], boxes[node, 1, j] = low, high


@kernel()
def _leaves(axes: Array, cuts: Array, queries: Array) -> Array:
    leaves = np.ones(len(queries), np.uint16)  # NumPy sorts 16 bits by radix
    while len(queries) and leaves[0] < len(axes):
        for q in range(len(queries)):
            leaves[q] = 2 * leaves[q] + (queries[q, axes[leaves[q]]] > cuts[leaves[q]])
    return leaves
