"""`PoissonRegressor` and `GammaRegressor`, and what they share with `LogisticRegression`."""

from dataclasses import KW_ONLY
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from fitline.core.arrays import Array
from fitline.core.families import Family, Gamma, Poisson
from fitline.core.solvers.newton.losses import FamilyLoss
from fitline.core.solvers.newton.minimise import Outcome
from fitline.core.solvers.newton.problem import Fit, Problem, Start
from fitline.core.solvers.penalty import Penalty
from fitline.core.summary.rows import Rows
from fitline.errors import ConvergenceWarning, DataError, require_choice, require_number
from fitline.estimators import inputs
from fitline.estimators.alerts import warn, warn_of_aliased
from fitline.estimators.inputs import all_or_nothing, with_constructor
from fitline.estimators.linear_base import LinearRegressor, dense, linear_values
from fitline.estimators.shuffled import keeping_order, scored

_TOLERANCE = 1e-8  # in standard errors, before the last step
_LEAST_STEPS = 100
_LARGEST_RESPONSE = 1e60  # well inside the range of the families' exponentials

STOPPING_PARAMETERS = """tol : float, default 1e-4
        The fit goes on until a step moves no coefficient by 1e-8 of its standard error, or by
        `tol` of it if that is less. So a loose value costs no digits.
    max_iter : int, default 100
        The most Newton steps. Fewer than 100 count as 100."""
_PARAMETERS_AND_ATTRIBUTES = f"""Parameters
    ----------
    alpha : float, default 1
        The strength of the penalty, which leaves the intercept alone. 0 gives maximum likelihood.
    fit_intercept : bool, default True
    {STOPPING_PARAMETERS}
    warm_start : bool, default False
        Start from the coefficients of the last fit.
    solver, verbose
        Accepted for scikit-learn's sake.

    Attributes
    ----------
    coef_ : array of shape (columns,)
    intercept_ : float
    n_iter_ : int"""


class NewtonEstimator:
    """How the estimators that maximise a likelihood stop, and what they say of the result."""

    tol: float
    max_iter: int
    _separation: ClassVar[str] = ""  # what it means that there is no minimum, and the way out

    def _check_stopping(self) -> None:
        require_number("tol", self.tol, 0)
        require_number("max_iter", self.max_iter, 0, whole=True)

    def _solve(self, problem: Problem, penalty: Penalty, start: Start | None) -> Fit:
        tolerance = min(max(self.tol, 1e-10), _TOLERANCE)
        fit = problem.solve(penalty, tolerance, max(self.max_iter, _LEAST_STEPS), start)
        warn_of_aliased(self, 1 + np.flatnonzero(fit.kept))
        if fit.outcome is Outcome.SEPARATED:
            warn(self._separation, ConvergenceWarning)
        elif fit.outcome is Outcome.STOPPED_SHORT:
            warn(
                f"{type(self).__name__} stopped short of the minimum after {fit.steps} steps. "
                "Raise max_iter or the penalty, or drop columns that nearly repeat others.",
                ConvergenceWarning,
            )
        return fit

    def _last_fit(self, predictors: int, columns: int) -> Start | None:
        """Where to start from, if `warm_start` is set and the shapes agree."""
        known = vars(self)
        if not known["warm_start"] or "coef_" not in known:
            return None
        coef = np.atleast_2d(dense(known["coef_"]))
        if coef.shape != (predictors, columns):
            return None
        return Start(coef, np.atleast_1d(known["intercept_"]))


