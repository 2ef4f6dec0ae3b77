"""Data frames and dicts of columns as a source."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from fitline.core.arrays import slices, spread_sample
from fitline.errors import DataError, quoted
from fitline.tables.block import Field, Places
from fitline.tables.cells import SAMPLE_LINES
from fitline.tables.numbers import label
from fitline.tables.reading import Reading
from fitline.tables.source import Task
from fitline.tables.typed import TypedSource


class InMemory(TypedSource):
    """A pandas, polars or Arrow table, or a dict of columns. Numbers are not copied."""

    in_memory = may_change = True

    def __init__(self, data: Any, reading: Reading, origin: str = "") -> None:
        self._index, self._origin = None, origin
        if isinstance(data, pa.Table | pa.RecordBatch):
            pairs = zip(data.column_names, data.columns, strict=True)
        elif hasattr(data, "get_columns"):
            pairs = zip(data.columns, data.get_columns(), strict=True)
        else:
            pairs = data.items()
            index = getattr(data, "index", None)
            if index is not None and not (
                type(index).__name__ == "RangeIndex" and index.start == index.step - 1 == 0
            ):
                self._index = index
        named = [(str(name), column) for name, column in pairs]
        super().__init__([name for name, _ in named], reading)
        self._given = dict(named)
        self._columns: dict[str, Any] = {}

    def _column(self, name: str) -> Any:
        if name not in self._columns:
            self._columns[name] = _as_array(self._given[name], name)
        return self._columns[name]

    def sample(self, name: str) -> Any:
        column = self._column(name)
        if isinstance(column, np.ndarray) or len(column) <= SAMPLE_LINES:
            return column
        column = column.drop_null() if column.null_count else column
        return column.take(spread_sample(len(column), SAMPLE_LINES))

    def level_order(self, name: str) -> Sequence[str] | None:
        dtype = getattr(self._given[name], "dtype", None)
        if type(dtype).__name__ in ("CategoricalDtype", "Enum"):
            return [label(level).strip() for level in dtype.categories]  # type: ignore[union-attr]
        return None

    def tasks(self, fields: Sequence[Field]) -> Iterator[Task]:
        columns = {name: self._column(name) for name in [f.name for f in fields] or self.names[:1]}
        lengths = {len(column): name for name, column in columns.items()}
        if len(lengths) > 1:
            sizes = ", ".join(f"{quoted(name)} has {length:,}" for length, name in lengths.items())
            raise DataError(f"The columns differ in length: {sizes}.")
        count = next(iter(lengths), 0)
        for span in slices(count, self.block_rows(fields) if count > 1024 else count):
            index = None if self._index is None else self._index[span]
            places = Places("row", range(span.start, span.stop), self._origin, index)
            yield partial(
                self.block_of, {name: c[span] for name, c in columns.items()}, fields, places
            )


def _as_array(column: Any, name: str) -> Any:
    if hasattr(column, "to_arrow"):
        column = column.to_arrow()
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
        return _as_array(column.dt.to_timestamp(), name)
    if hasattr(column, "cat") and not isinstance(column.cat.categories.dtype, np.dtype):
        column = column.cat.rename_categories(label)  # such as the intervals of pandas.cut
    if isinstance(dtype, np.dtype) and dtype.kind in "fiu" and not np.ma.isMaskedArray(column):
        return np.asarray(column)
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # numbers with a word among them
        return pa.array([label(value) for value in column], pa.string())
