"""What a summary can hold: how many columns, and values of what size."""

import numpy as np

from fitline.core.arrays import Array
from fitline.core.summary.double_double import rounded
from fitline.core.summary.rows import Rows
from fitline.errors import DataError

MAX_COLUMNS = 10_000
LARGEST_VALUE = 1e120  # its square leaves room for double-double arithmetic
_SMALLEST, _LARGEST = LARGEST_VALUE**-2, LARGEST_VALUE**2


class OutOfRange(DataError):
    """A value is not finite, or cannot be squared. `column` counts predictors, then targets."""

    def __init__(self, column: int) -> None:
        super().__init__(column)
        self.column = column

    def about(self, name: str) -> DataError:
        return DataError(
            f"The values of {name} are too large or too small to square (the limits are about "
            "1e-120 and 1e120). Change their unit."
        )


def require_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise DataError(
            f"The model has {columns:,} columns, and the exact solver takes {MAX_COLUMNS:,}. Use "
            "fewer columns, or the GradientDescentRegressor, Ridge or Lasso estimator."
        )


def require_range(rows: Rows, squares: Array) -> None:
    """`squares` is the diagonal of the rows' summary."""
    if squares.min() > _SMALLEST and squares.max() < _LARGEST:
        return
    for column in np.flatnonzero(~(squares[1:] < _LARGEST)):
        raise OutOfRange(int(column))
    tiny = squares[1:] <= _SMALLEST
    if rows.computed is not None:  # a polynomial may be tiny in some rows; its design judges it
        tiny[: rows.width] &= ~rows.computed
    start = 0
    for piece in (*rows.dense, rows.targets):
        start = rows.width if piece is rows.targets else start
        for column in np.flatnonzero(tiny[start : start + piece.shape[1]]):
            if 0 < np.abs(rounded(piece)[:, column]).max(initial=0.0) < _SMALLEST**0.5:
                raise OutOfRange(start + int(column))
        start += piece.shape[1]
