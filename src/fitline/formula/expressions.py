"""Arithmetic on columns: the inside of I(...), of log(...), and the left of the tilde."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.core import MAX_DEGREE
from fitline.core.summary.double_double import DoubleDouble, rounded
from fitline.tables.names import formula_name
from fitline.tables.parse.numbers import number_label

FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    name: getattr(np, name)
    for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")
}
DATE_PARTS = ("year", "quarter", "month", "weekday", "hour")
DERIVED = ("scale", "lag", *DATE_PARTS)
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


@dataclass(frozen=True)
class Number:
    value: float


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Derived(Name):
    """A column that is made from others as they are read, such as lag(x, 1). Its name is its text.

    `function` is one of `DERIVED`, a sign of comparison, & or |, or : for a cell of categories.
    """

    function: str
    arguments: tuple[Expression | str, ...]


@dataclass(frozen=True)
class Call:
    """A function of `FUNCTIONS`, or I, or "-" for negation."""

    function: str
    argument: Expression


@dataclass(frozen=True)
class Chain:
    """a + b - c, or a * b / c. It is flat, so that a long sum is not a deep tree."""

    first: Expression
    steps: tuple[tuple[str, Expression], ...]


@dataclass(frozen=True)
class Power:
    base: Expression
    exponent: Expression


Expression = Number | Name | Call | Chain | Power


def _binding(node: Expression) -> int:
    match node:
        case Chain():
            return 1 if node.steps[0][0] in "+-" else 2
        case Call("-"):
            return 3
    return 4 if isinstance(node, Power) else 5


def text_of(node: Expression, least_binding: int = 0) -> str:
    """The expression as R would print it. The parser reads it back unchanged."""
    binding = _binding(node)
    match node:
        case Number(value):
            text = "pi" if value == np.pi else number_label(value)
        case Derived(name):
            text = name
        case Name(name):
            text = formula_name(name)
        case Call("-", argument):
            text = "-" + text_of(argument, binding)
        case Call(function, argument):
            text = f"{function}({text_of(argument)})"
        case Power(base, exponent):
            text = f"{text_of(base, 5)}^{text_of(exponent, 3)}"
        case Chain(first, steps):
            text = text_of(first, binding + 1)
            for sign, operand in steps:
                text += sign if sign == "/" else f" {sign} "
                text += text_of(operand, binding + 1)
    return f"({text})" if binding < least_binding else text


def nodes_in(node: Expression) -> Iterator[Name]:
    match node:
        case Name():
            yield node
        case Call(_, argument):
            yield from nodes_in(argument)
        case Power(base, exponent):
            yield from (*nodes_in(base), *nodes_in(exponent))
        case Chain(first, steps):
            for part in (first, *(part for _, part in steps)):
                yield from nodes_in(part)


def names_in(node: Expression) -> Iterator[str]:
    return (own.name for own in nodes_in(node))


def names_behind(node: Expression | str) -> Iterator[str]:
    """With the names that derived columns are made from."""
    if isinstance(node, str):
        return
    for own in nodes_in(node):
        if isinstance(own, Derived):
            for argument in own.arguments:
                yield from names_behind(argument)
        yield own.name


def as_power(node: Expression) -> tuple[Expression, int]:
    """I(x^3) as (x, 3), and anything that is not a whole power as itself to the first."""
    match node:
        case Call("I", argument):
            return as_power(argument)
        case Power(base, Number(value)) if value in range(1, MAX_DEGREE + 1):
            return base, int(value)
    return node, 1


def evaluate(node: Expression, column: Callable[[str], Any], exact: bool = False) -> Any:
    """The values of an expression. If `exact`, sums, products and powers are double-double."""
    match node:
        case Number(value):
            return np.float64(value)
        case Name(name):
            return column(name)
        case Call("I", argument):
            return evaluate(argument, column, exact)
        case Call("-", argument):
            return -evaluate(argument, column, exact)
        case Call(function, argument):
            return FUNCTIONS[function](evaluate(argument, column))
        case Power(base, Number(value)) if exact and value in range(MAX_DEGREE + 1):
            return DoubleDouble.of(evaluate(base, column, exact)) ** int(value)
        case Power(base, exponent):
            return rounded(evaluate(base, column)) ** evaluate(exponent, column)
        case Chain(first, steps):
            result = evaluate(first, column, exact)
            result = DoubleDouble.of(result) if exact else result
            for sign, operand in steps:
                result = _OPERATORS[sign](result, evaluate(operand, column, exact))
            return result
