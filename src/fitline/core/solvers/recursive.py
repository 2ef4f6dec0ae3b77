"""Recursive least squares for a few rows after an exact solution, by Potter's square-root update.

With R R' = inv(X'WX), a new row z of weight 1 has u = R'z and s = 1 + u'u. The coefficients move
by R u r / s for its residual r, and R becomes R - R u u' / (s + sqrt(s)).

Only the step from the exact solution is held in float64, so rounding is relative to that step,
which is some standard errors long. It gives up while its error is still below 1e-11 of those.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fitline.core.arrays import Array
from fitline.core.solvers.least_squares import PROMISED_ERROR, Attempt, Goal, largest_inflation
from fitline.core.solvers.solution import Solution
from fitline.core.summary.rows import Rows
from fitline.core.summary.summary import Summary

_MOST_INFLATION = 1e3
_MOST_ROWS, _MOST_AT_ONCE = 256, 8
_MOST_SIGMAS = 3e3  # in the terms of a residual, whose rounding must stay far below sigma
_MOST_LEVERAGE = 8.0  # of all the rows together, which bounds how far R can shrink: by exp(4)


class RecursiveFit(NamedTuple):
    """`exact` is the solution for `goal` before the last `added` rows, and `coef` that for [1, x].

    `root` and `step` are for the columns [1, x - shift].
    """

    goal: Goal
    exact: Solution
    coef: Array
    sigma: Array
    root: Array
    step: Array
    leverage: float = 0.0
    added: int = 0

    @staticmethod
    def after(summary: Summary, goal: Goal, attempt: Attempt) -> RecursiveFit | None:
        """None where float64 could not carry the solution on."""
        solution, root = attempt.solution, attempt.solution.inverse_cholesky.hi
        if solution.rank < summary.width + goal.intercept or summary.count < solution.rank + 3:
            return None
        lengths = summary.lengths if goal.intercept else np.append(0.0, summary.uncentred_norms())
        inflation = largest_inflation(root, lengths[: len(root)])
        if not (inflation <= _MOST_INFLATION and attempt.error < PROMISED_ERROR / 100):
            return None
        sigma, coef = np.sqrt(solution.rss / summary.count), solution.unshifted(solution.coef).hi
        return RecursiveFit(goal, solution, coef, sigma, root, np.zeros(coef.shape))

    def extended(self, rows: Rows, forgetting: float) -> RecursiveFit | None:
        """With more rows; None if they call for an exact solution."""
        added, fading = self.added + len(rows), math.sqrt(forgetting)
        if len(rows) > _MOST_AT_ONCE or added > _MOST_ROWS or (self.goal.ridge and fading < 1):
            return None
        root, step, leverage, exact = self.root, self.step, self.leverage, self.exact.coef
        shifted = np.ones((len(rows), len(root)))
        shifted[:, 1:] = rows.matrix() - self.exact.shift
        targets = rows.targets - exact.hi[0] - exact.lo[0]
        for i, (z, y) in enumerate(zip(shifted, targets, strict=True)):
            if rows.weights is not None:
                z, y = z * math.sqrt(rows.weights[i]), y * math.sqrt(rows.weights[i])
            root = root / fading
            u = z @ root
            s = 1 + float(u @ u)
            leverage += s - 1 - math.log(forgetting)
            size = np.abs(y) + np.abs(z[1:]) @ np.abs(exact.hi[1:])
            if not (leverage <= _MOST_LEVERAGE and (size < _MOST_SIGMAS * self.sigma).all()):
                return None
            direction, residual = (root @ u)[:, None], y - z[1:] @ exact.hi[1:] - z @ step
            step = step + direction * (residual / s)
            root = root - direction * (u / (s + math.sqrt(s)))
        return self._replace(root=root, step=step, leverage=leverage, added=added)

    def coefficients(self) -> Array:
        """Of [1, x], with a column for each target."""
        coef = self.coef + self.step
        coef[0] = self.coef[0] + (self.step[0] - self.exact.shift @ self.step[1:])
        return coef
