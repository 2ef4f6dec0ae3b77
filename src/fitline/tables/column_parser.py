"""Turn the text columns of one table into numbers, dates and levels, by their meanings."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property

import numpy as np

from fitline.core.arrays import Array
from fitline.errors import DataError, quoted
from fitline.tables.block import Field, Kind, Labels, Places
from fitline.tables.dates import DAY, read_clock, read_date
from fitline.tables.evidence import TRUTHS, Evidence, decimals_of
from fitline.tables.meaning import Meaning, ReadPlan, Unsettled, units_clash, zones_clash
from fitline.tables.names import formula_hint, formula_name, twin_key
from fitline.tables.numbers import number_label, read_number
from fitline.tables.reading import USUALLY_MISSING, how_to_set

_LONGEST_ADVISED = 300


class _BadCell(Exception):
    """The rest of a sentence that starts with the cell."""


class _Word(_BadCell):
    """A cell that is no number or date in any reading."""


class WordError(DataError):
    """A word among numbers or dates. Whoever knows the lines may add advice on skipping its own."""

    def __init__(self, problem: str, ending: str, row: int) -> None:
        super().__init__(problem, ending, row)
        self.problem, self.ending, self.row = problem, ending, row

    def __str__(self) -> str:
        return f"{self.problem} {self.ending}"


class ColumnParser:
    """`cells_of` gives the head of a column, and the `neighbours` share their decimal mark.

    `separator` is that of a text file, "" for a workbook, and None for a table with types of its
    own, in which a level called NA is a level.
    """

    def __init__(
        self,
        title: str,
        cells_of: Callable[[str], Sequence[str]],
        neighbours: Sequence[str],
        plan: ReadPlan,
        separator: str | None,
    ) -> None:
        self.title, self.plan, self._separator = title, plan, separator
        self._cells_of, self._neighbours = cells_of, neighbours
        self._heads: dict[str, Evidence] = {}
        self._meanings: dict[str, Meaning] = {}

    def under(self, plan: ReadPlan) -> "ColumnParser":
        return ColumnParser(self.title, self._cells_of, self._neighbours, plan, self._separator)

    def evidence(self, name: str) -> Evidence:
        if known := self.plan.evidence.get((self.title, name)):
            return known
        if name not in self._heads:
            self._heads[name] = Evidence.of_head(self._cells_of(name), self.plan)
        return self._heads[name]

    def meaning(self, name: str) -> Meaning:
        """As the options say, or else the column, or else its neighbours, or else a precedent."""
        if name not in self._meanings:
            self._meanings[name] = self._settled(name)
        return self._meanings[name]

    def _settled(self, name: str) -> Meaning:
        evidence, plan = self.evidence(name), self.plan
        earlier = plan.precedent(name) or Meaning(evidence.kind)
        if evidence.kind == "category":
            return Meaning("category", codes="as written" if evidence.numbers else None)
        if evidence.kind == "number":
            marks = self._borrowed_marks(name)
            decimal = plan.decimal or evidence.decimal or (min(marks) if len(marks) == 1 else None)
            codes = "as written" if evidence.has_versions else earlier.codes or evidence.codes
            return Meaning("number", evidence.unit, decimal, codes=codes)
        orders = evidence.date_orders
        order = orders[0] if len(orders) == 1 else None
        if order is None and earlier.date_order and self._allows(evidence, earlier.date_order):
            order = earlier.date_order
        clock = earlier.clock if earlier.clock in ("h:m", "m:s") else evidence.clock
        return Meaning(
            evidence.kind,
            date_order=plan.date_order or order,
            zone=evidence.zone,
            clock=plan.clock or clock,
        )

    @staticmethod
    def _allows(evidence: Evidence, order: str) -> bool:
        return all(getattr(date, order) is not None for date in evidence.dates.values())

    def _borrowed_marks(self, name: str) -> set[str]:
        if self.plan.decimal or self.evidence(name).decimal:
            return set()
        earlier = self.plan.precedent(name)
        remembered = {earlier.decimal} if earlier and earlier.decimal else set()
        if self._separator == ",":  # beside a point, the commas of other files count for nothing
            return self._marks_of_neighbours or remembered
        return self._marks_of_neighbours | remembered

    @cached_property
    def _marks_of_neighbours(self) -> set[str]:
        return {mark for mark in ".," if any(self._columns_showing(mark))}

    def _columns_showing(self, mark: str) -> Iterator[bool]:
        for name in self._neighbours:
            if (self.title, name) in self.plan.evidence or mark in "".join(self._cells_of(name)):
                evidence = self.evidence(name)
                shows = evidence.kind == "number" and evidence.decimal == mark
                yield shows and not (
                    (mark, self._separator) == (".", ";") and evidence.could_be_codes
                )

    def witnesses(self, name: str) -> list[str]:
        """The columns that may show the decimal mark, where this one needs it and does not."""
        evidence = self.evidence(name)
        if self.plan.decimal or evidence.decimal or not evidence.has_two_readings:
            return []
        others = (other for other in self._neighbours if other != name)
        return [other for other in others if self.evidence(other).kind == "number"]

    def _doubts_points(self, name: str) -> bool:
        """Whether 1.234 could well be a thousand, though the column itself does not say so.

        A file that is separated by commas seldom has them in its numbers, so there a borrowed comma
        is only a doubt.
        """
        marks = self._borrowed_marks(name)
        if self.meaning(name).decimal is None:
            unseen = self._separator in ("\t", "|", " ") and not self.evidence(name).complete
            return self._separator == ";" or "," in marks or (unseen and bool(self.witnesses(name)))
        return marks == {","} and self._separator == ","

    def is_plain(self, name: str) -> bool:
        """Whether a CSV library may convert the column by itself."""
        meaning, earlier = self.meaning(name), self.plan.precedent(name)
        weighed = self.evidence(name).complete or meaning.unit is not None or earlier is None
        return (
            meaning.kind == "number"
            and not meaning.unit
            and weighed
            and not self._doubts_points(name)
        )

    def require_alike(self, field: Field) -> None:
        """Hold a column to its precedent."""
        earlier = self.plan.precedent(field.name)
        if earlier is None or field.kind in ("category", "boolean", "verbatim", "text"):
            return
        evidence, column = self.evidence(field.name), f"Column {quoted(field.name)} of {self.title}"
        try:
            self.meaning(field.name).require_alike(earlier, column, evidence.largest)
        except DataError as error:
            raise self._doubt(field.name, str(error)) from None

    def _doubt(self, name: str, message: str) -> DataError:
        return DataError(message) if self.evidence(name).complete else Unsettled(name, message)

    def kind(self, name: str) -> Kind:
        evidence = self.evidence(name)
        if not evidence.present and not evidence.complete:
            raise Unsettled(name, f"Column {quoted(name)} of {self.title} starts with no values.")
        return evidence.kind

    def convert(self, field: Field, text: Labels, places: Places) -> Array | Labels:
        if field.kind in ("verbatim", "text"):
            return text
        if field.kind in ("category", "boolean"):
            self._require_known_levels(field.name, text)
            return text.renamed(self._level_namer(field.name))
        read = (
            self._number_reader(field.name) if field.kind == "number" else self._time_reader(field)
        )
        values = np.full(len(text.levels) + 1, np.nan)
        for code, level in enumerate(text.levels):
            cell = level.strip()
            try:
                values[code] = np.nan if self.plan.is_missing_number(cell) else read(cell)
            except _BadCell as problem:
                if len(rows := np.flatnonzero(text.codes == code)):
                    raise self._refusal(field, text, cell, problem, places, int(rows[0])) from None
        return self.plan.blanked(values)[text.codes] / (DAY if field.kind == "days" else 1.0)

    def _refusal(
        self, field: Field, text: Labels, cell: str, problem: _BadCell, places: Places, row: int
    ) -> DataError:
        name = field.name
        message = f"Column {quoted(name)}, {places.name(row)}: {quoted(cell)} {problem}"
        if not isinstance(problem, _Word):
            return self._doubt(name, message)
        # One stray word cannot change what the column is, but a block of them may.
        wordy = Evidence(text.counts(), self.plan).kind == "category"
        if wordy and not self.evidence(name).complete and self.plan.precedent(name) is None:
            return Unsettled(name, message)
        message += " Correct it"
        if len(cell) <= _LONGEST_ADVISED:
            message += (
                f", or declare it missing with {how_to_set('missing', self._missing_with(cell))}"
            )
        as_category = formula_hint(f"C({formula_name(name)})")
        return WordError(
            message + ".", f"If the column is a category, write {as_category} in the formula.", row
        )

    def _missing_with(self, cell: str) -> list[str]:
        """The option replaces the usual spellings, so those that categories use come along."""
        if self.plan.missing is not None:
            return list(dict.fromkeys((*map(str, self.plan.missing), cell)))
        categories = (e for e in map(self.evidence, self._neighbours) if e.kind == "category")
        usual = {
            word for evidence in categories for word in USUALLY_MISSING & evidence.cells.keys()
        }
        return [cell, *sorted(usual - {""})]

    def _require_known_levels(self, name: str, text: Labels) -> None:
        """Ask for the whole column if these cells are not of the sort that its head has."""
        evidence = self.evidence(name)
        if evidence.complete:
            return
        cells = (cell for cell in map(str.strip, text.levels) if cell not in evidence.cells)
        new = [cell for cell in cells if not self.plan.is_missing_number(cell)]
        if evidence.kind == "number":  # its fractions may be respelled, by the mark and as codes
            novel = any("," in cell or "." in cell for cell in new)
        elif evidence.kind == "category":
            novel = any(cell[-1].isdigit() for cell in new) and self.plan.precedent(name) is None
            novel = novel and Evidence(text.counts(), self.plan).kind != "category"
        else:
            novel = evidence.kind == "boolean" and any(cell.lower() not in TRUTHS for cell in new)
        if novel:
            raise Unsettled(name, f"Column {quoted(name)} of {self.title} changes its form.")

    def _level_namer(self, name: str) -> Callable[[str], str | None]:
        meaning, plan = self.meaning(name), self.plan
        literal = self._separator is None and plan.missing is None

        def level_name(level: str) -> str | None:
            cell = level.strip()
            if not cell or (cell in plan.missing_cells and not literal):
                return None
            if meaning.kind == "boolean" and cell.lower() in TRUTHS:
                return cell.upper()
            # Whole numbers stay as written: they may be codes, with zeros in front or 20 digits.
            if meaning.kind == "number" and not cell.isdigit() and (number := read_number(cell)):
                value = number.with_comma if meaning.decimal == "," else number.with_point
                if value in plan.missing_numbers:
                    return None
                if value is None or number.unit or abs(value) > 1e15:
                    return cell
                if meaning.codes == "as written" and value % 1 and decimals_of(cell).endswith("0"):
                    return cell.replace(",", ".")
                return number_label(value)
            if plan.as_in_format_1:
                return cell.lower() if plan.level_case == "merge" else cell
            return (
                twin_key(cell) if plan.level_case == "merge" else unicodedata.normalize("NFC", cell)
            )

        return level_name

    def _number_reader(self, name: str) -> Callable[[str], float]:
        meaning, doubts_points = self.meaning(name), self._doubts_points(name)
        mark, unit = meaning.decimal, meaning.unit
        weighed = self.evidence(name).complete
        # Files with semicolons mostly have decimal commas, whatever earlier data had.
        shown = self.plan.decimal or self.evidence(name).decimal
        doubts_commas = mark is None or (
            (mark, self._separator) == (".", ";")
            and not shown
            and "." not in self._marks_of_neighbours
        )

        def read(cell: str) -> float:
            if meaning.kind == "boolean" and cell.lower() in TRUTHS:
                return TRUTHS[cell.lower()]
            number = read_number(cell)
            if number is None:
                if read_date(cell) or read_clock(cell):
                    raise _BadCell("is not a number. It looks like a date.")
                raise _Word("is not a number.")
            point, comma, own_unit = number
            if own_unit != unit and (point or comma):
                unseen = (own_unit or unit is None) and not weighed
                if unseen or units_clash(own_unit, unit or ""):
                    usual = f"are in {unit}" if unit else "are plain numbers"
                    raise _BadCell(
                        f"is in another unit than the cells around it, which {usual}. Use one unit."
                    )
            two_readings = point is not None and comma is not None and point != comma
            if two_readings and (doubts_commas if "," in cell else doubts_points):
                raise _BadCell(
                    f"could be {point:.15g} or {comma:.15g}. Give the decimal mark with "
                    f"{how_to_set('decimal', '.')} or --decimal ,"
                )
            value = comma if mark == "," else point
            if value is None:
                raise _BadCell(
                    f"is not a number if the decimal mark is {mark or '.'!r}. Correct it, or set "
                    f"the mark with {how_to_set('decimal', '.' if mark == ',' else ',')}."
                )
            return value

        return read

    def _time_reader(self, field: Field) -> Callable[[str], float]:
        meaning, evidence = self.meaning(field.name), self.evidence(field.name)
        orders = (meaning.date_order,) if meaning.date_order else evidence.date_orders
        latest = datetime(datetime.now(UTC).year + 2, 1, 1, tzinfo=UTC).timestamp()
        # The head chose between days and seconds, and between 12:30 in hours and in minutes.
        provisional = not evidence.complete
        chose_days = (
            provisional and field.kind == "days" and self.plan.precedent(field.name) is None
        )
        forms = {clock.minutes_first is None for clock in evidence.clocks.values()}

        def of_clock(cell: str) -> float:
            clock = read_clock(cell)
            if clock is None:
                raise (_BadCell if read_number(cell) else _Word)("is not a date.")
            hours, minutes = clock
            if provisional and (
                (minutes is None) not in forms or (minutes and (hours or 2 * DAY) > DAY)
            ):
                raise _BadCell("is not like the times before it.")
            if hours is None or minutes is None:
                return (minutes if hours is None else hours) or 0.0
            if meaning.clock not in ("h:m", "m:s"):
                raise _BadCell(
                    "could be hours and minutes, or minutes and seconds. Say which with "
                    f"{how_to_set('clock', 'm:s')} or --clock h:m"
                )
            return hours if meaning.clock == "h:m" else minutes

        def of_date(cell: str) -> float:
            date = read_date(cell)
            if date is None:
                return of_clock(cell)
            if zones_clash(date.zone, meaning.zone, field.kind) or (
                provisional and date.zone != meaning.zone
            ):
                raise _BadCell(
                    f"has {'no' if date.zone == 'none' else 'a'} time zone, unlike the cells "
                    "around it. Write them all with their zone, or all without."
                )
            readings = {getattr(date, order) for order in orders}
            if len(readings) > 1:
                first = (
                    "the day, the month or the year" if "ymd" in orders else "the day or the month"
                )
                others = " or ".join(f"--date-order {order}" for order in orders[1:])
                raise _BadCell(
                    f"could have {first} first. Say which with "
                    f"{how_to_set('date_order', orders[0])} or {others}"
                )
            if (moment := readings.pop()) is None:
                raise _BadCell(f"is not a date in the order {orders[0]}. Write all dates one way.")
            if date.short_year and moment >= latest:
                raise _BadCell("could be in this century or the last. Write the year in full.")
            return moment

        def read(cell: str) -> float:
            moment = of_date(cell)
            if chose_days and moment % DAY:
                raise _BadCell("has a time of day.")
            return moment

        return read
