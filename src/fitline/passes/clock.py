"""How many steps of time lie between two rows of a series."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from operator import add
from typing import Any

import numpy as np

from fitline.core.arrays import Array
from fitline.formula.specification import Specification
from fitline.passes.dataset import Dataset
from fitline.passes.keys import Numbering, distinct_values
from fitline.passes.local import LocalDataset
from fitline.stats.lagged import Pairs
from fitline.tables.block import Block, Field
from fitline.tables.parse.dates import DAY

MONTH = 365.2425 / 12  # in days. No run of calendar months is more than four days off this pace.
_SPARSEST = 10.0  # steps in a typical gap, beyond which the rows are on no grid worth the name
_JITTER = 0.25  # of a step: rounded decimal years, a holiday, summer time
_WEEK = "1111111"
_CODES = ("yymmdd", "yyyymm", "yyyymmdd")  # of two that both fit, the later is taken


@dataclass(frozen=True)
class Clock:
    """A `step` is so many ticks, and a tick is a unit of the column, unless these say otherwise.

    A `code` reads a number such as 20250131 as a date, and a tick is then a day.
    `weekdays` marks the working days from Monday on, and a tick is then one of those; a day starts
    half a day before `time_of_day`. Steps are `whole` unless the rows are unevenly spaced.
    """

    column: Field
    step: float = 1.0
    whole: bool = True
    code: str = ""
    weekdays: str = ""
    time_of_day: float = 0.0

    @property
    def day(self) -> float | None:
        """The ticks in a day, if the column tells the date."""
        if self.code or self.weekdays:
            return 1.0
        return {"days": 1.0, "seconds": DAY}.get(self.column.kind)

    def days(self, times: Array) -> Array:
        if self.code:
            return _decoded(times, self.code)
        return np.rint((times - self.time_of_day) / (DAY if self.column.kind == "seconds" else 1))

    def ticks(self, times: Array) -> Array:
        if not self.weekdays:
            return self.days(times) if self.code else times
        weeks, day = np.divmod(self.days(times) + 3, 7)  # 1970 began on a Thursday
        before = np.cumsum([0, *map(int, self.weekdays)])
        return weeks * before[-1] + before[np.nan_to_num(day).astype(int)]

    def steps(self, earlier: Array, later: Array) -> Array:
        steps = (self.ticks(later) - self.ticks(earlier)) / self.step
        return np.rint(steps) if self.whole else steps

    def step_text(self) -> str:
        if self.weekdays:
            return "1 working day"
        if self.day is None:
            return f"{self.step:.6g}"
        days = self.step / self.day
        size, unit = (days, "day") if days > 0.99 else (days * DAY, "second")
        if np.isclose(days / MONTH, round(days / MONTH), atol=0):
            size, unit = round(days / MONTH), "month"
        return f"1 {unit}" if size == 1 else f"{size:.6g} {unit}s"

    def calendar(self) -> dict[str, Any]:
        """What a saved model holds of it, besides its column and step."""
        return {
            "whole_steps": self.whole,
            "date_code": self.code,
            "weekdays": self.weekdays,
            "time_of_day": self.time_of_day,
        }

    @staticmethod
    def restored(details: Mapping[str, Any], column: Field) -> Clock:
        return Clock(
            column,
            details["time_step"],
            details.get("whole_steps", True),
            details.get("date_code", ""),
            details.get("weekdays", ""),
            details.get("time_of_day", 0.0),
        )


def _decoded(codes: Array, code: str) -> Array:
    """Days since 1970 for numbers written by one of `_CODES`; NaN for what is no such date."""
    stamp, day = np.divmod(codes, 100) if code.endswith("dd") else (codes, np.ones(len(codes)))
    year, month = np.divmod(stamp, 100)
    if code == "yymmdd":
        year = np.where((year >= 10) & (year < 100), year + np.where(year < 50, 2000, 1900), 0)
    valid = (abs(year - 1900) <= 300) & (abs(month - 6.5) < 6) & (abs(day - 16) < 16)
    valid &= codes % 1 == 0
    months = np.where(valid, 12 * (year - 1970) + month - 1, 0).astype(np.int64)
    first = months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
    return np.where(valid, first + day - 1, np.nan)


@dataclass(frozen=True)
class Timeline:
    """When each row is, and in a panel whose. With no clock, each row of the table is a step."""

    clock: Clock | None
    units: Numbering | None = None
    dropped: Array | None = None  # of one group, between whose rows lie those of the others

    def marks(self, block: Block) -> Array:
        """Rows x (unit, time)."""
        units = np.zeros(block.size) if self.units is None else self.units.codes(block)
        times = block.row_numbers() if self.clock is None else block[self.clock.column]
        return np.column_stack((units, times))

    def steps(self, earlier: Array, later: Array) -> Array:
        """Between rows that start with their marks. Different units are infinitely far apart."""
        start, stop = earlier[:, 1], later[:, 1]
        if self.clock is not None:
            steps = self.clock.steps(start, stop)
        elif self.dropped is None:
            steps = stop - start
        else:
            steps = 1 + np.searchsorted(self.dropped, stop) - np.searchsorted(self.dropped, start)
        return np.where(earlier[:, 0] == later[:, 0], steps, np.inf)

    def lags(self, marks: Array, apart: int) -> Array:
        """From each row to that so many rows on. Uneven times have no gaps to count."""
        steps = self.steps(marks[:-apart], marks[apart:])
        if self.clock is not None and self.clock.whole:
            return steps
        return np.where(np.isinf(steps), steps, apart)


def rises_in_units(dataset: Dataset, timeline: Timeline, *, strictly: bool) -> bool:
    def in_order(earlier: Array, later: Array) -> bool:
        units, times = (later - earlier).T
        return bool(np.where(units == 0, times > 0 if strictly else times >= 0, units > 0).all())

    return dataset.reduce(lambda block: Pairs.of(timeline.marks(block), in_order, min)).total


def series_clock(series: Dataset, spec: Specification, units: Numbering | None) -> Clock | None:
    """The clock of `order`; or else of a predictor that is a rising date, or rises evenly."""
    if order := spec.role_field("order"):
        return learn_clock(series, order, units)[0]
    for column in spec.number_fields:
        if series.is_sorted_by(lambda block, column=column: block[column], strictly=True):  # type: ignore[misc]
            clock, typical_steps = learn_clock(series, column, None)
            if clock.whole and (column.kind != "number" or typical_steps <= 2):
                return clock
    return None


def learn_clock(series: Dataset, column: Field, units: Numbering | None) -> tuple[Clock, float]:
    """The coarsest grid that holds each unit's rising times, and the steps in a typical gap."""
    calendar = series
    if units is not None:
        times = distinct_values(series, lambda block: block[column])
        calendar = LocalDataset.of_block(Block.of_columns({column: times}))
    clock = _with_calendar(calendar, column)
    marks = Timeline(clock, units).marks

    def over_gaps(measure: Callable[[Array], Any], merge: Callable[[Any, Any], Any] = add) -> Any:
        def of_pairs(earlier: Array, later: Array) -> Any:
            gaps = clock.ticks(later[:, 1]) - clock.ticks(earlier[:, 1])
            return measure(gaps[earlier[:, 0] == later[:, 0]])

        return series.reduce(lambda block: Pairs.of(marks(block), of_pairs, merge)).total

    least = over_gaps(lambda gaps: gaps.min(initial=np.inf), min)
    if least == np.inf:  # no row follows another
        return clock, 1.0

    def sums(gaps: Array) -> Array:
        short = gaps[gaps < 1.5 * least]
        return np.array([np.log(gaps).sum(), len(gaps), short.sum(), len(short)])

    logs, count, short_total, short_count = over_gaps(sums)
    typical = float(np.exp(logs / count))
    steps, allowed = np.array(list(_grids(least, short_total / short_count, clock.day))).T

    def misses(gaps: Array) -> Array:
        counts = gaps[:, None] / steps  # rounding a long gap does no harm
        return np.where(counts < 50, abs(counts - np.rint(counts)), 0.0).max(axis=0, initial=0.0)

    fitting = steps[(over_gaps(misses, np.maximum) <= allowed) & (typical <= _SPARSEST * steps)]
    if not len(fitting):
        return replace(clock, step=typical, whole=False), 1.0
    return replace(clock, step=float(fitting[0])), typical / fitting[0]


