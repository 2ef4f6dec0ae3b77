"""Iteratively reweighted least squares: the one loop for every objective and penalty."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from fitline.core.arrays import Array
from fitline.core.solvers.least_squares import Goal, try_solve
from fitline.core.solvers.solution import Solution
from fitline.core.summary.double_double import DoubleDouble
from fitline.core.summary.summary import Summary
from fitline.methods.state import Fit
from fitline.passes.regression import Regression, ResidualBlock
from fitline.passes.summaries import Summariser

MOST_ITERATIONS = 300
_FLAT = 1e-4  # along a step of less `flatness`, the minimum may be at infinity


class Step(ABC):
    """Solves the least-squares problem of some working rows."""

    flatness = 1.0  # the mean working weight along the last step, as a share of the typical one

    @abstractmethod
    def __call__(self, working: Summariser, current: Solution) -> Solution: ...

    def cost(self, coef: Array) -> Array | float:
        """What it adds to the objective's `losses`, for each column of coefficients."""
        return 0.0


def reweighted(
    fit: Fit, regression: Regression, step: Step, slack: float = 1.0, most: int = MOST_ITERATIONS
) -> tuple[Fit, bool]:
    """The fit at the minimum, and whether it got there. `slack` multiplies the tolerance."""
    last = np.inf
    for _ in range(most):
        regression = replace(regression, solution=fit.solution)
        fit = replace(fit, objective=fit.objective.at(fit, regression))
        objective = fit.objective
        solution = step(regression.derived(objective.working_rows), fit.solution)
        move = solution.coef - fit.solution.coef
        movement = (_squares(fit.summary, move, solution) / fit.tally.used) ** 0.5

        tolerance = slack * objective.tolerance(fit)
        if movement <= tolerance or last <= movement <= 1000 * tolerance:  # rounding has the rest
            return replace(fit, solution=solution), True
        closing_in, last = movement < last / 10 < np.inf, movement  # as Newton's method does
        safe = objective.safe_movement(fit)
        if movement > safe and not (closing_in and safe):
            is_flat = step.flatness < _FLAT
            if is_flat and (rest := objective.without_runaways(fit, regression, move)):
                if not rest.solution.rank:
                    return rest, True
                fit, last = rest, np.inf
                continue
            length = _length(fit, regression, move, step)
            solution = replace(solution, coef=fit.solution.coef + move * length)
        fit = replace(fit, solution=solution)
    return fit, False


def _squares(summary: Summary, move: DoubleDouble, solution: Solution) -> float:
    """The weighted sum of the squared changes of the fitted values."""
    gram = summary.gram[: len(move), : len(move)]
    if solution.needs_extended_precision:
        return abs((move.T @ (gram @ move)).hi.item())
    return abs((move.hi.T @ gram.hi @ move.hi).item())


def _length(fit: Fit, regression: Regression, move: DoubleDouble, step: Step) -> float:
    """The share of a step to take: all of it if that lowers the loss, and else the best half."""
    objective, ends = fit.objective, DoubleDouble.zeros(len(move), 2)
    ends[:, :1], ends[:, 1:] = fit.solution.coef, move
    lengths = np.ones(1)
    while lengths[0] > 1e-30:
        mixtures = np.array([np.ones(1 + len(lengths)), [0.0, *lengths]])

        def losses(part: ResidualBlock, mixtures: Array = mixtures) -> Array:
            return objective.losses(part, part.solution.apply(part.rows, ends) @ mixtures)

        totals = regression.reduce(losses) + step.cost(ends.hi @ mixtures)
        now, later = totals[0], np.nan_to_num(totals[1:], nan=np.inf, posinf=np.inf)
        if later.min() <= now + 1e-12 * abs(now):
            return float(lengths[later.argmin()])
        lengths = lengths[-1] * 0.5 ** np.arange(1, 11)
    return 0.0


class DirectStep(Step):
    """The targets are residuals, so each step also corrects the rounding of the one before."""

    def __init__(self, fit: Fit) -> None:
        start, self.plain = fit.solution, fit.summary
        ill_conditioned = start.needs_extended_precision or bool(start.inverse_cholesky.lo.any())
        self.exact = fit.summary.exact and ill_conditioned
        self.typical_weight = fit.objective.typical_weight()
        self.intercept = fit.design.spec.intercept
        self.new_factor = fit.objective.reweights_information

    def started(self, fit: Fit) -> Fit:
        return fit

    def finished(self, fit: Fit) -> Fit:
        return fit

    def _change(self, working: Summariser, current: Solution) -> tuple[Summary, Solution]:
        goal = Goal(self.intercept, current.columns, tolerance=1e-8)
        summary = working.gram(current.shift, self.exact)
        attempt = try_solve(summary, goal)
        if attempt is None or attempt.root_error > 1e-9:  # the weights have made it ill-conditioned
            summary = summary if self.exact else working.gram(current.shift, True)
            summary, attempt = working.refine(summary, goal)
            self.exact = True
        return summary, attempt.solution

    def __call__(self, working: Summariser, current: Solution) -> Solution:
        summary, solved = self._change(working, current)
        plain = _squares(self.plain, solved.coef, solved) * self.typical_weight
        self.flatness = _squares(summary, solved.coef, solved) / plain if plain else 1.0
        moved = replace(current, coef=current.coef + solved.coef)
        if self.new_factor and solved.rank == current.rank:
            return replace(moved, inverse_cholesky=solved.inverse_cholesky)
        return moved
