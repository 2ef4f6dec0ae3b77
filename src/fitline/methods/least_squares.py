"""The least-squares fit of a design: choose the degrees, and solve."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from fitline.core.arrays import Array
from fitline.core.solvers.degree import (
    Candidate,
    DegreeSearch,
    PressPass,
    choose_degrees,
    press,
    rounding_rss,
)
from fitline.core.solvers.least_squares import Attempt, Goal, try_solve
from fitline.core.solvers.solution import Solution
from fitline.core.summary.summary import Summary
from fitline.formula.basis_change import BasisChange
from fitline.formula.curves import curve_rows
from fitline.formula.design import Design
from fitline.formula.expressions import text_of
from fitline.formula.survey import Tally
from fitline.methods.method import Objective
from fitline.methods.options import Options
from fitline.methods.state import Fit
from fitline.passes.dataset import Dataset
from fitline.passes.summaries import Summariser
from fitline.stats.fit_stats import fit_stats, least_squares_columns

_SEARCH_TOLERANCE = 1e-6  # enough to rank the degrees; the chosen one is then held to the promise


class LeastSquares(Objective):
    def words(self, fit: Fit) -> str:
        return "" if fit.ar1 or fit.penalty else "least squares"


LEAST_SQUARES = LeastSquares()


def fit_least_squares(
    dataset: Dataset,
    design: Design,
    options: Options,
    tally: Tally,
    objective: Objective = LEAST_SQUARES,
    absorb: Callable[[Summariser], tuple[Summariser, Summary]] | None = None,
    *,
    statistics: bool = True,
) -> Fit:
    """Of the objective's first rows. Without `statistics`, only the coefficients must be right."""
    summariser = objective.first_rows(Summariser.of(dataset, design))
    searches: dict[str, DegreeSearch] = {}
    if absorb is None:
        summary = summariser.first_summary(tally.used, design.spec.intercept)
    else:
        summariser, summary = absorb(summariser)
    if any(factor.chosen is None for factor in design.searched):
        summary = _for_search(summariser, summary)
        searches = search_degrees(design, summary, options.criterion, _press_pass(summariser))

    chosen = with_degrees(design, searches) if searches else design
    change = BasisChange(chosen)
    summary, attempt = summariser.refine(summary, replace(goal_for(change), statistics=statistics))
    if unsound := change.unsound_terms(attempt.solution.kept):
        plainer = replace(design, centred=design.centred - unsound).without_overflow()
        return fit_least_squares(
            dataset, plainer, options, tally, objective, absorb, statistics=statistics
        )
    return fit_of(attempt, summary, chosen, options, tally, searches)


def _for_search(summariser: Summariser, summary: Summary) -> Summary:
    """Sums that can rank every degree.

    The fit of the highest degree is no pilot for them: its coefficients may be 1e20, and taking
    them off the target would bury the fit that is chosen in rounding.
    """
    if not summary.exact:
        design = summariser.design
        attempt = try_solve(summary, Goal(design.spec.intercept, design.selected))
        if attempt is None or not attempt.within(_SEARCH_TOLERANCE):
            return summariser.summary(summary.centring.without_pilot(), True)
    return summary


def goal_for(change: BasisChange) -> Goal:
    return Goal(change.design.spec.intercept, change.design.selected, change.roughly)


def with_degrees(design: Design, searches: Mapping[str, DegreeSearch]) -> Design:
    return design.with_degrees([searches[factor.text].chosen for factor in design.searched])


def search_degrees(
    design: Design, summary: Summary, criterion: str, press_pass: PressPass | None
) -> dict[str, DegreeSearch]:
    factors = design.searched
    ends = design.ranges.get(text_of(design.spec.response), (0.0, 1.0))
    candidates = [
        Candidate(design.column_degrees(factor), curve_rows(design, summary, factor), ends)
        for factor in factors
    ]
    searches = choose_degrees(
        summary, design.spec.intercept, design.selected, candidates, criterion, press_pass
    )
    return {factor.text: search for factor, search in zip(factors, searches, strict=True)}


def _press_pass(summariser: Summariser) -> PressPass:
    def total(solution: Solution, effects: Array, ranks: Array) -> Array:
        rows_of, exact = summariser.rows_of, solution.needs_extended_precision
        return summariser.dataset.reduce(
            lambda b: press(rows_of(b, exact), solution, effects, ranks)
        )

    return total


def fit_of(
    attempt: Attempt,
    summary: Summary,
    design: Design,
    options: Options,
    tally: Tally,
    searches: Mapping[str, DegreeSearch],
) -> Fit:
    solution, intercept = attempt.solution, design.spec.intercept
    explained = float(np.square(attempt.effects()[int(intercept) :]).sum())
    rss = float(solution.rss[0])
    if explained + rss <= rounding_rss(summary):  # a constant response has nothing to explain
        explained = rss = 0.0
    stats = fit_stats(
        least_squares_columns(
            summary.count, solution.rank, intercept, rss, explained, summary.log_weight
        )
    )
    return Fit(
        options, design, tally, summary, solution, stats, stats.df_resid, LEAST_SQUARES, searches
    )


def is_wide(design: Design, count: int, dataset: Dataset | None) -> bool:
    """Whether a penalty is better solved from the rows than from their summary."""
    at_hand = dataset is not None and not dataset.is_remote
    return at_hand and len(design.selected) > max(count, 50) and not design.searched


def total_squares(fit: Fit) -> float:
    _, squares = fit.summary.of_targets().moments(centred=fit.design.spec.intercept)
    return float(squares[-1, -1])
