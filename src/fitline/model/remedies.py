"""Try remedies for a flagged finding, and offer the first that works. Rows are never dropped."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fitline.checks.battery import run_check
from fitline.checks.box_cox import box_cox
from fitline.checks.finding import CannotRun, Finding, Remedy
from fitline.core.polynomial import MAX_DEGREE
from fitline.errors import FitlineError
from fitline.formula.expressions import Call, Expression, Name, text_of
from fitline.formula.specification import Category, Numeric, term_text
from fitline.model.diagnosis import subject_of
from fitline.model.fitting import refit, regression_of
from fitline.model.intake import Intake
from fitline.model.options import PLAIN_METHODS
from fitline.model.state import Fit

_MOST_TRIED = 3
_CLEAR_GAIN = 6.0  # in BIC, for an idea to be offered although it does not clear the flag


class Idea(NamedTuple):
    """Options of `refit`, and the words that lead into what they change."""

    options: dict[str, Any]
    action: str


def _with_logarithm(text: str, factor: Category | Numeric) -> str:
    return f"log({text})" if factor.text == text else factor.text


@dataclass(frozen=True)
class Clinic:
    fit: Fit
    intake: Intake

    def remedy(self, finding: Finding) -> Remedy:
        ideas: Callable[[Finding], Iterator[Idea]] = getattr(self, f"_for_{finding.name}")
        best, best_bic = Remedy(None, _ADVICE[finding.name]), self.fit.stats.bic - _CLEAR_GAIN
        for idea in ideas(finding):
            options = self._with_resets(idea.options)
            try:
                trial, intake = refit(self.fit, self.intake, options)
            except FitlineError:  # the idea does not suit these data or these options
                continue
            if not self._worthwhile(trial):
                continue
            outcome = f"{idea.action}: {self._changes(trial)}."
            if not run_check(finding.name, subject_of(trial, intake)).flagged:
                return Remedy(options, outcome)
            if (
                finding.name == "nonlinearity"
                and self._same_response(trial)
                and trial.stats.bic < best_bic
            ):
                best, best_bic = (
                    Remedy(options, outcome + " Some of the problem remains."),
                    trial.stats.bic,
                )
        return best

    def _with_resets(self, options: dict[str, Any]) -> dict[str, Any]:
        """Methods exclude each other, so one that replaces another says so."""
        if not options.keys() & PLAIN_METHODS.keys():
            return options
        return options | {
            n: v
            for n, v in PLAIN_METHODS.items()
            if n not in options and getattr(self.fit.options, n) != v
        }

    def _same_response(self, trial: Fit) -> bool:
        return trial.design.spec.response == self.fit.design.spec.response

    def _worthwhile(self, trial: Fit) -> bool:
        comparable = (
            self._same_response(trial) and trial.options.methods == self.fit.options.methods
        )
        return trial.tally.used == self.fit.tally.used and not (
            comparable and trial.stats.bic > self.fit.stats.bic + 2
        )

    def _changes(self, trial: Fit) -> str:
        old, new = self.fit.stats, trial.stats
        if not self._same_response(trial):
            return "the check then passes, with coefficients and predictions on the new scale"
        if trial.design.spec.formula != self.fit.design.spec.formula:
            parts = [
                f"{text} takes degree {degree}"
                for text, degree in trial.design.degrees.items()
                if text not in self.fit.design.degrees
            ]
            parts.append(f"sigma goes from {old.sigma:.4g} to {new.sigma:.4g}")
            parts += [f"BIC from {old.bic:,.1f} to {new.bic:,.1f}"] * bool(
                np.isfinite(old.bic + new.bic)
            )
            return ", ".join(parts)
        if trial.options.penalty:
            return (
                f"with alpha {trial.number('alpha'):.3g} R2 goes from {old.r2:.4g} to "
                f"{new.r2:.4g}, and there are no p-values"
            )
        return self._coefficient_change(trial)

    def _coefficient_change(self, trial: Fit) -> str:
        fit, slopes = self.fit, int(self.fit.design.spec.intercept and len(self.fit.estimates) > 1)
        moved = trial.options.loss == "huber"
        before, after = (
            (fit.estimates, trial.estimates)
            if moved
            else (fit.standard_errors, trial.standard_errors)
        )
        with np.errstate(all="ignore"):
            size = (
                np.abs(after - before) / trial.standard_errors
                if moved
                else np.abs(np.log(after / before))
            )
        place = slopes + int(np.fmax(size[slopes:], 0.0).argmax())
        name = fit.design.name(fit.design.reported[place])
        if not np.isfinite(before[place]):
            return "the penalty goes, and the coefficients get standard errors"
        return (
            f"the {'estimate' if moved else 'standard error'} of {name} changes most, from "
            f"{before[place]:.4g} to {after[place]:.4g}"
        )

    # Ideas, most fitting first.

    def _for_nonlinearity(self, finding: Finding) -> Iterator[Idea]:
        spec = self.fit.design.spec
        for count in range(1, min(len(finding.terms), _MOST_TRIED) + 1):
            bent = finding.terms[:count]
            ideas = [self._curved(bent), *self._logged(bent[:1] if count == 1 else ())]
            yield from sorted(ideas, key=self._bic) if len(ideas) > 1 else ideas
        for text in finding.terms[
            :1
        ]:  # one curve for all the groups, where one for each is too many
            square = f"I({text_of(spec.arguments[text], 5)}^2)"
            yield Idea({"formula": f"{spec.rewritten()} + {square}"}, f"Add {square}")
        mains = [term_text(term) for term in spec.terms if len(term) == 1]
        present = {frozenset(f.text for f in term) for term in spec.terms}
        pairs = [
            (a, b)
            for i, a in enumerate(mains)
            for b in mains[:i]
            if frozenset((a, b)) not in present
        ]
        products = [
            Idea(
                {"formula": f"{spec.rewritten()} + {b}:{a}"}, f"Let the effect of {b} depend on {a}"
            )
            for a, b in pairs
        ]
        yield from sorted(products, key=self._bic)[:1] if len(products) <= 10 else ()
        yield from self._transforms

    def _bic(self, idea: Idea) -> float:
        try:
            stats = refit(self.fit, self.intake, idea.options)[0].stats
        except FitlineError:
            return np.inf
        return stats.bic if np.isfinite(stats.bic) else stats.sigma

    def _replaced(self, replacement: Callable[[Category | Numeric], str]) -> str:
        spec = self.fit.design.spec
        terms = (":".join(dict.fromkeys(map(replacement, term))) for term in spec.terms)
        return spec.rewritten(terms=list(dict.fromkeys(terms)))

    def _curved(self, bent: Any) -> Idea:
        def replacement(factor: Category | Numeric) -> str:
            if isinstance(factor, Category) or not set(factor.argument_texts) & set(bent):
                return factor.text
            degree = self.fit.design.degrees.get(factor.text, MAX_DEGREE)
            higher = f", degree = {degree + 2}, raw = TRUE" if degree + 2 <= MAX_DEGREE else ""
            return f"poly({', '.join(factor.argument_texts)}{higher})"

        return Idea({"formula": self._replaced(replacement)}, f"Let {' and '.join(bent)} bend")

    def _logged(self, texts: Any) -> Iterator[Idea]:
        design = self.fit.design
        for text in texts:
            plain = all(f.text == text for f in design.spec.numerics if text in f.argument_texts)
            if (
                plain
                and isinstance(design.spec.arguments[text], Name)
                and 0 < 2 * design.ranges[text][0] < design.ranges[text][1]
            ):
                formula = self._replaced(partial(_with_logarithm, text))
                yield Idea({"formula": formula}, f"Use the logarithm of {text}")

    @cached_property
    def _transforms(self) -> list[Idea]:
        spec = self.fit.design.spec
        response: Expression = spec.response
        if isinstance(response, Call) and response.function != "I":
            return []
        try:
            plain = (
                refit(self.fit, self.intake, PLAIN_METHODS)[0]
                if self.fit.options.methods
                else self.fit
            )
            found = box_cox(regression_of(plain, self.intake.dataset))
        except (CannotRun, FitlineError):
            return []
        y = text_of(response, 5)
        forms = {
            0.0: f"log({y})",
            0.5: f"sqrt({y})",
            -1.0: f"I(1/{y})",
            -0.5: f"I(1/sqrt({y}))",
            2.0: f"I({y}^2)",
        }
        near = [
            power
            for power in forms
            if abs(power - found.power) <= max(found.high - found.power, 0.25)
        ]
        return [
            Idea(
                {"formula": spec.rewritten(response=forms[power])},
                f"Model {forms[power]}, as Box-Cox suggests (power {found.power:.2f})",
            )
            for power in ([] if found.low <= 1 <= found.high else near[:2])
        ]

    def _for_autocorrelation(self, finding: Finding) -> Iterator[Idea]:
        yield Idea({"errors": "ar1"}, "Model the errors as AR(1)")
        # The lag is Andrews's (1991) for errors of this correlation; the usual rule is too short.
        rho, n = min(abs(finding.statistics["lag1_correlation"]), 0.97), self.fit.tally.used
        lag = min(int(1.1447 * (4 * rho**2 / (1 - rho**2) ** 2 * n) ** (1 / 3)) + 1, n // 4)
        yield Idea({"se": "newey-west", "lag": lag}, "Use Newey-West standard errors")

    def _for_heteroscedasticity(self, finding: Finding) -> Iterator[Idea]:
        other = "".join(
            f" (or {idea.action[0].lower()}{idea.action[1:]})" for idea in self._transforms[:1]
        )
        if self.fit.options.errors:
            yield from self._for_autocorrelation(
                replace(finding, statistics={"lag1_correlation": self.fit.number("phi")})
            )
        if not self.fit.options.methods:
            yield Idea({"se": "HC3"}, f"Use standard errors that allow for it{other}")
        yield from self._transforms

    def _for_outliers(self, finding: Finding) -> Iterator[Idea]:
        yield Idea(
            {"loss": "huber"},
            "Check those rows. If they are right, Huber regression limits their pull",
        )

    def _for_leverage(self, finding: Finding) -> Iterator[Idea]:
        ranges, spec = self.fit.design.ranges, self.fit.design.spec
        positive = [text for text in spec.arguments if ranges[text][0] > 0]
        yield from self._logged(
            sorted(positive, key=lambda text: ranges[text][0] / ranges[text][1])[:_MOST_TRIED]
        )

    def _for_collinearity(self, finding: Finding) -> Iterator[Idea]:
        spec = self.fit.design.spec
        by_text = {term_text(term): set(term) for term in spec.terms}

        def without(dropped: list[str]) -> Idea:
            kept = [
                text
                for text, term in by_text.items()
                if not any(by_text[d] <= term for d in dropped)
            ]
            return Idea(
                {"formula": spec.rewritten(terms=kept)},
                f"Drop {', '.join(dropped)}, which the other terms stand in for",
            )

        suspects, dropped = list(finding.terms[:8]), list[str]()
        while suspects and len(dropped) < 2 * _MOST_TRIED:
            scores = {text: self._bic(without([*dropped, text])) for text in suspects}
            dropped.append(min(suspects, key=lambda text: round(scores[text], 6)))
            suspects.remove(dropped[-1])
            yield without(list(dropped))
        if not finding.statistics["aliased"]:
            yield Idea({"penalty": "ridge"}, "Steady the estimates with a ridge penalty")

    def _for_normality(self, finding: Finding) -> Iterator[Idea]:
        yield from self._transforms
        if finding.statistics["excess_kurtosis"] > 0:
            yield Idea({"loss": "huber"}, "Use Huber regression, which suits long tails")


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
