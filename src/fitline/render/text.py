"""Lay out results for a terminal. Users' text passes through `printable`."""

import textwrap

from fitline.render.description import Description
from fitline.tables.display import aligned, printable
from fitline.tables.result import table_cells

WIDTH = 100
_TABLE_ROWS = 200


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
    for name, value in description.facts.items():
        fact = printable(f"{name} {value}")
        if len(lines[-1]) + len(fact) > WIDTH:
            lines.append("")
        lines[-1] += fact + "   "
    return "\n".join(line.rstrip() for line in lines)
