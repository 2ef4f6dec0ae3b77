"""Distances that no tree or tile can search by: each query is measured against every row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.core.arrays import Array, Sparse, slices
from fitline.errors import DataError

UNKNOWN = 1e300  # beyond every distance that is known; finite, so that votes can multiply it by 0
_BLOCK_CELLS = 1_000_000


@dataclass(frozen=True)
class Pairwise:
    """`between(queries, x)` gives the distances, queries x rows, with NaN for those unknown.

    If it is None, the queries are those distances; a sparse query knows only those it stores.
    """

    between: Callable[[Any, Any], Array] | None = None

    def mapped(self, x: Array | Sparse) -> Array | Sparse:
        return x

    def distances(self, sums: Array) -> Array:
        return sums


class BlockScan:
    """A `Searcher` that holds the distances of only a block of queries at a time."""

    def __init__(self, x: Array | Sparse, metric: Pairwise) -> None:
        self.x, self.between = x, metric.between

    def order(self, queries: Array | Sparse) -> Array:
        return np.arange(queries.shape[0])

    def nearest(self, queries: Array | Sparse, k: int) -> tuple[Array, Array]:
        if self.between is None and not isinstance(queries, np.ndarray):
            return least_in_each(queries.indptr, queries.indices, queries.data, k)
        distances, rows = zip(
            *(self._of_block(queries[span], k) for span in blocks_of(queries, self.x)), strict=True
        )
        return np.vstack(distances), np.vstack(rows)

    def _of_block(self, queries: Array | Sparse, k: int) -> tuple[Array, Array]:
        distances = queries if self.between is None else self.between(queries, self.x)
        if (distances < 0).any():
            raise DataError("The metric gave a negative distance.")
        distances = np.fmin(distances, UNKNOWN)
        kth = np.partition(distances, k - 1, axis=1)[:, k - 1 : k]
        near = distances <= kth
        return least_in_each(starts_of(near), near.nonzero()[1], distances[near], k)


def blocks_of(queries: Array | Sparse, x: Array | Sparse) -> list[slice]:
    return list(slices(queries.shape[0], _BLOCK_CELLS // x.shape[0]))


def starts_of(mask: Array) -> Array:
    return np.append(0, mask.sum(axis=1).cumsum())


def least_in_each(starts: Array, rows: Array, values: Array, k: int) -> tuple[Array, Array]:
    """The k least values of each query, from its candidates in CSR form, by (value, row)."""
    counts = np.diff(starts)
    order = np.lexsort((rows, values, np.repeat(np.arange(len(counts)), counts)))
    present = np.arange(k) < counts[:, None]
    chosen = order[(starts[:-1, None] + np.arange(k)) * present]
    return np.where(present, values[chosen], UNKNOWN), rows[chosen]


def jaccard(queries: Array | Sparse, x: Array | Sparse) -> Array:
    """Of the columns that are not 0 in one row or both, the share that are so in only one."""
    ours: Any = (queries != 0).astype(float)
    theirs: Any = (x != 0).astype(float)
    both = ours @ theirs.T
    both = both if isinstance(both, np.ndarray) else both.toarray()
    either = ours.sum(axis=1)[:, None] + theirs.sum(axis=1) - both
    return (either - both) / np.maximum(either, 1)


def nan_euclidean(queries: Array, x: Array, squared: bool = False) -> Array:
    """Over the columns that both rows have, scaled up to all the columns (Dixon, 1979)."""
    sums, shared = np.zeros((2, len(queries), len(x)))
    for own, others in zip(queries.T, x.T, strict=True):
        squares = np.square(own[:, None] - others)
        shared += ~np.isnan(squares)
        sums += np.fmax(squares, 0.0)
    scaled = sums * x.shape[1] / np.where(shared > 0, shared, np.nan)
    return scaled if squared else np.sqrt(scaled)


def by_function(function: Callable[..., float], queries: Any, x: Any) -> Array:
    """A user's function gets two vectors, or two sparse matrices of one row."""

    def rows_of(matrix: Any) -> list[Any]:
        dense = isinstance(matrix, np.ndarray)
        return [matrix[i] if dense else matrix[i : i + 1] for i in range(matrix.shape[0])]

    others = rows_of(x)
    return np.array([[function(own, other) for other in others] for own in rows_of(queries)], float)
