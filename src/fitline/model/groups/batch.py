"""Fit the groups of `by` together, where the model is plain enough for that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fitline.core.arrays import Array
from fitline.core.solvers.grouped import (
    GroupSolutions,
    first_rows,
    group_ranges,
    group_summary,
    group_sums,
    solve_groups,
)
from fitline.core.solvers.least_squares import Goal, solve
from fitline.core.summary.rows import Rows
from fitline.formula.design import Design
from fitline.formula.expressions import text_of
from fitline.formula.matrix import design_rows
from fitline.methods.least_squares import fit_of
from fitline.methods.options import Options
from fitline.methods.state import Fit
from fitline.model.groups.apart import group_tally, one_group_spec
from fitline.model.groups.prediction import Stack, is_shared
from fitline.passes.model_frame import ModelFrame
from fitline.tables.block import Block, Field, places_of

_MOST_COLUMNS, _MOST_CELLS = 40, 20_000_000

_Pair = tuple[Array, Array]


class _Outline(NamedTuple):
    """What the first pass finds of each group: see `first_rows` and `group_ranges`."""

    shifts: Array
    ranges: Array
    totals: Array  # columns x groups, of the predictors that are numbers

    def joined(self, other: _Outline) -> _Outline:
        return _Outline(
            np.where(np.isnan(self.shifts), other.shifts, self.shifts),
            np.minimum(self.ranges, other.ranges),
            self.totals + other.totals,
        )


@dataclass(frozen=True)
class Batch:
    """The groups that were solved together. Each array has one row for each of them.

    `places` are among all the groups. `ranges` are groups x ranged expressions x 2.
    """

    frame: ModelFrame
    options: Options
    design: Design
    names: Sequence[str]
    places: Array
    shifts: Array
    sums: Array
    ranges: Array
    totals: Array
    solutions: GroupSolutions

    @cached_property
    def rows(self) -> dict[str, int]:
        return places_of(self.names)

    @cached_property
    def _one_group(self) -> ModelFrame:
        spec, survey = self.design.spec, self.frame.survey
        levels = {name: survey.levels[name] for name in self.design.levels}
        return replace(self.frame, spec=spec, survey=replace(survey, levels=levels))

    @cached_property
    def _reading_notes(self) -> tuple[str, ...]:
        return tuple(self._one_group.notes())

    def fit_of(self, name: str) -> Fit:
        """A group's whole fit, from its sums. Making them all would cost more than solving did."""
        row, design = self.rows[name], self.design
        ranges = dict(zip(design.spec.ranged, map(tuple, self.ranges[row].tolist()), strict=True))
        dense = sum(all(f.arguments for f in design.terms[c.term]) for c in design.columns)
        summary = group_summary(self.sums[row], self.shifts[row], dense)
        attempt, tally = solve(summary, Goal(True, design.selected)), group_tally(self.frame, name)
        fit = fit_of(attempt, summary, replace(design, ranges=ranges), self.options, tally, {})
        settings = self._one_group.read_settings
        names = (field.name for field in design.spec.averaged_fields)
        totals = dict(zip(names, self.totals[row].tolist(), strict=True))
        return replace(
            fit, totals=totals, read_settings=settings, reading_notes=self._reading_notes
        )

    def stack(self) -> Stack:
        spec, solved = self.design.spec, self.solutions
        own = [
            list(spec.ranged).index(text_of(spec.node(field.name))) for field in spec.number_fields
        ]
        coef = np.column_stack((solved.at_shift, solved.coef[:, 1:]))
        shifts = self.shifts.take(self.design.selected, axis=1)
        return Stack(self.design, self.rows, shifts, coef, self.ranges.take(own, axis=1))


def fit_together(frame: ModelFrame, options: Options, names: Sequence[str]) -> Batch | None:
    design, groups = _shared_design(frame, options, len(names)), len(names)
    if design is None:
        return None
    spec, by, places = design.spec, Field(str(options.by), "category"), places_of(names)

    def arrays(block: Block) -> tuple[list[Array], Rows, Array]:
        rows, codes = design_rows(design, block), block[by].codes_by(places).astype(np.intp)
        return [*rows.columns(), rows.targets[:, 0]], rows, codes

    def outline(block: Block) -> _Outline:
        columns, _, codes = arrays(block)
        numbers = [spec.values(expression, block) for expression in spec.ranged.values()]
        with np.errstate(invalid="ignore"):
            ranges = group_ranges(numbers, codes, groups)
        totals = [np.bincount(codes, block[field], groups) for field in design.spec.averaged_fields]
        return _Outline(
            first_rows(columns, codes, groups), ranges, np.reshape(totals, (-1, groups))
        )

    def sums_of(block: Block) -> _Pair:
        columns, rows, codes = arrays(block)
        with np.errstate(all="ignore"):
            return group_sums(columns, rows.weights, codes, shifts)

    with np.errstate(all="ignore"):
        shifts, (low, minus_high), totals = frame.dataset.reduce(outline, _Outline.joined)
    sums = _for_all(groups, frame.dataset.reduce(sums_of, partial(_merged, groups)))
    computed = frame.dataset.on_sample(lambda block: design_rows(design, block).computed)
    assert computed is not None
    solved = solve_groups(sums, shifts, computed, design.selected)

    ranges = np.stack((low.T, -minus_high.T), axis=2)
    sure = np.flatnonzero(solved.sure & np.isfinite(ranges).all(axis=(1, 2)))
    own = slice(None) if len(sure) == groups else sure
    alone, solved_names = replace(options, by=None), [names[place] for place in sure.tolist()]
    solutions = GroupSolutions(*(values[own] for values in solved))
    by_group = shifts[own], sums[own], ranges[own], totals.T[own]
    return Batch(frame, alone, design, solved_names, sure, *by_group, solutions)


def _shared_design(frame: ModelFrame, options: Options, groups: int) -> Design | None:
    spec = one_group_spec(frame.spec)
    plain = not options.panel and replace(options, by=None, weights=None, order=None) == Options()
    if not (plain and spec.intercept and is_shared(Design(spec, spec.factors, {}))):
        return None
    design = Design.learn(frame.sample()._replace(spec=spec))
    width = len(design.columns) + 2
    return design if width <= _MOST_COLUMNS and width**2 * groups <= _MOST_CELLS else None


def _for_all(groups: int, sums: _Pair) -> Array:
    """A block's sums are only of the groups that it has."""
    whole = np.zeros((groups, *sums[1].shape[1:]))
    whole[sums[0]] = sums[1]
    return whole


def _merged(groups: int, a: _Pair, b: _Pair) -> _Pair:
    whole = _for_all(groups, a)
    with np.errstate(all="ignore"):
        whole[b[0]] += b[1]
    return np.arange(groups), whole
