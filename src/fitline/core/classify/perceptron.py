"""The perceptron: on each mistake, move the weights towards the right answer."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fitline.core.arrays import Array, Sparse
from fitline.core.runtime import simd
from fitline.core.runtime.jit import kernel, read_only
from fitline.core.solvers.scaling import Scaling

_LOOKAHEAD = 8


@dataclass(frozen=True)
class Weights:
    """One row of [bias, weights] for each class, on scaled columns; a single row for two classes.

    `lag` adds up each update times the number of rows seen before it, from which the average of
    the weights over all those rows follows (Daume, 2006).
    """

    last: Array
    lag: Array
    seen: int = 0
    mistakes: tuple[int, ...] = ()

    @staticmethod
    def zero(classes: int, width: int) -> Weights:
        shape = 1 if classes == 2 else classes, 1 + width
        return Weights(np.zeros(shape), np.zeros(shape))

    @property
    def averaged(self) -> Array:
        return self.last - self.lag / max(self.seen, 1)

    def after_pass(
        self, x: Array | Sparse, codes: Array, steps: Array, order: Array, scaling: Scaling
    ) -> Weights:
        """`steps` is each row's step size, or one for all. A sparse x is scaled but not centred."""
        last, lag = self.last.copy(), self.lag.copy()
        rows = map(read_only, (codes, steps, order, scaling.inverse_scale))
        state = *rows, float(scaling.intercept), last, lag, self.seen
        if isinstance(x, np.ndarray):
            mistakes = _dense_pass(read_only(x), read_only(scaling.centre), *state)
        else:
            mistakes = _sparse_pass(x.indptr, x.indices, x.data, *state)
        return Weights(last, lag, self.seen + len(order), (*self.mistakes, mistakes))

    def merging_passes(self, count: int) -> Weights:
        """With the last passes, over the blocks of one table, counted as one epoch."""
        return replace(self, mistakes=(*self.mistakes[:-count], sum(self.mistakes[-count:])))


def in_own_units(weights: Array, scaling: Scaling) -> Array:
    """Coefficients of [1, x], with one column for each row of the weights."""
    coef = weights[:, 1:] * scaling.inverse_scale
    return np.column_stack((weights[:, 0] - coef @ scaling.centre, coef)).T


@kernel(inline=True)
def _correction(scores: Array, truth: int) -> tuple[int, int]:
    """The row of weights to raise and the row to lower; -1 for none."""
    if len(scores) == 1:
        if truth == 1:
            return (0, -1) if scores[0] <= 0 else (-1, -1)
        return (-1, 0) if scores[0] >= 0 else (-1, -1)
    rival = 1 if truth == 0 else 0
    for other in range(len(scores)):
        if other != truth and scores[other] > scores[rival]:
            rival = other
    return (truth, rival) if scores[rival] >= scores[truth] else (-1, -1)


@kernel(reorder=True)
def _dense_pass(
    x: Array,
    centre: Array,
    codes: Array,
    steps: Array,
    order: Array,
    inverse_scale: Array,
    constant: float,
    last: Array,
    lag: Array,
    seen: int,
) -> int:
    p, mistakes = len(centre), 0
    row, scores = np.full(1 + p, constant), np.empty(len(last))
    scaled = row[1:]
    for place, i in enumerate(order):
        later = order[min(place + _LOOKAHEAD, len(order) - 1)]
        for j in range(0, p + 7, 8):
            simd.prefetch(x, later * p + j)
        simd.prefetch(codes, later)
        for j in range(p):
            scaled[j] = (x[i, j] - centre[j]) * inverse_scale[j]
        for c in range(len(last)):
            score = last[c, 0] * constant
            for j in range(p):
                score += last[c, 1 + j] * scaled[j]
            scores[c] = score
        up, down = _correction(scores, codes[i])
        if max(up, down) >= 0:
            mistakes += 1
            step = steps[i if len(steps) > 1 else 0]
            for c, signed in ((up, step), (down, -step)):
                for j in range(1 + p if c >= 0 else 0):
                    last[c, j] += signed * row[j]
                    lag[c, j] += signed * (seen + place) * row[j]
    return mistakes


@kernel(reorder=True)
def _sparse_pass(
    starts: Array,
    columns: Array,
    values: Array,
    codes: Array,
    steps: Array,
    order: Array,
    inverse_scale: Array,
    constant: float,
    last: Array,
    lag: Array,
    seen: int,
) -> int:
    mistakes, scores = 0, np.empty(len(last))
    for place, i in enumerate(order):
        for c in range(len(last)):
            score = last[c, 0] * constant
            for entry in range(starts[i], starts[i + 1]):
                score += last[c, 1 + columns[entry]] * values[entry] * inverse_scale[columns[entry]]
            scores[c] = score
        up, down = _correction(scores, codes[i])
        mistakes += max(up, down) >= 0
        step = steps[i if len(steps) > 1 else 0]
        for c, signed in ((up, step), (down, -step)):
            if c >= 0:
                last[c, 0] += signed * constant
                lag[c, 0] += signed * (seen + place) * constant
                for entry in range(starts[i], starts[i + 1]):
                    change = signed * values[entry] * inverse_scale[columns[entry]]
                    last[c, 1 + columns[entry]] += change
                    lag[c, 1 + columns[entry]] += change * (seen + place)
    return mistakes


def order_of_appearance(codes: Array, classes: int) -> Array:
    """A new number for each class. Rivals draw at the start, and names must not settle that."""
    first = np.full(classes, len(codes))
    head = codes[:10_000]
    first[head[::-1]] = np.arange(len(head))[::-1]
    return np.argsort(np.argsort(first, kind="stable")) if classes > 2 else np.arange(classes)
