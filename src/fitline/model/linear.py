"""The model that `fit` returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.checks.box_cox import BoxCox, box_cox
from fitline.checks.finding import CannotRun, Plan
from fitline.core.arrays import Array
from fitline.core.runtime.threads import blas_for
from fitline.errors import DataError, OptionError, require_number
from fitline.formula.expressions import Name, text_of
from fitline.formula.matrix import rows_per_block
from fitline.methods.fitting import fit_frame, refit, usable_frame
from fitline.methods.options import PLAIN_METHODS, Options
from fitline.methods.smearing import own_units, residual_points
from fitline.methods.smoothing import smooth_tests
from fitline.methods.state import Fit
from fitline.methods.updating import require_updatable, updated
from fitline.model import describing
from fitline.model.anova import anova_table
from fitline.model.base import FittedModel
from fitline.model.diagnosis import fitted_and_residuals, influence_table, require_same_rows
from fitline.model.findings import Findings
from fitline.model.one_series import require_one_series
from fitline.model.predict.answering import BlockPredictor
from fitline.model.predict.first_rows import Checksum, checksums_of, starts_as_fitted
from fitline.model.predict.inversion import invert
from fitline.model.predict.linear import Predictor, smearing_note
from fitline.model.remedies.plan import plan_for
from fitline.model.remedies.search import remedy_for
from fitline.model.remedies.stages import Stages
from fitline.model.remedies.trial import Trial
from fitline.model.saving import records
from fitline.passes.dataset import Dataset
from fitline.passes.model_frame import ModelFrame
from fitline.render.description import Description
from fitline.stats.fit_stats import FitStats
from fitline.stats.inference import coefficient_columns
from fitline.tables.reading import Reading
from fitline.tables.result import Table
from fitline.tables.source import Source

if TYPE_CHECKING:  # a fit that draws nothing does not wait for the charts
    from fitline.model.answers.cells import Asked
    from fitline.model.answers.result import Answers
    from fitline.render.chart import Chart

_REMEDY_CELLS = 250_000  # rows x columns, above which remedies wait until they are asked for


class Model(FittedModel):
    """A fitted linear model. `fitline.fit` and `fitline.load` make these.

    `rows` counts the rows: total, used, dropped, and missing by column.

    >>> model = fitline.fit("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]})
    >>> model.coefficients["estimate"], round(model.stats.r2, 2)
    (array([2.2, 0.6]), 0.6)
    """

    _KIND = "linear"

    def __init__(self, fit: Fit, frame: ModelFrame | None = None, scale: str = "response") -> None:
        super().__init__(fit.design.spec, fit.tally, fit.read_settings, frame)
        self._fit, self._default_scale = fit, scale
        self._checksums: list[Checksum] = []
        if frame is not None and fit.ar1 and fit.ar1.clock is None:
            self._checksums = checksums_of(frame)

    def _scale(self, asked: str | None) -> str:
        return self._default_scale if asked is None else asked

    @property
    def options(self) -> Options:
        """Those of `fit`, such as `options.se`."""
        return self._fit.options

    @cached_property
    def coefficients(self) -> Table:
        """term, estimate, se, t, p, ci_low, ci_high. An aliased or separated term has NaN.

        Under the logit or log link, exp(estimate) follows as odds_ratio, rate_ratio or mean_ratio,
        with ratio_low and ratio_high.
        """
        fit = self._fit
        terms = [fit.design.name(row) for row in fit.design.reported[fit.listed]]
        errors = describing.testable_errors(fit)
        columns = coefficient_columns(fit.estimates[fit.listed], errors, fit.df)
        if fit.likelihood and (ratio := fit.likelihood.ratio_name):
            sources = {ratio: "estimate", "ratio_low": "ci_low", "ratio_high": "ci_high"}
            with np.errstate(over="ignore"):
                columns |= {name: np.exp(columns[source]) for name, source in sources.items()}
        return Table({"term": terms, **columns, "se": fit.standard_errors[fit.listed]})

    @property
    def smooths(self) -> Table:
        """term, edf, f, df, p: each smooth's effective df, and the test that it has no effect."""
        rows = [(term, edf, f / df, df, p) for term, edf, f, df, p in smooth_tests(self._fit)]
        return Table.of_rows(("term", "edf", "f", "df", "p"), rows)

    @property
    def absorbed(self) -> Table:
        """effect, level, estimate. The first effect holds the intercept, and the others start at 0.

        Levels that the rows do not connect cannot be compared.
        """
        fit = self._fit
        if fit.absorbed is None:
            return Table.of_rows(("effect", "level", "estimate"), [])
        pairs = zip(fit.absorbed.numberings, fit.absorbed.effects, strict=True)
        by_column, tables = {own.column: (own, values) for own, values in pairs}, list[Table]()
        constant = fit.estimates[0] + sum(by_column[key][1][0] for key in self._spec.absorbed)
        for numbering, values in map(by_column.__getitem__, self._spec.absorbed):
            columns = {
                "effect": [numbering.column.name] * len(values),
                "level": list(map(numbering.name, range(len(values)))),
                "estimate": values - values[0] + (0.0 if tables else constant),
            }
            tables.append(Table(columns))
        return Table.stacked(tables)

    @property
    def stats(self) -> FitStats:
        """n, rank, df_resid, sigma, rss, r2, adj_r2, f, f_p, loglik, aic, bic.

        A family has deviance and null_deviance in the place of rss and R2.
        """
        return self._fit.stats

    @property
    def equation(self) -> str:
        """The fitted equation, with enough digits to give the same curve."""
        return describing.equation(self._fit, limit=np.inf)

    @property
    def notes(self) -> list[str]:
        return [*describing.notes_of(self._fit), *self._scale_notes()]

    def _scale_notes(self) -> list[str]:
        if self._default_scale == "response":
            return []
        left, own = text_of(self._spec.response), text_of(own_units(self._fit.design)[0])
        return [
            f"The coefficients, fitted values and residuals are those of {left}. Predictions, "
            f"means, contrasts and slopes are in units of {own}, unless scale is 'response'."
        ]

    @property
    def details(self) -> dict[str, Any]:
        """What is particular to the method, such as `phi`, `scale` or `alpha`."""
        return {key: value for own in self._fit.methods for key, value in own.details().items()}

    @property
    def degrees(self) -> dict[str, int]:
        """What each poly(x) chose, by variable."""
        return {self._variables(text): search.chosen for text, search in self._fit.searches.items()}

    @property
    def degree_search(self) -> Table:
        """variable, degree, rss or deviance, the criterion's score, and whether it was chosen."""
        rows = [
            (self._variables(text), degree, rss, score, degree == search.chosen)
            for text, search in self._fit.searches.items()
            for degree, rss, score in zip(search.degrees, search.rss, search.scores, strict=True)
        ]
        misfit = "deviance" if self._fit.likelihood else "rss"
        return Table.of_rows(("variable", "degree", misfit, self.options.criterion, "chosen"), rows)

    def _variables(self, poly: str) -> str:
        arguments = next(f for f in self._spec.factors if f.text == poly).arguments
        return ", ".join(a.name if isinstance(a, Name) else text_of(a) for a in arguments)

    def anova(self) -> Table:
        """Type II tests: term, sum_sq, df, f, p, and a last row for the residuals; or
        for a family term, chi2, df, p.

        They are Wald tests under robust errors, and otherwise F or likelihood-ratio tests.
        """
        return anova_table(self._fit, lambda: self._checked_frame("anova"))

    @property
    def vcov(self) -> Array:
        """The covariance matrix of the `coefficients`, with NaN where one has no `se`."""
        fit = self._fit
        if not fit.has_errors:
            raise OptionError("A penalised fit has no covariance. Refit with penalty=None.")
        factor = fit.shown(fit.cov_factor)[fit.design.reported]
        factor[np.isnan(fit.standard_errors)] = np.nan
        return factor[fit.listed] @ factor[fit.listed].T

    @property
    def fitted(self) -> Array:
        """The fitted mean of each row that was used, in the table's order."""
        return self._fitted_and_residuals("fitted")[0]

    @property
    def residuals(self) -> Array:
        """The response less `fitted`."""
        return self._fitted_and_residuals("residuals")[1]

    def _fitted_and_residuals(self, purpose: str) -> Array:
        return fitted_and_residuals(self._fit, self._checked_frame(purpose))

    @cached_property
    def _means(self) -> dict[str, float]:
        fit = self._fit
        totals = fit.totals
        if any(field.name not in totals for field in self._spec.averaged_fields):  # an older file
            totals = self._training_frame("means").survey.totals
        return {name: total / fit.tally.used for name, total in totals.items()}

    def means(self, of: Asked, by: Asked = None, *, scale: str | None = None) -> Answers:
        """The mean for each level of a predictor, with the others balanced, as in R's emmeans.

        Numbers stand at their means, and other categories count equally. `of` and `by` take a name,
        a list of names, or a dict that gives values, such as `{"age": [30, 50]}`. `scale` is as in
        `predict`.

        >>> data = {"g": list("aabb"), "y": [1, 3, 6, 8]}
        >>> fitline.fit("y ~ g", data).means("g")["estimate"]
        array([2., 7.])
        """
        from fitline.model.answers.means import means_table

        return means_table(self._fit, of, by, self._scale(scale), self._means)

    def contrasts(
        self,
        of: Asked,
        by: Asked = None,
        *,
        adjust: str | None = None,
        versus: Any = None,
        scale: str | None = None,
    ) -> Answers:
        """The differences of `means`: all pairs, or each level less that named by `versus`.

        Within each value of `by`, p-values and intervals allow for their number by `adjust`:
        "tukey" (the default for all pairs), "holm" (with `versus`), "bonferroni" or "none".

        >>> data = {"g": list("aabb"), "y": [1, 3, 6, 8]}
        >>> fitline.fit("y ~ g", data).contrasts("g").row("a - b")["estimate"]
        -5.0
        """
        from fitline.model.answers.means import contrasts_table

        return contrasts_table(self._fit, of, by, adjust, versus, self._scale(scale), self._means)

    def slopes(self, of: str, by: Asked = None, *, scale: str | None = None) -> Answers:
        """The mean over the rows of the slope in a number, or of the change from a base level.

        A category in `by` takes each level's own rows, and a number is set to each value in turn.
        The rows are needed unless the slope is the same in all of them.

        >>> data = {"x": [1, 2, 3, 4, 5], "y": [1, 4, 9, 16, 25]}
        >>> fitline.fit("y ~ x + I(x^2)", data).slopes("x")["estimate"].round(6)
        array([6.])
        """
        return self._slopes(of, self._scale(scale), by)

    def _slopes(
        self,
        of: str,
        scale: str,
        by: Asked = None,
        ends: tuple[float, float] | None = None,
        step: float | None = None,
    ) -> Answers:
        from fitline.model.answers.slopes import slopes_table

        def rows() -> Dataset:
            return self._checked_frame("slopes").dataset.in_pieces(rows_per_block(self._fit.design))

        return slopes_table(self._fit, of, by, scale, self._means, rows, ends, step)

    def test(self, *hypotheses: str | Sequence[str]) -> Table:
        """Wald's test of linear hypotheses about the coefficients. Several make one joint test.

        The row has hypothesis, estimate (left less right), se, ci_low, ci_high, f, df, p and note.

        >>> data = {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]}
        >>> fitline.fit("y ~ x", data).test("x = 1")["estimate"].round(6)
        array([-0.4])
        """
        from fitline.model.answers.hypotheses import test_table

        texts = [text for own in hypotheses for text in ([own] if isinstance(own, str) else own)]
        if not texts or not self._fit.has_errors:
            raise OptionError("test needs a hypothesis such as 'x = 0', and a fit with no penalty.")
        return test_table(self._fit, texts)

    def predict(
        self,
        data: Any,
        interval: str | None = None,
        level: float = 0.95,
        *,
        scale: str | None = None,
        reading: Reading | None = None,
    ) -> Table:
        """One row for each row given: fit, then low and high if there is an `interval`, and note.

        `interval` is "confidence", for the mean, or "prediction", for a new observation.
        By default, `scale="response"`, predictions are on the scale of the formula's left side. For
        a family they are its mean, or with `scale="link"` the linear predictor. `scale="original"`
        undoes a transform such as log(y), and gives the mean of y itself. It is the default where
        `mend` chose the transform.

        >>> model = fitline.fit("y ~ x", {"x": [1, 2, 3, 4], "y": [3, 5, 7, 9]})
        >>> model.predict({"x": [2.5, 10]})["note"].tolist()
        ['', 'extrapolation: x is outside 1 to 4']
        """
        return self._predict(data, self._predictor(interval, level, scale), reading)

    def _predictor(
        self, interval: str | None = None, level: float = 0.95, scale: str | None = None
    ) -> Predictor:
        return Predictor(self._fit, interval, level, self._scale(scale))

    def _suited(self, predictor: BlockPredictor, source: Source) -> BlockPredictor:
        """In the table that was fitted, AR(1) forecasts start after its own rows."""
        fit, is_fitted = self._fit, partial(starts_as_fitted, self._spec, self._checksums, source)
        if not (fit.ar1 and self._checksums and source.settling(is_fitted)):
            return predictor
        assert isinstance(predictor, Predictor)
        ar1 = replace(fit.ar1, rows_after=fit.ar1.rows_after - fit.tally.total)
        return replace(predictor, fit=replace(fit, ar1=ar1))

    def invert(
        self,
        y: Any,
        interval: str = "auto",
        level: float = 0.95,
        *,
        weight: float = 1.0,
        scale: str | None = None,
    ) -> Table:
        """For a model of one numeric predictor, the x that gives each y: y, x, low, high, note.

        The interval holds each x whose band contains y. `weight` is that of the new reading,
        such as 3 for the mean of three; a confidence band has no use for it. "auto" takes the
        prediction band, but for a binomial the confidence band: `invert(0.5)` is then the LD50.
        `scale` is that of y, as in `predict`. Dates are given as ISO text.
        """
        require_number("weight", weight, 0, strict=True)
        if interval is None:
            raise OptionError("invert needs an interval: 'confidence' or 'prediction'.")
        if interval == "auto":
            interval = "confidence" if self.options.family == "binomial" else "prediction"
        return invert(self._fit, y, interval, level, weight, self._scale(scale))

    def refit(self, formula: str | None = None, **options: Any) -> Model:
        """A new model of the same data, with another formula or other options of `fit`."""
        if options.get("by") is not None:
            raise OptionError("refit gives one model. For one to each group, use fit(..., by=...).")
        fit, frame = refit(
            self._fit, self._training_frame("refit"), {"formula": formula, **options}
        )
        require_one_series(frame)
        is_same = formula is None and fit.likelihood is None
        return Model(fit, frame, self._default_scale if is_same else "response")

    def update(
        self, data: Any, *, forgetting: float = 1.0, reading: Reading | None = None
    ) -> Model:
        """A new model, equal to one fit on the old rows and these. The old rows are not needed.

        With `forgetting` below 1, each new row makes all before it count that many times as much.
        """
        require_number("forgetting", forgetting, 0, 1, strict=True)
        require_updatable(self._fit)
        frame = self._more_rows(data, reading)
        return Model(updated(self._fit, frame, forgetting), scale=self._default_scale)

    def with_data(self, data: Any, *, reading: Reading | None = None) -> Model:
        """A loaded or updated model, joined again with all the rows that it was fitted to."""
        fit, frame = self._fit, usable_frame(self._more_rows(data, reading), self.options)
        if fit.absorbed:  # what the effects take out of each column is not saved
            again = fit_frame(frame, self.options)
            fit = replace(again, stats=fit.stats, tally=fit.tally)
        require_same_rows(fit, frame)
        if smearing_note(fit):
            points = residual_points(fit.regression(frame.dataset))
            fit = replace(fit, smearing=points, rough_smearing=False)
        return Model(fit, frame, self._default_scale)

    def _checked_frame(self, purpose: str) -> ModelFrame:
        frame = self._training_frame(purpose)
        if frame.source.may_change:
            require_same_rows(self._fit, frame)
        return frame

    @cached_property
    def _trial(self) -> Trial:
        return Trial(self._fit, self._training_frame("check"))

    @cached_property
    def _mended(self) -> tuple[Plan | None, Trial]:
        with blas_for(self.rows.used * len(self._fit.design.columns) ** 2):
            return plan_for(self._trial)

    def check(self, *, remedies: bool | None = None) -> Findings:
        """Look for the classic problems of a regression, and for one plan that mends them.

        That takes more fits. By default they are made at once on small data, and on large data only
        when the `plan`, or a finding's own `remedy`, is asked for.

        >>> x = np.arange(30.0)
        >>> model = fitline.fit("y ~ x", {"x": x, "y": (x - 9) ** 2 + np.sin(x**2)})
        >>> model.check().plan
        {'formula': 'y ~ x + I(x^2)'}
        """
        self._checked_frame("check")
        stages = Stages(self._trial)
        with blas_for(self.rows.used * len(self._fit.design.columns) ** 2):
            findings = Findings(list(map(replace, self._trial.findings)), lambda: self._mended[0])
        for finding in map(findings.__getitem__, findings.flagged):
            finding.trial = partial(remedy_for, stages, finding)
        small = self.rows.used * len(self._fit.design.reported) <= _REMEDY_CELLS
        if remedies or (remedies is None and small):
            _ = findings.plan
            # What the plan mends needs no remedy of its own in the printout.
            left = findings.planned.left if findings.planned else findings.flagged
            for name in set(left) & set(findings.flagged):
                _ = findings[name].remedy
        return findings

    def mend(self) -> Model:
        """The model under `check().plan`; or this one, if there is no plan.

        If the plan transforms the response, predictions and answers stay in the response's units.
        """
        self._checked_frame("mend")
        plan, trial = self._mended
        if plan is None:
            return self
        left, inside = trial.fit.design.spec.response, own_units(trial.fit.design)[0]
        if left == self._spec.response:
            return Model(trial.fit, trial.frame, self._default_scale)
        return Model(trial.fit, trial.frame, "response" if left == inside else "original")

    def influence(self) -> Table:
        """row, fitted, residual, hat, rstandard, rstudent, cooks_d and dffits of each row used.

        `row` counts data rows from 0. A file's rows also have their `line`, and a family's their
        randomised quantile residual, `quantile`.
        """
        return influence_table(self._fit, self._checked_frame("influence"))

    def box_cox(self) -> BoxCox:
        """The power of the response that suits the model best, with its 95% interval."""
        if self._fit.likelihood:
            raise OptionError(
                "box_cox is for family='gaussian'. Another family has a link instead."
            )
        plain = self if not self.options.methods else self.refit(**PLAIN_METHODS)
        try:
            return box_cox(plain._fit.regression(plain._checked_frame("box_cox").dataset))
        except CannotRun as reason:
            raise DataError(str(reason)) from None

    def _charts(self) -> list[Chart]:
        from fitline.model.charts.effects import effect_charts
        from fitline.model.charts.families import family_charts
        from fitline.model.charts.residuals import residual_charts
        from fitline.model.charts.search import search_charts

        charts = list(search_charts(self._fit))
        if self._frame is None and charts:
            return charts
        frame, subject = self._checked_frame("plot"), self._trial.subject
        charts = [*effect_charts(self._fit, frame, subject), *charts]
        if isinstance(subject, CannotRun) or subject.perfect or subject.regression.df_resid < 3:
            return charts
        return [*charts, *(family_charts if subject.likelihood else residual_charts)(subject)]

    def _findings_for_report(self) -> Findings:
        return self.check()

    def _describe(self) -> Description:
        description = describing.describe(self._fit, self.coefficients, self.smooths)
        return replace(description, notes=[*description.notes, *self._scale_notes()])

    def _describe_for_report(self) -> Description:
        from fitline.model.answers.sentences import effect_sentences

        description, fit = self._describe(), self._fit
        effects = effect_sentences(fit, self._slopes)
        anova = {"ANOVA": self.anova()} if fit.has_errors and self._spec.terms else {}
        return replace(description, effects=effects, tables=anova | dict(description.tables))

    def to_dict(self) -> dict[str, Any]:
        """The results as `--json` prints them."""
        return self._plain(
            equation=self.equation,
            coefficients=self.coefficients,
            smooths=self.smooths,
            stats=asdict(self.stats),
            degrees=self.degrees,
            degree_search=self.degree_search,
            details=self.details,
        )

    def _to_record(self) -> records.Record:
        record = records.fit_record(self._fit)
        if self._default_scale != "response":  # a release that does not know the option refuses it
            record["options"]["scale"] = self._default_scale
        if self._checksums:
            record["first_rows"] = list(map(list, self._checksums))
        return record

    @classmethod
    def _from_record(cls, record: records.Record) -> Model:
        options = dict(record["options"])
        scale = options.pop("scale", "response")
        model = cls(records.fit_from(record | {"options": options}), scale=scale)
        model._checksums = [Checksum(*own) for own in record.get("first_rows", ())]
        return model
