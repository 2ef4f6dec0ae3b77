"""Take the effects of some categories out of every column, without a dummy for any level.

What is left gives the same slopes and residuals (Frisch and Waugh, 1933; Lovell, 1963).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from fitline.core.arrays import Array, Sparse
from fitline.core.solvers.effects import EffectEquations
from fitline.core.summary.double_double import DoubleDouble, rounded
from fitline.core.summary.rows import Rows
from fitline.errors import DataError
from fitline.passes.keys import LevelSums, Numbering, added
from fitline.passes.model_frame import ModelFrame
from fitline.passes.pile import Pile
from fitline.passes.summaries import Summariser
from fitline.tables.block import Block

_DENSE_LINKS = 2_000_000  # pairs of levels
_FEW_LEVELS = 40

_Entries = tuple[Array, Array, Array]


def without_perfect_levels(frame: ModelFrame, counts: bool) -> ModelFrame:
    """Drop the levels that have one row, or for `counts` only zeros, until there are none."""
    spec, frame = frame.spec, frame.whole or frame
    numberings = [frame.numbering(column) for column in spec.absorbed]
    dropped = [np.zeros(len(own), bool) for own in numberings]

    def is_kept(block: Block) -> Array:
        pairs = zip(dropped, numberings, strict=True)
        return ~np.any([gone[own.codes(block)] for gone, own in pairs], axis=0)

    def totals(block: Block) -> list[LevelSums]:
        kept = is_kept(block) * 1.0 if any(map(np.any, dropped)) else None
        columns = [kept]
        if counts:
            columns.append((spec.response_values(block) != 0) * (1.0 if kept is None else kept))
        return [LevelSums.of(len(own), own.codes(block), columns) for own in numberings]

    while True:
        sums = [own.whole() for own in frame.dataset.reduce(totals, added)]
        dropped = [(own[0] <= 1) | (own[-1] == 0) for own in sums]
        if not any(own[0, gone].any() for own, gone in zip(sums, dropped, strict=True)):
            break
    tally, used = frame.survey.tally, round(sums[0][0].sum())
    if used == tally.used:
        return frame
    if not used:
        raise DataError(
            "The absorbed effects fit every row perfectly, since their levels have one row each"
            f"{' or only zeros' if counts else ''}. Absorb a column whose values repeat."
        )
    tally = replace(tally, used=used, perfect=tally.used - used)
    return replace(frame.resurveyed(spec, frame.dataset.filtered(is_kept), tally), whole=frame)


def _summed(shape: tuple[int, int], entries: Sequence[_Entries]) -> Sparse:
    weights, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    return sparse.coo_array((weights, (rows, columns)), shape).tocsr()


def _compressed(shape: tuple[int, int], entries: Sequence[_Entries]) -> _Entries:
    own = _summed(shape, entries).tocoo()
    return own.data, own.row, own.col


def _links(shape: tuple[int, int], a: Array, b: Array, weights: Array | None) -> Any:
    """The weight of each pair of levels, in a form that adds up."""
    cells = shape[0] * shape[1]
    if cells <= 100_000 or (cells <= _DENSE_LINKS and shape[1] <= _FEW_LEVELS):
        return LevelSums.of(cells, a * shape[1] + b, [weights])
    entries = (
        np.ones(len(a)) if weights is None else weights,
        a.astype(np.int32),
        b.astype(np.int32),
    )
    return Pile((entries,), partial(_compressed, shape), lambda own: len(own[0]), 2_000_000)


def _as_matrix(shape: tuple[int, int], links: Any) -> Array | Sparse:
    return (
        links.whole().reshape(shape)
        if isinstance(links, LevelSums)
        else _summed(shape, links.items)
    )


def columns_of(rows: Rows) -> list[Array]:
    """The predictors and then the target."""
    return [*(column for piece in rows.dense for column in rounded(piece).T), rows.targets[:, 0]]


def sum_of_effects(effects: Sequence[Array], codes: Sequence[Array]) -> Array:
    total = effects[0].take(codes[0])
    for own, places in zip(effects[1:], codes[1:], strict=True):
        total += own.take(places)
    return total


@dataclass(frozen=True)
class Projection:
    """`effects[k]` is columns x levels, for the working columns and then the target.

    They are those of the columns less their `centre`, and `between` is the sum of squares that they
    explain. A predictor keeps its centre and the target does not. `explained` predictors become 0.
    """

    numberings: Sequence[Numbering]  # the one with the most levels comes first
    equations: EffectEquations
    centre: Array
    effects: Sequence[Array]
    between: Array
    explained: frozenset[int] = frozenset()

    @staticmethod
    def of(rows: Summariser, numberings: Sequence[Numbering]) -> Projection:
        rows_of, pairs = rows.rows_of, list(combinations(range(len(numberings)), 2))
        shapes = [(len(numberings[k]), len(numberings[j])) for k, j in pairs]
        centre = rows.dataset.on_sample(
            lambda block: np.median(columns_of(rows_of(block, False)), axis=1)
        )

        def totals(block: Block) -> list[Any]:
            own, codes = rows_of(block, False), [each.codes(block) for each in numberings]
            links = [
                _links(shape, codes[k], codes[j], own.weights)
                for shape, (k, j) in zip(shapes, pairs, strict=True)
            ]
            return [*_level_sums(numberings, codes, columns_of(own), centre, own.weights), *links]

        found = rows.dataset.reduce(totals, added)
        sums = [own.whole() for own in found[: len(numberings)]]
        links = dict(zip(pairs, map(_as_matrix, shapes, found[len(numberings) :]), strict=True))
        equations = EffectEquations([np.maximum(own[0], 1e-300) for own in sums], links)
        effects = equations.solve([own[1:] for own in sums])
        between = sum(np.einsum("ij,ij->i", a, b[1:]) for a, b in zip(effects, sums, strict=True))
        between = between - sums[0][1:].sum(axis=1) ** 2 / sums[0][0].sum()
        return Projection(numberings, equations, centre, effects, np.maximum(between, 0.0))

    def codes(self, block: Block) -> list[Array]:
        return [own.codes(block) for own in self.numberings]

    def within(self, rows: Summariser) -> Summariser:
        rows_of = rows.rows_of

        def changed(block: Block, exact: bool) -> Rows:
            own, codes = rows_of(block, exact), self.codes(block)
            columns: list[Any] = []
            for place, column in enumerate(p[:, j] for p in own.dense for j in range(p.shape[1])):
                explained = sum_of_effects([effects[place] for effects in self.effects], codes)
                if place in self.explained:
                    columns.append(np.zeros(len(own)))
                elif exact:
                    columns.append(DoubleDouble.of(column) - explained)
                else:
                    columns.append(np.subtract(rounded(column), explained, out=explained))
            target = own.targets[:, 0] - self.centre[-1]
            target -= sum_of_effects([effects[-1] for effects in self.effects], codes)
            pieces = [column[:, None] for column in columns]
            return Rows(pieces, target[:, None], own.weights, computed=np.ones(len(pieces), bool))

        return replace(rows, rows_of=changed)

    def of_fit(self, slopes: Array) -> list[Array]:
        """The effects of the target less those of the predictors, with the target's centre."""
        effects = [own[-1] - slopes @ own[:-1] for own in self.effects]
        return [effects[0] + self.centre[-1], *effects[1:]]

    def variances(self, block: Block) -> Array:
        return self.equations.variances(self.codes(block))

    def squares_between(
        self, reduce: Callable[..., Any], values: Callable[[Any], Array], count: int
    ) -> Array:
        """The sums of products that the effects explain of other columns x rows of a regression."""

        def totals(part: Any) -> list[LevelSums]:
            codes, centre = self.codes(part.block), np.zeros(count)
            return _level_sums(self.numberings, codes, values(part), centre, part.rows.weights)

        sums = [own.whole() for own in reduce(totals, added, width=count)]
        effects, total = self.equations.solve([own[1:] for own in sums]), sums[0].sum(axis=1)
        products = sum(a @ b[1:].T for a, b in zip(effects, sums, strict=True))
        return products - np.outer(total[1:], total[1:]) / total[0]


def _level_sums(
    numberings: Sequence[Numbering],
    codes: Sequence[Array],
    columns: Sequence[Array] | Array,
    centre: Array,
    weights: Array | None,
) -> list[LevelSums]:
    """Of the weights, and then of each weighted column."""
    centred = [column - own for column, own in zip(columns, centre, strict=True)]
    weighted = [weights, *(centred if weights is None else (own * weights for own in centred))]
    return [LevelSums.of(len(n), own, weighted) for n, own in zip(numberings, codes, strict=True)]
