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
from fitline.formula.bases.basis import Basis, Label, term_text
from fitline.formula.bases.polynomial import Polynomial, polynomials_in
from fitline.formula.bases.splines import Smooth
from fitline.formula.design import Design

_WIDEST_CENTRED_TERM = 1000

# A column is known by its labels. x and I(x^2) share an owner, the text "x"; others own themselves.
_Key = frozenset[tuple[Basis | str, Label]]


def _owner(factor: Basis) -> Basis | str:
    if not isinstance(factor, Polynomial):
        return factor
    return factor.text if factor.is_poly else factor.argument_texts[0]


def _key(factors: Sequence[Basis], labels: Sequence[Label]) -> _Key:
    pairs = zip(factors, labels, strict=True)
    return frozenset((_owner(f), own) for f, own in pairs if isinstance(own, str) or any(own))


class _Columns:
    """Writes any product of labels as a sum of the model's own columns, where that can be done."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.rows: dict[_Key, int] = {frozenset(): 0} if design.spec.intercept else {}
        self.of_term: dict[int, list[int]] = {}
        for place in design.selected.tolist():
            column = design.columns[place]
            self.rows.setdefault(_key(design.terms[column.term], column.labels), 1 + place)
            self.of_term.setdefault(column.term, []).append(1 + place)

    def sum_for(self, key: _Key) -> list[tuple[int, int]] | None:
        if key in self.rows:
            return [(self.rows[key], 1)]
        for category in self.design.categories:
            base, levels = category.base(), category.levels
            if (category, base) in key:  # the base level is the whole less the other levels
                rest = key - {(category, base)}
                pieces = [(self.sum_for(rest), 1)]
                pieces += [(self.sum_for(rest | {(category, v)}), -1) for v in levels if v != base]
                if all(piece is not None for piece, _ in pieces):
                    return [(row, sign * s) for piece, sign in pieces for row, s in piece or ()]
            elif all(key | {(category, level)} in self.rows for level in levels):
                return [(self.rows[key | {(category, level)}], 1) for level in levels]
        return None

    def labels(self, term: int) -> list[list[Label]]:
        """For each factor of a term, the labels that its selected columns use."""
        columns = [self.design.columns[row - 1].labels for row in self.of_term[term]]
        return [list(dict.fromkeys(labels)) for labels in zip(*columns, strict=True)]

    def spill(self, term: int) -> tuple[Array, Array] | None:
        """The rows that a term's columns and those below them add up from, and how."""
        factors, columns = self.design.terms[term], self.design.columns
        own = {_key(factors, columns[row - 1].labels): row for row in self.of_term[term]}
        lowered = list(map(_with_lower, factors, self.labels(term)))
        if prod(map(len, lowered)) > _WIDEST_CENTRED_TERM:
            return None
        keys = [_key(factors, labels[::-1]) for labels in product(*lowered[::-1])]
        sums = [[(own[key], 1)] if key in own else self.sum_for(key) for key in keys]
        if None in sums:
            return None
        rows = np.unique([row for pieces in sums for row, _ in pieces or ()])
        matrix = np.zeros((len(rows), len(keys)))
        for place, pieces in enumerate(sums):
            for row, sign in pieces or ():
                matrix[np.searchsorted(rows, row), place] += sign
        return rows, matrix


def _with_lower(factor: Basis, labels: list[Label]) -> list[Label]:
    if not isinstance(factor, Polynomial):
        return labels
    if factor.is_poly:
        return [(0,) * len(factor.arguments), *labels]
    return [(power,) for power in range(1 + (factor.degree or 0))]


def with_centring(design: Design) -> Design:
    """The design with every term centred that can be."""
    if not any(factor.newton for factor in polynomials_in(design.bases)):
        return design
    columns, centred = _Columns(design), set()
    for place, term in enumerate(design.terms):
        curved = any(len(term) > 1 or not f.is_straight for f in polynomials_in(term))
        distinct = len(set(map(_owner, term))) == len(term)
        # A smooth's penalty would depend on the centre of whatever multiplies it.
        distinct &= not any(isinstance(factor, Smooth) for factor in term)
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
        for place, term in enumerate(self.design.terms):
            if not self.design.is_centred(term) or place not in columns.of_term:
                continue
            spill = columns.spill(place)
            if spill is None:
                raise DataError(
                    f"{term_text(term)} has too many levels to extend. Fit all the rows anew."
                )
            expansion = DoubleDouble.of(np.ones((1, 1)))
            for factor, labels in zip(term, columns.labels(place), strict=True):
                expansion = _kronecker(self._expansion(factor, labels), expansion)
            if not np.abs(expansion.hi).max() < 1e280:
                raise DataError(
                    f"The coefficients of {term_text(term)} in plain powers are too large for a "
                    "float. Lower the degree, or subtract the offset, as in poly(x - 2000)."
                )
            # Each row of the spill has few entries, so this sum keeps every digit of small ones.
            targets, sums = spill
            matrix = DoubleDouble.zeros(len(targets), expansion.shape[1])
            for key, signs in enumerate(sums.T):
                rows = np.flatnonzero(signs)
                matrix[rows] += expansion[None, key] * signs[rows, None]
            yield _Piece(place, np.array(columns.of_term[place]), targets, matrix)

    def _expansion(self, factor: Basis, labels: list[Label]) -> DoubleDouble:
        """Column j writes working label j in the user's labels and those below them."""
        if not isinstance(factor, Polynomial):
            return DoubleDouble.of(np.eye(len(labels)))
        if factor.orthonormal or (self._orthonormal and factor.degree is None):
            assert factor.moments is not None
            root = factor.orthonormaliser
            triangle = root.T @ factor.moments[: len(root), : len(root)]
            triangle[0] = triangle[0] * root[0, 0]  # the constant is 1, not of length 1
            return triangle.scaled(np.triu(np.ones(triangle.shape)))[:, 1:]
        return in_powers(factor.newton, _with_lower(factor, labels), labels)  # type: ignore[arg-type]

    def exactly(self, coefficients: DoubleDouble) -> DoubleDouble:
        result = coefficients.copy() if self.pieces else coefficients
        for piece in self.pieces:
            result[piece.sources] = 0.0
        for piece in self.pieces:
            result[piece.targets] += piece.matrix @ coefficients[piece.sources]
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
        unsound = set()
        for piece in self.pieces:
            aliased, present = ~np.isin(piece.targets, kept), np.isin(piece.sources, kept)
            if piece.matrix.hi[np.ix_(aliased, present)].any():
                unsound.add(term_text(self.design.terms[piece.term]))
        return frozenset(unsound)

    def couples_terms(self) -> bool:
        """Whether any term spills into another, the intercept aside."""
        return any(len(np.setdiff1d(piece.targets, [0, *piece.sources])) for piece in self.pieces)


def _kronecker(slow: DoubleDouble, fast: DoubleDouble) -> DoubleDouble:
    table = slow[:, None, :, None] * fast[None, :, None, :]
    shape = len(slow) * len(fast), -1
    return DoubleDouble(table.hi.reshape(shape), table.lo.reshape(shape))
