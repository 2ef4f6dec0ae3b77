"""Dask arrays in the place of `Rows`, for the estimators that learn from a summary."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import add
from typing import Any, TypeVar

import numpy as np

from fitline.core.arrays import Array
from fitline.core.summary.rows import Rows
from fitline.errors import DataError
from fitline.passes.dask.tasks import first_result, map_merge, require_unchanged

Result = TypeVar("Result")


def is_dask(value: object) -> bool:
    return hasattr(value, "__dask_graph__")


def by_rows(array: Any) -> Any:
    """A Dask array of known shape, each chunk of which holds whole rows."""
    import dask.array

    is_frame = hasattr(array, "to_dask_array")
    array = array.to_dask_array(lengths=True) if is_frame else dask.array.asarray(array)
    array = array[...].compute_chunk_sizes() if np.isnan(array.shape).any() else array
    return array.rechunk({1: -1}) if array.ndim == 2 else array


def _local(x: Array, y: Array, weights: Array | None = None) -> Rows:
    require_unchanged(len(x), len(y))
    if any(map(np.ma.is_masked, (x, y, weights))):
        raise DataError("The data have a masked value. Drop or fill such rows first.")
    x, y = np.asarray(x), np.asarray(y)
    try:
        x = x if x.dtype in (np.float32, np.float64) else x.astype(np.float64)
        y, weights = y.astype(np.float64), None if weights is None else weights.astype(np.float64)
    except TypeError:  # pandas.NA
        raise DataError("The data have a missing value. Drop or fill such rows first.") from None
    if weights is not None and not (np.isfinite(weights) & (weights >= 0)).all():
        raise DataError("Weights must be finite and not negative.")
    return Rows.of(x, y, weights)


@dataclass(frozen=True)
class RemoteRows:
    x: Any
    targets: Any
    weights: Any
    sparse = None

    @staticmethod
    def of(x: Any, targets: Any, weights: Any) -> RemoteRows:
        targets = by_rows(targets)
        targets = (targets[:, None] if targets.ndim == 1 else targets).rechunk((x.chunks[0], -1))
        weights = None if weights is None else by_rows(weights).rechunk((x.chunks[0],))
        return RemoteRows(x, targets, weights)

    def __len__(self) -> int:
        return self.x.shape[0]

    @property
    def width(self) -> int:
        return self.x.shape[1]

    def __getitem__(self, index: Any) -> RemoteRows:
        weights = None if self.weights is None else self.weights[index]
        return RemoteRows.of(self.x[index], self.targets[index], weights)

    def _chunks(self) -> list[tuple[Any, ...]]:
        # Optimised one by one, each array would compute what they share for itself.
        given = (array for array in (self.x, self.targets, self.weights) if array is not None)
        arrays = (array.to_delayed(optimize_graph=False).ravel() for array in given)
        chunks = zip(*arrays, strict=True)
        return [chunk for chunk, size in zip(chunks, self.x.chunks[0], strict=True) if size]

    def on_some(self, work: Callable[[Rows], Result]) -> Result:
        """On the first chunk that has any weight."""

        def on_chunk(*arrays: Array) -> Result | None:
            rows = _local(*arrays)
            return work(rows) if rows.weights is None or rows.weights.any() else None

        if (result := first_result(on_chunk, self._chunks())) is None:
            raise DataError("Every sample_weight is zero: at least one weight must be above zero.")
        return result

    def total(self, work: Callable[[Rows], Result]) -> Result:
        return self._delayed_total(work).compute()

    def totals(self, work: Callable[[Rows], Result], subsets: Sequence[Any]) -> list[Result]:
        import dask

        return list(dask.compute(*(self[index]._delayed_total(work) for index in subsets)))

    def _delayed_total(self, work: Callable[[Rows], Result]) -> Any:
        return map_merge(lambda *arrays: work(_local(*arrays)), self._chunks(), add)
