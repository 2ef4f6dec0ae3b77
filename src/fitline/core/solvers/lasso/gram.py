"""The elastic net from a Gram matrix: coordinate descent finds the signs, and a solve finishes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fitline.core.arrays import Array
from fitline.core.runtime.jit_budget import JitBudget
from fitline.core.solvers.lasso.sweeps import compiled, sweep_gram
from fitline.core.solvers.penalty import Penalty
from fitline.core.solvers.quadratic import Quadratic

_SIGN_CHANGES = 10
_CHEAP_SOLVE = 50  # columns, below which a solve costs less than asking whether it is needed
JIT_BUDGET = JitBudget(1_000_000)  # in multiplications


class Path(NamedTuple):
    """Coefficients, columns x penalties, with the rounds taken and the optimality reached.

    Optimality is the largest violation of the optimality conditions, with the columns and the
    target scaled to length 1. It is 0 at the minimum.
    """

    coef: Array
    rounds: Array
    optimality: Array

    @staticmethod
    def blank(columns: int, steps: int) -> "Path":
        return Path(np.zeros((columns, steps), order="F"), np.zeros(steps, int), np.zeros(steps))


def gram_path(
    loss: Quadratic,
    penalties: Sequence[Penalty],
    tolerance: float,
    most_rounds: int,
    start: Array | None = None,
) -> Path:
    """Each solution starts from the one before."""
    coef = np.zeros(len(loss.moment)) if start is None else start.copy()
    coef[loss.gram.diagonal() <= 0] = 0.0  # no sweep moves that of a constant column
    path = Path.blank(len(coef), len(penalties))
    JIT_BUDGET.covers(60_000)  # a program that fits again and again soon gets the compiled sweep
    for place, penalty in enumerate(penalties):
        path.rounds[place], path.optimality[place] = descend_gram(
            loss.gram, loss.moment, loss.square, coef, penalty, tolerance, most_rounds
        )
        path.coef[:, place] = coef
    return path


def descend_gram(
    gram: Array,
    moment: Array,
    square: float,
    coef: Array,
    penalty: Penalty,
    tolerance: float,
    most_rounds: int,
) -> tuple[int, float]:
    """Minimise in place."""
    sizes = np.sqrt(gram.diagonal() * square) + 1e-300
    negative_gradient, rounds = moment - gram @ coef, 0
    terms = float(penalty.l1), float(penalty.l2), penalty.positive
    sweeps = 3 + len(coef) // 20  # about the cost of one solve
    while True:
        rounds += 1
        sweep = sweep_gram if JIT_BUDGET.covers(sweeps * len(coef) ** 2) else compiled(sweep_gram)
        sweep(gram, negative_gradient, coef, *terms, sweeps)
        cheap = len(coef) < _CHEAP_SOLVE
        if cheap or (penalty.violations(coef, negative_gradient) > tolerance * sizes).any():
            _solve_on_support(gram, negative_gradient, coef, penalty)
        negative_gradient = moment - gram @ coef
        optimality = float((penalty.violations(coef, negative_gradient) / sizes).max(initial=0.0))
        if optimality <= tolerance or rounds >= most_rounds:
            return rounds, optimality


def _solve_on_support(gram: Array, negative_gradient: Array, coef: Array, penalty: Penalty) -> None:
    """With fixed signs the objective is quadratic: go to its minimum, or to the first zero."""
    support = np.flatnonzero(coef)
    values, block = coef[support], gram.take(support, 0).take(support, 1)
    slope = negative_gradient[support] - penalty.l2 * values - penalty.l1 * np.sign(values)
    block.flat[:: len(support) + 1] *= 1 + 1e-13  # so that dependent columns still factorise
    block.flat[:: len(support) + 1] += penalty.l2
    for _ in range(_SIGN_CHANGES if len(support) else 0):
        _, step, failed = lapack.dposv(block.T, slope)
        if failed:
            break
        crossing = np.flatnonzero(values * (values + step) < 0)
        if not len(crossing) or not (penalty.l1 or penalty.positive):
            values += step
            break
        first = crossing[np.argmin(-values[crossing] / step[crossing])]
        share = -values[first] / step[first]
        values += share * step
        slope *= 1 - share
        values[first] = slope[first] = block[first] = block[:, first] = 0.0
        block[first, first] = 1.0
    coef[support] = values
