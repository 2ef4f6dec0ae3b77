"""What `LinearRegression` and `Ridge` share: a direct solution that `partial_fit` can extend."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np

from fitline.core.arrays import Array
from fitline.core.runtime.threads import blas_for
from fitline.core.solvers.aliasing import least_norm
from fitline.core.solvers.lasso.gram import gram_path
from fitline.core.solvers.least_squares import PROMISED_ERROR, Attempt, Goal, solve
from fitline.core.solvers.minimum_norm import minimum_norm, shortest_of_summary
from fitline.core.solvers.penalty import Penalty
from fitline.core.solvers.quadratic import Quadratic
from fitline.core.solvers.recursive import RecursiveFit
from fitline.core.solvers.refinement import fit_rows
from fitline.core.summary.limits import MAX_COLUMNS, require_width
from fitline.core.summary.online import faded_weights
from fitline.core.summary.rows import Rows
from fitline.core.summary.summary import Summary
from fitline.errors import DataError, FitlineWarning, OptionError
from fitline.estimators import inputs
from fitline.estimators.alerts import warn, warn_of_aliased, warn_of_least_norm
from fitline.estimators.inputs import all_or_nothing
from fitline.estimators.linear_base import LinearRegressor
from fitline.estimators.online import OnlineMixin
from fitline.passes.dask.arrays import is_dask


class DirectRegressor(OnlineMixin, LinearRegressor):
    _solved = ("coef_", "intercept_", "rank_")
    fit_intercept: bool
    positive: bool
    forgetting: float
    _recursive: RecursiveFit | None = None  # while each small batch is followed by a prediction

    def _strengths(self, targets: int) -> Array:
        """The ridge penalty of each target."""
        raise NotImplementedError

    def _is_wide(self, rows: Rows) -> bool:
        raise NotImplementedError

    def _start(self, y: Array) -> None:
        self._stream = self._new_stream(self.fit_intercept, self.forgetting)
        self._target_shape, self._recursive = y.shape[1:], None
        self._strengths(y.shape[1] if y.ndim > 1 else 1)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is dense or sparse, rows x columns; y is (rows,) or (rows, targets)."""
        with all_or_nothing(self):
            X, y, weights = self._training_data(X, y, sample_weight)
            self._start(y)
            given = inputs.rows_of(X, y, weights)
            if is_dask(X) and self.forgetting != 1:
                raise OptionError("forgetting needs the rows in memory, not a Dask array.")
            rows = faded_weights(given, self.forgetting)
            if not is_dask(X) and self._is_wide(rows) and not self.positive:
                with blas_for(len(rows) ** 2 * rows.width):
                    inputs.require_finite(self, X, y)
                    self._fit_wide(rows)
                if len(rows) <= rows.width <= MAX_COLUMNS:
                    self._stream = self._stream.holding(given)
                else:
                    del self._stream
                return self
            require_width(rows.width)
            strengths = self._strengths(rows.targets.shape[1])
            with inputs.naming_bad_values(self, X, y):
                summary, attempt = fit_rows(rows, self._goal(strengths.min()))
            self._stream = replace(self._stream, summary=summary)
            self._adopt(summary, {strengths.min(): attempt})
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from more rows. The result is that of one fit on all the rows so far."""
        with all_or_nothing(self):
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
            recursive = self._recursive if "rank_" in vars(self) else None
            self._extend(X, y, weights)
            self._recursive = None
            if recursive is not None:
                with np.errstate(all="ignore"):
                    self._recursive = recursive.extended(Rows.of(X, y, weights), self.forgetting)
        return self

    def _goal(self, strength: float) -> Goal:
        return Goal(bool(self.fit_intercept), statistics=False, ridge=float(strength))

    def _solve_stream(self) -> None:
        stream, recursive = self._stream, self._recursive
        strengths = set(self._strengths(math.prod(self._target_shape)).tolist())
        goal = self._goal(min(strengths))
        is_plain = len(strengths) == 1 and not self.positive
        if is_plain and recursive is not None and recursive.goal == goal:
            coef, self.rank_ = recursive.coefficients(), self.n_features_in_
            self._set_coefficients(coef[1:], coef[0], not self._target_shape)
            return
        self._recursive = None
        wide = stream.summary is None and stream.waiting_rows < self.n_features_in_
        if wide and not self.positive:
            self._fit_wide(stream.waiting_as_rows())
            return
        summary = self._settled_summary()
        attempt = self._attempt(summary, goal.ridge, {})
        self._adopt(summary, {goal.ridge: attempt})
        if is_plain:
            self._recursive = RecursiveFit.after(summary, goal, attempt)

    def _adopt(self, summary: Summary, known: dict[float, Attempt]) -> None:
        strengths = self._strengths(len(summary.centring.shift) - summary.width)
        if self.positive:
            solution = self._attempt(summary, strengths.min(), known).solution
            self.rank_ = solution.rank - bool(self.fit_intercept)
            coef = self._nonnegative(summary, strengths)
            self._set_coefficients(coef[1:], coef[0], not self._target_shape)
            return
        coef = np.empty((1 + summary.width, len(strengths)))
        for strength in sorted(set(strengths.tolist()), reverse=True):
            attempt = self._attempt(summary, strength, known)
            solution, own = attempt.solution, strengths == strength
            self.rank_ = solution.rank - bool(self.fit_intercept)
            solved = solution.unshifted(solution.coef).hi
            if self.rank_ < summary.width and not strength:
                if summary.count < summary.width:
                    solved = shortest_of_summary(summary, attempt, np.arange(summary.width))
                    warn_of_least_norm(self, "Ridge or Lasso")
                else:
                    solved = least_norm(solved, summary, solution)
                    warn_of_aliased(self, solution.kept)
            coef[:, own] = solved[:, own]
        self._set_coefficients(coef[1:], coef[0], not self._target_shape)

    def _attempt(self, summary: Summary, strength: float, known: dict[float, Attempt]) -> Attempt:
        if strength in known:
            return known[strength]
        attempt = solve(summary, self._goal(strength))
        if attempt.error > 100 * PROMISED_ERROR:
            warn(
                f"The coefficients may be off by a relative {attempt.error:.0e}, because earlier "
                "rows cannot be summed again. One fit on all the rows gives ten digits.",
                FitlineWarning,
            )
        return attempt

    def _nonnegative(self, summary: Summary, strengths: Array) -> Array:
        columns = []
        losses, tolerance = Quadratic.each_of(summary, self.fit_intercept), 1e-12
        for loss, strength in zip(losses, strengths, strict=True):
            penalty = Penalty(0.0, strength / loss.weight, positive=True)
            path = gram_path(loss, [penalty], tolerance, 1000)
            optimality = float(path.optimality[0])
            self._warn_unless_optimal(optimality, tolerance, "the columns are nearly dependent")
            columns.append(np.append(loss.intercepts(path.coef), path.coef))
        return np.column_stack(columns)

    def _fit_wide(self, rows: Rows) -> None:
        """With no penalty, the solution of least norm."""
        if rows.sparse is not None and len(rows) * rows.width > 10**8:
            require_width(rows.width)
        coef, intercept, self.rank_ = minimum_norm(rows, bool(self.fit_intercept))
        self._set_coefficients(coef, intercept, not self._target_shape)
        warn_of_least_norm(self, "Ridge or Lasso")
