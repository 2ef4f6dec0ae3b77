"""`LinearRegression` and `Ridge`: direct solutions, from the summary wherever there is one."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from fitline.core.arrays import Array
from fitline.core.centred import CentredRows
from fitline.core.least_squares import PROMISED_ERROR, Goal, fit_rows, solve
from fitline.core.minimum_norm import minimum_norm
from fitline.core.online import faded_weights
from fitline.core.penalty import Penalty
from fitline.core.quadratic import Quadratic
from fitline.core.ridge import conjugate_gradients, dual_solution
from fitline.core.rows import Rows
from fitline.core.solution import Solution
from fitline.core.summarise import MAX_COLUMNS, require_width
from fitline.core.summary import Summary
from fitline.errors import (
    ConvergenceWarning,
    DataError,
    FitlineWarning,
    OptionError,
    RankWarning,
    require_number,
)
from fitline.estimators import inputs
from fitline.estimators.linear_base import LinearRegressor, is_wide
from fitline.estimators.online import OnlineMixin
from fitline.passes.remote_rows import is_dask


class _DirectRegressor(OnlineMixin, LinearRegressor):
    _solved = ("coef_", "intercept_", "rank_")
    fit_intercept: bool
    positive: bool
    forgetting: float

    def _strengths(self, targets: int) -> Array:
        """The ridge penalty of each target."""
        raise NotImplementedError

    def _is_wide(self, rows: Rows) -> bool:
        raise NotImplementedError

    def _fit_wide(self, rows: Rows) -> None:
        raise NotImplementedError

    def _start(self, y: Array) -> None:
        self._stream = self._new_stream(self.fit_intercept, self.forgetting)
        self._target_shape = y.shape[1:]
        self._strengths(y.shape[1] if y.ndim > 1 else 1)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is dense or sparse, rows x columns; y is (rows,) or (rows, targets)."""
        with inputs.all_or_nothing(self):
            X, y, weights = self._training_data(X, y, sample_weight)
            self._start(y)
            given = inputs.rows_of(X, y, weights)
            if is_dask(X) and self.forgetting != 1:
                raise OptionError("forgetting needs the rows in memory, not a Dask array.")
            rows = faded_weights(given, self.forgetting)
            if not is_dask(X) and self._is_wide(rows) and not self.positive:
                inputs.require_finite(self, X, y)
                self._fit_wide(rows)
                if len(rows) <= rows.width <= MAX_COLUMNS:
                    self._stream = self._stream.extended(given)
                else:
                    del self._stream
                return self
            require_width(rows.width)
            strengths = self._strengths(rows.targets.shape[1])
            with inputs.naming_bad_values(self, X, y):
                summary, attempt = fit_rows(rows, self._goal(strengths.min()))
            self._stream = replace(self._stream, summary=summary)
            self._adopt(summary, {strengths.min(): attempt.solution})
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from more rows. The result is that of one fit on all the rows so far."""
        with inputs.all_or_nothing(self):
            new = self._is_new()
            X, y, weights = self._training_data(X, y, sample_weight, reset=new)
            if new:
                self._start(y)
            if y.shape[1:] != self._target_shape:
                raise DataError(
                    f"y has shape {y.shape}, but each earlier row had shape {self._target_shape}."
                )
            if "_stream" in vars(self) and self.forgetting != self._stream.forgetting:
                fresh = self._new_stream(self._stream.intercept, self.forgetting)
                self._stream = replace(fresh, summary=self._stream.settled().summary)
            self._extend(X, y, weights)
        return self

    def _goal(self, strength: float) -> Goal:
        return Goal(bool(self.fit_intercept), statistics=False, ridge=float(strength))

    def _solve_stream(self) -> None:
        stream = self._stream
        if (
            stream.summary is None
            and not self.positive
            and stream.waiting_rows < self.n_features_in_
        ):
            self._fit_wide(stream.waiting_as_rows())
            return
        self._stream = stream.settled()
        assert self._stream.summary is not None
        self._adopt(self._stream.summary, {})

    def _adopt(self, summary: Summary, known: dict[float, Solution]) -> None:
        strengths = self._strengths(len(summary.frame.shift) - summary.width)
        coef = np.empty((1 + summary.width, len(strengths)))
        for strength in set(strengths.tolist()):
            solution = known.get(strength) or self._solution(summary, strength)
            coef[:, strengths == strength] = solution.unshifted(solution.coef).hi[
                :, strengths == strength
            ]
        self.rank_ = solution.rank - bool(self.fit_intercept)
        if self.positive:
            coef = self._nonnegative(summary, strengths)
        elif self.rank_ < summary.width and not strengths.all():
            inputs.warn_of_aliased(self, solution.kept)
        self._set_coefficients(coef[1:], coef[0], not self._target_shape)

    def _solution(self, summary: Summary, strength: float) -> Solution:
        attempt = solve(summary, self._goal(strength))
        if attempt.error > 100 * PROMISED_ERROR:
            inputs.warn(
                f"The coefficients may be off by a relative {attempt.error:.0e}, because "
                "earlier rows "
                "cannot be summed again. One fit on all the rows gives ten digits.",
                FitlineWarning,
            )
        return attempt.solution

    def _nonnegative(self, summary: Summary, strengths: Array) -> Array:
        from fitline.core.lasso import gram_path

        columns = []
        for loss, strength in zip(
            Quadratic.each_of(summary, self.fit_intercept), strengths, strict=True
        ):
            path = gram_path(
                loss, [Penalty(0.0, strength / loss.weight, positive=True)], 1e-12, 1000
            )
            self._warn_unless_optimal(
                float(path.optimality[0]), 1e-12, "the columns are nearly dependent"
            )
            columns.append(np.append(loss.intercepts(path.coef), path.coef))
        return np.column_stack(columns)

    def _fit_least_norm(self, rows: Rows) -> None:
        if rows.sparse is not None and len(rows) * rows.width > 10**8:
            require_width(rows.width)
        coef, intercept, self.rank_ = minimum_norm(rows, bool(self.fit_intercept))
        self._set_coefficients(coef, intercept, not self._target_shape)
        inputs.warn(
            f"There are more columns ({rows.width:,}) than rows, so many solutions fit "
            "equally well. "
            "This is the one of least norm; consider Ridge or Lasso.",
            RankWarning,
        )


class LinearRegression(_DirectRegressor):
    """Least squares, to ten digits or more whatever the units and offsets of the columns.

    Parameters
    ----------
    fit_intercept : bool, default True
    positive : bool, default False
        Keep every coefficient at zero or above.
    forgetting : float, default 1
        Each row counts this many times as much as the one after it. Use a little under 1 for
        data that drift: about 1 / (1 - forgetting) rows are remembered.
    copy_X, n_jobs
        Accepted for scikit-learn's sake. X is never changed, and all cores are used.

    Attributes
    ----------
    coef_ : array of shape (columns,) or (targets, columns)
        A column that is a linear combination of those before it gets 0, with a warning. With
        more columns than rows, this is the solution of least norm.
    intercept_ : float or array of shape (targets,)
    rank_ : int
        The number of independent columns, not counting the intercept.

    Examples
    --------
    >>> LinearRegression().fit([[1.0], [2.0], [3.0]], [3.0, 5.0, 7.0]).coef_
    array([2.])
    """

    _keeps_one_column = True

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        positive: bool = False,
        forgetting: float = 1.0,
        copy_X: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.forgetting = forgetting
        self.copy_X = copy_X
        self.n_jobs = n_jobs

    def _strengths(self, targets: int) -> Array:
        return np.zeros(targets)

    def _is_wide(self, rows: Rows) -> bool:
        require_width(rows.width)
        return rows.width > (
            len(rows) if rows.weights is None else int(np.count_nonzero(rows.weights))
        )

    def _fit_wide(self, rows: Rows) -> None:
        self._fit_least_norm(rows)


class Ridge(_DirectRegressor):
    """Least squares plus `alpha` times the squared length of the coefficients.

    Parameters
    ----------
    alpha : float or array of shape (targets,), default 1
    fit_intercept, positive, forgetting, copy_X
        As in `LinearRegression`.
    tol : float, default 1e-12
    max_iter : int, optional
        These two govern conjugate gradients, which serve data with thousands of both rows and
        columns. Other data are solved directly.
    random_state
        Accepted for scikit-learn's sake. Nothing here is random.

    Attributes
    ----------
    coef_, intercept_
        As in `LinearRegression`.
    n_iter_ : int
        Steps of conjugate gradients, or 1.

    Examples
    --------
    >>> Ridge(alpha=2).fit([[1.0], [2.0], [3.0]], [3.0, 5.0, 7.0]).coef_
    array([1.])
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        positive: bool = False,
        forgetting: float = 1.0,
        tol: float = 1e-12,
        max_iter: int | None = None,
        copy_X: bool = True,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.forgetting = forgetting
        self.tol = tol
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.random_state = random_state

    def _start(self, y: Array) -> None:
        super()._start(y)
        require_number("tol", self.tol, 0)
        require_number("max_iter", self.max_iter or 1, 1, whole=True)
        self.n_iter_ = 1

    def _strengths(self, targets: int) -> Array:
        alphas = np.ravel(self.alpha).tolist()
        for alpha in alphas:
            require_number("alpha", alpha, 0)
        if len(alphas) not in (1, targets):
            raise OptionError(f"alpha has {len(alphas)} values, but there are {targets} targets.")
        return np.full(targets, alphas, float)

    def _is_wide(self, rows: Rows) -> bool:
        return is_wide(rows.dense[0] if rows.dense else rows.sparse)

    def _fit_wide(self, rows: Rows) -> None:
        strengths = self._strengths(rows.targets.shape[1])
        if not strengths.any() and len(rows) < rows.width:
            self._fit_least_norm(rows)
            return
        data = CentredRows(
            rows.dense[0] if rows.dense else rows.sparse, rows.weights, bool(self.fit_intercept)
        )
        coef, means = np.empty((rows.width, len(strengths))), np.empty(len(strengths))
        for place, strength in enumerate(strengths):
            target, means[place] = data.centred_target(rows.targets[:, place])
            direct = dual_solution(data, target, strength)
            if direct is None:
                limit = self.max_iter or 20_000
                direct, self.n_iter_ = conjugate_gradients(data, target, strength, self.tol, limit)
                if self.n_iter_ >= limit:
                    inputs.warn(
                        f"Ridge stopped short after {limit:,} steps. Raise max_iter or alpha.",
                        ConvergenceWarning,
                    )
            coef[:, place] = direct
        self._set_coefficients(coef, means - data.x_mean @ coef, not self._target_shape)
