"""Try the ideas for a flagged finding, and offer the first that works."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline.checks.battery import run_check
from fitline.checks.finding import Finding, Remedy
from fitline.errors import FitlineError
from fitline.methods.fitting import refit
from fitline.methods.options import resets_for
from fitline.methods.state import Fit
from fitline.model.diagnosis import subject_of
from fitline.model.remedies.ideas import Ideas
from fitline.passes.model_frame import ModelFrame

_CLEAR_GAIN = 6.0  # in BIC, for an idea to be offered although it does not clear the flag


@dataclass(frozen=True)
class RemedySearch:
    fit: Fit
    frame: ModelFrame

    @cached_property
    def _ideas(self) -> Ideas:
        return Ideas(self.fit, self.frame)

    def remedy(self, finding: Finding) -> Remedy:
        best = Remedy(
            None, (_ADVICE | _FAMILY_ADVICE if self.fit.likelihood else _ADVICE)[finding.name]
        )
        best_bic = self.fit.stats.bic - _CLEAR_GAIN
        for idea in self._ideas.about(finding):
            options = idea.options | resets_for(self.fit.options, idea.options)
            try:
                trial, frame = refit(self.fit, self.frame, options)
            except FitlineError:  # the idea does not suit these data or these options
                continue
            if not self._worthwhile(trial):
                continue
            outcome = f"{idea.action}: {self._changes(trial)}."
            if not run_check(finding.name, subject_of(trial, frame)).flagged:
                return Remedy(options, outcome)
            better = self._same_response(trial) and trial.stats.bic < best_bic
            if finding.name == "nonlinearity" and better:
                best = Remedy(options, outcome + " Some of the problem remains.")
                best_bic = trial.stats.bic
        return best

    def _same_response(self, trial: Fit) -> bool:
        return trial.design.spec.response == self.fit.design.spec.response

    def _worthwhile(self, trial: Fit) -> bool:
        same_methods = trial.options.methods == self.fit.options.methods
        if same_methods and self._same_response(trial) and trial.stats.bic > self.fit.stats.bic + 2:
            return False
        separates_more = trial.unbounded.any() and not self.fit.unbounded.any()
        return trial.tally.used == self.fit.tally.used and not separates_more

    def _changes(self, trial: Fit) -> str:
        old, new = self.fit.stats, trial.stats
        if not self._same_response(trial):
            return "the check then passes, with coefficients and predictions on the new scale"
        if trial.design.spec.formula != self.fit.design.spec.formula:
            parts = [
                f"{text} takes degree {search.chosen}"
                for text, search in trial.searches.items()
                if text not in self.fit.searches
            ]
            name = "deviance" if trial.likelihood else "sigma"
            parts.append(f"{name} goes from {getattr(old, name):.4g} to {getattr(new, name):.4g}")
            if np.isfinite(old.bic + new.bic):
                parts.append(f"BIC from {old.bic:,.1f} to {new.bic:,.1f}")
            return ", ".join(parts)
        if self.fit.unbounded.any() and trial.options.penalty:
            place = np.flatnonzero(self.fit.unbounded)[-1]
            name = self.fit.design.name(self.fit.design.reported[place])
            return f"every estimate is then finite, such as {trial.estimates[place]:.3g} for {name}"
        if (
            trial.options.link != self.fit.options.link
            and trial.options.family == self.fit.options.family
        ):
            return f"the deviance goes from {old.deviance:.4g} to {new.deviance:.4g}"
        if trial.penalty and trial.likelihood and not self.fit.penalty:
            return f"with alpha {trial.penalty.alpha:.3g}, and there are no p-values"
        if trial.penalty and not self.fit.penalty:
            name, before, after = (
                ("R2", old.r2, new.r2) if old.r2 >= 0 else ("sigma", old.sigma, new.sigma)
            )
            return (
                f"with alpha {trial.penalty.alpha:.3g} {name} goes from {before:.4g} to "
                f"{after:.4g}, and there are no p-values"
            )
        return self._coefficient_change(trial)

    def _coefficient_change(self, trial: Fit) -> str:
        fit, slopes = self.fit, int(self.fit.design.spec.intercept and len(self.fit.estimates) > 1)
        with np.errstate(all="ignore"):
            if trial.options.loss != fit.options.loss:
                what, before, after = "estimate", fit.estimates, trial.estimates
                unit = np.abs(before) if trial.penalty else trial.standard_errors
                size = np.abs(after - before) / unit
            else:
                what, before, after = "standard error", fit.standard_errors, trial.standard_errors
                size = np.abs(np.log(after / before))
        place = slopes + int(np.fmax(size[slopes:], 0.0).argmax())
        name = fit.design.name(fit.design.reported[place])
        if not trial.has_errors and not fit.has_errors and what != "estimate":
            return "the check then passes"
        if not np.isfinite(before[place]):
            return "the penalty goes, and the coefficients get standard errors"
        return f"the {what} of {name} changes most, from {before[place]:.4g} to {after[place]:.4g}"


_ADVICE = {
    "nonlinearity": (
        "No polynomial, interaction or transform that was tried removes it. Look at the residual "
        "plots for a step or a missing predictor."
    ),
    "autocorrelation": "Neither AR(1) errors nor Newey-West errors could be fitted.",
    "heteroscedasticity": (
        "No remedy that was tried goes with this model. If you know each row's variance, give "
        "weights."
    ),
    "outliers": "Check those rows. Huber regression could not be fitted.",
    "leverage": (
        "Check that those rows are right and belong here; more data near them would steady the "
        "fit. No refit mends this."
    ),
    "collinearity": (
        "No term can go without loss. Merge or remove the levels or columns that repeat others."
    ),
    "normality": "No transform that was tried removes it. A missing category can cause this.",
}


_FAMILY_ADVICE = {
    "separation": "Merge the levels that have one outcome only, or drop the term.",
    "calibration": "No curve or link that was tried removes it. A predictor may be missing.",
    "overdispersion": "No remedy that was tried goes with this model.",
    "excess_zeros": (
        "Some rows may be unable to have an event at all. Model whether the count is above zero "
        "with family='binomial'. For the mean alone, se='HC3' keeps the tests valid."
    ),
    "outliers": "Check those rows. If they are right, se='HC3' keeps the tests valid.",
}
