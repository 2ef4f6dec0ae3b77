"""Sums of products of one block of centred rows, in float64 or in double-double precision."""

import numpy as np
from scipy import sparse

from fitline.core.arrays import Array, long_dot, power_of_two_above
from fitline.core.summary import double_double
from fitline.core.summary.double_double import DoubleDouble
from fitline.core.summary.rows import Rows
from fitline.core.summary.summary import Centring


def fast_gram(rows: Rows, centring: Centring) -> Array:
    p, split = rows.width, 1 + rows.dense_width
    block = rows.shifted(centring.shift, spare=rows.targets.shape[1])
    np.subtract(rows.targets.T, centring.shift[p:, None], out=block[split:])
    block[split:] -= centring.pilot[: split - 1].T @ block[1:split]
    thin = rows.sparse
    if thin is not None:
        block[split:] -= (thin @ centring.pilot[split - 1 :]).T
    if rows.weights is not None:
        root = np.sqrt(rows.weights)
        block *= root
        if thin is not None:
            thin = _with_data(thin, thin.data * root.repeat(np.diff(thin.indptr)))
    if thin is None:
        return long_dot(block, block.T)
    gram = np.empty((1 + len(centring.shift),) * 2)
    full = np.concatenate((np.arange(split), np.arange(1 + p, len(gram))))
    gram[np.ix_(full, full)] = long_dot(block, block.T)
    gram[split : 1 + p, full] = cross = thin.T @ block.T
    gram[full, split : 1 + p] = cross.T
    if rows.has_one_category():  # its own products are diagonal
        gram[split : 1 + p, split : 1 + p] = 0.0
        own = np.arange(split, 1 + p)
        gram[own, own] = np.bincount(thin.indices, thin.data**2, len(own))
    else:
        gram[split : 1 + p, split : 1 + p] = (thin.T @ thin).toarray()
    return gram


def _with_data(matrix: sparse.csr_array, data: Array) -> sparse.csr_array:
    return sparse.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def _exact_block(rows: Rows, centring: Centring) -> DoubleDouble:
    """The dense part of the centred rows, without their weights."""
    block, split = rows.shifted_exactly(centring.shift), 1 + rows.dense_width
    if centring.pilot.any():
        pilot = np.vstack((np.zeros(centring.pilot.shape[1]), centring.pilot))
        block[split:] = block[split:] - rows.times_exactly(centring.shift, DoubleDouble.of(pilot)).T
    return block


def exact_dense_gram(rows: Rows, centring: Centring) -> DoubleDouble:
    if rows.sparse is not None:
        filled = rows.sparse.toarray()
        if rows.sparse_low is not None:
            filled = DoubleDouble(filled, rows.sparse_low.toarray())
        rows = Rows([*rows.dense, filled], rows.targets, rows.weights)
    block = _exact_block(rows, centring)
    if rows.weights is not None:
        block = block * DoubleDouble.of(rows.weights).sqrt()
    return double_double.gram(block)


def exact_sparse_gram(rows: Rows, centring: Centring) -> DoubleDouble:
    block, split = _exact_block(rows, centring), 1 + rows.dense_width
    assert rows.sparse is not None
    full = sparse.csr_array(np.ones(block.shape))
    thin = sparse.csr_array(rows.sparse.T)
    low = np.zeros(thin.nnz) if rows.sparse_low is None else rows.sparse_low.T.tocsr().data
    pattern = sparse.vstack((full[:split], thin, full[split:]), format="csr")
    values = DoubleDouble(
        np.concatenate((block.hi[:split].ravel(), thin.data, block.hi[split:].ravel())),
        np.concatenate((block.lo[:split].ravel(), low, block.lo[split:].ravel())),
    )
    if rows.weights is not None:
        values = values * DoubleDouble.of(rows.weights).sqrt()[pattern.indices]
    largest = _with_data(pattern, np.abs(values.hi)).max(axis=1).toarray().ravel()
    top = power_of_two_above(largest).repeat(np.diff(pattern.indptr))
    parts = double_double.cut(values, top, len(rows))
    return double_double.gram_of_slices(*(_with_data(pattern, part) for part in parts))
