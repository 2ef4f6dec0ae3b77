"""A block of numeric rows: what every linear fit consumes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from fitline.core.arrays import Array, Sparse, long_dot
from fitline.core.runtime.jit_budget import JitBudget
from fitline.core.summary.double_double import DoubleDouble, rounded

Result = TypeVar("Result")
Piece = Array | DoubleDouble
# In cells that are multiplied by a vector, where NumPy is not much slower.
COLUMN_JIT_BUDGET = JitBudget(600_000_000)
_LEAST_COMPILED_ROWS = 8192


@dataclass
class Rows:
    """Predictors, targets and weights, as views of the caller's arrays.

    The columns are those of the `dense` pieces (each rows x some), then those of `sparse` (CSR).
    `computed` marks the columns, such as products, that were rounded on the way here.
    `sparse_low` has the pattern of `sparse`, and holds the low parts of its double-double values.
    """

    dense: Sequence[Piece]
    targets: Array
    weights: Array | None = None
    sparse: Sparse | None = None
    computed: Array | None = None
    sparse_low: Sparse | None = None

    @staticmethod
    def of(matrix: Array | Sparse, targets: Array, weights: Array | None = None) -> Rows:
        targets = targets[:, None] if targets.ndim == 1 else targets
        if isinstance(matrix, np.ndarray):
            return Rows([matrix], targets, weights)
        return Rows([], targets, weights, matrix.tocsr())

    def __len__(self) -> int:
        return len(self.targets)

    @cached_property
    def dense_width(self) -> int:
        return sum(piece.shape[1] for piece in self.dense)

    @property
    def width(self) -> int:
        return self.dense_width + (0 if self.sparse is None else self.sparse.shape[1])

    @property
    def given(self) -> Array | Sparse:
        """The one matrix that `of` was given."""
        return self.dense[0] if self.dense else self.sparse

    def __getitem__(self, index: slice | Array) -> Rows:
        if isinstance(index, slice) and index == slice(0, len(self)):
            return self
        return Rows(
            [piece[index] for piece in self.dense],
            self.targets[index],
            None if self.weights is None else self.weights[index],
            _taken(self.sparse, index),
            self.computed,
            _taken(self.sparse_low, index),
        )

    def on_some(self, work: Callable[[Rows], Result]) -> Result:
        """With `total`, what rows that lie on other machines offer too."""
        return work(self)

    def total(self, work: Callable[[Rows], Result]) -> Result:
        return work(self)

    def totals(self, work: Callable[[Rows], Result], subsets: Sequence[Any]) -> list[Result]:
        """`total` for each subset, all from one reading of the rows."""
        return [work(self[index]) for index in subsets]

    def with_targets(self, targets: Array, weights: Array | None) -> Rows:
        targets = targets[:, None] if targets.ndim == 1 else targets
        return replace(self, targets=targets, weights=weights)

    def shifted(self, shift: Array, spare: int = 0) -> Array:
        """[1, dense - shift] with one data row to a column, above `spare` unset rows."""
        block = np.empty((1 + self.dense_width + spare, len(self)))
        block[0] = 1.0
        start = 0
        for piece in self.dense:
            stop = start + piece.shape[1]
            np.subtract(rounded(piece).T, shift[start:stop, None], out=block[1 + start : 1 + stop])
            start = stop
        return block

    def fill(self, block: DoubleDouble) -> None:
        """Write [1, dense, targets] into a block, with one data row to a column."""
        block[0], start = 1.0, 1
        for piece in (*self.dense, self.targets):
            block[start : start + piece.shape[1]] = piece.T
            start += piece.shape[1]

    def shifted_exactly(self, shift: Array) -> DoubleDouble:
        """[1, dense - shift, targets - shift], laid out like `shifted`, with no rounding."""
        block = DoubleDouble.zeros(1 + self.dense_width + self.targets.shape[1], len(self))
        self.fill(block)
        own_shift = np.concatenate(([0.0], shift[: self.dense_width], shift[self.width :]))
        return block - own_shift[:, None]

    def matrix(self) -> Array:
        """All the predictors as one dense array."""
        pieces = [rounded(piece) for piece in self.dense]
        pieces += [] if self.sparse is None else [self.sparse.toarray()]
        return np.hstack([np.empty((len(self), 0)), *pieces])

    def columns(self) -> list[Array]:
        """The same, one by one. The dense ones are not copied."""
        dense = [column for piece in self.dense for column in rounded(piece).T]
        return dense if self.sparse is None else [*dense, *self.sparse.T.toarray(order="C")]

    def has_one_category(self) -> bool:
        """Whether each row has one sparse entry."""
        return self.sparse is not None and bool((np.diff(self.sparse.indptr) == 1).all())

    def within(self, limit: float) -> Array:
        """Which rows have no predictor of this size, or NaN."""
        result = np.ones(len(self), bool)
        for piece in self.dense:
            result &= (np.abs(rounded(piece)) < limit).all(axis=1)
        if self.sparse is not None:
            result &= abs(self.sparse).sum(axis=1) < limit
        return result

    def suits_column_kernel(self, budget: JitBudget = COLUMN_JIT_BUDGET, gain: float = 1) -> bool:
        """Whether there are many rows, held as columns of float64, and compiling now pays.

        `gain` is what the kernel saves on each cell, in the budget's units.
        """
        by_column = all(
            isinstance(piece, np.ndarray) and piece.dtype == np.float64 and piece.strides[0] == 8
            for piece in self.dense
        )
        cells = len(self) * (self.dense_width + 4 * (self.sparse is not None))
        return len(self) >= _LEAST_COMPILED_ROWS and by_column and not budget.covers(gain * cells)

    def times(self, shift: Array, right: Array) -> Array:
        """[1, columns - shift] @ right."""
        split = 1 + self.dense_width
        product = self.shifted(shift).T @ right[:split]
        if self.sparse is not None:
            product += self.sparse @ right[split:]
        return product

    def times_exactly(self, shift: Array, right: DoubleDouble) -> DoubleDouble:
        """`times` in double-double precision."""
        split = 1 + self.dense_width
        padded = np.concatenate((shift[: self.width], np.zeros(self.targets.shape[1])))
        product = self.shifted_exactly(padded)[:split].T @ right[:split]
        if self.sparse is not None:
            product = product + _sparse_times(self.sparse, right[split:])
        if self.sparse_low is not None:
            product = product + self.sparse_low @ right.hi[split:]
        return product

    def transpose_times(self, shift: Array, right: Array) -> Array:
        """[1, columns - shift]' @ right."""
        product = long_dot(self.shifted(shift), right)
        return product if self.sparse is None else np.concatenate((product, self.sparse.T @ right))


def _taken(matrix: Sparse | None, index: slice | Array) -> Sparse | None:
    """Some rows. SciPy's own slice would look at each entry's column."""
    if matrix is None or not isinstance(index, slice) or index.step is not None:
        return None if matrix is None else matrix[index]
    start, stop, _ = index.indices(matrix.shape[0])
    starts = matrix.indptr[start : max(start, stop) + 1]
    entries = slice(starts[0], starts[-1])
    parts = matrix.data[entries].copy(), matrix.indices[entries].copy(), starts - starts[0]
    return type(matrix)(parts, shape=(len(starts) - 1, matrix.shape[1]))


def _sparse_times(matrix: Sparse, right: DoubleDouble) -> DoubleDouble:
    """Add up the first entry of every row, then the second, and so on."""
    product = DoubleDouble.zeros(matrix.shape[0], right.shape[1])
    lengths = np.diff(matrix.indptr)
    for place in range(lengths.max(initial=0)):
        rows = np.flatnonzero(lengths > place)
        entries = matrix.indptr[rows] + place
        values = matrix.data[entries, None].astype(np.float64)
        product[rows] = product[rows] + right[matrix.indices[entries]] * values
    return product
