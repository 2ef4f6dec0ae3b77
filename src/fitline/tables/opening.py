"""Turn whatever the user gave as data into a source."""

import glob
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from fitline.errors import DataError, OptionError, quoted, suggestion
from fitline.tables.block import Block, Field, Kind
from fitline.tables.reading import Reading
from fitline.tables.source import Source, Task, tasks_by_name

_ZIP, _OLD_EXCEL, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"


def is_paths(data: object) -> bool:
    items = data if isinstance(data, list | tuple) else [data]
    return bool(items) and all(isinstance(item, str | os.PathLike) for item in items)


def expand(data: Any) -> list[str]:
    """The files that a path, a glob or a list of them names. "-" is standard input."""
    paths = []
    for item in data if isinstance(data, list | tuple) else [data]:
        path = os.path.expanduser(item)
        if path == "-" or os.path.exists(path):
            matches = [path]
        else:
            matches = sorted(glob.glob(path, recursive=True), key=_natural_order)
        if not matches:
            folder = os.path.dirname(path) or "."
            near = (
                suggestion(os.path.basename(path), os.listdir(folder))
                if os.path.isdir(folder)
                else ""
            )
            raise DataError(f"There is no file {quoted(path, 200)}.{near}")
        paths += matches
    for path in paths:
        if os.path.isdir(path):
            pattern = quoted(os.path.join(path, "*.csv"), 200)
            raise DataError(f"{quoted(path, 200)} is a folder. Name its files, as in {pattern}.")
    return paths


def _natural_order(path: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path)]


class OnCluster(NamedTuple):
    files: Any


def on_cluster(files: Any) -> OnCluster:
    """Data for `fit` or `classify`: files that Dask workers read by themselves, under the same
    paths.
    """
    if not is_paths(files):
        raise DataError("on_cluster takes a path, a glob or a list of paths.")
    return OnCluster(files)


def open_source(data: Any, reading: Reading | None, wanted: Collection[str]) -> Source:
    """`wanted` are column names that the caller needs, which help to find a file's header."""
    if not isinstance(reading, Reading | None):
        raise OptionError("reading must be a fitline.Reading, such as Reading(decimal=',').")
    if isinstance(data, Source):
        return data
    reading = reading or Reading()
    if isinstance(data, OnCluster):
        return RemoteFiles(expand(data.files), reading, wanted)
    if is_paths(data):
        return Files(expand(data), reading, wanted)
    if reading.skip_lines or reading.sheet or reading.encoding or reading.keep_totals:
        raise OptionError("skip_lines, keep_totals, sheet and encoding apply to files only.")
    if hasattr(data, "collect") and hasattr(data, "collect_schema"):
        data = data.collect()
    if hasattr(data, "npartitions"):
        from fitline.tables.partitions import Partitions

        return Partitions(data, reading)
    if isinstance(data, Mapping) or (hasattr(data, "columns") and hasattr(data, "shape")):
        from fitline.tables.typed import Frame

        return Frame(data, reading)
    raise DataError(
        "The data must be a path, a list of paths, a pandas, polars, Arrow or Dask table, or a "
        f"dict of columns, not {type(data).__name__}."
    )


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
        from fitline.tables.typed import ParquetFile

        if reading.skip_lines:
            raise OptionError(f"Lines cannot be skipped in {title}, which is a Parquet file.")
        return ParquetFile(title, opener, reading)
    from fitline.tables.text_file import TextFile

    return TextFile(title, opener, reading, wanted)


class Files(Source):
    """Files one after another. The first names the columns; each may be saved in its own way."""

    def __init__(self, paths: Sequence[str], reading: Reading, wanted: Collection[str]) -> None:
        self.paths, self.reading, self.wanted = paths, reading, wanted
        self._copies: dict[str, Any] = {}
        self._first = self._open(paths[0])
        self.is_text = self._first.is_text
        self.names, self.title, self.notes = (
            self._first.names,
            self._first.title,
            [*self._first.notes],
        )

    def _open(self, path: str) -> Source:
        if path != "-" and Path(path).is_file():
            return open_file(path, path, self.reading, self.wanted)
        if path not in self._copies:  # a pipe can be read only once
            self._copies[path] = tempfile.TemporaryDirectory(prefix="fitline-")
            with (
                open(
                    sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-"
                ) as pipe,
                open(os.path.join(self._copies[path].name, "input"), "wb") as copy,
            ):
                shutil.copyfileobj(pipe, copy)
        title = "standard input" if path == "-" else path
        return open_file(
            os.path.join(self._copies[path].name, "input"), title, self.reading, self.wanted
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
            yield from tasks_by_name(source, fields)


class RemoteFiles(Files):
    is_remote = True

    def shares(self, fields: Sequence[Field]) -> tuple[Callable[[Any], Iterator[Block]], list[Any]]:
        import dask

        if not all(os.path.isfile(path) for path in self.paths):
            raise DataError("Workers cannot read standard input or a pipe. Give them files.")
        reading, wanted, files = (
            self.reading,
            self.wanted,
            [(os.path.abspath(path), path) for path in self.paths],
        )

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
