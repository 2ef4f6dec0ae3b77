"""`LeastSquaresClassifier` and `RidgeClassifier`."""

from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np

from fitline.core.arrays import Array
from fitline.core.classify.discriminant import (
    RULES,
    class_scores,
    class_shares,
    is_underdetermined,
    one_hot,
    scores_of_fit,
)
from fitline.core.runtime.threads import blas_for
from fitline.core.solvers.aliasing import least_norm
from fitline.core.solvers.least_squares import Attempt, Goal, solve
from fitline.core.solvers.minimum_norm import column_units, minimum_norm
from fitline.core.solvers.refinement import fit_rows
from fitline.core.solvers.ridge.wide import dual_solution
from fitline.core.summary.centred_rows import CentredRows
from fitline.core.summary.limits import require_width
from fitline.core.summary.rows import Rows
from fitline.core.summary.summary import Summary
from fitline.errors import DataError, OptionError, require_choice, require_number
from fitline.estimators import inputs
from fitline.estimators.alerts import warn_of_aliased, warn_of_least_norm
from fitline.estimators.classes import LinearClassifier, class_columns, class_factors
from fitline.estimators.inputs import all_or_nothing, with_constructor
from fitline.estimators.least_squares import Ridge
from fitline.estimators.linear_base import is_wide, linear_values
from fitline.estimators.online import OnlineMixin
from fitline.estimators.shuffled import keeping_order

_RIDGE_OPTIONS = ("alpha", "fit_intercept", "positive", "tol", "max_iter", "solver")


@with_constructor
class LeastSquaresClassifier(OnlineMixin, LinearClassifier):
    """Regress a 0/1 column for each class on X, and decide from the fitted values.

    Parameters
    ----------
    rule : "discriminant", "argmax" or "round", default "discriminant"
        "discriminant" is linear discriminant analysis of the fitted values, and gives real
        probabilities. "argmax" takes the largest fitted value, which can hide a middle class.
        "round" numbers the sorted classes 0, 1, 2, ..., regresses on that and rounds.
    alpha : float, default 0
        A ridge penalty, for when there are about as many columns as rows. Without it, data with
        more columns than rows get the fit of least norm on standardised columns, and a warning.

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

    rule: str = "discriminant"
    _: KW_ONLY
    alpha: float = 0.0

    def _goal(self) -> Goal:
        require_choice("rule", self.rule, RULES)
        require_number("alpha", self.alpha, 0)
        return Goal(True, statistics=False, tolerance=1e-8, ridge=self.alpha)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is dense or sparse, rows x columns; y holds the classes."""
        with all_or_nothing(self):
            X, codes, weights = self._training_data(X, y, sample_weight, None, reset=True)
            require_width(X.shape[1] + len(self.classes_))
            rows = inputs.rows_of(X, one_hot(codes, len(self.classes_)), weights)
            goal, stream = self._goal(), self._new_stream(True)
            with inputs.naming_bad_values(self, X, codes):
                if is_wide(X) and len(rows) < rows.width and self._fit_wide(rows):
                    self._stream = stream.holding(rows)
                else:
                    summary, attempt = fit_rows(rows, goal)
                    self._stream = replace(stream, summary=summary)
                    self._adopt(summary, attempt)
        return self

    def _fit_wide(self, rows: Rows) -> bool:
        """Fit with no columns x columns matrix, and say whether that could be done."""
        with blas_for(len(rows) ** 2 * rows.width):
            inputs.require_finite(self, rows.given)
            data = CentredRows(rows.given if self.alpha else rows.matrix(), rows.weights, True)
            targets, priors = data.centred_targets(rows.targets)
            if self.alpha:
                coef = dual_solution(data, targets, self.alpha)
            else:
                units = column_units(data.matrix, data.x_mean)
                standardised = Rows.of(rows.matrix() * units, rows.targets, rows.weights)
                coef = minimum_norm(standardised, True)[0] * units[:, None]
                warn_of_least_norm(self, "alpha above 0")
        if coef is None:
            return False
        fitted = np.vstack((priors - data.x_mean @ coef, coef))
        self._set_scores(scores_of_fit(fitted, priors, targets.T @ data.times(coef), self.rule))
        return True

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
        summary = self._settled_summary()
        self._adopt(summary, solve(summary, self._goal()))

    def _adopt(self, summary: Summary, attempt: Attempt) -> None:
        scores = class_scores(summary, attempt, self._goal(), self.rule)
        if is_underdetermined(summary, attempt, self._goal()):
            warn_of_least_norm(self, "alpha above 0")
        else:
            scores = least_norm(scores, summary, attempt.solution)
            warn_of_aliased(self, attempt.solution.kept)
        self._set_scores(scores)

    @keeping_order
    def predict_proba(self, X: Any) -> Array:
        """The share of each class, of shape (rows, classes)."""
        scores = linear_values(self, X)
        if scores.shape[1] == 1:
            scores = np.hstack((1 - scores, 1 + scores)) / 2
        return class_shares(scores, self.rule)


