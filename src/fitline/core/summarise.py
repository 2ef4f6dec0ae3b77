"""Build the summary of a block of rows, quickly in float64 or exactly in twofold precision."""

import sys
from collections.abc import Callable, Iterable
from functools import reduce
from operator import add

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from fitline.core import twofold
from fitline.core.arrays import EPSILON, Array, power_of_two_above, slices, spread_sample
from fitline.core.rows import Rows
from fitline.core.summary import Frame, Summary
from fitline.core.threads import map_spans
from fitline.core.twofold import Twofold, rounded
from fitline.errors import DataError

MAX_COLUMNS = 10_000
FAST_ERROR = 1e-15  # of a float64 sum of products, relative to the lengths of its two columns

_PILOT_ROWS = 2048
_PILOT_COLUMNS = 600
_CACHED_CELLS = 100_000
_KERNEL_CELLS = 8_000_000  # below this, loading the compiled kernel costs more than it saves
_KERNEL_COLUMNS = 400  # above this, the sums outgrow the cache and BLAS is faster
_SMALLEST, _LARGEST = 1e-240, 1e240  # sums of squares that leave room for twofold arithmetic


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


def choose_frame(
    rows: Rows, intercept: bool, columns: Array | None = None, *, exact: bool
) -> Frame:
    """A frame from a sample of the rows, with a pilot on `columns` (by default, all)."""
    sample = rows if len(rows) <= _PILOT_ROWS else rows[spread_sample(len(rows), _PILOT_ROWS)]
    p, dense = rows.width, rows.dense_width
    frame = Frame(np.zeros(p + rows.targets.shape[1]), np.zeros((p, rows.targets.shape[1])))
    if sample.weights is not None and not sample.weights.all():
        heavy = np.flatnonzero(rows.weights)  # type: ignore[arg-type]
        sample = rows[heavy[spread_sample(len(heavy), _PILOT_ROWS)]]
    if not len(sample):
        return frame
    with np.errstate(all="ignore"):  # `summarise` reports values that are not finite
        if intercept:
            values = np.concatenate(
                [*map(rounded, sample.dense), sample.targets], axis=1, dtype=float
            )
            share = np.ones(len(sample)) if sample.weights is None else sample.weights
            # Measured from the first row, the mean of a constant column is exactly that constant.
            means = values[0] + share @ (values - values[0]) / share.sum()
            frame.shift[:dense], frame.shift[p:] = means[:dense], means[dense:]
        if not exact:
            _aim_pilot(frame, sample, intercept, np.arange(p) if columns is None else columns)
    return frame


