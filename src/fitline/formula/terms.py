"""The pieces of a formula, and their algebra: a * b is a + b + a:b, and so on, in R's order."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fitline.core.summary.limits import MAX_COLUMNS
from fitline.errors import FormulaError
from fitline.formula.bases.basis import Basis
from fitline.formula.expressions import Derived, Expression, Name, names_in

# A term is the set of its factors' numbers. Dicts serve as sets that keep their order.
_Terms = dict[frozenset[int], None]
_MOST_WORK = 2_000_000


@dataclass(frozen=True)
class Variable:
    """A column or an expression. The data decide whether a bare column is a category."""

    expression: Expression

    @property
    def column_names(self) -> list[str]:
        return list(names_in(self.expression))


Factor = Variable | Basis


@dataclass(frozen=True)
class Dot:
    """Every column that is not otherwise spoken for."""


@dataclass(frozen=True)
class Constant:
    """1 or 0: with or without an intercept."""

    present: bool


@dataclass(frozen=True)
class Combination:
    """Parts joined by operators of one rank: + and -, or * and /, or :."""

    first: Node
    steps: tuple[tuple[str, Node], ...]


@dataclass(frozen=True)
class Crossing:
    """(a + b)^2."""

    inner: Node
    order: int


@dataclass(frozen=True)
class Offset:
    """offset(x): a term whose coefficient is 1."""

    expression: Expression


Node = Factor | Offset | Dot | Constant | Combination | Crossing


@dataclass(frozen=True)
class Formula:
    text: str
    response: Expression
    right: Node
    names: tuple[str, ...]  # every column of the table that it mentions
    offsets: tuple[Expression, ...]
    absorbed: tuple[Name, ...]
    derived: tuple[Derived, ...]  # each after those that it is made from


def expand(right: Node, dot: Sequence[str]) -> tuple[list[tuple[Factor, ...]], bool]:
    """The terms, lowest order first, and whether there is an intercept."""
    expansion = _Expansion(dot)
    terms = sorted(expansion.terms_of(right), key=len)
    factors = list(expansion.numbers)
    return [tuple(factors[n] for n in sorted(term)) for term in terms], expansion.intercept


class _Expansion:
    def __init__(self, dot: Sequence[str]) -> None:
        self.dot, self.intercept, self.work = dot, True, 0
        self.numbers: dict[Factor, int] = {}

    def single(self, factors: Iterable[Factor]) -> _Terms:
        return {frozenset([self.numbers.setdefault(f, len(self.numbers))]): None for f in factors}

    def charge(self, work: int, terms: _Terms) -> None:
        self.work += work
        if self.work > _MOST_WORK or len(terms) > MAX_COLUMNS:
            raise FormulaError(
                f"The formula expands to too many terms; the limit is {MAX_COLUMNS:,}."
            )

    def interactions(self, left: _Terms, right: _Terms) -> _Terms:
        if not left or not right:
            raise FormulaError(
                "Each side of : and * needs a column; 0, 1 and offsets cannot be crossed."
            )
        self.charge(len(left) * sum(map(len, right)) + len(right) * sum(map(len, left)), left)
        return {a | b: None for a in left for b in right}

    def terms_of(self, node: Node, adding: bool = True) -> _Terms:
        match node:
            case Constant(present):
                self.intercept = present == adding
                return {}
            case Offset():
                if not adding:
                    raise FormulaError("An offset cannot be taken away. Write + offset(-x).")
                return {}
            case Dot():
                self.charge(10 * len(self.dot), {})
                terms = self.single(Variable(Name(name)) for name in self.dot)
            case Crossing(inner, order):
                terms = base = self.terms_of(inner, adding)
                for _ in range(min(order, len(base)) - 1):
                    terms = terms | self.interactions(base, terms)
            case Combination(first, steps):
                terms = self.terms_of(first, adding)
                for sign, operand in steps:
                    other = self.terms_of(operand, adding != (sign == "-"))
                    if sign == "+":
                        terms.update(other)
                    elif sign == "-":
                        for term in other:
                            terms.pop(term, None)
                    elif sign == "/":  # b within all of a
                        within = {frozenset[int]().union(*terms): None} if terms else {}
                        terms = terms | self.interactions(within, other)
                    else:
                        crossed = self.interactions(terms, other)
                        terms = crossed if sign == ":" else terms | other | crossed
                    self.charge(len(other), terms)
            case _:
                terms = self.single([node])
        self.charge(0, terms)
        return terms
