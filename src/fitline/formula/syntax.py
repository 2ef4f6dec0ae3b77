"""The pieces that a formula is made of, before any data are seen."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from fitline.formula.expressions import Expression, Name, text_of


@dataclass(frozen=True)
class Variable:
    """A column or an expression. The data decide whether a bare column is a category."""

    expression: Expression

    @cached_property
    def text(self) -> str:
        return text_of(self.expression)


@dataclass(frozen=True)
class AsCategory:
    """C(x) or factor(x)."""

    function: str
    name: str
    base: str | None

    @cached_property
    def text(self) -> str:
        base = "" if self.base is None else ', base = "' + self.base.replace('"', '""') + '"'
        return f"{self.function}({text_of(Name(self.name))}{base})"


@dataclass(frozen=True)
class Poly:
    """poly(...). With no `degree`, it is to be chosen."""

    arguments: tuple[Expression, ...]
    degree: int | None
    raw: bool

    @cached_property
    def text(self) -> str:
        parts = [text_of(argument) for argument in self.arguments]
        if self.degree is not None:
            parts.append(str(self.degree) if len(parts) == 1 else f"degree = {self.degree}")
        return f"poly({', '.join(parts + ['raw = TRUE'] * self.raw)})"


Factor = Variable | AsCategory | Poly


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
