"""Columns as CSV or Parquet. Arrow does the work on whole columns, which Python's `csv` cannot."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from fitline.core.runtime.threads import ordered_map
from fitline.tables.block import Labels
from fitline.tables.display import printable
from fitline.tables.read import arrow

Columns = Mapping[str, Any]
Cleaner = Callable[[pa.Array], pa.Array]
_FORMULA_START = r"^([\s\pZ\pC]*[-=+@]|[\t\r])"
_SIGNED_NUMBER = r"^\s*[-+](\p{Sc}?[\d., ]+([eE][-+]?\d+)?[%\p{Sc}]?)?\s*$"
# Some spreadsheets split at these signs, whatever the file's own separator is.
_INNER_FORMULA = r'([;\t][ "]*)([=@]|[-+][^;\t]*[(|!])'


def spreadsheet_safe(texts: pa.Array) -> pa.Array:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text."""
    runs = compute.and_not(_match(texts, _FORMULA_START), _match(texts, _SIGNED_NUMBER))
    texts = _changed(texts, runs, lambda own: _joined("", "'", own))
    marked = partial(compute.replace_substring_regex, pattern=_INNER_FORMULA, replacement=r"\1'\2")
    return _changed(texts, _match(texts, _INNER_FORMULA), marked)


def terminal_safe(texts: pa.Array) -> pa.Array:
    return arrow.of_texts([printable(text) for text in texts.to_pylist()])


def csv_pieces(parts: Iterable[Columns], clean: Cleaner = spreadsheet_safe) -> Iterator[bytes]:
    """The file in UTF-8, a piece at a time."""

    def lines(numbered: tuple[int, Columns]) -> bytes:
        place, part = numbered
        rows = _lines(part.values(), clean)
        return rows if place else _lines((Labels.of([name]) for name in part), clean) + rows

    return ordered_map(lines, enumerate(parts))


def _lines(columns: Iterable[Any], clean: Cleaner) -> bytes:
    *cells, last = map(partial(_cells, clean=clean), columns)
    return bytes(arrow.bytes_of(_joined(",", *cells, _joined("", last, "\n"))))


def _cells(column: Any, clean: Cleaner) -> pa.Array:
    if isinstance(column, np.ndarray) and column.dtype.kind == "f":
        column = arrow.of_values(column, ~np.isnan(column))
    if isinstance(column, pa.Array | pa.ChunkedArray):
        column = arrow.whole(column)
        if arrow.is_text(column):
            return _quoted(column.cast(pa.string()), clean)
        if pa.types.is_integer(column.type):
            return column.cast(pa.string())
        if pa.types.is_floating(column.type):
            return _as_python_writes(column.cast(pa.string()))
    column = column if isinstance(column, Labels) else arrow.as_labels(column)
    levels = _quoted(arrow.of_texts(column.levels), clean)
    return levels.take(arrow.of_values(column.codes, column.codes >= 0))


def _as_python_writes(numbers: pa.Array) -> pa.Array:
    """3.0 stays 3.0, so that readers see one type, and a long ID gets no exponent."""

    def respelled(own: pa.Array) -> pa.Array:
        return arrow.of_texts([repr(float(text)) for text in own.tolist()])

    numbers = _changed(numbers, _match(numbers, r"^-?\d+$"), lambda own: _joined("", own, ".0"))
    return _changed(numbers, _match(numbers, r"e|^-?0\.0000"), respelled)


def _quoted(texts: pa.Array, clean: Cleaner) -> pa.Array:
    def in_quotes(own: pa.Array) -> pa.Array:
        return _joined("", '"', compute.replace_substring(own, '"', '""'), '"')

    if arrow.all_numbers(texts):  # much quicker than the searches
        return texts
    texts = clean(compute.coalesce(texts, arrow.of_texts([""])[0]))
    return _changed(texts, _match(texts, '[,"\r\n]'), in_quotes)


def _match(texts: pa.Array, pattern: str) -> pa.Array:
    return compute.match_substring_regex(texts, pattern)


def _changed(texts: pa.Array, where: pa.Array, change: Cleaner) -> pa.Array:
    if not where.true_count:
        return texts
    return compute.replace_with_mask(texts, where, change(texts.filter(where)))


def _joined(separator: str, *texts: pa.Array | str) -> pa.Array:
    operands = (arrow.of_texts([t])[0] if isinstance(t, str) else t for t in (*texts, separator))
    return compute.binary_join_element_wise(*operands, null_handling="replace")


def write_parquet(parts: Iterable[Columns], stream: IO[bytes]) -> None:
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
