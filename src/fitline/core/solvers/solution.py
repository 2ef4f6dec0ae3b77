"""A linear function of the columns, held about a shift so that it can be evaluated accurately."""

import math
from dataclasses import dataclass

import numpy as np

from fitline.core.arrays import Array, slices
from fitline.core.summary.double_double import DoubleDouble, two_product
from fitline.core.summary.rows import Rows
from fitline.core.summary.summary import Centring

_BLOCK_CELLS = 200_000
_NARROW_CELLS = 600_000  # for products with few columns, whose steps are otherwise too short


@dataclass(frozen=True)
class Solution:
    """Fitted values are `[1, x - shift] @ coef`, and R R' is (X'WX)^-1 for R = `inverse_cholesky`.

    Rows of `coef` and of R are the constant and every column of the summary; they are zero for
    a column that is aliased or was left out. `kept` lists the others, in the order of the fit.
    `needs_extended_precision` says that float64 would lose too much in evaluating the function.
    """

    shift: Array
    coef: DoubleDouble
    inverse_cholesky: DoubleDouble
    kept: Array
    rss: Array
    needs_extended_precision: bool = False

    @property
    def rank(self) -> int:
        return len(self.kept)

    @property
    def columns(self) -> Array:
        """The kept columns of the summary, counted from 0 and without the constant."""
        return self.kept[self.kept > 0] - 1

    def centring(self) -> Centring:
        """The centring in which the targets are this solution's residuals."""
        return Centring(np.concatenate((self.shift, self.coef.hi[0])), self.coef.hi[1:])

    def unshifted(self, matrix: DoubleDouble) -> DoubleDouble:
        """`coef` or `inverse_cholesky`, for the columns [1, x]."""
        origin = np.concatenate(([1.0], -self.shift))
        low = matrix.lo.copy() if matrix.lo.any() else np.zeros(matrix.shape)
        result = DoubleDouble(matrix.hi.copy(), low)
        if matrix.shape[1] == 1:  # one exact sum is quicker than a matrix product
            products = two_product(origin, matrix.hi[:, 0])
            terms = np.concatenate((products.hi, products.lo, origin * matrix.lo[:, 0])).tolist()
            result.hi[0] = total = math.fsum(terms)
            result.lo[0] = math.fsum((*terms, -total))
        else:
            moved = np.flatnonzero(origin)
            result[:1] = origin[None, moved] @ matrix[moved]
        return result

    def apply(self, rows: Rows, right: DoubleDouble) -> Array:
        """`[1, x - shift] @ right`."""
        if right.shape[1] <= 2 and not self.needs_extended_precision and rows.suits_column_kernel():
            from fitline.core.summary import column_kernel

            return column_kernel.times(rows, self.shift, right.hi)
        result = np.empty((len(rows), right.shape[1]))
        for span in self._spans(rows, right):
            if self.needs_extended_precision:
                result[span] = rows[span].times_exactly(self.shift, right).hi
            else:
                result[span] = rows[span].times(self.shift, right.hi)
        return result

    def fitted(self, rows: Rows) -> Array:
        return self.apply(rows, self.coef)

    def residuals(self, rows: Rows) -> Array:
        # The constant comes off first, so that an offset in the targets costs no digits.
        slopes, result = self.coef.copy(), np.empty(rows.targets.shape)
        slopes[0] = 0.0
        if not self.needs_extended_precision:
            return (rows.targets - self.coef.hi[0] - self.coef.lo[0]) - self.apply(rows, slopes)
        for span in self._spans(rows, slopes):
            result[span] = (rows.targets[span] - rows[span].times_exactly(self.shift, self.coef)).hi
        return result

    def variances(self, rows: Rows, root: DoubleDouble) -> Array:
        """The squared length of each row of `[1, x - shift] @ root`: leverage, for our own R."""
        many_sparse = rows.sparse is not None and rows.sparse.shape[1] > 64
        if many_sparse and not self.needs_extended_precision:
            return self._sparse_variances(rows, root.hi)
        result = np.zeros(len(rows))
        mostly_levels = len(rows) > 5000 and rows.width > 2 * rows.dense_width
        if mostly_levels and rows.has_one_category() and not self.needs_extended_precision:
            result, root = _split_off_levels(rows, root.hi)
        for span in self._spans(rows, root):
            whitened = self.apply(rows[span], root)
            result[span] += np.einsum("ij,ij->i", whitened, whitened)
        return result

    def _sparse_variances(self, rows: Rows, root: Array) -> Array:
        """x'Vx from the few entries of V that each row touches."""
        assert rows.sparse is not None
        split, thin = 1 + rows.dense_width, rows.sparse
        dense, covariance = rows.shifted(self.shift).T, root @ root.T
        half = dense @ covariance[:split, :split] + 2 * (thin @ covariance[split:, :split])
        result = np.einsum("ij,ij->i", half, dense)
        places = thin.indptr[:-1, None] + np.arange(np.diff(thin.indptr).max(initial=0))
        present = places < thin.indptr[1:, None]
        values = thin.data[places * present] * present
        columns = split + thin.indices[places * present]
        for value, column in zip(values.T, columns.T, strict=True):
            result += value * (covariance[column[:, None], columns] * values).sum(axis=1)
        return result

    def project(self, rows: Rows, right: Array) -> Array:
        """`([1, x - shift] @ root)' @ right`: coordinates in the orthonormal basis of the fit."""
        root = self.inverse_cholesky
        if self.needs_extended_precision:
            parts = (self.apply(rows[s], root).T @ right[s] for s in self._spans(rows, root))
            return sum(parts, np.zeros((self.rank, right.shape[1])))
        spans = slices(len(rows), _NARROW_CELLS // (rows.dense_width + right.shape[1]))
        sums = (rows[span].transpose_times(self.shift, right[span]) for span in spans)
        return root.hi.T @ sum(sums, np.zeros((len(root), right.shape[1])))

    def _spans(self, rows: Rows, right: DoubleDouble) -> list[slice]:
        width = 1 + rows.dense_width + right.shape[1]
        quick = right.shape[1] == 1 and not self.needs_extended_precision
        cells = _NARROW_CELLS if quick else _BLOCK_CELLS
        return list(slices(len(rows), max(64, cells // width)))


def _split_off_levels(rows: Rows, root: Array) -> tuple[Array, DoubleDouble]:
    """Part of each row's variance, and a narrower root that gives the rest.

    Turned so that the dense columns reach only the first of its own, the root has the others
    for the one category. Their length depends on the level alone.
    """
    assert rows.sparse is not None
    split = 1 + rows.dense_width
    turned = root @ np.linalg.qr(root[:split].T, mode="complete")[0]
    by_level = np.square(turned[split:, split:]).sum(axis=1)
    narrow = DoubleDouble.of(np.ascontiguousarray(turned[:, :split]))
    return rows.sparse.data**2 * by_level.take(rows.sparse.indices), narrow
