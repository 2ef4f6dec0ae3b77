"""Sums of products of a large row-major matrix, shifted and multiplied while it is in cache."""

import numpy as np

from fitline.core.arrays import Array
from fitline.core.runtime import simd
from fitline.core.runtime.jit import kernel, read_only
from fitline.core.runtime.simd import DOUBLES

_TILE = 8  # rows of the result held in registers
_BLOCK = 64  # data rows multiplied at a time
_RUN = 64 * _BLOCK  # data rows added up before they join the total, which keeps rounding small


@kernel(inline=True)
def _add_to(sums: Array, position: int, vector: object) -> None:
    simd.store(sums, position, simd.add(simd.load(sums, position), vector))


@kernel()
def _add_products(block: Array, count: int, width: int, sums: Array, x: Array, ahead: int) -> None:
    """sums += block' block, on and above the diagonal tiles.

    Meanwhile, fetch the next rows of x.
    """
    tiles = (width // _TILE) * (width // _TILE + 1) // 2 * (_TILE // DOUBLES)
    pace = (256 * x.shape[1]) // tiles + 1  # in 256ths of a value
    ahead *= 256 * x.shape[1]
    for i in range(0, width, _TILE):
        for j in range(i, width, DOUBLES):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = simd.zeros(block)
            for row in range(count):
                simd.prefetch(x, ahead >> 8)
                ahead += pace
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


@kernel()
def _centre_rows(
    x: Array, y: Array, start: int, count: int, shift: Array, pilot: Array, block: Array
) -> None:
    """Fill the block with rows [x - shift, y - shift - (x - shift) pilot, 1, anything]."""
    p, width = x.shape[1], pilot.shape[1]
    for row in range(count):
        source, first = (start + row) * p, row * width
        if source + width <= x.size:  # whole registers may run on into the next rows
            for j in range(0, p, DOUBLES):
                simd.store(
                    block,
                    first + j,
                    simd.subtract(simd.load_doubles(x, source + j), simd.load(shift, j)),
                )
        else:
            for j in range(p):
                block[first + j] = x[start + row, j] - shift[j]
    for t in range(y.shape[1]):
        for row in range(count):
            predicted = simd.zeros(block)
            for j in range(0, p, DOUBLES):
                predicted = simd.multiply_add(
                    simd.load(block, row * width + j), simd.load(pilot, t * width + j), predicted
                )
            block[row * width + p + t] = (y[start + row, t] - shift[p + t]) - simd.total(predicted)
    for row in range(count):
        block[row * width + p + y.shape[1]] = 1.0


@kernel()
def _accumulate(
    x: Array,
    y: Array,
    weights: Array,
    shift: Array,
    pilot: Array,
    block: Array,
    run: Array,
    total: Array,
) -> None:
    width = len(shift)
    for start in range(0, len(x), _BLOCK):
        count = min(_BLOCK, len(x) - start)
        _centre_rows(x, y, start, count, shift, pilot, block)
        for row in range(count if len(weights) else 0):
            root = np.sqrt(weights[start + row])
            for j in range(np.uintp(width)):  # unsigned, to skip the test for negative indices
                block[np.uintp(row * width) + j] *= root
        _add_products(block, count, width, run, x, start + count)
        if (start + count) % _RUN == 0 or start + count == len(x):
            for j in range(len(run)):
                total[j] += run[j]
                run[j] = 0.0


def centred_gram(x: Array, y: Array, weights: Array | None, shift: Array, pilot: Array) -> Array:
    """Z'WZ for the rows Z = [1, x - shift, y - shift - (x - shift) pilot]."""
    size = 1 + len(shift)
    width = -(-size // _TILE) * _TILE
    padded = (
        np.pad(shift, (0, width - len(shift))),
        np.pad(pilot.T, ((0, 0), (0, width - len(pilot)))),
    )
    inputs = map(read_only, (x, y, np.empty(0) if weights is None else weights, *padded))
    total = np.zeros(width * width)
    _accumulate(
        *inputs, simd.aligned_zeros(_BLOCK * width), simd.aligned_zeros(width * width), total
    )
    upper = np.triu(total.reshape(width, width)[:size, :size])
    return np.roll(upper + np.triu(upper, 1).T, 1, axis=(0, 1))
