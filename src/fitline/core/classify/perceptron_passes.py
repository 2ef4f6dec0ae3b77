"""The perceptron's pass over some rows. It runs as it is until compiling would pay."""

from typing import Any

import numpy as np

from fitline.core.arrays import Array, Sparse, read_only
from fitline.core.runtime.jit_budget import JitBudget, compiled, prefetch

JIT_BUDGET = JitBudget(1_500_000)  # in multiplications
_LOOKAHEAD = 8
_DRAW = 1e-12  # of the change that a step would make to the row's own score


def learn_rows(x: Array | Sparse, centre: Array, count: int, last: Array, *state: Any) -> int:
    """The number of mistakes. `count` is the rows expected, and `state` the passes' other inputs.

    They are given their working arrays, since making one there takes long to compile.
    """
    run: Any = _sparse_pass
    if isinstance(x, np.ndarray):
        run, rows = _dense_pass, [read_only(x), read_only(centre), np.empty(1 + len(centre))]
    else:
        rows = [x.indptr, x.indices, x.data]
    if not JIT_BUDGET.covers(count * (x.size // x.shape[0] + 5) * (len(last) + 2)):
        run = compiled(run, _correction, reorder=True)
    with np.errstate(all="ignore"):
        return int(run(*rows, np.empty(len(last)), last, *state))


def _correction(scores: Array, truth: int, margin: float) -> tuple[int, int]:
    """The row of weights to raise and the row to lower; -1 for none.

    A lead within the `margin` is a draw, and so a mistake, however its sums were rounded.
    """
    if len(scores) == 1:
        if truth == 1:
            return (0, -1) if scores[0] <= margin else (-1, -1)
        return (-1, 0) if scores[0] >= -margin else (-1, -1)
    rival = 1 if truth == 0 else 0
    for other in range(len(scores)):
        if other != truth and scores[other] > scores[rival] + margin:
            rival = other
    return (truth, rival) if scores[rival] >= scores[truth] - margin else (-1, -1)


def _dense_pass(
    x: Array,
    centre: Array,
    row: Array,
    scores: Array,
    last: Array,
    codes: Array,
    steps: Array,
    order: Array,
    inverse_scale: Array,
    constant: float,
    lag: Array,
    seen: int,
) -> int:
    p, mistakes, scaled = len(centre), 0, row[1:]
    row[0] = constant
    for place in range(len(order)):
        i = order[place]
        if place + _LOOKAHEAD < len(order):
            later = order[place + _LOOKAHEAD]
            for j in range(0, p + 7, 8):
                prefetch(x, later * p + j)
            prefetch(codes, later)
        square = constant
        for j in range(p):
            scaled[j] = value = (x[i, j] - centre[j]) * inverse_scale[j]
            square += value * value
        for c in range(len(last)):
            score = last[c, 0] * constant
            for j in range(p):
                score += last[c, 1 + j] * scaled[j]
            scores[c] = score
        step = steps[i if len(steps) > 1 else 0]
        up, down = _correction(scores, codes[i], _DRAW * step * square)
        mistakes += up >= 0 or down >= 0
        for c, signed in ((up, step), (down, -step)):
            if c >= 0:
                for j in range(1 + p):
                    last[c, j] += signed * row[j]
                    lag[c, j] += signed * (seen + place) * row[j]
    return mistakes


def _sparse_pass(
    starts: Array,
    columns: Array,
    values: Array,
    scores: Array,
    last: Array,
    codes: Array,
    steps: Array,
    order: Array,
    inverse_scale: Array,
    constant: float,
    lag: Array,
    seen: int,
) -> int:
    mistakes = 0
    for place, i in enumerate(order):
        for c in range(len(last)):
            score = last[c, 0] * constant
            for entry in range(starts[i], starts[i + 1]):
                score += last[c, 1 + columns[entry]] * values[entry] * inverse_scale[columns[entry]]
            scores[c] = score
        square, step = constant, steps[i if len(steps) > 1 else 0]
        for entry in range(starts[i], starts[i + 1]):
            square += (values[entry] * inverse_scale[columns[entry]]) ** 2
        up, down = _correction(scores, codes[i], _DRAW * step * square)
        mistakes += up >= 0 or down >= 0
        for c, signed in ((up, step), (down, -step)):
            if c >= 0:
                last[c, 0] += signed * constant
                lag[c, 0] += signed * (seen + place) * constant
                for entry in range(starts[i], starts[i + 1]):
                    change = signed * values[entry] * inverse_scale[columns[entry]]
                    last[c, 1 + columns[entry]] += change
                    lag[c, 1 + columns[entry]] += change * (seen + place)
    return mistakes
