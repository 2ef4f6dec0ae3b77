"""Add rows to a fit by merging their summary into its own."""

from dataclasses import replace
from functools import partial

import numpy as np

from fitline.core.least_squares import PROMISED_ERROR, solve
from fitline.core.online import faded_weights
from fitline.core.rows import Rows
from fitline.errors import DataError, OptionError
from fitline.formula.basis_change import BasisChange
from fitline.formula.design import Design
from fitline.formula.levels import case_error, case_twins, sorted_levels
from fitline.formula.matrix import basis_moments, design_rows
from fitline.model.exact import fit_of, goal_for, search_degrees, summariser_for, with_degrees
from fitline.model.intake import Intake
from fitline.model.shrinkage import fit_by_descent, fit_penalised
from fitline.model.state import Fit
from fitline.tables.block import Block


def require_updatable(fit: Fit) -> None:
    if fit.options.methods and not fit.options.penalty:
        raise OptionError(
            f"A model with {fit.options.methods[0]} cannot be updated, because it needs the "
            "residual "
            "of every old row. Fit all the rows anew; fit takes a list of files."
        )


def updated(fit: Fit, intake: Intake, forgetting: float) -> Fit:
    design, options = _widened(fit.design, intake), fit.options
    places = {column: place for place, column in enumerate(fit.design.columns)}
    summary = fit.summary.rearranged(
        np.array([places.get(column, -1) for column in design.columns], int)
    )
    summariser = summariser_for(intake.ordered if forgetting < 1 else intake.dataset, design)
    if forgetting < 1:
        sizes = dict(summariser.dataset.collect(lambda block: (block.serial, block.size)))
        later = dict(
            zip(sizes, intake.survey.tally.used - np.cumsum(list(sizes.values())), strict=True)
        )

        def faded(block: Block, exact: bool) -> Rows:
            rows = faded_weights(design_rows(design, block, exact=exact), forgetting)
            return rows.with_targets(rows.targets, rows.weights * forgetting ** later[block.serial])

        summariser, summary = (
            replace(summariser, rows_of=faded, joinable=False),
            summary.faded(forgetting**intake.survey.tally.used),
        )
    more = summariser.summary(summariser.frame(True, design.spec.intercept), True)
    if forgetting < 1:  # a faded row is a fraction of a row, and not a less precise one
        more = replace(
            more,
            count=(1 - forgetting**intake.survey.tally.used) / (1 - forgetting),
            log_weight=np.nan,
        )
    summary += more

    rechoose = bool(design.limits) and options.criterion != "cv"
    scored = replace(summary, log_weight=np.nan_to_num(summary.log_weight))
    sweeps = search_degrees(design, scored, options.criterion, None) if rechoose else fit.sweeps
    change = BasisChange(with_degrees(design, sweeps))
    attempt = solve(summary, goal_for(change))
    if change.unsound_terms(attempt.solution.kept):
        raise DataError(
            "The new rows leave a column aliased that a product depends on. Fit all the rows anew."
        )
    notes = {
        (
            f"Older rows fade by {forgetting:g} a row, so that the fit rests on about "
            f"{summary.count:,.0f}."
        ): forgetting < 1,
        "What cross-validation chose for the first rows was kept.": options.criterion == "cv"
        or (options.penalty is not None and options.alpha is None),
        (
            f"The estimates may be off by a relative {attempt.error:.0e}; one fit on all the rows "
            "gives ten digits."
        ): attempt.error > 100 * PROMISED_ERROR,
    }
    lasting = [
        note
        for note in fit.notes
        if not note.startswith(("Older rows", "The estimates may", "Skipped", "Gradient descent"))
    ]
    result = replace(
        fit_of(attempt, summary, change.design, options, fit.tally + intake.survey.tally, sweeps),
        notes=tuple(
            dict.fromkeys(
                (*lasting, *intake.notes(), *(note for note, applies in notes.items() if applies))
            )
        ),
        carried=fit.carried,
    )
    if options.penalty:
        return fit_penalised(result, None, fit.number("alpha"))
    return fit_by_descent(result) if options.solver == "gd" else result


def _widened(design: Design, intake: Intake) -> Design:
    """The design with the levels, ranges and polynomial moments of the new rows added."""
    survey, levels = intake.survey, {}
    for name, old in design.levels.items():
        declared = None if list(old) == sorted_levels(old) else old
        levels[name] = sorted_levels(
            list({*old, *survey.levels[name]}), intake.declared_orders()[name] or declared
        )
        twins = case_twins([*old, *survey.levels[name]])
        if (
            twins
            and not case_twins(old)
            and intake.source.is_text
            and intake.reading.level_case is None
        ):
            raise case_error(name, twins, intake.first_place(name, twins[1]))
    ranges = {
        text: (min(low, survey.ranges[text][0]), max(high, survey.ranges[text][1]))
        for text, (low, high) in design.ranges.items()
    }
    moments = dict(design.moments)
    for factor in design.spec.numerics:
        # Where the orthonormal columns were themselves summed, they have to stay as they were.
        if factor.text in moments and all(
            design.is_centred(term) for term in design.spec.terms if factor in term
        ):
            moments[factor.text] += intake.dataset.reduce(partial(basis_moments, design, factor))
    widened = replace(design, levels=levels, ranges=ranges, moments=moments, degrees={})
    widened.require_width()
    return widened
