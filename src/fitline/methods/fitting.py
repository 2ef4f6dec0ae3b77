"""From a surveyed dataset to a fit, by whichever method the options ask for."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from fitline.errors import DataError, OptionError, counted, quoted, suggestion
from fitline.formula.basis_change import with_centring
from fitline.formula.design import Design
from fitline.formula.matrix import basis_moments
from fitline.formula.survey import Tally
from fitline.methods.ar1 import fit_ar1
from fitline.methods.covariances import Clustered, Heteroscedastic, NeweyWest
from fitline.methods.huber import fit_huber
from fitline.methods.least_squares import fit_least_squares, summariser_for
from fitline.methods.options import Options, with_changes
from fitline.methods.penalised import fit_by_descent, fit_penalised
from fitline.methods.sandwich import fit_sandwich
from fitline.methods.state import Fit
from fitline.passes.dataset import Dataset
from fitline.passes.model_frame import ModelFrame
from fitline.passes.regression import Regression
from fitline.tables.block import Field


def regression_of(fit: Fit, dataset: Dataset) -> Regression:
    summariser = summariser_for(dataset, fit.design)
    return Regression(
        summariser.dataset, fit.design, summariser.rows_of, fit.solution, fit.tally.used
    )


def fit_frame(frame: ModelFrame, options: Options) -> Fit:
    design, tally = learn_design(frame, options), frame.survey.tally
    require_enough_rows(design, options, tally)
    fit = fit_least_squares(frame.dataset, design, options, tally)
    if not fit.solution.rank:
        raise DataError("Every column of the model is zero, so there is nothing to fit.")
    fit = replace(fit, notes=tuple(frame.notes()), read_settings=frame.read_settings)
    if options.penalty:
        return fit_penalised(fit, frame.dataset, options.alpha)
    if options.solver == "gd":
        fit = fit_by_descent(fit)
    if options.errors == "ar1":
        if fit.is_perfect:
            raise DataError("The fit is perfect, so there are no errors for errors='ar1' to model.")
        return fit_ar1(fit, regression_of(fit, frame.series("errors='ar1'")))
    if options.loss == "huber":
        return fit_huber(fit, regression_of(fit, frame.dataset))
    if options.se == "cluster":
        column = Field(str(options.cluster), "category")
        meat = Clustered(column, frame.survey.levels[column.name])
        return fit_sandwich(fit, regression_of(fit, frame.dataset), meat)
    if options.se == "newey-west":
        series = regression_of(fit, frame.series("se='newey-west'"))
        return fit_sandwich(fit, series, NeweyWest(options.lag, tally.used))
    if options.se != "classic":
        return fit_sandwich(fit, regression_of(fit, frame.dataset), Heteroscedastic(options.se))
    return fit


def refit(fit: Fit, frame: ModelFrame, changes: Mapping[str, Any]) -> tuple[Fit, ModelFrame]:
    """The fit of the same data after changes to its formula or options, and its rows."""
    changes, current = dict(changes), asdict(fit.options)
    formula = changes.pop("formula", None)
    for name in changes.keys() - current.keys():
        raise OptionError(f"{quoted(name)} is not an option of refit.{suggestion(name, current)}")
    options = Options(**with_changes(current, changes))
    if formula is not None or options.roles != fit.options.roles:
        frame = frame.revised(
            fit.design.spec.formula if formula is None else formula, options.roles
        )
    if all(factor.degree for factor in frame.spec.numerics):
        unasked = {"criterion", "max_degree"} - changes.keys()
        options = replace(options, **{name: getattr(Options, name) for name in unasked})
    return fit_frame(frame, options), frame


def learn_design(frame: ModelFrame, options: Options) -> Design:
    design = with_centring(
        Design.learn(frame.spec, frame.survey, frame.declared_orders(), options.max_degree)
    )
    search = options.criterion, options.max_degree
    if not design.limits and search != (Options.criterion, Options.max_degree):
        raise OptionError("criterion and max_degree need a poly(x) with no degree in the formula.")
    design = design.without_overflow()
    design.require_size()
    # A penalty on plain powers would depend on the offset of x, so it acts on orthonormal ones.
    orthonormal = [
        f for f in design.spec.numerics if f.orthonormal or (f.degree is None and options.penalty)
    ]
    moments = {f.text: frame.dataset.reduce(partial(basis_moments, design, f)) for f in orthonormal}
    return replace(design, moments=moments) if moments else design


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
