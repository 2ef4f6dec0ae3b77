"""Add rows to a fit by merging their summary into its own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fitline.core.arrays import Array
from fitline.core.solvers.least_squares import PROMISED_ERROR
from fitline.core.solvers.refinement import extend
from fitline.core.solvers.solution import Solution
from fitline.core.summary.online import faded_weights
from fitline.core.summary.rows import Rows
from fitline.core.summary.summary import Centring, Summary
from fitline.errors import DataError, OptionError
from fitline.formula.bases.levels import case_error, case_twins
from fitline.formula.basis_change import BasisChange
from fitline.formula.design import Design
from fitline.formula.matrix import design_rows
from fitline.methods.fitting import minimised
from fitline.methods.least_squares import fit_of, goal_for, search_degrees, with_degrees
from fitline.methods.smearing import binned, is_curved, moved_points, normal_points, points_of
from fitline.methods.state import Fit
from fitline.passes.model_frame import ModelFrame
from fitline.passes.summaries import Summariser
from fitline.tables.block import Block


def require_updatable(fit: Fit) -> None:
    if parts := fit.design.spec.needs_all_rows:
        raise OptionError(
            f"A model with {parts[0]} cannot be updated: more rows would change what it makes of "
            "the old ones. Fit all the rows anew; fit takes a list of files."
        )
    if any(method.needs_all_rows for method in fit.methods):
        raise OptionError(
            f"A model with {fit.options.methods[0]} cannot be updated: it has to meet every old "
            "row again. Fit all the rows anew; fit takes a list of files."
        )


def updated(fit: Fit, frame: ModelFrame, forgetting: float) -> Fit:
    _refuse_new_twins(fit.design, frame)
    design, options = fit.design.extended(frame.sample()), fit.options
    places = {column: place for place, column in enumerate(fit.design.columns)}
    old = fit.summary.rearranged(np.array([places.get(c, -1) for c in design.columns], int))
    passes = Summariser.of(frame.dataset, design)
    if forgetting < 1:
        old = old.faded(forgetting**frame.survey.tally.used)
        passes = _faded_rows(design, frame, forgetting)

    new = passes.summary(passes.centring(True, design.spec.intercept), True)

    searches = fit.searches
    if design.searched and options.criterion != "cv":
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
    result = replace(
        fit_of(attempt, summary, change.design, options, fit.tally + frame.survey.tally, searches),
        totals={name: own + frame.survey.totals[name] for name, own in fit.totals.items()},
        read_settings=fit.read_settings.completed_by(frame.read_settings),
        reading_notes=tuple(dict.fromkeys((*fit.reading_notes, *frame.notes()))),
        notes=tuple(_notes(fit, forgetting, summary.count, error)),
    )
    result = minimised(result, None, None if fit.penalty is None else fit.penalty.alpha)
    if not is_curved(result.design):
        return result
    # With no terms, every old residual moves by the same amount.
    is_rough = bool(design.terms) or fit.rough_smearing or fit.smearing is None
    return replace(result, smearing=_smearing(fit, result, old, passes), rough_smearing=is_rough)


def _smearing(fit: Fit, result: Fit, old: Summary, passes: Summariser) -> Array:
    """The new rows' residuals, and the old ones moved to the mean and variance that `old` gives."""
    solution, rows_of, spec = result.solution, passes.rows_of, result.design.spec
    before, after = _residual_moments(fit.summary, fit.solution), _residual_moments(old, solution)
    points = normal_points(fit.stats.sigma) if fit.smearing is None else fit.smearing
    values, shares = moved_points(points, *(after - before))
    sigma = _residual_moments(result.summary, solution)[1] ** 0.5

    def of_block(block: Block) -> Array:
        rows, own = rows_of(block, solution.needs_extended_precision), spec.weights(block)
        counts = np.ones(block.size) if rows.weights is None else rows.weights
        # A row counts once whatever its own weight, and less only if it has faded.
        return binned(
            solution.residuals(rows)[:, 0], counts if own is None else counts / own, sigma
        )

    return points_of(binned(values, shares * old.count, sigma) + passes.dataset.reduce(of_block))


def _residual_moments(summary: Summary, solution: Solution) -> Array:
    """The mean and the variance."""
    if not summary.weight:
        return np.zeros(2)
    mean, square = summary.seen_from(solution.centring()).gram.hi[-1, [0, -1]] / summary.weight
    return np.array([mean, max(square - mean**2, 0.0)])


@dataclass(frozen=True)
class _FadedRows(Summariser):
    """A faded row is a fraction of a row, and not a less precise one."""

    count: float = 0.0

    def summary(self, centring: Centring, exact: bool) -> Summary:
        return replace(super().summary(centring, exact), count=self.count, log_weight=np.nan)


def _faded_rows(design: Design, frame: ModelFrame, forgetting: float) -> Summariser:
    summariser, count = Summariser.of(frame.ordered, design), frame.survey.tally.used
    sizes = dict(summariser.dataset.collect(lambda block: (block.serial, block.size)))
    later = dict(zip(sizes, count - np.cumsum(list(sizes.values())), strict=True))

    def faded(block: Block, exact: bool) -> Rows:
        rows = faded_weights(design_rows(design, block, exact=exact), forgetting)
        return rows.with_targets(rows.targets, rows.weights * forgetting ** later[block.serial])

    faded_count = (1 - forgetting**count) / (1 - forgetting)
    return _FadedRows(summariser.dataset, design, faded, joinable=False, count=faded_count)


def _notes(fit: Fit, forgetting: float, count: float, error: float) -> Iterator[str]:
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


def _refuse_new_twins(design: Design, frame: ModelFrame) -> None:
    if not frame.source.is_text or frame.reading.level_case is not None:
        return
    for name, old in design.levels.items():
        codes = frame.read_settings.meanings[name].codes
        twins = case_twins([*old, *frame.survey.levels[name]], codes)
        if twins and not case_twins(old, codes):
            raise case_error(name, twins, frame.first_place(name, twins[1]))
