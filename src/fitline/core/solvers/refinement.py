"""Summarise and solve, and refine to higher precision while the answer is in doubt."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from fitline.core.arrays import slices
from fitline.core.solvers.cholesky import careful_inverse_cholesky
from fitline.core.solvers.least_squares import Attempt, Goal, root_errors, solve, try_solve
from fitline.core.solvers.solution import Solution
from fitline.core.summary import double_double
from fitline.core.summary.centring import choose_centring
from fitline.core.summary.double_double import DoubleDouble
from fitline.core.summary.rows import Rows
from fitline.core.summary.summarise import summarise
from fitline.core.summary.summary import Centring, Summary

_SMALL_CELLS = 20_000  # up to here the exact sums cost no more than choosing a pilot
_MOST_PASSES = 5


def is_small(rows: int, columns: int) -> bool:
    return rows * (columns + 2) <= _SMALL_CELLS


class RowPasses(Protocol):
    """Rows that can be read again."""

    def summary(self, centring: Centring, exact: bool) -> Summary: ...

    def total(self, work: Callable[[Rows], DoubleDouble]) -> DoubleDouble:
        """The sum of `work` over the rows, whose products are formed in double-double."""


@dataclass(frozen=True)
class ArrayPasses:
    rows: Rows

    def summary(self, centring: Centring, exact: bool) -> Summary:
        return self.rows.total(lambda part: summarise(part, centring, exact=exact))

    def total(self, work: Callable[[Rows], DoubleDouble]) -> DoubleDouble:
        return self.rows.total(work)


def refine(summary: Summary, passes: RowPasses, goal: Goal) -> tuple[Summary, Attempt]:
    """Solve, and while the answer is in doubt summarise the rows again.

    Each new pass takes the last answer as its pilot, which makes it a step of iterative
    refinement.
    """
    for count in range(1, _MOST_PASSES + 1):
        attempt = try_solve(summary, goal, insist=count == _MOST_PASSES)
        if attempt is None:
            summary = passes.summary(summary.centring.without_pilot(), True)
            continue
        if summary.exact and not goal.ridge and attempt.root_error > _root_tolerance(goal):
            return summary, _orthogonalised(attempt, passes)
        # Exact sums are held to the last digit, since one more pass is all that it can cost.
        tolerance = goal.tolerance * (1e-5 if summary.exact else 1.0)
        if attempt.within(tolerance, goal.statistics) or count == _MOST_PASSES:
            break
        hopeful = count == 1 and attempt.error_if_repeated < tolerance / 2
        needs_exact = goal.statistics and attempt.solution.needs_extended_precision
        exact = summary.exact or not hopeful or needs_exact
        summary = passes.summary(attempt.solution.centring(), exact)
    assert attempt is not None
    return summary, attempt


def _root_tolerance(goal: Goal) -> float:
    """A rough root is enough to refine coefficients, but standard errors are made of it."""
    return goal.tolerance / 1000 if goal.statistics else 1e-6


def _orthogonalised(attempt: Attempt, passes: RowPasses, old: Summary | None = None) -> Attempt:
    """Sum the rows again in the basis of the rough root, where they are nearly orthonormal.

    Sums of products lose the square of the condition number, which can be too much even for
    double-double precision. A second factorisation loses only its first power (CholeskyQR2).
    `old` stands for rows that `passes` cannot read.
    """
    solution, rank = attempt.solution, attempt.solution.rank

    def products(rows: Rows) -> DoubleDouble:
        total = DoubleDouble.zeros(*(rank + 2 * rows.targets.shape[1],) * 2)
        for span in slices(len(rows), 2048):
            part = rows[span]
            basis = part.times_exactly(solution.shift, solution.inverse_cholesky)
            residuals = part.targets - part.times_exactly(solution.shift, solution.coef)
            block = double_double.stacked([basis.T, residuals.T, DoubleDouble.of(part.targets.T)])
            if part.weights is not None:
                block = block * DoubleDouble.of(part.weights).sqrt()
            total = total + double_double.gram(block)
        return total

    gram = passes.total(products)
    if old is not None:
        gram = gram + old.seen_from(solution.centring()).in_basis(_into_basis(solution))
    own, nothing = np.arange(rank, rank + len(solution.rss)), np.zeros(rank)
    correction = careful_inverse_cholesky(gram[:rank, :rank], nothing, nothing)
    along = correction.T @ gram[:rank, rank:]
    step, effects = along[:, : len(own)], along.hi[:, len(own) :]
    root = solution.inverse_cholesky @ correction
    rss = np.maximum((gram[own, own] - (step.T @ step)[own - rank, own - rank]).hi, 0.0)
    better = replace(
        solution,
        coef=solution.coef + root @ step,
        inverse_cholesky=root,
        rss=rss,
        needs_extended_precision=True,
    )
    return Attempt(better, 0.0, 0.0, 0.0, lambda: effects)


def _into_basis(solution: Solution) -> DoubleDouble:
    """What turns the solution's own centred columns into its basis, residuals and targets."""
    size, rank, targets = len(solution.inverse_cholesky), solution.rank, len(solution.rss)
    change = DoubleDouble.zeros(size + targets, rank + 2 * targets)
    change[:size, :rank] = solution.inverse_cholesky
    change[:size, rank:] = np.hstack((-solution.coef.lo, solution.coef.hi))
    change[size:, rank:] = np.tile(np.eye(targets), 2)
    return change


def extend(old: Summary, new: Summary, passes: RowPasses, goal: Goal) -> tuple[Summary, Attempt]:
    """Solve for old and new rows together. `passes` reads the new ones; the old are gone.

    One huge new value leaves a huge residual in the old centring, whose square would swamp the
    others. Then both parts are moved to the centring of the answer, and added again.
    """
    summary = old.extended(new)
    attempt = solve(summary, goal)
    for _ in range(_MOST_PASSES):
        if attempt.root_error > _root_tolerance(goal):
            # What is left is the error of the old sums, seen from the new basis.
            left = float(root_errors(old.sum_error, attempt.solution.inverse_cholesky.hi).max())
            return summary, replace(_orthogonalised(attempt, passes, old), root_error=left)
        if attempt.within(goal.tolerance / 10, goal.statistics):
            break
        centring = attempt.solution.centring()
        summary = old.seen_from(centring).extended(passes.summary(centring, True))
        attempt = solve(summary, goal)
    return summary, attempt


def summary_of(rows: Rows, intercept: bool, centring: Centring | None = None) -> Summary:
    """One pass over the rows, exact if they are few."""
    exact = is_small(len(rows), rows.width)
    centring = centring or rows.on_some(lambda some: choose_centring(some, intercept, exact=exact))
    return ArrayPasses(rows).summary(centring, exact)


def fit_rows(rows: Rows, goal: Goal) -> tuple[Summary, Attempt]:
    return refine(summary_of(rows, goal.intercept), ArrayPasses(rows), goal)
