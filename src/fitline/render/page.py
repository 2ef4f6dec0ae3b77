"""The report: one HTML page that needs no other file. The template escapes all text."""

import base64
from collections.abc import Sequence
from functools import cache

import jinja2

from fitline.checks.finding import FindingsByName
from fitline.render import findings as words
from fitline.render.chart import Chart
from fitline.render.description import Description
from fitline.tables.display import printable
from fitline.tables.result import table_cells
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
    environment.globals.update(words=words, table_cells=table_cells, version=__version__)
    return environment


def page(
    description: Description,
    findings: FindingsByName | None,
    charts: Sequence[Chart],
    spell: words.Spelling = words.as_call,
) -> str:
    from fitline.render.figures import png_of

    pictures = [(chart, base64.b64encode(png_of(chart)).decode()) for chart in charts]
    template = _templates().get_template("page.html")
    return template.render(model=description, findings=findings, pictures=pictures, spell=spell)


def notebook_view(model: Description | None = None, findings: FindingsByName | None = None) -> str:
    """A model's description or its findings, as a fragment."""
    template = _templates().get_template("notebook.html")
    return template.render(model=model, findings=findings, spell=words.as_call)
