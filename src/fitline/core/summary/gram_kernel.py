"""Sums of products of a large row-major matrix, shifted and multiplied while it is in cache."""

from functools import cache
from typing import Any

import numpy as np
from numba import literally

from fitline.core.arrays import Array, read_only
from fitline.core.runtime import simd
from fitline.core.runtime.jit import kernel
from fitline.core.runtime.simd import DOUBLES

_TILE_ROWS, _TILE_VECTORS = 4, 3  # of the result, held in registers: AVX2 has room for no more
_BLOCK = 64  # data rows multiplied at a time
_RUN = 64 * _BLOCK  # data rows added up before they join the total, which keeps rounding small

_Strip = tuple[Any, Any, Any]  # a row of a tile


@kernel(inline=True)
def _plus_products(strip: _Strip, left: Any, right: _Strip) -> _Strip:
    return (
        simd.multiply_add(left, right[0], strip[0]),
        simd.multiply_add(left, right[1], strip[1]),
        simd.multiply_add(left, right[2], strip[2]),
    )


@kernel(inline=True)
def _add_strip(sums: Array, position: int, strip: _Strip, vectors: int) -> None:
    for place in range(vectors):
        own = position + place * DOUBLES
        simd.store(sums, own, simd.add(simd.load(sums, own), strip[place]))


@kernel()
def _add_tile(
    block: Array, i: int, j: int, vectors: int, sums: Array, x: Array, ahead: int, pace: int
) -> None:
    """Add the products of four columns from i with so many vectors of columns from j.

    It is compiled for each number of vectors, and the work on those left over is then dropped.
    Meanwhile, it fetches x from position `ahead`, which like `pace` is in 256ths.
    """
    literally(vectors)
    width, zero = block.shape[1], simd.zeros(block)
    a = b = c = d = zero, zero, zero
    for row in range(len(block)):
        simd.prefetch(x, (ahead + row * pace) >> 8)
        left, first = row * width + i, row * width + j
        right = (
            simd.load(block, first),
            simd.load(block, first + DOUBLES) if vectors > 1 else zero,
            simd.load(block, first + 2 * DOUBLES) if vectors > 2 else zero,
        )
        a = _plus_products(a, simd.spread(block, left), right)
        b = _plus_products(b, simd.spread(block, left + 1), right)
        c = _plus_products(c, simd.spread(block, left + 2), right)
        d = _plus_products(d, simd.spread(block, left + 3), right)
    _add_strip(sums, i * width + j, a, vectors)
    _add_strip(sums, (i + 1) * width + j, b, vectors)
    _add_strip(sums, (i + 2) * width + j, c, vectors)
    _add_strip(sums, (i + 3) * width + j, d, vectors)


@kernel()
def _add_products(block: Array, tiles: Array, sums: Array, x: Array, next_row: int) -> None:
    """sums += block' block, on the tiles. Meanwhile, fetch the next rows of x."""
    ahead, pace = 256 * x.shape[1] * next_row, 256 * x.shape[1] // len(tiles) + 1
    for tile in range(len(tiles)):
        i, j, vectors = tiles[tile, 0], tiles[tile, 1], tiles[tile, 2]
        if vectors == 3:
            _add_tile(block, i, j, 3, sums, x, ahead, pace)
        elif vectors == 2:
            _add_tile(block, i, j, 2, sums, x, ahead, pace)
        else:
            _add_tile(block, i, j, 1, sums, x, ahead, pace)
        ahead += len(block) * pace


@cache
def _upper_tiles(width: int) -> Array:
    """The row, the column and the number of vectors of each tile on and above the diagonal."""
    tiles = []
    for stop in range(width, 0, -_TILE_VECTORS * DOUBLES):
        for i in range(0, stop, _TILE_ROWS):
            j = max(stop - _TILE_VECTORS * DOUBLES, i - i % DOUBLES)
            tiles.append((i, j, (stop - j) // DOUBLES))
    return np.array(tiles)


@kernel()
def _centre_rows(x: Array, y: Array, start: int, shift: Array, pilot: Array, block: Array) -> None:
    """Fill the block with rows [x - shift, y - shift - (x - shift) pilot, 1, anything].

    Whole registers of x run on into the next row, so x must have rows to spare.
    """
    p, width, targets = x.shape[1], block.shape[1], y.shape[1]
    for row in range(len(block)):
        source, first = (start + row) * p, row * width
        predicted = simd.zeros(block)
        for j in range(0, p, DOUBLES):
            shifted = simd.subtract(simd.load_doubles(x, source + j), simd.load(shift, j))
            simd.store(block, first + j, shifted)
            predicted = simd.multiply_add(shifted, simd.load(pilot, j), predicted)
        own = np.uintp(row)  # unsigned, to skip the test for negative indices
        residual = (y[np.uintp(start) + own, 0] - shift[np.uintp(p)]) - simd.total(predicted)
        block[own, np.uintp(p)], block[own, np.uintp(p + targets)] = residual, 1.0
    for t in range(1, targets):
        for row in range(len(block)):
            predicted = simd.zeros(block)
            for j in range(0, p, DOUBLES):
                slopes = simd.load(pilot, t * width + j)
                predicted = simd.multiply_add(simd.load(block, row * width + j), slopes, predicted)
            block[row, p + t] = (y[start + row, t] - shift[p + t]) - simd.total(predicted)


@kernel()
def _accumulate(
    x: Array,
    y: Array,
    weights: Array,
    shift: Array,
    pilot: Array,
    tiles: Array,
    room: Array,
    run: Array,
    total: Array,
) -> None:
    for start in range(0, len(y), _BLOCK):
        block = room[: len(y) - start]
        stop = start + len(block)
        _centre_rows(x, y, start, shift, pilot, block)
        for row in range(len(block) if len(weights) else 0):
            root = np.sqrt(weights[start + row])
            for j in range(np.uintp(block.shape[1])):
                block[row, j] *= root
        _add_products(block, tiles, run, x, stop)
        if stop % _RUN == 0 or stop == len(y):
            for j in range(len(run)):
                total[j] += run[j]
                run[j] = 0.0


def centred_gram(x: Array, y: Array, weights: Array | None, shift: Array, pilot: Array) -> Array:
    """Z'WZ for the rows Z = [1, x - shift, y - shift - (x - shift) pilot]."""
    size = 1 + len(shift)
    width = -(-size // DOUBLES) * DOUBLES
    wide_shift, wide_pilot = np.zeros(width), np.zeros((pilot.shape[1], width))
    wide_shift[: len(shift)], wide_pilot[:, : len(pilot)] = shift, pilot.T
    weights = np.empty(0) if weights is None else weights
    room = simd.aligned_zeros(_BLOCK * width).reshape(_BLOCK, width)
    run, total = simd.aligned_zeros(width * width), np.zeros(width * width)
    # The last rows are copied, to give a register that runs on from them somewhere to go.
    split = max(len(x) - DOUBLES, 0)
    last = np.vstack((x[split:], np.zeros((DOUBLES, x.shape[1]), x.dtype)))
    for own, span in ((x, slice(split)), (last, slice(split, None))):
        inputs = map(read_only, (own, y[span], weights[span], wide_shift, wide_pilot))
        _accumulate(*inputs, _upper_tiles(width), room, run, total)
    upper = np.triu(total.reshape(width, width)[:size, :size])
    return np.roll(upper + np.triu(upper, 1).T, 1, axis=(0, 1))
