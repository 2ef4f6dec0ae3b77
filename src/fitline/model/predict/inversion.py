"""Read a calibration curve backwards: the x that gives a measured y."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fitline.core.arrays import Array
from fitline.core.search import bisect
from fitline.errors import DataError, OptionError, listed
from fitline.methods.state import Fit
from fitline.model.predict.linear import Predictor
from fitline.model.predict.screening import range_text
from fitline.render.text import SECONDS_IN, value_text
from fitline.tables.block import Block, Field
from fitline.tables.result import Table

_GRID, _REACH = 2001, 1e4  # the search goes out to so many times the range of x


def invert(fit: Fit, y: Any, interval: str, level: float, weight: float, scale: str) -> Table:
    spec = fit.design.spec
    if len(spec.predictor_fields) != 1 or spec.categories:
        names = listed(field.name for field in spec.predictor_fields) or "none"
        raise OptionError(f"invert needs a model with one numeric predictor; this one has {names}.")
    try:
        readings: Array = np.ma.asarray(y, dtype=float).filled(np.nan).ravel()
    except (TypeError, ValueError):
        raise DataError("invert takes a number or a list of numbers.") from None
    column = spec.predictor_fields[0]
    low, high = fit.design.range_of(column)
    predictor = Predictor(fit, interval, level, scale, forecast=False, weight=weight)

    def bands(x: Array) -> dict[str, Array]:
        return predictor(Block.of_columns({column: x}))

    beyond = (high - low) * np.geomspace(1e-3, _REACH, 400)
    toward_zero = low * np.geomspace(1e-12, 1, 100)  # where log(x) and 1/x change fast
    grid = np.unique(
        np.concatenate((low - beyond, np.linspace(low, high, _GRID), high + beyond, toward_zero))
    )
    curve = bands(grid)
    rows = [
        row
        for value in readings.tolist()
        for row in _solutions(bands, grid, curve, value, column, low, high)
    ]
    table = Table.of_rows(("y", "x", "low", "high", "note"), rows)
    if column.kind not in SECONDS_IN:
        return table
    dates = {
        name: [value_text(x, column.kind) if np.isfinite(x) else None for x in table[name]]
        for name in ("x", "low", "high")
    }
    return Table(table.to_dict() | dates)


def _solutions(
    bands: Callable[[Array], dict[str, Array]],
    grid: Array,
    curve: dict[str, Array],
    y: float,
    column: Field,
    low: float,
    high: float,
) -> Iterator[tuple[Any, ...]]:
    """`curve` is the `bands` on the `grid`, and `low` and `high` are the range of the data."""

    def at(x: float) -> dict[str, float]:
        return {name: values[0] for name, values in bands(np.array([x])).items()}

    def outside(values: Any) -> Any:
        return np.maximum(values["low"] - y, y - values["high"])

    def edge(x: float, others: Array, gaps: Array, unbounded: float) -> float:
        beyond = others[gaps > 0]
        return bisect(lambda v: outside(at(v)), x, beyond[0]) if len(beyond) else unbounded

    above, defined = curve["fit"] > y, np.isfinite(curve["fit"])
    crossings = np.flatnonzero((above[:-1] != above[1:]) & defined[:-1] & defined[1:])
    roots = [bisect(lambda x: at(x)["fit"] - y, grid[i], grid[i + 1]) for i in crossings]
    size = abs(y) + np.ptp(curve["fit"][(grid >= low) & (grid <= high)])
    roots = [x for x in roots if abs(at(x)["fit"] - y) <= 1e-6 * size]  # a pole is no root
    inside = [x for x in roots if low <= x <= high]
    roots = inside or sorted(roots, key=lambda x: max(low - x, x - high))[:1]
    if not roots:
        reason = "missing y" if np.isnan(y) else "the curve does not reach this value"
        yield y, np.nan, np.nan, np.nan, reason
    gaps = outside(curve)
    for x in roots:
        left, right = grid < x, grid > x
        lower = edge(x, grid[left][::-1], gaps[left][::-1], -np.inf)
        upper = edge(x, grid[right], gaps[right], np.inf)
        notes = {
            f"extrapolation: outside {range_text(column, low, high)}": not inside,
            f"one of {len(roots)} solutions": len(roots) > 1,
            "the data put no bound on x": not np.isfinite([lower, upper]).all(),
        }
        yield y, x, lower, upper, "; ".join(note for note, applies in notes.items() if applies)
