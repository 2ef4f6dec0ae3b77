"""Evaluate the working columns of a design on a block of rows."""

from itertools import product
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from fitline.core.arrays import Array, Sparse
from fitline.core.summary.double_double import DoubleDouble, rounded
from fitline.core.summary.rows import Piece, Rows
from fitline.formula.bases.basis import Term
from fitline.formula.bases.levels import Category
from fitline.formula.design import Design
from fitline.formula.expressions import Call, Name
from fitline.tables.block import Block

_BLOCK_CELLS = 3_000_000


def rows_per_block(design: Design) -> int:
    """How many rows can be evaluated at once in a modest amount of memory."""
    per_row = sum(prod(f.width for f in term if f.arguments) for term in design.terms)
    if design.spec.absorbed:  # which makes every column dense
        per_row = len(design.columns)
    return max(256, int(_BLOCK_CELLS // max(per_row, 1)))


def design_rows(
    design: Design, block: Block, *, exact: bool = False, response: bool = True
) -> Rows:
    """The block as rows. With `exact`, products and powers are formed in double-double."""
    spec = design.spec
    dense: list[Piece] = []
    computed: list[bool] = []
    entries: list[tuple[Array, Any]] = []
    with np.errstate(all="ignore"):
        for term in (design.terms[t] for t in design.working_order):
            places, values, width = _term_values(design, term, block, exact)
            if places is None:
                dense += [value[:, None] for value in values]
            else:
                start = len(computed) - len(dense)
                entries += [(start + p, v) for p, v in zip(places, values, strict=True)]
            computed += [_is_computed(design, term)] * width
    targets = spec.response_values(block)[:, None] if response else np.empty((block.size, 0))
    if response and spec.offsets:
        targets = targets - spec.offset(block)[:, None]
    thin, low = _sparse(entries, block.size, len(computed) - len(dense))
    if spec.absorbed and thin is not None:  # taking the effects out would fill them anyway
        filled = thin.toarray(order="F")
        dense.append(filled if low is None else DoubleDouble(filled, low.toarray(order="F")))
        thin = low = None
    return Rows(dense, targets, spec.weights(block), thin, np.array(computed, dtype=bool), low)


def _is_computed(design: Design, term: Term) -> bool:
    numbers = [factor for factor in term if factor.arguments]
    if len(numbers) != 1:
        return bool(numbers)
    given = numbers[0].is_straight and isinstance(numbers[0].arguments[0], Name | Call)
    return design.is_centred(term) or not given


def _term_values(
    design: Design, term: Term, block: Block, exact: bool
) -> tuple[list[Array] | None, list[Any], int]:
    """For each combination of numeric columns: each row's column among the levels, and value."""
    codes: Any = None
    choices, stride = [], 1
    for factor in term:
        if isinstance(factor, Category):
            own = block[factor.column].codes_in(factor.levels) * stride
            codes = own if codes is None else codes + own
        else:
            arguments = [design.spec.values(x, block, exact) for x in factor.arguments]
            columns = factor.columns(arguments, design.is_centred(term), exact)
            choices.append([(place * stride, column) for place, column in enumerate(columns)])
        stride *= factor.width
    places, values = [], []
    for combination in product(*choices[::-1]):
        value: Any = combination[0][1] if combination else None
        for _, column in combination[1:]:
            value = (DoubleDouble.of(value) if exact else value) * column
        values.append(value)
        places.append(sum(place for place, _ in combination))
    return None if codes is None else [codes + place for place in places], values, stride


def _sparse(
    entries: list[tuple[Array, Any]], rows: int, width: int
) -> tuple[Sparse | None, Sparse | None]:
    """The sparse columns, and the low parts of their values if any are double-double."""
    if not entries:
        return None, None
    indices = np.empty((rows, len(entries)), np.int32)
    values = np.ones(indices.shape)
    has_low_parts = any(isinstance(value, DoubleDouble) for _, value in entries)
    lows = np.zeros(indices.shape if has_low_parts else 0)
    for place, (columns, value) in enumerate(entries):
        indices[:, place] = columns
        if value is not None:
            values[:, place] = rounded(value)
        if isinstance(value, DoubleDouble):
            lows[:, place] = value.lo
    starts = np.arange(0, indices.size + 1, len(entries), dtype=np.int32)

    def matrix(data: Array, columns: Array) -> Sparse:
        return sparse.csr_array((data.ravel(), columns.ravel(), starts), shape=(rows, width))

    # SciPy may sort the indices of a matrix in place, so the two cannot share them.
    return matrix(values, indices), matrix(lows, indices.copy()) if has_low_parts else None
