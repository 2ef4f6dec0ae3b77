"""`RidgeCV`."""

from dataclasses import KW_ONLY
from functools import partial
from typing import Any, Self

import numpy as np

from fitline.core.arrays import Array, Sparse
from fitline.core.runtime.threads import blas_for, map_spans
from fitline.core.solvers.least_squares import Goal
from fitline.core.solvers.quadratic import Quadratic
from fitline.core.solvers.refinement import ArrayPasses, refine, summary_of
from fitline.core.solvers.ridge.tall import TallPath
from fitline.core.solvers.ridge.wide import WidePath
from fitline.core.summary.centred_rows import CentredRows
from fitline.core.summary.limits import MAX_COLUMNS
from fitline.core.summary.rows import Rows
from fitline.core.summary.summary import Summary
from fitline.errors import DataError, OptionError, require_choice, require_number
from fitline.estimators import inputs
from fitline.estimators.cross_validation import (
    RoutesToSplitter,
    Split,
    held_out_r2,
    scores_of_fitted,
    scores_of_models,
    splits_of,
    summarised_splits,
)
from fitline.estimators.inputs import all_or_nothing, with_constructor
from fitline.estimators.least_squares import Ridge
from fitline.estimators.linear_base import LinearRegressor, is_wide
from fitline.passes.dask.arrays import is_dask


