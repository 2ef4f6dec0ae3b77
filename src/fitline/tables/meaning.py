"""What a column of text means: decide from a sample, then hold every later cell to it."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline.core.arrays import Array
from fitline.errors import DataError, quoted
from fitline.tables.block import Field, Kind, Labels, Places
from fitline.tables.dates import DAY, WrittenDate, read_date
from fitline.tables.names import formula_hint, formula_name
from fitline.tables.numbers import Written, decimal_mark, number_label, read_number
from fitline.tables.reading import Reading, how_to_set

_YEAR_2040 = 2_208_988_800
_LONGEST_ADVISED = 300
_TRUTHS = {"true": 1.0, "false": 0.0}


class _BadCell(Exception):
    """The rest of a sentence that starts with the cell."""


@dataclass
class Sample:
    """Some cells of a column, and how they read as numbers and as dates."""

    cells: Sequence[str]
    reading: Reading

    @cached_property
    def counts(self) -> Counter[str]:
        stripped = (cell.strip() for cell in self.cells)
        return Counter(cell for cell in stripped if not self.reading.is_missing_number(cell))

    @cached_property
    def numbers(self) -> dict[str, Written]:
        return {cell: number for cell in self.counts if (number := read_number(cell))}

    @cached_property
    def dates(self) -> dict[str, WrittenDate]:
        return {cell: date for cell in self.counts if (date := read_date(cell))}

    def _mostly(self, cells: Mapping[str, object]) -> bool:
        rows = sum(self.counts[cell] for cell in cells)
        return 2 * len(cells) >= len(self.counts) > 2 or 2 * rows > self.counts.total()

    @cached_property
    def kind(self) -> Kind:
        # A column that is mostly numbers is one of numbers, so that a stray word is an error.
        if not self.counts:
            words = {cell.strip() for cell in self.cells} - self.reading.missing_cells
            return "category" if any(word.isalpha() for word in words) else "number"
        if self._mostly(self.numbers):
            return "number"
        if self._mostly(self.dates):
            moments = (d.day_first or d.month_first or 0.0 for d in self.dates.values())
            return "seconds" if any(moment % DAY for moment in moments) else "days"
        return "boolean" if all(cell.lower() in _TRUTHS for cell in self.counts) else "category"

    @cached_property
    def decimal(self) -> str | None:
        return decimal_mark(self.numbers.values())

    @cached_property
    def has_versions(self) -> bool:
        """Whether 1.1 and 1.10 both occur, which as levels must stay apart."""
        values = [n.with_point for n in self.numbers.values() if n.with_point and n.with_point % 1]
        return len(set(values)) < len(values)

    @cached_property
    def marks(self) -> set[str]:
        return set("".join(self.numbers)) & {".", ","}

    @cached_property
    def unit(self) -> str | None:
        units = Counter(n.unit for n in self.numbers.values() if n.with_point or n.with_comma)
        return units.most_common(1)[0][0] if units else None

    @cached_property
    def date_order(self) -> str | None:
        day_first = sum(date.month_first is None for date in self.dates.values())
        month_first = sum(date.day_first is None for date in self.dates.values())
        return (
            None if day_first == month_first == 0 else "dmy" if day_first >= month_first else "mdy"
        )


class Meanings:
    """Turns the text columns of one table into numbers, dates and levels.

    `typed` tables, such as data frames, have missing values of their own, so that a level called
    NA is a level. `doubt_points` is for files in which 1.234 could well be a thousand.
    """

    def __init__(
        self,
        cells_of: Callable[[str], Sequence[str]],
        neighbours: Sequence[str],
        reading: Reading,
        *,
        typed: bool,
        doubt_points: bool = False,
    ) -> None:
        self._cells_of, self._neighbours, self._samples = cells_of, neighbours, dict[str, Sample]()
        self.reading, self._typed, self._doubt_points = reading, typed, doubt_points

    def sample(self, name: str) -> Sample:
        if name not in self._samples:
            self._samples[name] = Sample(self._cells_of(name), self.reading)
        return self._samples[name]

    def decimal(self, name: str) -> str | None:
        """The column's decimal mark: as told, or as it shows, or as the other columns show."""
        sample = self.sample(name)
        mark = self.reading.decimal or sample.decimal
        if mark is None and (self._doubt_points or "," in sample.marks):
            return self._shared_decimal
        return mark or ("." if "." in sample.marks else None)

    @cached_property
    def _shared_decimal(self) -> str | None:
        samples = (self.sample(name) for name in self._neighbours)
        marks = {s.decimal for s in samples if s.kind == "number"} - {None}
        return marks.pop() if len(marks) == 1 else None

    def unit(self, name: str) -> str:
        return self.sample(name).unit or ""

    def is_plain(self, name: str) -> bool:
        """Whether a CSV library may convert the column by itself."""
        settled = self.decimal(name) is not None or not self._doubt_points
        return settled and self.sample(name).kind == "number" and not self.sample(name).unit

    def convert(self, field: Field, text: Labels, places: Places) -> Array | Labels:
        if field.kind == "verbatim":
            return text
        if field.kind in ("category", "boolean"):
            return text.renamed(self._level_namer(field.name))
        read = (
            self._number_reader(field.name)
            if field.kind == "number"
            else self._date_reader(field.name)
        )
        values = np.full(len(text.levels) + 1, np.nan)
        for code, level in enumerate(text.levels):
            cell = level.strip()
            try:
                values[code] = np.nan if self.reading.is_missing_number(cell) else read(cell)
            except _BadCell as problem:
                for row in np.flatnonzero(text.codes == code)[:1]:
                    where = f"Column {quoted(field.name)}, {places.name(row)}"
                    raise DataError(
                        f"{where}: {quoted(cell)} "
                        f"{problem}{self._way_out(field, cell, places, row)}"
                    ) from None
        return self.reading.blanked(values)[text.codes] / (DAY if field.kind == "days" else 1.0)

    def _way_out(self, field: Field, cell: str, places: Places, row: int) -> str:
        if read_number(cell) or read_date(cell):
            return ""
        ways = " Correct it"
        if len(cell) <= _LONGEST_ADVISED:
            ways += f", or declare it missing with {how_to_set('missing', [cell])}"
        if places.unit == "line":
            line = how_to_set("skip_lines", [int(places.numbers[row])])
            ways += f". If the line holds units, totals or notes, skip it with {line}"
        as_category = formula_hint(f"C({formula_name(field.name)})")
        return f"{ways}. If the column is a category, write {as_category} in the formula."

    def _level_namer(self, name: str) -> Callable[[str], str | None]:
        kind, reading = self.sample(name).kind, self.reading
        literal = self._typed and reading.missing is None
        respell = kind == "number" and not self.sample(name).has_versions
        comma = kind == "number" and self.decimal(name) == ","

        def level_name(level: str) -> str | None:
            cell = level.strip()
            if not cell or (cell in reading.missing_cells and not literal):
                return None
            if kind == "boolean" and cell.lower() in _TRUTHS:
                return cell.upper()
            # Whole numbers stay as written: they may be codes, with zeros in front or 20 digits.
            if respell and not cell.isdigit() and (number := read_number(cell)):
                value = number.with_comma if comma else number.with_point
                if value in reading.missing_numbers:
                    return None
                if value is None or number.unit or abs(value) > 1e15:
                    return cell
                return number_label(value)
            return cell.lower() if reading.level_case == "merge" else cell

        return level_name

    def _number_reader(self, name: str) -> Callable[[str], float]:
        mark, unit = self.decimal(name), self.sample(name).unit
        boolean = self.sample(name).kind == "boolean"

        def read(cell: str) -> float:
            if boolean and cell.lower() in _TRUTHS:
                return _TRUTHS[cell.lower()]
            number = read_number(cell)
            if number is None:
                raise _BadCell(
                    "is not a number." + " It looks like a date." * bool(read_date(cell))
                )
            point, comma, own_unit = number
            # A bare 12 among dollars is 12 dollars, but among percentages it could be 12% or 1200%.
            if unit is not None and own_unit != unit and (point or comma):
                signs = {unit, own_unit}
                if "%" in signs or "" not in signs:
                    usual = f"are in {unit}" if unit else "are plain numbers"
                    raise _BadCell(
                        f"is in another unit than the cells around it, which {usual}. Use one unit."
                    )
            if mark is None and None not in (point, comma) and point != comma:
                if "," not in cell and not self._doubt_points and point is not None:
                    return point
                raise _BadCell(
                    f"could be {point:.15g} or {comma:.15g}. Give the decimal mark with "
                    f"{how_to_set('decimal', '.')} or --decimal ','."
                )
            value = comma if mark == "," or (mark is None and point is None) else point
            if value is None:
                raise _BadCell(
                    f"is not a number if the decimal mark is {mark!r}. Correct it, or set the mark "
                    f"with {how_to_set('decimal', ',' if mark == '.' else '.')}."
                )
            return value

        return read

    def _date_reader(self, name: str) -> Callable[[str], float]:
        order = self.reading.date_order or self.sample(name).date_order

        def read(cell: str) -> float:
            date = read_date(cell)
            if date is None:
                raise _BadCell("is not a date.")
            if (date.day_first or date.month_first or 0) > _YEAR_2040 and not re.search(
                r"\d{4}", cell
            ):
                raise _BadCell("could be in this century or the last. Write the year in full.")
            if order is None and date.day_first != date.month_first:
                raise _BadCell(
                    "could have the day or the month first. Say which with "
                    f"{how_to_set('date_order', 'dmy')} or --date-order mdy."
                )
            value = date.month_first if order == "mdy" else date.day_first
            if value is None:
                raise _BadCell(f"is not a date in the order {order}. Write all dates one way.")
            return value

        return read
