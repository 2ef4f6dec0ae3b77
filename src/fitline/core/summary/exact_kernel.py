"""Sums of products in double-double precision, by Dot2 of Ogita, Rump and Oishi (2005).

A double-double number is a pair (hi, lo) of registers here, with a row of the data in each lane.
"""

from math import prod
from typing import Any

import numpy as np

from fitline.core.arrays import Array, slices
from fitline.core.runtime import simd
from fitline.core.runtime.jit import kernel
from fitline.core.runtime.simd import DOUBLES
from fitline.core.summary.double_double import DoubleDouble
from fitline.core.summary.rows import Rows
from fitline.core.summary.summary import Centring

_RUN = 1024  # data rows added up before they join the total, which keeps rounding small
_Pair = tuple[Any, Any]


@kernel(inline=True)
def _two_sum(a: Any, b: Any) -> _Pair:
    total = simd.add(a, b)
    from_b = simd.subtract(total, a)
    from_a = simd.subtract(total, from_b)
    return total, simd.add(simd.subtract(a, from_a), simd.subtract(b, from_b))


@kernel(inline=True)
def _plus(a: _Pair, b: _Pair) -> _Pair:
    total, carry = _two_sum(a[0], b[0])
    return total, simd.add(a[1], simd.add(b[1], carry))


@kernel(inline=True)
def _times(a: _Pair, b: _Pair) -> _Pair:
    product = simd.multiply(a[0], b[0])
    error = simd.product_error(a[0], b[0], product)
    return product, simd.multiply_add(a[0], b[1], simd.multiply_add(a[1], b[0], error))


@kernel(inline=True)
def _load(hi: Array, lo: Array, position: int) -> _Pair:
    return simd.load(hi, position), simd.load(lo, position)


@kernel(inline=True)
def _store(hi: Array, lo: Array, position: int, value: _Pair) -> None:
    upper, lower = _two_sum(value[0], value[1])
    simd.store(hi, position, upper)
    simd.store(lo, position, lower)


@kernel()
def _centre_rows(hi: Array, lo: Array, minus_shift: Array, minus_pilot: Array) -> None:
    """Turn [1, x, y], one data row to a column, into [1, x - shift, residuals from the pilot]."""
    (size, n), p, zero = hi.shape, len(minus_pilot), simd.zeros(hi)
    for j in range(1, size):
        for row in range(0, n, DOUBLES):
            value = _plus(_load(hi, lo, j * n + row), (simd.spread(minus_shift, j - 1), zero))
            for i in range(p if j > p else 0):
                slope = simd.spread(minus_pilot, i * (size - 1 - p) + j - 1 - p), zero
                value = _plus(value, _times(_load(hi, lo, (1 + i) * n + row), slope))
            _store(hi, lo, j * n + row, value)


@kernel()
def _scale_rows(hi: Array, lo: Array, by_hi: Array, by_lo: Array) -> None:
    size, n = hi.shape
    for j in range(size):
        for row in range(0, n, DOUBLES):
            value = _times(_load(hi, lo, j * n + row), _load(by_hi, by_lo, row))
            _store(hi, lo, j * n + row, value)


@kernel()
def _products(hi: Array, lo: Array, sums_hi: Array, sums_lo: Array) -> None:
    """Add to the upper triangle of the sums, which are size x size x lanes."""
    size, n = hi.shape
    for start in range(0, n, _RUN):
        for i in range(size):
            for j in range(i, size):
                run = simd.zeros(hi), simd.zeros(hi)
                for row in range(start, min(start + _RUN, n), DOUBLES):
                    run = _plus(run, _times(_load(hi, lo, i * n + row), _load(hi, lo, j * n + row)))
                place = (i * size + j) * DOUBLES
                _store(sums_hi, sums_lo, place, _plus(_load(sums_hi, sums_lo, place), run))


def exact_gram(rows: Rows, centring: Centring, step: int) -> DoubleDouble:
    """Z'WZ for the centred dense rows Z, taken `step` at a time."""
    size, step = 1 + len(centring.shift), -(-min(step, len(rows)) // DOUBLES) * DOUBLES
    block, sums = _aligned(size, step), _aligned(size, size, DOUBLES)
    minus_shift, minus_pilot = -centring.shift, np.ascontiguousarray(-centring.pilot)
    for span in slices(len(rows), step):
        part = rows[span]
        part.fill(block[:, : len(part)])
        _centre_rows(block.hi, block.lo, minus_shift, minus_pilot)
        if part.weights is not None:
            roots = DoubleDouble.of(np.pad(part.weights, (0, step - len(part)))).sqrt()
            _scale_rows(block.hi, block.lo, roots.hi, roots.lo)
        block[:, len(part) :] = 0.0
        _products(block.hi, block.lo, sums.hi, sums.lo)
    while sums.shape[2] > 1:
        sums = sums[..., ::2] + sums[..., 1::2]
    upper = sums[..., 0]
    return upper + upper.scaled(1 - np.eye(size)).T


def _aligned(*shape: int) -> DoubleDouble:
    return DoubleDouble(*(simd.aligned_zeros(prod(shape)).reshape(shape) for _ in range(2)))
