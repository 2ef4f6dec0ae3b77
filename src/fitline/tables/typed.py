"""Tables whose columns have types of their own: data frames, dicts and Parquet files."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa

from fitline.core.arrays import slices, spread_sample
from fitline.errors import DataError, quoted
from fitline.tables import arrow
from fitline.tables.block import Block, Field, Kind, Places
from fitline.tables.cells import SAMPLE_LINES
from fitline.tables.dates import DAY
from fitline.tables.meaning import Meanings
from fitline.tables.numbers import label
from fitline.tables.reading import Reading
from fitline.tables.source import Source, Task

BLOCK_ROWS = 65_536
_BLOCK_CELLS = 4_000_000


class TypedSource(Source):
    """Columns are float64 NumPy arrays or Arrow arrays. Text among them is read like a file's."""

    def __init__(self, names: Sequence[str], reading: Reading) -> None:
        self.names = names
        self.meanings = Meanings(self._sample_text, (), reading, typed=True)

    @abstractmethod
    def sample(self, name: str) -> Any:
        """Some of a column's values."""

    def _sample_text(self, name: str) -> list[str]:
        sample = self.sample(name)
        if isinstance(sample, np.ndarray) or not arrow.is_text(sample):
            return []
        return [cell for cell in sample.to_pylist() if cell]

    def kind(self, name: str) -> Kind:
        sample = self.sample(name)
        if isinstance(sample, np.ndarray):
            return "number"
        kind = self.meanings.sample(name).kind if arrow.is_text(sample) else arrow.kind_of(sample)
        if kind is None:
            raise DataError(
                f"Column {quoted(name)} holds {sample.type}, not numbers, dates or text."
            )
        return kind

    def block_of(
        self, columns: Mapping[str, Any], fields: Sequence[Field], places: Places
    ) -> Block:
        converted = {field: self._convert(columns[field.name], field, places) for field in fields}
        return Block(len(places.numbers), converted, places)

    def _convert(self, column: Any, field: Field, places: Places) -> Any:
        numeric = field.kind not in ("category", "boolean")
        if field.kind == "verbatim":
            return column
        if not isinstance(column, np.ndarray) and (
            arrow.is_text(column) or pa.types.is_dictionary(column.type)
        ):
            return self.meanings.convert(field, arrow.labels_of(column), places)
        if not numeric:
            values = pa.array(column) if isinstance(column, np.ndarray) else column
            return arrow.labels_of(values).renamed(lambda level: level or None)
        temporal = not isinstance(column, np.ndarray) and pa.types.is_temporal(column.type)
        values = column if isinstance(column, np.ndarray) else arrow.numbers_of(column)
        if temporal != (field.kind != "number") and not np.isnan(values).all():
            found, wanted = ("dates", "numbers") if temporal else ("numbers", "dates")
            raise DataError(
                f"Column {quoted(field.name)} holds {found}, where the model has {wanted}."
            )
        values = values.astype(np.float64, copy=False)
        values = self.meanings.reading.blanked(values)
        return values / DAY if field.kind == "days" else values


def _block_rows(fields: Sequence[Field]) -> int:
    return max(1024, min(BLOCK_ROWS, _BLOCK_CELLS // max(len(fields), 1)))


class Frame(TypedSource):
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
        for span in slices(next(iter(lengths), 0), _block_rows(fields)):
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
    except (
        pa.ArrowException,
        OverflowError,
        TypeError,
    ):  # mixed types: numbers with a word among them
        return pa.array([label(value) for value in column], pa.string())


class ParquetFile(TypedSource):
    def __init__(self, title: str, opener: Callable[[], IO[bytes]], reading: Reading) -> None:
        self.title, self._opener = title, opener
        self._groups: list[int] | None = None
        self._first_row = 0
        head = next(self._batches(None, SAMPLE_LINES))
        self._head = head
        super().__init__(
            [n for n in head.schema.names if not n.startswith("__index_level_")], reading
        )

    def _batches(self, names: list[str] | None, rows: int) -> Iterator[Any]:
        from pyarrow import parquet

        try:
            with self._opener() as stream:
                file = parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
                yield from file.iter_batches(rows, self._groups, names)
                yield file.schema_arrow.empty_table()
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"Cannot read {self.title} as Parquet: {error}") from None

    def sample(self, name: str) -> Any:
        return self._head[name]

    def stretches(self) -> list[Any]:
        from pyarrow import parquet

        with self._opener() as stream:
            metadata = parquet.read_metadata(stream)
        sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        return list(enumerate(np.cumsum([0, *sizes])[:-1].tolist()))

    def narrowed(self, stretch: Any) -> Source:
        self._groups, self._first_row = [stretch[0]], stretch[1]
        return self

    def tasks(self, fields: Sequence[Field]) -> Iterator[Task]:
        names, start = list({field.name for field in fields} or self.names[:1]), self._first_row
        for batch in self._batches(names, _block_rows(fields)):
            if batch.num_rows:
                places = Places("row", range(start, start + batch.num_rows), self.title)
                yield partial(self.block_of, {name: batch[name] for name in names}, fields, places)
            start += batch.num_rows