def _grids(least: float, short: float, day: float | None) -> Iterator[tuple[float, float]]:
    """Steps to try, the likeliest first, each with how far a gap may be from its multiples."""
    yield least, 1e-6
    if day is not None:
        months = round(least / day / MONTH)
        divisors = [size for size in range(min(months, 1200), 0, -1) if months % size == 0]
        yield from ((size * MONTH * day, 0.2 / size) for size in divisors)
        if whole_days := round(short / day):
            yield whole_days * day, 0.15 / whole_days**0.5
    yield from ((least / parts, 1e-6) for parts in (2, 3, 4))
    yield short, _JITTER


def _with_calendar(series: Dataset, column: Field) -> Clock:
    """A clock that knows of dates written as numbers, and of days on which nothing is recorded."""
    clock = Clock(column)
    first, last = series.reduce(lambda b: b[column][[0, -1]], lambda a, b: np.append(a[0], b[1]))
    for code in _CODES if column.kind == "number" else ():

        def is_coded(times: Array, code: str = code) -> bool:
            return bool(np.isfinite(_decoded(times, code)).all())

        if is_coded(np.array([first])) and series.reduce(lambda b: is_coded(b[column]), min):
            clock = replace(clock, code=code)
    if clock.day is None:
        return clock
    if column.kind == "seconds":
        clock = replace(clock, time_of_day=float((first + DAY / 2) % DAY - DAY / 2))

    def census(earlier: Array, later: Array) -> Array:
        """The rows on each day of the week; then the gaps of no days, and those of one."""
        weekdays = np.bincount((later.astype(np.int64) + 3) % 7, minlength=7)
        return np.append(weekdays, [(later == earlier).sum(), (later == earlier + 1).sum()])

    counts = series.reduce(lambda block: Pairs.of(clock.days(block[column]), census)).total
    start, stop = clock.days(np.array([first, last]))
    counts[int(start + 3) % 7] += 1
    worked = "".join("1" if rows else "0" for rows in counts[:7])
    if worked.endswith("00") and counts[:7].sum() < 30:  # too few rows to show other days off
        worked = "1111100"
    elif counts[:7].sum() < 30 or worked.count("0") > 2:
        worked = _WEEK
    daily = not counts[7] and counts[8] and stop - start >= 7
    return replace(clock, weekdays=worked) if daily and worked != _WEEK else clock