@with_constructor
class RidgeClassifier(LinearClassifier):
    """`Ridge` on a column of -1 and 1 for each class. The largest fitted value wins.

    A y with several columns of 0 and 1 holds labels, of which a row may have any number.

    Parameters
    ----------
    alpha : float, default 1
        The strength of the penalty, which spares the intercept.
    class_weight : dict or "balanced", optional
        Multiplies `sample_weight`. "balanced" goes by the number of rows in each class.
    fit_intercept, positive, tol, max_iter, solver, copy_X, random_state
        As for `Ridge`.

    Attributes
    ----------
    classes_, n_iter_, solver_
    coef_ : array of shape (columns,) for two classes, and otherwise (classes, columns)
    intercept_ : array of shape (1,) or (classes,)

    Examples
    --------
    >>> RidgeClassifier().fit([[1], [2], [4], [5]], ["a", "a", "b", "b"]).predict([[4]]).tolist()
    ['b']
    """

    alpha: Any = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    class_weight: Any = None
    positive: bool = False
    tol: float = 1e-12
    max_iter: int | None = None
    solver: str = "auto"
    copy_X: bool = True
    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is dense or sparse, rows x columns; y holds the classes, or columns of labels."""
        with all_or_nothing(self):
            labels = class_columns(y)
            if labels is None:
                X, members, weights = self._members_of_classes(X, y, sample_weight)
            else:
                X, members, weights = self._members_of_labels(X, labels, sample_weight)
            self._label_type = None if labels is None else labels.dtype
            options = {name: vars(self)[name] for name in _RIDGE_OPTIONS}
            ridge = Ridge(**options).fit(X, 2.0 * members - 1, weights)
            self.coef_, self.intercept_ = ridge.coef_, ridge.intercept_
            self.n_iter_, self.solver_ = ridge.n_iter_, ridge.solver_
        return self

    def _members_of_classes(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Array, Any]:
        X, codes, weights = self._training_data(X, y, sample_weight, None, reset=True)
        members = one_hot(codes, len(self.classes_))
        if self.class_weight is not None:
            counts = np.asarray(members.sum(axis=0))
            own = members @ class_factors(self.class_weight, self.classes_, counts)
            weights = own if weights is None else own * weights
        return X, members[:, 1:] if len(self.classes_) == 2 else members, weights

    def _members_of_labels(
        self, X: Any, labels: Array, sample_weight: Any
    ) -> tuple[Any, Array, Any]:
        if not np.isin(labels, (0, 1)).all():
            raise DataError("A y with several columns must hold only 0 and 1.")
        if self.class_weight is not None:
            raise OptionError("class_weight needs a y with one column. Use sample_weight.")
        self.classes_ = np.arange(labels.shape[1])
        return inputs.features(self, X, reset=True, allow_dask=True), labels, sample_weight

    def predict(self, X: Any) -> Array:
        """The class of highest score; or for labels, 1 for each whose score is above 0."""
        label_type = getattr(self, "_label_type", None)
        if label_type is None:
            return super().predict(X)
        return (self.decision_function(X) > 0).astype(label_type)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
