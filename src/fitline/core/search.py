"""One-dimensional searches. Importing SciPy's would cost more than running these."""

from collections.abc import Callable

import numpy as np

from fitline.core.arrays import Array


def minimise(values_at: Callable[[Array], Array], low: float, high: float, rounds: int) -> float:
    """The minimum of a smooth function, from ever finer grids and a last parabola."""
    for _ in range(rounds):
        grid = np.linspace(low, high, 17)
        values = values_at(grid)
        best = int(np.clip(np.nanargmin(values), 1, len(grid) - 2))
        low, high = grid[best - 1], grid[best + 1]
    left, middle, right = values[best - 1 : best + 2]
    if not middle <= min(left, right) or left + right == 2 * middle:
        return float(grid[np.nanargmin(values)])
    return float(grid[best] + (high - low) / 4 * (left - right) / (left - 2 * middle + right))


def bisect(function: Callable[[float], float], low: float, high: float, rounds: int = 80) -> float:
    """A point between `low` and `high` at which the function changes sign."""
    starts_positive = function(low) > 0
    for _ in range(rounds):
        middle = (low + high) / 2
        if middle in (low, high):
            break
        low, high = (middle, high) if (function(middle) > 0) == starts_positive else (low, middle)
    return (low + high) / 2
