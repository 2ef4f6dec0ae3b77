"""Dates and times as people write them, as seconds since 1970."""

import re
from datetime import UTC, date, datetime
from typing import NamedTuple

DAY = 86_400.0
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {name[:n]: m for m, name in enumerate(_MONTH_NAMES.split(), 1) for n in (3, 4, len(name))}
_DATE = re.compile(
    r"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s)?
    (\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)? ([-/.,\s]{1,2}) (\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?
    [-/.,\s]{1,2} (\d{4}|\d{1,2})
    (?:(?:t|,?\s) (\d{1,2}):(\d\d) (?::(\d\d(?:\.\d+)?))? \s?([ap]m)?
        \s?(?:z|utc|gmt|([-+])(\d\d):?(\d\d)?)?)?
    """,
    re.VERBOSE | re.ASCII,
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d)?", re.ASCII)
_MONTH = re.compile(r"((?:19|20)\d\d)-(\d\d)|([a-z]{3,9})[- ]((?:19|20)\d\d)", re.ASCII)
_CLOCK = re.compile(r"(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?", re.ASCII)


class WrittenDate(NamedTuple):
    """A cell's time if the day comes first and if the month does; None where that is no date."""

    day_first: float | None
    month_first: float | None


def read_date(cell: str) -> WrittenDate | None:
    if _ISO.fullmatch(cell):
        try:
            moment = datetime.fromisoformat(cell).replace(tzinfo=UTC).timestamp()
        except ValueError:
            return None
        return WrittenDate(moment, moment)
    if clock := _CLOCK.fullmatch(cell):
        moment = int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3] or 0)
        return WrittenDate(moment, moment)
    if month := _MONTH.fullmatch(cell.lower()):
        first = _seconds(month[1] or month[4], month[2] or month[3], "1", 0.0)
        return None if first is None else WrittenDate(first, first)
    match = _DATE.fullmatch(cell.lower())
    if match is None:
        return None
    a, separator, b, c, hour, minute, second, half, sign, zone_hours, zone_minutes = match.groups()
    if separator == "." and len(c) == 1:  # a version number such as 1.2.3
        return None
    hours = int(hour or 0) if half is None else int(hour) % 12 + 12 * (half == "pm")
    zone = (int(zone_hours or 0) * 60 + int(zone_minutes or 0)) * (-60 if sign == "-" else 60)
    time = hours * 3600 + int(minute or 0) * 60 + float(second or 0) - zone
    if a.isdigit() and len(a) == 4:
        orders = [(a, b, c)] * 2
    elif len(c) == 1:
        return None
    else:
        orders = [(c, b, a), (c, a, b)]
    day_first, month_first = (_seconds(*order, time) for order in orders)
    if not (a + b).isdigit():  # a month's name leaves no doubt
        day_first = month_first = day_first if day_first is not None else month_first
    return (
        None if day_first is None and month_first is None else WrittenDate(day_first, month_first)
    )


def _seconds(year: str, month: str, day: str, time: float) -> float | None:
    try:
        full_year = int(year) + (0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000)
        days = date(full_year, _MONTHS.get(month) or int(month), int(day)) - date(1970, 1, 1)
    except ValueError:
        return None
    return days.days * DAY + time
