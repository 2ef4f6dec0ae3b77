"""Turn the text columns of one table into numbers, dates and levels, by their meanings."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from fitline.core.arrays import Array
from fitline.errors import DataError, quoted
from fitline.tables.block import Field, Kind, Labels, Places
from fitline.tables.names import formula_hint, formula_name, twin_key
from fitline.tables.parse.cell_readers import BadCell, NotAValue, number_reader, time_reader
from fitline.tables.parse.dates import DAY, nearest_offset, utc_offset
from fitline.tables.parse.evidence import TRUTHS, Evidence, decimals_of
from fitline.tables.parse.meaning import Meaning, ReadPlan, Unsettled
from fitline.tables.parse.numbers import WrittenNumber, label, number_label, read_number
from fitline.tables.reading import USUALLY_MISSING, how_to_set

_LONGEST_ADVISED = 300
_FEW_VALUES = 100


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

    def with_plan(self, plan: ReadPlan) -> "ColumnParser":
        return ColumnParser(self.title, self._cells_of, self._neighbours, plan, self._separator)

    def evidence(self, name: str) -> Evidence:
        if known := self.plan.evidence.get((self.title, name)):
            return known
        if name not in self._heads:
            self._heads[name] = Evidence(Counter(map(str.strip, self._cells_of(name))), self.plan)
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
            return Meaning("category", codes="exact" if evidence.numbers else None)
        if evidence.kind == "number":
            marks = self._borrowed_marks(name)
            decimal = plan.decimal or evidence.decimal or (min(marks) if len(marks) == 1 else None)
            codes = earlier.codes or evidence.codes
            if codes == "by value" and evidence.codes == "exact" and plan.level_case != "merge":
                codes = "as written"
            return Meaning("number", evidence.unit, decimal, codes=codes)
        orders = evidence.date_orders
        order = orders[0] if len(orders) == 1 else None
        if order is None and earlier.date_order:
            moments = (getattr(date, earlier.date_order) for date in evidence.dates.values())
            order = None if None in moments else earlier.date_order
        clock = earlier.clock if earlier.clock in ("h:m", "m:s") else evidence.clock
        order, clock = plan.date_order or order, plan.clock or clock
        zone, zone_name = evidence.zone, None
        if zone == "offset":
            zone_name = nearest_offset(evidence.dates)
        return Meaning(evidence.kind, date_order=order, zone=zone, clock=clock, zone_name=zone_name)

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
        return {mark for mark in ".," if any(self._shows(name, mark) for name in self._neighbours)}

    def _shows(self, name: str, mark: str) -> bool:
        """Whether a column shows that this is the decimal mark."""
        settled = (self.title, name) in self.plan.evidence
        if not settled and mark not in "".join(self._cells_of(name)):
            return False
        evidence = self.evidence(name)
        if evidence.kind != "number" or evidence.decimal != mark:
            return False
        return not (mark == "." and self._separator == ";" and evidence.could_be_codes)

    def decimal_mark_columns(self, name: str) -> list[str]:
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
            may_borrow = unseen and bool(self.decimal_mark_columns(name))
            return self._separator == ";" or "," in marks or may_borrow
        return marks == {","} and self._separator == ","

    def _doubts_commas(self, name: str) -> bool:
        """Files with semicolons mostly have decimal commas, whatever the earlier data had."""
        mark, shown = self.meaning(name).decimal, self.plan.decimal or self.evidence(name).decimal
        if mark == "." and self._separator == ";" and not shown:
            return "." not in self._marks_of_neighbours
        return mark is None

    def is_plain(self, name: str) -> bool:
        """Whether a CSV library may convert the column by itself."""
        meaning, earlier = self.meaning(name), self.plan.precedent(name)
        weighed = self.evidence(name).complete or meaning.unit is not None or earlier is None
        bare_numbers = meaning.kind == "number" and not meaning.unit
        return bare_numbers and weighed and not self._doubts_points(name)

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
        if field.kind == "offset":
            return np.array([*map(utc_offset, text.levels), 0], float)[text.codes]
        read = self._reader(field)
        values = np.full(len(text.levels) + 1, np.nan)
        for code, level in enumerate(text.levels):
            cell = level.strip()
            try:
                values[code] = np.nan if self.plan.is_missing_number(cell) else read(cell)
            except BadCell as problem:
                if len(rows := np.flatnonzero(text.codes == code)):
                    raise self._refusal(field, text, cell, problem, places, int(rows[0])) from None
        # A missing 0 is neither midnight nor FALSE.
        if field.kind == "number" and self.meaning(field.name).kind != "boolean":
            values = self.plan.blanked(values)
        return values[text.codes] / (DAY if field.kind == "days" else 1.0)

    def _refusal(
        self, field: Field, text: Labels, cell: str, problem: BadCell, places: Places, row: int
    ) -> DataError:
        name = field.name
        message = f"Column {quoted(name)}, {places.name(row)}: {quoted(cell)} {problem}"
        if not isinstance(problem, NotAValue):
            return self._doubt(name, message)
        # One stray word cannot change what a column of many values is, but a block of them may.
        few = len(self.evidence(name).cells) < _FEW_VALUES
        wordy = few or Evidence(text.counts(), self.plan).kind == "category"
        if wordy and not self.evidence(name).complete and self.plan.precedent(name) is None:
            return Unsettled(name, message)
        message += " Correct it"
        if len(cell) <= _LONGEST_ADVISED:
            option = how_to_set("missing", self._missing_with(cell))
            message += f", or declare it missing with {option}"
        as_category = formula_hint(f"C({formula_name(name)})")
        ending = f"If the column is a category, write {as_category} in the formula."
        return WordError(message + ".", ending, row)

    def _missing_with(self, cell: str) -> list[str]:
        """The option replaces the usual spellings, so those that categories use come along."""
        if self.plan.missing is not None:
            return list(dict.fromkeys((*map(str, self.plan.missing), cell)))
        categories = (e.cells for e in map(self.evidence, self._neighbours) if e.kind == "category")
        usual = {word for cells in categories for word in USUALLY_MISSING if word in cells}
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
            digits = any(level.rstrip()[-1:].isdigit() for level in text.levels)
            novel = digits and self.plan.precedent(name) is None
            novel = novel and Evidence(text.counts(), self.plan).kind != "category"
        else:
            novel = evidence.kind == "boolean" and any(cell.lower() not in TRUTHS for cell in new)
        if novel:
            raise Unsettled(name, f"Column {quoted(name)} of {self.title} changes its form.")

    def respellings(self, name: str, kind: Kind) -> dict[str, str]:
        """Some formats have only 1 and 0 for true and false. Levels keep their first spelling."""
        earlier = self.plan.precedent(name)
        if earlier and (earlier.kind, kind) == ("boolean", "number"):
            return {"1": "TRUE", "0": "FALSE"}
        if earlier and (earlier.kind, kind) == ("number", "boolean"):
            return {"TRUE": "1", "FALSE": "0"}
        return {}

    def _level_namer(self, name: str) -> Callable[[str], str | None]:
        meaning, plan = self.meaning(name), self.plan
        literal = self._separator is None and plan.missing is None
        merging, respelled = plan.level_case == "merge", self.respellings(name, meaning.kind)

        def of_number(cell: str, number: WrittenNumber) -> str | None:
            value = number.with_comma if meaning.decimal == "," else number.with_point
            if value in plan.missing_numbers:
                return None
            if value is None or number.unit or abs(value) > 1e15 or meaning.codes == "exact":
                return cell
            padded = value % 1 and decimals_of(cell).endswith("0")
            if padded and meaning.codes == "as written" and not merging:
                return cell.replace(",", ".")
            return number_label(value)

        def own_name(cell: str) -> str | None:
            if not cell or (cell in plan.missing_cells and not literal):
                return None
            if meaning.kind == "boolean" and cell.lower() in TRUTHS:
                return cell.upper()
            # Whole numbers stay as written: they may be codes, with zeros in front or 20 digits.
            if meaning.kind == "number" and not cell.isdigit() and (number := read_number(cell)):
                return of_number(cell, number)
            if plan.as_in_format_1:
                return cell.lower() if merging else cell
            if meaning.kind in ("days", "seconds"):
                cell = label(cell)  # as a time in a frame is named
            return twin_key(cell) if merging else unicodedata.normalize("NFC", cell)

        def level_name(level: str) -> str | None:
            own = own_name(level.strip())
            return own and respelled.get(own, own)

        return level_name

    def _reader(self, field: Field) -> Callable[[str], float]:
        name = field.name
        meaning, evidence = self.meaning(name), self.evidence(name)
        if field.kind != "number":
            return time_reader(meaning, evidence, field.kind, self.plan.precedent(name))
        points, commas = self._doubts_points(name), self._doubts_commas(name)
        return number_reader(meaning, evidence, doubts_points=points, doubts_commas=commas)
