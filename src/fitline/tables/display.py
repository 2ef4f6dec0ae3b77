"""Numbers and users' text, made fit for a terminal."""

import math
import unicodedata
from collections.abc import Sequence

_DIGITS = {"t": 4, "z": 4, "chi2": 5, "f": 4, "edf": 3, "p": 3}


def printable(text: object) -> str:
    """The text with control characters spelled out, so that a terminal obeys none of them."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def number_text(value: float, digits: int = 6) -> str:
    return "-" if math.isnan(value) else f"{value + 0.0:.{digits}g}"


def p_text(value: float) -> str:
    """`p = 0.03`."""
    return "p < 1e-300" if value < 1e-300 else f"p = {value:.2g}"


def cell_text(value: object, column: str = "") -> str:
    if isinstance(value, float):
        if column == "p" and value < 1e-300:
            return "<1e-300"
        return number_text(value, _DIGITS.get(column, 6))
    return "" if value is None else printable(value)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def aligned(rows: Sequence[Sequence[str]], right: Sequence[bool]) -> str:
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def padded(cell: str, width: int, to_right: bool) -> str:
        gap = " " * (width - _width(cell))
        return gap + cell if to_right else cell + gap

    return "\n".join("  ".join(map(padded, row, widths, right)).rstrip() for row in rows)
