"""The inner loops of gradient descent on rows."""

import numpy as np

from fitline.core.arrays import Array
from fitline.core.runtime import simd
from fitline.core.runtime.jit import kernel

_LOOKAHEAD = 8  # rows; shuffled rows are fetched from memory while earlier ones are worked on


@kernel(inline=True)
def _clipped(value: float, bend: float) -> float:
    return min(max(value, -bend), bend)


@kernel(inline=True)
def _shrunk(value: float, l1: float, l2: float) -> float:
    return (value - _clipped(value, l1)) / (1 + l2)


@kernel(reorder=True)
def dense_gradient(
    x: Array,
    y: Array,
    weights: Array,
    centre: Array,
    intercept: float,
    coef: Array,
    bend: float,
    residuals: Array,
) -> Array:
    """Sums of [the loss, its slope, its slope times each centred column]. Fills `residuals`."""
    along = np.zeros(len(coef))
    loss = slope = 0.0
    for i in range(len(y)):
        residual = intercept - y[i]
        for j in range(len(coef)):
            residual += (x[i, j] - centre[j]) * coef[j]
        residuals[i] = residual
        pull = weights[i] * _clipped(residual, bend)
        loss += pull * (residual - _clipped(residual, bend) / 2)
        slope += pull
        for j in range(len(coef)):
            along[j] += pull * (x[i, j] - centre[j])
    return np.concatenate((np.array([loss, slope]), along))


@kernel(reorder=True)
def dense_epoch(
    x: Array,
    y: Array,
    weights: Array,
    order: Array,
    batch: int,
    centre: Array,
    inverse_scale: Array,
    constant: float,
    theta: Array,
    rate: float,
    bend: float,
    anchors: Array,
    drift: Array,
    l1: Array,
    l2: Array,
    guarded: bool,
) -> Array:
    """One pass of mini-batch steps. Moves `theta`, and returns its mean over the last 3/4.

    Each row pulls by its slope less its `anchor`, and every step adds `drift`. With the slopes and
    the full gradient of an earlier point, that is SVRG; with zeros, it is plain SGD. If `guarded`,
    no single row can step past its own minimum.
    """
    p, n = len(centre), len(order)
    coef, average, count = theta[1:], np.zeros(p + 1), 0
    scaled, gradient = np.empty(p), np.zeros(p)
    own_drift, own_l1, own_l2 = drift[1:], l1[1:] * rate, l2[1:] * rate
    penalised = l1.any() or l2.any()
    for start in range(0, n, batch):
        size, slope = min(batch, n - start), 0.0
        for place in range(start, start + size):
            i, later = order[place], order[min(place + _LOOKAHEAD, n - 1)]
            for j in range(0, p + 7, 8):
                simd.prefetch(x, later * p + j)
            simd.prefetch(y, later)
            simd.prefetch(weights, later)
            simd.prefetch(anchors, later)
            residual, length = theta[0] - y[i], constant
            for j in range(p):
                value = (x[i, j] - centre[j]) * inverse_scale[j]
                scaled[j] = value
                residual += value * coef[j]
                length += value * value
            pull = weights[i] * (_clipped(residual, bend) - anchors[i]) / size
            if guarded:
                pull /= max(1.0, rate * weights[i] * length / size)
            slope += pull
            for j in range(p):
                gradient[j] += pull * scaled[j]
        theta[0] -= rate * constant * (slope + drift[0])
        for j in range(p):
            coef[j] -= rate * (gradient[j] + own_drift[j])
            gradient[j] = 0.0
        if penalised:
            for j in range(p):
                coef[j] = _shrunk(coef[j], own_l1[j], own_l2[j])
        if 4 * (start + size) >= n:
            count += 1
            for j in range(p + 1):
                average[j] += theta[j]
    return average / count


@kernel(reorder=True)
def sparse_epoch(
    starts: Array,
    columns: Array,
    values: Array,
    rarity: Array,
    y: Array,
    weights: Array,
    order: Array,
    batch: int,
    inverse_scale: Array,
    constant: float,
    theta: Array,
    rate: float,
    bend: float,
    anchors: Array,
    drift: Array,
    l1: Array,
    l2: Array,
    guarded: bool,
) -> None:
    """As `dense_epoch`, with no centring and no average.

    A row touches only its own columns, so it carries `rarity` times their drift and penalty.
    """
    pulls = np.empty(batch)
    for start in range(0, len(order), batch):
        rows = order[start : start + batch]
        step = rate / len(rows)
        for place, i in enumerate(rows):
            residual, length = theta[0] - y[i], constant
            for entry in range(starts[i], starts[i + 1]):
                value = values[entry] * inverse_scale[columns[entry]]
                residual += value * theta[1 + columns[entry]]
                length += value * value
            pulls[place] = weights[i] * (_clipped(residual, bend) - anchors[i])
            if guarded:
                pulls[place] /= max(1.0, step * weights[i] * length)
        for place, i in enumerate(rows):
            theta[0] -= step * constant * (pulls[place] + drift[0])
            for entry in range(starts[i], starts[i + 1]):
                j = columns[entry]
                own = min(step * rarity[j], 0.5) if guarded else step * rarity[j]
                moved = (
                    theta[1 + j]
                    - step * pulls[place] * values[entry] * inverse_scale[j]
                    - own * drift[1 + j]
                )
                theta[1 + j] = _shrunk(moved, own * l1[1 + j], own * l2[1 + j])
