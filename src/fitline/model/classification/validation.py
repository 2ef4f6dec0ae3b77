"""Confusion matrices from held-out rows, and the scores that follow from them."""

import numpy as np

from fitline.core.arrays import Array
from fitline.core.classify.discriminant import class_scores
from fitline.core.solvers.least_squares import solve
from fitline.core.summary.summary import complements
from fitline.errors import DataError
from fitline.model.classification.examples import FOLDS, Encoding, Examples
from fitline.model.classification.learners import Learner, LinearRule, least_squares_goal
from fitline.passes.dataset import Dataset
from fitline.passes.folds import fold_summaries
from fitline.passes.summaries import Summariser
from fitline.tables.block import Block


def _confusion(truth: Array, predicted: Array, classes: int) -> Array:
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def _stratified_folds(codes: Array) -> Array:
    """Deal the rows out class by class, taking the classes as they first appear."""
    first = np.unique(codes, return_index=True, return_inverse=True)
    folds = np.empty(len(codes), np.intp)
    folds[np.argsort(first[1][first[2]], kind="stable")] = np.arange(len(codes)) % FOLDS
    return folds


def cross_validated(learner: Learner, encoding: Encoding, block: Block) -> Array:
    codes = encoding.codes(block)
    folds, predicted = _stratified_folds(codes), np.empty(len(codes), np.intp)
    for fold in np.unique(folds):
        held, rest = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        rule = learner(Examples(encoding, block.take(rest)))
        predicted[held] = rule.decide(encoding.rows(block.take(held)))[0]
    return _confusion(codes, predicted, len(encoding.classes))


def streamed_least_squares(encoding: Encoding, dataset: Dataset) -> Array:
    """The same for least squares on any number of rows: a summary of each fold, then one pass."""
    rows = Summariser(dataset, encoding.design, encoding.labelled_rows)
    # Where most rows have twins, their values cannot spread them over the folds.
    crowded = dataset.on_sample(lambda block: 2 * len(np.unique(encoding.keys(block))) < block.size)

    def folds_of(block: Block) -> Array:
        numbers = block.row_numbers().astype(np.uint64) if crowded else np.uint64(0)
        return (encoding.keys(block) + numbers) % np.uint64(FOLDS)

    training = complements(fold_summaries(rows, rows.centring(False, True), False, folds_of, FOLDS))
    if not all(summary.count for summary in training):
        raise DataError("There are too few rows to cross-validate.")
    goal = least_squares_goal(encoding)
    rules = [
        LinearRule(class_scores(summary, solve(summary, goal), goal, "discriminant"))
        for summary in training
    ]

    def confusion(block: Block) -> Array:
        own, folds, predicted = encoding.rows(block), folds_of(block), np.empty(block.size, np.intp)
        for fold, rule in enumerate(rules):
            held = np.flatnonzero(folds == fold)
            predicted[held] = rule.decide(own[held])[0]
        return _confusion(encoding.codes(block), predicted, len(encoding.classes))

    return dataset.reduce(confusion)


def majority(confusion: Array) -> Array:
    """The confusion matrix of always naming the largest class."""
    result = np.zeros_like(confusion)
    result[:, confusion.sum(axis=1).argmax()] = confusion.sum(axis=1)
    return result


def hit_rates(confusion: Array, axis: int) -> Array:
    """Recall along axis 1 and precision along axis 0; NaN where there is nothing to divide by."""
    totals = confusion.sum(axis=axis)
    return confusion.diagonal() / np.where(totals > 0, totals, np.nan)


def accuracies(confusion: Array) -> tuple[float, float]:
    """Plain and balanced."""
    return float(confusion.trace() / confusion.sum()), float(np.nanmean(hit_rates(confusion, 1)))
