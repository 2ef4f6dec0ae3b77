"""From coefficients of the centred working columns to those of the columns that the user wrote.

(a - 3)(b - 5) = ab - 5a - 3b + 15, so a centred column spills into the columns below it. A term
can be centred only if the model has all of those.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod

import numpy as np

from fitline.core.arrays import Array
from fitline.core.polynomial import in_powers
from fitline.core.summary.double_double import DoubleDouble
from fitline.errors import DataError
from fitline.formula.design import Design, Label
from fitline.formula.matrix import orthonormaliser
from fitline.formula.specification import Category, Numeric, term_text

_WIDEST_CENTRED_TERM = 1000

# A column is known by its parts. x and I(x^2) share an owner, the text "x"; others own themselves.
_Key = frozenset[tuple[Category | str, Label]]


def _owner(factor: Category | Numeric) -> Category | str:
    if isinstance(factor, Category):
        return factor
    return factor.text if factor.is_poly else factor.argument_texts[0]


def _key(factors: Sequence[Category | Numeric], parts: Sequence[Label]) -> _Key:
    pairs = zip(factors, parts, strict=True)
    return frozenset((_owner(f), part) for f, part in pairs if isinstance(part, str) or any(part))


class _Columns:
    """Writes any product of parts as a sum of the model's own columns, where that can be done."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.rows: dict[_Key, int] = {frozenset(): 0} if design.spec.intercept else {}
        self.of_term: dict[int, list[int]] = {}
        for place in design.selected.tolist():
            column = design.columns[place]
            self.rows.setdefault(_key(design.spec.terms[column.term], column.parts), 1 + place)
            self.of_term.setdefault(column.term, []).append(1 + place)

    def sum_for(self, key: _Key) -> list[tuple[int, int]] | None:
        if key in self.rows:
            return [(self.rows[key], 1)]
        for category in self.design.spec.categories:
            base, levels = self.design.base(category), self.design.parts(category)
            if (category, base) in key:  # the base level is the whole less the other levels
                rest = key - {(category, base)}
                pieces = [(self.sum_for(rest), 1)]
                pieces += [(self.sum_for(rest | {(category, v)}), -1) for v in levels if v != base]
                if all(piece is not None for piece, _ in pieces):
                    return [(row, sign * s) for piece, sign in pieces for row, s in piece or ()]
            elif all(key | {(category, level)} in self.rows for level in levels):
                return [(self.rows[key | {(category, level)}], 1) for level in levels]
        return None

    def parts(self, term: int) -> list[list[Label]]:
        """For each factor of a term, the parts that its selected columns use."""
        columns = [self.design.columns[row - 1].parts for row in self.of_term[term]]
        return [list(dict.fromkeys(parts)) for parts in zip(*columns, strict=True)]

    def spill(self, term: int) -> tuple[Array, Array] | None:
        """The rows that a term's columns and those below them add up from, and how."""
        factors = self.design.spec.terms[term]
        own = {_key(factors, self.design.columns[row - 1].parts): row for row in self.of_term[term]}
        lowered = [
            _with_lower(f, parts) for f, parts in zip(factors, self.parts(term), strict=True)
        ]
        if prod(map(len, lowered)) > _WIDEST_CENTRED_TERM:
            return None
        keys = [_key(factors, parts[::-1]) for parts in product(*lowered[::-1])]
        sums = [[(own[key], 1)] if key in own else self.sum_for(key) for key in keys]
        if None in sums:
            return None
        rows = np.unique([row for pieces in sums for row, _ in pieces or ()])
        matrix = np.zeros((len(rows), len(keys)))
        for place, pieces in enumerate(sums):
            for row, sign in pieces or ():
                matrix[np.searchsorted(rows, row), place] += sign
        return rows, matrix


def _with_lower(factor: Category | Numeric, parts: list[Label]) -> list[Label]:
    if isinstance(factor, Category):
        return parts
    if factor.is_poly:
        return [(0,) * len(factor.arguments), *parts]
    return [(power,) for power in range(1 + (factor.degree or 0))]


def with_centring(design: Design) -> Design:
    """The design with every term centred that can be."""
    if not design.bases:
        return design
    columns, centred = _Columns(design), set()
    for place, term in enumerate(design.spec.terms):
        numerics = [factor for factor in term if isinstance(factor, Numeric)]
        curved = any(len(term) > 1 or f.is_poly or f.degree != 1 for f in numerics)
        distinct = len(set(map(_owner, term))) == len(term)
        if curved and distinct and place in columns.of_term and columns.spill(place) is not None:
            centred.add(term_text(term))
    return replace(design, centred=frozenset(centred))