def _aim_pilot(frame: Frame, sample: Rows, intercept: bool, columns: Array) -> None:
    most = min(_PILOT_COLUMNS, len(sample) // 2)
    columns = columns if len(columns) <= most else columns[columns < sample.dense_width]
    if not 0 < len(columns) <= most:
        return
    gram, p = _fast_gram(sample, frame), frame.width
    index = np.concatenate(([0], 1 + columns)) if intercept else 1 + columns
    norms = np.sqrt(gram.diagonal()[index])[:, None]
    norms[norms == 0] = 1.0
    # The small ridge keeps the guess tame where the sample cannot tell columns apart.
    scaled = gram[np.ix_(index, index)] / norms / norms.T + 1e-8 * np.eye(len(index))
    _, guess, failed = lapack.dposv(scaled, gram[index, 1 + p :] / norms)
    if not failed and np.isfinite(guess).all():
        frame.pilot[columns] = (guess / norms)[int(intercept) :]
        frame.shift[p:] += guess[0] / norms[0] * intercept


def summarise(rows: Rows, frame: Frame, *, exact: bool) -> Summary:
    """The summary of the rows in the frame, whose shift is zero for the sparse columns."""
    size = 1 + len(frame.shift)
    method, block = _method(rows, size, exact)

    def total(span: slice) -> Twofold:
        with np.errstate(all="ignore"):
            part = rows[span]
            return _total(method(part[piece], frame) for piece in slices(len(part), block))

    if not len(rows):
        gram = Twofold.zeros(size, size)
    elif len(rows) <= block and len(rows) * size < _CACHED_CELLS:
        gram = total(slice(0, len(rows)))
    else:
        with np.errstate(all="ignore"):
            parts = map_spans(total, len(rows), max(size, _CACHED_CELLS // size))
            gram = (
                reduce(add, parts)
                if exact or size < _KERNEL_COLUMNS
                else Twofold.of(reduce(add, (part.hi for part in parts)))
            )
    _require_range(rows, frame, gram.hi.diagonal())
    norms = np.sqrt(gram.hi.diagonal())
    noise = norms * (twofold.sum_error(min(block, len(rows))) if exact else FAST_ERROR) ** 0.5
    if rows.sparse is not None and not exact:  # a rare column meets only a few rows of the others
        share = np.bincount(rows.sparse.indices, minlength=rows.sparse.shape[1]) / max(len(rows), 1)
        noise[1 + rows.dense_width : 1 + rows.width] *= np.minimum(4 * np.sqrt(share), 1.0)
    blur = _magnitudes(rows, frame, norms) * (twofold.sum_error(size) if exact else EPSILON)
    if rows.weights is None:
        return Summary(frame, gram, noise, blur, len(rows), 0.0, exact)
    positive = rows.weights if rows.weights.all() else rows.weights[rows.weights > 0]
    return Summary(frame, gram, noise, blur, len(positive), float(np.log(positive).sum()), exact)


def _method(rows: Rows, size: int, exact: bool) -> tuple[Callable[..., Array | Twofold], int]:
    """The way to multiply out a block of rows, and the number of rows that suits it."""
    if exact:
        wide = rows.sparse is not None and rows.sparse.shape[1] > 32
        return (_exact_sparse_gram, max(4096, 32 * size)) if wide else (_exact_dense_gram, 2048)
    if (
        len(rows.dense) == 1
        and rows.sparse is None
        and rounded(rows.dense[0]).flags.c_contiguous
        and len(rows) * size >= (_CACHED_CELLS if "numba" in sys.modules else _KERNEL_CELLS)
        and size <= _KERNEL_COLUMNS
    ):
        return _compiled_gram, 262_144
    return _fast_gram, max(
        2048, 128 * (size - rows.dense_width), _CACHED_CELLS // (2 + rows.dense_width)
    )


def _total(parts: Iterable[Array | Twofold]) -> Twofold:
    """Add the parts in twofold precision, after adding float64 parts in short runs."""
    total: Twofold | None = None
    run: Array | None = None
    for count, part in enumerate(parts, 1):
        if isinstance(part, Twofold):
            total = part if total is None else total + part
            continue
        run = part if run is None else np.add(run, part, out=run)
        if count % 16 == 0:
            total, run = Twofold.of(run) if total is None else total + run, None
    if total is None:
        assert run is not None
        return Twofold.of(run)
    return total if run is None else total + run


def _compiled_gram(rows: Rows, frame: Frame) -> Array:
    from fitline.core.gram_kernel import framed_gram

    return framed_gram(rounded(rows.dense[0]), rows.targets, rows.weights, frame.shift, frame.pilot)


def _fast_gram(rows: Rows, frame: Frame) -> Array:
    p, split = rows.width, 1 + rows.dense_width
    block = rows.shifted(frame.shift, spare=rows.targets.shape[1])
    np.subtract(rows.targets.T, frame.shift[p:, None], out=block[split:])
    block[split:] -= frame.pilot[: split - 1].T @ block[1:split]
    thin = rows.sparse
    if thin is not None:
        block[split:] -= (thin @ frame.pilot[split - 1 :]).T
    if rows.weights is not None:
        root = np.sqrt(rows.weights)
        block *= root
        thin = (
            None
            if thin is None
            else _with_data(thin, thin.data * root.repeat(np.diff(thin.indptr)))
        )
    if thin is None:
        return block @ block.T
    gram = np.empty((1 + len(frame.shift),) * 2)
    full = np.concatenate((np.arange(split), np.arange(1 + p, len(gram))))
    gram[np.ix_(full, full)] = block @ block.T
    gram[split : 1 + p, full] = cross = thin.T @ block.T
    gram[full, split : 1 + p] = cross.T
    if thin.nnz == len(rows) == np.count_nonzero(np.diff(thin.indptr)):  # one category: diagonal
        gram[split : 1 + p, split : 1 + p] = 0.0
        own = np.arange(split, 1 + p)
        gram[own, own] = np.bincount(thin.indices, thin.data**2, len(own))
    else:
        gram[split : 1 + p, split : 1 + p] = (thin.T @ thin).toarray()
    return gram


def _with_data(matrix: sparse.csr_array, data: Array) -> sparse.csr_array:
    return sparse.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def _exact_block(rows: Rows, frame: Frame) -> Twofold:
    """The dense part of the framed rows, without their weights."""
    block, split = rows.shifted_exactly(frame.shift), 1 + rows.dense_width
    if frame.pilot.any():
        pilot = np.vstack((np.zeros(frame.pilot.shape[1]), frame.pilot))
        block[split:] = block[split:] - rows.times_exactly(frame.shift, Twofold.of(pilot)).T
    return block


def _exact_dense_gram(rows: Rows, frame: Frame) -> Twofold:
    if rows.sparse is not None:
        rows = Rows([*rows.dense, rows.sparse.toarray()], rows.targets, rows.weights)
    block = _exact_block(rows, frame)
    return twofold.gram(block if rows.weights is None else block * Twofold.of(rows.weights).sqrt())


def _exact_sparse_gram(rows: Rows, frame: Frame) -> Twofold:
    block, split = _exact_block(rows, frame), 1 + rows.dense_width
    assert rows.sparse is not None
    full = sparse.csr_array(np.ones(block.shape))
    thin = sparse.csr_array(rows.sparse.T)
    pattern = sparse.vstack((full[:split], thin, full[split:]), format="csr")
    values = Twofold(
        np.concatenate((block.hi[:split].ravel(), thin.data, block.hi[split:].ravel())),
        np.concatenate((block.lo[:split].ravel(), np.zeros(thin.nnz), block.lo[split:].ravel())),
    )
    if rows.weights is not None:
        values = values * Twofold.of(rows.weights).sqrt()[pattern.indices]
    largest = _with_data(pattern, np.abs(values.hi)).max(axis=1).toarray().ravel()
    top = power_of_two_above(largest).repeat(np.diff(pattern.indptr))
    parts = twofold.cut(values, top, len(rows))
    return twofold.gram_of_slices(*(_with_data(pattern, part) for part in parts))


def _magnitudes(rows: Rows, frame: Frame, norms: Array) -> Array:
    """For each column, the size of the numbers that were rounded while it was formed."""
    p, sizes = frame.width, norms.copy()
    sizes[0] = 0.0
    sizes[1 + p :] += np.sqrt(norms[1 : 1 + p] ** 2 @ frame.pilot**2)
    if rows.computed is not None:
        sizes[1 : 1 + p] += (
            2 * rows.computed * (norms[1 : 1 + p] + np.abs(frame.shift[:p]) * norms[0])
        )
    return sizes


def _require_range(rows: Rows, frame: Frame, squares: Array) -> None:
    if squares.min() > _SMALLEST and squares.max() < _LARGEST:
        return
    for column in np.flatnonzero(~(squares[1:] < _LARGEST)):
        raise OutOfRange(int(column))
    tiny = squares[1:] <= _SMALLEST
    start = 0
    for piece in (*rows.dense, rows.targets):
        start = rows.width if piece is rows.targets else start
        for column in np.flatnonzero(tiny[start : start + piece.shape[1]]):
            if 0 < np.abs(rounded(piece)[:, column]).max(initial=0.0) < _SMALLEST**0.5:
                raise OutOfRange(start + int(column))
        start += piece.shape[1]
