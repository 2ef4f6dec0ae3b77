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
from fitline.formula.bases.splines import Smooth
from fitline.formula.expressions import (
    DATE_PARTS,
    Derived,
    Expression,
    Name,
    as_power,
    evaluate,
    names_behind,
    names_in,
    text_of,
)
from fitline.formula.parser import parse
from fitline.formula.terms import Factor, Formula, expand
from fitline.formula.tokens import right_side
from fitline.tables.block import NUMERIC_KINDS, Block, Field, Kind, Labels, is_missing
from fitline.tables.source import Source

_FOR_CATEGORIES = " To predict a category, use classify; or for two levels, family='binomial'."


class Parts(NamedTuple):
    response: Expression
    terms: list[Term]
    intercept: bool
    offsets: Sequence[Expression] = ()
    absorbed: Sequence[Name] = ()
    derived: Sequence[Derived] = ()


@dataclass(frozen=True)
class Specification:
    """`dot` is what "." stands for. `roles` names the columns of weights, cluster, order and by.

    With `labelled`, the response is a class and not a number. If it has two `outcomes`, the second
    counts as 1 and the first as 0. A model that is `built` from its parts needs no formula.
    `learned` holds what derived columns took from the data. A column that only tells groups apart
    is read as numbers where it can be, which is far quicker, unless it is among the `text_keys`.
    """

    formula: str
    dot: Sequence[str]
    kinds: Mapping[str, Kind]
    roles: Mapping[str, str] = field(default_factory=dict)
    labelled: bool = False
    outcomes: Sequence[str] = ()
    built: Parts | None = None
    learned: Mapping[str, Any] | None = None
    text_keys: Sequence[str] = ()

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
        in_response = set(names_behind(formula.response))
        absorbed = {name for effect in formula.absorbed for name in names_behind(effect)}
        spoken_for = in_response | {name for role, name in roles.items() if role != "order"}
        spoken_for |= {effect.name for effect in formula.absorbed}
        taken = {source.resolve(name) for name in spoken_for}
        if dot is None:
            dot = [spelled.get(name, name) for name in source.names if name and name not in taken]
        dot = [name for name in dot if name not in in_response]
        used = {*in_response, *roles.values(), *(n for o in formula.offsets for n in names_in(o))}
        used |= absorbed | {name for own in formula.derived for name in names_behind(own)}
        for term in expand(formula.right, dot)[0]:
            used.update(name for factor in term for name in factor.column_names)
        kinds = {name: source.kind(source.resolve(name)) for name in sorted(used)}
        needed = used | set(formula.names)
        dot = [name for name in dot if name in needed]
        if labelled is None:
            response = formula.response
            kind = kinds[response.name] if isinstance(response, Name) else None
            labelled = kind in ("category", "labelled")
        bound = Specification(formula.text, dot, kinds, roles, labelled)
        bound.validate()
        return bound

    @cached_property
    def parts(self) -> Parts:
        if self.built is not None:
            return self.built
        formula = parse(self.formula, "pi" in self.kinds)
        terms, intercept = expand(formula.right, self.dot)
        bound = [tuple(map(self._bound, term)) for term in terms]
        intercept = intercept or bool(formula.absorbed)  # the effects add up to one anyway
        return Parts(
            formula.response, bound, intercept, formula.offsets, formula.absorbed, formula.derived
        )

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
            column = Field(expression.name, "category")
            return Category(
                text_of(expression), (), column, is_derived=isinstance(expression, Derived)
            )
        argument, power = as_power(expression)
        return Polynomial(text_of(expression), (argument,), power)

    @cached_property
    def factors(self) -> list[Basis]:
        return list(dict.fromkeys(factor for term in self.terms for factor in term))

    @cached_property
    def has_smooths(self) -> bool:
        return any(isinstance(factor, Smooth) for factor in self.factors)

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
        if role == "panel" or role.startswith("cluster"):
            return self.key_field(name)
        return Field(name, "category") if role == "by" else self.number_field(name)

    def key_field(self, name: str) -> Field:
        is_number = self.kinds[name] == "number" and name not in self.text_keys
        return Field(name, "number" if is_number else "category")

    @cached_property
    def absorbed(self) -> list[Field]:
        return [self.key_field(effect.name) for effect in self.parts.absorbed]

    @cached_property
    def clusters(self) -> list[Field]:
        return [self.key_field(n) for role, n in self.roles.items() if role.startswith("cluster")]

    @cached_property
    def keys(self) -> list[Field]:
        panel = [self.key_field(self.roles["panel"])] if "panel" in self.roles else []
        return list(dict.fromkeys((*self.absorbed, *self.clusters, *panel)))

    @cached_property
    def table_columns(self) -> list[str]:
        derived = {own.name for own in self.parts.derived}
        return [name for name in self.kinds if name not in derived]

    @property
    def needs_all_rows(self) -> list[str]:
        """The parts of the formula that more rows would change for the old ones."""
        derived = [own.name for own in self.parts.derived if own.function in ("scale", "lag")]
        absorbed = ["absorbed effects"] if self.absorbed else []
        return [*absorbed, *derived, *(f.text for f in self.factors if f.needs_all_rows)]

    @cached_property
    def predictor_fields(self) -> list[Field]:
        """The columns that a prediction needs."""
        exposures = (self.number_field(n) for o in self.offsets.values() for n in names_in(o))
        categories = (category.column for category in self.categories)
        return list(dict.fromkeys((*self.number_fields, *categories, *exposures, *self.absorbed)))

    @cached_property
    def number_fields(self) -> list[Field]:
        """Those whose effects are estimated, and so are known only within their range."""
        names = (name for argument in self.arguments.values() for name in names_in(argument))
        return list(dict.fromkeys(map(self.number_field, names)))

    @cached_property
    def source_fields(self) -> list[Field]:
        """The other numbers that scales and conditions are made from, which a question may move."""
        own = [*self.number_fields, *(category.column for category in self.categories)]
        used = {field.name for field in own} | {
            n for o in self.offsets.values() for n in names_in(o)
        }
        names: list[str] = []
        for column in reversed(self.parts.derived):
            if column.function not in ("lag", *DATE_PARTS) and column.name in (*used, *names):
                nodes = [node for node in column.arguments if not isinstance(node, str)]
                is_of_level = len(nodes) < len(column.arguments)
                for name in (name for node in nodes for name in names_in(node)):
                    if not is_of_level or self.kinds[name] in ("days", "seconds"):
                        names.append(name)
        fields = dict.fromkeys(map(self.number_field, names))
        return [field for field in fields if field not in self.predictor_fields]

    @cached_property
    def averaged_fields(self) -> list[Field]:
        """The numbers whose totals a model keeps."""
        return [f for f in (*self.predictor_fields, *self.source_fields) if f.kind != "category"]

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
        fields = *self.fields, *self.source_fields
        own: list[Expression] = [self.node(f.name) for f in fields if f.kind != "category"]
        if not self.labelled:
            own.append(self.response)
        return (
            {text_of(expression): expression for expression in own} | self.arguments | self.offsets
        )

    def node(self, name: str) -> Name:
        return next((own for own in self.parts.derived if own.name == name), Name(name))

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

    def rewritten(
        self,
        response: str | None = None,
        terms: Sequence[str] | None = None,
        *,
        added: str = "",
        absorbing: str = "",
    ) -> str:
        """The formula with another response or other terms, or with one more term or effect."""
        left = text_of(self.response) if response is None else response
        effects = [*map(text_of, self.parts.absorbed), *filter(None, [absorbing])]
        if terms is None:
            right = right_side(self.formula)
        else:
            parts = [*terms, *(f"offset({text})" for text in self.offsets)]
            right = " + ".join(parts if self.intercept else ["0", *parts]) or "1"
        formula = f"{left} ~ {right} + {added}" if added else f"{left} ~ {right}"
        return f"{formula} | {' + '.join(effects)}" if effects else formula
