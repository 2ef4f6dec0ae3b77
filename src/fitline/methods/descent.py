"""Gradient descent for a formula. It works from the summary."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitline.core.arrays import Array
from fitline.core.solvers.descent.plan import Plan, descend_summary
from fitline.core.solvers.penalty import Penalty
from fitline.errors import counted
from fitline.methods.least_squares import total_squares
from fitline.methods.method import Method
from fitline.methods.standardised import Standardised, Summed
from fitline.methods.state import Fit
from fitline.passes.progress import progress
from fitline.stats.fit_stats import fit_stats, least_squares_columns


@dataclass(frozen=True)
class DescentLog(Method):
    losses: Array

    def words(self, fit: Fit) -> str:
        return f"by gradient descent in {counted(len(self.losses), 'epoch')}"

    def details(self) -> dict[str, Any]:
        return {"losses": self.losses}


def fit_by_descent(fit: Fit) -> Fit:
    """The least-squares coefficients, found by gradient descent."""
    _, fit = descended(fit, Standardised(fit, None), Penalty())
    if fit.is_perfect:  # descent's own small error would pass for scatter
        return fit

    # Descent stops near the minimum, and the statistics are those of where it stopped.
    summary, solution, intercept = fit.summary, fit.solution, fit.design.spec.intercept
    rss = summary.rss_of(solution.centring())
    explained = total_squares(fit) - rss[0]
    columns = least_squares_columns(
        summary.count, solution.rank, intercept, rss[0], explained, summary.log_weight
    )
    return replace(fit, solution=replace(solution, rss=rss), stats=fit_stats(columns))


def descended(fit: Fit, columns: Standardised, penalty: Penalty) -> tuple[Array, Fit]:
    assert isinstance(columns.plain, Summed)
    with progress("Descending", "epochs") as advance:
        plan = Plan(fit.design.spec.intercept, penalty, tick=advance)
        descent, scaling = descend_summary(columns.plain.loss, plan)
    if not descent.converged:
        fit = fit.with_note(
            f"Gradient descent stopped short of the minimum after {len(descent.losses):,} epochs. "
            "Use solver='exact'."
        )
    coef = scaling.coefficients(descent.theta)[1]
    solution = columns.solution(columns.plain, coef)
    return coef, replace(fit, solution=solution, descent=DescentLog(np.array(descent.losses)))
