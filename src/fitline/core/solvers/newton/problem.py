"""Rows made ready for Newton's method, and the choice of how to take its steps."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from fitline.core.arrays import Array, Sparse, spread_sample
from fitline.core.runtime.threads import blas_for, single_threaded_blas
from fitline.core.solvers.aliasing import least_norm
from fitline.core.solvers.cholesky import inverse_cholesky
from fitline.core.solvers.least_squares import Goal
from fitline.core.solvers.newton.blocks import Block
from fitline.core.solvers.newton.losses import Curvature, Loss
from fitline.core.solvers.newton.minimise import (
    Outcome,
    Result,
    Stepper,
    Stopping,
    damped_newton,
    quasi_newton,
    require_sizes,
)
from fitline.core.solvers.newton.objective import Objective
from fitline.core.solvers.newton.steps import newton_step, proximal_step, truncated_step
from fitline.core.solvers.penalty import Penalty
from fitline.core.solvers.refinement import fit_rows
from fitline.core.solvers.solution import Solution
from fitline.core.summary.centred_rows import minus_columns
from fitline.core.summary.double_double import DoubleDouble
from fitline.core.summary.limits import require_width
from fitline.core.summary.rows import Rows
from fitline.core.summary.summary import Summary

# The most parameters that get a Hessian. With an L1 penalty, a working set takes over sooner.
_DENSE_PARAMETERS, _SPARSE_PARAMETERS, _LASSO_PARAMETERS = 2500, 1000, 200
_SMALL_CELLS = 200_000  # up to here a sparse matrix is quicker made dense
_SAMPLE_ROWS_PER_COLUMN, _LEAST_SAMPLE = 400, 16_000


class Start(NamedTuple):
    coef: Array
    intercepts: Array


class Fit(NamedTuple):
    """`coef` is predictors x columns. `kept` masks the columns that are not aliased."""

    coef: Array
    intercepts: Array
    steps: int
    outcome: Outcome
    kept: Array


class Problem:
    """A loss on some rows, local or remote, to be minimised under one penalty or several."""

    def __init__(self, rows: Rows, loss: Loss, intercept: bool) -> None:
        self.loss, self.intercept = loss, intercept
        self.is_local = isinstance(rows, Rows)
        if rows.sparse is not None and len(rows) * rows.width <= _SMALL_CELLS:
            rows = Rows.of(rows.sparse.toarray(), rows.targets, rows.weights)
        # Predictors of columns far from zero would cancel. Dense blocks are shifted as they pass.
        self.shift = rows.on_some(_medians) if intercept else np.zeros(rows.width)
        if rows.sparse is not None:
            rows = Rows.of(minus_columns(rows.sparse, self.shift), rows.targets, rows.weights)
        self.rows = rows
        self.totals = rows.total(partial(_totals, loss))

    @property
    def weight(self) -> float:
        return float(self.totals[0])

    def solve(
        self, penalty: Penalty, tolerance: float, most_steps: int, start: Start | None = None
    ) -> Fit:
        """Minimise the weighted sum of the losses plus the penalty."""
        stopping = Stopping(tolerance, most_steps, self.weight)
        n, p = len(self.rows), self.rows.width
        is_dense = self.is_local and self.rows.sparse is None
        if is_dense and penalty.l2 and not penalty.l1 and n < min(p / 2, _DENSE_PARAMETERS):
            return self._solve_in_row_space(penalty, stopping, start)
        if penalty.l1 or penalty.l2 or self._least_squares is None:
            return self._solve_directly(penalty, np.ones(p, bool), stopping, start)
        summary, solution, is_ill_conditioned = self._least_squares
        if is_ill_conditioned and is_dense:
            fit = self._solve_whitened(solution, stopping)
        else:
            kept = np.isin(np.arange(p), solution.columns)
            fit = self._solve_directly(penalty, kept, stopping, start)
        return self._with_least_norm(fit, summary, solution)

    def _with_least_norm(self, fit: Fit, summary: Summary, solution: Solution) -> Fit:
        theta = least_norm(np.vstack((fit.intercepts, fit.coef.T)), summary, solution)
        coef, intercepts = theta[1:].T.copy(), theta[0]
        if self.rows.sparse is not None:  # the summary is of the shifted columns
            intercepts = intercepts + (fit.coef - coef) @ self.shift
        return fit._replace(coef=coef, intercepts=intercepts)

    def _solve_directly(
        self, penalty: Penalty, kept: Array, stopping: Stopping, start: Start | None
    ) -> Fit:
        objective = Objective(self.rows, self.shift, self.loss, penalty, self._free(penalty, kept))
        # The blocks run on our own threads, with which those of BLAS would compete.
        is_small = len(self.rows) * objective.free.size < 5000
        with np.errstate(all="ignore"), nullcontext() if is_small else single_threaded_blas():
            result = self._minimise(objective, self._start(objective, start), stopping)
        theta = objective.centred(result.theta)
        intercepts = theta[:, 0] - theta[:, 1:] @ self.shift
        if len(theta) > 1:
            intercepts -= intercepts.mean()
        return Fit(theta[:, 1:].copy(), intercepts, result.steps, result.outcome, kept)

    def _free(self, penalty: Penalty, kept: Array) -> Array:
        """Only differences between classes are determined, so the largest class is held still."""
        free = np.tile(np.append(self.intercept, kept), (self.loss.predictors, 1))
        if len(free) > 1:
            free[self.totals[1:].argmax(), : 1 if penalty.l1 else None] = False
        return free

    def _start(self, objective: Objective, earlier: Start | None) -> Array:
        """The fit with no columns, or an earlier one if that is better."""
        theta = np.zeros(objective.free.shape)
        if self.intercept:
            theta[:, 0] = self.loss.intercepts(self.totals)
        if earlier is None:
            return theta
        warm = np.column_stack((earlier.intercepts + earlier.coef @ self.shift, earlier.coef))
        return _better(objective, warm * objective.free.any(axis=0), theta)

    def _holds_hessian(self, parameters: int, is_lasso: bool) -> bool:
        if not self.is_local:  # each pass is dear, so it brings back all that it can
            require_width(parameters)
            return True
        if is_lasso:
            return parameters <= _LASSO_PARAMETERS
        return parameters <= (_DENSE_PARAMETERS if self.rows.dense else _SPARSE_PARAMETERS)

    def _minimise(self, objective: Objective, theta: Array, stopping: Stopping) -> Result:
        if not objective.free.any():
            return Result(theta, 1, Outcome.CONVERGED)
        is_lasso = bool(objective.penalty.l1)
        with_hessian = self._holds_hessian(theta.size, is_lasso)
        stepper: Stepper = newton_step if with_hessian else truncated_step
        stepper = proximal_step if is_lasso else stepper
        start, steps = theta, 0
        if with_hessian and self._sample is not None:
            rows, inflation = self._sample
            sample = replace(objective, rows=rows)
            # Beyond the sample's own errors, which are sqrt(inflation), accuracy is wasted.
            rough = Stopping(3.0, 15, self.weight)
            theta = damped_newton(sample, theta, stepper, True, rough).theta
            if not is_lasso:
                theta, steps, outcome = quasi_newton(objective, theta, sample, inflation, stopping)
                if outcome is Outcome.CONVERGED:
                    return Result(theta, steps, outcome)
            theta = _better(objective, theta, start)
        result = damped_newton(objective, theta, stepper, with_hessian, stopping)
        return result._replace(steps=steps + result.steps)

    @cached_property
    def _sample(self) -> tuple[Rows, float] | None:
        """Rows weighted to stand for all, and the most that a weight was raised; if it pays."""
        size = max(_SAMPLE_ROWS_PER_COLUMN * (1 + self.rows.width), _LEAST_SAMPLE)
        if not self.is_local or len(self.rows) < 3 * size:
            return None
        index, raised = _stratified(self.rows.targets[:, 0], self.loss.classes, size)
        sample = self.rows[index]
        weights = raised if sample.weights is None else raised * sample.weights
        return sample.with_targets(sample.targets, weights), float(raised.max())

    @cached_property
    def _least_squares(self) -> tuple[Summary, Solution, bool] | None:
        """Unless the columns are plainly independent, their factorisation in higher precision.

        With it comes whether those that it keeps are too nearly dependent for a float64 Hessian.
        """
        p = self.rows.width
        if not self._holds_hessian(1 + p, False):
            return None
        rows = self.rows if self._sample is None else self._sample[0]
        chosen = np.append(self.intercept, np.ones(p, bool))[None]
        objective = Objective(rows, self.shift, self.loss, Penalty(), chosen)
        (gram,) = objective.total(partial(_gram, chosen))
        root = inverse_cholesky(gram) if np.isfinite(gram).all() else None
        if root is not None and _is_well_conditioned(root, gram.diagonal()):
            return None
        summary, attempt = fit_rows(self.rows, Goal(intercept=self.intercept))
        solution = attempt.solution
        root = solution.inverse_cholesky.hi[1:]
        return summary, solution, not _is_well_conditioned(root, gram.diagonal()[-p:])

    def _solve_whitened(self, solution: Solution, stopping: Stopping) -> Fit:
        """In orthonormal columns, made in double-double precision. This copies the rows."""
        basis = solution.inverse_cholesky[:, int(self.intercept) :]
        x = replace(solution, needs_extended_precision=True).apply(self.rows, basis)
        whitened = Problem(
            Rows.of(x, self.rows.targets, self.rows.weights), self.loss, self.intercept
        )
        fit = whitened._solve_directly(Penalty(), np.ones(x.shape[1], bool), stopping, None)
        theta = solution.unshifted(basis @ DoubleDouble.of(fit.coef.T)).hi.T
        kept = np.isin(np.arange(self.rows.width), solution.columns)
        return Fit(theta[:, 1:].copy(), fit.intercepts + theta[:, 0], fit.steps, fit.outcome, kept)

    def _solve_in_row_space(self, penalty: Penalty, stopping: Stopping, start: Start | None) -> Fit:
        """Under an L2 penalty the coefficients lie in the span of the rows, which is smaller."""
        basis, reduced = self._row_space
        if start is not None:
            start = Start(start.coef @ basis, start.intercepts + start.coef @ self.shift)
        fit = reduced.solve(penalty, stopping.tolerance, stopping.most_steps, start)
        coef = fit.coef @ basis.T
        intercepts = fit.intercepts - coef @ self.shift
        return Fit(coef, intercepts, fit.steps, fit.outcome, np.ones(len(basis), bool))

    @cached_property
    def _row_space(self) -> tuple[Array, Problem]:
        """An orthonormal basis, and the problem in its coordinates.

        With the longest columns first and pivoting, Householder's QR is accurate for each column
        of x whatever its unit (Cox and Higham 1998).
        """
        x = self.rows.given - self.shift
        sizes = np.abs(x).max(axis=0)
        require_sizes(sizes)
        order = np.argsort(-sizes)
        with blas_for(len(x) * x.size):
            q, r, pivots = linalg.qr(x[:, order].T, mode="economic", pivoting=True)
        rows = Rows.of(r.T[np.argsort(pivots)], self.rows.targets, self.rows.weights)
        return q[np.argsort(order)], Problem(rows, self.loss, self.intercept)


def _better(objective: Objective, theta: Array, fallback: Array) -> Array:
    is_lower = objective.at(theta, False).value < objective.at(fallback, False).value
    return theta if is_lower else fallback


def _is_well_conditioned(root: Array, squares: Array) -> bool:
    """By the variance inflation factors, given the inverse Cholesky factor of the Gram matrix."""
    return bool(np.square(root * np.sqrt(squares)[:, None]).sum(axis=1).max() < 1e9)


def _totals(loss: Loss, rows: Rows) -> Array:
    return loss.totals(rows.targets[:, 0], rows.weights)


def _gram(chosen: Array, block: Block) -> list[Array]:
    return [block.hessian(Curvature(block.weighted(np.ones((1, len(block.y))))), chosen)]


def _medians(rows: Rows) -> Array:
    """Of a few rows that count. Unlike means they ignore outliers, and leave constants at zero."""
    if rows.weights is None or not rows.weights.any():
        index = spread_sample(len(rows), 63)
    else:
        counting = np.flatnonzero(rows.weights)
        index = counting[spread_sample(len(counting), 63)]
    x: Array | Sparse = rows.given[index]
    medians, filled = np.zeros(rows.width), np.arange(rows.width)
    if not isinstance(x, np.ndarray):  # a shift would fill in a column that is often zero
        filled = np.flatnonzero(np.bincount(x.indices, minlength=rows.width) > 0.9 * len(index))
        x = x[:, filled].toarray()
    medians[filled] = np.sort(x, axis=0)[len(x) // 2]
    return np.where(np.isfinite(medians), medians, 0.0)


def _stratified(y: Array, classes: int, size: int) -> tuple[Array, Array]:
    """Positions of a sample with enough of each class, and how many rows each stands for."""
    index = spread_sample(len(y), size)
    raised = np.full(size, len(y) / size)
    for code in range(classes):
        others, enough = y[index] != code, size // (4 * classes)
        if len(index) - others.sum() < enough:
            members = np.flatnonzero(y == code)
            own = members[spread_sample(len(members), enough)]
            index = np.append(index[others], own)
            raised = np.append(raised[others], np.full(len(own), len(members) / max(len(own), 1)))
    return index, raised
