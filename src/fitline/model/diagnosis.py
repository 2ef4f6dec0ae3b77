"""Set a fit and its rows before the checks."""

from dataclasses import replace
from functools import partial

import numpy as np

from fitline.checks.finding import CannotRun
from fitline.checks.influence import Columns, influence_columns, joined
from fitline.checks.subject import Subject
from fitline.core.arrays import Array
from fitline.core.solvers.degree import rounding_rss
from fitline.errors import DataError
from fitline.methods.fitting import refit
from fitline.methods.state import Fit
from fitline.passes.model_frame import ModelFrame
from fitline.passes.regression import ResidualBlock
from fitline.tables.result import Table


def require_same_rows(fit: Fit, frame: ModelFrame) -> None:
    """A table in memory is not copied, so it may have been changed since the fit."""
    same = frame.survey.tally.used == fit.tally.used and all(
        set(frame.survey.levels[name]) == set(levels) for name, levels in fit.design.levels.items()
    )
    if same:
        with np.errstate(all="ignore"):
            misfit = fit.objective.misfit(fit.regression(frame.dataset))

        # Penalties and descent work in float64, so their RSS is known only to 1e-13 of the total.
        slack = 1e13 if fit.penalty or fit.descent else 1e4
        rounding = 1e-9 * fit.tally.used if fit.likelihood else slack * rounding_rss(fit.summary)
        same = abs(misfit - fit.stats.deviance) <= 1e-7 * fit.stats.deviance + rounding
    if not same:
        raise DataError(
            "These are not the rows that the model was fitted to, or they have changed "
            "since. Fit again."
        )


def subject_of(fit: Fit, frame: ModelFrame) -> Subject | CannotRun:
    """Every kind of fit is checked through the least-squares problem that it stands for."""
    handled = {name: how for method in fit.methods for name, how in method.handled().items()}
    if fit.penalty:
        if fit.tally.used <= len(fit.design.reported):
            return CannotRun(
                "The checks use the fit without its penalty, which needs more rows than columns."
            )
        try:
            fit, frame = refit(fit, frame, {"penalty": None, "solver": "exact"})
        except DataError as error:
            return CannotRun(f"The checks use the fit without its penalty. {error}")

    scale, own = fit.objective.robust_scale(), fit.regression(frame.dataset)
    if scale is not None and np.isnan(fit.stats.sigma):
        return CannotRun("Most rows lie exactly on the fit, so there is no scatter to examine.")
    regression, ordered = map(fit.objective.scores, (own, fit.regression(frame.ordered)))
    perfect = regression.rss <= (
        1e-16 * regression.count if fit.likelihood else rounding_rss(fit.summary)
    )
    if fit.ar1:
        regression = ordered = fit.ar1.innovations(ordered, frame.timeline_by(fit.ar1.clock))
    series = None if frame.repeats_times else ordered
    if series is not None and fit.options.panel:
        series = replace(series, panel=frame.timeline)
    unclipped = None if scale is None else replace(own, scale=scale)
    return Subject(
        regression,
        series,
        fit.change,
        perfect,
        bool(fit.ar1),
        handled,
        unclipped,
        fit if fit.likelihood else None,
        frame,
    )


def influence_table(fit: Fit, frame: ModelFrame) -> Table:
    subject = subject_of(fit, frame)
    if isinstance(subject, CannotRun):
        raise DataError(str(subject))
    if fit.absorbed:
        fit.absorbed.require_leverages("influence")
    regression = subject.unclipped or subject.regression
    rss = np.nan if subject.perfect else regression.rss
    df, scale = regression.df_resid, regression.scale
    objective, solution = fit.objective, fit.solution
    rows_of, extra_df = fit.regression(frame.dataset).rows_of, regression.extra_df
    changed, spec, in_family = bool(fit.penalty or fit.ar1), fit.design.spec, bool(fit.likelihood)
    measure = partial(influence_columns, rss=rss, df_resid=df, scale=scale, extra_df=extra_df)
    if subject.likelihood:
        from fitline.checks.families import influence

        measure = partial(
            influence.influence_columns,
            subject.likelihood,
            subject.likelihood.dispersion,
            extra_df=extra_df,
        )

    def of_part(part: ResidualBlock) -> Columns:
        columns = measure(part)
        if changed:  # show the model's own fit, and not the one that is checked
            part = ResidualBlock(part.block, rows_of(part.block, True), solution)
            columns["fitted"] = objective.inverse_link(part.linear + spec.offset(part.block))
            columns["residual"] = spec.response_values(part.block) - columns["fitted"]
        elif not in_family and (spec.offsets or spec.absorbed):
            columns["fitted"] = spec.response_values(part.block) - columns["residual"]
        columns.pop("least_quantile", None)
        if scale is not None:
            columns["weight"] = objective.working_rows(part).weights / part.weights
        return columns

    columns = joined(*regression.collect(of_part))
    labels = frame.source.row_labels(frame.spec.fields)
    index = None if labels is None else labels[columns["row"]]
    table = Table(columns | frame.dataset.locations(columns["row"]), index)
    return table.take(np.argsort(columns["row"])) if fit.options.order else table


def fitted_and_residuals(fit: Fit, frame: ModelFrame) -> Array:
    spec, likelihood = fit.design.spec, fit.likelihood

    def of_part(part: ResidualBlock) -> Array:
        y = spec.response_values(part.block)
        if likelihood is None:
            return np.array([y - part.residuals, part.residuals])
        from fitline.checks.families.influence import fitted_means

        return np.array([fitted := fitted_means(likelihood, part), y - fitted])

    return np.hstack(fit.regression(frame.dataset).collect(of_part))
