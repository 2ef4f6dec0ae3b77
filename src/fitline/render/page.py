"""The report: one HTML page that needs no other file. The template escapes all text."""

import base64
import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import jinja2

from fitline.checks.finding import FindingsByName
from fitline.render import findings as words
from fitline.render.chart import Chart
from fitline.render.description import Description, GroupVerdicts
from fitline.render.text import rounded_text, share_text
from fitline.tables.display import cell_text, printable
from fitline.tables.result import Table
from fitline.version import __version__

_TABLE_ROWS = 500
_COUNTS = ("n", "df", "df_resid", "rank")
_SHARES = ("r2", "R2", "adjusted R2", "within R2")


class _Cell(NamedTuple):
    """`exact` has all the digits of a number, and is empty for anything else."""

    text: str
    exact: str = ""


def _cell(value: Any, name: str, error: float = math.nan) -> _Cell:
    """Rounded for reading, as suits the column or statistic of that name."""
    if not isinstance(value, float) or not math.isfinite(value):
        return _Cell(cell_text(value))
    if name == "p":
        text = "<0.0001" if value < 1e-4 else rounded_text(value)
    elif name in _SHARES:
        text = share_text(value)
    elif name in _COUNTS and value.is_integer():
        text = f"{value:,.0f}"
    else:
        text = rounded_text(value, error)
    return _Cell(text, repr(float(value)))


def _error_of(name: str, row: dict[str, Any]) -> float:
    """Roughly, so that a narrow interval is not rounded to 1.01 to 1.01."""
    if "ratio" in name and "ratio_low" in row:
        return (row["ratio_high"] - row["ratio_low"]) / 4
    return row.get("se", math.nan) if name in ("estimate", "ci_low", "ci_high") else math.nan


def _rows(table: Table) -> list[list[_Cell]]:
    shown = table.take(slice(_TABLE_ROWS))
    return [
        [_cell(value, name, _error_of(name, row)) for name, value in row.items()] for row in shown
    ]


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fitline.render"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if hasattr(value, "__html__") else printable(value),
    )
    environment.globals.update(words=words, cell=_cell, rows_of=_rows, version=__version__)
    return environment


def page(
    description: Description,
    findings: FindingsByName | GroupVerdicts | None,
    charts: Sequence[Chart],
    spell: words.Spelling = words.as_call,
) -> str:
    from fitline.render.figures import png_of

    pictures = [(chart, base64.b64encode(png_of(chart)).decode()) for chart in charts]
    template = _templates().get_template("page.html")
    groups = findings if isinstance(findings, GroupVerdicts) else None
    return template.render(
        model=description,
        findings=None if groups else findings,
        groups=groups,
        pictures=pictures,
        spell=spell,
    )


def notebook_view(model: Description | None = None, findings: FindingsByName | None = None) -> str:
    """A model's description or its findings, as a fragment."""
    template = _templates().get_template("notebook.html")
    return template.render(model=model, findings=findings, spell=words.as_call)
