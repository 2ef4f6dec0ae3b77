"""Classify by least squares: regress a column for each class, and decide from the fits."""

import numpy as np

from fitline.core.arrays import Array
from fitline.core.solvers.least_squares import Attempt, Goal
from fitline.core.solvers.minimum_norm import shortest_of_summary
from fitline.core.summary.summary import Summary

RULES = ("discriminant", "argmax", "round")


def one_hot(codes: Array, classes: int) -> Array:
    if classes < 1000 and isinstance(codes, np.ndarray):
        return np.eye(classes).take(codes, axis=0)
    return (codes[:, None] == np.arange(classes)) * 1.0


def is_underdetermined(summary: Summary, attempt: Attempt, goal: Goal) -> bool:
    """Whether columns are left over only because there are too few rows."""
    width = summary.width if goal.columns is None else len(goal.columns)
    return summary.count <= width and attempt.solution.rank <= width and not goal.ridge


def class_scores(summary: Summary, attempt: Attempt, goal: Goal, rule: str) -> Array:
    """Coefficients of [1, x] for each class. The class of highest score is the answer.

    Of the many exact fits to wide data it takes the shortest on standardised columns, which uses
    them all, whatever their order and units.
    """
    solution, effects = attempt.solution, attempt.effects()[1:]
    if is_underdetermined(summary, attempt, goal):
        columns = np.arange(summary.width) if goal.columns is None else goal.columns
        fitted = shortest_of_summary(summary, attempt, columns, standardised=True)
    else:
        fitted = solution.unshifted(solution.coef).hi
    priors = summary.moments(centred=True)[0][summary.width :]
    explained = effects.T @ effects / summary.weight
    return scores_of_fit(fitted, priors, explained, rule)


def scores_of_fit(fitted: Array, priors: Array, covariance: Array, rule: str) -> Array:
    """From the regression's coefficients, and the `covariance` of its fits with the classes."""
    classes = fitted.shape[1]
    if rule == "argmax":
        return fitted
    if rule == "round":  # k f - k^2 / 2 is largest for the k nearest to f
        numbers = np.arange(classes)
        scores = np.outer(fitted @ numbers, numbers)
        scores[0] -= numbers**2 / 2
        return scores
    # Linear discriminant analysis of the fitted values, in their canonical variates (Hastie,
    # Tibshirani and Buja, 1994). Each variate's scatter within classes is 1 - its eigenvalue.
    present = priors > 1e-14
    inverse_root = present / np.sqrt(np.where(present, priors, 1.0))
    explained, directions = np.linalg.eigh(covariance * np.outer(inverse_root, inverse_root))
    directions *= inverse_root[:, None]
    within = np.maximum(1 - explained, 1e-10)
    fitted[0] -= priors
    scores = fitted @ (directions / within) @ directions.T
    scores[0] += np.log(np.where(present, priors, 1.0)) - directions**2 @ (explained / within) / 2
    scores[0, ~present] = -1e300
    return scores


def class_shares(scores: Array, rule: str) -> Array:
    """Probabilities under the discriminant rule.

    The textbook rules only have fitted values to clip.
    """
    if rule == "discriminant":
        shares = np.exp(scores - scores.max(axis=1, keepdims=True))
    elif rule == "argmax":
        shares = np.maximum(scores, 0.0)
    else:
        fitted = np.clip(scores[:, 1:2] - scores[:, :1] + 0.5, 0, scores.shape[1] - 1)
        shares = np.maximum(1 - np.abs(fitted - np.arange(scores.shape[1])), 0.0)
    return shares / shares.sum(axis=1, keepdims=True)


def decided(scores: Array) -> Array:
    return (scores[:, 0] > 0).astype(np.intp) if scores.shape[1] == 1 else scores.argmax(axis=1)
