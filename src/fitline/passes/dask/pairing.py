"""Keep the rows of a Dask X with their own targets and weights.

Dask plans each collection by itself. X and y of one frame would so be computed apart, and after a
shuffle their rows would come in different orders. Here they are made parts of one computation.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fitline.errors import DataError
from fitline.passes.dask.arrays import by_rows, is_dask
from fitline.passes.dask.tasks import remote_map, require_unchanged
from fitline.tables.read.shuffles import shuffles_in, steady_partitions


def is_dask_frame(value: object) -> bool:
    return is_dask(value) and hasattr(value, "map_partitions")


def paired_arrays(*given: Any) -> list[Any]:
    """X, y and the weights as Dask arrays whose rows correspond. None stays None."""
    import dask

    items = [item for item in given if item is not None]
    parts = _joint_partitions(items)
    if parts is None:
        arrays = [by_rows(item) for item in _steady(items)]
    else:
        marks = dask.compute(*remote_map(_marks, [(part,) for part in parts]))
        checked = remote_map(_as_arrays, list(zip(parts, marks, strict=True)))
        arrays = [_array(item, place, checked, marks) for place, item in enumerate(items)]
    return [None if item is None else arrays.pop(0) for item in given]


def computed_together(*given: Any) -> Sequence[Any]:
    """The same in memory, for a method that needs all the rows."""
    if not any(map(is_dask, given)):
        return given
    import dask

    items = [item for item in given if item is not None]
    parts = _joint_partitions(items)
    if parts is None:
        values = list(dask.compute(*_steady(items), traverse=False))
    else:
        import pandas

        values = [pandas.concat(pieces) for pieces in zip(*dask.compute(*parts), strict=True)]
    return [None if item is None else values.pop(0) for item in given]


def _joint_partitions(items: Sequence[Any]) -> list[Any] | None:
    """A delayed tuple for each partition, if all the items are frames with as many."""
    if not all(map(is_dask_frame, items)) or len({item.npartitions for item in items}) > 1:
        return None
    from dask.dataframe import map_partitions

    options = {"meta": items[0]._meta, "enforce_metadata": False, "align_dataframes": False}
    joint = map_partitions(_together, *items, **options)
    # They share their shuffles only if each has as many as all of them together.
    if len({len(shuffles_in(frame)) for frame in (joint, *items)}) > 1:
        raise _unpaired()
    return steady_partitions(joint)


def _together(*partitions: Any) -> tuple[Any, ...]:
    return partitions


def _steady(items: Sequence[Any]) -> Sequence[Any]:
    """Items that are paired by position. Arrays cut from one shuffled array can still be."""
    import dask

    shuffles = set(map(shuffles_in, items))
    if not any(shuffles):
        return items
    if len(shuffles) > 1 or any(map(is_dask_frame, items)):
        raise _unpaired()
    return dask.persist(*items)


def _unpaired() -> DataError:
    return DataError(
        "X and y come from a Dask merge or shuffle, whose rows come in a new order each time, and "
        "they are computed apart. Give both as columns of one Dask frame, or call "
        "frame = frame.persist() before you take them from it."
    )


def _marks(partitions: Sequence[Any]) -> list[tuple[int, int]]:
    """The length of each, and a checksum of its rows in any order."""
    from pandas.util import hash_pandas_object

    hashes = (hash_pandas_object(partition, index=False).to_numpy() for partition in partitions)
    return [(len(own), int(own.sum())) for own in hashes]


def _as_arrays(partitions: Sequence[Any], marks: Sequence[tuple[int, int]]) -> list[Any]:
    require_unchanged(_marks(partitions), list(marks))
    return [np.asarray(partition) for partition in partitions]


def _array(item: Any, place: int, parts: Sequence[Any], marks: Sequence[Any]) -> Any:
    import dask.array

    like = np.asarray(item._meta)
    chunks = []
    for part, own in zip(parts, marks, strict=True):
        shape = own[place][0], *like.shape[1:]
        chunks.append(dask.array.from_delayed(part[place], shape, like.dtype))
    return dask.array.concatenate(chunks)
