"""Choose the degrees of polynomials. One factorisation scores every degree of a polynomial."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fitline.core.arrays import Array, slices
from fitline.core.solvers.least_squares import Attempt, Goal, root_errors, solve
from fitline.core.solvers.solution import Solution
from fitline.core.summary.rows import Rows
from fitline.core.summary.summary import Summary

CRITERIA = {"bic": "BIC", "aic": "AIC", "cv": "leave-one-out error"}
_MOST_ROUNDS = 5
# For a curve across a wide gap: its standard error against the response's standard deviation, and
# how far it may leave the response's range, as a share of that range.
_LARGEST_ERROR, _OVERSHOOT = 0.5, 0.1

# Sums `press` over the data, for a solution, its effects and the ranks to stop at.
PressPass = Callable[[Solution, Array, Array], Array]


@dataclass(frozen=True)
class DegreeSearch:
    """The degrees that were tried for one polynomial, with their scores. Lower is better.

    `cut_short` says that the data do not pin down the curves of the degrees above these.
    """

    degrees: Array
    rss: Array
    scores: Array
    chosen: int
    cut_short: bool = False


def log_likelihood(rss: Array | float, count: float, log_weight: float) -> Array:
    with np.errstate(divide="ignore"):
        return 0.5 * (log_weight - count * (np.log(2 * np.pi * np.asarray(rss) / count) + 1))


def rounding_rss(summary: Summary) -> float:
    """The RSS that the rounding of the target alone could leave. A fit at or below it is exact."""
    mean, squares = summary.of_targets().moments(centred=True)
    return float(1e-26 * squares[-1, -1] + 1e-30 * mean[-1] ** 2 * summary.weight)


class Candidate(NamedTuple):
    """A polynomial whose degree is to be chosen.

    `column_degrees` gives the degree in it of each column. `curve` holds made-up rows that run
    across its range, to show how well the data pin it down between their own.
    """

    column_degrees: Array
    curve: Rows
    response_range: tuple[float, float]


def choose_degrees(
    summary: Summary,
    intercept: bool,
    columns: Array,
    candidates: Sequence[Candidate],
    criterion: str,
    press_pass: PressPass | None,
) -> list[DegreeSearch]:
    """A search for each polynomial.

    With several polynomials, each is chosen in turn with the others held, until none changes.
    """
    current = [1] * len(candidates)
    for _ in range(_MOST_ROUNDS):
        before, searches = list(current), []
        for which, candidate in enumerate(candidates):
            own = candidate.column_degrees
            limits = [*current[:which], np.inf, *current[which + 1 :]]
            pairs = zip(candidates, limits, strict=True)
            allowed = np.all([other.column_degrees <= limit for other, limit in pairs], axis=0)
            order = np.flatnonzero(allowed)[np.argsort(own[allowed], kind="stable")]
            goal = Goal(intercept, columns[order])
            searches.append(_search(summary, goal, own[order], candidate, criterion, press_pass))
            current[which] = searches[-1].chosen
        if current[1:] == before[1:]:  # each was chosen beside the others' final degrees
            break
    return searches


def _search(
    summary: Summary,
    goal: Goal,
    own: Array,
    candidate: Candidate,
    criterion: str,
    press_pass: PressPass | None,
) -> DegreeSearch:
    assert goal.columns is not None
    attempt, n, floor = solve(summary, goal), summary.count, rounding_rss(summary)
    solution, effects = attempt.solution, attempt.effects()[:, 0]
    degree_at = np.zeros(1 + summary.width, int)
    degree_at[1 + goal.columns] = own
    kept_degrees = degree_at[solution.kept]
    # Columns so nearly dependent that the sums cannot part them would spoil every degree's RSS.
    errors = root_errors(summary.sum_error, solution.inverse_cholesky.hi)
    doubtful = (errors > 1e-6) & (kept_degrees > 1)
    if doubtful.any():
        lower = own < kept_degrees[doubtful].min()
        goal = replace(goal, columns=goal.columns[lower])
        search = _search(summary, goal, own[lower], candidate, criterion, press_pass)
        return replace(search, cut_short=True)
    degrees = np.union1d(kept_degrees[kept_degrees > 0], [1])
    ranks = np.searchsorted(kept_degrees, degrees, side="right")

    # Leaving out the last columns gives their squared effects back to the residuals.
    rss = solution.rss[0] + np.append(np.cumsum(effects[::-1] ** 2)[::-1], 0.0)[ranks]
    exact = (rss <= floor) & (ranks < n)
    # As the rank nears n the RSS falls to zero by chance, and every criterion follows it down.
    roomy = exact | (degrees == 1) | ((ranks <= max(n / 2, 3)) & (ranks < n - 1))
    # An exact fit is no evidence at the last degree, which may just pass through every distinct x.
    proven = exact & (degrees < degrees[-1])
    tried = roomy & (proven | _pinned_down(summary, attempt, candidate, ranks, rss))
    cut_short = bool(degrees[roomy].max() > degrees[tried].max())
    degrees, ranks, rss, exact = degrees[tried], ranks[tried], rss[tried], exact[tried]

    if criterion == "cv":
        assert press_pass is not None
        scores = press_pass(solution, effects, ranks) / summary.weight
    else:
        penalty = np.log(n) if criterion == "bic" else 2.0
        likelihood = log_likelihood(np.maximum(rss, floor), n, summary.log_weight)
        scores = penalty * (ranks + 1) - 2 * likelihood
    best = exact.argmax() if exact.any() else scores.argmin()
    return DegreeSearch(degrees, rss, scores, int(degrees[best]), cut_short)


def _pinned_down(
    summary: Summary, attempt: Attempt, candidate: Candidate, ranks: Array, rss: Array
) -> Array:
    """Whether the data pin down the curve of each fit on the first `ranks` kept columns.

    They do if, all along the curve, the powers add no more variance to the fitted value than one
    row has. No row has a leverage above 1, so that only fails in the gaps between rows. Nearly
    noiseless data can bridge a wider gap, if the curve stays among the values of the response.
    """
    solution, effects = attempt.solution, attempt.effects()[:, 0]
    mean, squares = (moment.item() for moment in summary.of_targets().moments(centred=True))
    if 0 in solution.kept:
        effects = np.append(mean * summary.weight**0.5, effects[1:])
    with np.errstate(all="ignore"):
        basis = solution.apply(candidate.curve, solution.inverse_cholesky)
        leverage, fitted = (
            np.cumsum(np.column_stack((np.zeros(len(basis)), terms)), axis=1)[:, ranks]
            for terms in (basis**2, basis * effects)
        )
        added = (leverage - leverage[:, :1]).max(axis=0) * summary.weight / summary.count
        variance = added * rss / np.maximum(summary.count - ranks, 1)
        precise = variance <= _LARGEST_ERROR**2 * squares / summary.count

    low, high = candidate.response_range
    margin = _OVERSHOOT * (high - low)
    low, high = min(low, fitted[:, 0].min()) - margin, max(high, fitted[:, 0].max()) + margin
    inside = ((fitted >= low) & (fitted <= high)).all(axis=0)
    return (ranks == ranks[0]) | (added <= 1) | (precise & inside)


def press(rows: Rows, solution: Solution, effects: Array, ranks: Array) -> Array:
    """The leave-one-out sum of squares of the fits on the first `ranks` kept columns."""
    total = np.zeros(len(ranks))
    leading = np.arange(solution.rank)[:, None] < ranks
    for span in slices(len(rows), 4096):
        part = rows[span]
        weights = np.ones(len(part)) if part.weights is None else part.weights
        basis = solution.apply(part, solution.inverse_cholesky)
        residuals = solution.residuals(part) + (basis * effects) @ ~leading
        slack = 1 - weights[:, None] * (basis**2 @ leading)
        # A row that decides its own fit cannot be predicted without itself: it is left unscored
        # if that is so at every degree, and otherwise it rules the degree out.
        errors = residuals / np.maximum(slack, 1e-12)
        errors[slack < 1e-10] = np.inf
        errors[slack[:, 0] < 1e-10] = 0.0
        total += weights @ np.where(weights[:, None] > 0, errors, 0.0) ** 2
    return total
