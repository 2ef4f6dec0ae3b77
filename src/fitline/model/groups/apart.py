"""The rows of each group of `by` on their own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise

import numpy as np

from fitline.core.arrays import Array
from fitline.errors import FitlineError
from fitline.formula.expressions import names_behind
from fitline.formula.specification import Specification
from fitline.formula.survey import Tally
from fitline.passes.dataset import Dataset
from fitline.passes.local import LocalDataset
from fitline.passes.model_frame import ModelFrame
from fitline.tables.block import Block, Field

_LARGE_GROUP = 200_000


def one_group_spec(spec: Specification) -> Specification:
    own = replace(spec, roles={role: name for role, name in spec.roles.items() if role != "by"})
    needed = {name for field in own.fields for name in names_behind(own.node(field.name))}
    return replace(own, kinds={name: kind for name, kind in own.kinds.items() if name in needed})


def group_tally(frame: ModelFrame, name: str) -> Tally:
    used = frame.survey.levels[frame.spec.roles["by"]][name]
    return Tally(used + frame.survey.lost[name], used)


def group_frames(frame: ModelFrame, names: Sequence[str]) -> Iterator[tuple[str, ModelFrame | str]]:
    """Each group's rows, or the reason that they are of no use."""
    by, spec = frame.spec.roles["by"], one_group_spec(frame.spec)
    counts, lost = frame.survey.levels[by], frame.survey.lost
    dropped = cache(partial(_dropped_rows, frame.dataset, Field(by, "category")))

    def dropped_from(name: str) -> Array:
        return np.array(dropped().get(name, []) if lost[name] else [])

    for name in names:
        if not counts[name]:
            yield name, f"None of its {lost[name]:,} rows can be used."
    for name, dataset in _datasets(frame, by, [name for name in names if counts[name]]):
        dataset.dropped_rows = partial(dropped_from, name)
        try:
            yield name, frame.resurveyed(spec, dataset, group_tally(frame, name))
        except FitlineError as error:
            yield name, str(error)


def _dropped_rows(whole: Dataset, column: Field) -> dict[str, list[int]]:
    """The numbers of each group's unusable rows."""

    def of_block(block: Block) -> list[tuple[str, int]]:
        if block.rest is None:
            return []
        return list(zip(block.rest[column].texts(), block.rest.row_numbers(), strict=True))

    rows: dict[str, list[int]] = {}
    for name, row in whole.reduce(of_block):
        rows.setdefault(name, []).append(row)
    return rows


def _datasets(frame: ModelFrame, by: str, names: Sequence[str]) -> Iterator[tuple[str, Dataset]]:
    """A large group is filtered out of all the rows. Small ones are cut from one sorted copy."""
    column, whole = Field(by, "category"), frame.dataset
    few = len(names) <= 3 or whole.is_remote
    small = [name for name in names if not few and frame.survey.levels[by][name] <= _LARGE_GROUP]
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
