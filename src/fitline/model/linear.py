"""`fit`, and the model that it returns."""

from __future__ import annotations

from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np

from fitline.errors import OptionError, quoted, require_number, suggestion
from fitline.formula.expressions import Name, text_of
from fitline.model import describing, records
from fitline.model.anova import anova_table
from fitline.model.base import FittedModel
from fitline.model.fitting import fit_intake
from fitline.model.intake import Intake
from fitline.model.inversion import invert
from fitline.model.options import Options
from fitline.model.prediction import Predictor
from fitline.model.state import Fit
from fitline.render.description import Description
from fitline.stats.fit_stats import FitStats
from fitline.stats.inference import coefficient_columns
from fitline.tables.reading import Reading
from fitline.tables.result import Table


class Model(FittedModel):
    """A fitted linear model. `fitline.fit` and `fitline.load` make these."""

    KIND = "linear"

    def __init__(self, fit: Fit, intake: Intake | None = None) -> None:
        super().__init__(fit.design.spec, fit.tally, fit.merge_case, intake)
        self._fit = fit

    @property
    def options(self) -> Options:
        return self._fit.options

    @cached_property
    def coefficients(self) -> Table:
        """term, estimate, se, t, p, ci_low, ci_high. An aliased term has NaN."""
        fit = self._fit
        terms = [fit.design.name(row) for row in fit.design.reported]
        return Table(
            {"term": terms, **coefficient_columns(fit.estimates, fit.standard_errors, fit.df)}
        )

    @property
    def stats(self) -> FitStats:
        return self._fit.stats

    @property
    def equation(self) -> str:
        return describing.equation(self._fit, limit=np.inf)

    @property
    def notes(self) -> list[str]:
        return describing.notes_of(self._fit)

    @property
    def details(self) -> dict[str, Any]:
        """What is particular to the method, such as `phi`, `scale` or `alpha`."""
        return dict(self._fit.details)

    @property
    def degrees(self) -> dict[str, int]:
        """What each poly(x) chose, by variable."""
        return {self._variables(text): sweep.chosen for text, sweep in self._fit.sweeps.items()}

    @property
    def degree_search(self) -> Table:
        """variable, degree, rss, the criterion's score, and whether the degree was chosen."""
        rows = [
            (self._variables(text), degree, rss, score, degree == sweep.chosen)
            for text, sweep in self._fit.sweeps.items()
            for degree, rss, score in zip(sweep.degrees, sweep.rss, sweep.scores, strict=True)
        ]
        return Table.of_rows(("variable", "degree", "rss", self.options.criterion, "chosen"), rows)

    def _variables(self, poly: str) -> str:
        arguments = next(f for f in self._spec.numerics if f.text == poly).arguments
        return ", ".join(a.name if isinstance(a, Name) else text_of(a) for a in arguments)

    def anova(self) -> Table:
        """Type II tests: term, sum_sq, df, f, p."""
        return anova_table(self._fit)

    def predict(
        self,
        data: Any,
        interval: str | None = None,
        level: float = 0.95,
        *,
        reading: Reading | None = None,
    ) -> Table:
        """One row for each row given: fit, then low and high if there is an `interval`, and note.

        `interval` is "confidence", for the mean, or "prediction", for a new observation.
        Predictions are on the scale of the formula's left side.
        """
        return self._predict(data, self.predictor(interval, level), reading)

    def predictor(self, interval: str | None = None, level: float = 0.95) -> Predictor:
        return Predictor(self._fit, interval, level)

    def invert(
        self, y: Any, interval: str = "prediction", level: float = 0.95, *, weight: float = 1.0
    ) -> Table:
        """For a model of one numeric predictor, the x that gives each y: y, x, low, high, note.

        The interval holds each x whose band contains y. `weight` is that of the new reading.
        """
        require_number("weight", weight, 0, strict=True)
        if interval is None:
            raise OptionError("invert needs an interval: 'confidence' or 'prediction'.")
        return invert(self._fit, y, interval, level, weight)

    def refit(self, formula: str | None = None, **options: Any) -> Any:
        """A new model of the same data, with another formula or other options of `fit`."""
        intake, current = self._rows("refit"), asdict(self.options)
        for name in options.keys() - current.keys():
            raise OptionError(f"{quoted(name)} is not an option of fit.{suggestion(name, current)}")
        # What belongs to a method goes when that method does.
        for owner, owned in (("se", ("cluster", "lag")), ("penalty", ("alpha", "l1_ratio"))):
            if options.get(owner, current[owner]) != current[owner]:
                current |= dict.fromkeys(owned)
        chosen = Options(**(current | options))
        if formula is not None or chosen.roles != self.options.roles:
            intake = Intake.of_formula(
                formula or self.formula, intake.source, chosen.roles, intake.reading
            )
        return model_of(intake, chosen)

    def describe(self) -> Description:
        return describing.describe(self._fit, self.coefficients)

    def to_dict(self) -> dict[str, Any]:
        """The results as `--json` prints them."""
        return self._plain(
            equation=self.equation,
            coefficients=self.coefficients,
            stats=asdict(self.stats),
            degrees=self.degrees,
            degree_search=self.degree_search,
            details=self.details,
        )

    def to_record(self) -> records.Record:
        return records.fit_record(self._fit)

    @classmethod
    def from_record(cls, record: records.Record) -> Model:
        return cls(records.fit_from(record))


