"""The outline of each batched group's residuals, for means in the response's own units.

It is taken with the fit, since the table may change before anyone asks.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fitline.core.arrays import Array
from fitline.formula.matrix import design_rows
from fitline.methods.smearing import BINS, bins_of, is_curved, own_units, points_of
from fitline.methods.state import Fit
from fitline.model.groups.batch import Batch
from fitline.passes.pile import Pile
from fitline.tables.block import Block, Field


class ResidualBins(NamedTuple):
    """Sorted keys, group * BINS + bin; and for each a count, a sum and a sum of squares."""

    keys: Array
    sums: Array

    def added_to(self, fit: Fit, row: int) -> Fit:
        """`row` is the group's place in the batch."""
        if not is_curved(fit.design):
            return fit
        start, stop = np.searchsorted(self.keys, [row * BINS, (row + 1) * BINS])
        return replace(fit, smearing=points_of(self.sums[:, start:stop]))


def residual_bins(batch: Batch, by: Field) -> ResidualBins | None:
    """None unless the response is transformed."""
    spec = batch.design.spec
    if not batch.names or own_units(batch.design)[0] == spec.response:
        return None

    def grouped_residuals(block: Block) -> tuple[Array, Array]:
        groups = block[by].codes_by(batch.rows).astype(np.intp)
        if (groups < 0).any():
            block, groups = block.take(np.flatnonzero(groups >= 0)), groups[groups >= 0]
        return groups, _residuals(batch, block, groups)

    def squares_of(block: Block) -> Array:
        groups, residuals = grouped_residuals(block)
        return np.bincount(groups, residuals**2, len(batch.solutions.rss))

    is_weighted = "weights" in spec.roles
    squares = batch.frame.dataset.reduce(squares_of) if is_weighted else batch.solutions.rss
    sigmas = np.sqrt(squares / batch.solutions.rows)

    def of_block(block: Block) -> Pile[ResidualBins]:
        groups, residuals = grouped_residuals(block)
        keys = groups * BINS + bins_of(residuals, sigmas[groups])
        bins = _summed(keys, [np.ones(len(keys)), residuals, residuals**2])
        return Pile((bins,), _joined, lambda own: len(own.keys), 1_000_000)

    return batch.frame.dataset.reduce(of_block).total()


def _residuals(batch: Batch, block: Block, groups: Array) -> Array:
    if not block.size:
        return np.empty(0)
    rows, solved = design_rows(batch.design, block), batch.solutions
    columns, residuals = rows.columns(), rows.targets[:, 0] - solved.at_shift[groups]
    for slopes, place in zip(solved.coef.T[1:], batch.design.selected, strict=True):
        residuals -= slopes[groups] * (columns[place] - batch.shifts[:, place][groups])
    return residuals


def _summed(keys: Array, values: Sequence[Array]) -> ResidualBins:
    if keys.max(initial=0) < 4 * len(keys):  # counting is then quicker than sorting
        present = np.flatnonzero(np.bincount(keys))
        return ResidualBins(present, np.array([np.bincount(keys, own)[present] for own in values]))
    present, places = np.unique(keys, return_inverse=True)
    return ResidualBins(present, np.array([np.bincount(places, own) for own in values]))


def _joined(parts: Sequence[ResidualBins]) -> ResidualBins:
    keys, sums = zip(*parts, strict=True)
    return _summed(np.concatenate(keys), list(np.hstack(sums)))
