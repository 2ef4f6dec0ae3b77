"""Sums of products of rows with the rows before them, which merge across blocks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import add
from typing import Generic, TypeVar

import numpy as np

from fitline.core.arrays import Array, long_dot

Total = TypeVar("Total")
Lags = Callable[[Array, int], Array]


@dataclass(frozen=True)
class Lagged:
    """`sums[i]` adds `kernels[i, lag] * outer(z[t], z[t - lag])` over the rows t and the lags.

    `head` and `tail` are the first and last rows, as many as there are lags. In a panel each
    row starts with two marks, from which `lags` tells the steps between rows so many apart.
    """

    kernels: Array
    sums: Array
    head: Array
    tail: Array

    lags: Lags | None = None

    @staticmethod
    def of(rows: Array, kernels: Array, lags: Lags | None = None) -> Lagged:
        most = kernels.shape[1] - 1
        tail = rows[max(len(rows) - most, 0) :]
        return Lagged(kernels, _sums(rows, kernels, lags), rows[:most].copy(), tail.copy(), lags)

    def __add__(self, later: Lagged) -> Lagged:
        most = self.kernels.shape[1] - 1
        seam = np.concatenate((self.tail, later.head))
        both, left, right = (
            _sums(r, self.kernels, self.lags) for r in (seam, self.tail, later.head)
        )
        tail = np.concatenate((self.tail, later.tail))
        head = np.concatenate((self.head, later.head))[:most]
        sums = self.sums + later.sums + (both - left - right)
        return replace(self, sums=sums, head=head, tail=tail[max(len(tail) - most, 0) :])


def _panel_sums(marks: Array, rows: Array, kernels: Array, lags: Lags) -> Array:
    count, padded = kernels.shape[1], np.pad(kernels, ((0, 0), (0, 1)))
    earlier = kernels[:, :1, None] * rows
    for apart in range(1, min(count, len(rows))):
        weights = padded[:, np.minimum(lags(marks, apart), count).astype(np.intp)]
        earlier[:, apart:] += weights[:, :, None] * rows[:-apart]
    return rows.T @ earlier


def _sums(rows: Array, kernels: Array, in_panel: Lags | None) -> Array:
    if in_panel is not None:
        return _panel_sums(rows[:, :2], rows[:, 2:], kernels, in_panel)
    sums = np.zeros((len(kernels), rows.shape[1], rows.shape[1]))
    for total, kernel in zip(sums, kernels, strict=True):
        lags = np.flatnonzero(kernel[: len(rows)])
        if len(lags) == 1:
            total += kernel[lags[0]] * long_dot(rows[lags[0] :].T, rows[: len(rows) - lags[0]])
        elif len(lags):
            earlier = np.zeros_like(rows)
            for lag in lags:
                earlier[lag:] += kernel[lag] * rows[: len(rows) - lag]
            total += long_dot(rows.T, earlier)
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
