"""One type for a column that `predict` copies from files in which its types differ."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from fitline.errors import DataError, quoted
from fitline.tables.block import Labels
from fitline.tables.read.arrow import as_labels


def common_type(kinds: Iterable[Any]) -> Any:
    """The one type, or else float64 for numbers and text for the rest. None stands for text."""
    types = {pa.string() if kind is None else kind for kind in kinds} - {pa.null()}
    if len(types) == 1:
        return types.pop()
    if types and all(map(pa.types.is_signed_integer, types)):
        return pa.int64()
    numbers = all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in types)
    return pa.float64() if types and numbers else pa.string()


def converted(column: Any, size: int, kind: Any, name: str) -> Any:
    """A column, or None for one that a file lacks, in a type from `common_type`."""
    if isinstance(column, Labels) or (column is not None and column.type == kind):
        return column
    if column is None or pa.types.is_null(column.type):
        return pa.nulls(size, kind)
    if kind == pa.string():
        return as_labels(column)
    try:
        return column.cast(kind)
    except pa.ArrowInvalid:
        raise DataError(
            f"Column {quoted(name)} has fractions in one file, and in another whole numbers too "
            "long to keep beside them. Predict the files one at a time."
        ) from None
