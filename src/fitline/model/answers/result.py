"""A table of answers, which can draw itself."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.tables.display import cell_text
from fitline.tables.result import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fitline.tables.write.atomic import PathLike

_MOST_PANELS, _MOST_BARS = 12, 40
_BAR_COLUMNS = "ci_low", "ci_high", "estimate"


class Answers(Table):
    """A result table with estimate, se, ci_low, ci_high and note, and p where there is a test."""

    def __init__(self, columns: Mapping[str, Any], title: str, by: Sequence[str]) -> None:
        super().__init__(columns)
        self._title, self._by = title, list(by)

    def plot(self, path: PathLike | None = None) -> Figure:
        """Each estimate with its 95% interval, in one panel for each value of `by`."""
        from fitline.model.drawing import draw
        from fitline.render.chart import Bars, Chart, Layer, Rule

        names = self.columns[len(self._by) : self.columns.index("estimate")]
        by, title = self._by, self._title
        if by and len({tuple(row[name] for name in names) for row in self}) == 1:
            title = f"{title}: {cell_text(self[names[0]][0])}" if "contrast" in self else title
            names, by = by[-1:], by[:-1]  # one bar to a panel would show nothing
        panels: dict[str, list[dict[str, Any]]] = {}
        for row in self:
            panels.setdefault(", ".join(f"{n} = {cell_text(row[n])}" for n in by), []).append(row)
        ends = np.array([self[name] for name in _BAR_COLUMNS])
        span = (np.nanmin(ends), np.nanmax(ends)) if np.isfinite(ends).any() else (0.0, 1.0)
        charts = []
        for where, rows in list(panels.items())[:_MOST_PANELS]:
            x_label = ", ".join(names)
            if len(rows) > _MOST_BARS:
                x_label = f"First {_MOST_BARS} of {len(rows):,}: {x_label}"
            rows = rows[:_MOST_BARS]
            low, high, middle = (np.array([row[name] for row in rows]) for name in _BAR_COLUMNS)
            layers: list[Layer] = [Bars(np.arange(len(rows)), low, high, middle)]
            if "p" in self:
                layers.append(Rule(0.0))
            ticks = [", ".join(cell_text(row[name]) for name in names) for row in rows]
            words = where or title, x_label, self._title
            charts.append(Chart("answers", *words, layers, x_ticks=ticks, y_span=span))
        is_cut = len(panels) > _MOST_PANELS
        heading = f"The first {_MOST_PANELS} of {len(panels):,} panels" if is_cut else ""
        return draw(charts, path, heading)
