"""What the lasso and elastic net solve, with and without cross-validation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fitline.core.arrays import Array, Sparse
from fitline.core.centred import CentredRows
from fitline.core.lasso import Path, gram_path
from fitline.core.penalty import Penalty, alpha_grid
from fitline.core.quadratic import Quadratic
from fitline.core.refinement import summary_of
from fitline.core.threads import single_threaded_blas
from fitline.core.working_set import working_set_path
from fitline.errors import require_number
from fitline.estimators import inputs
from fitline.estimators.linear_base import is_wide


class Problem:
    """One target's least-squares loss, held in the way that suits the shape of the data."""

    def __init__(self, loss: Quadratic | CentredRows, y: Array | None = None) -> None:
        self.loss, self.x_mean = loss, loss.x_mean
        if isinstance(loss, Quadratic):
            self.y_mean, self.moment = loss.y_mean, loss.moment
        else:
            assert y is not None
            centred, (self.y_mean,) = loss.centred_targets(y[:, None])
            self.target = centred[:, 0]
            self.moment = loss.transpose_times(self.target)

    @staticmethod
    def each_of(
        estimator: Any, X: Array | Sparse, y: Array, weights: Array | None
    ) -> list["Problem"]:
        intercept = bool(estimator.fit_intercept)
        if is_wide(X):
            inputs.require_finite(estimator, X, y)
            data = CentredRows(X, weights, intercept, order="F")
            return [Problem(data, column) for column in y.reshape(len(y), -1).T]
        with inputs.naming_bad_values(estimator, X, y):
            summary = summary_of(inputs.rows_of(X, y, weights), intercept)
        return [Problem(loss) for loss in Quadratic.each_of(summary, intercept)]

    def path(
        self,
        penalties: Sequence[Penalty],
        tolerance: float,
        most_rounds: int,
        start: Array | None = None,
    ) -> Path:
        if isinstance(self.loss, Quadratic):
            with single_threaded_blas():  # the matrices are too small to share out
                return gram_path(self.loss, penalties, tolerance, most_rounds, start)
        return working_set_path(self.loss, self.target, penalties, tolerance, most_rounds, start)

    def intercepts(self, coef: Array) -> Array:
        return self.y_mean - self.x_mean @ coef


def check_stopping(estimator: Any) -> None:
    require_number("tol", estimator.tol, 0)
    require_number("max_iter", estimator.max_iter, 1, whole=True)


def alphas_for(alphas: Any, problem: Problem, l1_ratio: float, eps: float, positive: bool) -> Array:
    """The alphas that were given, largest first, or a grid of so many."""
    if np.ndim(alphas):
        for alpha in np.ravel(alphas).tolist() or [None]:
            require_number("each of alphas", alpha, 0)
        return np.sort(np.ravel(alphas).astype(float))[::-1]
    require_number("alphas", alphas, 1, whole=True)
    require_number("eps", eps, 0, 1, strict=True)
    require_number("without a list of alphas, l1_ratio", l1_ratio, 0, 1, strict=True)
    return alpha_grid(problem.moment, l1_ratio, alphas, eps, positive)
