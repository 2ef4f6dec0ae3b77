"""Add rows to a fit by merging their summary into its own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitline.core.least_squares import PROMISED_ERROR
from fitline.core.online import faded_weights
from fitline.core.refinement import extend
from fitline.core.rows import Rows
from fitline.core.summary import Frame, Summary
from fitline.errors import DataError, OptionError
from fitline.formula.basis_change import BasisChange
from fitline.formula.design import Design
from fitline.formula.levels import case_error, case_twins, sorted_levels
from fitline.formula.matrix import basis_moments, design_rows
from fitline.model.exact import fit_of, goal_for, search_degrees, summariser_for, with_degrees
from fitline.model.intake import Intake
from fitline.model.shrinkage import fit_by_descent, fit_penalised
from fitline.model.state import Fit
from fitline.passes.summaries import Summariser
from fitline.tables.block import Block


def require_updatable(fit: Fit) -> None:
    if fit.options.methods and not fit.options.penalty:
        raise OptionError(
            f"A model with {fit.options.methods[0]} cannot be updated, because it needs the "
            "residual of every old row. Fit all the rows anew; fit takes a list of files."
        )


def updated(fit: Fit, intake: Intake, forgetting: float) -> Fit:
    design, options = _widened(fit.design, intake), fit.options
    places = {column: place for place, column in enumerate(fit.design.columns)}
    old = fit.summary.rearranged(np.array([places.get(c, -1) for c in design.columns], int))
    passes = summariser_for(intake.dataset, design)
    if forgetting < 1:
        old = old.faded(forgetting**intake.survey.tally.used)
        passes = _faded_rows(design, intake, forgetting)

    new = passes.summary(passes.frame(True, design.spec.intercept), True)

    sweeps = fit.sweeps
    if design.limits and options.criterion != "cv":
        merged = old.extended(new)
        scored = replace(merged, log_weight=np.nan_to_num(merged.log_weight))
        sweeps = search_degrees(design, scored, options.criterion, None)
    change = BasisChange(with_degrees(design, sweeps))
    summary, attempt = extend(old, new, passes, goal_for(change))

    if change.unsound_terms(attempt.solution.kept):
        raise DataError(
            "The new rows leave a column aliased that a product depends on. Fit all the rows anew."
        )

    error = max(attempt.error, attempt.rss_error, attempt.root_error)
    notes = tuple(dict.fromkeys(_notes(fit, intake, forgetting, summary.count, error)))
    tally = fit.tally + intake.survey.tally
    result = fit_of(attempt, summary, change.design, options, tally, sweeps)
    result = replace(result, notes=notes, carried=fit.carried.completed_by(intake.carried))
    if options.penalty:
        return fit_penalised(result, None, fit.number("alpha"))
    return fit_by_descent(result) if options.solver == "gd" else result


@dataclass(frozen=True)
class _FadedRows(Summariser):
    """A faded row is a fraction of a row, and not a less precise one."""

    count: float = 0.0

    def summary(self, frame: Frame, exact: bool) -> Summary:
        return replace(super().summary(frame, exact), count=self.count, log_weight=np.nan)


def _faded_rows(design: Design, intake: Intake, forgetting: float) -> Summariser:
    summariser, count = summariser_for(intake.ordered, design), intake.survey.tally.used
    sizes = dict(summariser.dataset.collect(lambda block: (block.serial, block.size)))
    later = dict(zip(sizes, count - np.cumsum(list(sizes.values())), strict=True))

    def faded(block: Block, exact: bool) -> Rows:
        rows = faded_weights(design_rows(design, block, exact=exact), forgetting)
        return rows.with_targets(rows.targets, rows.weights * forgetting ** later[block.serial])

    faded_count = (1 - forgetting**count) / (1 - forgetting)
    return _FadedRows(summariser.dataset, design, faded, joinable=False, count=faded_count)


def _notes(
    fit: Fit, intake: Intake, forgetting: float, count: float, error: float
) -> Iterator[str]:
    outdated = "Older rows", "The estimates may", "Skipped", "Gradient descent"
    yield from (note for note in fit.notes if not note.startswith(outdated))
    yield from intake.notes()
    if forgetting < 1:
        fading = f"Older rows fade by {forgetting:g} a row"
        yield f"{fading}, so that the fit rests on about {count:,.0f}."
    if fit.options.criterion == "cv" or (fit.options.penalty and fit.options.alpha is None):
        yield "What cross-validation chose for the first rows was kept."
    if error > 100 * PROMISED_ERROR:
        yield (
            f"The estimates may be off by a relative {error:.0e}; one fit on all the rows gives "
            "ten digits."
        )


def _widened(design: Design, intake: Intake) -> Design:
    """The design with the levels, ranges and polynomial moments of the new rows added."""
    survey, levels = intake.survey, {}
    for name, old in design.levels.items():
        declared = None if list(old) == sorted_levels(old) else old
        levels[name] = sorted_levels(
            list({*old, *survey.levels[name]}), intake.declared_orders()[name] or declared
        )
        codes = intake.carried.meanings[name].codes
        twins = case_twins([*old, *survey.levels[name]], codes)
        if (
            twins
            and not case_twins(old, codes)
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
