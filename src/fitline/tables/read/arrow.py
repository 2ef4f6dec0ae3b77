"""Arrow columns as our own, and back.

Buffers are handled directly, because Arrow's own conversions import pandas, which is slow.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fitline.core.arrays import Array, spread_sample
from fitline.errors import DataError, quoted
from fitline.tables.block import Kind, Labels
from fitline.tables.parse.dates import DAY
from fitline.tables.parse.numbers import label, level_label

_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_TEXT_TYPES = pa.string(), pa.large_string(), pa.string_view()


def whole(column: Any) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _values(array: pa.Array, dtype: Any, blank: float) -> Array:
    if not len(array):
        return np.empty(0, dtype)
    valid, data = array.buffers()[:2]
    span = slice(array.offset, array.offset + len(array))
    values = np.frombuffer(data, dtype, span.stop)[span]
    if not array.null_count:
        return values
    present = np.unpackbits(np.frombuffer(valid, np.uint8), count=span.stop, bitorder="little")
    return np.where(present[span], values, blank)


def numbers_of(column: Any) -> Array:
    """Float64 values, with NaN for null. Dates and times come as seconds."""
    if isinstance(column, np.ndarray):
        return column.astype(np.float64, copy=False)
    array = whole(column)
    if pa.types.is_date(array.type):
        array = array.cast(pa.timestamp("ms"))
    if pa.types.is_temporal(array.type):
        ticks = _TICKS[array.type.unit]
        stored = pa.int64() if array.type.bit_width == 64 else pa.int32()
        counts = array.view(stored).cast(pa.int64())
        seconds, fraction = np.divmod(_values(counts, np.int64, 0), ticks)
        return np.where(np.isnan(numbers_of(counts)), np.nan, seconds + fraction / ticks)
    if pa.types.is_decimal(array.type):
        array = array.cast(pa.string())  # the direct cast does not round correctly
    if array.type != pa.float64():
        array = array.cast(pa.float64(), safe=False)
    return _values(array, np.float64, np.nan)


def labels_of(column: Any) -> Labels:
    array = whole(column)
    if pa.types.is_null(array.type):
        array = array.cast(pa.string())
    if not pa.types.is_dictionary(array.type):
        array = array.dictionary_encode()
    indices = array.indices if array.indices.type == pa.int32() else array.indices.cast(pa.int32())
    levels = array.dictionary
    # Whole numbers name themselves, and there may be thousands in each block.
    if pa.types.is_integer(levels.type) and not levels.null_count:
        names = list(map(str, levels.to_pylist()))
    else:
        names = list(map(label, levels.to_pylist()))
    return Labels(_values(indices, np.int32, -1), names)


def of_values(values: Array, present: Array) -> pa.Array:
    buffers = np.packbits(present, bitorder="little"), np.ascontiguousarray(values)
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), list(map(pa.py_buffer, buffers)))


def of_texts(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode(errors="backslashreplace") for text in texts]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    data = pa.py_buffer(b"".join(encoded))
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(ends), data)


def as_labels(column: Any) -> Labels:
    """Values of any type, as Python writes them."""
    try:
        values = column.tolist()
    except OverflowError:  # a year that Python's dates cannot hold
        values = column.cast(pa.string()).tolist()
    return Labels.of(["" if value is None else str(value) for value in values])


def bytes_of(texts: pa.Array) -> pa.Buffer:
    """All the texts, end to end."""
    _, ends, data = texts.buffers()
    start, stop = np.frombuffer(ends, np.int32)[[texts.offset, texts.offset + len(texts)]]
    return data[start:stop]


def all_numbers(texts: pa.Array) -> bool:
    try:
        return bool(np.isfinite(numbers_of(texts)).all())
    except pa.ArrowInvalid:
        return False


def is_text(column: Any) -> bool:
    return not isinstance(column, np.ndarray) and column.type in _TEXT_TYPES


def kind_of(sample: Any) -> Kind | None:
    """The kind of a column that is not text, or None for lists and the like."""
    kind = sample.type
    if pa.types.is_dictionary(kind):
        return "category"
    if pa.types.is_boolean(kind):
        return "boolean"
    if pa.types.is_temporal(kind):
        return "seconds" if np.nansum(numbers_of(sample) % DAY) else "days"
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null
    return "number" if any(test(kind) for test in tests) else None


def zone_of(column: Any) -> str | None:
    """See `WrittenDate`. A duration or a time of day has no need of one."""
    if pa.types.is_timestamp(column.type) and column.type.tz:
        return "utc" if column.type.tz.upper() in ("UTC", "+00:00", "ETC/UTC", "Z") else "offset"
    return "none" if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type) else None


def utc_offsets(seconds: Array, zone: str) -> Array:
    """How many seconds the zone's clock is ahead of UTC at these times."""
    from pyarrow import compute

    counts = np.floor(np.nan_to_num(seconds, posinf=0, neginf=0)).astype(np.int64)
    times = of_values(counts, np.ones(len(counts), bool)).view(pa.timestamp("s", zone))
    try:
        return (_values(compute.local_timestamp(times), np.int64, 0) - counts).astype(float)
    except pa.ArrowInvalid:
        raise DataError(
            f"The time zone {quoted(zone)} is unknown on this computer. Give the local times with "
            "no zone."
        ) from None


def representative_sample(column: Any, size: int) -> Any:
    """Values from all over the column, with none missing; of times, those not at midnight first."""
    column = column.drop_null() if column.null_count else column
    if len(column) <= size:
        return column
    places = spread_sample(len(column), size)
    if pa.types.is_temporal(column.type):
        places[0] = np.argmax(numbers_of(column) % DAY != 0)
    return column.take(of_values(places, np.ones(len(places), bool)))


def declared_levels(column: Any) -> list[str] | None:
    """The levels of a dictionary column, in the order in which it lists them."""
    if not pa.types.is_dictionary(column.type):
        return None
    return [level_label(level) for level in whole(column).dictionary.to_pylist()]


def common_type(kinds: Iterable[Any]) -> Any:
    """The type that files share, or else a wide number or text. None stands for text."""
    types = {pa.string() if kind is None else kind for kind in kinds} - {pa.null()}
    if len(types) == 1:
        return types.pop()
    if types and all(map(pa.types.is_signed_integer, types)):
        return pa.int64()
    numbers = all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in types)
    return pa.float64() if types and numbers else pa.string()


def cast_to(column: Any, size: int, kind: Any, name: str) -> Any:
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
