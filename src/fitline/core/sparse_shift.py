"""Centre the columns of a sparse matrix that are mostly filled, such as years or timestamps."""

import numpy as np
from scipy import sparse

from fitline.core.arrays import Array, Sparse


def sparse_moments(x: Sparse, share: Array, centred: bool) -> tuple[Array, Array]:
    """Means and variances, from deviations, so that an offset costs no digits."""
    entries, means = sparse.coo_array(x), (share @ x) * centred
    own = share[entries.row]

    def by_column(values: Array) -> Array:
        return np.bincount(entries.col, values, x.shape[1])

    has_zeros = by_column(own > 0) < np.count_nonzero(share)
    zeros = np.maximum(1 - by_column(own), 0.0) * has_zeros
    with np.errstate(all="ignore"):  # the caller looks for what is not finite
        return means, by_column(own * (entries.data - means[entries.col]) ** 2) + zeros * means**2


def offsets(means: Array, variances: Array) -> Array:
    """The means that exceed their column's spread. Such a column is more than half filled."""
    return means * (means**2 > variances)


def minus_columns(x: Sparse, shift: Array) -> Sparse:
    return (
        x - sparse.csr_array(np.ones((x.shape[0], 1))) @ sparse.csr_array(shift[None])
        if shift.any()
        else x
    )
