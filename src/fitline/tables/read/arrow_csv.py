"""Parse a tidy chunk of delimited text with Arrow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from fitline.tables.block import Field, Places
from fitline.tables.read.arrow import labels_of, numbers_of, whole

if TYPE_CHECKING:
    from fitline.tables.read.text_file import TextFile

Parsed = tuple[dict[Field, Any], bool]  # the columns, and whether some row is empty in them all


def parse_chunk(
    file: TextFile, chunk: bytes, fields: Sequence[Field], places: Places
) -> Parsed | None:
    """The fields of the chunk, or None unless it has exactly one row for each of the places."""
    copied = [field for field in fields if field.kind == "verbatim"]
    parsed = _converted(file, chunk, [f for f in fields if f not in copied], places)
    if parsed is None or not copied:
        return parsed
    table = _read(file, chunk, {field.name: pa.string() for field in copied}, ".")
    if table is None or table.num_rows != len(places.numbers):
        return None
    texts = _unpadded(table.columns, chunk)
    if texts is None:
        return None
    columns, has_empty_row = parsed
    return columns | dict(zip(copied, texts, strict=True)), has_empty_row


def _unpadded(columns: list[Any], chunk: bytes) -> list[Any] | None:
    """Without spaces after the separator; None where Arrow cannot tell those from quoted ones."""
    from pyarrow import compute

    if b'"' not in chunk:
        return [compute.ascii_ltrim(texts, " ") for texts in columns] if b" " in chunk else columns
    padded = (whole(compute.match_substring_regex(texts, r'^(\s*"| )')) for texts in columns)
    return None if any(mask.true_count for mask in padded) else columns


def _converted(
    file: TextFile, chunk: bytes, fields: Sequence[Field], places: Places
) -> Parsed | None:
    parser = file.parser
    uses = Counter(field.name for field in fields)
    numeric = (field.name for field in fields if field.kind == "number")
    plain = {name for name in numeric if uses[name] == 1 and parser.is_plain(name)}
    decimal = "," if any(parser.meaning(name).decimal == "," for name in plain) else "."
    plain = {name for name in plain if parser.meaning(name).decimal in (decimal, None)}
    if decimal == ",":  # Arrow would take a doubtful 1,234 for a fraction
        plain = {name for name in plain if parser.meaning(name).decimal}
    texts = dict.fromkeys(uses, pa.dictionary(pa.int32(), pa.string()))
    table = _read(file, chunk, texts | dict.fromkeys(plain, pa.float64()), decimal)
    if table is None and plain:  # some cell needs our own reading, or our own message
        plain = set()
        table = _read(file, chunk, texts, decimal)
    if table is None or table.num_rows != len(places.numbers):
        return None
    columns: dict[Field, Any] = {}
    empty: Any = np.ones(table.num_rows, bool)
    for field in fields:
        column = table[str(file.places[field.name])]
        if field.name in plain:
            columns[field] = parser.plan.blanked(numbers_of(column))
            empty = empty & np.isnan(columns[field]) if column.null_count else np.False_
            continue
        text = labels_of(column)
        if any(level.lstrip().startswith('"') for level in text.levels):
            return None  # a space before a quote hides the quote from Arrow
        columns[field] = parser.convert(field, text, places)
        if empty.any():
            empty = empty & np.array([not level.strip() for level in text.levels])[text.codes]
    return columns, bool(empty.any())


def _read(file: TextFile, chunk: bytes, kinds: Mapping[str, Any], decimal: str) -> pa.Table | None:
    types = {str(file.places[name]): kind for name, kind in kinds.items()}
    names = [str(place) for place in range(len(file.names))]
    reading = csv.ReadOptions(use_threads=False, block_size=len(chunk) + 1, column_names=names)
    parsing = csv.ParseOptions(delimiter=file.delimiter, ignore_empty_lines=False)
    missing = list(file.parser.plan.missing_cells)
    converting = csv.ConvertOptions(
        column_types=types, include_columns=list(types), null_values=missing, decimal_point=decimal
    )
    try:
        return csv.read_csv(pa.py_buffer(chunk), reading, parsing, converting)
    except pa.ArrowInvalid:
        return None
