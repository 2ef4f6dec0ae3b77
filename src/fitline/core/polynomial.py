"""A stable basis for polynomials: Newton's form, with its nodes at Leja points of the data.

N_0 = 1 and N_(k+1)(x) = N_k(x) (x - node_k) / scale_k. Each node is the data value at which N_k is
largest, so the basis suits skewed data as well as even data. Being a plain product, it is
evaluated to full relative accuracy, whatever the offset of x (Reichel, 1990).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import comb
from typing import Any

import numpy as np

from fitline.core import MAX_DEGREE
from fitline.core.arrays import Array, power_of_two_above, spread_sample
from fitline.core.summary.double_double import DoubleDouble

_SKETCH, _TAIL = 512, 32

Exponents = tuple[int, ...]


def sketch(values: Array) -> Array:
    """Sorted distinct values that outline the data, both tails included.

    Sketches can be joined and sketched again.
    """
    if len(values) > 8 * _SKETCH:
        sample = np.unique(values[spread_sample(len(values), 2 * _SKETCH)])
        if len(sample) > 2 * MAX_DEGREE:  # otherwise every distinct value counts
            tails = values[values < sample[2]], values[values > sample[-3]]
            values = np.concatenate((sample, *tails))
    values = np.unique(values)
    if len(values) <= _SKETCH:
        return values
    inner = np.linspace(_TAIL, len(values) - 1 - _TAIL, _SKETCH - 2 * _TAIL).astype(np.intp)
    return np.concatenate((values[:_TAIL], values[inner], values[-_TAIL:]))


@dataclass(frozen=True)
class NewtonBasis:
    nodes: Array
    scales: Array

    @staticmethod
    def through(outline: Array, degree: int) -> NewtonBasis:
        nodes, scales = np.empty(degree), np.empty(degree)
        values, node = np.ones(len(outline)), outline[len(outline) // 2]
        for k in range(degree):
            values = values * (outline - node)
            nodes[k], scales[k] = node, power_of_two_above(np.abs(values).max())
            values /= scales[k]
            node = outline[np.abs(values).argmax()]
        return NewtonBasis(nodes, scales)

    def values(self, x: Any, degree: int) -> list[Any]:
        """N_1(x) to N_degree(x), in the precision of x."""
        columns: list[Any] = []
        for node, scale in zip(self.nodes[:degree], self.scales, strict=False):
            factor = x - node
            if isinstance(factor, DoubleDouble):
                factor = factor.scaled(1 / scale)
            else:
                factor = factor * (1 / scale)
            columns.append(columns[-1] * factor if columns else factor)
        return columns

    def powers(self, degree: int) -> DoubleDouble:
        """Column k holds the coefficients of N_k in ascending powers of x."""
        table = DoubleDouble.zeros(degree + 1, degree + 1)
        table[0, 0] = 1.0
        for k in range(degree):
            column = table[:, k] * -self.nodes[k]
            column[1:] = column[1:] + table[:-1, k]
            table[:, k + 1] = column.scaled(1 / self.scales[k])
        return table


def count_monomials(variables: int, degree: int) -> int:
    return comb(variables + degree, degree) - 1


def monomials(variables: int, degree: int) -> list[Exponents]:
    """Every product of powers up to a total degree, lowest degree first: a, b, a^2, ab, b^2."""
    return [
        tuple(chosen.count(variable) for variable in range(variables))
        for total in range(1, degree + 1)
        for chosen in combinations_with_replacement(range(variables), total)
    ]


def products(ladders: Sequence[Sequence[Any]], exponents: Sequence[Exponents]) -> list[Any]:
    """For each exponent tuple, the product over variables of `ladder[exponent - 1]`."""
    columns = []
    for exponent in exponents:
        first, *others = (ladder[e - 1] for ladder, e in zip(ladders, exponent, strict=True) if e)
        for other in others:
            first = first * other
        columns.append(first)
    return columns


def in_powers(
    bases: Sequence[NewtonBasis], powers: Sequence[Exponents], columns: Sequence[Exponents]
) -> DoubleDouble:
    """Entry (i, j): the coefficient of monomial `powers[i]` in basis product `columns[j]`."""
    rows, cols = np.array(powers), np.array(columns)
    table = DoubleDouble.of(np.ones((len(rows), len(cols))))
    for variable, basis in enumerate(bases):
        table = table * basis.powers(int(rows.max()))[rows[:, variable, None], cols[:, variable]]
    return table