@with_constructor
class RidgeCV(RoutesToSplitter, LinearRegressor):
    """Ridge regression with `alpha` chosen by exact leave-one-out, or by any cross-validation.

    Parameters
    ----------
    alphas : array, default (0.1, 1, 10)
    fit_intercept : bool, default True
    scoring : str or callable, optional
        By default, minus the mean squared error for leave-one-out, and R2 for `cv`.
    cv : int or splitter, optional
    store_cv_results : bool, default False
        Keep each row's squared leave-one-out error in `cv_results_`.
    alpha_per_target : bool, default False
        Choose an alpha for each column of y.
    gcv_mode
        Accepted for scikit-learn's sake. The method suits the shape of X.

    Attributes
    ----------
    alpha_, best_score_, coef_, intercept_
    scores_ : array of shape (alphas,), or (targets, alphas) with `alpha_per_target`
    coef_path_ : array of shape (columns, alphas) or (targets, columns, alphas)

    Examples
    --------
    >>> x = np.arange(10.0)[:, None]
    >>> RidgeCV().fit(x, 2 * x[:, 0]).alpha_
    0.1
    """

    alphas: Any = (0.1, 1.0, 10.0)
    _: KW_ONLY
    fit_intercept: bool = True
    scoring: Any = None
    cv: Any = None
    gcv_mode: str | None = None
    store_cv_results: bool = False
    alpha_per_target: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """X is dense or sparse; y is (rows,) or (rows, targets). `params` are routed to `cv`."""
        with all_or_nothing(self):
            X, y, weights = self._training_data(X, y, sample_weight)
            alphas, rows = self._alphas(), inputs.rows_of(X, y, weights)
            if is_dask(X) and (self.scoring is not None or self.store_cv_results):
                raise OptionError(
                    "scoring and store_cv_results need the rows in memory, not a Dask array."
                )
            if len(rows) < 2:
                raise DataError("Cross-validation needs at least 2 rows, and there is 1 sample.")
            routed, splits = self._for_splitter(weights, params), []
            if self.cv is not None:
                splits = splits_of(self.cv, X, rows.targets, rows.weights, **routed)
            solved: Summary | WidePath | None
            # Where a fit can pass through every row, the tall form's 1 - leverage would cancel.
            saturated = self.cv is None and not is_dask(X) and rows.width + 1 >= len(rows)
            if is_wide(X) or saturated or (self.cv is not None and callable(self.scoring)):
                with blas_for(len(rows) ** 2 * rows.width):
                    inputs.require_finite(self, X, y)
                    solved, paths, scores = self._search_wide(X, rows, alphas, splits)
            else:
                with inputs.naming_bad_values(self, X, y), blas_for(len(rows) * rows.width**2):
                    solved, paths, scores = self._search_tall(X, rows, alphas, splits)
            if self.store_cv_results and y.ndim == 1:
                self.cv_results_: Array = self.cv_results_[:, 0]
            separate = self.alpha_per_target and y.ndim > 1
            best = np.broadcast_to(np.nan_to_num(scores, nan=-np.inf).argmax(axis=1), len(paths))
            self.scores_ = scores if separate else scores[0]
            self.coef_path_ = paths if y.ndim > 1 else paths[0]
            self.alpha_ = alphas[best] if separate else float(alphas[best[0]])
            self.best_score_ = scores.max(axis=1) if separate else float(scores[0, best[0]])
            self._finish(X, y, rows, None if separate else solved, best[0])
        return self

    def _alphas(self) -> Array:
        require_choice("gcv_mode", self.gcv_mode, (None, "auto", "svd", "eigen"))
        alphas = np.ravel(self.alphas).tolist() or [None]
        for alpha in alphas:
            require_number("each of alphas", alpha, 0, strict=self.cv is None)
        if self.cv is not None and (self.store_cv_results or self.alpha_per_target):
            raise OptionError(
                "store_cv_results and alpha_per_target go with leave-one-out, so with cv=None."
            )
        return np.array(alphas, float)

    def _finish(
        self, X: Array | Sparse, y: Array, rows: Rows, solved: Summary | WidePath | None, best: int
    ) -> None:
        """Solve for the chosen alpha to full accuracy, from what the search left if it can."""
        if isinstance(solved, Summary) and self.alpha_ > 0:
            goal = Goal(self.fit_intercept, statistics=False, ridge=self.alpha_)
            solution = refine(solved, ArrayPasses(rows), goal)[1].solution
            coef = solution.unshifted(solution.coef).hi
            self._set_coefficients(coef[1:], coef[0], y.ndim == 1)
        elif isinstance(solved, WidePath) and solved.is_accurate(best):
            coef = np.atleast_2d(self.coef_path_[..., best]).T.copy()
            self._set_coefficients(coef, solved.y_means - solved.data.x_mean @ coef, y.ndim == 1)
        else:
            final = Ridge(self.alpha_, fit_intercept=self.fit_intercept).fit(X, y, rows.weights)
            self.coef_, self.intercept_ = final.coef_, final.intercept_

    def _tall_path(self, summary: Summary, alphas: Array) -> TallPath:
        return TallPath(Quadratic.each_of(summary, self.fit_intercept), alphas, self.fit_intercept)

    def _search_tall(
        self, X: Array | Sparse, rows: Rows, alphas: Array, splits: list[Split]
    ) -> tuple[Summary, Array, Array]:
        if self.cv is None:
            summary = summary_of(rows, self.fit_intercept)
            path = self._tall_path(summary, alphas)
            return summary, _by_target(path, rows), self._leave_one_out(path, rows)
        summary, pairs = summarised_splits(rows, splits, self.fit_intercept)
        by_split = []
        for (train, test), (_, index) in zip(pairs, splits, strict=True):
            path = self._tall_path(train, alphas)
            if self.scoring is None:
                by_split.append(held_out_r2(path, test))
            else:
                targets = zip(path.losses, _by_target(path, rows), strict=True)
                fitted = [(X[index] @ coef + loss.intercepts(coef)).T for loss, coef in targets]
                by_split.append(scores_of_fitted(self.scoring, rows[index], np.array(fitted)))
        whole = self._tall_path(summary, alphas)
        return summary, _by_target(whole, rows), np.mean(by_split, axis=0)[None]

    def _leave_one_out(self, path: TallPath, rows: Rows) -> Array:
        def squares(part: Rows) -> Array:
            by_span = map_spans(lambda span: path.left_out_squares(part[span]), len(part), 2000)
            return np.sum(by_span, axis=0)

        if self.scoring is None and not self.store_cv_results:
            return self._pooled(-rows.total(squares) / len(rows))
        return self._score_left_out(rows, path.left_out_residuals(rows))

    def _search_wide(
        self, X: Array | Sparse, rows: Rows, alphas: Array, splits: list[Split]
    ) -> tuple[WidePath | None, Array, Array]:
        def models(index: Any) -> list[Ridge]:
            part, ridge = rows[index], partial(Ridge, fit_intercept=self.fit_intercept)
            return [ridge(alpha).fit(X[index], part.targets, part.weights) for alpha in alphas]

        if self.cv is not None:
            by_split = [
                scores_of_models(self.scoring, models(train), X[test], rows[test])
                for train, test in splits
            ]
            paths = np.stack([np.atleast_2d(model.coef_) for model in models(slice(None))], axis=2)
            return None, paths, np.mean(by_split, axis=0)[None]
        if len(rows) > MAX_COLUMNS:
            raise OptionError(
                f"Leave-one-out on data this wide takes at most {MAX_COLUMNS:,} rows. Use cv=5."
            )
        path = WidePath(CentredRows(X, rows.weights, self.fit_intercept), rows.targets, alphas)
        residuals = path.left_out_residuals()
        if rows.weights is not None:
            residuals[..., rows.weights == 0] = 0.0
        return path, _by_target(path, rows), self._score_left_out(rows, residuals)

    def _pooled(self, scores: Array) -> Array:
        return scores if self.alpha_per_target else scores.mean(axis=0, keepdims=True)

    def _score_left_out(self, rows: Rows, residuals: Array) -> Array:
        squares = residuals**2 * (1.0 if rows.weights is None else rows.weights)
        fitted = rows.targets.T[:, None] - residuals
        if self.store_cv_results:
            self.cv_results_ = (squares if self.scoring is None else fitted).transpose(2, 0, 1)
        if self.scoring is None:
            return self._pooled(-squares.mean(axis=2))
        if self.alpha_per_target:
            parts = (rows.with_targets(y, rows.weights) for y in rows.targets.T)
            pairs = zip(parts, fitted[:, None], strict=True)
            return np.array([scores_of_fitted(self.scoring, part, own) for part, own in pairs])
        return scores_of_fitted(self.scoring, rows, fitted)[None]


def _by_target(path: TallPath | WidePath, rows: Rows) -> Array:
    return np.array([path.coefficients(target) for target in range(rows.targets.shape[1])])
