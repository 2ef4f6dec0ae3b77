"""Ridge, lasso and elastic net for a formula, with any objective."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitline.core.arrays import Array
from fitline.core.solvers.paths import (
    Problem,
)
from fitline.core.solvers.penalty import Penalty
from fitline.core.solvers.solution import Solution
from fitline.core.summary.double_double import DoubleDouble
from fitline.errors import DataError
from fitline.methods.descent import descended
from fitline.methods.method import Method
from fitline.methods.reweighting import reweighted
from fitline.methods.standardised import Squares, Standardised, total_squares
from fitline.methods.state import Fit
from fitline.passes.dataset import Dataset
from fitline.passes.summaries import Summariser
from fitline.stats.fit_stats import FitStats, ratio

_MOST_CHOICES = 6  # of alpha, for an objective whose weights depend on it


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
        return {"collinearity": " The penalty steadies the estimates."}

    def details(self) -> dict[str, Any]:
        held_out = {} if self.cv_errors is None else {"cv_errors": self.cv_errors}
        return {"alphas": self.alphas, "path": self.path, **held_out, "alpha": self.alpha}

    def record(self) -> dict[str, Any]:
        return self.details() | {"path_columns": self.columns, "zeroed": self.zeroed}

    @staticmethod
    def restored(record: Mapping[str, Any]) -> PenaltyPath:
        alpha, alphas, path, columns = (
            record[k] for k in ("alpha", "alphas", "path", "path_columns")
        )
        zeroed = record.get("zeroed", columns[:0])
        return PenaltyPath(alpha, alphas, path, columns, zeroed, record.get("cv_errors"))


class _PenalisedStep:
    """A `reweighting.Step` that remembers its last problem and the answer to it."""

    def __init__(self, columns: Standardised, alpha: float, squares: Squares) -> None:
        self.columns, self.alpha = columns, alpha
        self._solve(squares)

    def _solve(self, squares: Squares) -> None:
        coef, self.optimal = self.columns.path(squares, np.array([self.alpha]))
        self.squares, self.coef = squares, coef[:, 0]

    def __call__(self, working: Summariser, current: Solution) -> tuple[Solution, float]:
        before = self.coef
        self._solve(self.columns.working(working, current))
        solution = self.columns.solution(self.squares, self.coef)
        rise = solution.coef.hi[0, 0]
        solution.coef[0] = solution.coef[0] + current.coef[0]
        mean_weight = self.squares.problem.weight / self.columns.fit.tally.used
        return solution, mean_weight * (rise**2 + float(np.square(self.coef - before).sum()))


def fit_penalised(fit: Fit, dataset: Dataset | None, alpha: float | None) -> tuple[Fit, bool]:
    """The fit, and whether its objective converged. `alpha` is cross-validated if it is None.

    An objective that iterates is cross-validated on its working rows, which stand for it to second
    order. Those depend on alpha, so the two are found in turn.
    """
    columns = Standardised(fit, dataset)
    if not len(columns.columns):
        raise DataError("A penalty needs a predictor that varies.")

    squares, errors, chosen, converged = columns.plain, None, alpha, True
    for turn in range(_MOST_CHOICES):
        alphas, earlier = columns.alphas(squares), chosen
        if alpha is None:
            errors = columns.held_out_errors(squares, alphas)
            chosen = float(alphas[np.nan_to_num(errors, nan=np.inf).argmin()])
        assert chosen is not None
        step = _PenalisedStep(columns, chosen, squares)
        if not turn:
            fit = replace(fit, solution=columns.solution(squares, step.coef))
        if not fit.objective.iterates:
            break
        assert dataset is not None
        fit, converged = reweighted(fit, fit.regression(dataset), step)
        squares = step.squares
        if alpha is not None or (earlier is not None and abs(np.log(chosen / earlier)) < 0.1):
            break

    coef, penalty = step.coef, columns.penalty(squares, step.alpha)
    if fit.options.solver == "gd":
        coef, fit = descended(fit, columns, penalty)
    elif not step.optimal:
        fit = fit.with_note("The penalised fit stopped short of its minimum.")
    zeroed = 1 + columns.columns[(coef == 0) & (not fit.design.searched)]
    path = columns.path(squares, alphas)[0]
    fit = replace(
        fit, penalty=PenaltyPath(step.alpha, alphas, path, columns.columns, zeroed, errors)
    )
    return _with_statistics(fit, columns, squares.problem, coef, penalty), converged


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
