"""Choose the centring of a summary from a sample of the rows."""

import numpy as np
from scipy.linalg import lapack

from fitline.core.arrays import Array, spread_sample
from fitline.core.runtime.threads import blas_for
from fitline.core.summary.double_double import rounded
from fitline.core.summary.gram import fast_gram
from fitline.core.summary.rows import Rows
from fitline.core.summary.summary import Centring

_PILOT_ROWS = 2048
_PILOT_COLUMNS = 600


def choose_centring(
    rows: Rows, intercept: bool, columns: Array | None = None, *, exact: bool
) -> Centring:
    """A centring from a sample of the rows, with a pilot on `columns` (by default, all)."""
    sample = rows if len(rows) <= _PILOT_ROWS else rows[spread_sample(len(rows), _PILOT_ROWS)]
    p, dense = rows.width, rows.dense_width
    centring = Centring(np.zeros(p + rows.targets.shape[1]), np.zeros((p, rows.targets.shape[1])))
    if sample.weights is not None and not sample.weights.all():
        heavy = np.flatnonzero(rows.weights)  # type: ignore[arg-type]
        sample = rows[heavy[spread_sample(len(heavy), _PILOT_ROWS)]]
    if not len(sample):
        return centring
    # `summarise` reports values that are not finite, and needs the cores that BLAS would spin on.
    with np.errstate(all="ignore"), blas_for(len(sample) * (1 + dense) ** 2):
        if intercept:
            pieces = [*map(rounded, sample.dense), sample.targets]
            values = np.concatenate(pieces, axis=1, dtype=float)
            share = np.ones(len(sample)) if sample.weights is None else sample.weights
            # Measured from the first row, the mean of a constant column is exactly that constant.
            means = values[0] + share @ (values - values[0]) / share.sum()
            centring.shift[:dense], centring.shift[p:] = means[:dense], means[dense:]
        if not exact:
            _aim_pilot(centring, sample, intercept, np.arange(p) if columns is None else columns)
    return centring


def _aim_pilot(centring: Centring, sample: Rows, intercept: bool, columns: Array) -> None:
    most = min(_PILOT_COLUMNS, len(sample) // 2)
    columns = columns if len(columns) <= most else columns[columns < sample.dense_width]
    if not 0 < len(columns) <= most:
        return
    gram, p = fast_gram(sample, centring), centring.width
    index = np.concatenate(([0], 1 + columns)) if intercept else 1 + columns
    norms = np.sqrt(gram.diagonal()[index])[:, None]
    norms[norms == 0] = 1.0
    # The small ridge keeps the guess tame where the sample cannot tell columns apart.
    scaled = gram[np.ix_(index, index)] / norms / norms.T + 1e-8 * np.eye(len(index))
    _, guess, failed = lapack.dposv(scaled, gram[index, 1 + p :] / norms)
    if not failed and np.isfinite(guess).all():
        centring.pilot[columns] = (guess / norms)[int(intercept) :]
        centring.shift[p:] += guess[0] / norms[0] * intercept
