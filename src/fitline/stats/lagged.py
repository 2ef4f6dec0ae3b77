"""Sums of products of rows with the rows before them, which merge across blocks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import add
from typing import Generic, TypeVar

import numpy as np

from fitline.core.arrays import Array

Total = TypeVar("Total")


@dataclass(frozen=True)
class Lagged:
    """`sums[i]` adds `kernels[i, lag] * outer(z[t], z[t - lag])` over the rows t and the lags.

    `head` and `tail` are the first and last rows, as many as there are lags.
    """

    kernels: Array
    sums: Array
    head: Array
    tail: Array

    @staticmethod
    def of(rows: Array, kernels: Array) -> Lagged:
        lags = kernels.shape[1] - 1
        tail = rows[max(len(rows) - lags, 0) :]
        return Lagged(kernels, _sums(rows, kernels), rows[:lags].copy(), tail.copy())

    def __add__(self, later: Lagged) -> Lagged:
        lags, kernels = self.kernels.shape[1] - 1, self.kernels
        seam = np.concatenate((self.tail, later.head))
        across = _sums(seam, kernels) - _sums(self.tail, kernels) - _sums(later.head, kernels)
        tail = np.concatenate((self.tail, later.tail))
        head = np.concatenate((self.head, later.head))[:lags]
        sums = self.sums + later.sums + across
        return Lagged(kernels, sums, head, tail[max(len(tail) - lags, 0) :])


def _sums(rows: Array, kernels: Array) -> Array:
    sums = np.zeros((len(kernels), rows.shape[1], rows.shape[1]))
    for total, kernel in zip(sums, kernels, strict=True):
        lags = np.flatnonzero(kernel[: len(rows)])
        if len(lags) == 1:
            total += kernel[lags[0]] * (rows[lags[0] :].T @ rows[: len(rows) - lags[0]])
        elif len(lags):
            earlier = np.zeros_like(rows)
            for lag in lags:
                earlier[lag:] += kernel[lag] * rows[: len(rows) - lag]
            total += rows.T @ earlier
    return sums


@dataclass(frozen=True)
class Pairs(Generic[Total]):
    """The `total` of `measure(rows, the rows after them)`, which merges across blocks."""

    total: Total
    first: Array
    last: Array
    measure: Callable[[Array, Array], Total]
    merge: Callable[[Total, Total], Total]

    @staticmethod
    def of(
        rows: Array,
        measure: Callable[[Array, Array], Total],
        merge: Callable[[Total, Total], Total] = add,
    ) -> Pairs[Total]:
        total = measure(rows[:-1], rows[1:])
        return Pairs(total, rows[:1].copy(), rows[-1:].copy(), measure, merge)

    def __add__(self, later: Pairs[Total]) -> Pairs[Total]:
        across = self.measure(self.last, later.first)
        total = self.merge(self.merge(self.total, across), later.total)
        return replace(self, total=total, last=later.last)
