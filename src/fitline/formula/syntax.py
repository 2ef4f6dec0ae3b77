"""The pieces that a formula is made of, before any data are seen."""

from __future__ import annotations

from dataclasses import dataclass

from fitline.formula.bases.basis import Basis
from fitline.formula.expressions import Expression, names_in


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
    """Parts joined by operators of one rank: + and -, or *, or :."""

    first: Node
    steps: tuple[tuple[str, Node], ...]


@dataclass(frozen=True)
class Crossing:
    """(a + b)^2."""

    inner: Node
    order: int


Node = Factor | Dot | Constant | Combination | Crossing


@dataclass(frozen=True)
class Formula:
    text: str
    response: Expression
    right: Node
    names: tuple[str, ...]  # every column that it mentions
