"""`Lasso` and `ElasticNet`."""

from dataclasses import KW_ONLY, field
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from fitline.core.arrays import Array, Sparse
from fitline.core.solvers.paths import Problem, TallProblem, WideProblem
from fitline.core.solvers.penalty import Penalty, alpha_grid
from fitline.core.solvers.quadratic import Quadratic
from fitline.core.solvers.refinement import summary_of
from fitline.core.summary.centred_rows import CentredRows
from fitline.errors import require_choice, require_number
from fitline.estimators import inputs
from fitline.estimators.inputs import all_or_nothing, with_constructor
from fitline.estimators.linear_base import LinearRegressor, is_wide
from fitline.passes.dask.pairing import computed_together

SOLVER_PARAMETERS = """fit_intercept : bool, default True
    tol : float, default 1e-10
        Stop when no optimality condition is off by more than this, with the columns and the
        target scaled to length 1. A value above 1e-10 counts as 1e-10, so it costs no digits.
    max_iter : int, default 1000
        Rounds of coordinate descent.
    positive : bool, default False
        Keep every coefficient at zero or above.
    precompute, selection, copy_X, random_state
        Accepted for scikit-learn's sake. The method suits the shape of X, which is never
        changed, and nothing here is random."""
_PARAMETERS_AND_ATTRIBUTES = f"""alpha : float, default 1
        The strength of the penalty.
    warm_start : bool, default False
        Start from the coefficients of the last fit.
    {SOLVER_PARAMETERS}

    Attributes
    ----------
    coef_, intercept_, n_iter_
    optimality_ : float
        What `tol` is compared with.
    dual_gap_ : float or array of shape (targets,)
        A bound on how far the objective is above its minimum.
    sparse_coef_ : sparse matrix of shape (targets, columns)"""
_LOOSEST_TOLERANCE = 1e-10
PATH_TOLERANCE = 1e-6  # enough to rank the alphas


class ElasticNetBase(LinearRegressor):
    """What is the same whether the penalty is given or chosen by cross-validation."""

    fit_intercept: bool
    tol: float
    max_iter: int
    selection: str

    def _check_stopping(self) -> None:
        require_number("tol", self.tol, 0)
        require_number("max_iter", self.max_iter, 1, whole=True)
        require_choice("selection", self.selection, ("cyclic", "random"))

    def _problems(self, X: Array | Sparse, y: Array, weights: Array | None) -> list[Problem]:
        """One for each target."""
        intercept = bool(self.fit_intercept)
        if is_wide(X):
            inputs.require_finite(self, X, y)
            data = CentredRows(X, weights, intercept, order="F")
            return [WideProblem(data, column) for column in y.reshape(len(y), -1).T]
        with inputs.naming_bad_values(self, X, y):
            summary = summary_of(inputs.rows_of(X, y, weights), intercept)
        return [TallProblem(loss) for loss in Quadratic.each_of(summary, intercept)]

    def _solve(self, problems: list[Problem], penalty: Penalty, starts: Any, flat: bool) -> None:
        """`starts` has coefficients, or None, for each target."""
        tolerance = min(max(self.tol, 1e-14), _LOOSEST_TOLERANCE)
        paths, intercepts = [], []
        for problem, start in zip(problems, starts, strict=True):
            paths.append(problem.path([penalty], tolerance, self.max_iter, start))
            intercepts.append(problem.intercepts(paths[-1].coef))
        coef = np.hstack([path.coef for path in paths])
        self._set_coefficients(coef, np.concatenate(intercepts), flat)
        rounds = [max(1, int(path.rounds[0])) for path in paths]
        gaps = [p.duality_gap(penalty, own) for p, own in zip(problems, coef.T, strict=True)]
        self.n_iter_ = rounds if len(paths) > 1 else rounds[0]
        self.dual_gap_ = np.array(gaps) if len(paths) > 1 else gaps[0]
        self.optimality_ = max(float(path.optimality[0]) for path in paths)
        self._warn_unless_optimal(self.optimality_, tolerance, "raise max_iter")


