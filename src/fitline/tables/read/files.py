"""Files of any kind, one after another, as a single source."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from fitline.errors import DataError, OptionError, quoted
from fitline.tables.block import Block, Field, Kind
from fitline.tables.parse.evidence import Evidence
from fitline.tables.parse.line_sets import LineSet, files_named, is_same_file
from fitline.tables.parse.meaning import Meaning, ReadPlan, Unsettled, joint_meaning
from fitline.tables.source import ParsedSource, Source, Task, spellings, tasks_by_name

_ZIP, _OLD_EXCEL, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"
# How their files start, the program, and pyreadstat's function.
_STATISTICAL = (
    (rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", "Stata", "read_dta"),
    (rb"\$FL[23]@", "SPSS", "read_sav"),
    (rb"\0{12}\xc2\xea\x81\x60", "SAS", "read_sas7bdat"),
    (rb"HEADER RECORD\*{7}LIB", "SAS", "read_xport"),
)


def open_file(path: str, title: str, plan: ReadPlan, wanted: Collection[str]) -> ParsedSource:
    try:
        with open(path, "rb") as stream:
            start = stream.read(32)
    except OSError as error:
        raise DataError(f"Cannot read {title}: {error.strerror}.") from None
    if start.startswith((_ZIP, _OLD_EXCEL)):
        from fitline.tables.read.workbook import Sheet

        return Sheet(title, path, plan, wanted)
    if plan.sheet is not None:
        raise OptionError(f"A sheet was named, but {title} is not a workbook.")
    programs = [(name, reader) for magic, name, reader in _STATISTICAL if re.match(magic, start)]
    if not programs and not start.startswith(_PARQUET):
        from fitline.tables.read.text_file import TextFile

        return TextFile(title, path, plan, wanted)
    if LineSet.of(plan.skip_lines, title):
        program = programs[0][0] if programs else "Parquet"
        raise OptionError(f"Lines cannot be skipped in {title}, which is a {program} file.")
    if programs:
        from fitline.tables.read.statistical_file import StatisticalFile

        return StatisticalFile(title, path, *programs[0], plan)
    from fitline.tables.read.parquet_file import ParquetFile

    return ParquetFile(title, path, plan)


class Files(Source):
    """Files one after another. The first names the columns, and is the others' precedent.

    Each may be saved in its own way. One that does not show its way takes that of the others.
    """

    def __init__(self, paths: Sequence[str], plan: ReadPlan, wanted: Collection[str]) -> None:
        for named in files_named(plan.skip_lines):
            if not any(is_same_file(named, path) for path in paths):
                raise OptionError(
                    f"skip_lines names {quoted(named, 200)}, which is not among the files."
                )
        self.paths, self.wanted = paths, wanted
        self.plan = replace(plan, several_files=len(paths) > 1)
        self._pipes: dict[str, Any] = {}
        self._settled: dict[str, Meaning] = {}
        self._seen: dict[str, Meaning] = {}
        self._first = self._open(paths[0], self.plan)
        self.is_text = self._first.is_text
        self.names = self._first.names
        self.title = self._first.title
        self.notes = [*self._first.notes]

    def _open(self, path: str, plan: ReadPlan) -> ParsedSource:
        if path != "-" and Path(path).is_file():
            return open_file(path, path, plan, self.wanted)
        if path not in self._pipes:  # a pipe can be read only once
            self._pipes[path] = tempfile.TemporaryDirectory(prefix="fitline-")
            piped = sys.stdin.fileno() if path == "-" else path
            target = os.path.join(self._pipes[path].name, "input")
            with open(piped, "rb", closefd=path != "-") as pipe, open(target, "wb") as copy:
                shutil.copyfileobj(pipe, copy)
        title = "standard input" if path == "-" else path
        return open_file(os.path.join(self._pipes[path].name, "input"), title, plan, self.wanted)

    def _sources(self) -> Iterator[ParsedSource]:
        """Each file, opened with the plan as it stands when its turn comes."""
        yield self._first
        for path in self.paths[1:]:
            yield self._open(path, self.plan)

    def kind(self, name: str) -> Kind:
        return self._settled[name].kind if name in self._settled else self._first.kind(name)

    def meaning(self, name: str) -> Meaning:
        own = self._settled.get(name) or self._first.meaning(name)
        return own.completed_by(self._seen.get(name))

    def merges_case(self) -> bool:
        return self.plan.level_case == "merge"

    def largest(self, name: str) -> float:
        return self._first.largest(name)

    def level_order(self, name: str) -> Sequence[str] | None:
        return self._first.level_order(name)

    def missing_column_hint(self, name: str) -> str:
        return self._first.missing_column_hint(name)

    def settle(self, name: str) -> None:
        weighed: list[tuple[Meaning, Evidence]] = []
        for source in self._sources():
            own = source.resolve(name)
            source.settle(own)
            evidence = source.parser.evidence(own)
            self.plan = self.plan.with_evidence(source.parser.plan.evidence)
            if evidence.present or not source.holds_text(own):
                weighed.append((source.meaning(own), evidence))
        self._settled[name] = joint_meaning(weighed, self.plan) or self._first.meaning(name)
        if len(self.paths) > 1:
            self.plan = self.plan.following({name: self._settled[name]})
        self._first.parser = self._first.parser.with_plan(self.plan)

    def _plan_for_others(self, fields: Sequence[Field]) -> ReadPlan:
        return self.plan.following(_meanings(self, fields))

    def _compare(self, meanings: Mapping[str, Meaning]) -> None:
        """What a later file shows may change how the earlier ones are to be read."""
        for name, later in meanings.items():
            earlier = self.meaning(name)
            if name not in self._settled and later.overturns(earlier):
                raise Unsettled(name, f"Column {quoted(name)} changes its form between the files.")
            self._seen[name] = earlier.completed_by(later)

    def tasks(self, fields: Sequence[Field]) -> Iterator[Task]:
        for place, path in enumerate(self.paths):
            source = self._open(path, self._plan_for_others(fields)) if place else self._first
            if place:
                self._compare(_meanings(source, fields))
            tasks = tasks_by_name(source, fields)
            self.notes = list(dict.fromkeys((*self.notes, *source.notes)))
            copied = [field for field in fields if field.kind == "verbatim"]
            if copied and len(self.paths) > 1:
                tasks = (partial(self._in_common_types, task, copied) for task in tasks)
            yield from tasks

    @cached_property
    def copies(self) -> Mapping[str, Any]:
        """The columns of all the files, each with a type that holds the values of them all."""
        from fitline.tables.read.arrow import common_type

        types: dict[str, set[Any]] = {}
        for source in self._sources():
            own = source.copies
            for name, known in spellings(own, types).items():
                types.setdefault(name if known is None else known, set()).add(own[name])
        return {name: common_type(kinds) for name, kinds in types.items()}

    def _in_common_types(self, task: Task, copied: Sequence[Field]) -> Block:
        from fitline.tables.read.arrow import cast_to

        block = task()
        columns = dict(block.columns)
        for field in copied:
            kind = self.copies[field.name]
            columns[field] = cast_to(columns.get(field), block.size, kind, field.name)
        return replace(block, columns=columns)


def _meanings(source: Source, fields: Sequence[Field]) -> dict[str, Meaning]:
    """How a file spells its codes counts only for a category, and then as the file has it."""
    meanings = {}
    for field in sorted(fields, key=lambda field: field.kind == "category"):
        if field.kind not in ("verbatim", "text"):
            name = source.resolve(field.name)
            meaning = source.meaning(name)
            if field.kind != "category":
                meaning = replace(meaning, codes=None)
            elif isinstance(source, ParsedSource) and source.holds_text(name):
                meaning = replace(meaning, codes=source.parser.evidence(name).codes)
            meanings[field.name] = meaning
    return meanings


class RemoteFiles(Files):
    is_remote = True

    def shares(self, fields: Sequence[Field]) -> tuple[Callable[[Any], Iterator[Block]], list[Any]]:
        import dask

        if not all(os.path.isfile(path) for path in self.paths):
            raise DataError("Workers cannot read standard input or a pipe. Give them files.")
        own = [Field(self.resolve(field.name), field.kind) for field in fields]
        plans, wanted = (self.plan, self._plan_for_others(own)), self.wanted

        def survey(path: str, title: str, later: bool) -> tuple[list[Any], Any, Sequence[str]]:
            source = open_file(path, title, plans[later], wanted)
            shares = [(path, title, later, split) for split in source.splits()]
            return shares, _meanings(source, own), source.notes

        def read(share: Any) -> Iterator[Block]:
            path, title, later, split = share
            source = open_file(path, title, plans[later], wanted).only_split(split)
            return (task() for task in tasks_by_name(source, fields))

        files = ((os.path.abspath(path), path, place > 0) for place, path in enumerate(self.paths))
        surveys = dask.compute(*(dask.delayed(survey)(*file) for file in files))
        for _, meanings, notes in surveys[1:]:
            self._compare(meanings)
            self.notes = list(dict.fromkeys((*self.notes, *notes)))
        return read, [share for shares, _, _ in surveys for share in shares]
