"""Times as seconds since 1970: read from ISO text, moved to a zone's clock, and cut into parts."""

import re
from datetime import UTC, datetime

import numpy as np

from fitline.core.arrays import Array
from fitline.tables.parse.dates import DAY


def zone_offsets(seconds: Array, zone: str) -> Array | float:
    if zone == "UTC":
        return 0.0
    from fitline.tables.read.arrow import utc_offsets  # Arrow is slow to import

    return utc_offsets(seconds, zone)


def is_named(zone: str) -> bool:
    """An offset such as +01:00 does not tell of summer time."""
    return zone[0] not in "+-"


def has_zone(text: str) -> bool:
    """Of text that `iso_seconds` reads."""
    return _iso_time(text.strip()).tzinfo is not None


def _iso_time(text: str) -> datetime:
    while re.fullmatch(r"\d{4}(-\d\d)?", text):
        text += "-01"
    return datetime.fromisoformat(text)


def iso_seconds(text: str) -> float:
    """The seconds since 1970 of an ISO date or time, or of the start of a year or a month.

    A time with no zone is in UTC. Any other text is a ValueError.
    """
    moment = _iso_time(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def date_part(seconds: Array, part: str) -> Array:
    days = np.floor(np.nan_to_num(seconds, posinf=0, neginf=0) / DAY).astype(np.int64)
    if part == "hour":
        values = seconds % DAY // 3600
    elif part == "weekday":
        values = (days + 3) % 7 + 1  # 1970 began on a Thursday
    else:
        months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
        years, month = np.divmod(months, 12)
        values = {"year": 1970 + years, "quarter": month // 3 + 1, "month": month + 1}[part]
    return np.where(np.isfinite(seconds), values, np.nan)
