"""What the fit of a group holds besides its sums: its predictors' totals, and its smearing.

They are taken at once, since the table may change before anyone asks.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitline.core.arrays import Array
from fitline.formula.bases.polynomial import Polynomial
from fitline.formula.design import Design
from fitline.formula.expressions import Name
from fitline.formula.matrix import design_rows
from fitline.methods.smearing import BINS, bins_of, is_curved, own_units, points_of
from fitline.methods.state import Fit
from fitline.model.groups.batch import Batch
from fitline.passes.pile import Pile
from fitline.tables.block import Block, Field

# Sorted keys, group * BINS + bin; and for each a count, a sum and a sum of squares of residuals.
_Bins = tuple[Array, Array]


@dataclass(frozen=True)
class Extras:
    """`columns` are the working columns whose sums give a total already."""

    columns: Mapping[str, int]
    totals: Mapping[str, Array]
    bins: _Bins | None

    @staticmethod
    def of(batch: Batch, by: Field) -> Extras:
        design, spec = batch.design, batch.design.spec
        columns = {} if batch.options.weights else _plain_columns(design)
        others = [field for field in spec.averaged_fields if field.name not in columns]
        is_transformed = own_units(design)[0] != spec.response
        if not batch.names or not (others or is_transformed):
            return Extras(columns, {}, None)
        scales = np.sqrt(batch.solutions.rss / batch.solutions.rows)

        def sums(block: Block) -> tuple[Array, Pile[_Bins]]:
            groups = block[by].codes_by(batch.rows)
            if (groups < 0).any():
                block, groups = block.take(np.flatnonzero(groups >= 0)), groups[groups >= 0]
            totals = np.array([np.bincount(groups, block[own], len(scales)) for own in others])
            bins = np.empty(0, np.intp), np.empty((3, 0))
            if is_transformed and block.size:
                residuals, weights = _residuals(batch, block, groups), spec.weights(block)
                weighted = residuals if weights is None else residuals * np.sqrt(weights)
                keys = groups.astype(np.intp) * BINS + bins_of(weighted, scales[groups])
                bins = _summed(keys, np.array([np.ones(block.size), residuals, residuals**2]))
            return totals, Pile((bins,), _joined, lambda own: len(own[0]), 1_000_000)

        totals, bins = batch.frame.dataset.reduce(sums, lambda a, b: (a[0] + b[0], a[1] + b[1]))
        names = (field.name for field in others)
        return Extras(columns, dict(zip(names, totals, strict=True)), bins.total())

    def added_to(self, fit: Fit, row: int) -> Fit:
        """`row` is the group's place in the batch."""
        summary = fit.summary
        sums = summary.gram.hi[0, 1:] + summary.weight * summary.centring.shift
        totals = {name: float(sums[place]) for name, place in self.columns.items()}
        totals |= {name: float(own[row]) for name, own in self.totals.items()}
        if self.bins is None or not is_curved(fit.design):
            return replace(fit, totals=totals)
        start, stop = np.searchsorted(self.bins[0], [row * BINS, (row + 1) * BINS])
        return replace(fit, totals=totals, smearing=points_of(self.bins[1][:, start:stop]))


def _residuals(batch: Batch, block: Block, groups: Array) -> Array:
    rows, solved = design_rows(batch.design, block), batch.solutions
    matrix, residuals = rows.matrix(), rows.targets[:, 0] - solved.at_shift[groups]
    for slopes, place in zip(solved.coef.T[1:], batch.design.selected, strict=True):
        residuals -= slopes[groups] * (matrix[:, place] - batch.shifts[:, place][groups])
    return residuals


def _plain_columns(design: Design) -> dict[str, int]:
    places = {}
    for place, column in enumerate(design.columns):
        factor, *others = design.terms[column.term]
        is_line = isinstance(factor, Polynomial) and factor.is_straight and not others
        if is_line and isinstance(factor.arguments[0], Name):
            places[factor.arguments[0].name] = place
    return places


def _summed(keys: Array, values: Array) -> _Bins:
    keys, places = np.unique(keys, return_inverse=True)
    return keys, np.array([np.bincount(places, own, len(keys)) for own in values])


def _joined(parts: Sequence[_Bins]) -> _Bins:
    keys, values = zip(*parts, strict=True)
    return _summed(np.concatenate(keys), np.hstack(values))