@with_constructor
class _LogLinearRegressor(NewtonEstimator, LinearRegressor):
    _several_targets = False
    _separation = (
        "The columns separate some rows whose counts are all zero, so no finite coefficients "
        "maximise the likelihood, and the size of some of these is arbitrary. Set alpha above 0."
    )
    _family: ClassVar[Family]

    _: KW_ONLY
    alpha: float = 1.0
    fit_intercept: bool = True
    solver: str = "lbfgs"
    max_iter: int = 100
    tol: float = 1e-4
    warm_start: bool = False
    verbose: int = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is dense, sparse or Dask, rows x columns; y is (rows,)."""
        with all_or_nothing(self):
            require_number("alpha", self.alpha, 0)
            require_choice("solver", self.solver, ("lbfgs", "newton-cholesky"))
            self._check_stopping()
            X, y, weights = self._training_data(X, y, sample_weight)
            if y.ndim > 1 and y.shape[1] > 1:
                raise DataError(f"y must have one column, not {y.shape[1]:,}.")
            rows = inputs.rows_of(X, y, weights)
            rows.total(partial(_checked_rows, self._family))
            problem = Problem(rows, FamilyLoss(self._family), bool(self.fit_intercept))
            _require_usable_mean(*problem.totals)
            penalty = Penalty(l2=self.alpha * problem.weight)
            with inputs.naming_bad_values(self, X, y):
                fit = self._solve(problem, penalty, self._last_fit(1, X.shape[1]))
            self._set_coefficients(fit.coef.T, fit.intercepts, flat=True)
            self.n_iter_ = fit.steps
        return self

    @keeping_order
    def predict(self, X: Any) -> Array:
        """The fitted means, of shape (rows,)."""
        return self._family.mean(linear_values(self, X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """D2: the share of the deviance about the mean of y that the predictions explain."""
        return scored(self._explained_deviance, self, X, y, sample_weight)

    def _explained_deviance(self, y: Any, means: Any, sample_weight: Any) -> float:
        y = inputs.targets(self, y, len(means), several=False)
        weights = inputs.weights(sample_weight, len(y))
        _require_response(self._family, y)

        def deviance(fitted: Any) -> Any:
            with np.errstate(divide="ignore"):  # the family takes a mean of 0 for a very small one
                eta = self._family.linear(np.asarray(fitted))
            return np.average(self._family.deviances(y, eta), weights=weights)

        about_mean = deviance(np.average(y, weights=weights))
        return 1 - deviance(means) / about_mean if about_mean > 0 else np.nan

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


def _checked_rows(family: Family, rows: Rows) -> int:
    _require_response(family, rows.targets[:, 0])
    return len(rows)


def _require_response(family: Family, y: Array) -> None:
    usable = (y >= 0 if family.discrete else y > 0) & (y < _LARGEST_RESPONSE)
    if usable.all():
        return
    value = y[usable.argmin()]
    shown = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}"
    least = "at least 0" if family.discrete else "above 0"
    raise DataError(
        f"y has {shown}, which is out of the valid range: a {family.name} response is {least}, "
        f"and below {_LARGEST_RESPONSE:g}."
    )


def _require_usable_mean(weight: float, total: float) -> None:
    if not weight:
        raise DataError("Every sample_weight is zero: at least one weight must be above zero.")
    if not total:
        raise DataError("y is 0 in every row that counts, so the log of its mean is not finite.")
    if total / weight < 1 / _LARGEST_RESPONSE:
        raise DataError(f"The mean of y is below {1 / _LARGEST_RESPONSE:g}. Change its unit.")


class PoissonRegressor(_LogLinearRegressor):
    __doc__ = f"""Counts or rates, with a log link. Minimises mean deviance / 2 + alpha |b|^2 / 2.

    {_PARAMETERS_AND_ATTRIBUTES}

    Examples
    --------
    >>> model = PoissonRegressor(alpha=0).fit([[0.0], [0.0], [1.0], [1.0]], [1, 3, 5, 7])
    >>> np.exp(model.coef_).round(8)
    array([3.])
    """

    _family = Poisson()


class GammaRegressor(_LogLinearRegressor):
    __doc__ = f"""Positive amounts, with a log link. Minimises mean deviance / 2 + alpha |b|^2 / 2.

    {_PARAMETERS_AND_ATTRIBUTES}

    Examples
    --------
    >>> model = GammaRegressor(alpha=0).fit([[0.0], [0.0], [1.0], [1.0]], [1.0, 3.0, 5.0, 7.0])
    >>> model.predict([[1.0]]).round(8)
    array([6.])
    """

    _family = Gamma()
