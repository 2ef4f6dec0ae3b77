"""The k nearest rows, by whichever search suits the data. All searches give the same answer."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar

import numpy as np

from fitline.core.arrays import Array, Sparse, slices, spread_sample
from fitline.core.classify.neighbours.metrics import SQUARES, Metric
from fitline.core.classify.neighbours.pairwise import BlockScan, Pairwise
from fitline.core.runtime.jit_budget import JitBudget
from fitline.core.runtime.threads import ordered_map, single_threaded_blas, thread_count
from fitline.errors import DataError, counted

Result = TypeVar("Result")
_CHUNK_CELLS = 400_000
_FEW_ROWS = 2000
JIT_BUDGET = JitBudget(100_000_000)  # in subtractions
TIE = 1e-13  # distances this close, relatively, differ only by the order of a sum


class Searcher(Protocol):
    def order(self, queries: Array) -> Array:
        """The order in which it is quickest to take the queries."""

    def nearest(self, queries: Array, k: int) -> tuple[Array, Array]:
        """The k least sums of each query and their rows, in order of (sum, row)."""


class PlainScan:
    """Every row against every query by the Euclidean distance, with no compiled code."""

    def __init__(self, x: Array) -> None:
        self.x = x

    def order(self, queries: Array) -> Array:
        return np.arange(len(queries))

    def nearest(self, queries: Array, k: int) -> tuple[Array, Array]:
        sums = np.zeros((len(queries), len(self.x)))
        for own, others in zip(queries.T, self.x.T, strict=True):
            sums += np.square(own[:, None] - others)
        rows = np.argsort(sums, axis=1, kind="stable")[:, :k]
        return np.take_along_axis(sums, rows, axis=1), rows


def _is_thin(x: Array) -> bool:
    """Whether the rows crowd together, in clusters or on a surface, as they would in 4 columns."""
    sample = x[spread_sample(len(x), 400)].astype(float)
    sample -= sample.mean(axis=0)
    with np.errstate(all="ignore"), single_threaded_blas():
        lengths = np.square(sample).sum(axis=1)
        squares = lengths[:, None] + lengths - 2 * sample @ sample.T
        np.fill_diagonal(squares, np.inf)
        return bool(np.median(squares.min(axis=1)) < 0.03 * np.median(squares[::8]))


def _compiled_searcher(
    x: Array | Sparse, metric: Metric, algorithm: str, leaf_size: int
) -> Searcher:
    from fitline.core.classify.neighbours.kernels import ORDERED_COLUMNS
    from fitline.core.classify.neighbours.sparse_scan import SparseScan
    from fitline.core.classify.neighbours.tiles import Tiles
    from fitline.core.classify.neighbours.tree import Scan, Tree

    if not isinstance(x, np.ndarray):
        return SparseScan(x, metric)
    n, p = x.shape
    # A tree must split each column a few times to rule much out. The screen is a harder rival.
    few = p < 30 and n > (5 * 3.3**p if metric.kind == SQUARES else 10 * 2.7**p)
    if algorithm == "auto" and not few and p <= 16 and n >= 50_000:
        few = _is_thin(x)
    asked = algorithm in ("kd_tree", "ball_tree") and p <= ORDERED_COLUMNS
    if asked or (algorithm == "auto" and few):
        return Tree(x, metric, leaf_size)
    return Tiles(x) if metric.kind == SQUARES else Scan(x, metric)


class Index:
    """It keeps `x`, which must not change."""

    def __init__(
        self,
        x: Array | Sparse,
        metric: Metric | Pairwise,
        algorithm: str = "auto",
        leaf_size: int = 30,
        tie: float = TIE,
    ) -> None:
        self.metric, self.tie, self.x = metric, tie, metric.mapped(x)
        self.algorithm, self.leaf_size = algorithm, leaf_size
        self._searcher_for(0)

    def __getstate__(self) -> dict[str, Any]:
        # The searcher is laid out for this processor's registers.
        return {name: value for name, value in vars(self).items() if name != "_compiled"}

    def _searcher_for(self, queries: int) -> Searcher:
        if isinstance(self.metric, Pairwise):
            return BlockScan(self.x, self.metric)
        n, p = self.x.shape
        plain = self.algorithm == "auto" and self.metric.kind == SQUARES and n <= _FEW_ROWS
        plain = plain and isinstance(self.x, np.ndarray)
        # The fixed charge soon gives a program that searches again and again the compiled code.
        if plain and JIT_BUDGET.covers(2_000_000 + queries * n * (p + 20)):
            return PlainScan(self.x)
        if "_compiled" not in vars(self):
            self._compiled = _compiled_searcher(self.x, self.metric, self.algorithm, self.leaf_size)
        return self._compiled

    def __len__(self) -> int:
        return int(self.x.shape[0])

    def coordinates(self) -> Array:
        """Finite, dense values by which to order the rows, whatever order they came in."""
        if isinstance(self.x, np.ndarray):
            return np.nan_to_num(self.x) if isinstance(self.metric, Pairwise) else self.x
        return self.x @ np.sqrt(np.arange(2.0, self.x.shape[1] + 2))[:, None]

    def _require_rows(self, k: int, leaving_out: bool) -> None:
        if k > len(self) - leaving_out:
            raise DataError(
                f"{k:,} neighbours were asked for, but there are only "
                f"{counted(len(self) - leaving_out, 'row')} (n_samples = {len(self)})."
            )

    def _search(self, searcher: Searcher, queries: Array, k: int) -> tuple[Array, Array]:
        sums, rows = searcher.nearest(queries, k)
        return self.metric.distances(sums), rows

    def nearest(self, queries: Array | None, k: int) -> tuple[Array, Array]:
        """Distances and rows, nearest first; of rows equally far, the earlier first.

        With no queries, those of each row of the index, leaving itself out.
        """
        own = queries is None
        self._require_rows(k, own)
        points = self.x if queries is None else self.metric.mapped(queries)
        distances = np.empty((points.shape[0], k))
        rows = np.empty((points.shape[0], k), np.intp)
        searcher = self._searcher_for(points.shape[0])

        def fill(chunk: Array) -> None:
            found = self._search(searcher, _taken(points, chunk), k + own)
            found = _without(chunk, *found) if own else found
            for whole, part in zip((distances, rows), found, strict=True):
                _as_records(whole)[chunk] = _as_records(np.ascontiguousarray(part, whole.dtype))

        list(ordered_map(fill, _chunks(searcher, points, k)))
        return distances, rows

    def neighbourhoods(
        self,
        points: Array,
        k: int,
        use: Callable[[Array, Array], Result],
        selves: Array | None = None,
    ) -> Iterator[tuple[Array, Result]]:
        """`use(distances, rows)` on lists that hold the k nearest and all rows tied with the k-th.

        Gives the positions of the points with each result. `points` are already mapped, and
        `selves` are rows to leave out, one for each.
        """
        own, searcher = selves is not None, self._searcher_for(points.shape[0])
        self._require_rows(k, own)

        def widening(chunk: Array, width: int = k + own + 1) -> list[tuple[Array, Result]]:
            width = min(width, len(self))
            distances, rows = self._search(searcher, _taken(points, chunk), width)
            beyond_ties = distances[:, -1] > distances[:, k + own - 1] * (1 + self.tie)
            done = beyond_ties | (width == len(self))
            found = distances[done], rows[done]
            found = found if selves is None else _without(selves[chunk[done]], *found)
            results = [(chunk[done], use(*found))]
            for span in slices(int((~done).sum()), _CHUNK_CELLS // (8 * width)):
                results += widening(chunk[~done][span], 8 * width)
            return results

        for results in ordered_map(widening, _chunks(searcher, points, k)):
            yield from results


def _chunks(searcher: Searcher, queries: Array, k: int) -> list[Array]:
    count, order = queries.shape[0], searcher.order(queries)
    width = queries.shape[1] if isinstance(queries, np.ndarray) else 1
    shared = max(-(-count // (2 * thread_count())), 24)
    size = min(_CHUNK_CELLS // max(k, width), 16_384, shared)
    return [order[span] for span in slices(count, size)]


def _taken(points: Array | Sparse, chunk: Array) -> Array | Sparse:
    """On short rows, `take` is several times as fast as an index."""
    return points.take(chunk, axis=0) if isinstance(points, np.ndarray) else points[chunk]


def _as_records(matrix: Array) -> Array:
    """A view with each row as one item, which an index copies several times as fast."""
    return matrix.view(f"V{matrix.itemsize * matrix.shape[1]}")[:, 0]


def _without(selves: Array, distances: Array, rows: Array) -> tuple[Array, Array]:
    keep = rows != selves[:, None]
    keep[keep.all(axis=1), -1] = False
    shape = len(rows), rows.shape[1] - 1
    return distances[keep].reshape(shape), rows[keep].reshape(shape)
