"""`LassoCV` and `ElasticNetCV`."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, field
from typing import Any, Self

import numpy as np

from fitline.core.arrays import Array, Sparse
from fitline.core.solvers.paths import (
    Fold,
    Problem,
    TallProblem,
    cross_validate,
    tall_folds,
    wide_folds,
)
from fitline.core.solvers.penalty import Penalty
from fitline.core.solvers.quadratic import Quadratic
from fitline.core.summary.summary import Summary
from fitline.errors import require_number
from fitline.estimators import inputs
from fitline.estimators.alerts import warn_if_set
from fitline.estimators.cross_validation import (
    RoutesToSplitter,
    Split,
    splits_of,
    summarised_splits,
)
from fitline.estimators.elastic_net import (
    PATH_TOLERANCE,
    SOLVER_PARAMETERS,
    ElasticNetBase,
    alphas_for,
)
from fitline.estimators.inputs import all_or_nothing, with_constructor
from fitline.estimators.linear_base import is_wide
from fitline.passes.progress import progress

_PARAMETERS_AND_ATTRIBUTES = f"""alphas : int or array, default 100
        The alphas to try, or how many. They then run from the least that makes every coefficient
        zero down to `eps` times that.
    eps : float, default 1e-3
    cv : int or splitter, default 5 folds
    {SOLVER_PARAMETERS}
    n_jobs, verbose
        Accepted for scikit-learn's sake.

    Attributes
    ----------
    alpha_, l1_ratio_, coef_, intercept_, n_iter_, optimality_, dual_gap_
    alphas_ : array of shape (alphas,), or (ratios, alphas) for several ratios
    mse_path_ : array of shape (alphas, folds), or (ratios, alphas, folds)
    coef_path_ : array of shape (columns, alphas)
        The whole path on all the rows, at the chosen ratio."""


@with_constructor
class ElasticNetCV(RoutesToSplitter, ElasticNetBase):
    __doc__ = f"""`ElasticNet`, with `alpha` and `l1_ratio` chosen by cross-validation.

    Parameters
    ----------
    l1_ratio : float or list, default 0.5
    {_PARAMETERS_AND_ATTRIBUTES}

    Examples
    --------
    >>> x = np.arange(20.0)[:, None]
    >>> ElasticNetCV().fit(x, 2 * x[:, 0]).coef_.round(1)
    array([2.])
    """

    _several_targets = False

    _: KW_ONLY
    l1_ratio: Any = 0.5
    eps: float = 1e-3
    alphas: Any = 100
    cv: Any = None
    fit_intercept: bool = True
    tol: float = 1e-10
    max_iter: int = 1000
    positive: bool = False
    copy_X: bool = True
    n_jobs: int | None = None
    precompute: Any = "auto"
    selection: str = "cyclic"
    verbose: int = 0
    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """X is dense or sparse, rows x columns; y is (rows,). `params` are routed to `cv`."""
        with all_or_nothing(self):
            self._check_stopping()
            ratios = np.ravel(self.l1_ratio).tolist() or [None]
            for ratio in ratios:
                require_number("l1_ratio", ratio, 0, 1)
            if np.ndim(self.alphas):
                warn_if_set(self, "eps", "with a list of alphas")
            X, y, weights = self._training_data(X, y, sample_weight)
            splits = splits_of(self.cv, X, y, weights, **self._for_splitter(weights, params))
            whole, folds = self._folds(X, y, weights, splits)
            grids = np.array(
                [alphas_for(self.alphas, whole, ratio, self.eps, self.positive) for ratio in ratios]
            )

            def paths(problem: Problem) -> Array:
                pairs = zip(grids, ratios, strict=True)
                return np.hstack([self._path(problem, grid, ratio) for grid, ratio in pairs])

            with progress("Cross-validation", "folds", len(splits)) as advance:
                by_ratio = cross_validate(folds, paths, advance)[0].reshape(*grids.shape, -1)

            ratio, place = np.unravel_index(by_ratio.mean(axis=2).argmin(), grids.shape)
            self.l1_ratio_, self.alpha_ = ratios[ratio], float(grids[ratio, place])
            self.mse_path_ = by_ratio if len(ratios) > 1 else by_ratio[0]
            self.alphas_ = grids if len(ratios) > 1 and not np.ndim(self.alphas) else grids[0]
            self.coef_path_ = self._path(whole, grids[ratio], self.l1_ratio_)
            penalty = Penalty.of(self.alpha_, self.l1_ratio_, bool(self.positive))
            self._solve([whole], penalty, [self.coef_path_[:, place]], flat=True)
        return self

    def _path(self, problem: Problem, alphas: Array, ratio: float) -> Array:
        penalties = [Penalty.of(alpha, ratio, bool(self.positive)) for alpha in alphas]
        path = problem.path(penalties, PATH_TOLERANCE, self.max_iter)
        self._warn_unless_optimal(path.optimality.max(), PATH_TOLERANCE, "raise max_iter")
        return path.coef

    def _folds(
        self, X: Array | Sparse, y: Array, weights: Array | None, splits: Sequence[Split]
    ) -> tuple[Problem, Iterator[Fold]]:
        intercept = bool(self.fit_intercept)
        if is_wide(X):
            return self._problems(X, y, weights)[0], wide_folds(X, y, weights, intercept, splits)

        def loss(summary: Summary) -> Quadratic:
            return Quadratic.each_of(summary, intercept)[0]

        with inputs.naming_bad_values(self, X, y):
            whole, pairs = summarised_splits(inputs.rows_of(X, y, weights), splits, intercept)
        return TallProblem(loss(whole)), tall_folds((loss(a), loss(b)) for a, b in pairs)


@with_constructor
class LassoCV(ElasticNetCV):
    __doc__ = f"""`Lasso` with `alpha` chosen by cross-validation.

    Parameters
    ----------
    {_PARAMETERS_AND_ATTRIBUTES}

    Examples
    --------
    >>> x = np.arange(20.0)[:, None]
    >>> LassoCV().fit(x, 2 * x[:, 0]).coef_.round(1)
    array([2.])
    """

    _: KW_ONLY
    l1_ratio: float = field(default=1.0, init=False)
    eps: float = 1e-3
    alphas: Any = 100
    cv: Any = None
    fit_intercept: bool = True
    tol: float = 1e-10
    max_iter: int = 1000
    positive: bool = False
    copy_X: bool = True
    n_jobs: int | None = None
    precompute: Any = "auto"
    selection: str = "cyclic"
    verbose: int = 0
    random_state: Any = None
