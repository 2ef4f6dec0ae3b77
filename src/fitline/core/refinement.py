"""Summarise and solve, and climb to higher precision while the answer is in doubt."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from fitline.core import twofold
from fitline.core.arrays import slices
from fitline.core.cholesky import careful_inverse_root
from fitline.core.framing import choose_frame
from fitline.core.least_squares import Attempt, Goal, root_errors, solve, try_solve
from fitline.core.rows import Rows
from fitline.core.solution import Solution
from fitline.core.summarise import summarise
from fitline.core.summary import Frame, Summary
from fitline.core.twofold import Twofold

_SMALL_CELLS = 20_000  # up to here the exact sums cost no more than choosing a pilot
_MOST_PASSES = 5


def is_small(rows: int, columns: int) -> bool:
    return rows * (columns + 2) <= _SMALL_CELLS


class RowPasses(Protocol):
    """Rows that can be read again."""

    def summary(self, frame: Frame, exact: bool) -> Summary: ...

    def total(self, work: Callable[[Rows], Twofold]) -> Twofold:
        """The sum of `work` over the rows, with their products formed in twofold precision."""


@dataclass(frozen=True)
class ArrayPasses:
    rows: Rows

    def summary(self, frame: Frame, exact: bool) -> Summary:
        return self.rows.total(lambda part: summarise(part, frame, exact=exact))

    def total(self, work: Callable[[Rows], Twofold]) -> Twofold:
        return self.rows.total(work)


def climb(summary: Summary, passes: RowPasses, goal: Goal) -> tuple[Summary, Attempt]:
    """Solve, and while the answer is in doubt summarise the rows again.

    Each new pass takes the last answer as its pilot, which makes it a step of iterative
    refinement.
    """
    for count in range(1, _MOST_PASSES + 1):
        attempt = try_solve(summary, goal, insist=count == _MOST_PASSES)
        if attempt is None:
            summary = passes.summary(summary.frame.without_pilot(), True)
            continue
        if summary.exact and not goal.ridge and attempt.root_error > _root_tolerance(goal):
            return summary, _orthogonalised(attempt, passes)
        # Exact sums are held to the last digit, since one more pass is all that it can cost.
        tolerance = goal.tolerance * (1e-5 if summary.exact else 1.0)
        if attempt.within(tolerance, goal.statistics) or count == _MOST_PASSES:
            break
        hopeful = count == 1 and attempt.error_if_repeated < tolerance / 2
        exact = summary.exact or not hopeful or (goal.statistics and attempt.solution.delicate)
        summary = passes.summary(attempt.solution.frame(), exact)
    assert attempt is not None
    return summary, attempt


def _root_tolerance(goal: Goal) -> float:
    """A rough root is enough to refine coefficients, but standard errors are made of it."""
    return goal.tolerance / 1000 if goal.statistics else 1e-6


def _orthogonalised(attempt: Attempt, passes: RowPasses, old: Summary | None = None) -> Attempt:
    """Sum the rows again in the basis of the rough root, where they are nearly orthonormal.

    Sums of products lose the square of the condition number, which can be too much even for
    twofold precision. A second factorisation loses only its first power (CholeskyQR2).
    `old` stands for rows that `passes` cannot read.
    """
    solution, rank = attempt.solution, attempt.solution.rank

    def products(rows: Rows) -> Twofold:
        total = Twofold.zeros(*(rank + 2 * rows.targets.shape[1],) * 2)
        for span in slices(len(rows), 2048):
            part = rows[span]
            basis = part.times_exactly(solution.shift, solution.root)
            residuals = part.targets - part.times_exactly(solution.shift, solution.coef)
            block = twofold.stacked([basis.T, residuals.T, Twofold.of(part.targets.T)])
            if part.weights is not None:
                block = block * Twofold.of(part.weights).sqrt()
            total = total + twofold.gram(block)
        return total

    gram = passes.total(products)
    if old is not None:
        gram = gram + old.seen_from(solution.frame()).in_basis(_into_basis(solution))
    own, nothing = np.arange(rank, rank + len(solution.rss)), np.zeros(rank)
    correction = careful_inverse_root(gram[:rank, :rank], nothing, nothing)
    along = correction.T @ gram[:rank, rank:]
    step, effects = along[:, : len(own)], along.hi[:, len(own) :]
    root = solution.root @ correction
    rss = np.maximum((gram[own, own] - (step.T @ step)[own - rank, own - rank]).hi, 0.0)
    better = replace(solution, coef=solution.coef + root @ step, root=root, rss=rss, delicate=True)
    return Attempt(better, 0.0, 0.0, 0.0, lambda: effects)


def _into_basis(solution: Solution) -> Twofold:
    """What turns the columns of the solution's own frame into its basis, residuals and targets."""
    size, rank, targets = len(solution.root), solution.rank, len(solution.rss)
    change = Twofold.zeros(size + targets, rank + 2 * targets)
    change[:size, :rank] = solution.root
    change[:size, rank:] = np.hstack((-solution.coef.lo, solution.coef.hi))
    change[size:, rank:] = np.tile(np.eye(targets), 2)
    return change


def extend(old: Summary, new: Summary, passes: RowPasses, goal: Goal) -> tuple[Summary, Attempt]:
    """Solve for old and new rows together. `passes` reads the new ones; the old are gone.

    One huge new value leaves a huge residual in the old frame, whose square would swamp the
    others. Then both parts are moved to the frame of the answer, and added again.
    """
    summary = old.extended(new)
    attempt = solve(summary, goal)
    for _ in range(_MOST_PASSES):
        if attempt.root_error > _root_tolerance(goal):
            # What is left is the error of the old sums, seen from the new basis.
            left = float(root_errors(old.noise, attempt.solution.root.hi).max())
            return summary, replace(_orthogonalised(attempt, passes, old), root_error=left)
        if attempt.within(goal.tolerance / 10, goal.statistics):
            break
        frame = attempt.solution.frame()
        summary = old.seen_from(frame).extended(passes.summary(frame, True))
        attempt = solve(summary, goal)
    return summary, attempt


def summary_of(rows: Rows, intercept: bool, frame: Frame | None = None) -> Summary:
    """One pass over the rows, exact if they are few."""
    exact = is_small(len(rows), rows.width)
    frame = frame or rows.on_some(lambda some: choose_frame(some, intercept, exact=exact))
    return ArrayPasses(rows).summary(frame, exact)


def fit_rows(rows: Rows, goal: Goal) -> tuple[Summary, Attempt]:
    return climb(summary_of(rows, goal.intercept), ArrayPasses(rows), goal)
