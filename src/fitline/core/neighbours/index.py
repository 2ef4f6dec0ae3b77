"""The k nearest rows, by whichever search suits the data. All searches give the same answer."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from fitline.core.arrays import Array, slices
from fitline.core.jit import read_only
from fitline.core.neighbours import kernels
from fitline.core.neighbours.metrics import SQUARES, Metric
from fitline.core.neighbours.tiles import Tiles
from fitline.core.neighbours.tree import Tree
from fitline.core.threads import ordered_map, thread_count
from fitline.errors import DataError, counted

Result = TypeVar("Result")
_CHUNK_CELLS = 400_000
TIE = 1e-13  # distances this close, relatively, differ only by the order of a sum


class Scan:
    def __init__(self, x: Array, metric: Metric) -> None:
        self.x, self.metric = x, metric

    def search(self, queries: Array, sums: Array, rows: Array) -> None:
        metric = self.metric
        kernels.scan(
            read_only(self.x),
            read_only(queries),
            metric.kind,
            metric.power,
            read_only(metric.factors),
            sums,
            rows,
        )


def _searcher(x: Array, metric: Metric, algorithm: str, leaf_size: int) -> Tree | Tiles | Scan:
    n, p = x.shape
    # A tree must split each column a few times before it rules much out. The screen is a harder
    # rival.
    few = n > (30 * 3.5**p if metric.kind == SQUARES else 10 * 2.0**p) if p < 30 else False
    if algorithm in ("kd_tree", "ball_tree") or (algorithm == "auto" and few):
        return Tree(x, metric, leaf_size)
    return Tiles(x) if metric.kind == SQUARES else Scan(x, metric)


class Index:
    """It keeps `x`, which must not change."""

    def __init__(
        self,
        x: Array,
        metric: Metric,
        algorithm: str = "auto",
        leaf_size: int = 30,
        tie: float = TIE,
    ) -> None:
        self.metric, self.tie, self.x = metric, tie, metric.mapped(x)
        self.searcher = _searcher(self.x, metric, algorithm, leaf_size)

    def __len__(self) -> int:
        return len(self.x)

    def _require_rows(self, k: int, leaving_out: bool) -> None:
        if k > len(self) - leaving_out:
            raise DataError(
                f"{k:,} neighbours were asked for, but there are only "
                f"{counted(len(self) - leaving_out, 'row')} (n_samples = {len(self)})."
            )

    def _search(self, queries: Array, k: int) -> tuple[Array, Array]:
        sums = np.full((len(queries), k), np.inf)
        rows = np.full((len(queries), k), len(self))
        self.searcher.search(queries, sums, rows)
        kernels.sort_heaps(sums, rows)
        return self.metric.distances(sums), rows

    def _chunks(self, queries: Array, k: int) -> list[Array]:
        count = len(queries)
        order = (
            self.searcher.order(queries)
            if isinstance(self.searcher, Tree) and count > 2000
            else np.arange(count)
        )
        size = min(
            _CHUNK_CELLS // max(k, queries.shape[1]),
            16_384,
            max(-(-count // (2 * thread_count())), 24),
        )
        return [order[span] for span in slices(count, size)]

    def nearest(self, queries: Array | None, k: int) -> tuple[Array, Array]:
        """Distances and rows, nearest first; of rows equally far, the earlier first.

        With no queries, those of each row of the index, leaving itself out.
        """
        own = queries is None
        self._require_rows(k, own)
        points = self.x if queries is None else self.metric.mapped(queries)
        distances = np.empty((len(points), k))
        rows = np.empty((len(points), k), np.intp)

        def fill(chunk: Array) -> None:
            found = self._search(points[chunk], k + own)
            distances[chunk], rows[chunk] = _without(chunk, *found) if own else found

        list(ordered_map(fill, self._chunks(points, k)))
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
        own = selves is not None
        self._require_rows(k, own)

        def widening(chunk: Array, width: int) -> list[tuple[Array, Result]]:
            width = min(width, len(self))
            distances, rows = self._search(points[chunk], width)
            done = (distances[:, -1] > distances[:, k + own - 1] * (1 + self.tie)) | (
                width == len(self)
            )
            found = distances[done], rows[done]
            results = [
                (
                    chunk[done],
                    use(*(found if selves is None else _without(selves[chunk[done]], *found))),
                )
            ]
            for span in slices(int((~done).sum()), _CHUNK_CELLS // (8 * width)):
                results += widening(chunk[~done][span], 8 * width)
            return results

        for results in ordered_map(
            lambda chunk: widening(chunk, k + own + 1), self._chunks(points, k)
        ):
            yield from results


def _without(selves: Array, distances: Array, rows: Array) -> tuple[Array, Array]:
    keep = rows != selves[:, None]
    keep[keep.all(axis=1), -1] = False
    shape = len(rows), rows.shape[1] - 1
    return distances[keep].reshape(shape), rows[keep].reshape(shape)
