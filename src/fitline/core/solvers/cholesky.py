"""Inverse Cholesky factors: for a Gram matrix G, an upper triangle W with W'GW = I."""

import numpy as np
from scipy.linalg import lapack

from fitline.core.arrays import Array, power_of_two_above
from fitline.core.summary.double_double import DoubleDouble

# A column is aliased when what is left of it could come from writing the data with 15 digits...
DATA_ERROR = 4e-15
# ...and the columns before it explain nearly all of its variation.
_LARGEST_ALIASED_SHARE = 1e-4


def inverse_cholesky(gram: Array) -> Array | None:
    """W in float64, or None if the factorisation breaks down."""
    if not len(gram):
        return gram
    upper, failed = lapack.dpotrf(gram, clean=True)
    return None if failed else lapack.dtrtri(upper, overwrite_c=True)[0]


def careful_inverse_cholesky(gram: DoubleDouble, sizes: Array, sum_error: Array) -> DoubleDouble:
    """W in double-double precision, with a zero column for each column aliased by those before it.

    `sizes` are the lengths of the columns before their shift. `sum_error` is the summary's.
    """
    scale = 1 / power_of_two_above(np.sqrt(gram.hi.diagonal()))
    scaled = gram.scaled(np.outer(scale, scale))
    doubts = np.array([DATA_ERROR * sizes * scale, 2 * sum_error * scale])

    def factor(block: DoubleDouble, recipes: Array, variation: Array) -> DoubleDouble:
        # `block` is a Schur complement. Column j of `recipes` makes its column j from the data's.
        if len(block) == 1:
            left = np.sqrt(max(block.hi[0, 0], 0.0))
            from_data, from_sums = doubts @ np.abs(recipes[:, 0])
            if left <= max(min(from_data, _LARGEST_ALIASED_SHARE * variation[0]), from_sums):
                return DoubleDouble.zeros(1, 1)
            return 1.0 / block.sqrt()
        half = len(block) // 2
        first = factor(block[:half, :half], recipes[:, :half], variation[:half])
        cross = first.T @ block[:half, half:]
        explained = first @ cross
        second = factor(
            block[half:, half:] - cross.T @ cross,
            recipes[:, half:] - recipes[:, :half] @ explained.hi,
            variation[half:],
        )
        root = DoubleDouble.zeros(len(block), len(block))
        root[:half, :half], root[half:, half:] = first, second
        root[:half, half:] = -(explained @ second)
        return root

    return factor(scaled, np.eye(len(gram)), np.sqrt(scaled.hi.diagonal())).scaled(scale[:, None])
