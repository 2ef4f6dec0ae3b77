"""What every source of rows provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import count
from typing import Any, TypeVar

from fitline.core.runtime.threads import ordered_map
from fitline.errors import DataError, listed, quoted, suggestion
from fitline.tables.block import Block, Field, Kind
from fitline.tables.names import formula_hint, formula_name, loosely
from fitline.tables.parse.column_parser import ColumnParser
from fitline.tables.parse.evidence import Evidence
from fitline.tables.parse.meaning import Meaning, Unsettled
from fitline.tables.reading import Reading

# Reading is cut into tasks so that threads can parse blocks side by side.
Task = Callable[[], Block]
Result = TypeVar("Result")


class Source(ABC):
    """A table that can be read, and read again, in blocks."""

    names: Sequence[str]
    title = "the data"
    notes: Sequence[str] = ()
    paths: Sequence[str] = ()
    in_memory = False
    is_remote = False  # read by Dask workers
    may_change = False  # between passes, because it is not copied
    is_text = False  # typed by hand, for all we know

    @abstractmethod
    def kind(self, name: str) -> Kind:
        """What a column holds."""

    @abstractmethod
    def meaning(self, name: str) -> Meaning: ...

    @abstractmethod
    def largest(self, name: str) -> float:
        """The size of a column's largest number, roughly."""

    @abstractmethod
    def settle(self, name: str) -> None:
        """Weigh every cell of a column, and go by that from now on."""

    def settling(self, work: Callable[[], Result]) -> Result:
        """Do some work on the rows, and start it again when a column has had to be settled."""
        settled: set[str] = set()
        while True:
            try:
                return work()
            except Unsettled as doubt:
                if doubt.column in settled:
                    raise DataError(str(doubt)) from None
                settled.add(doubt.column)
                self.settle(self.resolve(doubt.column))

    @abstractmethod
    def tasks(self, fields: Sequence[Field]) -> Iterator[Task]:
        """One task for each block, in order."""

    def shares(self, fields: Sequence[Field]) -> tuple[Callable[[Any], Iterator[Block]], list[Any]]:
        """For a remote source: a function that reads a share of the rows, and the shares."""
        raise NotImplementedError

    @abstractmethod
    def merges_case(self) -> bool:
        """Whether levels are read as their `twin_key`."""

    def holds_text(self, name: str) -> bool:
        """Whether the column's numbers or dates are read from text."""
        return self.is_text

    @property
    def copies(self) -> Mapping[str, Any]:
        """A unique name for each column to be read "verbatim", with its Arrow type or None."""
        return {}

    def row_labels(self, fields: Sequence[Field]) -> Any:
        """The pandas index of the rows, if they have one."""
        return None

    def level_order(self, name: str) -> Sequence[str] | None:
        """The order of a category's levels, if the table declares one."""
        return None

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.names:
            spellings.setdefault(loosely(name), []).append(name)
        return spellings

    def missing_column_hint(self, name: str) -> str:
        """A sentence on where else a missing column may be."""
        return ""

    def has(self, name: str) -> bool:
        return loosely(name) in self._spellings

    def resolve(self, name: str) -> str:
        """The table's own spelling of a name, which may differ in letter case and spacing."""
        similar = self._spellings.get(loosely(name), [])
        matches = [own for own in similar if own == name] or similar
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise DataError(
                f"{len(matches)} columns of {self.title} could be {quoted(name)}: "
                f"{listed(matches)}. Give them different names."
            )
        hint = suggestion(name, self.names)
        for own in self.names:
            near = own.startswith(name) or hint.endswith(f" {quoted(own)}?")
            if near and formula_name(own) != own:
                hint = f" Did you mean {formula_hint(formula_name(own))}, with the backticks?"
        raise DataError(
            f"There is no column {quoted(name)} in {self.title}.{hint} "
            f"The columns are {listed(self.names, 20)}.{self.missing_column_hint(name)}"
        )


class ParsedSource(Source):
    """A source that is one table, whose text one parser reads."""

    parser: ColumnParser

    def merges_case(self) -> bool:
        return self.parser.plan.level_case == "merge"

    def holds_text(self, name: str) -> bool:
        return True

    def kind(self, name: str) -> Kind:
        return self.parser.kind(name)

    def meaning(self, name: str) -> Meaning:
        return self.parser.meaning(name)

    def largest(self, name: str) -> float:
        return self.parser.evidence(name).largest

    def require_alike(self, fields: Sequence[Field]) -> None:
        """Hold the columns to their precedents."""
        for field in fields:
            self.parser.require_alike(field)

    def splits(self) -> list[Any]:
        """Parts of a file that `only_split` can read separately."""
        return [None]

    def only_split(self, split: Any) -> Source:
        return self

    def whole_evidence(self, name: str, reading: Reading) -> Evidence:
        field = Field(name, "text")
        blocks = ordered_map(lambda task: task()[field].counts(), self.tasks([field]))
        return Evidence.of_all(blocks, reading)

    def settle(self, name: str) -> None:
        self._scan_column(name)
        for other in self.parser.decimal_mark_columns(name):
            if not self.parser.meaning(name).decimal:
                self._scan_column(other)

    def _scan_column(self, name: str) -> None:
        plan = self.parser.plan
        evidence = self.whole_evidence(name, plan.options)
        self.parser = self.parser.with_plan(plan.with_evidence({(self.title, name): evidence}))


def tasks_by_name(source: Source, fields: Sequence[Field]) -> Iterator[Task]:
    """Tasks whose blocks are keyed by `fields`, however the source spells their names."""
    own = {f: Field(source.resolve(f.name), f.kind) for f in fields if f.kind != "verbatim"}
    if copied := [field for field in fields if field.kind == "verbatim"]:
        for stored, name in spellings(source.copies, [field.name for field in copied]).items():
            if name is not None:
                own[Field(name, "verbatim")] = Field(stored, "verbatim")
    tasks = source.tasks(list(dict.fromkeys(own.values())))
    return (partial(_rekeyed, task, own) for task in tasks)


def spellings(names: Collection[str], known: Collection[str]) -> dict[str, str | None]:
    """Each of the names as it is spelled among the `known`, or None if it is new."""
    spare = {loosely(name): name for name in known if name not in names}
    return {name: name if name in known else spare.pop(loosely(name), None) for name in names}


def unique_names(names: Iterable[str]) -> list[str]:
    """A name that is taken gets a number: a, a_2."""
    given, result = list(names), dict[str, None]()
    for name in given:
        numbered = (f"{name}_{number}" for number in count(2))
        free = (new for new in numbered if new not in given and new not in result)
        result[next(free) if name in result else name] = None
    return list(result)


def _rekeyed(task: Task, own: Mapping[Field, Field]) -> Block:
    block = task()
    return replace(block, columns={field: block[key] for field, key in own.items()})
