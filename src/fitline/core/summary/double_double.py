"""Arrays with twice the precision of float64, each number held as an unevaluated sum of two.

The scalar operations are those of Dekker (1971). Matrix products follow Ozaki, Ogita, Oishi and
Rump (2012): cut the factors into slices so short that BLAS multiplies them without rounding.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from fitline.core.arrays import Array, long_dot, power_of_two_above

Operand: TypeAlias = "DoubleDouble | Array | float"


def two_sum(a: Any, b: Any) -> DoubleDouble:
    """a + b, exactly."""
    total = a + b
    from_b = total - a
    return DoubleDouble(total, (a - (total - from_b)) + (b - from_b))


def two_product(a: Any, b: Any) -> DoubleDouble:
    """a * b, exactly."""
    (a1, a2), (b1, b2) = _halves(a), _halves(b)
    product = a * b
    return DoubleDouble(product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2)


def _halves(a: Any) -> tuple[Any, Any]:
    stretched = a * (2.0**27 + 1)
    upper = stretched - (stretched - a)
    return upper, a - upper


def _normalised(large: Any, small: Any) -> DoubleDouble:
    total = large + small
    return DoubleDouble(total, small - (total - large))


class DoubleDouble:
    """An array of numbers `hi + lo`, good to about 30 digits. `hi` is the nearest float64."""

    __slots__ = ("hi", "lo")
    __array_ufunc__ = None  # makes `array + double-double` call our operators

    def __init__(self, hi: Array, lo: Array) -> None:
        self.hi, self.lo = hi, lo

    @staticmethod
    def of(value: Operand) -> DoubleDouble:
        if isinstance(value, DoubleDouble):
            return value
        hi = np.asarray(value, dtype=np.float64)
        return DoubleDouble(hi, np.zeros(hi.shape))

    @staticmethod
    def zeros(*shape: int) -> DoubleDouble:
        return DoubleDouble(np.zeros(shape), np.zeros(shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.hi.shape

    @property
    def T(self) -> DoubleDouble:
        return DoubleDouble(self.hi.T, self.lo.T)

    def copy(self) -> DoubleDouble:
        return DoubleDouble(self.hi.copy(), self.lo.copy())

    def __len__(self) -> int:
        return len(self.hi)

    def __getitem__(self, index: Any) -> DoubleDouble:
        return DoubleDouble(self.hi[index], self.lo[index])

    def __setitem__(self, index: Any, value: Operand) -> None:
        if isinstance(value, DoubleDouble):
            self.hi[index], self.lo[index] = value.hi, value.lo
        else:
            self.hi[index], self.lo[index] = value, 0.0

    def __neg__(self) -> DoubleDouble:
        return DoubleDouble(-self.hi, -self.lo)

    def __add__(self, other: Operand) -> DoubleDouble:
        if isinstance(other, DoubleDouble):
            total = two_sum(self.hi, other.hi)
            return _normalised(total.hi, total.lo + (self.lo + other.lo))
        total = two_sum(self.hi, other)
        return _normalised(total.hi, total.lo + self.lo)

    __radd__ = __add__

    def __sub__(self, other: Operand) -> DoubleDouble:
        return self + -other

    def __rsub__(self, other: Operand) -> DoubleDouble:
        return -self + other

    def __mul__(self, other: Operand) -> DoubleDouble:
        if isinstance(other, DoubleDouble):
            product = two_product(self.hi, other.hi)
            return _normalised(product.hi, product.lo + (self.hi * other.lo + self.lo * other.hi))
        product = two_product(self.hi, other)
        return _normalised(product.hi, product.lo + self.lo * other)

    __rmul__ = __mul__

    def __truediv__(self, other: Operand) -> DoubleDouble:
        divisor = DoubleDouble.of(other)
        quotient = self.hi / divisor.hi
        return _normalised(quotient, (self - divisor * quotient).hi / divisor.hi)

    def __rtruediv__(self, other: Operand) -> DoubleDouble:
        return DoubleDouble.of(other) / self

    def __pow__(self, exponent: int) -> DoubleDouble:
        result = DoubleDouble.of(np.ones(self.shape))
        for _ in range(abs(exponent)):
            result = result * self
        return result if exponent >= 0 else 1.0 / result

    def scaled(self, power_of_two: Array | float) -> DoubleDouble:
        return DoubleDouble(self.hi * power_of_two, self.lo * power_of_two)

    def sqrt(self) -> DoubleDouble:
        root = np.sqrt(self.hi)
        excess = (self - two_product(root, root)).hi
        return _normalised(root, excess / np.where(root > 0, 2 * root, 1.0))

    def __matmul__(self, other: DoubleDouble | Array) -> DoubleDouble:
        return matmul(self, other)

    def __rmatmul__(self, other: Array) -> DoubleDouble:
        return matmul(other, self)


def rounded(value: DoubleDouble | Array) -> Array:
    """The nearest float64 values."""
    return value.hi if isinstance(value, DoubleDouble) else value


def stacked(parts: Sequence[DoubleDouble]) -> DoubleDouble:
    """The rows of several matrices, one below the other."""
    high, low = [part.hi for part in parts], [part.lo for part in parts]
    return DoubleDouble(np.vstack(high), np.vstack(low))


def _slice_bits(terms: int) -> int:
    return (53 - (terms - 1).bit_length()) // 2


def relative_sum_error(terms: int) -> float:
    """The relative error of a double-double sum of so many products, with a margin."""
    return 2.0 ** (-49 - 2 * _slice_bits(terms))


def cut(values: DoubleDouble, top: Array, terms: int) -> tuple[Array, Array, Array]:
    """Slices `first + second + rest = values`, for exact sums of `terms` products.

    `top` is a power of two above the values. The two leading slices lie on fixed grids below it.
    """
    bits = _slice_bits(terms)
    anchor = top * (1.5 * 2.0 ** (52 - bits))
    first = (values.hi + anchor) - anchor
    rest = values.hi - first
    anchor = anchor * 2.0**-bits
    second = (rest + anchor) - anchor
    rest -= second
    rest += values.lo
    return first, second, rest


def _assembled(leading: Array, middle: Array, small: Array, tail: Array) -> DoubleDouble:
    """The sum of three exact parts and a tail, which alone has been rounded."""
    upper = two_sum(leading, middle)
    total = two_sum(upper.hi, small)
    return two_sum(total.hi, (upper.lo + total.lo) + tail)


def gram_of_slices(first: Any, second: Any, rest: Any) -> DoubleDouble:
    """A A' from the slices of A, dense or sparse."""
    pairs = (first, first), (first, second), (second, second), (first + second + rest / 2, rest)
    products = (long_dot(left, right.T) for left, right in pairs)
    leading, middle, small, tail = (p if type(p) is np.ndarray else p.toarray() for p in products)
    return _assembled(leading, middle + middle.T, small, tail + tail.T)


