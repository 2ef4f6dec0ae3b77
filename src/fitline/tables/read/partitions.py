"""A Dask DataFrame as a source. Workers read their own partitions; see `passes.dask`."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

from fitline.tables.block import Block, Field, Kind
from fitline.tables.parse.evidence import Evidence
from fitline.tables.parse.meaning import Meaning, ReadPlan
from fitline.tables.read import arrow
from fitline.tables.read.in_memory import InMemory
from fitline.tables.read.shuffles import steady_partitions
from fitline.tables.source import Source, Task, tasks_by_name


def _one_column(partition: Any, name: str, plan: ReadPlan) -> InMemory:
    return InMemory(partition.loc[:, [str(own) == name for own in partition.columns]], plan)


def _sample(partition: Any, name: str, plan: ReadPlan) -> Any:
    return _one_column(partition, name, plan).sample(name)


def _cell_counts(partition: Any, name: str, plan: ReadPlan) -> dict[str, int]:
    return dict(_one_column(partition, name, plan).whole_evidence(name, plan).cells)


class Partitions(Source):
    """What text or times mean shows only in the values, which workers look at for us.

    All the partitions then go by the same evidence, as the rows of one table do.
    """

    is_remote = True

    def __init__(self, frame: Any, plan: ReadPlan) -> None:
        self.frame, self.plan = frame, plan
        self._empty = InMemory(frame._meta, plan)
        self.names = self._empty.names
        self._samples: dict[str, Any] = {}

    @cached_property
    def _parts(self) -> list[Any]:
        return steady_partitions(self.frame)

    def _sampled(self, name: str) -> InMemory:
        """A table that stands for the column."""
        import dask

        dtype = self.frame.dtypes.iloc[list(self.names).index(name)]
        if dtype.kind in "fiub" or dtype.name == "category":
            return self._empty
        if name not in self._samples:
            for part in self._parts:
                sample = dask.delayed(_sample)(part, name, self.plan).compute()
                if len(sample) or name not in self._samples:
                    self._samples[name] = sample
                dates = dtype.kind == "M" and arrow.kind_of(sample) == "days"
                if len(sample) and not dates:
                    break
        source = InMemory({name: self._samples[name]}, self.plan)
        if source.holds_text(name):
            self.plan = self.plan.with_evidence({(self.title, name): source.parser.evidence(name)})
        return source

    def kind(self, name: str) -> Kind:
        return self._sampled(name).kind(name)

    def meaning(self, name: str) -> Meaning:
        return self._sampled(name).meaning(name)

    def merges_case(self) -> bool:
        return self.plan.level_case == "merge"

    def largest(self, name: str) -> float:
        return self._sampled(name).largest(name)

    def settle(self, name: str) -> None:
        import dask

        tasks = (dask.delayed(_cell_counts)(part, name, self.plan) for part in self._parts)
        evidence = Evidence.of_all(dask.compute(*tasks), self.plan.options)
        self.plan = self.plan.with_evidence({(self.title, name): evidence})

    def level_order(self, name: str) -> Sequence[str] | None:
        order = self._empty.level_order(name)
        return None if order is None or "__UNKNOWN_CATEGORIES__" in order else order

    def _plan_for(self, fields: Sequence[Field]) -> ReadPlan:
        for field in fields:
            self._sampled(self.resolve(field.name))
        return self.plan

    def tasks(self, fields: Sequence[Field]) -> Iterator[Task]:
        plan = self._plan_for(fields)
        for part in self._parts:
            yield from InMemory(part.compute(), plan).tasks(fields)

    def shares(self, fields: Sequence[Field]) -> tuple[Callable[[Any], Iterator[Block]], list[Any]]:
        plan = self._plan_for(fields)

        def read(partition: Any) -> Iterator[Block]:
            source = InMemory(partition, plan, "a partition")
            return (task() for task in tasks_by_name(source, fields))

        return read, self._parts
