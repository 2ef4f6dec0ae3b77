"""From a surveyed dataset to a fit, by whichever method the options ask for."""

from dataclasses import replace

from fitline.errors import DataError
from fitline.model.autoregression import fit_ar1
from fitline.model.designing import learn_design, require_enough_rows
from fitline.model.exact import fit_least_squares, summariser_for
from fitline.model.huber import fit_huber
from fitline.model.intake import Intake
from fitline.model.meats import Clustered, Heteroscedastic, NeweyWest
from fitline.model.options import Options
from fitline.model.sandwich import fit_sandwich
from fitline.model.shrinkage import fit_by_descent, fit_penalised
from fitline.model.state import Fit
from fitline.passes.dataset import Dataset
from fitline.passes.regression import Regression
from fitline.tables.block import Field


def regression_of(fit: Fit, dataset: Dataset) -> Regression:
    summariser = summariser_for(dataset, fit.design)
    return Regression(
        summariser.dataset, fit.design, summariser.rows_of, fit.solution, fit.tally.used
    )


def fit_intake(intake: Intake, options: Options) -> Fit:
    design, tally = learn_design(intake, options), intake.survey.tally
    require_enough_rows(design, options, tally)
    fit = fit_least_squares(intake.dataset, design, options, tally)
    if not fit.solution.rank:
        raise DataError("Every column of the model is zero, so there is nothing to fit.")
    fit = replace(fit, notes=tuple(intake.notes()), carried=intake.carried)
    if options.penalty:
        return fit_penalised(fit, intake.dataset, options.alpha)
    if options.solver == "gd":
        fit = fit_by_descent(fit)
    if options.errors == "ar1":
        if fit.is_perfect:
            raise DataError("The fit is perfect, so there are no errors for errors='ar1' to model.")
        return fit_ar1(fit, regression_of(fit, intake.series("errors='ar1'")))
    if options.loss == "huber":
        return fit_huber(fit, regression_of(fit, intake.dataset))
    if options.se == "cluster":
        column = Field(str(options.cluster), "category")
        meat = Clustered(column, intake.survey.levels[column.name])
        return fit_sandwich(fit, regression_of(fit, intake.dataset), meat)
    if options.se == "newey-west":
        series = regression_of(fit, intake.series("se='newey-west'"))
        return fit_sandwich(fit, series, NeweyWest(options.lag, tally.used))
    if options.se != "classic":
        return fit_sandwich(fit, regression_of(fit, intake.dataset), Heteroscedastic(options.se))
    return fit