def gram(matrix: DoubleDouble) -> DoubleDouble:
    """A A'."""
    top = power_of_two_above(np.abs(matrix.hi).max(axis=1, keepdims=True))
    return gram_of_slices(*cut(matrix, top, matrix.shape[1]))


def matmul(
    left: DoubleDouble | Array, right: DoubleDouble | Array, sizes: Array | None = None
) -> DoubleDouble:
    """A B for two matrices, to about 28 digits of the largest term of each sum.

    `sizes` are the units of the rows of B. By default their largest entries stand in for them,
    which misleads where the columns of B differ hugely in size, as those of a Gram matrix may.
    """
    a, b = DoubleDouble.of(left), DoubleDouble.of(right)
    # Slices have a fixed grid, so the units of the inner dimension are moved into A.
    size = np.abs(b.hi).max(axis=1, keepdims=True, initial=0.0)
    units = power_of_two_above(size if sizes is None else sizes[:, None])
    a, b = a.scaled((units * (size > 0)).T), b.scaled(1 / units)
    terms = len(b)
    a_top = power_of_two_above(np.abs(a.hi).max(axis=1, keepdims=True, initial=0.0))
    b_top = power_of_two_above(np.abs(b.hi).max(axis=0, initial=0.0))
    (a1, a2, a3), (b1, b2, b3) = cut(a, a_top, terms), cut(b, b_top, terms)
    return _assembled(a1 @ b1, a1 @ b2 + a2 @ b1, a2 @ b2, a.hi @ b3 + a3 @ (b1 + b2))
