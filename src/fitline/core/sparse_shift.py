"""Centre the columns of a sparse matrix that are mostly filled, such as years or timestamps."""

import numpy as np
from scipy import sparse

from fitline.core.arrays import Array, Sparse


def sparse_moments(x: Sparse, share: Array, centred: bool) -> tuple[Array, Array]:
    """Means and variances, from deviations, so that an offset costs no digits."""
    entries, means = sparse.coo_array(x), (share @ x) * centred
    own = share[entries.row]
    empty = np.maximum(1 - np.bincount(entries.col, own, x.shape[1]), 0.0) * (
        np.bincount(entries.col, own > 0, x.shape[1]) < np.count_nonzero(share)
    )
    with np.errstate(all="ignore"):  # the caller looks for what is not finite
        return means, np.bincount(
            entries.col, own * (entries.data - means[entries.col]) ** 2, x.shape[1]
        ) + empty * means**2


def offsets(means: Array, variances: Array) -> Array:
    """The means that exceed their column's spread. Such a column is more than half filled."""
    return means * (means**2 > variances)


def minus_columns(x: Sparse, shift: Array) -> Sparse:
    return (
        x - sparse.csr_array(np.ones((x.shape[0], 1))) @ sparse.csr_array(shift[None])
        if shift.any()
        else x
    )
