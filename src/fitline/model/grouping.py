"""Fit the groups of `by`: together where that is safe, and otherwise each on its own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from fitline.core.arrays import Array
from fitline.core.grouped import GroupSolutions, first_rows, group_sums, solve_groups
from fitline.core.rows import Rows
from fitline.errors import FitlineError
from fitline.formula.design import Design
from fitline.formula.levels import sorted_levels
from fitline.formula.matrix import design_rows
from fitline.formula.survey import Tally
from fitline.model.fitting import fit_intake
from fitline.model.intake import Intake
from fitline.model.options import Options
from fitline.model.state import Fit
from fitline.passes.dataset import Dataset
from fitline.passes.local import LocalDataset
from fitline.tables.block import Block, Field

_LARGE_GROUP = 200_000
_BATCH_COLUMNS, _BATCH_CELLS = 30, 20_000_000
_Sums = tuple[Array, Array]


def fit_together(
    intake: Intake, options: Options, names: Sequence[str]
) -> tuple[list[str], GroupSolutions] | None:
    """The terms and each group's solution, if the model is one that can be solved in a batch."""
    spec, by = intake.spec, Field(str(options.by), "category")
    if (
        replace(options, by=None, weights=None, order=None) != Options()
        or not spec.intercept
        or any(f.orthonormal or not f.degree for f in spec.numerics)
    ):
        return None
    declared = intake.declared_orders()
    levels = {
        c.column.name: sorted_levels(
            list(intake.survey.levels[c.column.name]), declared[c.column.name]
        )
        for c in spec.categories
    }
    design = Design(spec, levels, {}, {}, {})
    design.require_width()
    width = len(design.selected) + 2
    if width > _BATCH_COLUMNS or width**2 * len(names) > _BATCH_CELLS:
        return None
    places = {name: place for place, name in enumerate(names)}

    def arrays(block: Block) -> tuple[Array, Rows, Array]:
        rows = design_rows(design, block)
        columns = [piece[:, 0] for piece in rows.dense] + (
            [] if rows.sparse is None else list(rows.sparse.toarray().T)
        )
        labels = block[by]
        codes = np.array([places.get(level, -1) for level in labels.levels])[labels.codes]
        return np.array([*(columns[j] for j in design.selected), rows.targets[:, 0]]), rows, codes

    def shifts_of(block: Block) -> Array:
        columns, _, codes = arrays(block)
        return first_rows(columns, codes, len(places))

    def sums_of(block: Block) -> _Sums:
        columns, rows, codes = arrays(block)
        with np.errstate(all="ignore"):
            return group_sums(columns, rows.weights, codes, shifts)

    def merge(a: _Sums, b: _Sums) -> _Sums:
        if len(a[0]) < len(places):
            whole = np.zeros((len(places), *a[1].shape[1:]))
            whole[a[0]] = a[1]
        else:
            whole = a[1].copy()
        with np.errstate(all="ignore"):
            whole[b[0]] += b[1]
        return np.arange(len(places)), whole

    shifts = intake.dataset.reduce(shifts_of, lambda a, b: np.where(np.isnan(a), b, a))
    present, sums = intake.dataset.reduce(sums_of, merge)
    computed = intake.dataset.on_sample(lambda block: design_rows(design, block).computed)
    assert computed is not None
    solutions = solve_groups(
        merge((present[:0], sums[:0]), (present, sums))[1], shifts, computed[design.selected]
    )
    return [design.name(row) for row in design.reported], solutions


def fit_apart(
    intake: Intake, options: Options, names: Sequence[str]
) -> Iterator[tuple[str, tuple[Fit, Intake] | str]]:
    """Each group's fit with its rows, or the reason that it has none."""
    by = str(options.by)
    spec = replace(
        intake.spec, roles={role: name for role, name in intake.spec.roles.items() if role != "by"}
    )
    counts, lost = intake.survey.levels[by], intake.survey.lost
    for name in names:
        if not counts[name]:
            yield name, f"None of its {lost[name]:,} rows can be used."
    for name, dataset in _datasets(intake, by, [name for name in names if counts[name]]):
        try:
            own = intake.resurveyed(spec, dataset, Tally(counts[name] + lost[name], counts[name]))
            yield name, (fit_intake(own, replace(options, by=None)), own)
        except FitlineError as error:
            yield name, str(error)


def _datasets(intake: Intake, by: str, names: Sequence[str]) -> Iterator[tuple[str, Dataset]]:
    """A large group is filtered out of all the rows. Small ones are cut from one sorted copy."""
    column, whole = Field(by, "category"), intake.dataset
    few = len(names) <= 3 or whole.is_remote
    small = [name for name in names if not few and intake.survey.levels[by][name] <= _LARGE_GROUP]
    for name in sorted({*names} - {*small}):
        yield name, whole.filtered(lambda block, name=name: block[column].codes_in([name]) == 0)  # type: ignore[misc]
    if not small:
        return

    def codes(block: Block) -> Array:
        return block[column].codes_in(small)

    current, pieces = -1, list[Block]()
    for block in whole.filtered(lambda block: codes(block) >= 0).sorted_by(codes).blocks():
        own = codes(block)
        edges = np.flatnonzero(np.diff(own, prepend=-1, append=-1))
        for start, stop in pairwise(edges):
            if pieces and own[start] != current:
                yield small[current], LocalDataset.of_block(Block.joined(pieces), like=whole)
                pieces = []
            current = own[start]
            pieces.append(block.take(slice(start, stop)))
    yield small[current], LocalDataset.of_block(Block.joined(pieces), like=whole)
