"""Numbers as people write them: 1,234.5 and 1.234,5; $12; 45%; (300) for a loss."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₪₫฿¢])"
_NUMBER = re.compile(
    rf"""(?P<open>\()? (?P<sign>[-+]?) \s? (?P<before>{_CURRENCY})? \s? (?P<late_sign>-?)
    (?P<digits>[0-9][0-9.,'’\s]*?|[.,][0-9]+) (?P<exponent>[eE][-+]?[0-9]+)?
    \s? (?P<after>%|{_CURRENCY})? (?(open)\))""",
    re.VERBOSE,
)
_GROUPED = r"[1-9][0-9]{{0,2}}(?:(?:[{0}][0-9]{{3}})+|(?:[{0}][0-9]{{2}})+[{0}][0-9]{{3}})"
_DIGITS = {
    mark: re.compile(rf"(?P<whole>[0-9]*|{_GROUPED.format(groups)})(?:[{mark}](?P<part>[0-9]*))?")
    for mark, groups in ((".", r",'’\s"), (",", r".'’\s"))
}
_PLAIN = re.compile(r"-?(?:[1-9][0-9]{0,2}\.[0-9]{3}|[0-9]+(?P<part>\.[0-9]+)?)")
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
_LONGEST = 400


class WrittenNumber(NamedTuple):
    """A cell's value under each decimal mark (None where it has none), and its unit sign."""

    with_point: float | None
    with_comma: float | None
    unit: str


def read_number(cell: str) -> WrittenNumber | None:
    if plain := _PLAIN.fullmatch(cell):  # the usual case, which is worth a short cut
        with_comma = None if plain["part"] else float(cell.replace(".", ""))
        return WrittenNumber(float(cell), with_comma, "")
    if _INFINITY.fullmatch(cell):
        return WrittenNumber(float(cell), float(cell), "")
    match = _NUMBER.fullmatch(cell.replace("−", "-")) if len(cell) < _LONGEST else None
    if match is None:
        return None
    signs = [match["open"], match["sign"], match["late_sign"]]
    if sum(map(bool, signs)) > 1 or (match["before"] and match["after"]):
        return None
    sign = "-" if any(signs) and match["sign"] != "+" else ""
    unit = match["before"] or match["after"] or ""

    def under(mark: str) -> float | None:
        digits = _DIGITS[mark].fullmatch(match["digits"])
        if digits is None:
            return None
        whole = re.sub(r"\D", "", digits["whole"])
        return float(f"{sign}{whole or 0}.{digits['part'] or 0}{match['exponent'] or ''}")

    written = WrittenNumber(under("."), under(","), unit)
    return None if written.with_point is None and written.with_comma is None else written


def decimal_mark(numbers: Iterable[WrittenNumber]) -> str | None:
    """The mark that most cells need, or None if none of them tells."""
    points = commas = 0
    for number in numbers:
        points += number.with_comma is None
        commas += number.with_point is None
    return None if points == commas == 0 else "." if points >= commas else ","


def number_label(value: float) -> str:
    """A number as the name of a level: 5 and 5.0 are both "5"."""
    return str(int(value)) if value == value // 1 and abs(value) < 1e16 else repr(value)


def label(value: object) -> str:
    """The name of the level that a value of any type stands for."""
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    if isinstance(value, float):
        return number_label(float(value)) if value == value else ""
    if value is None or type(value).__name__ in ("NAType", "NaTType"):  # pandas has its own
        return ""
    return str(value).removesuffix(" 00:00:00")


def level_label(value: object) -> str:
    """The same, as the parser spells it."""
    return unicodedata.normalize("NFC", label(value).strip())
