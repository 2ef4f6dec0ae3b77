"""How far each row is from the fit, and how hard it pulls on it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fitline.core.arrays import Array, scatter
from fitline.passes.regression import Regression, ResidualBlock
from fitline.stats.shapiro import MOST_VALUES

Columns = dict[str, Array]
EXTREMES = 200  # rows that an overview keeps by each measure


def influence_columns(
    part: ResidualBlock, rss: float, df_resid: int, scale: float | None, extra_df: int
) -> Columns:
    """As in R. A row of leverage 1 has no residual to judge, and gets NaN.

    No outlier inflates a robust `scale`, so there is nothing to leave a row out of. `extra_df`
    is that of the `Regression`.
    """
    hat, residuals = part.hat, part.weighted_residuals
    with np.errstate(divide="ignore", invalid="ignore"):
        slack = np.where(hat < 1, 1 - hat, np.nan)
        rstandard = rstudent = residuals / (scale or np.sqrt(np.divide(rss, df_resid))) / slack**0.5
        if scale is None:
            left_out = np.maximum(df_resid - rstandard**2, 0.0) / (df_resid - 1 or np.nan)
            rstudent = rstandard / np.sqrt(left_out)

        return {
            "row": part.block.row_numbers(),
            "fitted": part.fitted,
            "residual": part.residuals,
            "hat": hat,
            "rstandard": rstandard,
            "rstudent": rstudent,
            "cooks_d": rstandard**2 * hat / (slack * (part.solution.rank + extra_df)),
            "dffits": rstudent * np.sqrt(hat / slack),
        }


def joined(*parts: Columns) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def taken(columns: Columns, index: Array) -> Columns:
    return {name: values[index] for name, values in columns.items()}


def in_sample(rows: Array, count: int) -> Array:
    """Which row numbers are sampled: all of a small table, or an even scatter of a large one."""
    if count <= MOST_VALUES:
        return np.ones(len(rows), bool)
    return scatter(rows) < 0.98 * MOST_VALUES / count


def extremity(columns: Columns) -> list[Array]:
    """Three measures of how far each row stands out. NaN counts as zero."""
    return [np.fmax(np.abs(columns[name]), 0.0) for name in ("rstandard", "hat", "cooks_d")]


def _extremes(columns: Columns) -> Columns:
    if len(columns["row"]) <= EXTREMES:
        return columns
    largest = [np.argpartition(size, -EXTREMES)[-EXTREMES:] for size in extremity(columns)]
    return taken(columns, np.unique(largest))


@dataclass(frozen=True)
class Overview:
    """One pass's worth of influence: a `sample` of the rows and the `extremes`.

    `powers` are the sums of the first to fourth powers of the weighted residuals, in units of
    their root mean square.
    """

    sample: Columns
    extremes: Columns
    powers: Array
    fitted_range: tuple[float, float]

    @staticmethod
    def of(
        regression: Regression, own: Callable[[ResidualBlock], Columns] | None = None
    ) -> Overview:
        rss, df_resid, count = regression.rss, regression.df_resid, regression.count
        scale, extra_df = regression.scale, regression.extra_df

        def of_part(part: ResidualBlock) -> Overview:
            scaled = part.weighted_residuals / ((rss / count) ** 0.5 or 1.0)
            columns = own(part) if own else influence_columns(part, rss, df_resid, scale, extra_df)
            columns["scaled"] = scaled
            squares = scaled**2
            powers = np.array([scaled.sum(), squares.sum(), squares @ scaled, squares @ squares])
            sample = taken(columns, np.flatnonzero(in_sample(columns["row"], count)))
            fitted_range = part.fitted.min(), part.fitted.max()
            return Overview(sample, _extremes(columns), powers, fitted_range)

        return regression.reduce(of_part)

    def __add__(self, other: Overview) -> Overview:
        ends = (*self.fitted_range, *other.fitted_range)
        extremes = _extremes(joined(self.extremes, other.extremes))
        sample = joined(self.sample, other.sample)
        return Overview(sample, extremes, self.powers + other.powers, (min(ends), max(ends)))
