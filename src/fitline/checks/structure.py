"""Is there anything in the table, used or not, that ties rows together: a group, or time?

Nothing here depends on the order of the rows. A large table is judged by its first rows.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fitline.checks.finding import ALARM
from fitline.checks.subject import Subject
from fitline.core.arrays import Array
from fitline.formula.expressions import names_behind
from fitline.passes.other_columns import HEAD_ROWS, head, other_columns
from fitline.passes.regression import Regression, ResidualBlock
from fitline.stats.distributions import f_upper, normal_lower
from fitline.tables.block import Block, Field, Labels, is_missing

FEW_LEVELS = 10  # with fewer, a grouping is a predictor: it has too few levels for cluster errors
_SHARE_THAT_MATTERS = 0.2  # of the residual variance, between a few levels
_DESIGN_EFFECT_THAT_MATTERS = 1.4  # the variance of a mean, against that of independent rows
_CORRELATION_THAT_MATTERS = 0.3  # of a unit's neighbours in time
_SEASONS = (4, 5, 7, 12, 24, 52)
_TIME_NAME = re.compile(
    r"(^|[^a-z])(t|yr|time|year|date|day|week|month|quarter|hour|minute|second|period|trend|wave)"
    r"s?($|[^a-z])"
)
_ID_NAME = re.compile(r"id$|^id|code|(^|[^a-z])n(r|o|um|umber)$")


class Grouping(NamedTuple):
    """`correlation` is that of two rows of a level, or with a `time` of neighbours in it."""

    column: str
    codes: Array
    levels: int
    correlation: float
    p: float
    gain: float  # in twice the log-likelihood
    time: str = ""


def first_residuals(
    regression: Regression, select: Callable[[Block], list[Block]] = lambda block: [block]
) -> tuple[list[Block], Array]:
    """The first `HEAD_ROWS` of the rows that are selected, and their weighted residuals."""
    blocks = regression.dataset.reduce(
        lambda block: _up_to_head(select(block)), lambda a, b: _up_to_head(a + b)
    )
    solution, residuals = regression.solution, [np.empty(0)]
    for block in blocks:
        rows = regression.rows_of(block, solution.needs_extended_precision)
        residuals.append(ResidualBlock(block, rows, solution).weighted_residuals)
    return blocks, np.concatenate(residuals)


def _up_to_head(blocks: list[Block]) -> list[Block]:
    kept, room = [], HEAD_ROWS
    for block in blocks:
        if room > 0:
            kept.append(block if block.size <= room else block.take(slice(room)))
        room -= block.size
    return kept


class Structure:
    def __init__(self, subject: Subject) -> None:
        assert subject.frame is not None
        self.spec, self.regression = subject.regression.design.spec, subject.regression
        self.others = other_columns(subject.frame)

    @cached_property
    def _head(self) -> tuple[Block, Array] | None:
        """The rows with all their columns, and standardised residuals that no few can dominate."""
        if self.regression.dataset.is_subset and not self.others:
            # A group or a sample has few of the table's first rows, and no other columns to match.
            blocks, e = first_residuals(self.regression)
        else:
            blocks, e = first_residuals(self.regression, head)
        if len(e) < 4:
            return None
        block = Block.joined(blocks)
        rows = block.row_numbers()
        others = {key: own[rows] for key, own in self.others.items() if len(own) > rows.max()}
        e = np.clip((e - e.mean()) / (e.std() or 1.0), -3, 3)
        return Block.of_columns(block.columns | others), e - e.mean()

    def _columns(self) -> Iterator[tuple[Field, Any]]:
        derived = {own.name for own in self.spec.parts.derived}
        taken = {*names_behind(self.spec.response), self.spec.roles.get("weights"), *derived}
        if self._head is None:
            return
        for field, values in self._head[0].columns.items():
            if field.name not in taken and not is_missing(values).any():
                yield field, values

    @cached_property
    def _times(self) -> list[tuple[Field, Array]]:
        """Dates; numbers called after time; and evenly spaced predictors, years or fractions."""
        found = []
        for field, values in self._columns():
            has_time_name = _TIME_NAME.search(field.name.lower())
            if field.kind == "category":
                if not has_time_name or not _are_numbers(values):
                    continue
                values = np.array(values.levels, float)[values.codes]
            if field.kind == "number" and not has_time_name and _is_measurement(values[:50]):
                continue
            distinct = np.unique(values)
            gaps = np.diff(distinct)
            if len(distinct) < 4 or not np.isfinite(distinct).all():
                continue
            is_even = gaps.max() < 1.1 * gaps.min()
            is_year = is_even and distinct[0] >= 1600 and distinct[-1] <= 2200
            is_named = has_time_name and np.median(gaps) < 1.1 * gaps.min()
            is_used = is_even and len(distinct) >= 30 and field in self.spec.number_fields
            if field.kind in ("days", "seconds") or is_year or is_named or is_used:
                found.append((field, values))
        return found

    def time(self) -> tuple[Field, Array] | None:
        """A column that makes the rows one series, and the residuals in its order."""
        for field, values in sorted(self._times, key=lambda pair: pair[0].kind == "number"):
            assert self._head is not None
            if len(np.unique(values)) == len(values):
                return field, self._head[1][np.argsort(values)]
        return None

    def _keys(self) -> Iterator[tuple[Field, Array, Array]]:
        """The columns that could name groups, with each row's level and each level's size."""
        measured = {name for own in self.spec.arguments.values() for name in names_behind(own)}
        for field, values in self._columns():
            if field.name in measured or field.name == self.spec.roles.get("order"):
                continue
            if field.kind == "number" and (values != np.rint(values)).any():
                continue
            levels, codes, sizes = np.unique(
                _as_numbers(values), return_inverse=True, return_counts=True
            )
            if not 2 <= len(levels) <= 0.6 * len(codes):
                continue
            if field.kind == "number" and not _could_be_ids(field.name, levels, sizes):
                continue
            if not self._follows_response(codes, len(levels)):
                yield field, codes, sizes

    def _follows_response(self, codes: Array, levels: int) -> bool:
        """As "low" does the weight at birth: the levels are ranges of it, or tell it exactly."""
        assert self._head is not None
        y = self.spec.response_values(self._head[0])
        changes = np.count_nonzero(np.diff(codes[np.lexsort((codes, y))]))
        return bool(changes < 1.2 * levels)

    def groupings(self) -> list[Grouping]:
        """Those that are clear and large, the one that explains most first."""
        has_keys = self.others or self.spec.categories or self.spec.keys
        if not has_keys or self._head is None:
            return []
        keys, e, found = list(self._keys()), self._head[1], list[Grouping]()
        for field, codes, sizes in keys:
            own = _by_level(field, codes, sizes, e)
            if own is None and len(sizes) >= FEW_LEVELS - 2:
                in_time = (_in_time(field, codes, sizes, e, *time) for time in self._times[:4])
                own = next(filter(None, in_time), None)
            if own is not None and own.p * len(keys) < ALARM:
                found.append(own)
        return sorted(found, key=lambda own: (-round(own.gain, 6), own.column))

    def is_within_clusters(self, grouping: Grouping) -> bool:
        assert self._head is not None
        for column in self.spec.clusters:
            own = _as_numbers(self._head[0][column])
            some = np.empty(grouping.levels)
            some[grouping.codes] = own
            if (some[grouping.codes] == own).all():
                return True
        return False


def _as_numbers(values: Labels | Array) -> Array:
    return values.codes if isinstance(values, Labels) else values


def _is_measurement(first: Array) -> bool:
    """Fractions that do not rise evenly. A few rows show that, and save sorting them all."""
    if (first == np.rint(first)).all():
        return False
    return not np.ptp(np.diff(first)) < np.ptp(first) / 200


def _are_numbers(labels: Labels) -> bool:
    return all(level.isdecimal() for level in labels.levels)


def _could_be_ids(name: str, levels: Array, sizes: Array) -> bool:
    """A measurement has many rows in the middle and few at the ends. A few values are a scale."""
    if len(levels) < FEW_LEVELS:
        return False
    is_run = np.ptp(levels) < 1.25 * len(levels) and len(levels) >= 100
    return bool(sizes.std() < 0.5 * sizes.mean() or is_run or _ID_NAME.search(name.lower()))


def _by_level(field: Field, codes: Array, sizes: Array, e: Array) -> Grouping | None:
    """One-way analysis of variance. A trend in a number is a missing predictor, and comes off."""
    n, levels, means = len(e), len(sizes), np.bincount(codes, e) / sizes
    within, df = e @ e - sizes @ means**2, levels - 1
    if field.kind != "category" and levels > 3:  # a parabola would leave nothing of three dates
        powers, roots = np.vander(np.linspace(-1, 1, levels), 3), np.sqrt(sizes)
        means = means - powers @ np.linalg.lstsq(powers * roots[:, None], means * roots)[0]
        df -= 2
    if within <= 1e-9 * (e @ e):
        return None
    f = (sizes @ means**2 / df) / (within / (n - levels))
    ratio = max(f - 1, 0.0) / ((n - sizes @ sizes / n) / (levels - 1))  # of the two variances
    correlation, inflations = ratio / (1 + ratio), 1 + sizes * ratio
    if levels < FEW_LEVELS:
        matters = sizes @ means**2 >= _SHARE_THAT_MATTERS * (e @ e)
    else:
        design_effect = 1 + (sizes @ sizes / n - 1) * correlation
        matters = design_effect >= _DESIGN_EFFECT_THAT_MATTERS and correlation >= 0.03
    if not matters:
        return None
    left = within + (sizes / inflations) @ means**2
    gain = n * np.log((within + sizes @ means**2) / left) - np.log(inflations).sum()
    return Grouping(field.name, codes, levels, correlation, float(f_upper(f, df, n - levels)), gain)


def _in_time(
    field: Field, codes: Array, sizes: Array, e: Array, time: Field, times: Array
) -> Grouping | None:
    """For a panel whose units have levels of their own, and yet drift."""
    order = np.lexsort((times, codes))
    follows = np.diff(codes[order]) == 0
    if time.name == field.name or not np.diff(times[order])[follows].all():
        return None
    a, b = e[order][:-1][follows], e[order][1:][follows]
    correlation = 2 * (a @ b) / (a @ a + b @ b + 1e-300)
    if correlation < _CORRELATION_THAT_MATTERS:
        return None
    p = float(normal_lower(-(a @ b) / np.linalg.norm(a * b)))
    gain = -len(a) * np.log(1 - min(correlation, 0.999) ** 2)
    return Grouping(field.name, codes, len(sizes), correlation, p, gain, time.name)


def correlation_at(series: Array, lag: int) -> float:
    return float(series[lag:] @ series[:-lag] / (series @ series + 1e-300))


def season_of(series: Array) -> tuple[int, float] | None:
    """The shortest usual season after which the residuals come back, and their correlation."""
    found = []
    for lag in (lag for lag in _SEASONS if 3 * lag <= len(series)):
        own = correlation_at(series, lag)
        before, half, after = (correlation_at(series, k) for k in (lag - 1, lag // 2, lag + 1))
        is_peak = own > max(before, after) and own - min(before, half) > 0.25
        if is_peak and own > max(0.25, 3.5 / len(series) ** 0.5):
            found.append((lag, own))
    best = max((own for _, own in found), default=0.0)
    return next((pair for pair in found if pair[1] > 0.8 * best), None)
