"""Set a fit and its rows before the checks."""

from dataclasses import replace
from typing import Any

import numpy as np

from fitline.checks.finding import CannotRun, FindingsByName
from fitline.checks.influence import influence_columns, joined
from fitline.checks.subject import Subject
from fitline.core.solvers.degree import rounding_rss
from fitline.core.solvers.least_squares import solve
from fitline.errors import DataError, counted
from fitline.methods.ar1 import innovations
from fitline.methods.fitting import regression_of
from fitline.methods.huber import huber_weights, winsorised
from fitline.methods.least_squares import goal_for
from fitline.methods.options import SANDWICHES
from fitline.methods.state import Fit
from fitline.passes.model_frame import ModelFrame
from fitline.passes.regression import Regression, ResidualBlock
from fitline.render.findings import findings_text
from fitline.tables.result import Table, plain


def require_same_rows(fit: Fit, frame: ModelFrame) -> None:
    """A table in memory is not copied, so it may have been changed since the fit."""
    same = frame.survey.tally.used == fit.tally.used and all(
        set(frame.survey.levels[name]) == set(levels) for name, levels in fit.design.levels.items()
    )
    if same:
        with np.errstate(all="ignore"):
            rss = regression_of(fit, frame.dataset).reduce(
                lambda part: part.weighted_residuals @ part.weighted_residuals
            )
        # Penalties and descent work in float64, so their RSS is known only to 1e-13 of the total.
        slack = 1e13 if fit.options.penalty or fit.options.solver == "gd" else 1e4
        same = abs(rss - fit.stats.rss) <= 1e-7 * fit.stats.rss + slack * rounding_rss(fit.summary)
    if not same:
        raise DataError(
            "These are not the rows that the model was fitted to, or they have changed "
            "since. Fit again."
        )


def subject_of(fit: Fit, frame: ModelFrame) -> Subject | CannotRun:
    """Every kind of fit is checked through the least-squares problem that it stands for."""
    if fit.options.penalty:
        if fit.tally.used <= len(fit.design.reported):
            return CannotRun(
                "The checks use the fit without its penalty, which needs more rows than columns."
            )
        fit = replace(fit, solution=solve(fit.summary, goal_for(fit.change)).solution)
    regression = regression_of(fit, frame.dataset)
    ordered = regression_of(fit, frame.ordered)
    perfect = regression.rss <= rounding_rss(fit.summary)
    if fit.options.loss == "huber" and np.isnan(fit.stats.sigma):
        return CannotRun("Most rows lie exactly on the fit, so there is no scatter to examine.")

    if fit.options.errors:
        regression = ordered = innovations(fit, ordered)
    elif fit.options.loss == "huber":
        regression, ordered = winsorised(fit, regression), winsorised(fit, ordered)
    series = None if frame.repeats_times else ordered
    differenced = fit.options.errors is not None
    return Subject(regression, series, fit.change, perfect, differenced, _handled(fit))


def _handled(fit: Fit) -> dict[str, str]:
    options, handled = fit.options, {}
    allowed = f" The {options.se} standard errors allow for this; prediction intervals do not."
    if options.se != "classic":
        handled["heteroscedasticity"] = allowed
    if options.se not in ("classic", *SANDWICHES):
        handled["autocorrelation"] = (
            allowed.replace("this", "this within clusters") if options.cluster else allowed
        )
    if options.loss == "huber":
        rows = counted(int(fit.number("downweighted")), "row")
        handled["outliers"] = (
            f"Huber regression gives less weight to the {rows} furthest from the fit."
        )
        handled["normality"] = (
            "Huber regression does not assume normal errors, though its prediction intervals do."
        )
    if options.penalty:
        handled["collinearity"] = " The penalty steadies the estimates."
    return handled


def influence_table(fit: Fit, frame: ModelFrame) -> Table:
    subject = subject_of(fit, frame)
    if isinstance(subject, CannotRun):
        raise DataError(str(subject))
    regression: Regression = subject.regression
    rss, df = regression.rss * (not subject.perfect) or np.nan, regression.df_resid
    scale = fit.number("scale") if fit.options.loss == "huber" else None
    if scale is not None:
        regression, rss = regression_of(fit, frame.dataset), scale**2 * df

    penalised, solution = bool(fit.options.penalty), fit.solution

    def of_part(part: ResidualBlock) -> dict[str, np.ndarray]:
        columns = influence_columns(part, rss, df)
        if penalised:  # show the model's own fit
            own = ResidualBlock(part.block, part.rows, solution)
            return columns | {"fitted": own.fitted, "residual": own.residuals}
        if scale is None:
            return columns

        # An outlier does not inflate Huber's scale, so there is nothing to leave it out of.
        dffits = np.sign(part.residuals) * np.sqrt(columns["cooks_d"] * part.solution.rank)
        weight = huber_weights(part.weighted_residuals, scale)
        return columns | {"rstudent": columns["rstandard"], "dffits": dffits, "weight": weight}

    columns = joined(*regression.collect(of_part))
    if fit.options.errors:  # show the fit in the data's units, and not in differences
        own = regression_of(fit, regression.dataset).collect(
            lambda part: {"fitted": part.fitted, "residual": part.residuals}
        )
        columns |= joined(*own)
    labels = frame.source.row_labels(frame.spec.fields)
    table = Table(
        columns | frame.dataset.locations(columns["row"]),
        None if labels is None else labels[columns["row"]],
    )
    return table.take(np.argsort(columns["row"])) if fit.options.order else table


class Findings(FindingsByName):
    """The seven findings by name, such as `findings["outliers"]`. It prints as the verdicts."""

    def __repr__(self) -> str:
        return findings_text(self)

    def _repr_html_(self) -> str:
        from fitline.render.page import notebook_view

        return notebook_view(findings=self)

    def to_dict(self) -> dict[str, Any]:
        """The findings as `--json` prints them. It tries no remedy that has not been tried."""
        fields = "flagged", "status", "message", "statistics", "rows", "terms"
        return {
            name: plain({field: getattr(finding, field) for field in fields})
            | dict(zip(("remedy", "remedy_outcome"), finding.tried or (None, None), strict=True))
            for name, finding in self.items()
        }
