"""Least squares for many small groups at once, in float64, for the groups where that is enough."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fitline.core.arrays import EPSILON, Array
from fitline.core.solvers.least_squares import PROMISED_ERROR
from fitline.core.summary.double_double import DoubleDouble
from fitline.core.summary.summary import Centring, Summary


def first_rows(columns: Sequence[Array], codes: Array, groups: int) -> Array:
    """Groups x columns: one row of each group, to be its shift; NaN for a group with none."""
    places = np.full(groups, -1)
    places[codes] = np.arange(len(codes))
    return np.where(places[:, None] >= 0, np.column_stack([own[places] for own in columns]), np.nan)


def group_ranges(columns: Sequence[Array], codes: Array, groups: int) -> Array:
    """2 x columns x groups: each column's least value in each group, and minus its greatest."""
    lows, highs = (np.full((len(columns), groups), end) for end in (np.inf, -np.inf))
    for low, high, column in zip(lows, highs, columns, strict=True):
        np.minimum.at(low, codes, column)
        np.maximum.at(high, codes, column)
    return np.array([lows, -highs])


def group_sums(
    columns: Sequence[Array], weights: Array | None, codes: Array, shifts: Array
) -> tuple[Array, Array]:
    """The groups that are present, and for each its sums of products of [1, columns - shift].

    An extra last row holds the count and the sum of log weights.
    """
    counts = np.bincount(codes)
    present = np.flatnonzero(counts)
    own = codes if len(present) == len(counts) else (np.cumsum(counts > 0) - 1).take(codes)
    shifted = [column - shift.take(codes) for column, shift in zip(columns, shifts.T, strict=True)]
    sums = np.zeros((len(shifted) + 2, len(shifted) + 1, len(present)))
    products = np.empty(len(own))
    sums[0, 0] = counts[present] if weights is None else np.bincount(own, weights)
    for i, left in enumerate(shifted, 1):
        weighted = left if weights is None else left * weights
        sums[0, i] = sums[i, 0] = np.bincount(own, weighted)
        for j, right in enumerate(shifted[i - 1 :], i):
            sums[i, j] = sums[j, i] = np.bincount(own, np.multiply(weighted, right, out=products))
    sums[-1, 0] = counts[present]
    sums[-1, 1] = 0.0 if weights is None else np.bincount(own, np.log(weights))
    return present, sums.transpose(2, 0, 1)


class GroupSolutions(NamedTuple):
    """One row for each group. Only where `sure` do the others hold answers."""

    sure: Array
    coef: Array
    se: Array
    rows: Array
    log_weight: Array
    rss: Array
    explained: Array
    at_shift: Array  # the fitted value there, which no offset blurs


def group_summary(sums: Array, shift: Array, dense: int) -> Summary:
    """Of one group, centred on its means, since its shift is a row of the data.

    Only the first `dense` predictors and the target may be shifted in a summary.
    """
    (count, log_weight), gram = sums[-1, :2].tolist(), sums[:-1]
    lengths, pilot = np.sqrt(gram.diagonal()), np.zeros((len(shift) - 1, 1))
    errors = lengths * _sum_error(count) ** 0.5, lengths * EPSILON
    centring = Centring(shift, pilot)
    summary = Summary(centring, DoubleDouble.of(gram), *errors, round(count), log_weight, False)
    means = shift + gram[0, 1:] / gram[0, 0]
    means[dense:-1] = 0.0
    return summary.seen_from(Centring(means, pilot))


def _sum_error(count: Any) -> Any:
    """Repeated values round the same way each time, so it grows with the count and not its root."""
    return EPSILON * (4 + count / 4)


def solve_groups(sums: Array, shifts: Array, rounded: Array, columns: Array) -> GroupSolutions:
    """Regress the last column on an intercept and `columns`. `rounded` marks computed columns."""
    count, log_weight, sums, p = sums[:, -1, 0], sums[:, -1, 1], sums[:, :-1], len(columns)
    if not np.array_equal(columns, np.arange(len(rounded))):
        index = np.r_[0, 1 + columns, 1 + len(rounded)]
        sums, shifts = sums[:, index[:, None], index], shifts[:, index[1:] - 1]
        rounded = rounded[columns]

    with np.errstate(all="ignore"):
        weight, offsets = sums[:, 0, 0], sums[:, 0, 1:] / sums[:, :1, 0]
        centred = sums[:, 1:, 1:] - offsets[:, :, None] * sums[:, None, 0, 1:]
        lengths, means = np.sqrt(np.einsum("gii->gi", centred)), shifts + offsets
        inverse, slopes, left = _gauss_jordan(centred / lengths[:, :, None] / lengths[:, None])
        rss, explained = left * lengths[:, p] ** 2, (1 - left) * lengths[:, p] ** 2
        coef = slopes * lengths[:, p:] / lengths[:, :p]
        intercept = means[:, p] - (means[:, :p] * coef).sum(axis=1)

        inflation, scaled_means = np.einsum("gii->gi", inverse), means[:, :p] / lengths[:, :p]
        at_origin = 1 / weight + np.einsum("gi,gij,gj->g", scaled_means, inverse, scaled_means)
        spreads = np.column_stack((np.sqrt(at_origin), np.sqrt(inflation) / lengths[:, :p]))
        se = np.sqrt(rss / (count - p - 1))[:, None] * spreads

        # The relative error of a sum, allowing for a far shift and for rounded columns.
        growth = (np.einsum("gii->gi", sums)[:, 1:] / lengths**2).max(axis=1)
        input_errors = rounded * np.abs(scaled_means) * weight[:, None] ** 0.5
        sum_error = _sum_error(count) * growth + EPSILON * input_errors.max(axis=1, initial=0.0)
        cancelling = 2 * EPSILON * (np.abs(means[:, p]) + np.abs(means[:, :p] * coef).sum(axis=1))
        sure = sum_error * _amplification(inflation, slopes, left, count) < PROMISED_ERROR
        sure &= cancelling < PROMISED_ERROR * np.maximum(np.abs(intercept), se[:, 0])
        sure &= (count > p + 1) & (inflation >= 1 - 1e-9).all(axis=1)
        sure &= (np.abs(np.log10(lengths)) < 100).all(axis=1)
        sure &= (lengths > 1e-12 * np.abs(means) * weight[:, None] ** 0.5).all(axis=1)
        at_shift = means[:, p] - (offsets[:, :p] * coef).sum(axis=1)
    coef = np.column_stack((intercept, coef))
    return GroupSolutions(sure, coef, se, count, log_weight, rss, explained, at_shift)


def _gauss_jordan(correlations: Array) -> tuple[Array, Array, Array]:
    """By Gauss-Jordan sweeps: the inverse for the predictors, the slopes, and 1 - R2."""
    table, p = np.ascontiguousarray(correlations.transpose(1, 2, 0)), correlations.shape[1] - 1
    for j in range(p):
        pivot, row = table[j, j].copy(), table[j].copy()
        table -= row[:, None] * (row / pivot)
        table[j] = table[:, j] = row / pivot
        table[j, j] = -1 / pivot
    return -table[:p, :p].transpose(2, 0, 1), table[:p, p].T, table[p, p]


def _amplification(inflation: Array, slopes: Array, left: Array, count: Array) -> Array:
    """How many times an error in the sums can grow, in a slope, a standard error or the RSS."""
    size, worst = 1 + np.abs(slopes).sum(axis=1), 1 + np.abs(inflation).sum(axis=1)
    return np.max((size * np.sqrt(worst * count / left), worst, size**2 / left), axis=0)
