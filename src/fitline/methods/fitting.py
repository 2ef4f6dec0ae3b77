"""From a model frame to a fit: learn the design, minimise the objective, find the errors."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fitline.core.arrays import spread_sample
from fitline.core.runtime.threads import blas_for
from fitline.core.solvers.least_squares import Goal, solve
from fitline.errors import DataError, OptionError, counted
from fitline.formula.bases.basis import Sample
from fitline.formula.basis_change import with_centring
from fitline.formula.design import Design
from fitline.formula.survey import Tally
from fitline.methods.ar1 import fit_ar1
from fitline.methods.covariances import Covariance, Sandwich, covariance_for
from fitline.methods.huber import Huber
from fitline.methods.least_squares import LEAST_SQUARES, fit_least_squares, fit_of, is_wide
from fitline.methods.method import Objective
from fitline.methods.options import DEFAULTS, Options, require_options_for, with_changes
from fitline.methods.reweighting import DirectStep, reweighted
from fitline.methods.sandwich import fit_sandwich
from fitline.methods.smearing import is_curved, residual_points
from fitline.methods.state import Fit
from fitline.passes.dataset import Dataset
from fitline.passes.local import LocalDataset
from fitline.passes.model_frame import ModelFrame
from fitline.passes.summaries import Summariser
from fitline.tables.block import Block

OBJECTIVES: dict[str, Objective] = {"squared": LEAST_SQUARES, "huber": Huber()}
_DEGREE_OPTIONS = ("criterion", "max_degree")


def methods_for(options: Options) -> tuple[Objective, Covariance]:
    objective = OBJECTIVES[options.loss]
    if options.family != "gaussian":
        from fitline.methods.families.likelihood import Likelihood

        objective = Likelihood.of(options)
    return objective, covariance_for(options)


def usable_frame(frame: ModelFrame, options: Options) -> ModelFrame:
    if not frame.spec.absorbed:
        return frame
    from fitline.passes.absorbing import without_perfect_levels

    require_options_for("y ~ x | firm", options)
    return without_perfect_levels(frame, counts=options.family == "poisson")


def fit_frame(frame: ModelFrame, options: Options) -> Fit:
    has_degree_options = any(getattr(options, name) != DEFAULTS[name] for name in _DEGREE_OPTIONS)
    if has_degree_options and not frame.spec.chooses_degrees:
        raise OptionError("criterion and max_degree need a poly(x) with no degree in the formula.")
    objective, covariance = methods_for(options)
    objective = objective.prepared(frame)
    design = learn_design(frame.sample(options.max_degree, options.shrinks))
    if design.smooth_terms:
        require_options_for("s(x)", options)
    with blas_for(frame.survey.tally.used * len(design.columns) ** 2):
        fit = replace(
            fit_design(frame, design, options, objective),
            totals=frame.survey.totals,
            read_settings=frame.read_settings,
            reading_notes=tuple(frame.notes()),
        )
        return _with_errors(fit, frame, covariance)


def _with_errors(fit: Fit, frame: ModelFrame, covariance: Covariance) -> Fit:
    """With what the residuals give: their correlation, a sandwich, and points to smear over."""
    series = frame.series("errors='ar1'") if fit.options.errors else None
    if series is not None:
        fit = fit_ar1(fit, series, frame.timeline)
    if isinstance(covariance, Sandwich):
        covariance, rows = covariance.prepared(fit, frame)
        regression = fit.regression(series or rows)
        if fit.ar1:
            regression = fit.ar1.whitened(regression, frame.timeline)
        fit = fit_sandwich(fit, regression, covariance)
    if series is not None and fit.ar1:
        fit = replace(fit, ar1=fit.ar1.with_last_row(fit, series))
    if fit.likelihood is None and is_curved(fit.design):
        fit = replace(fit, smearing=residual_points(fit.regression(frame.dataset)))
    return fit


def fit_design(frame: ModelFrame, design: Design, options: Options, objective: Objective) -> Fit:
    """The minimum of the objective, with its classic errors."""
    fit = replace(_first_fit(frame, design, options, objective), objective=objective)
    if fit.likelihood is None or not fit.searches:
        return minimised(fit, frame.dataset, options.alpha)

    from fitline.methods.families.degrees import best_degrees

    plain = options
    if options.shrinks:  # the degrees are chosen without the penalty
        plain = replace(options, penalty=None, alpha=None, l1_ratio=None)
    best = best_degrees(fit, frame.dataset, lambda own: fit_design(frame, own, plain, objective))
    if options.shrinks:
        return replace(fit_design(frame, best.design, options, objective), searches=best.searches)
    return best


def _first_fit(frame: ModelFrame, design: Design, options: Options, objective: Objective) -> Fit:
    """Least squares settles the aliased columns, the precision that is needed, and a start."""
    dataset, tally = frame.dataset, frame.survey.tally
    _require_enough_rows(design, options, tally)
    if design.spec.absorbed:
        from fitline.methods.absorbed import Absorber

        absorber = Absorber(frame)
        fit = fit_least_squares(dataset, design, options, tally, objective, absorber)
        return absorber.with_effects(fit)
    if options.shrinks and options.solver != "gd" and is_wide(design, tally.used, dataset):
        design, intercept = replace(design, centred=frozenset()), design.spec.intercept
        rows = objective.first_rows(Summariser.of(dataset, design))
        summary = rows.summary(rows.centring(True, intercept), False)  # for `update`
        only_the_mean = solve(summary, Goal(intercept, np.empty(0, np.intp)))
        return fit_of(only_the_mean, summary, design, options, tally, {})
    fit = fit_least_squares(dataset, design, options, tally, objective)
    if not fit.solution.rank:
        raise DataError("Every column of the model is zero, so there is nothing to fit.")
    return fit


def _step_for(fit: Fit) -> DirectStep:
    if not fit.design.smooth_terms:
        return DirectStep(fit)
    from fitline.methods.smoothing import SmoothStep

    return SmoothStep(fit)


def _warmed(fit: Fit, dataset: Dataset) -> Fit:
    """Newton's first steps are rough anyway, so on a large table they are taken on a sample."""
    share = max(20_000, 1000 * fit.solution.rank) / fit.tally.used
    if share > 0.2 or dataset.is_remote or fit.likelihood is None or fit.likelihood.firth:
        return fit
    pieces = dataset.collect(lambda b: b.take(spread_sample(b.size, int(share * b.size) + 1)))
    sample, step = LocalDataset.of_block(Block.joined(pieces)), _step_for(fit)
    step.typical_weight = 0.0  # what a sample separates, the table may not
    warm, converged = reweighted(fit, fit.regression(sample), step, slack=1e8, most=12)
    if not converged:
        return fit
    return replace(warm, solution=replace(fit.solution, coef=warm.solution.coef))


