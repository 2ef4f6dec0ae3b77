"""The design: how a block of a table becomes numeric rows. It is plain data, and it is saved.

The *working* columns are chosen for the arithmetic. A category has one for every level, so that
summaries with different levels can be merged; products and powers are *centred*, that is, built
from Newton bases. The model's own columns are a selection of these, and `basis_change` turns their
coefficients into those of the columns that the user wrote.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import log10, prod
from typing import Any, NamedTuple, Self

import numpy as np

from fitline.core.arrays import Array
from fitline.core.summary.limits import LARGEST_VALUE, OutOfRange, require_width
from fitline.errors import quoted
from fitline.formula.bases.basis import Basis, Label, Sample, Term, term_text
from fitline.formula.bases.levels import Category
from fitline.formula.bases.polynomial import Polynomial, polynomials_in
from fitline.formula.bases.splines import Smooth
from fitline.formula.expressions import text_of
from fitline.formula.specification import Specification
from fitline.formula.survey import spanned
from fitline.tables.block import Field

_MOST_DIGITS = 100  # before or after the point, in a product of plain powers


class Column(NamedTuple):
    term: int
    labels: tuple[Label, ...]


@dataclass(frozen=True)
class Design:
    """`bases` are the terms' factors, with what they have learned. `ranges` go by expression."""

    spec: Specification
    bases: Sequence[Basis]
    ranges: Mapping[str, tuple[float, float]]
    centred: frozenset[str] = frozenset()

    @staticmethod
    def learn(sample: Sample) -> Design:
        bases = [factor.learned(sample) for factor in sample.spec.factors]
        design = Design(sample.spec, bases, sample.survey.ranges)
        design.require_width()
        return design

    def extended(self, sample: Sample) -> Design:
        """With the levels, ranges and whatever else more rows add."""
        plain = {factor for term in self.terms if not self.is_centred(term) for factor in term}
        added = sample.survey.ranges
        ranges = {text: spanned([own, added[text]]) for text, own in self.ranges.items()}
        bases = [basis.extended(sample, basis not in plain) for basis in self.bases]
        design = replace(self, bases=bases, ranges=ranges)
        design.require_width()
        return design

    @cached_property
    def terms(self) -> list[Term]:
        learned = {basis: basis for basis in self.bases}
        return [tuple(learned[factor] for factor in term) for term in self.spec.terms]

    @cached_property
    def categories(self) -> list[Category]:
        return [basis for basis in self.bases if isinstance(basis, Category)]

    @cached_property
    def levels(self) -> dict[str, Sequence[str]]:
        return {category.column.name: category.levels for category in self.categories}

    @cached_property
    def searched(self) -> list[Polynomial]:
        """The polynomials whose degree is chosen from the data."""
        return [basis for basis in polynomials_in(self.bases) if basis.degree is None]

    @cached_property
    def smooth_terms(self) -> list[int]:
        return [t for t, term in enumerate(self.terms) if any(isinstance(f, Smooth) for f in term)]

    def with_degrees(self, degrees: Sequence[int]) -> Self:
        """One for each of `searched`."""
        pairs = zip(self.searched, degrees, strict=True)
        return self._with([replace(basis, chosen=degree) for basis, degree in pairs])

    def _with(self, changed: Sequence[Basis]) -> Self:
        new = {basis: basis for basis in changed}
        return replace(self, bases=[new.get(old, old) for old in self.bases]) if new else self

    def without_overflow(self) -> Self:
        """With limits at which the plain powers of a term that is not centred can be squared."""
        limits = {factor: factor.limit for factor in self.searched}
        for _, powers in self._plain_powers():
            digits = {f: max(map(abs, self._exponents_of_ten(f))) + 1e-9 for f in powers}
            searched = [factor for factor in powers if factor.degree is None]
            for factor in searched:
                room = _MOST_DIGITS - sum(f.degree * digits[f] for f in powers if f.degree)
                highest = max(int(room / len(searched) / digits[factor]), 1)
                limits[factor] = min(limits[factor], highest)
        return self._with([replace(factor, limit=limit) for factor, limit in limits.items()])

    def require_size(self) -> None:
        """Refuse a product of plain powers whose square would underflow."""
        for term, powers in self._plain_powers():
            digits = sum(f.top_degree * min(self._exponents_of_ten(f)) for f in powers)
            if digits < -log10(LARGEST_VALUE):
                raise OutOfRange(0).about(quoted(term_text(term)))

    def _plain_powers(self) -> Iterator[tuple[Term, list[Polynomial]]]:
        for term in self.terms:
            if not self.is_centred(term):
                yield term, [factor for factor in polynomials_in(term) if not factor.orthonormal]

    def _exponents_of_ten(self, factor: Polynomial) -> list[float]:
        """Of the largest value of each argument."""
        return [log10(max(map(abs, self.ranges[text])) or 1.0) for text in factor.argument_texts]

    def range_of(self, column: Field) -> tuple[float, float]:
        return self.ranges[text_of(self.spec.node(column.name))]

    def require_width(self) -> None:
        terms = zip(self.terms, self.contrasts, strict=True)
        require_width(sum(prod(f.width - (f in coded) for f in term) for term, coded in terms))
        working = sum(prod(factor.width for factor in term) for term in self.terms)
        if working > 15_000:
            require_width(working)

    @cached_property
    def contrasts(self) -> list[dict[Basis, str]]:
        """For each term, the base level of each category that leaves one out.

        It does so if the rest of the term is already in the model, as in R.
        """
        earlier: list[frozenset[Basis]] = [frozenset()] if self.spec.intercept else []
        result = []
        for term in self.terms:
            coded: dict[Basis, str] = {}
            for category in (f for f in term if isinstance(f, Category)):
                rest = frozenset(term) - {category}
                beyond_rest = (other - rest for other in earlier if rest <= other)
                if any(all(isinstance(f, Category) for f in extra) for extra in beyond_rest):
                    coded[category] = category.base()
            result.append(coded)
            earlier.append(frozenset(term))
        return result

    @cached_property
    def working_order(self) -> list[int]:
        """The terms as their working columns are laid out: the dense ones, then the sparse."""
        is_sparse = [any(isinstance(f, Category) for f in term) for term in self.spec.terms]
        return sorted(range(len(is_sparse)), key=is_sparse.__getitem__)

    @cached_property
    def columns(self) -> list[Column]:
        """The working columns. Within a term, the first factor varies fastest."""
        return [
            Column(t, labels[::-1])
            for t in self.working_order
            for labels in product(*(factor.labels for factor in self.terms[t][::-1]))
        ]

    def factors_of(self, column: Column) -> Iterator[tuple[Basis, Label]]:
        return zip(self.terms[column.term], column.labels, strict=True)

    @cached_property
    def selected(self) -> Array:
        """The working columns that are in the model, in the order in which they are reported."""

        def wanted(column: Column) -> bool:
            bases, pairs = self.contrasts[column.term], self.factors_of(column)
            return all(f.in_model(label) and bases.get(f) != label for f, label in pairs)

        chosen = [place for place, column in enumerate(self.columns) if wanted(column)]
        return np.array(sorted(chosen, key=lambda place: self.columns[place].term), dtype=np.intp)

    @cached_property
    def reported(self) -> Array:
        """Rows of a solution's coefficients, in the order of the coefficient table."""
        return np.concatenate((np.zeros(int(self.spec.intercept), np.intp), 1 + self.selected))

    @cached_property
    def changes(self) -> dict[bool, Any]:
        """Where `BasisChange` keeps its work, which every fit of this design needs again."""
        return {}

    def term_rows(self, kept: Array) -> dict[int, Array]:
        """For each term that has any, the rows of a solution that are kept and belong to it."""
        rows: dict[int, list[int]] = {}
        for row in kept[kept > 0].tolist():
            rows.setdefault(self.columns[row - 1].term, []).append(row)
        return {term: np.array(rows[term]) for term in sorted(rows)}

    def column_degrees(self, factor: Polynomial) -> Array:
        """The degree in one polynomial of each selected column."""
        labels = (dict(self.factors_of(self.columns[place])) for place in self.selected)
        return np.array([sum(map(int, own.get(factor, ()))) for own in labels])

    def name(self, row: int, *, as_powers: bool = False) -> str:
        """R's name for a row of the coefficients. `as_powers` is for writing an equation."""
        if row == 0:
            return "(Intercept)"
        names = (f.name(label, as_powers) for f, label in self.factors_of(self.columns[row - 1]))
        return ("*" if as_powers else ":").join(names)

    def is_centred(self, term: Term) -> bool:
        return term_text(term) in self.centred
