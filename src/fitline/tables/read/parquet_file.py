"""A Parquet file as a source."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from fitline.errors import DataError
from fitline.tables.block import Field, Places
from fitline.tables.parse.meaning import ReadPlan
from fitline.tables.read import arrow
from fitline.tables.read.cells import SAMPLE_LINES
from fitline.tables.read.paths import partition_keys
from fitline.tables.read.typed import TypedSource
from fitline.tables.source import Source, Task


class ParquetFile(TypedSource):
    """Its folders may name more columns, as in site=north/part-0.parquet."""

    def __init__(self, title: str, path: str, plan: ReadPlan) -> None:
        self.title, self._path, self._plan = title, path, plan
        self._groups: list[int] | None = None
        self._first_row = 0
        self._samples: dict[str, Any] = {}
        self._keys: Mapping[str, str | None] = {}
        self.notes = plan.unused(["encoding", "keep_totals", "header"], f"{title}, a Parquet file")
        self._head = next(self._batches(None, SAMPLE_LINES))
        names = [name for name in self._head.schema.names if not name.startswith("__index_level_")]
        self._keys = {key: text for key, text in partition_keys(title).items() if key not in names}
        described = (self._head.schema.pandas_metadata or {}).get("columns", ())
        # Parquet stores a category of numbers as plain numbers.
        self.labelled = {c["field_name"] for c in described if c["pandas_type"] == "categorical"}
        super().__init__([*names, *self._keys], plan)

    def _batches(self, names: list[str] | None, rows: int) -> Iterator[Any]:
        from pyarrow import parquet

        stored = None if names is None else [name for name in names if name not in self._keys]
        try:
            with open(self._path, "rb") as stream:
                file = parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
                yield from file.iter_batches(rows, self._groups, stored)
                yield file.schema_arrow.empty_table()
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"Cannot read {self.title} as Parquet: {error}") from None

    def _column(self, batch: Any, name: str) -> Any:
        if name in self._keys:
            return pa.repeat(pa.scalar(self._keys[name], pa.string()), batch.num_rows)
        column, field = batch[name], batch.schema.field(name)
        if frequency := _frequency_of(field):
            ordinals = getattr(arrow.whole(column), "storage", column)
            earlier = self._plan.precedent(name)
            if self._plan.as_in_format_1 and earlier and earlier.kind not in ("days", "seconds"):
                return ordinals
            return _period_starts(ordinals, frequency)
        return column

    def sample(self, name: str) -> Any:
        """The head, or else the first batch that has values; of times, one not at midnight."""
        if name not in self._samples:
            for batch in chain([self._head], self._batches([name], 65_536)):
                sample = arrow.representative_sample(self._column(batch, name), SAMPLE_LINES)
                if len(sample) or name not in self._samples:
                    self._samples[name] = sample
                dates = pa.types.is_timestamp(sample.type) and arrow.kind_of(sample) == "days"
                if len(sample) and not dates:
                    break
        return self._samples[name]

    def level_order(self, name: str) -> Sequence[str] | None:
        column = self._column(self._head, name)
        declared = name in self.labelled or getattr(column.type, "ordered", False)
        return arrow.declared_levels(column) if declared else None

    @property
    def copies(self) -> Mapping[str, Any]:
        return {name: self._column(self._head, self.resolve(name)).type for name in self.names}

    def splits(self) -> list[Any]:
        from pyarrow import parquet

        with open(self._path, "rb") as stream:
            metadata = parquet.read_metadata(stream)
        sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        return list(enumerate(np.cumsum([0, *sizes])[:-1].tolist()))

    def only_split(self, split: Any) -> Source:
        self._groups, self._first_row = [split[0]], split[1]
        return self

    def tasks(self, fields: Sequence[Field]) -> Iterator[Task]:
        self.require_alike(fields)
        names, start = list({field.name for field in fields} or self.names[:1]), self._first_row
        for batch in self._batches(names, self.block_rows(fields)):
            if batch.num_rows:
                places = Places("row", range(start, start + batch.num_rows), self.title)
                columns = {name: self._column(batch, name) for name in names}
                yield partial(self.block_of, columns, fields, places)
            start += batch.num_rows


def _frequency_of(field: Any) -> str:
    """Of a column of pandas periods, whose type Arrow knows only once pandas has told it."""
    if getattr(field.type, "extension_name", "") == "pandas.period":
        return str(field.type.freq)
    described = field.metadata or {}
    if described.get(b"ARROW:extension:name") == b"pandas.period":
        return str(json.loads(described[b"ARROW:extension:metadata"])["freq"])
    return ""


def _period_starts(ordinals: Any, frequency: str) -> Any:
    try:
        import pandas
    except ImportError:
        raise DataError(
            "The file has a column of pandas periods. Install pandas to read it."
        ) from None
    counts = ordinals.fill_null(np.iinfo(np.int64).min).to_numpy()  # which stands for no period
    return pa.array(pandas.PeriodIndex.from_ordinals(counts, freq=frequency).to_timestamp())
