"""Data frames and dicts of columns as a source."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from fitline.core.arrays import slices
from fitline.errors import DataError, quoted
from fitline.tables.block import Field, Places
from fitline.tables.parse.meaning import ReadPlan
from fitline.tables.parse.numbers import label, level_label
from fitline.tables.read import arrow
from fitline.tables.read.cells import SAMPLE_LINES
from fitline.tables.read.typed import TypedSource
from fitline.tables.source import Task


class InMemory(TypedSource):
    """A pandas, polars or Arrow table, or a dict of columns. Numbers are not copied."""

    in_memory = may_change = True

    def __init__(self, data: Any, plan: ReadPlan, origin: str = "") -> None:
        self._index, self._origin = None, origin
        if isinstance(data, pa.Table | pa.RecordBatch):
            pairs = zip(data.column_names, data.columns, strict=True)
        elif hasattr(type(data), "get_columns"):
            pairs = zip(data.columns, data.get_columns(), strict=True)
        else:
            pairs, self._index = data.items(), getattr(data, "index", None)
        named = [(str(name), column) for name, column in pairs]
        super().__init__([name for name, _ in named], plan)
        self._given = dict(named)
        self._columns: dict[str, Any] = {}
        self._samples: dict[str, Any] = {}

    def _column(self, name: str) -> Any:
        if name not in self._columns:
            self._columns[name] = _as_array(self._given[name], name)
        return self._columns[name]

    def sample(self, name: str) -> Any:
        column = self._column(name)
        if isinstance(column, np.ndarray):
            return column
        if name not in self._samples:
            self._samples[name] = arrow.representative_sample(column, SAMPLE_LINES)
        return self._samples[name]

    def level_order(self, name: str) -> Sequence[str] | None:
        given = self._given[name]
        dtype = getattr(given, "dtype", None)
        if type(dtype).__name__ in ("CategoricalDtype", "Enum"):
            return list(map(level_label, dtype.categories))  # type: ignore[union-attr]
        is_arrow = isinstance(given, pa.Array | pa.ChunkedArray)
        ordered = is_arrow and getattr(given.type, "ordered", False)
        return arrow.declared_levels(given) if ordered else None

    def missing_column_hint(self, name: str) -> str:
        in_index = name in getattr(self._index, "names", ())
        return " It is the frame's index: use .reset_index()." if in_index else ""

    def row_labels(self, fields: Sequence[Field]) -> Any:
        """A frame's index; for a dict, that of the longest Series among the fields."""
        if self._index is not None:
            return self._index
        return max(self._indexes(self._names_of(fields)).values(), key=len, default=None)

    def _names_of(self, fields: Sequence[Field]) -> list[str]:
        """In the table's order, so that the formula's has no say in that of the rows."""
        wanted = {self.resolve(field.name) for field in fields}
        return [name for name in self._given if name in wanted] or list(self.names[:1])

    def _indexes(self, names: Sequence[str]) -> dict[str, Any]:
        given = ((name, self._given[name]) for name in names)
        return {name: column.index for name, column in given if hasattr(column, "iloc")}

    def _aligned(self, names: Sequence[str], labels: Any) -> dict[str, Any]:
        """The columns, with the Series of a dict matched by their index, as pandas does."""
        columns = {name: self._column(name) for name in names}
        indexes = self._indexes(names) if self._index is None else {}
        for name, index in indexes.items():
            if index.equals(labels):
                continue
            unique = index.is_unique and labels.is_unique
            if len(indexes) < len(names) or not unique or not index.isin(labels).all():
                raise DataError(
                    f"The index of {quoted(name)} differs from that of another column, and does "
                    "not show which rows belong together. Put the columns in one DataFrame, or "
                    "pair them by position with .to_numpy()."
                )
            places, column = index.get_indexer(labels), columns[name]
            own = pa.array(column) if isinstance(column, np.ndarray) else column
            columns[name] = own.take(pa.array(places, mask=places < 0))
        return columns

    def tasks(self, fields: Sequence[Field]) -> Iterator[Task]:
        self.require_alike(fields)
        labels = self.row_labels(fields)
        columns = self._aligned(self._names_of(fields), labels)
        if type(labels).__name__ == "RangeIndex" and labels.start == 0 and labels.step == 1:
            labels = None  # they would only repeat the numbers of the rows
        lengths = {len(column): name for name, column in columns.items()}
        if len(lengths) > 1:
            sizes = ", ".join(f"{quoted(name)} has {length:,}" for length, name in lengths.items())
            raise DataError(f"The columns differ in length: {sizes}.")
        count = next(iter(lengths), 0)
        for span in slices(count, self.block_rows(fields) if count > 1024 else count):
            index = None if labels is None else labels[span]
            places = Places("row", range(span.start, span.stop), self._origin, index)
            parts = {name: column[span] for name, column in columns.items()}
            yield partial(self.block_of, parts, fields, places)


def _as_array(column: Any, name: str) -> Any:
    if hasattr(type(column), "to_arrow"):
        # Arrow has no integers of 128 bits. As text they serve as numbers and as codes alike.
        column = (column.cast(str) if str(column.dtype).endswith("Int128") else column).to_arrow()
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column.cast(pa.large_string()) if column.type == pa.string_view() else column
    if np.isscalar(column) or not hasattr(column, "__len__"):
        column = [column]
    if getattr(column, "ndim", 1) != 1:
        raise DataError(
            f"Column {quoted(name)} has shape {column.shape}; it must be one-dimensional."
        )
    dtype = getattr(column, "dtype", None)
    if type(dtype).__name__ == "PeriodDtype":
        return _as_array(getattr(column, "dt", column).to_timestamp(), name)
    if hasattr(column, "cat") and not isinstance(column.cat.categories.dtype, np.dtype):
        column = column.cat.rename_categories(label)  # such as the intervals of pandas.cut
    if isinstance(dtype, np.dtype) and dtype.kind in "fiu" and not np.ma.isMaskedArray(column):
        # Arrow, which names the levels, takes no other byte order and nothing wider than float64.
        return np.asarray(column, np.float64 if dtype.itemsize > 8 else dtype.newbyteorder("="))
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # numbers with a word among them
        return pa.array([label(value) for value in column], pa.string())
