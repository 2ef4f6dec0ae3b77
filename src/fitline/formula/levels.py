"""Put the levels of a category in order, and refuse columns that make poor categories."""

import unicodedata
from collections.abc import Mapping, Sequence

from fitline.errors import DataError, listed, quoted, shell_word, suggestion
from fitline.tables.block import places_of
from fitline.tables.names import formula_name, twin_key
from fitline.tables.parse.evidence import decimals_of
from fitline.tables.reading import how_to_set


def sorted_levels(levels: Sequence[str], declared: Sequence[str] | None = None) -> list[str]:
    """In the declared order if there is one; else by value if all are numbers; else as text."""
    try:
        ordered = sorted(sorted(levels), key=float)
    except ValueError:
        ordered = sorted(levels)
    places = places_of(declared or ())
    return sorted(ordered, key=lambda level: places.get(level, len(places)))


def base_level(levels: Sequence[str], asked: str | None, column: str) -> str:
    if asked is None:
        return levels[0]
    asked = asked if asked in levels else unicodedata.normalize("NFC", asked)
    if asked not in levels and asked.upper() in ("TRUE", "FALSE"):
        asked = asked.upper()
    if asked not in levels:
        raise DataError(
            f"The base level {quoted(asked)} is not among the usable rows of {quoted(column)}."
            f"{suggestion(asked, levels)} The levels are {listed(levels)}."
        )
    return asked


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