@with_constructor
class ElasticNet(ElasticNetBase):
    __doc__ = f"""Minimises MSE / 2 + alpha (l1_ratio |b|_1 + (1 - l1_ratio) |b|^2 / 2).

    Parameters
    ----------
    l1_ratio : float, default 0.5
    {_PARAMETERS_AND_ATTRIBUTES}

    Examples
    --------
    >>> ElasticNet(alpha=10).fit([[1.0], [2.0], [3.0]], [3.0, 5.0, 7.0]).coef_
    array([0.])
    """

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.5
    fit_intercept: bool = True
    tol: float = 1e-10
    max_iter: int = 1000
    positive: bool = False
    warm_start: bool = False
    copy_X: bool = True
    precompute: Any = False
    selection: str = "cyclic"
    random_state: Any = None

    @property
    def sparse_coef_(self) -> Sparse:
        """`coef_` as a sparse matrix, with a row for each target."""
        return sparse.csr_matrix(np.atleast_2d(self.coef_))

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """X is dense or sparse; y is (rows,) or (rows, targets). Both are always checked."""
        with all_or_nothing(self):
            require_number("alpha", self.alpha, 0)
            require_number("l1_ratio", self.l1_ratio, 0, 1)
            self._check_stopping()
            X, y, weights = self._training_data(X, y, sample_weight)
            problems = self._problems(X, y, weights)
            earlier = np.atleast_2d(getattr(self, "coef_", [])).astype(np.float64)
            warm = self.warm_start and earlier.shape == (len(problems), X.shape[1])
            penalty = Penalty.of(self.alpha, self.l1_ratio, bool(self.positive))
            starts = earlier if warm else [None] * len(problems)
            self._solve(problems, penalty, starts, y.ndim == 1)
        return self

    @staticmethod
    def path(
        X: Any,
        y: Any,
        *,
        l1_ratio: float = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        positive: bool = False,
        tol: float = PATH_TOLERANCE,
        max_iter: int = 1000,
        coef_init: Any = None,
        return_n_iter: bool = False,
        precompute: Any = "auto",
        Xy: Any = None,
        copy_X: bool = True,
        verbose: int = 0,
        check_input: bool = True,
        selection: str = "cyclic",
        random_state: Any = None,
    ) -> tuple[Any, ...]:
        """The alphas, the coefficients (columns x alphas) and their duality gaps. No intercept.

        The path starts from `coef_init`. `return_n_iter` adds the rounds taken at each alpha. The
        parameters after it are accepted for scikit-learn's sake, and the others are `LassoCV`'s.
        """
        model = ElasticNet(fit_intercept=False, tol=tol, max_iter=max_iter, selection=selection)
        model._check_stopping()
        require_number("l1_ratio", l1_ratio, 0, 1)
        X, y = computed_together(X, y)
        X = inputs.features(model, X, reset=True)
        y = inputs.targets(model, y, X.shape[0], several=False)
        (problem,) = model._problems(X, y, None)
        grid = alphas_for(alphas, problem, l1_ratio, eps, positive)
        penalties = [Penalty.of(alpha, l1_ratio, positive) for alpha in grid]
        start = None if coef_init is None else np.array(coef_init, float).reshape(X.shape[1])
        tolerance = min(max(tol, 1e-14), PATH_TOLERANCE)
        path = problem.path(penalties, tolerance, max_iter, start)
        model._warn_unless_optimal(path.optimality.max(), tolerance, "raise max_iter")
        gaps = np.array(list(map(problem.duality_gap, penalties, path.coef.T)))
        if return_n_iter:
            return grid, path.coef, gaps, path.rounds.tolist()
        return grid, path.coef, gaps


@with_constructor
class Lasso(ElasticNet):
    __doc__ = f"""Minimises mean squared error / 2 + alpha |b|_1.

    Parameters
    ----------
    {_PARAMETERS_AND_ATTRIBUTES}

    Examples
    --------
    >>> Lasso(alpha=2 / 3).fit([[1.0], [2.0], [3.0]], [3.0, 5.0, 7.0]).coef_
    array([1.])
    """

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = field(default=1.0, init=False)
    fit_intercept: bool = True
    tol: float = 1e-10
    max_iter: int = 1000
    positive: bool = False
    warm_start: bool = False
    copy_X: bool = True
    precompute: Any = False
    selection: str = "cyclic"
    random_state: Any = None

    path = staticmethod(partial(ElasticNet.path, l1_ratio=1.0))
    path.__func__.__doc__ = ElasticNet.path.__doc__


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