@dataclass(frozen=True)
class _Piece:
    term: int
    sources: Array
    targets: Array
    matrix: DoubleDouble


class BasisChange:
    """A linear map on coefficients of [1, working columns], which leaves most of them alone.

    With `orthonormal`, polynomials of chosen degree come out orthonormal and not as powers.
    """

    def __init__(self, design: Design, *, orthonormal: bool = False) -> None:
        self.design, self._orthonormal = design, orthonormal
        if orthonormal not in design.changes:
            with np.errstate(all="ignore"):
                pieces = list(self._pieces(_Columns(design))) if design.centred else []
            design.changes[orthonormal] = pieces
        self.pieces: list[_Piece] = design.changes[orthonormal]

    def _pieces(self, columns: _Columns) -> Iterator[_Piece]:
        for place, term in enumerate(self.design.spec.terms):
            if not self.design.is_centred(term) or place not in columns.of_term:
                continue
            spill = columns.spill(place)
            if spill is None:
                raise DataError(
                    f"{term_text(term)} has too many levels to extend. Fit all the rows anew."
                )
            expansion = DoubleDouble.of(np.ones((1, 1)))
            for factor, parts in zip(term, columns.parts(place), strict=True):
                expansion = _kronecker(self._expansion(factor, parts), expansion)
            if not np.abs(expansion.hi).max() < 1e280:
                raise DataError(
                    f"The coefficients of {term_text(term)} in plain powers are too large for a "
                    "float. Lower the degree, or subtract the offset, as in poly(x - 2000)."
                )
            # Each row of the spill has few entries, so this sum keeps every digit of small ones.
            matrix = DoubleDouble.zeros(len(spill[0]), expansion.shape[1])
            for key, signs in enumerate(spill[1].T):
                rows = np.flatnonzero(signs)
                matrix[rows] = matrix[rows] + expansion[None, key] * signs[rows, None]
            yield _Piece(place, np.array(columns.of_term[place]), spill[0], matrix)

    def _expansion(self, factor: Category | Numeric, parts: list[Label]) -> DoubleDouble:
        """Column j writes working part j in the user's parts and those below them."""
        if isinstance(factor, Category):
            return DoubleDouble.of(np.eye(len(parts)))
        if factor.orthonormal or (self._orthonormal and factor.degree is None):
            root = orthonormaliser(self.design, factor)
            triangle = root.T @ self.design.moments[factor.text][: len(root), : len(root)]
            triangle[0] = triangle[0] * root[0, 0]  # the constant is 1, not of length 1
            return triangle.scaled(np.triu(np.ones(triangle.shape)))[:, 1:]
        bases = [self.design.bases[text] for text in factor.argument_texts]
        return in_powers(bases, _with_lower(factor, parts), parts)  # type: ignore[arg-type]

    def exactly(self, coefficients: DoubleDouble) -> DoubleDouble:
        result = coefficients.copy() if self.pieces else coefficients
        for piece in self.pieces:
            result[piece.sources] = 0.0
        for piece in self.pieces:
            result[piece.targets] = (
                result[piece.targets] + piece.matrix @ coefficients[piece.sources]
            )
        return result

    def roughly(self, coefficients: Array) -> Array:
        result = coefficients.copy() if self.pieces else coefficients
        for piece in self.pieces:
            result[piece.sources] = 0.0
        for piece in self.pieces:
            result[piece.targets] += piece.matrix.hi @ coefficients[piece.sources]
        return result

    def unsound_terms(self, kept: Array) -> frozenset[str]:
        """The terms that spill into an aliased column, which has no coefficient to take it."""
        return frozenset(
            term_text(self.design.spec.terms[piece.term])
            for piece in self.pieces
            if piece.matrix.hi[
                np.ix_(~np.isin(piece.targets, kept), np.isin(piece.sources, kept))
            ].any()
        )

    def couples_terms(self) -> bool:
        """Whether any term spills into another, the intercept aside."""
        return any(len(np.setdiff1d(piece.targets, [0, *piece.sources])) for piece in self.pieces)


def _kronecker(slow: DoubleDouble, fast: DoubleDouble) -> DoubleDouble:
    table = slow[:, None, :, None] * fast[None, :, None, :]
    shape = len(slow) * len(fast), -1
    return DoubleDouble(table.hi.reshape(shape), table.lo.reshape(shape))
