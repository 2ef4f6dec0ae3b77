"""What a model remembers of how its data were read, and holds later rows to."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fitline.formula.specification import Specification
from fitline.tables.parse.meaning import Meaning, ReadPlan
from fitline.tables.reading import Reading
from fitline.tables.source import Source

_PADDED = re.compile(r"-?\d*[.,]\d*0")


@dataclass(frozen=True)
class ReadSettings:
    """See `ReadPlan` for `as_in_format_1`."""

    missing: Sequence[str] | None = None
    level_case: str | None = None
    meanings: Mapping[str, Meaning] = field(default_factory=dict)
    as_in_format_1: bool = False

    @staticmethod
    def of(source: Source, reading: Reading, spec: Specification) -> ReadSettings:
        meanings = {}
        for name in spec.kinds:
            own = source.resolve(name)
            meanings[name] = meaning = source.meaning(own)
            if meaning.unit == "%":
                meanings[name] = replace(meaning, largest=source.largest(own))
        missing = None if reading.missing is None else list(map(str, reading.missing))
        as_in_format_1 = ReadPlan.of(reading).as_in_format_1
        return ReadSettings(missing, reading.level_case, meanings, as_in_format_1)

    @staticmethod
    def of_format_1(
        record: Mapping[str, Any], spec: Specification, levels: Mapping[str, Sequence[str]]
    ) -> ReadSettings:
        # Format 1 kept only which columns were in percent.
        meanings = {
            name: Meaning(kind, "", clock="h:m", codes="by value")
            for name, kind in spec.kinds.items()
        }
        for name, own in levels.items():
            if any(map(_PADDED.fullmatch, own)):
                meanings[name] = replace(meanings[name], codes="exact")
        for name in record["percent"]:
            meanings[name] = replace(meanings[name], unit="%", largest=0.0)
        return ReadSettings(record["missing"], record["level_case"], meanings, as_in_format_1=True)

    def completed_by(self, later: ReadSettings) -> ReadSettings:
        """With what more rows have shown, such as a currency where there was no sign."""
        meanings = {}
        for name, own in self.meanings.items():
            other = later.meanings[name]
            unit = other.unit if other.unit and not own.unit else own.unit
            meanings[name] = replace(own.completed_by(other), unit=unit)
        return replace(self, meanings=meanings)

    def plan(self, given: Reading | None, *, every_row: bool = False) -> ReadPlan:
        plan = ReadPlan.of(given)
        return replace(
            plan,
            missing=self.missing if plan.missing is None else plan.missing,
            level_case=plan.level_case or self.level_case,
            every_row=every_row,
            as_in_format_1=self.as_in_format_1,
        ).following(self.meanings)
