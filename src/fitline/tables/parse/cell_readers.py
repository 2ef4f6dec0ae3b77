"""Read one cell as a number or a time, by the meaning of its column."""

from collections.abc import Callable
from datetime import UTC, datetime

from fitline.tables.block import Kind
from fitline.tables.parse.dates import DAY, read_clock, read_date
from fitline.tables.parse.evidence import TRUTHS, Evidence
from fitline.tables.parse.meaning import Meaning, units_clash, zones_clash
from fitline.tables.parse.numbers import read_number
from fitline.tables.reading import how_to_set


class BadCell(Exception):
    """The rest of a sentence that starts with the cell."""


class NotAValue(BadCell):
    """A cell that is no number or date in any reading."""


def number_reader(
    meaning: Meaning, evidence: Evidence, *, doubts_points: bool, doubts_commas: bool
) -> Callable[[str], float]:
    """The doubts are whether 1.234, and 1,234, have two readings in this column."""
    mark, unit, weighed = meaning.decimal, meaning.unit, evidence.complete

    def read(cell: str) -> float:
        if meaning.kind == "boolean" and cell.lower() in TRUTHS:
            return TRUTHS[cell.lower()]
        number = read_number(cell)
        if number is None:
            if read_date(cell) or read_clock(cell):
                raise BadCell("is not a number. It looks like a date.")
            raise NotAValue("is not a number.")
        point, comma, own_unit = number
        if own_unit != unit and (point or comma):
            unseen = (own_unit or unit is None) and not weighed
            if unseen or units_clash(own_unit, unit or ""):
                usual = f"are in {unit}" if unit else "are plain numbers"
                raise BadCell(
                    f"is in another unit than the cells around it, which {usual}. Use one unit."
                )
        two_readings = point is not None and comma is not None and point != comma
        if two_readings and (doubts_commas if "," in cell else doubts_points):
            raise BadCell(
                f"could be {point:.15g} or {comma:.15g}. Give the decimal mark with "
                f"{how_to_set('decimal', '.')} or --decimal ,"
            )
        value = comma if mark == "," else point
        if value is None:
            raise BadCell(
                f"is not a number if the decimal mark is {mark or '.'!r}. Correct it, or set "
                f"the mark with {how_to_set('decimal', '.' if mark == ',' else ',')}."
            )
        return value

    return read


def time_reader(
    meaning: Meaning, evidence: Evidence, kind: Kind, earlier: Meaning | None
) -> Callable[[str], float]:
    """Gives seconds since 1970, or since midnight."""
    orders = (meaning.date_order,) if meaning.date_order else evidence.date_orders
    latest = datetime(datetime.now(UTC).year + 2, 1, 1, tzinfo=UTC).timestamp()
    # The head chose between days and seconds, and between 12:30 in hours and in minutes.
    provisional = not evidence.complete
    chose_days = provisional and kind == "days" and earlier is None
    dated = bool(evidence.dates or (earlier and earlier.zone))
    forms = {clock.minutes_first is None for clock in evidence.clocks.values()}

    def of_clock(cell: str) -> float:
        clock = read_clock(cell)
        if clock is None:
            problem = BadCell if read_number(cell) else NotAValue
            raise problem("is not a date.")
        if dated:
            raise BadCell(
                "is a time with no date, among dates. (So is a date before 1900 in a workbook, "
                "unless it is stored as text.)"
            )
        hours, minutes = clock
        beyond_a_day = minutes and (not hours or hours > DAY)
        if provisional and ((minutes is None) not in forms or beyond_a_day):
            raise BadCell("is not like the times before it.")
        if hours is None or minutes is None:
            return (minutes if hours is None else hours) or 0.0
        if meaning.clock not in ("h:m", "m:s"):
            raise BadCell(
                "could be hours and minutes, or minutes and seconds. Say which with "
                f"{how_to_set('clock', 'm:s')} or --clock h:m"
            )
        return hours if meaning.clock == "h:m" else minutes

    def of_date(cell: str) -> float:
        date = read_date(cell)
        if date is None:
            return of_clock(cell)
        new_zone = provisional and date.zone != meaning.zone
        if new_zone or zones_clash(date.zone, meaning.zone, kind):
            raise BadCell(
                f"has {'no' if date.zone == 'none' else 'a'} time zone, unlike the cells "
                "around it. Write them all with their zone, or all without."
            )
        readings = {getattr(date, order) for order in orders}
        if len(readings) > 1:
            first = "the day, the month or the year" if "ymd" in orders else "the day or the month"
            others = " or ".join(f"--date-order {order}" for order in orders[1:])
            raise BadCell(
                f"could have {first} first. Say which with "
                f"{how_to_set('date_order', orders[0])} or {others}"
            )
        if (moment := readings.pop()) is None:
            raise BadCell(f"is not a date in the order {orders[0]}. Write all dates one way.")
        if date.short_year and moment >= latest:
            raise BadCell("could be in this century or the last. Write the year in full.")
        return moment

    def read(cell: str) -> float:
        moment = of_date(cell)
        if chose_days and moment % DAY:
            raise BadCell("has a time of day.")
        return moment

    return read
