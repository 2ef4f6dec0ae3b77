"""The report: one HTML page that needs no other file. The template escapes all text."""

import base64
from collections.abc import Sequence
from functools import cache
from typing import Any

import jinja2

from fitline.checks.finding import FindingsByName
from fitline.render import findings as words
from fitline.render.chart import Chart
from fitline.render.description import Description
from fitline.tables.display import printable
from fitline.version import __version__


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
    environment.globals.update(words=words, version=__version__)
    return environment


def page(
    description: Description,
    findings: FindingsByName | None,
    charts: Sequence[Chart],
    spell: words.Spelling = words.as_call,
) -> str:
    from fitline.render.figures import png_of

    pictures = [(chart, base64.b64encode(png_of(chart)).decode()) for chart in charts]
    return (
        _templates()
        .get_template("page.html")
        .render(model=description, findings=findings, pictures=pictures, spell=spell)
    )


def notebook_view(**content: Any) -> str:
    """A `model` description or `findings`, as a fragment."""
    return (
        _templates()
        .get_template("notebook.html")
        .render({"model": None, "findings": None, "spell": words.as_call} | content)
    )