def model_of(intake: Intake, options: Options) -> Any:
    return Model(fit_intake(intake, options), intake)


def fit(
    formula: str,
    data: Any,
    *,
    weights: str | None = None,
    se: str = "classic",
    cluster: str | None = None,
    lag: int | None = None,
    order: str | None = None,
    errors: str | None = None,
    loss: str = "squared",
    penalty: str | None = None,
    alpha: float | None = None,
    l1_ratio: float | None = None,
    solver: str = "exact",
    by: str | None = None,
    criterion: str = "bic",
    max_degree: int = 20,
    reading: Reading | None = None,
) -> Any:
    """Fit a linear model. Rows with a missing value are dropped and counted.

    Parameters
    ----------
    formula : str
        Such as ``"log(price) ~ poly(area) + rooms * city"``.
    data
        A path, a glob or a list of paths; a pandas, polars, Arrow or Dask table; or a dict.
    weights : str
        A column of precision weights: a row's error has variance sigma^2 / weight.
    se : "classic", "HC0" to "HC3", "newey-west" or "cluster"
        The kind of standard errors. `lag` goes with Newey-West, and `cluster` names a column.
    order : str
        The column that puts the rows in order of time. Without it, the order is the table's.
    errors : "ar1"
        Let each error lean on the one before it.
    loss : "squared" or "huber"
        Huber's loss limits the pull of outliers.
    penalty : "ridge", "lasso" or "elasticnet"
        Shrink the coefficients of the standardised columns, by `alpha` or as cross-validation
        finds best. `l1_ratio`, 0.5 by default, is the elastic net's share of lasso.
    solver : "exact" or "gd"
        Solve directly, or by gradient descent.
    by : str
        Fit one model for each value of this column.
    criterion : "bic", "aic" or "cv"
        How ``poly(x)`` chooses its degree, up to `max_degree`. "cv" is leave-one-out.
    reading : Reading
        How to read a file that is ambiguous.

    Examples
    --------
    >>> fit("y ~ x", {"x": [1, 2, 3, 4], "y": [3, 5, 7, 9]}).equation
    'y = 1 + 2*x'
    """
    options = Options(
        weights,
        se,
        cluster,
        lag,
        order,
        errors,
        loss,
        penalty,
        alpha,
        l1_ratio,
        solver,
        by,
        criterion,
        max_degree,
    )
    return model_of(Intake.of_formula(formula, data, options.roles, reading), options)
