"""The design: how a block of a table becomes numeric rows. It is plain data, and it is saved.

The *working* columns are chosen for the arithmetic. A category has one for every level, so that
summaries with different levels can be merged; products and powers are *centred*, that is, built
from Newton bases. The model's own columns are a selection of these, and `basis_change` turns their
coefficients into those of the columns that the user wrote.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from math import log10, prod
from typing import Any, NamedTuple

import numpy as np

from fitline.core.arrays import Array
from fitline.core.polynomial import Exponents, NewtonBasis, count_monomials, monomials
from fitline.core.summary.double_double import DoubleDouble
from fitline.core.summary.limits import LARGEST_VALUE, OutOfRange, require_width
from fitline.errors import DataError, counted, quoted
from fitline.formula.expressions import Name, text_of
from fitline.formula.levels import base_level, sorted_levels
from fitline.formula.specification import Category, Numeric, Specification, Term, term_text
from fitline.formula.survey import Survey
from fitline.tables.block import Field

_SEARCH_COLUMNS = 300  # a search for degrees stops before its polynomials have this many columns

_MOST_DIGITS = 100  # before or after the point, in a product of plain powers

Label = str | Exponents  # a level of a category, or a monomial of a numeric factor


class Column(NamedTuple):
    term: int
    parts: tuple[Label, ...]


@dataclass(frozen=True)
class Design:
    """`levels` go by column, `bases` and `ranges` by expression, and the rest by factor or term.

    For a polynomial whose degree is chosen, `limits` holds the highest tried and `degrees` the
    choice. `moments` are the sums of products of [1, its basis], which define the orthonormal one.
    """

    spec: Specification
    levels: Mapping[str, Sequence[str]]
    ranges: Mapping[str, tuple[float, float]]
    bases: Mapping[str, NewtonBasis]
    limits: Mapping[str, int]
    centred: frozenset[str] = frozenset()
    moments: Mapping[str, DoubleDouble] = field(default_factory=dict)
    degrees: Mapping[str, int] = field(default_factory=dict)

    @staticmethod
    def learn(
        spec: Specification,
        survey: Survey,
        declared: Mapping[str, Sequence[str] | None],
        max_degree: int,
    ) -> Design:
        levels = {
            name: sorted_levels(list(survey.levels[name]), declared.get(name))
            for name, _ in (c.column for c in spec.categories)
        }
        design = Design(spec, levels, survey.ranges, {}, {})
        limits = {
            f.text: design._highest_degree(f, survey, max_degree)
            for f in spec.numerics
            if f.degree is None
        }
        design = replace(design, limits=limits)
        design.require_width()
        needed: dict[str, int] = {}
        for factor in spec.numerics:
            for text in set(factor.argument_texts) & survey.outlines.keys():
                needed[text] = max(needed.get(text, 1), design.top_degree(factor))
                distinct = len(survey.outlines[text])
                if factor.orthonormal and distinct <= design.top_degree(factor):
                    raise DataError(
                        f"{factor.text} needs more than {factor.degree} different values of "
                        f"{quoted(text)}, which has {counted(distinct, 'value')}. Lower the degree."
                    )
        return replace(
            design, bases={t: NewtonBasis.through(survey.outlines[t], d) for t, d in needed.items()}
        )

    def _highest_degree(self, factor: Numeric, survey: Survey, max_degree: int) -> int:
        def width(other: Category | Numeric) -> int:
            return (
                len(self.levels[other.column.name])
                if isinstance(other, Category)
                else count_monomials(len(other.arguments), other.degree or 3)
            )

        copies = sum(
            prod(width(f) for f in term if f != factor)
            for term in self.spec.terms
            if factor in term
        )
        room = min(max(_SEARCH_COLUMNS // copies, 5), survey.tally.used - 2)
        distinct = sum(len(survey.outlines[text]) - 1 for text in factor.argument_texts)
        degree = 1
        while (
            degree < min(max_degree, distinct)
            and count_monomials(len(factor.arguments), degree + 1) <= room
        ):
            degree += 1
        return degree

    def without_overflow(self) -> Design:
        """With limits at which the plain powers of a term that is not centred can be squared."""

        def digits(factor: Numeric) -> float:
            return max(map(abs, self._exponents_of_ten(factor))) + 1e-9

        limits = dict(self.limits)
        for term in self.spec.terms:
            numerics = [f for f in term if isinstance(f, Numeric) and not f.orthonormal]
            chosen = [factor for factor in numerics if factor.degree is None]
            if not chosen or self.is_centred(term):
                continue
            room = _MOST_DIGITS - sum(f.degree * digits(f) for f in numerics if f.degree)
            for factor in chosen:
                highest = max(int(room / len(chosen) / digits(factor)), 1)
                limits[factor.text] = min(limits[factor.text], highest)
        return replace(self, limits=limits)

    def require_size(self) -> None:
        """Refuse a product of plain powers whose square would underflow."""
        for term in self.spec.terms:
            numerics = [f for f in term if isinstance(f, Numeric) and not f.orthonormal]
            digits = sum(self.top_degree(f) * min(self._exponents_of_ten(f)) for f in numerics)
            if digits < -log10(LARGEST_VALUE) and not self.is_centred(term):
                raise OutOfRange(0).about(quoted(term_text(term)))

    def _exponents_of_ten(self, factor: Numeric) -> list[float]:
        """Of the largest value of each argument."""
        return [log10(max(map(abs, self.ranges[text])) or 1.0) for text in factor.argument_texts]

    def range_of(self, column: Field) -> tuple[float, float]:
        return self.ranges[text_of(Name(column.name))]

    def top_degree(self, factor: Numeric) -> int:
        return factor.degree or self.limits[factor.text]

    def require_width(self) -> None:
        def width(factor: Category | Numeric, dropped: bool) -> int:
            if isinstance(factor, Category):
                return len(self.levels[factor.column.name]) - dropped
            return (
                count_monomials(len(factor.arguments), self.top_degree(factor))
                if factor.is_poly
                else 1
            )

        terms = list(zip(self.spec.terms, self.contrasts, strict=True))
        require_width(sum(prod(width(f, f in coded) for f in term) for term, coded in terms))
        working = sum(prod(width(f, False) for f in term) for term, _ in terms)
        require_width(working if working > 15_000 else 0)

    def parts(self, factor: Category | Numeric) -> Sequence[Label]:
        return (
            self.levels[factor.column.name]
            if isinstance(factor, Category)
            else self.exponents(factor)
        )

    def exponents(self, factor: Numeric) -> list[Exponents]:
        degree = self.top_degree(factor)
        return monomials(len(factor.arguments), degree) if factor.is_poly else [(degree,)]

    def base(self, category: Category) -> str:
        return base_level(self.levels[category.column.name], category.base, category.column.name)

    @cached_property
    def contrasts(self) -> list[dict[Category, str]]:
        """For each term, the base level of each category that leaves one out.

        It does so if the rest of the term is already in the model, as in R.
        """
        spanned: list[frozenset[Category | Numeric]] = [frozenset()] * self.spec.intercept
        result = []
        for term in self.spec.terms:
            coded = {}
            for category in (f for f in term if isinstance(f, Category)):
                rest = frozenset(term) - {category}
                if any(
                    rest <= t and all(isinstance(f, Category) for f in t - rest) for t in spanned
                ):
                    coded[category] = self.base(category)
            result.append(coded)
            spanned.append(frozenset(term))
        return result

    @cached_property
    def working_order(self) -> list[int]:
        """The terms as their working columns are laid out: the dense ones, then the sparse."""
        terms = self.spec.terms
        return sorted(
            range(len(terms)), key=lambda t: any(isinstance(f, Category) for f in terms[t])
        )

    @cached_property
    def columns(self) -> list[Column]:
        """The working columns. Within a term, the first factor varies fastest."""
        return [
            Column(t, parts[::-1])
            for t in self.working_order
            for parts in product(*map(self.parts, self.spec.terms[t][::-1]))
        ]

    @cached_property
    def selected(self) -> Array:
        """The working columns that are in the model, in the order in which they are reported."""

        def wanted(column: Column) -> bool:
            return not any(
                self.contrasts[column.term].get(factor) == part
                if isinstance(factor, Category)
                else sum(map(int, part)) > self.degrees.get(factor.text, np.inf)
                for factor, part in zip(self.spec.terms[column.term], column.parts, strict=True)
            )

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

    def column_degrees(self, factor: Numeric) -> Array:
        """The degree in one polynomial of each selected column."""
        columns = (self.columns[place] for place in self.selected)
        parts = (
            dict(zip(self.spec.terms[c.term], c.parts, strict=True)).get(factor, ())
            for c in columns
        )
        return np.array([sum(part) for part in parts])

    def name(self, row: int, *, as_powers: bool = False) -> str:
        """R's name for a row of the coefficients. `as_powers` is for writing an equation."""
        if row == 0:
            return "(Intercept)"
        column = self.columns[row - 1]
        pairs = zip(self.spec.terms[column.term], column.parts, strict=True)
        return ("*" if as_powers else ":").join(_part_name(f, part, as_powers) for f, part in pairs)

    def is_centred(self, term: Term) -> bool:
        return term_text(term) in self.centred


def _part_name(factor: Category | Numeric, part: Label, as_powers: bool) -> str:
    if isinstance(factor, Category):
        return (
            f"[{text_of(Name(factor.column.name))} = {part}]"
            if as_powers
            else f"{factor.text}{part}"
        )
    if not factor.is_poly and not as_powers:
        return factor.text
    if factor.orthonormal or (not as_powers and factor.degree is not None and len(part) == 1):
        return f"{factor.text}{part[0]}"
    powers = zip(factor.arguments, part, strict=True)
    return ("*" if as_powers else ":").join(
        text_of(a, 5) + f"^{e}" * (e != 1) for a, e in powers if e
    )
