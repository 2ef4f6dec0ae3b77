"""Lay out results for a terminal. Users' text passes through `printable`."""

import math
import textwrap

import numpy as np

from fitline.render.description import Description
from fitline.tables.block import Kind
from fitline.tables.display import aligned, number_text, printable
from fitline.tables.result import table_cells

WIDTH = 100
SECONDS_IN = {"days": 86_400.0, "seconds": 1.0}
_TABLE_ROWS, _FURTHEST_TIME = 200, 1e15


def wrapped(text: str, first: str = "", rest: str = "  ") -> str:
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_on_hyphens=False,
        break_long_words=False,
    )


def _equation(text: str) -> str:
    """Break lines only between terms."""
    lines = [""]
    for term in printable(text).replace(" + ", "\n + ").replace(" - ", "\n - ").split("\n"):
        if lines[-1] and len(lines[-1]) + len(term) > WIDTH:
            lines.append("   ")
        lines[-1] += term
    return "\n".join(lines)


def description_text(description: Description) -> str:
    sections = [
        "\n".join((wrapped(description.title), wrapped(description.method))),
        "\n".join(filter(None, (_equation(description.equation), *map(wrapped, description.lead)))),
    ]
    for title, table in description.tables.items():
        text = aligned(*table_cells(table, _TABLE_ROWS))
        sections.append(f"{printable(title)}\n{text}" if len(description.tables) > 1 else text)
    sections += [_facts(description), "\n".join(map(wrapped, description.notes))]
    return "\n\n".join(filter(None, sections))


def _facts(description: Description) -> str:
    lines = [""]
    for name, (value, rest, digits) in description.facts.items():
        fact = printable(f"{name} {number_text(value, digits)}{rest}")
        if len(lines[-1]) + len(fact) > WIDTH:
            lines.append("")
        lines[-1] += fact + "   "
    return "\n".join(line.rstrip() for line in lines)


def value_text(value: float, kind: Kind, digits: int = 10) -> str:
    """A value of a column. Dates and times are counted from 1970, and are written as such."""
    unit = SECONDS_IN.get(kind)
    if unit is None or not abs(value * unit) < _FURTHEST_TIME:
        return number_text(value, digits)
    moment = np.datetime64(round(value * unit), "s")
    return str(moment.astype("datetime64[D]") if kind == "days" else moment).replace("T", " ")


def rounded_text(value: float, error: float = math.nan) -> str:
    """Three significant digits, but every digit before the point, as in 12,346.

    A value with a small `error` keeps the digits down to the first of that.
    """
    if value == 0 or not math.isfinite(value):
        return number_text(value)
    size = math.floor(math.log10(abs(value)))
    # An error below this is the rounding of a perfect fit.
    is_real = 1e-10 * abs(value) < error < math.inf
    digits = max(3, 1 + size - math.floor(math.log10(error))) if is_real else 3
    if 99.95 <= abs(value) < 1e12:
        return f"{value:,.{max(digits - 1 - size, 0)}f}"
    return f"{value:#.{digits}g}"


def share_text(value: float) -> str:
    """Two decimals, or as many as tell an R2 from 1."""
    decimals = 1 - math.floor(math.log10(1 - value)) if 0.99 < value < 1 - 1e-9 else 2
    return f"{round(value, decimals) + 0.0:.{decimals}f}"
