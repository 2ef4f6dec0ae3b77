"""Build the summary of a block of rows, quickly in float64 or exactly in twofold precision."""

from collections.abc import Callable, Iterable
from functools import reduce
from operator import add

import numpy as np

from fitline.core import twofold
from fitline.core.arrays import EPSILON, Array, slices
from fitline.core.gram import exact_dense_gram, exact_sparse_gram, fast_gram
from fitline.core.limits import require_range
from fitline.core.rental import Rental
from fitline.core.rows import Rows
from fitline.core.summary import Frame, Summary
from fitline.core.threads import map_spans
from fitline.core.twofold import Twofold, rounded

FAST_ERROR = 1e-15  # of a float64 sum of products, relative to the lengths of its two columns

_CACHED_CELLS = 100_000
_EXACT_ROWS = 2048
# Above these widths, the sums outgrow the cache and BLAS is faster.
_KERNEL_COLUMNS, _EXACT_KERNEL_COLUMNS = 400, 150
FAST_RENTAL, EXACT_RENTAL = Rental(20_000_000), Rental(8_000_000)  # in cells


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
    require_range(rows, gram.hi.diagonal())
    norms = np.sqrt(gram.hi.diagonal())
    terms = min(_EXACT_ROWS if method is _compiled_exact_gram else block, len(rows))
    noise = norms * (twofold.sum_error(terms) if exact else FAST_ERROR) ** 0.5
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
    if _suits_kernel(rows, size, exact):
        return (_compiled_exact_gram if exact else _compiled_gram), 262_144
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
        return size <= _EXACT_KERNEL_COLUMNS and not EXACT_RENTAL.covers(cells)
    given = len(rows.dense) == 1 and rows.computed is None  # a formula's blocks gain too little
    suits = given and rounded(rows.dense[0]).flags.c_contiguous and size <= _KERNEL_COLUMNS
    return suits and not FAST_RENTAL.covers(cells)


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


def _compiled_exact_gram(rows: Rows, frame: Frame) -> Twofold:
    from fitline.core.exact_kernel import exact_gram

    return exact_gram(rows, frame, max(512, _CACHED_CELLS // 2 // (1 + len(frame.shift))))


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
