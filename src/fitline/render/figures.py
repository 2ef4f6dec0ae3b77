"""Charts as matplotlib figures and as images. Users' text is never read as mathematics."""

import io
import math
import sys
import warnings
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from fitline.core.arrays import Array
from fitline.render.chart import (
    Band,
    Bars,
    Chart,
    Counts,
    Labelled,
    Layer,
    Line,
    Points,
    Regions,
    Rule,
)
from fitline.tables.display import printable

_PANEL = 4.4, 3.3  # inches
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
_BLUE, _ACCENT, _INK, _GREY = "#2b6cb0", "#d9480f", "#1f2933", "#9aa5b1"
_SERIES = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#d55e00",
    "#56b4e9",
    "#7b52ab",
    "#8c6d31",
    "#555555",
    "#a6b800",
)


def figure_of(charts: Sequence[Chart], heading: str = "") -> Figure:
    columns = min(len(charts), 2 if len(charts) == 4 else 3)
    rows = math.ceil(len(charts) / columns)
    # Where pyplot is in use the figure joins it, so that plt.show() shows it.
    pyplot = sys.modules.get("matplotlib.pyplot")
    make = pyplot.figure if pyplot else _Figure
    figure = make(figsize=(_PANEL[0] * columns, _PANEL[1] * rows), layout="constrained")
    for place, chart in enumerate(charts, 1):
        _draw_chart(figure.add_subplot(rows, columns, place), chart)
    if heading:
        figure.suptitle(heading, fontsize=11, color=_INK, **_LITERAL)
    return figure


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        return image_of(self, "png", 100)


def image_of(figure: Figure, kind: str, dpi: int = 130) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():  # the page's text has the name in full
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format=kind, dpi=dpi)
    return buffer.getvalue()


def png_of(chart: Chart) -> bytes:
    figure = Figure(figsize=_PANEL, layout="constrained")
    _draw_chart(figure.add_subplot(), chart)
    return image_of(figure, "png", 170)


def _text(text: str, limit: int = 44) -> str:
    text = printable(text)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _draw_chart(axes: Any, chart: Chart) -> None:
    if chart.log_x:
        axes.set_xscale("log")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=chart.whole_x, steps=[1, 2, 5, 10]))
    artists = [(_draw_layer(axes, layer), getattr(layer, "label", "")) for layer in chart.layers]
    heading = {"loc": "left", "fontsize": 11, "fontweight": "bold", "color": _INK}
    axes.set_title(_text(chart.title), **heading, **_LITERAL)
    axes.set_xlabel(_text(chart.x_label), fontsize=9.5, **_LITERAL)
    axes.set_ylabel(_text(chart.y_label, 36), fontsize=9.5, **_LITERAL)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(_GREY)
    axes.tick_params(labelsize=8.5, color=_GREY)
    if chart.x_ticks is not None:
        _name_ticks(axes, chart.x_ticks)
    if chart.x_span:
        axes.set_xlim(chart.x_span)
    if chart.x_seconds:
        _time_ticks(axes, chart.x_seconds)
    if chart.y_span:
        (low, high), margin = axes.get_ylim(), np.ptp(chart.y_span) / 20
        axes.set_ylim(min(low, chart.y_span[0] - margin), max(high, chart.y_span[1] + margin))
    if named := [(artist, label) for artist, label in artists if label]:
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderaxespad": 0.2}
        style = {"fontsize": 7.5, "frameon": False, "handlelength": 1}
        handles, placeholders = [artist for artist, _ in named], ["."] * len(named)
        legend = axes.legend(handles, placeholders, **beside, **style)
        for text, (_, label) in zip(legend.get_texts(), named, strict=True):
            text.set(text=_text(label, 19), **_LITERAL)
        legend.set_title(_text(chart.legend_title, 16), prop={"size": 8})
        legend.get_title().set(**_LITERAL)


def _name_ticks(axes: Any, names: Sequence[str]) -> None:
    crowded = len(names) * max(map(len, names)) > 40
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axes.set_xticks(range(len(names)), [_text(name, 16) for name in names], **slant, **_LITERAL)
    axes.set_xlim(-0.5, len(names) - 0.5)


