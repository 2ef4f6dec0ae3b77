"""Choose the degrees of polynomials. One factorisation scores every degree of a polynomial."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fitline.core.arrays import Array, slices
from fitline.core.least_squares import Goal, solve
from fitline.core.rows import Rows
from fitline.core.solution import Solution
from fitline.core.summary import Summary

CRITERIA = {"bic": "BIC", "aic": "AIC", "cv": "leave-one-out error"}
_MOST_ROUNDS = 5

# Sums `press` over the data, for a solution, its effects and the ranks to stop at.
PressPass = Callable[[Solution, Array, Array], Array]


@dataclass(frozen=True)
class Sweep:
    """The degrees that were tried for one polynomial, with their scores. Lower is better."""

    degrees: Array
    rss: Array
    scores: Array
    chosen: int


def log_likelihood(rss: Array | float, count: float, log_weight: float) -> Array:
    with np.errstate(divide="ignore"):
        return 0.5 * (log_weight - count * (np.log(2 * np.pi * np.asarray(rss) / count) + 1))


def rounding_rss(summary: Summary) -> float:
    """The RSS that the rounding of the target alone could leave. A fit at or below it is exact."""
    mean, squares = summary.of_targets().moments(centred=True)
    return float(1e-26 * squares[-1, -1] + 1e-30 * mean[-1] ** 2 * summary.weight)


def choose_degrees(
    summary: Summary,
    intercept: bool,
    columns: Array,
    column_degrees: Sequence[Array],
    criterion: str,
    press_pass: PressPass | None,
) -> list[Sweep]:
    """A sweep for each polynomial. `column_degrees[i]` gives each column's degree in polynomial i.

    With several polynomials, each is chosen in turn with the others held, until none changes.
    """
    roomy = 2 * len(columns) < summary.count
    current = [int(degrees.max(initial=1)) if roomy else 1 for degrees in column_degrees]
    floor = rounding_rss(summary)
    for _ in range(_MOST_ROUNDS):
        before, sweeps = list(current), []
        for which, own in enumerate(column_degrees):
            limits = [*current[:which], np.inf, *current[which + 1 :]]
            allowed = np.all(
                [d <= limit for d, limit in zip(column_degrees, limits, strict=True)], axis=0
            )
            order = np.flatnonzero(allowed)[np.argsort(own[allowed], kind="stable")]
            goal = Goal(intercept, columns[order])
            sweeps.append(_sweep(summary, goal, own[order], criterion, press_pass, floor))
            current[which] = sweeps[-1].chosen
        if current == before or len(current) == 1:
            break
    return sweeps


def _sweep(
    summary: Summary,
    goal: Goal,
    own: Array,
    criterion: str,
    press_pass: PressPass | None,
    floor: float,
) -> Sweep:
    assert goal.columns is not None
    attempt, n = solve(summary, goal), summary.count
    solution, effects = attempt.solution, attempt.effects()[:, 0]
    degree_at = np.zeros(1 + summary.width, int)
    degree_at[1 + goal.columns] = own
    kept_degrees = degree_at[solution.kept]
    degrees = np.union1d(kept_degrees[kept_degrees > 0], [1])
    ranks = np.searchsorted(kept_degrees, degrees, side="right")
    # Leaving out the last columns gives their squared effects back to the residuals.
    rss = solution.rss[0] + np.append(np.cumsum(effects[::-1] ** 2)[::-1], 0.0)[ranks]
    exact = (rss <= floor) & (ranks < n)
    # As the rank nears n the RSS falls to zero by chance, and every criterion follows it down.
    tried = exact | (degrees == 1) | ((ranks <= max(n / 2, 3)) & (ranks < n - 1))
    degrees, ranks, rss, exact = degrees[tried], ranks[tried], rss[tried], exact[tried]
    if criterion == "cv":
        assert press_pass is not None
        scores = press_pass(solution, effects, ranks) / summary.weight
    else:
        penalty = np.log(n) if criterion == "bic" else 2.0
        likelihood = log_likelihood(np.maximum(rss, floor), n, summary.log_weight)
        scores = penalty * (ranks + 1) - 2 * likelihood
    best = exact.argmax() if exact.any() else scores.argmin()
    return Sweep(degrees, rss, scores, int(degrees[best]))


def press(rows: Rows, solution: Solution, effects: Array, ranks: Array) -> Array:
    """The leave-one-out sum of squares of the fits on the first `ranks` kept columns."""
    total = np.zeros(len(ranks))
    leading = np.arange(solution.rank)[:, None] < ranks
    for span in slices(len(rows), 4096):
        part = rows[span]
        weights = np.ones(len(part)) if part.weights is None else part.weights
        basis = solution.apply(part, solution.root)
        residuals = solution.residuals(part) + (basis * effects) @ ~leading
        slack = 1 - weights[:, None] * (basis**2 @ leading)
        # A row that decides its own fit cannot be predicted without itself: it is left unscored
        # if that is so at every degree, and otherwise it rules the degree out.
        errors = residuals / np.maximum(slack, 1e-12)
        errors[slack < 1e-10] = np.inf
        errors[slack[:, 0] < 1e-10] = 0.0
        total += weights @ np.where(weights[:, None] > 0, errors, 0.0) ** 2
    return total
