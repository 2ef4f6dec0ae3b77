"""The least-squares fit of a formula: learn the design, choose the degrees, solve."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from fitline.core.arrays import Array
from fitline.core.degree import PressPass, Sweep, choose_degrees, press, rounding_rss
from fitline.core.least_squares import Attempt, Goal
from fitline.core.solution import Solution
from fitline.core.summary import Summary
from fitline.errors import DataError, OptionError, counted
from fitline.formula.basis_change import BasisChange, with_centring
from fitline.formula.design import Design
from fitline.formula.matrix import basis_moments, design_rows, rows_per_block
from fitline.formula.specification import Numeric
from fitline.formula.survey import Tally
from fitline.model.intake import Intake
from fitline.model.options import Options
from fitline.model.state import Fit
from fitline.passes.dataset import Dataset
from fitline.passes.summaries import Summariser, rows_of_design
from fitline.stats.fit_stats import fit_stats, least_squares_columns

_SEARCH_TOLERANCE = 1e-6  # enough to rank the degrees; the chosen one is then held to the promise


def learn_design(intake: Intake, options: Options) -> Design:
    design = with_centring(
        Design.learn(intake.spec, intake.survey, intake.declared_orders(), options.max_degree)
    )
    if not design.limits and (options.criterion, options.max_degree) != (
        Options.criterion,
        Options.max_degree,
    ):
        raise OptionError("criterion and max_degree need a poly(x) with no degree in the formula.")
    design = replace(
        design,
        limits={f.text: _safe_limit(design, f) for f in design.spec.numerics if f.degree is None},
    )
    # A penalty on plain powers would depend on the offset of x, so it acts on the orthonormal
    # basis.
    orthonormal = [
        f for f in design.spec.numerics if f.orthonormal or (f.degree is None and options.penalty)
    ]
    moments = {
        f.text: intake.dataset.reduce(partial(basis_moments, design, f)) for f in orthonormal
    }
    return replace(design, moments=moments) if moments else design


def _safe_limit(design: Design, factor: Numeric) -> int:
    """Plain powers, used where a polynomial cannot be centred, must not overflow."""
    if all(design.is_centred(term) for term in design.spec.terms if factor in term):
        return design.limits[factor.text]
    digits = max(
        abs(np.log10(max(map(abs, design.ranges[text])) or 1.0)) for text in factor.argument_texts
    )
    return int(np.clip(100 / (digits + 1e-9), 1, design.limits[factor.text]))


def summariser_for(dataset: Dataset, design: Design) -> Summariser:
    return Summariser(dataset.in_pieces(rows_per_block(design)), design, rows_of_design(design))


def fit_least_squares(dataset: Dataset, design: Design, options: Options, tally: Tally) -> Fit:
    summariser = summariser_for(dataset, design)
    summary, sweeps = summariser.first_summary(tally.used, design.spec.intercept), {}
    if design.limits:
        summary, _ = summariser.climb(
            summary, Goal(design.spec.intercept, design.selected, tolerance=_SEARCH_TOLERANCE)
        )
        sweeps = search_degrees(design, summary, options.criterion, _press_pass(summariser))
    chosen = with_degrees(design, sweeps)
    change = BasisChange(chosen)
    summary, attempt = summariser.climb(summary, goal_for(change))
    if unsound := change.unsound_terms(attempt.solution.kept):
        return fit_least_squares(
            dataset, replace(design, centred=design.centred - unsound), options, tally
        )
    return fit_of(attempt, summary, chosen, options, tally, sweeps)


def goal_for(change: BasisChange) -> Goal:
    return Goal(change.design.spec.intercept, change.design.selected, change.roughly)


def with_degrees(design: Design, sweeps: Mapping[str, Sweep]) -> Design:
    return (
        replace(design, degrees={text: sweep.chosen for text, sweep in sweeps.items()})
        if sweeps
        else design
    )


def search_degrees(
    design: Design, summary: Summary, criterion: str, press_pass: PressPass | None
) -> dict[str, Sweep]:
    factors = [factor for factor in design.spec.numerics if factor.degree is None]
    degrees = [design.column_degrees(factor) for factor in factors]
    sweeps = choose_degrees(
        summary, design.spec.intercept, design.selected, degrees, criterion, press_pass
    )
    return {factor.text: sweep for factor, sweep in zip(factors, sweeps, strict=True)}


def _press_pass(summariser: Summariser) -> PressPass:
    design = summariser.design

    def total(solution: Solution, effects: Array, ranks: Array) -> Array:
        return summariser.dataset.reduce(
            lambda block: press(
                design_rows(design, block, exact=solution.delicate), solution, effects, ranks
            )
        )

    return total


def fit_of(
    attempt: Attempt,
    summary: Summary,
    design: Design,
    options: Options,
    tally: Tally,
    sweeps: Mapping[str, Sweep],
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
    return Fit(options, design, tally, summary, solution, stats, stats.df_resid, sweeps)


def require_enough_rows(design: Design, options: Options, tally: Tally) -> None:
    needed = len(
        replace(design, degrees=dict.fromkeys(design.limits, 1)).reported
        if design.limits
        else design.reported
    )
    if tally.used < (2 if options.penalty else needed):
        dropped = f" (dropped: {tally.reasons() or tally.dropped})" if tally.dropped else ""
        raise DataError(
            f"Too few rows: the model has {counted(needed, 'coefficient')} and the data have "
            f"{counted(tally.used, 'usable row')}{dropped}. Add rows, remove terms, or use a "
            "penalty."
        )
