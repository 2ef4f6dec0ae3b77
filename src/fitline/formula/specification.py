"""A formula bound to the columns of a table: which are read, as what, and which rows count."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fitline.core.arrays import Array
from fitline.errors import DataError, FormulaError, quoted
from fitline.formula.bases.basis import Basis, Term, term_text
from fitline.formula.bases.levels import Category
from fitline.formula.bases.polynomial import Polynomial
from fitline.formula.expressions import Expression, Name, as_power, evaluate, names_in, text_of
from fitline.formula.parser import parse
from fitline.formula.terms import Factor, Formula, expand
from fitline.tables.block import NUMERIC_KINDS, Block, Field, Kind, Labels, is_missing
from fitline.tables.source import Source

_FOR_CATEGORIES = " To predict a category, use classify; or for two levels, family='binomial'."


class Parts(NamedTuple):
    response: Expression
    terms: list[Term]
    intercept: bool
    offsets: Sequence[Expression] = ()


@dataclass(frozen=True)
class Specification:
    """`dot` is what "." stands for. `roles` names the columns of weights, cluster, order and by.

    With `labelled`, the response is a class and not a number. If it has two `outcomes`, the second
    counts as 1 and the first as 0. A model that is `built` from its parts needs no formula.
    """

    formula: str
    dot: Sequence[str]
    kinds: Mapping[str, Kind]
    roles: Mapping[str, str] = field(default_factory=dict)
    labelled: bool = False
    outcomes: Sequence[str] = ()
    built: Parts | None = None

    @staticmethod
    def bind(
        formula: Formula,
        source: Source,
        roles: Mapping[str, str],
        *,
        labelled: bool | None = False,
        dot: Sequence[str] | None = None,
    ) -> Specification:
        """`labelled` is None to go by what the response's column holds."""
        spelled = {source.resolve(name): name for name in (*roles.values(), *formula.names)}
        in_response = set(names_in(formula.response))
        spoken_for = in_response | {name for role, name in roles.items() if role != "order"}
        taken = {source.resolve(name) for name in spoken_for}
        if dot is None:
            dot = [spelled.get(name, name) for name in source.names if name and name not in taken]
        dot = [name for name in dot if name not in in_response]
        used = {*in_response, *roles.values(), *(n for o in formula.offsets for n in names_in(o))}
        for term in expand(formula.right, dot)[0]:
            used.update(name for factor in term for name in factor.column_names)
        kinds = {name: source.kind(source.resolve(name)) for name in sorted(used)}
        needed = used | set(formula.names)
        dot = [name for name in dot if name in needed]
        if labelled is None:
            response = formula.response
            labelled = isinstance(response, Name) and kinds[response.name] in (
                "category",
                "labelled",
            )
        bound = Specification(formula.text, dot, kinds, roles, labelled)
        bound.validate()
        return bound

    @cached_property
    def parts(self) -> Parts:
        if self.built is not None:
            return self.built
        formula = parse(self.formula)
        terms, intercept = expand(formula.right, self.dot)
        bound = [tuple(map(self._bound, term)) for term in terms]
        return Parts(formula.response, bound, intercept, formula.offsets)

    @property
    def response(self) -> Expression:
        return self.parts.response

    @property
    def terms(self) -> list[Term]:
        return self.parts.terms

    @property
    def intercept(self) -> bool:
        return self.parts.intercept

    @cached_property
    def offsets(self) -> dict[str, Expression]:
        return {text_of(offset): offset for offset in self.parts.offsets}

    def _bound(self, factor: Factor) -> Basis:
        if isinstance(factor, Basis):
            return factor
        expression = factor.expression
        if isinstance(expression, Name) and self.kinds[expression.name] not in NUMERIC_KINDS:
            return Category(text_of(expression), (), Field(expression.name, "category"))
        argument, power = as_power(expression)
        return Polynomial(text_of(expression), (argument,), power)

    @cached_property
    def factors(self) -> list[Basis]:
        return list(dict.fromkeys(factor for term in self.terms for factor in term))

    @cached_property
    def categories(self) -> list[Category]:
        return [factor for factor in self.factors if isinstance(factor, Category)]

    @property
    def chooses_degrees(self) -> bool:
        return any(isinstance(f, Polynomial) and f.degree is None for f in self.factors)

    @cached_property
    def arguments(self) -> dict[str, Expression]:
        """The expressions that the factors are built on, by their text."""
        return {text_of(a): a for factor in self.factors for a in factor.arguments}

    def number_field(self, name: str) -> Field:
        return Field(name, self.kinds[name] if self.kinds[name] in NUMERIC_KINDS else "number")

    def role_field(self, role: str) -> Field | None:
        if role not in self.roles:
            return None
        name = self.roles[role]
        return Field(name, "category") if role in ("cluster", "by") else self.number_field(name)

    @cached_property
    def predictor_fields(self) -> list[Field]:
        """The columns that a prediction needs."""
        exposures = (self.number_field(n) for o in self.offsets.values() for n in names_in(o))
        categories = (category.column for category in self.categories)
        return list(dict.fromkeys((*self.number_fields, *categories, *exposures)))

    @cached_property
    def number_fields(self) -> list[Field]:
        """Those whose effects are estimated, and so are known only within their range."""
        names = (name for argument in self.arguments.values() for name in names_in(argument))
        return list(dict.fromkeys(map(self.number_field, names)))

    @cached_property
    def response_fields(self) -> list[Field]:
        names = names_in(self.response)
        return [Field(n, "category") if self.labelled else self.number_field(n) for n in names]

    @cached_property
    def fields(self) -> list[Field]:
        roles = filter(None, map(self.role_field, self.roles))
        return list(dict.fromkeys((*self.response_fields, *self.predictor_fields, *roles)))

    @cached_property
    def ranged(self) -> dict[str, Expression]:
        """The columns and expressions whose ranges a model keeps, by their text."""
        own: list[Expression] = [Name(f.name) for f in self.fields if f.kind != "category"]
        if not self.labelled:
            own.append(self.response)
        return (
            {text_of(expression): expression for expression in own} | self.arguments | self.offsets
        )

    def validate(self) -> None:
        if not self.terms and not self.intercept:
            raise FormulaError(
                "The formula has no terms and no intercept: there is nothing to fit."
            )
        if self.labelled and not isinstance(self.response, Name):
            raise FormulaError(
                "To classify, the left of the ~ must be the column of classes itself."
            )
        response = text_of(self.response)
        if response in map(term_text, self.terms):
            raise FormulaError(
                f"{quoted(response)} is on both sides of the ~. Remove it from the right."
            )
        for column in self.fields:
            if column.kind == "number" and self.kinds[column.name] == "category":
                is_response = column in self.response_fields
                advice = _FOR_CATEGORIES if is_response else ""
                raise DataError(
                    f"Column {quoted(column.name)} holds text, but is used as a number.{advice}"
                )

    def values(self, expression: Expression, block: Block, exact: bool = False) -> Any:
        with np.errstate(all="ignore"):  # whoever asks reports the rows that are undefined
            return evaluate(expression, lambda name: block[self.number_field(name)], exact)

    def response_values(self, block: Block) -> Array:
        if self.outcomes:
            return 1.0 + block[self.response_fields[0]].codes_in(self.outcomes[1:])
        return self.values(self.response, block)

    def offset(self, block: Block) -> Any:
        return sum((self.values(offset, block) for offset in self.offsets.values()), 0.0)

    def weights(self, block: Block) -> Any:
        column = self.role_field("weights")
        return None if column is None else block.columns.get(column)

    def usable_rows(self, block: Block) -> Block:
        """The block without its rows that have a missing value or no weight."""
        keep: Any = np.True_
        for column in map(block.__getitem__, self.fields):
            lowest = (column.codes if isinstance(column, Labels) else column).min(initial=0)
            if np.isnan(lowest) or (isinstance(column, Labels) and lowest < 0):
                keep = keep & ~is_missing(column)
        weights = self.weights(block)
        if weights is not None:
            if (weights < 0).any():
                row = int(np.argmax(weights < 0))
                raise DataError(
                    f"Column {quoted(self.roles['weights'])}, {block.place(row)}: the weight "
                    f"{weights[row]:g} is negative. Weights must be zero or more."
                )
            keep = keep & (weights > 0)
        return block.keep(keep)

    def rewritten(self, response: str | None = None, terms: Sequence[str] | None = None) -> str:
        """The formula with another response or other terms."""
        left = text_of(self.response) if response is None else response
        if terms is None:
            return f"{left} ~ {self.formula[self._tilde() + 1 :].strip()}"
        parts = [*terms, *(f"offset({text})" for text in self.offsets)]
        parts = parts if self.intercept else ["0", *parts]
        return f"{left} ~ {' + '.join(parts) or '1'}"

    def _tilde(self) -> int:
        tildes = (place for place, sign in enumerate(self.formula) if sign == "~")
        return next(place for place in tildes if self.formula.count("`", 0, place) % 2 == 0)
