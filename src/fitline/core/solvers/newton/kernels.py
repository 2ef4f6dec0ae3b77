"""The gradient of a family's loss in one reading of x, which is shifted in the registers."""

import math

import numpy as np

from fitline.core.arrays import Array, read_only
from fitline.core.runtime import simd
from fitline.core.runtime.jit import kernel
from fitline.core.runtime.simd import DOUBLES

BLOCK = 128  # rows that stay in cache between their predictors and their share of the gradient
_COLUMN_BLOCK = 8 * BLOCK  # columns that lie apart are read in longer runs
_FAMILIES = ("binomial", "Poisson", "gamma")
_BINOMIAL, _POISSON = 0, 1
_TAYLOR = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_LOG_2 = math.log(2)


@kernel(reorder=True)
def _exponentiate(values: Array, bits: Array) -> None:
    """In place, as 2^k exp(r) with |r| <= log(2) / 2. Calls to libm would not be vectorised."""
    for i in range(len(values)):
        value = min(max(values[i], -200.0), 200.0)  # as in `families`
        k = np.rint(value * (1 / _LOG_2))
        r, series = value - k * _LOG_2, 0.0
        for coefficient in _TAYLOR:
            series = series * r + coefficient
        values[i] = series
        bits[i] = (np.int64(np.int32(k)) + 1023) << 52
    powers = bits.view(np.float64)
    for i in range(len(values)):
        values[i] *= powers[i]


@kernel(reorder=True)
def _to_slopes(family: int, eta: Array, y: Array, weights: Array, bits: Array) -> float:
    """Replace each predictor by the weighted slope of its row's loss, and give their sum."""
    _exponentiate(eta, bits)
    if family == _BINOMIAL:
        for i in range(len(eta)):
            eta[i] = (eta[i] if y[i] == 0 else -1.0) / (1 + eta[i])
    elif family == _POISSON:
        for i in range(len(eta)):
            eta[i] -= y[i]
    else:
        for i in range(len(eta)):
            eta[i] = 1 - y[i] / eta[i]
    for i in range(len(weights)):
        eta[i] *= weights[i]
    total = 0.0
    for i in range(len(eta)):
        total += eta[i]
    return total


@kernel(inline=True)
def _add_product(x: Array, position: int, shift: object, factor: object, sums: object) -> object:
    return simd.multiply_add(simd.subtract(simd.load_doubles(x, position), shift), factor, sums)


@kernel()
def _by_rows(
    family: int,
    x: Array,
    y: Array,
    weights: Array,
    span: tuple[int, int],
    shift: Array,
    theta: Array,
    gradient: Array,
) -> None:
    """Registers run on into the next rows, where the padding of `theta` is zero."""
    p, eta, bits = x.shape[1], np.empty(BLOCK), np.empty(BLOCK, np.int64)
    for start in range(span[0], span[1], BLOCK):
        stop = start + BLOCK
        ahead = stop * p
        for row in range(0, BLOCK, 4):
            s0 = s1 = s2 = s3 = simd.zeros(eta)
            first = (start + row) * p
            for j in range(0, p, DOUBLES):
                centre, coef = simd.load(shift, j), simd.load(theta, 1 + j)
                s0 = _add_product(x, first + j, centre, coef, s0)
                s1 = _add_product(x, first + p + j, centre, coef, s1)
                s2 = _add_product(x, first + 2 * p + j, centre, coef, s2)
                s3 = _add_product(x, first + 3 * p + j, centre, coef, s3)
                simd.prefetch(x, ahead)
                simd.prefetch(x, ahead + DOUBLES)
                ahead += 2 * DOUBLES
            eta[row], eta[row + 1] = theta[0] + simd.total(s0), theta[0] + simd.total(s1)
            eta[row + 2], eta[row + 3] = theta[0] + simd.total(s2), theta[0] + simd.total(s3)
        gradient[0] += _to_slopes(family, eta, y[start:stop], weights[start:stop], bits)
        for j in range(0, p, DOUBLES):
            s0 = s1 = s2 = s3 = simd.zeros(eta)
            centre = simd.load(shift, j)
            for row in range(0, BLOCK, 4):
                first = (start + row) * p + j
                s0 = _add_product(x, first, centre, simd.spread(eta, row), s0)
                s1 = _add_product(x, first + p, centre, simd.spread(eta, row + 1), s1)
                s2 = _add_product(x, first + 2 * p, centre, simd.spread(eta, row + 2), s2)
                s3 = _add_product(x, first + 3 * p, centre, simd.spread(eta, row + 3), s3)
                simd.prefetch(x, ahead)
                simd.prefetch(x, ahead + DOUBLES)
                ahead += 2 * DOUBLES
            sums = simd.add(simd.add(s0, s1), simd.add(s2, s3))
            simd.store(gradient, 1 + j, simd.add(simd.load(gradient, 1 + j), sums))


@kernel()
def _by_columns(
    family: int,
    x: Array,
    y: Array,
    weights: Array,
    span: tuple[int, int],
    shift: Array,
    theta: Array,
    gradient: Array,
) -> None:
    """x is columns x rows."""
    p, n = x.shape
    eta, bits = np.empty(_COLUMN_BLOCK), np.empty(_COLUMN_BLOCK, np.int64)
    for start in range(span[0], span[1], _COLUMN_BLOCK):
        stop = min(start + _COLUMN_BLOCK, span[1])
        count = stop - start
        eta[:] = theta[0]
        for j in range(p):
            centre, coef = simd.spread(shift, j), simd.spread(theta, 1 + j)
            for row in range(0, count, DOUBLES):
                sums = _add_product(x, j * n + start + row, centre, coef, simd.load(eta, row))
                simd.store(eta, row, sums)
        gradient[0] += _to_slopes(family, eta[:count], y[start:stop], weights[start:stop], bits)
        for j in range(p):
            centre, sums = simd.spread(shift, j), simd.zeros(eta)
            for row in range(0, count, DOUBLES):
                simd.prefetch(x, j * n + stop + row)
                sums = _add_product(x, j * n + start + row, centre, simd.load(eta, row), sums)
            gradient[1 + j] += simd.total(sums)


def dense_gradient(
    family: str, x: Array, y: Array, weights: Array | None, shift: Array, theta: Array, span: slice
) -> Array:
    """Over a span of whole blocks, which must end at least a register's width before x does."""
    work, x = (_by_rows, x) if x.flags.c_contiguous else (_by_columns, x.T)
    data = map(read_only, (x, y, np.empty(0) if weights is None else weights))
    padding = np.zeros(DOUBLES)
    padded = np.concatenate((shift, padding)), np.concatenate((theta, padding))
    gradient = np.zeros(len(theta) + DOUBLES)
    work(_FAMILIES.index(family), *data, (span.start, span.stop), *padded, gradient)
    return gradient[: len(theta)]
