"""Sums of products of a large row-major matrix, shifted and multiplied while it is in cache."""

import numpy as np

from fitline.core import simd
from fitline.core.arrays import Array
from fitline.core.jit import kernel
from fitline.core.simd import DOUBLES

_TILE = 8  # rows of the result held in registers
_BLOCK = 64  # data rows multiplied at a time


@kernel(inline=True)
def _add_to(sums: Array, position: int, vector: object) -> None:
    simd.store(sums, position, simd.add(simd.load(sums, position), vector))


@kernel()
def _add_products(block: Array, count: int, width: int, sums: Array) -> None:
    """sums += block' block, on and above the diagonal tiles."""
    for i in range(0, width, _TILE):
        for j in range(i, width, DOUBLES):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = simd.zeros(block)
            for row in range(count):
                right = simd.load(block, row * width + j)
                left = row * width + i
                s0 = simd.multiply_add(simd.spread(block, left), right, s0)
                s1 = simd.multiply_add(simd.spread(block, left + 1), right, s1)
                s2 = simd.multiply_add(simd.spread(block, left + 2), right, s2)
                s3 = simd.multiply_add(simd.spread(block, left + 3), right, s3)
                s4 = simd.multiply_add(simd.spread(block, left + 4), right, s4)
                s5 = simd.multiply_add(simd.spread(block, left + 5), right, s5)
                s6 = simd.multiply_add(simd.spread(block, left + 6), right, s6)
                s7 = simd.multiply_add(simd.spread(block, left + 7), right, s7)
            _add_to(sums, i * width + j, s0)
            _add_to(sums, (i + 1) * width + j, s1)
            _add_to(sums, (i + 2) * width + j, s2)
            _add_to(sums, (i + 3) * width + j, s3)
            _add_to(sums, (i + 4) * width + j, s4)
            _add_to(sums, (i + 5) * width + j, s5)
            _add_to(sums, (i + 6) * width + j, s6)
            _add_to(sums, (i + 7) * width + j, s7)


@kernel(reorder=True)
def _dot(a: Array, b: Array, start: int) -> float:
    total = 0.0
    for j in range(np.uintp(len(a))):
        total += a[j] * b[np.uintp(start) + j]
    return total


@kernel()
def _accumulate(
    x: Array, y: Array, weights: Array, shift: Array, pilot: Array, block: Array, sums: Array
) -> None:
    n, p = x.shape
    width = len(sums)
    for start in range(0, n, _BLOCK):
        count = min(_BLOCK, n - start)
        for row in range(count):
            first = np.uintp(row * width + 1)  # unsigned, to skip the test for negative indices
            for j in range(np.uintp(p)):
                block[first + j] = x[start + row, j] - shift[j]
        for row in range(count):
            block[row * width] = 1.0
            for t in range(y.shape[1]):
                predicted = _dot(pilot[t], block, row * width + 1)
                block[row * width + 1 + p + t] = (y[start + row, t] - shift[p + t]) - predicted
        if len(weights):
            for row in range(count):
                root = np.sqrt(weights[start + row])
                for j in range(np.uintp(width)):
                    block[np.uintp(row * width) + j] *= root
        _add_products(block, count, width, sums)


def _aligned_zeros(count: int) -> Array:
    buffer = np.zeros(count + 8)
    return buffer[-buffer.ctypes.data % 64 // 8 :][:count]


def _read_only(array: Array) -> Array:
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False  # one compiled version then serves read-only input too
    return view


def framed_gram(x: Array, y: Array, weights: Array | None, shift: Array, pilot: Array) -> Array:
    """Z'WZ for the rows Z = [1, x - shift, y - shift - (x - shift) pilot]."""
    size = 1 + len(shift)
    width = -(-size // _TILE) * _TILE
    sums = _aligned_zeros(width * width).reshape(width, width)
    inputs = x, y, np.empty(0) if weights is None else weights, shift, pilot.T
    _accumulate(*map(_read_only, inputs), _aligned_zeros(_BLOCK * width), sums)
    upper = np.triu(sums[:size, :size])
    return upper + np.triu(upper, 1).T
