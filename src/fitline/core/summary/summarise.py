"""Build the summary of a block of rows, quickly in float64 or exactly in double-double."""

from collections.abc import Callable, Iterable
from functools import reduce
from operator import add

import numpy as np

from fitline.core.arrays import EPSILON, Array, slices
from fitline.core.runtime.jit_budget import JitBudget
from fitline.core.runtime.threads import map_spans
from fitline.core.summary import double_double
from fitline.core.summary.double_double import DoubleDouble, rounded
from fitline.core.summary.gram import exact_dense_gram, exact_sparse_gram, fast_gram
from fitline.core.summary.limits import require_range
from fitline.core.summary.rows import COLUMN_JIT_BUDGET, Rows
from fitline.core.summary.summary import Centring, Summary

FAST_ERROR = 1e-15  # of a float64 sum of products, relative to the lengths of its two columns

_CACHED_CELLS = 100_000
_EXACT_ROWS = 2048
# Above these widths, the sums outgrow the cache and BLAS is faster.
_KERNEL_COLUMNS, _EXACT_KERNEL_COLUMNS = 400, 150
FAST_JIT_BUDGET, EXACT_JIT_BUDGET = JitBudget(20_000_000), JitBudget(8_000_000)  # in cells


def summarise(rows: Rows, centring: Centring, *, exact: bool) -> Summary:
    """The summary of the rows in the centring, whose shift is zero for the sparse columns."""
    size = 1 + len(centring.shift)
    method, block = _method(rows, size, exact)

    def total(span: slice) -> DoubleDouble:
        with np.errstate(all="ignore"):
            part = rows[span]
            return _total(method(part[piece], centring) for piece in slices(len(part), block))

    if not len(rows):
        gram = DoubleDouble.zeros(size, size)
    elif len(rows) <= block and len(rows) * size < _CACHED_CELLS:
        gram = total(slice(0, len(rows)))
    else:
        with np.errstate(all="ignore"):
            parts = map_spans(total, len(rows), max(size, _CACHED_CELLS // size))
            if exact or size < _KERNEL_COLUMNS:
                gram = reduce(add, parts)
            else:
                gram = DoubleDouble.of(reduce(add, (part.hi for part in parts)))
    require_range(rows, gram.hi.diagonal())
    norms = np.sqrt(gram.hi.diagonal())
    terms = min(_EXACT_ROWS if method is _compiled_exact_gram else block, len(rows))
    sum_error = norms * (double_double.relative_sum_error(terms) if exact else FAST_ERROR) ** 0.5
    if rows.sparse is not None and not exact:  # a rare column meets only a few rows of the others
        share = np.bincount(rows.sparse.indices, minlength=rows.sparse.shape[1]) / max(len(rows), 1)
        sum_error[1 + rows.dense_width : 1 + rows.width] *= np.minimum(4 * np.sqrt(share), 1.0)
    rounding = double_double.relative_sum_error(size) if exact else EPSILON
    input_error = _magnitudes(rows, centring, norms) * rounding
    count, log_weight = len(rows), 0.0
    if rows.weights is not None:
        positive = rows.weights if rows.weights.all() else rows.weights[rows.weights > 0]
        count, log_weight = len(positive), float(np.log(positive).sum())
    return Summary(centring, gram, sum_error, input_error, count, log_weight, exact)


def _method(rows: Rows, size: int, exact: bool) -> tuple[Callable[..., Array | DoubleDouble], int]:
    """The way to multiply out a block of rows, and the number of rows that suits it."""
    if _suits_kernel(rows, size, exact):
        return (_compiled_exact_gram if exact else _compiled_gram), 262_144
    # A formula is read from a table first, which leaves less for the kernel to gain.
    budget, gain = (FAST_JIT_BUDGET, 1) if rows.computed is None else (COLUMN_JIT_BUDGET, 4)
    has_one_target = size == rows.width + 2
    may_suit = not exact and has_one_target and size <= _KERNEL_COLUMNS
    if may_suit and rows.suits_column_kernel(budget, gain):
        return _compiled_column_gram, 262_144
    if not exact:
        thin = size - rows.dense_width
        return fast_gram, max(2048, 128 * thin, _CACHED_CELLS // (2 + rows.dense_width))
    if rows.sparse is not None and rows.sparse.shape[1] > 32:
        return exact_sparse_gram, max(4096, 32 * size)
    return exact_dense_gram, _EXACT_ROWS


def _suits_kernel(rows: Rows, size: int, exact: bool) -> bool:
    cells = len(rows) * size
    if rows.sparse is not None or cells < _CACHED_CELLS:
        return False
    if exact:
        return size <= _EXACT_KERNEL_COLUMNS and not EXACT_JIT_BUDGET.covers(cells)
    given = len(rows.dense) == 1 and rows.computed is None  # a formula's blocks gain too little
    suits = given and rounded(rows.dense[0]).flags.c_contiguous and size <= _KERNEL_COLUMNS
    return suits and not FAST_JIT_BUDGET.covers(cells)


def _total(parts: Iterable[Array | DoubleDouble]) -> DoubleDouble:
    """Add the parts in double-double precision, after adding float64 parts in short runs."""
    total: DoubleDouble | None = None
    run: Array | None = None
    for count, part in enumerate(parts, 1):
        if isinstance(part, DoubleDouble):
            total = part if total is None else total + part
            continue
        run = part if run is None else np.add(run, part, out=run)
        if count % 16 == 0:
            total, run = DoubleDouble.of(run) if total is None else total + run, None
    if total is None:
        assert run is not None
        return DoubleDouble.of(run)
    return total if run is None else total + run


def _compiled_gram(rows: Rows, centring: Centring) -> Array:
    from fitline.core.summary.gram_kernel import centred_gram

    x = rounded(rows.dense[0])
    return centred_gram(x, rows.targets, rows.weights, centring.shift, centring.pilot)


def _compiled_column_gram(rows: Rows, centring: Centring) -> Array:
    from fitline.core.summary.column_kernel import centred_gram

    return centred_gram(rows, centring.shift, centring.pilot)


def _compiled_exact_gram(rows: Rows, centring: Centring) -> DoubleDouble:
    from fitline.core.summary.exact_kernel import exact_gram

    return exact_gram(rows, centring, max(512, _CACHED_CELLS // 2 // (1 + len(centring.shift))))


def _magnitudes(rows: Rows, centring: Centring, norms: Array) -> Array:
    """For each column, the size of the numbers that were rounded while it was formed."""
    p, sizes = centring.width, norms.copy()
    sizes[0] = 0.0
    sizes[1 + p :] += np.sqrt(norms[1 : 1 + p] ** 2 @ centring.pilot**2)
    if rows.computed is not None:
        uncentred = norms[1 : 1 + p] + np.abs(centring.shift[:p]) * norms[0]
        sizes[1 : 1 + p] += 2 * rows.computed * uncentred
    return sizes
