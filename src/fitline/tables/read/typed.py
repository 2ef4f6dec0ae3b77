"""What tables with typed columns share: data frames, dicts and Parquet files."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from fitline.errors import DataError, quoted
from fitline.tables.block import NUMERIC_KINDS, Block, Field, Kind, Labels, Places
from fitline.tables.parse.column_parser import ColumnParser
from fitline.tables.parse.dates import DAY
from fitline.tables.parse.meaning import Meaning, ReadPlan
from fitline.tables.read import arrow
from fitline.tables.read.cells import SAMPLE_LINES
from fitline.tables.source import ParsedSource

BLOCK_ROWS = 65_536
_BLOCK_CELLS = 4_000_000


class TypedSource(ParsedSource):
    """Columns are float64 NumPy arrays or Arrow arrays. Text among them is read like a file's."""

    labelled: Collection[str] = ()  # the columns that the table declares to be categories

    def __init__(self, names: Sequence[str], plan: ReadPlan) -> None:
        self.names = names
        self.parser = ColumnParser(self.title, self._sample_text, (), plan, None)

    @abstractmethod
    def sample(self, name: str) -> Any:
        """Some of a column's values; of times, enough to show if any is not at midnight."""

    def holds_text(self, name: str) -> bool:
        return arrow.is_text(self.sample(name))

    def _sample_text(self, name: str) -> list[str]:
        cells = self.sample(name).to_pylist() if self.holds_text(name) else []
        return [cell for cell in cells if cell]

    def kind(self, name: str) -> Kind:
        return super().kind(name) if self.holds_text(name) else self.meaning(name).kind

    def meaning(self, name: str) -> Meaning:
        own = super().meaning(name) if self.holds_text(name) else self._meaning_of_type(name)
        labelled = name in self.labelled and own.kind == "number"
        return replace(own, kind="labelled") if labelled else own

    def _meaning_of_type(self, name: str) -> Meaning:
        sample = self.sample(name)
        kind = "number" if isinstance(sample, np.ndarray) else arrow.kind_of(sample)
        if kind is None:
            raise DataError(
                f"Column {quoted(name)} holds {sample.type}, not numbers, dates or text."
            )
        if kind == "number":
            return Meaning(kind, unit="", codes="by value")
        return Meaning(kind, zone=arrow.zone_of(sample), zone_name=getattr(sample.type, "tz", None))

    def largest(self, name: str) -> float:
        if self.holds_text(name):
            return super().largest(name)
        return float(np.fmax.reduce(np.abs(arrow.numbers_of(self.sample(name))), initial=0.0))

    def require_alike(self, fields: Sequence[Field]) -> None:
        for field in fields:
            name, earlier = field.name, self.parser.plan.precedent(field.name)
            if earlier is None or field.kind not in NUMERIC_KINDS:
                continue
            if self.holds_text(name):
                if not self.parser.plan.as_in_format_1:  # which kept no unit of a frame's text
                    self.parser.require_alike(field)
            elif (own := self.meaning(name)).kind in NUMERIC_KINDS:
                largest = self.largest(name) if earlier.unit == "%" else 0.0
                own.require_alike(earlier, f"Column {quoted(name)} of {self.title}", largest)

    def block_rows(self, fields: Sequence[Field]) -> int:
        """Each block names its levels anew, so with very many levels the blocks are larger."""
        crowded = any(self._has_many_values(f.name) for f in fields if f.kind == "category")
        most = 8 * BLOCK_ROWS if crowded else BLOCK_ROWS
        return max(1024, min(most, _BLOCK_CELLS // (len(fields) or 1)))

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
        if field.kind == "verbatim":
            return column
        is_arrow = not isinstance(column, np.ndarray)
        if is_arrow and (arrow.is_text(column) or pa.types.is_dictionary(column.type)):
            return self.parser.convert(field, arrow.labels_of(column), places)
        if field.kind == "offset":
            zone = getattr(column.type, "tz", None) if is_arrow else None
            return arrow.utc_offsets(arrow.numbers_of(column), zone or "UTC")
        if field.kind == "text":
            return Labels(np.full(len(column), -1), [])
        if field.kind in ("category", "boolean"):
            values = column if is_arrow else pa.array(column)
            missing = self.parser.plan.missing_levels
            labels = arrow.labels_of(values)
            respelled = self.parser.respellings(field.name, arrow.kind_of(values) or "category")
            repeats = labels.levels.count("0") > 1  # Arrow tells -0.0 from 0.0
            if missing.isdisjoint(labels.levels) and not respelled and not repeats:
                return labels
            return labels.renamed(lambda n: None if n in missing else respelled.get(n, n))
        temporal = is_arrow and pa.types.is_temporal(column.type)
        values = arrow.numbers_of(column)
        if temporal != (field.kind != "number") and not np.isnan(values).all():
            found, wanted = ("dates", "numbers") if temporal else ("numbers", "dates")
            raise DataError(
                f"Column {quoted(field.name)} holds {found}, where the model has {wanted}."
            )
        if temporal or (is_arrow and pa.types.is_boolean(column.type)):
            return values / DAY if field.kind == "days" else values
        return self.parser.plan.blanked(values)
