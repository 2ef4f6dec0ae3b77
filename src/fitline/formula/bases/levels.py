"""Categories: their levels, the order of those, and columns that make poor categories."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from fitline.errors import DataError, listed, quoted, shell_word, suggestion
from fitline.formula.bases.basis import Basis, Label, Sample
from fitline.tables.block import Field, places_of
from fitline.tables.names import formula_name, twin_key
from fitline.tables.parse.evidence import decimals_of
from fitline.tables.reading import how_to_set


@dataclass(frozen=True, eq=False)
class Category(Basis):
    """A sparse working column for every level. The design leaves out the base where it can."""

    column: Field
    asked_base: str | None = None
    levels: Sequence[str] = ()
    is_derived: bool = False

    @property
    def column_names(self) -> list[str]:
        return [self.column.name]

    @property
    def labels(self) -> Sequence[str]:
        return self.levels

    def learned(self, sample: Sample) -> Self:
        name = self.column.name
        levels = sorted_levels(list(sample.survey.levels[name]), sample.declared_orders[name])
        return replace(self, levels=levels)

    def extended(self, sample: Sample, centred: bool) -> Self:
        name, old = self.column.name, self.levels
        declared = sample.declared_orders[name]
        if not declared and list(old) != sorted_levels(old):
            declared = old
        levels = sorted_levels(list({*old, *sample.survey.levels[name]}), declared)
        return replace(self, levels=levels)

    def base(self) -> str:
        if self.asked_base is None:
            return self.levels[0]
        asked, levels = self.asked_base, self.levels
        asked = asked if asked in levels else unicodedata.normalize("NFC", asked)
        if asked not in levels and asked.upper() in ("TRUE", "FALSE"):
            asked = asked.upper()
        if asked not in levels:
            raise DataError(
                f"The base level {quoted(asked)} is not among the usable rows of "
                f"{quoted(self.column.name)}.{suggestion(asked, levels)} The levels are "
                f"{listed(levels)}."
            )
        return asked

    def name(self, label: Label, as_powers: bool) -> str:
        if as_powers and self.is_derived:
            return f"[{self.column.name} = {label}]"
        if as_powers:
            return f"[{formula_name(self.column.name)} = {label}]"
        return f"{self.text}{label}"

    def save(self, record: dict[str, Any]) -> None:
        record["levels"][self.column.name] = self.levels

    def restored(self, record: Mapping[str, Any]) -> Self:
        return replace(self, levels=record["levels"][self.column.name])


def sorted_levels(levels: Sequence[str], declared: Sequence[str] | None = None) -> list[str]:
    """In the declared order if there is one; else by value if all are numbers; else as text."""
    try:
        ordered = sorted(sorted(levels), key=float)
    except ValueError:
        ordered = sorted(levels)
    if not declared:
        return ordered
    places = places_of(declared)
    return sorted(ordered, key=lambda level: places.get(level, len(places)))


def refuse_identifier(column: str, counts: Mapping[str, int]) -> None:
    rows = sum(counts.values())
    if rows >= 5 and len(counts) > 0.8 * rows:
        without = shell_word(f". - {formula_name(column)}")
        raise DataError(
            f"Column {quoted(column)} looks like an ID: it has {len(counts):,} different values "
            f"in {rows:,} rows, such as {listed(list(counts)[:3])}. As a category it would fit "
            f"each row by itself. Leave it out; after a dot, write {without}."
        )


def case_twins(levels: Sequence[str], codes: str | None) -> tuple[str, str] | None:
    """0.5 and 0.50 are twins too, unless one table has shown both to be `codes`."""
    seen: dict[str, str] = {}
    for level in levels:
        padded = codes == "as written" and decimals_of(level)
        key = level.rstrip("0") if padded else twin_key(level)
        if (first := seen.setdefault(key, level)) != level:
            return first, level
    return None


def case_error(column: str, twins: tuple[str, str], place: str) -> DataError:
    return DataError(
        f"Column {quoted(column)} has levels that differ only in letter case or form: "
        f"{quoted(twins[0])} and, at {place}, {quoted(twins[1])}. If they are the same, use "
        f"{how_to_set('level_case', 'merge')}; if not, --level-case keep."
    )
