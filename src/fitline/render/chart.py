"""Charts as plain data. `figures` draws them."""

from collections.abc import Sequence
from dataclasses import dataclass

from fitline.core.arrays import Array


@dataclass(frozen=True)
class Points:
    x: Array
    y: Array
    accent: bool = False
    solid: bool = False
    faint: bool = False
    series: int | None = None
    label: str = ""


@dataclass(frozen=True)
class Line:
    x: Array
    y: Array
    accent: bool = False
    dashed: bool = False
    marked: bool = False
    series: int | None = None
    label: str = ""


@dataclass(frozen=True)
class Band:
    x: Array
    low: Array
    high: Array
    series: int | None = None


@dataclass(frozen=True)
class Bars:
    """Upright strokes from `low` to `high`, with a dot at `middle`."""

    x: Array
    low: Array
    high: Array
    middle: Array | None = None
    series: int | None = None
    label: str = ""


@dataclass(frozen=True)
class Rule:
    at: float
    upright: bool = False


@dataclass(frozen=True)
class Labelled:
    x: Array
    y: Array
    texts: Sequence[str]


@dataclass(frozen=True)
class Regions:
    """`series[i, j]` is the colour at (x[j], y[i])."""

    x: Array
    y: Array
    series: Array


@dataclass(frozen=True)
class Counts:
    """A square table of counts, shaded by each row's shares."""

    counts: Array
    names: Sequence[str]


Layer = Points | Line | Band | Bars | Rule | Labelled | Regions | Counts


@dataclass(frozen=True)
class Chart:
    """`key` picks the chart in `plot(key)`; `reading` says how to read it.

    `x_seconds` makes x a time, in that many seconds to the unit. `y_span` is the least that the
    y axis spans. `x_span` fixes the ends of the x axis.
    """

    key: str
    title: str
    x_label: str
    y_label: str
    layers: Sequence[Layer]
    reading: str = ""
    x_ticks: Sequence[str] | None = None
    x_seconds: float | None = None
    whole_x: bool = False
    log_x: bool = False
    y_span: tuple[float, float] | None = None
    x_span: tuple[float, float] | None = None
    legend_title: str = ""
