"""Numbers, their powers and poly(): in every case a polynomial in the arguments."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, repeat
from math import prod
from operator import mul
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from fitline.core.polynomial import Exponents, NewtonBasis, count_monomials, monomials, products
from fitline.core.solvers.cholesky import careful_inverse_cholesky
from fitline.core.summary.double_double import DoubleDouble, gram
from fitline.errors import DataError, counted, quoted
from fitline.formula.bases.basis import Basis, Label, Sample
from fitline.formula.expressions import Expression, text_of
from fitline.tables.block import Block

if TYPE_CHECKING:
    from fitline.formula.specification import Specification

_SEARCH_COLUMNS = 300  # a search for degrees stops before its polynomials have this many columns


@dataclass(frozen=True, eq=False)
class Polynomial(Basis):
    """A plain power has only that one column. `degree` is None where it is to be chosen.

    Then `limit` is the highest that is tried, and `chosen` the choice. `newton` has the centred
    basis of each argument, and `moments`, the sums of products of [1, that basis], define the
    orthonormal one.
    """

    degree: int | None
    is_poly: bool = False
    orthonormal: bool = False
    limit: int = 0
    chosen: int | None = None
    newton: tuple[NewtonBasis, ...] = ()
    moments: DoubleDouble | None = None

    SETTINGS: ClassVar[Mapping[str, type]] = {"degree": int, "raw": bool}
    IS_MULTIVARIATE: ClassVar[bool] = True

    @classmethod
    def of_call(cls, arguments: tuple[Expression, ...], settings: Mapping[str, Any]) -> Self:
        degree, raw = settings.get("degree"), settings.get("raw", False)
        words = [text_of(argument) for argument in arguments]
        if degree is not None:
            words.append(str(degree) if len(words) == 1 else f"degree = {degree}")
        if raw:
            words.append("raw = TRUE")
        orthonormal = degree is not None and not raw and len(arguments) == 1
        return cls(f"poly({', '.join(words)})", arguments, degree, True, orthonormal)

    @property
    def is_straight(self) -> bool:
        return self.degree == 1 and not self.is_poly

    @property
    def top_degree(self) -> int:
        return self.degree or self.limit

    @property
    def width(self) -> int:
        return count_monomials(len(self.arguments), self.top_degree) if self.is_poly else 1

    @cached_property
    def labels(self) -> list[Exponents]:
        degree = self.top_degree
        return monomials(len(self.arguments), degree) if self.is_poly else [(degree,)]

    def in_model(self, label: Label) -> bool:
        return self.chosen is None or sum(map(int, label)) <= self.chosen

    def learned(self, sample: Sample) -> Self:
        if self.argument_texts[0] not in sample.survey.outlines:
            return self
        outlines = [sample.survey.outlines[text] for text in self.argument_texts]
        degree = self.degree or self._highest_degree(sample)
        if self.orthonormal and len(outlines[0]) <= degree:
            raise DataError(
                f"{self.text} needs more than {degree} different values of "
                f"{quoted(self.argument_texts[0])}, which has "
                f"{counted(len(outlines[0]), 'value')}. Lower the degree."
            )
        newton = tuple(NewtonBasis.through(outline, degree) for outline in outlines)
        basis = replace(self, limit=degree, newton=newton)
        # A penalty on plain powers would depend on the offset of x, so it acts on orthonormal ones.
        if self.orthonormal or (self.degree is None and sample.penalised):
            return replace(basis, moments=sample.total(partial(basis._moments_of, sample.spec)))
        return basis

    def _highest_degree(self, sample: Sample) -> int:
        def width(other: Basis) -> int:
            if isinstance(other, Polynomial):
                return count_monomials(len(other.arguments), other.degree or 3)
            return other.learned(sample).width

        terms, survey = [term for term in sample.spec.terms if self in term], sample.survey
        copies = sum(prod(width(other) for other in term if other != self) for term in terms)
        room = min(max(_SEARCH_COLUMNS // copies, 5), survey.tally.used - 2)
        distinct = sum(len(survey.outlines[text]) - 1 for text in self.argument_texts)
        degree, highest = 1, min(sample.max_degree, distinct)
        while degree < highest and count_monomials(len(self.arguments), degree + 1) <= room:
            degree += 1
        return degree

    def extended(self, sample: Sample, centred: bool) -> Self:
        basis = replace(self, chosen=None)
        if self.moments is None or not centred:  # or the orthonormal columns were what was summed
            return basis
        more = sample.total(partial(self._moments_of, sample.spec))
        return replace(basis, moments=self.moments[: len(more), : len(more)] + more)

    def columns(self, arguments: Sequence[Any], centred: bool, exact: bool) -> list[Any]:
        degree, stable = self.top_degree, centred or self.orthonormal
        if exact and (stable or not self.is_straight):
            arguments = [DoubleDouble.of(x) for x in arguments]
        if stable:
            powers = [own.values(x, degree) for own, x in zip(self.newton, arguments, strict=True)]
        else:
            powers = [list(accumulate(repeat(x, degree), mul)) for x in arguments]
        columns = products(powers, self.labels)
        if centred or not self.orthonormal:
            return columns
        orthonormal = _with_constant(columns).T @ self.orthonormaliser[:, 1:]
        return [orthonormal[:, j] if exact else orthonormal.hi[:, j] for j in range(degree)]

    def _moments_of(self, spec: Specification, block: Block) -> DoubleDouble:
        """As in R, they take no weights, and count rows dropped for the sake of other columns."""
        total = DoubleDouble.zeros(1 + self.width, 1 + self.width)
        for whole in filter(None, (block, block.rest)):
            for piece in whole.pieces(8192):
                arguments = [spec.values(argument, piece, True) for argument in self.arguments]
                with np.errstate(all="ignore"):
                    basis = _with_constant(self.columns(arguments, True, True))
                defined = np.isfinite(basis.hi).all(axis=0)
                if defined.any():
                    total = total + gram(basis if defined.all() else basis[:, defined])
        return total

    @cached_property
    def orthonormaliser(self) -> DoubleDouble:
        """The triangle that makes [1, the Newton basis] orthonormal, up to the degree."""
        assert self.moments is not None
        size = 1 + sum(map(self.in_model, self.labels))
        moments = self.moments[:size, :size]
        lengths = np.sqrt(moments.hi.diagonal())
        triangle = careful_inverse_cholesky(moments, lengths, 1e-15 * lengths)
        if not triangle.hi.diagonal().all():
            raise DataError(
                f"The data have too few different values for {self.text}. Lower its degree."
            )
        return triangle

    def name(self, label: Label, as_powers: bool) -> str:
        if not self.is_poly and not as_powers:
            return self.text
        if self.orthonormal or (not as_powers and self.degree is not None and len(label) == 1):
            return f"{self.text}{label[0]}"
        powers = zip((text_of(x, 5) for x in self.arguments), label, strict=True)
        parts = [x if power == 1 else f"{x}^{power}" for x, power in powers if power]
        return ("*" if as_powers else ":").join(parts)

    def save(self, record: dict[str, Any]) -> None:
        # The powers of one argument share their first nodes, so the longest basis serves them all.
        for text, own in zip(self.argument_texts, self.newton, strict=False):
            if len(own.nodes) > len(record["bases"].get(text, {}).get("nodes", ())):
                record["bases"][text] = {"nodes": own.nodes, "scales": own.scales}
        if self.degree is None:
            record["limits"][self.text], record["degrees"][self.text] = self.limit, self.chosen
        if self.moments is not None:
            record["moments"][self.text] = self.moments

    def restored(self, record: Mapping[str, Any]) -> Self:
        saved = [record["bases"][text] for text in self.argument_texts if text in record["bases"]]
        return replace(
            self,
            limit=self.degree or record["limits"][self.text],
            chosen=record["degrees"].get(self.text),
            newton=tuple(NewtonBasis(own["nodes"], own["scales"]) for own in saved),
            moments=record["moments"].get(self.text),
        )


def _with_constant(columns: Sequence[Any]) -> DoubleDouble:
    stacked = DoubleDouble.of(np.ones((1 + len(columns), len(columns[0]))))
    for place, column in enumerate(columns, 1):
        stacked[place] = column
    return stacked


def polynomials_in(bases: Sequence[Basis]) -> list[Polynomial]:
    return [basis for basis in bases if isinstance(basis, Polynomial)]
