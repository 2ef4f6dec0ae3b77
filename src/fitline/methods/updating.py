"""Add rows to a fit by merging their summary into its own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitline.core.solvers.least_squares import PROMISED_ERROR
from fitline.core.solvers.refinement import extend
from fitline.core.summary.online import faded_weights
from fitline.core.summary.rows import Rows
from fitline.core.summary.summary import Centring, Summary
from fitline.errors import DataError, OptionError
from fitline.formula.basis_change import BasisChange
from fitline.formula.design import Design
from fitline.formula.levels import case_error, case_twins, sorted_levels
from fitline.formula.matrix import basis_moments, design_rows
from fitline.methods.least_squares import (
    fit_of,
    goal_for,
    search_degrees,
    summariser_for,
    with_degrees,
)
from fitline.methods.penalised import fit_by_descent, fit_penalised
from fitline.methods.state import Fit
from fitline.passes.model_frame import ModelFrame
from fitline.passes.summaries import Summariser
from fitline.tables.block import Block


def require_updatable(fit: Fit) -> None:
    if fit.options.methods and not fit.options.penalty:
        raise OptionError(
            f"A model with {fit.options.methods[0]} cannot be updated, because it needs the "
            "residual of every old row. Fit all the rows anew; fit takes a list of files."
        )


def updated(fit: Fit, frame: ModelFrame, forgetting: float) -> Fit:
    design, options = _widened(fit.design, frame), fit.options
    places = {column: place for place, column in enumerate(fit.design.columns)}
    old = fit.summary.rearranged(np.array([places.get(c, -1) for c in design.columns], int))
    passes = summariser_for(frame.dataset, design)
    if forgetting < 1:
        old = old.faded(forgetting**frame.survey.tally.used)
        passes = _faded_rows(design, frame, forgetting)

    new = passes.summary(passes.centring(True, design.spec.intercept), True)

    searches = fit.searches
    if design.limits and options.criterion != "cv":
        merged = old.extended(new)
        scored = replace(merged, log_weight=np.nan_to_num(merged.log_weight))
        searches = search_degrees(design, scored, options.criterion, None)
    change = BasisChange(with_degrees(design, searches))
    summary, attempt = extend(old, new, passes, goal_for(change))

    if change.unsound_terms(attempt.solution.kept):
        raise DataError(
            "The new rows leave a column aliased that a product depends on. Fit all the rows anew."
        )

    error = max(attempt.error, attempt.rss_error, attempt.root_error)
    notes = tuple(dict.fromkeys(_notes(fit, frame, forgetting, summary.count, error)))
    tally = fit.tally + frame.survey.tally
    result = fit_of(attempt, summary, change.design, options, tally, searches)
    result = replace(
        result, notes=notes, read_settings=fit.read_settings.completed_by(frame.read_settings)
    )
    if options.penalty:
        return fit_penalised(result, None, fit.number("alpha"))
    return fit_by_descent(result) if options.solver == "gd" else result


@dataclass(frozen=True)
class _FadedRows(Summariser):
    """A faded row is a fraction of a row, and not a less precise one."""

    count: float = 0.0

    def summary(self, centring: Centring, exact: bool) -> Summary:
        return replace(super().summary(centring, exact), count=self.count, log_weight=np.nan)


def _faded_rows(design: Design, frame: ModelFrame, forgetting: float) -> Summariser:
    summariser, count = summariser_for(frame.ordered, design), frame.survey.tally.used
    sizes = dict(summariser.dataset.collect(lambda block: (block.serial, block.size)))
    later = dict(zip(sizes, count - np.cumsum(list(sizes.values())), strict=True))

    def faded(block: Block, exact: bool) -> Rows:
        rows = faded_weights(design_rows(design, block, exact=exact), forgetting)
        return rows.with_targets(rows.targets, rows.weights * forgetting ** later[block.serial])

    faded_count = (1 - forgetting**count) / (1 - forgetting)
    return _FadedRows(summariser.dataset, design, faded, joinable=False, count=faded_count)


def _notes(
    fit: Fit, frame: ModelFrame, forgetting: float, count: float, error: float
) -> Iterator[str]:
    outdated = "Older rows", "The estimates may", "Skipped", "Gradient descent"
    yield from (note for note in fit.notes if not note.startswith(outdated))
    yield from frame.notes()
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


def _widened(design: Design, frame: ModelFrame) -> Design:
    """The design with the levels, ranges and polynomial moments of the new rows added."""
    survey, levels = frame.survey, {}
    for name, old in design.levels.items():
        declared = None if list(old) == sorted_levels(old) else old
        levels[name] = sorted_levels(
            list({*old, *survey.levels[name]}), frame.declared_orders()[name] or declared
        )
        codes = frame.read_settings.meanings[name].codes
        twins = case_twins([*old, *survey.levels[name]], codes)
        if (
            twins
            and not case_twins(old, codes)
            and frame.source.is_text
            and frame.reading.level_case is None
        ):
            raise case_error(name, twins, frame.first_place(name, twins[1]))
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
            moments[factor.text] += frame.dataset.reduce(partial(basis_moments, design, factor))
    widened = replace(design, levels=levels, ranges=ranges, moments=moments, degrees={})
    widened.require_width()
    return widened
