"""What tables with typed columns share: data frames, dicts and Parquet files."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fitline.errors import DataError, quoted
from fitline.tables import arrow
from fitline.tables.block import Block, Field, Kind, Places
from fitline.tables.cells import SAMPLE_LINES
from fitline.tables.dates import DAY
from fitline.tables.meaning import Meanings
from fitline.tables.reading import Reading
from fitline.tables.source import Source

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

    def block_rows(self, fields: Sequence[Field]) -> int:
        """Each block names its levels anew, so with very many levels the blocks are larger."""
        crowded = any(self._has_many_values(f.name) for f in fields if f.kind == "category")
        return max(
            1024, min(BLOCK_ROWS * (4 if crowded else 1), _BLOCK_CELLS // (len(fields) or 1))
        )

    def _has_many_values(self, name: str) -> bool:
        sample = self.sample(name)[:SAMPLE_LINES]
        distinct = np.unique(sample) if isinstance(sample, np.ndarray) else sample.unique()
        return len(distinct) > SAMPLE_LINES / 2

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
            missing = self.meanings.reading.missing_levels
            labels = arrow.labels_of(values)
            if missing.isdisjoint(labels.levels):
                return labels
            return labels.renamed(lambda name: None if name in missing else name)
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
