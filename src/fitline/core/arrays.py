"""Names for the array types, and small array helpers."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Sparse: TypeAlias = Any  # a scipy.sparse array; SciPy ships no annotations for it

EPSILON = 2.0**-53  # the largest relative error of rounding to float64


def slices(count: int, size: int) -> Iterator[slice]:
    """Cut `range(count)` into consecutive slices of at most `size`."""
    size = max(size, 1)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def power_of_two_above(values: Array) -> Array:
    """The least power of two above each magnitude. Scaling by it rounds nothing."""
    return np.ldexp(1.0, np.frexp(values)[1])


def row_norms(matrix: Array) -> Array:
    """The Euclidean length of each row, without overflow in the squares."""
    top = power_of_two_above(np.abs(matrix).max(axis=1, initial=0.0))
    scaled = matrix / top[:, None]
    return top * np.sqrt(np.einsum("ij,ij->i", scaled, scaled))


def is_constant(means: Array, variances: Array) -> Array:
    """Which columns vary by no more than the rounding of their mean."""
    return variances <= (64 * EPSILON * means) ** 2


def triangle_of(matrix: Array) -> Array:
    """R of the QR factorisation."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def scatter(numbers: Array) -> Array:
    """Whole numbers spread evenly over [0, 1) by the golden ratio, which has no period."""
    multiples = numbers * 0.6180339887498949
    return multiples - np.floor(multiples)


def spread_sample(count: int, size: int) -> Array:
    """About `size` positions from all over `range(count)`, in step with no period of the data."""
    if count <= size:
        return np.arange(count)
    jitter = scatter(np.arange(size) ** 2)
    return ((np.arange(size) + jitter) * (count / size)).astype(np.intp)


def read_only(array: Array) -> Array:
    """A C-contiguous view that cannot be written, so that one compiled version serves any input."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def long_dot(left: Array | Sparse, right: Array | Sparse) -> Any:
    """left @ right for vectors or matrices, both dense or both sparse, over many rows.

    `@` itself keeps the GIL wherever the result is small.
    """
    return left.dot(right)
