"""A Parquet file as a source."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa

from fitline.errors import DataError
from fitline.tables.block import Field, Places
from fitline.tables.cells import SAMPLE_LINES
from fitline.tables.reading import Reading
from fitline.tables.source import Source, Task
from fitline.tables.typed import TypedSource


class ParquetFile(TypedSource):
    def __init__(self, title: str, opener: Callable[[], IO[bytes]], reading: Reading) -> None:
        self.title, self._opener = title, opener
        self._groups: list[int] | None = None
        self._first_row = 0
        self.notes = reading.unused(["encoding", "keep_totals"], f"{title}, a Parquet file")
        self._head = head = next(self._batches(None, SAMPLE_LINES))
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

    @property
    def copies(self) -> Mapping[str, Any]:
        return {name: self._head[self.resolve(name)].type for name in self.names}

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
        for batch in self._batches(names, self.block_rows(fields)):
            if batch.num_rows:
                places = Places("row", range(start, start + batch.num_rows), self.title)
                yield partial(self.block_of, {name: batch[name] for name in names}, fields, places)
            start += batch.num_rows
