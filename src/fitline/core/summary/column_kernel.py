"""Products of rows that are held column by column, as in a table, with their sparse columns.

The columns lie apart in memory, so the kernels are given their addresses and copy none whole.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from numba import carray

from fitline.core.arrays import Array, read_only
from fitline.core.runtime import simd
from fitline.core.runtime.jit import kernel
from fitline.core.runtime.simd import DOUBLES

if TYPE_CHECKING:
    from fitline.core.summary.rows import Rows

_TILE = 4  # columns of the result held in registers, by 3 rows: AVX2 has room for no more
_BLOCK = 256  # data rows multiplied at a time
_STRIDE = _BLOCK + 8  # so that the columns of a block do not compete for the same cache lines
_RUN = 16 * _BLOCK  # data rows added up before they join the total, which keeps rounding small

_Csr = tuple[Array, Array, Array]


@kernel(inline=True)
def _column(address: int, start: int, count: int) -> Array:
    return carray(simd.doubles_at(address + 8 * start), count)


@kernel()
def _times(columns: Array, shift: Array, thin: _Csr, right: Array, result: Array) -> None:
    starts, indices, values = thin
    for start in range(0, len(result), 4 * _BLOCK):
        own = result[start : start + 4 * _BLOCK]
        own[:] = right[0]
        for j in range(len(columns)):
            x, centre, slope = _column(columns[j], start, len(own)), shift[j], right[1 + j]
            _add_shifted(own, x, centre, slope)
    slopes = right[1 + len(columns) :]
    for row in range(len(starts) - 1):
        for entry in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
            result[row] += values[entry] * slopes[np.uintp(indices[entry])]


@kernel()
def _add_shifted(total: Array, x: Array, centre: float, slope: float) -> None:
    for row in range(len(total)):
        total[row] += (x[row] - centre) * slope


@kernel()
def _centre(
    columns: Array, start: int, roots: Array, shift: Array, pilot: Array, block: Array
) -> None:
    """Fill the block with sqrt(w) [1, x - shift], and take (x - shift) pilot off its target."""
    count, p = len(roots), len(columns)
    target = block[1 + p]
    for j in range(p):
        x, own, centre, slope = _column(columns[j], start, count), block[1 + j], shift[j], pilot[j]
        for row in range(count):
            shifted = x[row] - centre
            target[row] -= shifted * slope
            own[row] = shifted * roots[row]
    for row in range(count):
        block[0, row] = roots[row]
        target[row] *= roots[row]
    block[:, count:] = 0.0


@kernel()
def _add_products(block: Array, sums: Array, columns: Array, next_row: int) -> None:
    """sums += block block', on and above the diagonal tiles.

    Meanwhile, each tile fetches the next rows of one of the columns.
    """
    fetched = 0
    for i in range(0, len(block), 3):
        for j in range(i - i % _TILE, len(block), _TILE):
            ahead = block[0]
            if fetched < len(columns):
                ahead = _column(columns[fetched], next_row, _BLOCK)
            fetched += 1
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = simd.zeros(block)
            for row in range(0, _BLOCK, DOUBLES):
                simd.prefetch(ahead, row)
                left, right = i * _STRIDE + row, j * _STRIDE + row
                a, b = simd.load(block, left), simd.load(block, left + _STRIDE)
                c, x = simd.load(block, left + 2 * _STRIDE), simd.load(block, right)
                a0, b0, c0 = _with_products(a, b, c, x, a0, b0, c0)
                a1, b1, c1 = _with_products(a, b, c, simd.load(block, right + _STRIDE), a1, b1, c1)
                x = simd.load(block, right + 2 * _STRIDE)
                a2, b2, c2 = _with_products(a, b, c, x, a2, b2, c2)
                x = simd.load(block, right + 3 * _STRIDE)
                a3, b3, c3 = _with_products(a, b, c, x, a3, b3, c3)
            _add_totals(sums, i, j, (a0, a1, a2, a3))
            if i + 1 < len(block):
                _add_totals(sums, i + 1, j, (b0, b1, b2, b3))
            if i + 2 < len(block):
                _add_totals(sums, i + 2, j, (c0, c1, c2, c3))


@kernel(inline=True)
def _with_products(a: Any, b: Any, c: Any, x: Any, s: Any, t: Any, u: Any) -> tuple[Any, Any, Any]:
    return simd.multiply_add(a, x, s), simd.multiply_add(b, x, t), simd.multiply_add(c, x, u)


@kernel(inline=True)
def _add_totals(sums: Array, i: int, j: int, vectors: tuple[object, ...]) -> None:
    sums[i, j] += simd.total(vectors[0])
    sums[i, j + 1] += simd.total(vectors[1])
    sums[i, j + 2] += simd.total(vectors[2])
    sums[i, j + 3] += simd.total(vectors[3])


@kernel()
def _add_sparse_products(block: Array, start: int, roots: Array, thin: _Csr, sums: Array) -> None:
    """The rows of `sums` after those of the block are for the sparse columns."""
    (starts, indices, values), width = thin, np.uintp(len(block))
    for row in range(len(roots)):
        entries = range(np.uintp(starts[start + row]), np.uintp(starts[start + row + 1]))
        for entry in entries:
            own, value = width + np.uintp(indices[entry]), values[entry] * roots[row]
            for j in range(width):
                sums[own, j] += value * block[j, row]
            for other in entries:
                sums[own, width + np.uintp(indices[other])] += value * values[other] * roots[row]


@kernel()
def _accumulate(
    columns: Array,
    y: Array,
    weights: Array,
    shift: Array,
    pilot: Array,
    thin: _Csr,
    block: Array,
    total: Array,
) -> None:
    (starts, indices, values), p = thin, len(columns)
    run, all_roots = np.zeros_like(total), np.ones(_BLOCK)
    for start in range(0, len(y), _BLOCK):
        roots, target = all_roots[: len(y) - start], block[1 + p]
        for row in range(len(roots)):
            target[row] = y[start + row] - shift[-1]
        for row in range(len(roots) if len(weights) else 0):
            roots[row] = np.sqrt(weights[start + row])
        for row in range(len(roots) if len(values) else 0):
            for entry in range(np.uintp(starts[start + row]), np.uintp(starts[start + row + 1])):
                target[row] -= values[entry] * pilot[p + indices[entry]]
        _centre(columns, start, roots, shift, pilot, block)
        _add_products(block, run, columns, start + _BLOCK)
        if len(values):
            _add_sparse_products(block, start, roots, thin, run)
        if (start + _BLOCK) % _RUN == 0 or start + _BLOCK >= len(y):
            total += run
            run[:] = 0.0


def _layout(rows: "Rows") -> tuple[Array, _Csr]:
    """The addresses of the dense columns, and the arrays of the sparse ones."""
    columns = [
        piece.ctypes.data + j * piece.strides[1]  # type: ignore[union-attr]
        for piece in rows.dense
        for j in range(piece.shape[1])
    ]
    thin = rows.sparse
    starts, indices, values = (
        ([], [], []) if thin is None else (thin.indptr, thin.indices, thin.data)
    )
    places = (read_only(np.asarray(own, np.int32)) for own in (starts, indices))
    return np.array(columns, np.intp), (*places, read_only(np.asarray(values, float)))  # type: ignore[return-value]


def times(rows: "Rows", shift: Array, right: Array) -> Array:
    """[1, columns - shift] @ right."""
    (columns, thin), result = _layout(rows), np.empty((right.shape[1], len(rows)))
    for own, coef in zip(result, right.T, strict=True):
        _times(columns, read_only(shift), thin, read_only(coef), own)
    return result.T


def centred_gram(rows: "Rows", shift: Array, pilot: Array) -> Array:
    """Z'WZ for the rows Z = [1, x - shift, y - shift - (x - shift) pilot], with one target y."""
    (columns, thin), p = _layout(rows), rows.dense_width
    width = -(-(p + 2) // _TILE) * _TILE
    block = simd.aligned_zeros((width + 2) * _STRIDE).reshape(-1, _STRIDE)[:width]  # a tile runs on
    total = np.zeros((width + rows.width - p,) * 2)
    weights = np.empty(0) if rows.weights is None else rows.weights
    inputs = (read_only(np.asarray(own, float)) for own in (rows.targets[:, 0], weights, shift))
    _accumulate(columns, *inputs, read_only(pilot[:, 0]), thin, block, total)
    upper = np.triu(total[:width, :width])
    total[:width, :width], total[:width, width:] = (
        upper + np.triu(upper, 1).T,
        total[width:, :width].T,
    )
    order = np.r_[: 1 + p, width : len(total), 1 + p]
    return total[np.ix_(order, order)]
