"""Charts as matplotlib figures and as images."""

import io
import sys
import warnings
from collections.abc import Sequence

from matplotlib.figure import Figure

from fitline.render.chart import Chart
from fitline.render.drawing import draw

_PANEL = 4.4, 3.3  # inches


def figure_of(charts: Sequence[Chart]) -> Figure:
    columns = min(len(charts), 2 if len(charts) == 4 else 3)
    rows = -(-len(charts) // columns)
    # Where pyplot is in use the figure joins it, so that plt.show() shows it.
    make = (
        sys.modules["matplotlib.pyplot"].figure if "matplotlib.pyplot" in sys.modules else _Figure
    )
    figure = make(figsize=(_PANEL[0] * columns, _PANEL[1] * rows), layout="constrained")
    for place, chart in enumerate(charts, 1):
        draw(figure.add_subplot(rows, columns, place), chart)
    return figure


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        return _encoded(self, "png", 100)


def _encoded(figure: Figure, kind: str, dpi: int) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():  # the page's text has the name in full
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format=kind, dpi=dpi)
    return buffer.getvalue()


def image_of(figure: Figure, kind: str) -> bytes:
    return _encoded(figure, kind, 130)


def png_of(chart: Chart) -> bytes:
    figure = Figure(figsize=_PANEL, layout="constrained")
    draw(figure.add_subplot(), chart)
    return _encoded(figure, "png", 170)
