"""`LeastSquaresClassifier`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from fitline.core.arrays import Array
from fitline.core.discriminant import RULES, class_scores, class_shares, one_hot
from fitline.core.least_squares import Attempt, Goal, solve
from fitline.core.limits import require_width
from fitline.core.refinement import fit_rows
from fitline.core.summary import Summary
from fitline.errors import require_choice, require_number
from fitline.estimators import inputs
from fitline.estimators.alerts import warn_of_aliased
from fitline.estimators.classes import LinearClassifier
from fitline.estimators.linear_base import linear_values
from fitline.estimators.online import OnlineMixin
from fitline.estimators.rollback import all_or_nothing


class LeastSquaresClassifier(OnlineMixin, LinearClassifier):
    """Regress a 0/1 column for each class on X, and decide from the fitted values.

    Parameters
    ----------
    rule : "discriminant", "argmax" or "round", default "discriminant"
        "discriminant" is linear discriminant analysis of the fitted values, and gives real
        probabilities. "argmax" takes the largest fitted value, which can hide a middle class.
        "round" numbers the sorted classes 0, 1, 2, ..., regresses on that and rounds.
    alpha : float, default 0
        A ridge penalty, for when there are about as many columns as rows.

    Attributes
    ----------
    classes_
    coef_, intercept_
        Of the scores: one row for each class, or a single row for two classes.

    Examples
    --------
    >>> X, y = [[1], [2], [4], [5], [7], [8]], ["a", "a", "b", "b", "c", "c"]
    >>> LeastSquaresClassifier().fit(X, y).predict([[4.5]]).tolist()
    ['b']
    """

    _solved = ("coef_", "intercept_")

    def __init__(self, rule: str = "discriminant", *, alpha: float = 0.0) -> None:
        self.rule = rule
        self.alpha = alpha

    def _goal(self) -> Goal:
        require_choice("rule", self.rule, RULES)
        require_number("alpha", self.alpha, 0)
        return Goal(True, statistics=False, tolerance=1e-8, ridge=self.alpha)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is dense or sparse, rows x columns; y holds the classes."""
        with all_or_nothing(self):
            X, codes, weights = self._training_data(X, y, sample_weight, None, reset=True)
            require_width(X.shape[1] + len(self.classes_))
            with inputs.naming_bad_values(self, X, codes):
                summary, attempt = fit_rows(
                    inputs.rows_of(X, one_hot(codes, len(self.classes_)), weights), self._goal()
                )
            self._stream = replace(self._new_stream(True), summary=summary)
            self._adopt(summary, attempt)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows, exactly. The first call must show or name every class."""
        with all_or_nothing(self):
            new = self._is_new()
            X, codes, weights = self._training_data(X, y, sample_weight, classes, reset=new)
            if new:
                self._goal()
                self._stream = self._new_stream(True)
            self._extend(X, one_hot(codes, len(self.classes_)), weights)
        return self

    def _solve_stream(self) -> None:
        self._stream = self._stream.settled()
        assert self._stream.summary is not None
        self._adopt(self._stream.summary, solve(self._stream.summary, self._goal()))

    def _adopt(self, summary: Summary, attempt: Attempt) -> None:
        self._set_scores(class_scores(summary, attempt, self.rule))
        warn_of_aliased(self, attempt.solution.kept)

    def predict_proba(self, X: Any) -> Array:
        """The share of each class, of shape (rows, classes)."""
        scores = linear_values(self, X)
        if scores.shape[1] == 1:
            scores = np.hstack((1 - scores, 1 + scores)) / 2
        return class_shares(scores, self.rule)
