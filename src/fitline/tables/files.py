"""Files of any kind, one after another, as a single source."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

from fitline.errors import DataError, OptionError, quoted
from fitline.tables.block import Block, Field, Kind
from fitline.tables.reading import Reading
from fitline.tables.source import Source, Task, spellings, tasks_by_name

_ZIP, _OLD_EXCEL, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"


def open_file(path: str, title: str, reading: Reading, wanted: Collection[str]) -> Source:
    def opener() -> IO[bytes]:
        return open(path, "rb")

    try:
        with opener() as stream:
            magic = stream.read(4)
    except OSError as error:
        raise DataError(f"Cannot read {title}: {error.strerror}.") from None
    if magic in (_ZIP, _OLD_EXCEL):
        from fitline.tables.workbook import Sheet

        return Sheet(title, opener, reading, wanted)
    if reading.sheet is not None:
        raise OptionError(f"A sheet was named, but {title} is not a workbook.")
    if magic == _PARQUET:
        from fitline.tables.parquet_file import ParquetFile

        if reading.skip_lines:
            raise OptionError(f"Lines cannot be skipped in {title}, which is a Parquet file.")
        return ParquetFile(title, opener, reading)
    from fitline.tables.text_file import TextFile

    return TextFile(title, opener, reading, wanted)


class Files(Source):
    """Files one after another. The first names the columns; each may be saved in its own way."""

    def __init__(self, paths: Sequence[str], reading: Reading, wanted: Collection[str]) -> None:
        self.paths, self.reading, self.wanted = paths, reading, wanted
        self._pipes: dict[str, Any] = {}
        self._first = self._open(paths[0])
        self.is_text = self._first.is_text
        self.names = self._first.names
        self.title = self._first.title
        self.notes = [*self._first.notes]

    def _open(self, path: str) -> Source:
        if path != "-" and Path(path).is_file():
            return open_file(path, path, self.reading, self.wanted)
        if path not in self._pipes:  # a pipe can be read only once
            self._pipes[path] = tempfile.TemporaryDirectory(prefix="fitline-")
            with (
                open(
                    sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-"
                ) as pipe,
                open(os.path.join(self._pipes[path].name, "input"), "wb") as copy,
            ):
                shutil.copyfileobj(pipe, copy)
        title = "standard input" if path == "-" else path
        return open_file(
            os.path.join(self._pipes[path].name, "input"), title, self.reading, self.wanted
        )

    def kind(self, name: str) -> Kind:
        return self._first.kind(name)

    def unit(self, name: str) -> str:
        return self._first.unit(name)

    def tasks(self, fields: Sequence[Field]) -> Iterator[Task]:
        for place, path in enumerate(self.paths):
            source = self._open(path) if place else self._first
            self.notes = list(dict.fromkeys((*self.notes, *source.notes)))
            for name in (field.name for field in fields if field.kind == "number"):
                units = {s.unit(s.resolve(name)) for s in (source, self._first)}
                if len(units) > 1 and ("%" in units or "" not in units):
                    raise DataError(
                        f"Column {quoted(name)} has other unit signs in {source.title} than "
                        f"in {self.title}. Use one unit."
                    )
            tasks = tasks_by_name(source, fields)
            copied = [field for field in fields if field.kind == "verbatim"]
            several = copied and len(self.paths) > 1
            yield from (partial(self._alike, task, copied) for task in tasks) if several else tasks

    @cached_property
    def copies(self) -> Mapping[str, Any]:
        """The columns of all the files, each with a type that holds the values of them all."""
        from fitline.tables.common_types import common_type

        types: dict[str, set[Any]] = {}
        for source in chain([self._first], map(self._open, self.paths[1:])):
            own = source.copies
            for name, known in spellings(own, types).items():
                types.setdefault(name if known is None else known, set()).add(own[name])
        return {name: common_type(kinds) for name, kinds in types.items()}

    def _alike(self, task: Task, copied: Sequence[Field]) -> Block:
        from fitline.tables.common_types import converted

        block, columns = task(), {}
        for field in copied:
            columns[field] = converted(
                block.columns.get(field), block.size, self.copies[field.name], field.name
            )
        return replace(block, columns=block.columns | columns)


class RemoteFiles(Files):
    is_remote = True

    def shares(self, fields: Sequence[Field]) -> tuple[Callable[[Any], Iterator[Block]], list[Any]]:
        import dask

        if not all(os.path.isfile(path) for path in self.paths):
            raise DataError("Workers cannot read standard input or a pipe. Give them files.")
        reading = self.reading
        wanted = self.wanted
        files = [(os.path.abspath(path), path) for path in self.paths]

        def stretches(path: str, title: str) -> list[Any]:
            return [
                (path, title, stretch)
                for stretch in open_file(path, title, reading, wanted).stretches()
            ]

        def read(share: Any) -> Iterator[Block]:
            source = open_file(share[0], share[1], reading, wanted).narrowed(share[2])
            return (task() for task in tasks_by_name(source, fields))

        return read, [
            share
            for own in dask.compute(*(dask.delayed(stretches)(*file) for file in files))
            for share in own
        ]
