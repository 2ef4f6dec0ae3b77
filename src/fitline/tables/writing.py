"""Write output files: whole or not at all, and never over an input."""

import csv
import os
import re
import secrets
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from fitline.errors import OptionError, quoted
from fitline.tables.block import Labels

PathLike = str | os.PathLike[str]

_FORMULA_START = re.compile(r"\s*[-=+@]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"\s*[-+]([\d.,]+([eE][-+]?\d+)?%?)?\s*")


def refuse_overwrite(output: PathLike, inputs: Iterable[PathLike]) -> None:
    target = Path(output).expanduser()
    if not target.parent.is_dir() or target.is_dir():
        problem = "it is a folder" if target.is_dir() else "its folder does not exist"
        raise OptionError(f"Cannot write {quoted(output, 200)}: {problem}.")
    for path in inputs:
        if target.exists() and os.path.exists(path) and target.samefile(path):
            raise OptionError(
                f"{quoted(output, 200)} is an input, and would be overwritten. Choose another name."
            )


@contextmanager
def atomic(output: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[IO[bytes]]:
    """A file that takes the place of `output` only once it is complete."""
    refuse_overwrite(output, inputs)
    target = Path(output).expanduser()
    if target.exists() and not target.is_file():  # a device or a pipe
        with target.open("wb") as stream:
            yield stream
        return
    target = target.resolve()
    draft = target.with_name(f".fitline-{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        raise OptionError(f"Cannot write {quoted(output, 200)}: {error.strerror}.") from None
    finally:
        draft.unlink(missing_ok=True)


def spreadsheet_safe(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text."""
    return "'" + text if _FORMULA_START.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


def _cells(column: Any, clean: Any) -> list[Any]:
    if isinstance(column, Labels):
        return Labels(column.codes, [clean(level) for level in column.levels]).texts().tolist()
    if isinstance(column, np.ndarray) and column.dtype.kind == "f":
        return np.where(np.isnan(column), None, column).tolist()  # type: ignore[call-overload]
    values = column.tolist() if isinstance(column, np.ndarray) else column.to_pylist()
    return [clean(value) if value and isinstance(value, str) else value for value in values]


def write_csv(
    parts: Iterable[Mapping[str, Any]], stream: IO[str], clean: Any = spreadsheet_safe
) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    for place, columns in enumerate(parts):
        if place == 0:
            writer.writerow(map(clean, columns))
        writer.writerows(zip(*(_cells(column, clean) for column in columns.values()), strict=True))


def write_parquet(parts: Iterable[Mapping[str, Any]], stream: IO[bytes]) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    def as_arrow(column: Any) -> Any:
        column = column.texts() if isinstance(column, Labels) else column
        if not isinstance(column, np.ndarray):
            return column
        array = pa.array(column, from_pandas=True)
        return array.cast(pa.string()) if pa.types.is_null(array.type) else array

    tables = (pa.table({name: as_arrow(column) for name, column in part.items()}) for part in parts)
    first = next(tables)
    with parquet.ParquetWriter(stream, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table.cast(first.schema))
