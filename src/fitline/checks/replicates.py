"""The scatter among rows that have the same predictors."""

import numpy as np

from fitline.core.arrays import Array
from fitline.passes.regression import Regression, ResidualBlock
from fitline.tables.block import Block, Field, row_hashes

_MOST_GROUPS = 20_000
_Groups = tuple[Array, Array] | None  # keys, and for each the sums of w, w e and w e^2


def pure_error(regression: Regression) -> tuple[float, int] | None:
    """The sum of squares within groups of replicates, and their number; None if too many."""
    fields = regression.design.spec.predictor_fields

    def repeats_occur(block: Block) -> bool:
        return len(np.unique(_keys(block, fields))) < block.size

    def of_part(part: ResidualBlock) -> _Groups:
        weighted = part.weights * part.residuals
        return _grouped(
            _keys(part.block, fields), np.array([part.weights, weighted, weighted * part.residuals])
        )

    def merge(a: _Groups, b: _Groups) -> _Groups:
        return a and b and _grouped(np.concatenate((a[0], b[0])), np.hstack((a[1], b[1])))

    groups = (
        regression.reduce(of_part, merge) if regression.dataset.on_sample(repeats_occur) else None
    )
    if groups is None:
        return None
    weight, total, squares = groups[1]
    return float((squares - total**2 / weight).sum()), len(weight)


def _keys(block: Block, fields: list[Field]) -> Array:
    return row_hashes([block[field] for field in fields], block.size)


def _grouped(keys: Array, sums: Array) -> _Groups:
    distinct, which = np.unique(keys, return_inverse=True)
    return (
        (distinct, np.array([np.bincount(which, row) for row in sums]))
        if len(distinct) <= _MOST_GROUPS
        else None
    )
