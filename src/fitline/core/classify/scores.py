"""How good a classifier's answers are. Shares are classes x rows; codes number the classes."""

import numpy as np

from fitline.core.arrays import Array


def confusion(codes: Array, labels: Array, classes: int) -> Array:
    return np.bincount(codes * classes + labels, minlength=classes**2).reshape(classes, classes)


def majority(counts: Array) -> Array:
    """The confusion matrix of always naming the largest class."""
    result = np.zeros_like(counts)
    result[:, counts.sum(axis=1).argmax()] = counts.sum(axis=1)
    return result


def hit_rates(counts: Array, axis: int) -> Array:
    """Recall along axis 1 and precision along axis 0; NaN where there is nothing to divide by."""
    totals = counts.sum(axis=axis)
    return counts.diagonal() / np.where(totals > 0, totals, np.nan)


def accuracies(counts: Array) -> tuple[float, float]:
    """Plain and balanced."""
    return float(counts.trace() / counts.sum()), float(np.nanmean(hit_rates(counts, 1)))


def log_likelihoods(codes: Array, shares: Array) -> Array:
    return np.log(shares[codes, np.arange(len(codes))])


def balancing_weights(codes: Array) -> Array:
    """A weight for each row, of mean 1, under which the classes count alike."""
    sizes = np.bincount(codes)
    return len(codes) / (np.count_nonzero(sizes) * sizes[codes])


def placements(codes: Array, shares: Array) -> Array:
    """For each row, the part of the other classes' rows that it outranks for its own class.

    A tie counts half. The mean over a class is its AUC against the rest.
    """
    result = np.full(len(codes), np.nan)
    for code in np.unique(codes):
        is_own = codes == code
        own, others = shares[code, is_own], np.sort(shares[code, ~is_own])
        if len(others):
            below = np.searchsorted(others, own) + np.searchsorted(others, own, side="right")
            result[is_own] = below / (2 * len(others))
    return result


def auc(codes: Array, shares: Array) -> float:
    """The mean over the classes of each one's AUC against the rest."""
    return float(np.mean(placements(codes, shares) * balancing_weights(codes)))


def catches(is_event: Array, shares: Array) -> tuple[Array, Array]:
    """The true and the false positives at each threshold, from the highest down."""
    places = np.unique(-shares, return_inverse=True)[1]
    return np.bincount(places, is_event).cumsum(), np.bincount(places, ~is_event).cumsum()
