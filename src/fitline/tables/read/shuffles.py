"""Dask's shuffles on disk, which give their rows in a new order each time they are computed.

A merge, a sort or a group-by may hold one. Each waits at a barrier, which is how it is found.
The shuffles that a cluster uses by default keep their order.
"""

import pickle
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

from fitline.tables.write.atomic import no_room_for


def shuffles_in(collection: Any) -> frozenset[str]:
    """The names of the shuffles behind a Dask collection; none for anything else."""
    if not hasattr(collection, "__dask_graph__"):
        return frozenset()
    optimised = collection.optimize() if hasattr(collection, "optimize") else collection
    names = {str(key[0] if isinstance(key, tuple) else key) for key in optimised.__dask_graph__()}
    return frozenset(name for name in names if name.startswith("barrier-"))


class _Folder:
    """A temporary folder that lasts as long as this object, and not its copies in workers."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="fitline-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def write(self, number: int, partition: Any) -> None:
        try:
            with (self.path / str(number)).open("wb") as stream:
                pickle.dump(partition, stream, protocol=5)
        except OSError as error:
            raise no_room_for("the shuffled rows", error) from None

    def read(self, number: int) -> Any:
        with (self.path / str(number)).open("rb") as stream:
            return pickle.load(stream)


def steady_partitions(frame: Any) -> list[Any]:
    """The frame's partitions as delayed objects. Shuffled ones are computed once, and kept.

    A cluster keeps them on its workers, which spill to their own disks.
    """
    import dask

    parts = list(frame.to_delayed())
    if not shuffles_in(frame):
        return parts
    if _on_a_cluster():
        return list(dask.persist(*parts))
    folder = _Folder()
    dask.compute(*(dask.delayed(folder.write)(*numbered) for numbered in enumerate(parts)))
    return [dask.delayed(folder.read)(number) for number in range(len(parts))]


def _on_a_cluster() -> bool:
    from dask.base import get_scheduler

    return hasattr(getattr(get_scheduler(), "__self__", None), "scheduler_info")