def _time_ticks(axes: Any, seconds: float) -> None:
    form = "%Y-%m-%d" if np.ptp(axes.get_xlim()) * seconds > 4 * 86_400 else "%m-%d %H:%M:%S"
    epoch = datetime(1970, 1, 1, tzinfo=UTC)

    def tick_text(x: float, _position: int) -> str:
        elapsed = float(np.clip(x * seconds, -6e10, 2.5e11))  # within the years of a datetime
        return (epoch + timedelta(seconds=elapsed)).strftime(form)

    axes.xaxis.set(major_locator=MaxNLocator(3), major_formatter=FuncFormatter(tick_text))


def _colour(layer: Points | Line | Band | Bars) -> str:
    if layer.series is not None:
        return _SERIES[layer.series % len(_SERIES)]
    if isinstance(layer, Bars):
        return _BLUE if layer.middle is None else _ACCENT
    return _BLUE if isinstance(layer, Band) or not layer.accent else _ACCENT


def _draw_layer(axes: Any, layer: Layer) -> Any:
    """Gives the artist, if the layer can stand in a legend."""
    match layer:
        case Points():
            return _points(axes, layer)
        case Line(x, y):
            solid = {"lw": 1.7, "color": _colour(layer)}
            style = {"ls": "--", "lw": 1, "color": _GREY} if layer.dashed else solid
            return axes.plot(x, y, marker="o" if layer.marked else "", ms=3.5, **style)[0]
        case Band(x, low, high):
            axes.fill_between(x, low, high, color=_colour(layer), alpha=0.15, lw=0)
        case Bars(x, low, high, middle):
            axes.vlines(x, low, high, color=_colour(layer), lw=2.4, zorder=3)
            if middle is not None:
                width = 16 if layer.series is None else 9
                return axes.plot(x, middle, "_", ms=width, mew=2, color=_colour(layer), zorder=4)[0]
        case Rule(at, upright):
            (axes.axvline if upright else axes.axhline)(at, color=_GREY, lw=1, zorder=1)
        case Labelled():
            _labelled(axes, layer)
        case Regions():
            _regions(axes, layer)
        case Counts(counts, names):
            _counts(axes, counts, names)
    return None


def _points(axes: Any, layer: Points) -> Any:
    count = max(len(layer.x), 1)
    size = float(np.clip(16 / count**0.25, 2.2, 5))
    alpha = 0.8 if layer.solid else float(np.clip(9 / count**0.5, 0.3, 0.75))
    if layer.faint:
        alpha /= 2
    style = {"ms": 8, "zorder": 3} if layer.accent else {"ms": size, "alpha": alpha, "zorder": 2}
    return axes.plot(layer.x, layer.y, "o", mew=0, color=_colour(layer), **style)[0]


def _labelled(axes: Any, layer: Labelled) -> None:
    axes.plot(layer.x, layer.y, "o", ms=5, mew=0, color=_ACCENT)
    style = {"textcoords": "offset points", "fontsize": 8, **_LITERAL}
    for x, y, text in zip(layer.x, layer.y, layer.texts, strict=True):
        offset, side = (-5, "right") if x > np.mean(axes.get_xlim()) else (5, "left")
        axes.annotate(_text(text), (x, y), (offset, -2), ha=side, **style)


def _regions(axes: Any, layer: Regions) -> None:
    colours = {"cmap": ListedColormap(_SERIES), "vmin": -0.5, "vmax": len(_SERIES) - 0.5}
    extent = layer.x[0], layer.x[-1], layer.y[0], layer.y[-1]
    grid = {"origin": "lower", "extent": extent, "aspect": "auto", "interpolation": "nearest"}
    axes.imshow(layer.series % len(_SERIES), alpha=0.18, **colours, **grid)


def _counts(axes: Any, counts: Array, names: Sequence[str]) -> None:
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, "Blues", vmin=0, vmax=1, aspect="auto")
    axes.set_yticks(range(len(names)), [_text(name, 16) for name in names], **_LITERAL)
    if len(names) > 12:
        return
    style = {"ha": "center", "va": "center", "fontsize": 9 if len(names) < 7 else 7}
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.55 else _INK
        axes.text(column, row, f"{counts[row, column]:,}", color=colour, **style)
