"""Undo the transform on the left of a formula."""

from collections.abc import Callable, Mapping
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
)

Inverse = Callable[[Array], Array]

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


def untransformed(
    node: Expression, learned: Mapping[str, Any], positive: bool
) -> tuple[Expression, Inverse]:
    """What is inside the transforms that can be undone, and the function that undoes them.

    A power is undone only if its base is `positive`.
    """
    steps: list[Inverse] = []
    while found := _outer_step(node, learned, positive):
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


def _outer_step(
    node: Expression, learned: Mapping[str, Any], positive: bool
) -> tuple[Expression, Inverse] | None:
    match node:
        case Call(function, argument) if function in _INVERSES:
            return argument, _INVERSES[function]
        case Derived(name, "scale", (argument,)) if not isinstance(argument, str):
            centre, size = learned[name]
            return argument, lambda value: centre + size * value
        case Power(base, exponent) if positive and (power := _constant(exponent)):
            return (
                base,
                lambda value: (
                    np.where(value > 0, value, 0.0 if power > 0 else np.nan) ** (1 / power)
                ),
            )
        case Chain(first, steps):
            (sign, last), left = steps[-1], Chain(first, steps[:-1]) if steps[1:] else first
            if (b := _constant(last)) is not None:
                undo = {"+": np.subtract, "-": np.add, "*": np.divide, "/": np.multiply}[sign]
                return left, lambda value: undo(value, b)
            if (a := _constant(left)) is not None:
                return last, {
                    "+": lambda value: value - a,
                    "-": lambda value: a - value,
                    "*": lambda value: value / a,
                    "/": lambda value: (
                        a / np.where((value * a > 0) | (not positive), value, np.nan)
                    ),
                }[sign]
    return None
