"""Dates and times as people write them, as seconds since 1970."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime
from typing import NamedTuple

DAY = 86_400.0
ORDERS = ("dmy", "mdy", "ymd")

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {name[:n]: m for m, name in enumerate(_MONTH_NAMES.split(), 1) for n in (3, 4, len(name))}
_DATE = re.compile(
    r"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s)?
    (?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)? (?P<separator>[-/.,\s]{1,2})
    (?P<b>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)? [-/.,\s]{1,2} (?P<c>\d{4}|\d{1,2})
    (?:(?:t|,?\s) (?P<hour>[01]?\d|2[0-4]) : (?P<minute>[0-5]\d)
        (?: : (?P<second>(?:[0-5]\d|60)(?:\.\d+)?))? \s?(?P<half>[ap]m)?
        \s?(?P<zone>z|utc|gmt|(?P<sign>[-+])(?P<hours>[01]\d):?(?P<minutes>[0-5]\d)?)?)?
    """,
    re.VERBOSE | re.ASCII,
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ](?:[01]\d|2[0-3]):\d\d:\d\d)?", re.ASCII)
_OFFSET = re.compile(r":[\d.]+\s?(?:[ap]m\s?)?([-+])(\d\d):?(\d\d)?\s*$", re.ASCII | re.IGNORECASE)
_YEAR = r"(?:1[5-9]|2[01])\d\d"
_MONTH = re.compile(rf"({_YEAR})-(\d\d)|([a-z]{{3,9}})[- ]({_YEAR})", re.ASCII)
_CLOCK = re.compile(
    r"(-)?(?:(\d{1,5}) days?,? )?(\d{1,6}):([0-5]\d)(?::([0-5]\d))?(\.\d+)?", re.ASCII
)


class WrittenDate(NamedTuple):
    """A cell's time in each of the `ORDERS`; None where that is no date.

    `zone` is "none", "utc" or "offset". `short_year` says that the century was supplied.
    """

    dmy: float | None
    mdy: float | None
    ymd: float | None
    zone: str = "none"
    short_year: bool = False

    @property
    def has_time(self) -> bool:
        """Whether it is not at midnight UTC, which is the same in every order."""
        return bool((self.dmy or self.mdy or self.ymd or 0.0) % DAY)


class WrittenClock(NamedTuple):
    """A time with no date, in seconds, if it starts with hours and if with minutes."""

    hours_first: float | None
    minutes_first: float | None


def _certain(moment: float | None, zone: str = "none", short: bool = False) -> WrittenDate | None:
    """A date that is the same in every order."""
    return None if moment is None else WrittenDate(moment, moment, moment, zone, short)


def read_clock(cell: str) -> WrittenClock | None:
    match = _CLOCK.fullmatch(cell)
    if match is None or (match[1] and match[2]):
        return None
    minus, days, first, second, third, fraction = match.groups()
    sign, two_parts = -1 if minus else 1, int(first) * 60 + int(second)
    if third or days:
        seconds = int(days or 0) * DAY + two_parts * 60 + int(third or 0) + float(fraction or 0)
        return WrittenClock(sign * seconds, None)
    as_minutes = sign * (two_parts + float(fraction or 0))
    return WrittenClock(None if fraction else sign * two_parts * 60.0, as_minutes)


def read_date(cell: str) -> WrittenDate | None:
    if _ISO.fullmatch(cell):
        try:
            return _certain(datetime.fromisoformat(cell).replace(tzinfo=UTC).timestamp())
        except ValueError:
            return None
    if month := _MONTH.fullmatch(cell.lower()):
        return _certain(_seconds(month[1] or month[4], month[2] or month[3], "1", 0.0))
    match = _DATE.fullmatch(cell.lower())
    if match is None or (timed := _time_of_day(match)) is None:
        return None
    (time, zone), (a, b, c) = timed, match.group("a", "b", "c")
    if match["separator"] == "." and len(c) == 1:  # a version number such as 1.2.3
        return None
    if a.isdigit() and len(a) == 4:
        return _certain(_seconds(a, b, c, time), zone)
    if len(c) == 1:
        return None
    dmy, mdy, short = _seconds(c, b, a, time), _seconds(c, a, b, time), len(c) == 2
    if not (a + b).isdigit():  # a month's name leaves no doubt
        return _certain(mdy if dmy is None else dmy, zone, short)
    ymd = _seconds(a, b, c, time) if short and len(a) == 2 else None
    return None if dmy is mdy is ymd is None else WrittenDate(dmy, mdy, ymd, zone, short)


def utc_offset(cell: str) -> int:
    """The seconds by which a written time is ahead of UTC; 0 if it does not say."""
    if (match := _OFFSET.search(cell)) is None:
        return 0
    seconds = int(match[2]) * 3600 + int(match[3] or 0) * 60
    return -seconds if match[1] == "-" else seconds


def nearest_offset(cells: Iterable[str]) -> str:
    minutes = min(map(utc_offset, cells), key=abs) // 60
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def _time_of_day(match: re.Match[str]) -> tuple[float, str] | None:
    """The seconds since midnight UTC, and the kind of zone."""
    hour, half = int(match["hour"] or 0), match["half"]
    if half and hour > 12:
        return None
    if half:
        hour = hour % 12 + (12 if half == "pm" else 0)
    seconds = hour * 3600 + int(match["minute"] or 0) * 60 + float(match["second"] or 0)
    if seconds > DAY:
        return None
    offset = int(match["hours"] or 0) * 3600 + int(match["minutes"] or 0) * 60
    zone = "offset" if offset else "utc" if match["zone"] else "none"
    return seconds + (offset if match["sign"] == "-" else -offset), zone


def _seconds(year: str, month: str, day: str, time: float) -> float | None:
    try:
        full_year = int(year) + (0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000)
        days = date(full_year, _MONTHS.get(month) or int(month), int(day)) - date(1970, 1, 1)
    except ValueError:
        return None
    return days.days * DAY + time
