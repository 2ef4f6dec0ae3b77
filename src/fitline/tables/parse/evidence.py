"""What the cells of a column of text show about their meaning."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from fitline.tables.block import Kind
from fitline.tables.parse.dates import DAY, ORDERS, WrittenClock, WrittenDate, read_clock, read_date
from fitline.tables.parse.numbers import WrittenNumber, decimal_mark, read_number
from fitline.tables.reading import Reading

TRUTHS = {"true": 1.0, "false": 0.0}
_CELLS_OF_A_FORM = 2000
_FRACTION = re.compile(r"[-+]?\d*[.,](0*[1-9]\d*)")


def decimals_of(cell: str) -> str:
    """The digits after the mark, if the cell is a plain number that is not whole."""
    match = _FRACTION.fullmatch(cell)
    return match[1] if match else ""


@dataclass(frozen=True)
class Evidence:
    """`cells` counts rows by their stripped text, in order of appearance.

    They are those at the head of the column unless `complete`.
    """

    cells: Mapping[str, int]
    reading: Reading
    complete: bool = False

    @staticmethod
    def of_all(blocks: Iterable[Mapping[str, int]], reading: Reading) -> Evidence:
        """In bounded memory: past so many cells of one form, the first counts for the rest."""
        cells: Counter[str] = Counter()
        forms: dict[object, list[str]] = {}
        for block in blocks:
            for text, rows in block.items():
                cell = text.strip()
                if cell not in cells and not reading.is_missing_number(cell):
                    alike = forms.setdefault(_form(cell), [])
                    if len(alike) < _CELLS_OF_A_FORM:
                        alike.append(cell)
                    else:
                        cell = alike[0]
                cells[cell] += rows
        return Evidence(cells, reading, complete=True)

    @cached_property
    def present(self) -> dict[str, int]:
        missing = self.reading.is_missing_number
        return {cell: rows for cell, rows in self.cells.items() if not missing(cell)}

    @cached_property
    def numbers(self) -> dict[str, WrittenNumber]:
        return {cell: number for cell in self.present if (number := read_number(cell))}

    @cached_property
    def dates(self) -> dict[str, WrittenDate]:
        others = (cell for cell in self.present if cell not in self.numbers)
        return {cell: date for cell in others if (date := read_date(cell))}

    @cached_property
    def clocks(self) -> dict[str, WrittenClock]:
        others = (cell for cell in self.present if ":" in cell)
        return {cell: clock for cell in others if (clock := read_clock(cell))}

    def _mostly(self, cells: Mapping[str, object]) -> bool:
        rows = sum(self.present[cell] for cell in cells)
        return 2 * len(cells) >= len(self.present) > 2 or 2 * rows > sum(self.present.values())

    @cached_property
    def kind(self) -> Kind:
        # A column that is mostly numbers is one of numbers, so that a stray word is an error.
        if not self.present:
            words = self.cells.keys() - self.reading.missing_cells
            return "category" if any(word.isalpha() for word in words) else "number"
        if self._mostly(self.numbers):
            return "number"
        if self._mostly(self.dates | self.clocks):
            times = (c.hours_first or c.minutes_first or 0.0 for c in self.clocks.values())
            timed = any(d.has_time for d in self.dates.values()) or any(t % DAY for t in times)
            return "seconds" if timed else "days"
        return "boolean" if all(cell.lower() in TRUTHS for cell in self.present) else "category"

    @cached_property
    def decimal(self) -> str | None:
        return decimal_mark(self.numbers.values())

    @cached_property
    def has_two_readings(self) -> bool:
        return any(number.with_point != number.with_comma for number in self.numbers.values())

    @cached_property
    def unit(self) -> str | None:
        """A bare number may stand among dollars, but not among percentages."""
        units = Counter(n.unit for n in self.numbers.values() if n.with_point or n.with_comma)
        ranked = [unit for unit, _ in units.most_common()]
        currencies = [unit for unit in ranked if unit not in ("", "%")]
        if not ranked:
            return None
        return currencies[0] if currencies and not ranked[0] else ranked[0]

    @property
    def largest(self) -> float:
        sizes = (abs(n.with_point or n.with_comma or 0.0) for n in self.numbers.values())
        return max(sizes, default=0.0)

    @cached_property
    def _fractions(self) -> dict[str, str]:
        return {cell: digits for cell in self.numbers if (digits := decimals_of(cell))}

    @cached_property
    def codes(self) -> str | None:
        """How numbers name levels: "exact" where 1.1 and 1.10 both occur, "by value" where all
        fractions are padded alike, and otherwise "as written", but for 2.0, which is 2.
        """
        fractions = self._fractions.values()
        if not fractions:
            return None
        if len({cell.rstrip("0") for cell in self._fractions}) < len(fractions):
            return "exact"
        padded = any(digits.endswith("0") for digits in fractions)
        return "by value" if padded and len(set(map(len, fractions))) == 1 else "as written"

    @property
    def could_be_codes(self) -> bool:
        """A few values such as 1.1 and 2.3, which recur, say little about the decimal mark."""
        few = len(self.numbers) <= min(20, sum(self.present.values()) / 2)
        return few and not any(cell.startswith(("0", "-", ".")) for cell in self.numbers)

    @cached_property
    def date_orders(self) -> tuple[str, ...]:
        """The orders that most of the dates allow."""
        dates = list(self.dates.values())
        misses = {order: sum(getattr(d, order) is None for d in dates) for order in ORDERS}
        orders = tuple(order for order, count in misses.items() if count == min(misses.values()))
        if "ymd" in orders and len(orders) > 1 and not self._could_start_with_year(orders[:-1]):
            return orders[:-1]
        return orders

    def _could_start_with_year(self, others: tuple[str, ...]) -> bool:
        """31/01/25 is seldom in 2031. It takes dashes, or a first number that varies least."""
        doubtful = {cell: d for cell, d in self.dates.items() if d.ymd not in (d.dmy, d.mdy, None)}

        def in_order(order: str) -> bool:
            moments = [getattr(date, order) or 0.0 for date in doubtful.values()]
            return len({later > earlier for earlier, later in pairwise(moments)}) == 1

        if not doubtful or (any(map(in_order, others)) and not in_order("ymd")):
            return False
        fields = [re.findall(r"\d+", cell)[:3] for cell in doubtful]
        firsts, _, lasts = (len(set(own)) for own in zip(*fields, strict=True))
        return "-" in next(iter(doubtful))[:3] or firsts < lasts

    @cached_property
    def zone(self) -> str | None:
        zones = Counter(date.zone for date in self.dates.values())
        if zones["none"] >= zones["utc"] + zones["offset"]:
            return "none" if zones["none"] else None
        return "offset" if zones["offset"] else "utc"

    @cached_property
    def clock(self) -> str | None:
        """What 12:30 is: "h:m" or "m:s"; "either" beside 1:00:10, or beyond a day's hours."""
        short = [clock for clock in self.clocks.values() if clock.minutes_first is not None]
        if not short:
            return None
        if any(clock.hours_first is None for clock in short):
            return "m:s"
        times_of_day = all(0 <= (clock.hours_first or 0) <= DAY for clock in short)
        return "h:m" if times_of_day and len(short) == len(self.clocks) else "either"


def _form(cell: str) -> object:
    """All that `Evidence` asks of a cell, short of its value."""
    if number := read_number(cell):
        digits = decimals_of(cell)
        marks = number.with_point is None, number.with_comma is None
        return marks, number.unit, len(digits), digits.endswith("0")
    if date := read_date(cell):
        return *(moment is None for moment in date[:3]), date.zone, date.has_time
    if clock := read_clock(cell):
        hours, minutes = clock
        return minutes is None, hours is None, (hours or 0) > DAY
    return None
