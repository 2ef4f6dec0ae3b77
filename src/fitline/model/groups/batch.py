"""Fit the groups of `by` together, where the model is plain enough for that."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fitline.core.arrays import Array
from fitline.core.solvers.grouped import (
    GroupSolutions,
    first_rows,
    group_ranges,
    group_sums,
    solve_groups,
)
from fitline.core.summary.rows import Rows
from fitline.formula.design import Design
from fitline.formula.levels import sorted_levels
from fitline.formula.matrix import design_rows
from fitline.methods.options import Options
from fitline.model.groups.prediction import Stack
from fitline.passes.model_frame import ModelFrame
from fitline.tables.block import Block, Field, places_of

_MOST_COLUMNS, _MOST_CELLS = 30, 20_000_000
_Pair = tuple[Array, Array]


class Batch(NamedTuple):
    """The groups that were solved together: their places among the names, and their results."""

    terms: list[str]
    places: Array
    solutions: GroupSolutions


def fit_together(
    frame: ModelFrame, options: Options, names: Sequence[str]
) -> tuple[Batch, Stack] | None:
    design, groups = _shared_design(frame, options, len(names)), len(names)
    if design is None:
        return None
    by, places = Field(str(options.by), "category"), places_of(names)

    def arrays(block: Block) -> tuple[Array, Rows, Array]:
        rows, codes = design_rows(design, block), block[by].codes_by(places)
        columns = [piece[:, 0] for piece in rows.dense]
        columns += [] if rows.sparse is None else list(rows.sparse.toarray().T)
        return np.array([*(columns[j] for j in design.selected), rows.targets[:, 0]]), rows, codes

    def outline(block: Block) -> _Pair:
        columns, _, codes = arrays(block)
        numbers = [block[field] for field in design.spec.number_fields]
        return first_rows(columns, codes, groups), group_ranges(numbers, codes, groups)

    def sums_of(block: Block) -> _Pair:
        columns, rows, codes = arrays(block)
        with np.errstate(all="ignore"):
            return group_sums(columns, rows.weights, codes, shifts)

    shifts, (low, minus_high) = frame.dataset.reduce(outline, _joined_outlines)
    sums = _for_all(groups, frame.dataset.reduce(sums_of, partial(_merged, groups)))
    computed = frame.dataset.on_sample(lambda block: design_rows(design, block).computed)
    assert computed is not None
    solved = solve_groups(sums, shifts, computed[design.selected])
    sure = np.flatnonzero(solved.sure)
    solved = GroupSolutions(*(values[sure] for values in solved))
    coef = np.column_stack((solved.at_shift, solved.coef[:, 1:]))
    ranges = np.stack((low.T, -minus_high.T), axis=2)
    return (
        Batch([design.name(row) for row in design.reported], sure, solved),
        Stack(
            design,
            places_of(names[place] for place in sure.tolist()),
            shifts[sure, :-1],
            coef,
            ranges[sure],
        ),
    )


def _shared_design(frame: ModelFrame, options: Options, groups: int) -> Design | None:
    spec, declared = frame.spec, frame.declared_orders()
    plain = replace(options, by=None, weights=None, order=None) == Options()
    if not plain or not spec.intercept or any(f.orthonormal or not f.degree for f in spec.numerics):
        return None
    columns = (category.column.name for category in spec.categories)
    levels = {
        name: sorted_levels(list(frame.survey.levels[name]), declared[name]) for name in columns
    }
    design = Design(spec, levels, {}, {}, {})
    design.require_width()
    width = len(design.selected) + 2
    return design if width <= _MOST_COLUMNS and width**2 * groups <= _MOST_CELLS else None


def _joined_outlines(a: _Pair, b: _Pair) -> _Pair:
    return np.where(np.isnan(a[0]), b[0], a[0]), np.minimum(a[1], b[1])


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
