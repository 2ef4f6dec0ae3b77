"""Summarise and solve, and climb to higher precision while the answer is in doubt."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fitline.core.framing import choose_frame
from fitline.core.least_squares import Attempt, Goal, solve, try_solve
from fitline.core.rows import Rows
from fitline.core.summarise import summarise
from fitline.core.summary import Frame, Summary

_SMALL_CELLS = 20_000  # up to here the exact sums cost no more than choosing a pilot
_MOST_PASSES = 5


def is_small(rows: int, columns: int) -> bool:
    return rows * (columns + 2) <= _SMALL_CELLS


def climb(
    summary: Summary, again: Callable[[Frame, bool], Summary], goal: Goal
) -> tuple[Summary, Attempt]:
    """Solve, and while the answer is in doubt summarise the rows `again(frame, exact)`.

    Each new pass takes the last answer as its pilot, which makes it a step of iterative
    refinement.
    """
    for passes in range(1, _MOST_PASSES):
        attempt = try_solve(summary, goal)
        # Exact sums are held to the last digit, since one more pass is all that it can cost.
        tolerance = goal.tolerance * (1e-5 if summary.exact else 1.0)
        if attempt is not None and attempt.within(tolerance, goal.statistics):
            return summary, attempt
        if attempt is None:
            summary = again(Frame(summary.frame.shift, np.zeros_like(summary.frame.pilot)), True)
        else:
            hopeful = passes == 1 and attempt.error_if_repeated < tolerance / 2
            exact = summary.exact or not hopeful or (goal.statistics and attempt.solution.delicate)
            summary = again(attempt.solution.frame(), exact)
    return summary, solve(summary, goal)


def summary_of(rows: Rows, intercept: bool, frame: Frame | None = None) -> Summary:
    """One pass over the rows, exact if they are few."""
    exact = is_small(len(rows), rows.width)
    return resummarise(
        rows, frame or rows.on_some(lambda some: choose_frame(some, intercept, exact=exact)), exact
    )


def resummarise(rows: Rows, frame: Frame, exact: bool) -> Summary:
    return rows.total(lambda part: summarise(part, frame, exact=exact))


def fit_rows(rows: Rows, goal: Goal) -> tuple[Summary, Attempt]:
    return climb(summary_of(rows, goal.intercept), partial(resummarise, rows), goal)
