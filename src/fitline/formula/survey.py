"""The first pass over the data: counts, levels and ranges, in a form that merges."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Any, TypeVar

import numpy as np

from fitline.core.arrays import Array
from fitline.core.polynomial import sketch
from fitline.core.summary.limits import MAX_COLUMNS
from fitline.errors import DataError, counted, listed, quoted
from fitline.formula.expressions import Expression, Name, names_in, text_of
from fitline.formula.specification import Specification
from fitline.tables.block import Block, is_missing

_EXAMPLES = 5
Value = TypeVar("Value")


@dataclass(frozen=True)
class Tally:
    """What became of the rows. `missing` counts by column; `examples` are some dropped rows."""

    total: int = 0
    used: int = 0
    zero_weight: int = 0
    blank_lines: int = 0
    missing: Mapping[str, int] = field(default_factory=dict)
    examples: tuple[str, ...] = ()
    perfect: int = 0  # rows of absorbed levels that fit them perfectly

    @property
    def dropped(self) -> int:
        return self.total - self.used

    def __add__(self, other: Tally) -> Tally:
        return Tally(
            self.total + other.total,
            self.used + other.used,
            self.zero_weight + other.zero_weight,
            self.blank_lines + other.blank_lines,
            dict(Counter(self.missing) + Counter(other.missing)),
            (*self.examples, *other.examples)[:_EXAMPLES],
            self.perfect + other.perfect,
        )

    def reasons(self) -> str:
        parts = []
        if self.missing:
            columns = ", ".join(f"{name} in {count:,}" for name, count in self.missing.items())
            count = self.dropped - self.zero_weight - self.perfect
            parts.append(f"{count:,} with a missing value ({columns})")
        if self.zero_weight:
            parts.append(f"{self.zero_weight:,} with zero weight")
        if self.perfect:
            parts.append(
                f"{self.perfect:,} that their absorbed levels fit perfectly (one row, or only zero "
                "counts)"
            )
        return " and ".join(parts)

    def notes(self) -> list[str]:
        return [f"Skipped {counted(self.blank_lines, 'empty line')}."] if self.blank_lines else []

    def require_rows(self, title: str) -> None:
        if not self.total:
            raise DataError(f"There are no rows in {title}.")
        if not self.used:
            raise DataError(
                f"None of the {counted(self.total, 'row')} can be used: {self.reasons()}."
            )


@dataclass(frozen=True)
class Survey:
    """`levels` counts rows by column and level. `ranges` and `outlines` go by expression."""

    tally: Tally
    levels: Mapping[str, Counter[str]]
    ranges: Mapping[str, tuple[float, float]]
    outlines: Mapping[str, Array]
    lost: Counter[str] = field(default_factory=Counter)  # dropped rows, by group
    totals: Mapping[str, float] = field(default_factory=dict)  # of the predictors that are numbers

    @staticmethod
    def of(spec: Specification, block: Block) -> Survey:
        """Survey a block that has been through `spec.usable_rows`."""
        tally = _tally(spec, block)
        by = spec.role_field("by")
        lost = Counter(block.rest[by].counts() if by and block.rest else {})
        if not block.size:
            return Survey(tally, {}, {}, {}, lost)
        levels = {f.name: Counter(block[f].counts()) for f in spec.fields if f.kind == "category"}
        if by:  # each group is surveyed apart, so that a bad value stops only its own
            return Survey(tally, levels, {}, {}, lost)._within_limits(spec)

        curved = {
            text
            for term in spec.terms
            for factor in term
            if len(term) > 1 or not factor.is_straight
            for text in factor.argument_texts
        }
        ranges, outlines = {}, {}
        # Inf may stand for never, in a condition such as I(year >= treated).
        sources = {text_of(spec.node(f.name)) for f in spec.source_fields if f not in spec.fields}
        for text, expression in spec.ranged.items():
            values = spec.values(expression, block)
            ranges[text] = float(values.min()), float(values.max())
            if not np.isfinite(ranges[text]).all() and text not in sources:
                raise _undefined(spec, expression, block, int(np.isfinite(values).argmin()))
            if text in curved:
                outlines[text] = sketch(values)
        totals = {f.name: block[f].sum() for f in spec.averaged_fields}
        return Survey(tally, levels, ranges, outlines, totals=totals)._within_limits(spec)

    @staticmethod
    def joined(spec: Specification, surveys: Sequence[Survey]) -> Survey:
        tally = reduce(add, (survey.tally for survey in surveys))
        levels = _union([survey.levels for survey in surveys], _added)
        ranges = _union([survey.ranges for survey in surveys], spanned)
        outlines = _union([s.outlines for s in surveys], lambda own: sketch(np.concatenate(own)))
        lost = _added([survey.lost for survey in surveys])
        totals = _union([survey.totals for survey in surveys], sum)
        return Survey(tally, levels, ranges, outlines, lost, totals)._within_limits(spec)

    def level_count(self) -> int:
        return sum(map(len, self.levels.values())) + len(self.lost)

    def _within_limits(self, spec: Specification) -> Survey:
        columns = [category.column for category in spec.categories]
        if spec.labelled:
            columns += spec.response_fields
        for name, _ in columns:
            if len(self.levels.get(name, ())) > MAX_COLUMNS:
                raise DataError(
                    f"Column {quoted(name)} has more than {MAX_COLUMNS:,} levels, the limit for a "
                    f"category. If it is an ID or a measurement, do not use it as one."
                )
        return self


def _added(counts: Sequence[Counter[str]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for own in counts:
        total.update(own)
    return total


def spanned(ranges: Sequence[tuple[float, float]]) -> tuple[float, float]:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def _union(
    parts: Sequence[Mapping[str, Value]], join: Callable[[Sequence[Value]], Value]
) -> dict[str, Value]:
    keys = dict.fromkeys(key for part in parts for key in part)
    return {key: join([part[key] for part in parts if key in part]) for key in keys}


def _tally(spec: Specification, block: Block) -> Tally:
    rest = block.rest
    if rest is None:
        return Tally(block.size, block.size, 0, block.blank_lines)
    gaps: dict[str, Any] = {column.name: is_missing(rest[column]) for column in spec.fields}
    complete = int((~np.any(list(gaps.values()), axis=0)).sum())
    missing = {name: int(gap.sum()) for name, gap in gaps.items() if gap.any()}
    examples = tuple(rest.place(row) for row in range(min(rest.size, _EXAMPLES)))
    return Tally(block.size + rest.size, block.size, complete, block.blank_lines, missing, examples)


def _undefined(spec: Specification, expression: Expression, block: Block, row: int) -> DataError:
    if isinstance(expression, Name):
        return DataError(
            f"Column {quoted(expression.name)}, {block.place(row)}: the value is infinite. "
            "Correct it, or leave it empty to drop the row."
        )
    names = dict.fromkeys(names_in(expression))
    values = listed(f"{name} = {block[spec.number_field(name)][row]:g}" for name in names)
    return DataError(
        f"{text_of(expression)} has no finite value at {block.place(row)}, where {values}. "
        "Correct or remove such rows, or choose a transform that suits them."
    )
