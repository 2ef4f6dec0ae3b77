"""A fit that is being tried as a remedy, with its findings and its held-out error."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fitline.checks.battery import checks_for, run_check
from fitline.checks.finding import CannotRun, Finding
from fitline.checks.subject import Subject
from fitline.core.arrays import Array
from fitline.errors import FitlineError
from fitline.methods.fitting import refit
from fitline.methods.smearing import own_units
from fitline.methods.state import Fit
from fitline.model.diagnosis import subject_of
from fitline.model.one_series import require_one_series
from fitline.model.remedies import held_out
from fitline.passes.model_frame import ModelFrame
from fitline.passes.regression import ResidualBlock
from fitline.tables.block import Block

# What a few stray rows can bring about all by themselves.
_SYMPTOMS = ("nonlinearity", "heteroscedasticity", "normality", "calibration", "overdispersion")


class Trial:
    """`changes` are the options of `refit` that lead to it from the user's fit."""

    def __init__(
        self, fit: Fit, frame: ModelFrame, changes: Mapping[str, Any] | None = None
    ) -> None:
        self.fit, self.frame, self.changes = fit, frame, dict(changes or {})
        self._checked: dict[str, Finding] = {}
        self._tried: dict[str, Trial | None] = {}
        self._errors: dict[bytes, float] = {}

    def changed(self, changes: Mapping[str, Any]) -> Trial | None:
        """None if the changes do not suit the data, cost rows, or undo an option of the user's."""
        if not changes:
            return self
        if (key := repr(changes)) not in self._tried:
            self._tried[key] = self._refitted(changes)
        return self._tried[key]

    def _refitted(self, changes: Mapping[str, Any]) -> Trial | None:
        try:
            fit, frame = refit(self.fit, self.frame, changes)
            require_one_series(frame)
        except FitlineError:
            return None
        loses_rows = fit.tally.used < self.fit.tally.used - fit.tally.perfect
        return None if loses_rows else Trial(fit, frame, self.changes | dict(changes))

    def adopt(self, changes: Mapping[str, Any], found: Trial) -> None:
        """Spare a refit, if a search came to the same one by several steps."""
        rows = found.frame.dataset is self.frame.dataset
        if rows and found.changes == self.changes | dict(changes):
            self._tried[repr(changes)] = found

    def on(self, frame: ModelFrame) -> Trial | None:
        """The same model of some of the rows."""
        try:
            return self if frame is self.frame else Trial(*refit(self.fit, frame, {}), self.changes)
        except FitlineError:
            return None

    @cached_property
    def subject(self) -> Subject | CannotRun:
        subject = subject_of(self.fit, self.frame)
        if isinstance(subject, CannotRun):
            return subject
        return replace(subject, is_trial=bool(self.changes))

    def checked(self, name: str) -> Finding:
        """The verdict of one check by itself."""
        if name not in self._checked:
            self._checked[name] = run_check(name, self.subject)
        return self._checked[name]

    def is_flagged(self, *names: str) -> bool:
        return any(self.checked(name).flagged for name in names if name in checks_for(self.fit))

    @cached_property
    def strays(self) -> list[int]:
        """The rows of a code for missing values; or a few that stand far from all the rest."""
        outliers = self.checked("outliers")
        if outliers.cause:
            return list(outliers.rows)
        few = len(outliers.rows) <= min(3, self.fit.tally.used / 8)
        return list(outliers.rows) if few and outliers.statistics.get("share", 1) > 0.15 else []

    @cached_property
    def without_strays(self) -> Trial:
        if not (strays := self.strays):
            return self
        frame, count = self.frame, self.fit.tally.used - len(strays)
        rest = frame.dataset.filtered(lambda block: ~np.isin(block.row_numbers(), strays))
        tally = replace(self.fit.tally, used=count)
        return self.on(replace(frame.resurveyed(frame.spec, rest, tally), whole=None)) or self

    @cached_property
    def findings(self) -> list[Finding]:
        """One cause makes one finding: what only follows from another becomes a remark."""
        found = {name: replace(self.checked(name)) for name in checks_for(self.fit)}
        kind = found["response"].cause
        for name in (*_SYMPTOMS, "leverage", "outliers"):
            own = found.get(name)
            if own is None or not own.flagged or own.cause:
                continue
            if kind and name in ("heteroscedasticity", "normality", "outliers"):
                own.status = "remark"
                own.message = f"This follows from the kind of response. {own.message}"
            elif name != "outliers" and self.strays and not self.without_strays.is_flagged(name):
                assert isinstance(self.subject, Subject)
                own.status = "remark"
                own.message = (
                    f"Only because of {self.subject.places(self.strays)}: see the outliers."
                )
        return list(found.values())

    @cached_property
    def sample(self) -> Trial:
        return self.on(held_out.sampled(self.fit, self.frame)) or self

    @cached_property
    def block(self) -> Block:
        return Block.joined(self.frame.dataset.collect(lambda block: block))

    @cached_property
    def unpenalised(self) -> Trial | None:
        return self.changed({"penalty": None}) if self.fit.penalty else self

    @cached_property
    def _part(self) -> tuple[ResidualBlock, Array] | None:
        if not isinstance(self.subject, Subject) or self.subject.differenced:
            return None
        rows_of, solution = self.subject.regression.rows_of, self.subject.regression.solution
        part = ResidualBlock(self.block, rows_of(self.block, False), solution)
        return part, part.basis()

    def gain_from(self, columns: Array) -> float:
        """About what more columns would add to twice the log-likelihood: the score statistic."""
        if self._part is None:
            return 0.0
        (part, basis), n = self._part, self.block.size
        weighted, e = columns * np.sqrt(part.weights)[:, None], part.weighted_residuals
        along = basis.T @ weighted
        values, vectors = np.linalg.eigh((squares := weighted.T @ weighted) - along.T @ along)
        new = values > 1e-10 * squares.trace()
        share = ((e @ weighted @ vectors[:, new]) ** 2 / values[new]).sum() / (e @ e + 1e-300)
        return float(-n * np.log1p(-min(share, 0.999999)))

    def held_out_error(self, folds: Array) -> float:
        """The mean absolute error. A penalty is left out, as it is in the checks."""
        if (own := self.unpenalised) is None:
            return np.inf
        if (key := folds.tobytes()) not in self._errors:
            self._errors[key] = own._mean_error(folds)
        return self._errors[key]

    def _mean_error(self, folds: Array) -> float:
        means = held_out.held_out_means(self.fit, self.frame, self.block, folds)
        errors = np.abs(held_out.own_response(self.fit, self.block) - means)
        mean = np.average(errors, weights=self.fit.design.spec.weights(self.block))
        return float(np.nan_to_num(mean, nan=np.inf))

    @cached_property
    def bic(self) -> float:
        """For the response in its own units, so that transforms can be compared."""
        own = self.changed({"loss": "squared"}) if self.fit.options.loss != "squared" else self
        if own is None or (own := own.unpenalised) is None:
            return np.inf
        fit, stats = own.fit, own.fit.stats
        if fit.likelihood:
            if fit.options.family in ("negative-binomial", "gamma") and np.isfinite(stats.bic):
                return stats.bic
            # Where only the mean is trusted, the scatter is as unknown as in least squares.
            is_known = fit.likelihood.has_unit_dispersion
            misfit = stats.deviance if is_known else stats.n * np.log(stats.deviance + 1e-300)
            return float(misfit + np.log(stats.n) * (stats.n - stats.df_resid))
        y, inverse = fit.design.spec.response_values(own.block), own_units(fit.design)[1]
        step = 1e-6 * np.ptp(y)
        with np.errstate(all="ignore"):
            jacobian = np.log(np.abs(inverse(y + step) - inverse(y - step)) / (2 * step)).sum()
        return float(np.nan_to_num(stats.bic + 2 * jacobian, nan=np.inf, posinf=np.inf))
