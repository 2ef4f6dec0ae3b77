"""Iteratively reweighted least squares: the one loop for every objective and penalty."""

from collections.abc import Callable
from dataclasses import replace

from fitline.core.solvers.least_squares import Goal, solve
from fitline.core.solvers.solution import Solution
from fitline.methods.state import Fit
from fitline.passes.regression import Regression
from fitline.passes.summaries import Summariser

MOST_ITERATIONS = 300

# From the working rows of a solution: the next one, and the mean square of the move of the fits.
Step = Callable[[Summariser, Solution], tuple[Solution, float]]


def reweighted(fit: Fit, regression: Regression, step: Step) -> tuple[Fit, bool]:
    """The fit at the minimum of its objective, and whether it got there."""
    for _ in range(MOST_ITERATIONS):
        regression = replace(regression, solution=fit.solution)
        objective = fit.objective.at(fit, regression)
        solution, movement = step(regression.derived(objective.working_rows), fit.solution)
        fit = replace(fit, objective=objective, solution=solution)
        if movement <= objective.tolerance(fit) ** 2:
            return fit, True
    return fit, False


def direct_step(fit: Fit) -> Step:
    """The targets are residuals, so each step also corrects the rounding of the one before."""
    start = fit.solution
    goal = Goal(fit.design.spec.intercept, start.columns)
    ill_conditioned = start.needs_extended_precision or bool(start.inverse_cholesky.lo.any())
    exact = fit.summary.exact and ill_conditioned

    def step(working: Summariser, current: Solution) -> tuple[Solution, float]:
        summary, size = working.gram(current.shift, exact), len(current.coef)
        move = solve(summary, goal).solution.coef
        squares = (move.T @ (summary.gram[:size, :size] @ move)).hi[0, 0]
        return replace(current, coef=current.coef + move), squares / fit.tally.used

    return step
