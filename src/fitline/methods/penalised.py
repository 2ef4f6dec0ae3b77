"""Ridge, lasso and elastic net for a formula, with any objective."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitline.core.arrays import Array
from fitline.core.solvers.paths import Problem
from fitline.core.solvers.penalty import Penalty
from fitline.core.solvers.solution import Solution
from fitline.core.summary.double_double import DoubleDouble
from fitline.errors import DataError
from fitline.methods.descent import descended
from fitline.methods.least_squares import total_squares
from fitline.methods.method import Method
from fitline.methods.reweighting import Step, reweighted
from fitline.methods.standardised import Standardised, folds_in
from fitline.methods.state import Fit
from fitline.passes.dataset import Dataset
from fitline.passes.progress import progress
from fitline.passes.regression import Regression, ResidualBlock
from fitline.passes.summaries import Summariser
from fitline.stats.fit_stats import FitStats, ratio

_ALPHAS, _ITERATED_ALPHAS = 100, 40
_PATIENCE = 5  # alphas that bring no gain, after which an iterated path ends


@dataclass(frozen=True)
class PenaltyPath(Method):
    """`path` is columns x `alphas`, for the working `columns`. `zeroed` are solution rows."""

    alpha: float
    alphas: Array
    path: Array
    columns: Array
    zeroed: Array
    cv_errors: Array | None

    def words(self, fit: Fit) -> str:
        chosen = ", chosen by cross-validation" if fit.options.alpha is None else ""
        return f"{fit.options.penalty} on standardised columns, alpha {self.alpha:.4g}{chosen}"

    def handled(self) -> dict[str, str]:
        steadied, finite = " The penalty steadies the estimates.", " The penalty keeps them finite."
        return {"collinearity": steadied, "separation": finite}

    def details(self) -> dict[str, Any]:
        held_out = {} if self.cv_errors is None else {"cv_errors": self.cv_errors}
        return {"alphas": self.alphas, "path": self.path, **held_out, "alpha": self.alpha}

    def record(self) -> dict[str, Any]:
        return self.details() | {"path_columns": self.columns, "zeroed": self.zeroed}

    @staticmethod
    def restored(record: Mapping[str, Any]) -> PenaltyPath:
        columns = record["path_columns"]
        zeroed, errors = record.get("zeroed", columns[:0]), record.get("cv_errors")
        return PenaltyPath(
            record["alpha"], record["alphas"], record["path"], columns, zeroed, errors
        )


class _PenalisedStep(Step):
    """It remembers its last problem and the answer to it."""

    def __init__(self, columns: Standardised) -> None:
        self.columns, self.squares, self.alpha = columns, columns.plain, np.inf
        self.coef, self.optimal = np.zeros(len(columns.columns)), True

    def solve(self) -> Solution:
        if self.alpha < np.inf:
            coef, self.optimal = self.columns.path(self.squares, np.array([self.alpha]))
            self.coef = coef[:, 0]
        return self.columns.solution(self.squares, self.coef)

    def __call__(self, working: Summariser, current: Solution) -> Solution:
        self.squares, self.constant = self.columns.working(working, current), current.coef[0]
        solution = self.solve()
        solution.coef[0] = solution.coef[0] + self.constant
        return solution

    def cost(self, coef: Array) -> Array | float:
        if self.alpha == np.inf:
            return 0.0
        penalty = self.columns.penalty(self.squares, self.alpha)
        standardised = self.columns.lowered(coef)
        return 2 * self.squares.problem.weight * np.array(list(map(penalty.value, standardised.T)))

    def held_out_loss(self, fit: Fit, regression: Regression) -> float:
        """Each fold is left out of one step from the fit, which all but refits it."""
        columns, squares, objective = self.columns, self.squares, fit.objective
        penalties = [columns.penalty(squares, self.alpha)]
        design, count = fit.design, squares.fold_count
        lines = np.zeros((len(fit.solution.coef), count))
        for number, (problem, _, _) in squares.folds():
            coef = problem.path(penalties, 1e-8, 1000, self.coef).coef[:, 0]
            slopes = columns.lift @ coef
            height = self.constant.hi + problem.intercepts(coef) + fit.solution.shift @ slopes
            lines[:, number] = np.append(height, slopes)

        def losses(part: ResidualBlock) -> Array:
            by_fold = part.rows.times(part.solution.shift, lines)
            own = by_fold[np.arange(len(by_fold)), folds_in(design, count, part.block)]
            return objective.losses(part, own[:, None])

        total = regression.reduce(losses, width=count)[0]
        return float(np.nan_to_num(total, nan=np.inf, posinf=np.inf)) / fit.summary.weight


def fit_penalised(fit: Fit, dataset: Dataset | None, alpha: float | None) -> tuple[Fit, bool]:
    """The fit, and whether its objective converged. `alpha` is cross-validated if it is None."""
    columns, converged = Standardised(fit, dataset), True
    if not len(columns.columns):
        raise DataError("A penalty needs a predictor that varies.")
    step = _PenalisedStep(columns)

    if dataset is None or not fit.objective.iterates:
        alphas = columns.alphas(columns.plain, _ALPHAS)
        path = columns.path(columns.plain, alphas)[0]
        errors = columns.held_out_errors(columns.plain, alphas) if alpha is None else None
        step.alpha = _best(alphas, errors) if alpha is None else alpha
        fit = replace(fit, solution=step.solve())
    else:
        fit, regression = replace(fit, solution=step.solve()), fit.regression(dataset)
        if alpha is None:
            fit, alphas, path, errors = _down_the_path(fit, regression, step)
        step.alpha = _best(alphas, errors) if alpha is None else alpha
        fit, converged = reweighted(fit, regression, step)
        if alpha is not None:
            alphas, path, errors = np.array([alpha]), step.coef[:, None], None

    coef, penalty = step.coef, columns.penalty(step.squares, step.alpha)
    if fit.options.solver == "gd":
        coef, fit = descended(fit, columns, penalty)
    elif not step.optimal:
        fit = fit.with_note("The penalised fit stopped short of its minimum.")
    zeroed = 1 + columns.columns[(coef == 0) & (not fit.design.searched)]
    found = PenaltyPath(step.alpha, alphas, path, columns.columns, zeroed, errors)
    fit = replace(fit, penalty=found)
    return _with_statistics(fit, columns, step.squares.problem, coef, penalty), converged


def _best(alphas: Array, errors: Array | None) -> float:
    assert errors is not None
    return float(alphas[np.nan_to_num(errors, nan=np.inf).argmin()])


def _down_the_path(
    fit: Fit, regression: Regression, step: _PenalisedStep
) -> tuple[Fit, Array, Array, Array]:
    """From no slopes to ever weaker penalties, until the held-out loss has stopped falling."""
    best = fit = reweighted(fit, regression, step, slack=1e5)[0]
    alphas, path, errors = step.columns.alphas(step.squares, _ITERATED_ALPHAS), [], [np.inf]
    with progress("Cross-validation", "alphas") as advance:
        for alpha in alphas:
            step.alpha = alpha
            fit = reweighted(fit, regression, step, slack=1e5)[0]
            path.append(step.coef)
            errors.append(step.held_out_loss(fit, regression))
            best = fit if errors[-1] == min(errors) else best
            recent, earlier = min(errors[-_PATIENCE:]), min(errors[:-_PATIENCE], default=np.inf)
            if recent > earlier - 1e-6 * abs(errors[-1]):
                break
            advance(1)
    return best, alphas[: len(path)], np.column_stack(path), np.array(errors[1:])


def _with_statistics(
    fit: Fit, columns: Standardised, problem: Problem, coef: Array, penalty: Penalty
) -> Fit:
    n, intercept, support = fit.summary.count, fit.design.spec.intercept, np.flatnonzero(coef)
    if columns.rows is not None and columns.wide:
        rss = fit.regression(columns.rows.dataset).squared_residuals()
    else:
        rss = float(fit.summary.rss_of(fit.solution.centring())[0])
    solution = replace(
        fit.solution,
        inverse_cholesky=DoubleDouble.zeros(len(fit.solution.coef), 0),
        kept=np.append(np.zeros(int(intercept), int), 1 + columns.columns),
        rss=np.array([rss]),
    )

    values = problem.eigenvalues(support)
    df_resid = n - intercept - float((values / (values + penalty.l2 + 1e-12)).sum())  # effective
    unexplained = ratio(rss, total_squares(fit))
    divisor = df_resid if df_resid > 0.5 else np.nan
    sigma, adjusted = (rss / divisor) ** 0.5, 1 - unexplained * (n - intercept) / divisor
    rank = len(support) + intercept
    stats = FitStats(round(n), rank, df_resid, sigma, rss, 1 - unexplained, adjusted)
    return replace(fit, solution=solution, stats=stats, df=np.nan)
