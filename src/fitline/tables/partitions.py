"""A Dask DataFrame as a source. Workers read their own partitions; see `passes.cluster`."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

from fitline.tables.block import Block, Field, Kind
from fitline.tables.cells import SAMPLE_LINES
from fitline.tables.in_memory import InMemory
from fitline.tables.reading import Reading
from fitline.tables.shuffles import steady_partitions
from fitline.tables.source import Source, Task, tasks_by_name


def _kind_in(partition: Any, name: str, reading: Reading) -> Kind | None:
    column = partition.loc[:, [str(own) == name for own in partition.columns]].dropna()
    return InMemory(column.head(SAMPLE_LINES), reading).kind(name) if len(column) else None


class Partitions(Source):
    is_remote = True

    def __init__(self, frame: Any, reading: Reading) -> None:
        self.frame, self.reading = frame, reading
        self._empty = InMemory(frame._meta, reading)
        self.names = self._empty.names

    @cached_property
    def _parts(self) -> list[Any]:
        return steady_partitions(self.frame)

    def kind(self, name: str) -> Kind:
        import dask

        dtype = self.frame.dtypes.iloc[list(self.names).index(name)]
        if dtype.kind in "fiub" or dtype.name == "category":
            return self._empty.kind(name)
        # What text or times mean shows only in the values, which a worker looks at for us.
        kinds = (dask.delayed(_kind_in)(part, name, self.reading).compute() for part in self._parts)
        return next(filter(None, kinds), "number")

    def level_order(self, name: str) -> Sequence[str] | None:
        order = self._empty.level_order(name)
        return None if order is None or "__UNKNOWN_CATEGORIES__" in order else order

    def tasks(self, fields: Sequence[Field]) -> Iterator[Task]:
        for part in self._parts:
            yield from InMemory(part.compute(), self.reading).tasks(fields)

    def shares(self, fields: Sequence[Field]) -> tuple[Callable[[Any], Iterator[Block]], list[Any]]:
        reading = self.reading

        def read(partition: Any) -> Iterator[Block]:
            return (
                task()
                for task in tasks_by_name(InMemory(partition, reading, "a partition"), fields)
            )

        return read, self._parts
