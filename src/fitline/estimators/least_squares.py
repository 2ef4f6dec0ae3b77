"""`LinearRegression` and `Ridge`: direct solutions, from the summary wherever there is one."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from scipy import linalg
from sklearn import linear_model

from fitline.core.arrays import Array
from fitline.core.solvers.aliasing import singular_values
from fitline.core.solvers.least_squares import solve
from fitline.core.solvers.minimum_norm import minimum_norm
from fitline.core.solvers.ridge.wide import conjugate_gradients, dual_solution
from fitline.core.summary.centred_rows import CentredRows
from fitline.core.summary.limits import require_width
from fitline.core.summary.rows import Rows
from fitline.errors import ConvergenceWarning, OptionError, require_choice, require_number
from fitline.estimators.alerts import warn
from fitline.estimators.direct import DirectRegressor
from fitline.estimators.inputs import with_constructor
from fitline.estimators.linear_base import is_wide

_SOLVERS = ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")
_LOOSEST_TOLERANCE = 1e-12
_PARAMETERS = """fit_intercept : bool, default True
    positive : bool, default False
        Keep every coefficient at zero or above.
    forgetting : float, default 1
        Each row counts this many times as much as the one after it. Use a little under 1 for
        data that drift: about 1 / (1 - forgetting) rows are remembered."""


@with_constructor
class LinearRegression(DirectRegressor):
    __doc__ = f"""Least squares, to ten digits or more whatever the columns' units and offsets.

    Parameters
    ----------
    {_PARAMETERS}
    tol, copy_X, n_jobs
        Accepted for scikit-learn's sake. The solution is direct, X is never changed, and all
        cores are used.

    Attributes
    ----------
    coef_ : array of shape (columns,) or (targets, columns)
        With aliased columns, or more columns than rows, the solution of least norm, with a
        warning.
    intercept_ : float or array of shape (targets,)
    rank_ : int
        The number of independent columns, not counting the intercept.
    singular_ : array of shape (min(rows, columns),)
        The singular values of the centred and weighted X, worked out when they are read.

    Examples
    --------
    >>> LinearRegression().fit([[1.0], [2.0], [3.0]], [3.0, 5.0, 7.0]).coef_
    array([2.])
    """

    _keeps_one_column = True

    _: KW_ONLY
    fit_intercept: bool = True
    positive: bool = False
    forgetting: float = 1.0
    copy_X: bool = True
    tol: float = 1e-6
    n_jobs: int | None = None

    @property
    def singular_(self) -> Array:
        """The singular values of the weighted X, centred if there is an intercept."""
        if "_stream" not in vars(self):
            raise AttributeError("singular_ needs a fit, and on wide data one not since pickled.")
        if self._stream.summary is None and self._stream.waiting_rows < self.n_features_in_:
            rows = self._stream.waiting_as_rows()
            data = CentredRows(rows.matrix(), rows.weights, self._stream.intercept)
            return linalg.svdvals(data.matrix) * data.weight**0.5
        summary = self._stream.settled().summary
        assert summary is not None
        return singular_values(summary, solve(summary, self._goal(0.0)).solution)

    def _strengths(self, targets: int) -> Array:
        return np.zeros(targets)

    def _is_wide(self, rows: Rows) -> bool:
        require_width(rows.width)
        count = len(rows) if rows.weights is None else int(np.count_nonzero(rows.weights))
        return rows.width > count


# scikit-learn's RANSACRegressor has a default sample size only for instances of its own class.
linear_model.LinearRegression.register(LinearRegression)


@with_constructor
class Ridge(DirectRegressor):
    __doc__ = f"""Least squares plus `alpha` times the squared length of the coefficients.

    Parameters
    ----------
    alpha : float or array of shape (targets,), default 1
        The strength of the penalty, which spares the intercept.
    {_PARAMETERS}
    tol : float, default 1e-12
    max_iter : int, optional
        These two govern conjugate gradients, which serve data with thousands of both rows and
        columns. Other data are solved directly. A `tol` above 1e-12 counts as 1e-12.
    solver, copy_X, random_state
        Accepted for scikit-learn's sake. X is never changed, and nothing here is random.

    Attributes
    ----------
    coef_ : array of shape (columns,) or (targets, columns)
    intercept_ : float or array of shape (targets,)
    n_iter_ : int
        Steps of conjugate gradients, or 1.
    solver_ : str
        A copy of `solver`, for programs that read it.

    Examples
    --------
    >>> Ridge(alpha=2).fit([[1.0], [2.0], [3.0]], [3.0, 5.0, 7.0]).coef_
    array([1.])
    """

    alpha: Any = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    positive: bool = False
    forgetting: float = 1.0
    tol: float = 1e-12
    max_iter: int | None = None
    copy_X: bool = True
    solver: str = "auto"
    random_state: Any = None

    def _start(self, y: Array) -> None:
        super()._start(y)
        require_number("tol", self.tol, 0)
        require_number("max_iter", self.max_iter or 1, 1, whole=True)
        require_choice("solver", self.solver, _SOLVERS)
        self.n_iter_, self.solver_ = 1, self.solver

    def _strengths(self, targets: int) -> Array:
        alphas = np.ravel(self.alpha).tolist()
        for alpha in alphas:
            require_number("alpha", alpha, 0)
        if len(alphas) not in (1, targets):
            raise OptionError(f"alpha has {len(alphas)} values, but there are {targets} targets.")
        return np.full(targets, alphas, float)

    def _is_wide(self, rows: Rows) -> bool:
        return is_wide(rows.given)

    def _fit_wide(self, rows: Rows) -> None:
        strengths = self._strengths(rows.targets.shape[1])
        if not strengths.any() and len(rows) < rows.width:
            super()._fit_wide(rows)
            return
        data = CentredRows(rows.given, rows.weights, bool(self.fit_intercept))
        targets, means = data.centred_targets(rows.targets)
        coef = np.empty((rows.width, len(strengths)))
        for strength in set(strengths.tolist()):
            own = targets[:, strengths == strength]
            solved = dual_solution(data, own, strength)
            if not strength and len(rows) < rows.width:
                solved = minimum_norm(rows, bool(self.fit_intercept))[0][:, strengths == 0]
            if solved is None:
                solved = np.column_stack(
                    [self._iterate(data, target, strength) for target in own.T]
                )
            coef[:, strengths == strength] = solved
        self._set_coefficients(coef, means - data.x_mean @ coef, not self._target_shape)

    def _iterate(self, data: CentredRows, target: Array, strength: float) -> Array:
        limit, tolerance = self.max_iter or 20_000, min(self.tol, _LOOSEST_TOLERANCE)
        coef, self.n_iter_ = conjugate_gradients(data, target, strength, tolerance, limit)
        if self.n_iter_ >= limit:
            message = f"Ridge stopped short after {limit:,} steps. Raise max_iter or alpha."
            warn(message, ConvergenceWarning)
        return coef
