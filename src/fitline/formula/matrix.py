"""Evaluate the working columns of a design on a block of rows."""

from collections.abc import Sequence
from itertools import accumulate, product, repeat
from operator import mul
from typing import Any

import numpy as np
from scipy import sparse

from fitline.core.arrays import Array, Sparse
from fitline.core.polynomial import products
from fitline.core.solvers.cholesky import careful_inverse_cholesky
from fitline.core.summary import double_double
from fitline.core.summary.double_double import DoubleDouble, rounded
from fitline.core.summary.rows import Piece, Rows
from fitline.errors import DataError
from fitline.formula.design import Design
from fitline.formula.expressions import Call, Name
from fitline.formula.specification import Category, Numeric, Term
from fitline.tables.block import Block

_BLOCK_CELLS = 3_000_000


def rows_per_block(design: Design) -> int:
    """How many rows can be evaluated at once in a modest amount of memory."""
    per_row = sum(
        np.prod([len(design.exponents(f)) for f in term if isinstance(f, Numeric)])
        for term in design.spec.terms
    )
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
        for term in (spec.terms[t] for t in design.working_order):
            places, values, width = _term_values(design, term, block, exact)
            if places is None:
                dense += [value[:, None] for value in values]
            else:
                entries += [
                    (len(computed) - len(dense) + p, v) for p, v in zip(places, values, strict=True)
                ]
            computed += [_is_computed(design, term)] * width
    targets = spec.values(spec.response, block)[:, None] if response else np.empty((block.size, 0))
    thin, low = _sparse(entries, block.size, len(computed) - len(dense))
    return Rows(dense, targets, spec.weights(block), thin, np.array(computed, dtype=bool), low)


def _is_computed(design: Design, term: Term) -> bool:
    numerics = [factor for factor in term if isinstance(factor, Numeric)]
    if len(numerics) != 1:
        return bool(numerics)
    given = isinstance(numerics[0].arguments[0], Name | Call)
    return design.is_centred(term) or numerics[0].is_poly or numerics[0].degree != 1 or not given


def _term_values(
    design: Design, term: Term, block: Block, exact: bool
) -> tuple[list[Array] | None, list[Any], int]:
    """For each combination of numeric parts: each row's column among the levels, and value."""
    codes: Any = None
    choices, stride = [], 1
    for factor in term:
        if isinstance(factor, Category):
            own = block[factor.column].codes_in(design.levels[factor.column.name]) * stride
            codes = own if codes is None else codes + own
        else:
            columns = numeric_columns(design, factor, block, design.is_centred(term), exact)
            choices.append([(place * stride, column) for place, column in enumerate(columns)])
        stride *= len(design.parts(factor))
    places, values = [], []
    for combination in product(*choices[::-1]):
        value = None
        for _, column in combination:
            value = (
                column if value is None else (DoubleDouble.of(value) if exact else value) * column
            )
        values.append(value)
        places.append(sum(place for place, _ in combination))
    return None if codes is None else [codes + place for place in places], values, stride


def numeric_columns(
    design: Design, factor: Numeric, block: Block, centred: bool, exact: bool
) -> list[Any]:
    arguments = [design.spec.values(argument, block, exact) for argument in factor.arguments]
    return basis_columns(design, factor, arguments, centred, exact)


def basis_columns(
    design: Design, factor: Numeric, arguments: Sequence[Any], centred: bool, exact: bool
) -> list[Any]:
    """The working columns of a factor, from the values of its arguments."""
    degree, ladders = design.top_degree(factor), []
    newton = centred or factor.orthonormal
    for text, x in zip(factor.argument_texts, arguments, strict=True):
        x = DoubleDouble.of(x) if exact and (newton or factor.is_poly or degree > 1) else x
        ladders.append(
            design.bases[text].values(x, degree)
            if newton
            else list(accumulate(repeat(x, degree), mul))
        )
    columns = products(ladders, design.exponents(factor))
    if centred or not factor.orthonormal:
        return columns
    orthonormal = _with_constant(columns).T @ orthonormaliser(design, factor)[:, 1:]
    return [orthonormal[:, j] if exact else orthonormal.hi[:, j] for j in range(degree)]


def _with_constant(columns: Sequence[Any]) -> DoubleDouble:
    stacked = DoubleDouble.of(np.ones((1 + len(columns), len(columns[0]))))
    for place, column in enumerate(columns, 1):
        stacked[place] = column
    return stacked


def basis_moments(design: Design, factor: Numeric, block: Block) -> DoubleDouble:
    """Sums of products of [1, the factor's Newton basis].

    As in R, they take no weights, and count rows that were dropped for the sake of other columns.
    """
    size = 1 + len(design.exponents(factor))
    total = DoubleDouble.zeros(size, size)
    for part in (
        piece for whole in filter(None, (block, block.rest)) for piece in whole.pieces(8192)
    ):
        with np.errstate(all="ignore"):
            basis = _with_constant(numeric_columns(design, factor, part, True, True))
        defined = np.isfinite(basis.hi).all(axis=0)
        if defined.any():
            total = total + double_double.gram(basis if defined.all() else basis[:, defined])
    return total


def orthonormaliser(design: Design, factor: Numeric) -> DoubleDouble:
    """The triangle that makes [1, the Newton basis] orthonormal, up to the factor's degree."""
    degree = design.degrees.get(factor.text, design.top_degree(factor))
    size = 1 + sum(sum(exponents) <= degree for exponents in design.exponents(factor))
    moments = design.moments[factor.text][:size, :size]
    lengths = np.sqrt(moments.hi.diagonal())
    root = careful_inverse_cholesky(moments, lengths, 1e-15 * lengths)
    if not root.hi.diagonal().all():
        raise DataError(
            f"The data have too few different values for {factor.text}. Lower its degree."
        )
    return root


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
