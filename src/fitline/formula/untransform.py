"""Undo the transform on the left of a formula."""

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

import numpy as np

from fitline.core.arrays import Array
from fitline.formula.expressions import (
    Call,
    Chain,
    Derived,
    Expression,
    Power,
    evaluate,
    names_in,
    nodes_in,
    text_of,
)

Inverse = Callable[[Array], Array]
Ranges = Mapping[str, tuple[float, float]]

_MOST_NAMES = 10  # in an expression whose sign is wanted

_INVERSES: dict[str, Inverse] = {
    "I": np.positive,
    "-": np.negative,
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda value: 10.0**value,
    "log1p": np.expm1,
    "exp": np.log,
    "sqrt": lambda value: np.maximum(value, 0.0) ** 2,
}
_OPPOSITES = {"+": np.subtract, "-": np.add, "*": np.divide, "/": np.multiply}


def untransformed(
    node: Expression, learned: Mapping[str, Any], ranges: Ranges
) -> tuple[Expression, Inverse]:
    """What is inside the transforms that can be undone, and the function that undoes them.

    A power is undone only if its base cannot be negative, given the `ranges` of the columns.
    """
    steps: list[Inverse] = []
    while found := _outer_step(node, learned, ranges):
        node = found[0]
        steps.append(found[1])

    def inverse(values: Array) -> Array:
        with np.errstate(all="ignore"):
            for step in steps:
                values = step(values)
        return values

    return node, inverse


def _constant(node: Expression) -> float | None:
    return None if any(names_in(node)) else float(evaluate(node, float))


def _is_never_negative(node: Expression, ranges: Ranges) -> bool:
    """As judged at every combination of the ends of its columns' ranges."""
    ends = {own.name: ranges.get(text_of(own), (np.nan, np.nan)) for own in nodes_in(node)}
    if len(ends) > _MOST_NAMES:
        return False
    corners = dict(zip(ends, np.array(list(product(*ends.values()))).T, strict=True))
    with np.errstate(all="ignore"):
        return bool(np.all(evaluate(node, corners.__getitem__) >= 0))


def _outer_step(
    node: Expression, learned: Mapping[str, Any], ranges: Ranges
) -> tuple[Expression, Inverse] | None:
    match node:
        case Call(function, argument) if function in _INVERSES:
            return argument, _INVERSES[function]
        case Derived(name, "scale", (argument,)) if not isinstance(argument, str):
            centre, size = learned[name]
            return argument, lambda value: centre + size * value
        case Power(base, exponent) if power := _constant(exponent):
            # A negative number has no fractional power, so the fit would have refused one.
            if not power.is_integer() or _is_never_negative(base, ranges):
                below_zero = 0.0 if power > 0 else np.nan
                return base, lambda value: np.where(value > 0, value, below_zero) ** (1 / power)
        case Chain(first, steps):
            sign, last = steps[-1]
            left = Chain(first, steps[:-1]) if steps[1:] else first
            if (b := _constant(last)) is not None:
                return left, lambda value: _OPPOSITES[sign](value, b)
            if (a := _constant(left)) is not None:
                if sign == "/" and _is_never_negative(last, ranges):
                    return last, lambda value: a / np.where(value * a > 0, value, np.nan)
                if sign in "-/":  # a - y and a / y undo themselves
                    return last, lambda value: a - value if sign == "-" else a / value
                return last, lambda value: _OPPOSITES[sign](value, a)
    return None
