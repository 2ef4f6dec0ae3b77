"""Iteratively reweighted least squares: the one loop for every objective and penalty."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fitline.core.solvers.least_squares import Goal, solve
from fitline.core.solvers.solution import Solution
from fitline.methods.state import Fit
from fitline.passes.regression import Regression
from fitline.passes.summaries import Summariser

MOST_ITERATIONS = 300

Step = Callable[[Summariser, Solution], Solution]  # from a solution's working rows to the next


def reweighted(
    fit: Fit, regression: Regression, step: Step, slack: float = 1.0
) -> tuple[Fit, bool]:
    """The fit at the minimum, and whether it got there. `slack` multiplies the tolerance."""
    for _ in range(MOST_ITERATIONS):
        regression = replace(regression, solution=fit.solution)
        objective = fit.objective.at(fit, regression)
        solution = step(regression.derived(objective.working_rows), fit.solution)
        movement = _movement(fit, solution)
        fit = replace(fit, objective=objective, solution=solution)
        if movement <= slack * objective.tolerance(fit):
            return fit, True
    return fit, False


def _movement(fit: Fit, to: Solution) -> float:
    """The root mean square change of the fitted values, under the user's weights."""
    move = to.coef - fit.solution.coef
    gram = fit.summary.gram[: len(move), : len(move)]
    if to.needs_extended_precision:
        squares = (move.T @ (gram @ move)).hi
    else:
        squares = move.hi.T @ gram.hi @ move.hi
    return float(np.sqrt(abs(squares.item()) / fit.tally.used))


def direct_step(fit: Fit) -> Step:
    """The targets are residuals, so each step also corrects the rounding of the one before."""
    start = fit.solution
    goal = Goal(fit.design.spec.intercept, start.columns)
    ill_conditioned = start.needs_extended_precision or bool(start.inverse_cholesky.lo.any())
    exact = fit.summary.exact and ill_conditioned

    def step(working: Summariser, current: Solution) -> Solution:
        move = solve(working.gram(current.shift, exact), goal).solution.coef
        return replace(current, coef=current.coef + move)

    return step