def minimised(fit: Fit, dataset: Dataset | None, alpha: float | None) -> Fit:
    """From the first fit to the minimum. Least squares needs no dataset, if it is given `alpha`."""
    converged = True
    if fit.options.shrinks:
        from fitline.methods.penalised import fit_penalised  # a plain fit does not wait for it

        fit, converged = fit_penalised(fit, dataset, alpha)
    elif fit.options.solver == "gd":
        from fitline.methods.descent import fit_by_descent

        fit = fit_by_descent(fit)
    elif dataset is not None:
        fit, converged = _by_steps(fit, dataset)
    if dataset is None or not fit.objective.iterates:
        return fit
    return fit.objective.concluded(fit, fit.regression(dataset), converged)


def _by_steps(fit: Fit, dataset: Dataset) -> tuple[Fit, bool]:
    step, converged = _step_for(fit), True
    fit = step.started(fit)
    if fit.absorbed:
        from fitline.methods import absorbed

        if fit.objective.iterates:
            fit, converged = absorbed.reweighted_with_effects(fit, dataset, step)
        return absorbed.with_statistics(step.finished(fit)), converged
    if fit.objective.iterates:
        fit, converged = reweighted(_warmed(fit, dataset), fit.regression(dataset), step)
    return step.finished(fit), converged


def refit(fit: Fit, frame: ModelFrame, changes: Mapping[str, Any]) -> tuple[Fit, ModelFrame]:
    """The fit of the same data after changes to its formula or options, and its rows."""
    changes = dict(changes)
    formula = changes.pop("formula", None)
    options = Options.of(with_changes(vars(fit.options), changes), "refit")
    reads_alike = options.roles == fit.options.roles and options.labelled == fit.options.labelled
    if formula is not None or not reads_alike:
        formula = fit.design.spec.formula if formula is None else formula
        frame = frame.revised(formula, options.roles, options.labelled)
    if not frame.spec.chooses_degrees:
        unasked = {name: DEFAULTS[name] for name in _DEGREE_OPTIONS if name not in changes}
        options = replace(options, **unasked)
    frame = usable_frame(frame, options)
    return fit_frame(frame, options), frame


def learn_design(sample: Sample) -> Design:
    design = with_centring(Design.learn(sample)).without_overflow()
    design.require_size()
    return design


def _require_enough_rows(design: Design, options: Options, tally: Tally) -> None:
    needed = len(design.with_degrees([1] * len(design.searched)).reported)
    if design.smooth_terms:  # whose penalties make do with fewer
        needed = min(needed, 2 + 2 * len(design.terms))
    if tally.used < (2 if options.shrinks else needed):
        dropped = f" (dropped: {tally.reasons() or tally.dropped})" if tally.dropped else ""
        advice = "Add rows." if options.shrinks else "Add rows, remove terms, or use a penalty."
        raise DataError(
            f"Too few rows: the model has {counted(needed, 'coefficient')} and the data have "
            f"{counted(tally.used, 'usable row')}{dropped}. {advice}"
        )
