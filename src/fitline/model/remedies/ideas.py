"""What might mend each finding, the most fitting idea first. No idea drops rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fitline.checks.battery import run_check
from fitline.checks.box_cox import box_cox
from fitline.checks.finding import CannotRun, Finding
from fitline.core import MAX_DEGREE
from fitline.errors import FitlineError
from fitline.formula.bases.basis import Basis, term_text
from fitline.formula.bases.polynomial import Polynomial
from fitline.formula.expressions import Call, Expression, Name, text_of
from fitline.methods.fitting import refit
from fitline.methods.options import PLAIN_METHODS
from fitline.methods.state import Fit
from fitline.model.diagnosis import subject_of
from fitline.passes.model_frame import ModelFrame

_MOST_TRIED = 3


class Idea(NamedTuple):
    """Options of `refit`, and the words that lead into what they change."""

    options: dict[str, Any]
    action: str


def _rewrite(formula: str, action: str) -> Idea:
    return Idea({"formula": formula}, action)


def _with_logarithm(text: str, factor: Basis) -> str:
    return f"log({text})" if factor.text == text else factor.text


@dataclass(frozen=True)
class Ideas:
    fit: Fit
    frame: ModelFrame

    def about(self, finding: Finding) -> Iterator[Idea]:
        return getattr(self, f"_for_{finding.name}")(finding)

    def _for_nonlinearity(self, finding: Finding) -> Iterator[Idea]:
        spec = self.fit.design.spec
        for count in range(1, min(len(finding.terms), _MOST_TRIED) + 1):
            bent = finding.terms[:count]
            ideas = [self._curved(bent), *self._logged(bent if count == 1 else ())]
            yield from sorted(ideas, key=self._bic) if len(ideas) > 1 else ideas
        if finding.terms:  # one curve for all the groups, where one for each is too many
            square = f"I({text_of(spec.arguments[finding.terms[0]], 5)}^2)"
            yield _rewrite(spec.rewritten(added=square), f"Add {square}")
        mains = [term_text(term) for term in spec.terms if len(term) == 1]
        present = {frozenset(f.text for f in term) for term in spec.terms}
        products = [
            _rewrite(spec.rewritten(added=f"{b}:{a}"), f"Let the effect of {b} depend on {a}")
            for i, a in enumerate(mains)
            for b in mains[:i]
            if frozenset((a, b)) not in present
        ]
        if 0 < len(products) <= 10:
            yield min(products, key=self._bic)
        yield from self._transforms

    def _for_autocorrelation(self, finding: Finding) -> Iterator[Idea]:
        if panel := self.fit.options.panel:
            yield Idea({"cluster": panel}, f"Cluster the standard errors by {panel}")
        if not self.fit.objective.iterates:
            yield Idea({"errors": "ar1"}, "Model the errors as AR(1)")
        correlation = finding.statistics["lag1_correlation"]
        yield Idea(self._newey_west(correlation), "Use Newey-West standard errors")

    def _newey_west(self, correlation: float) -> dict[str, Any]:
        """The lag is Andrews's (1991) for this correlation; the usual rule is too short."""
        rho, n = min(abs(correlation), 0.97), self.fit.tally.used
        lag = min(int(1.1447 * (4 * rho**2 / (1 - rho**2) ** 2 * n) ** (1 / 3)) + 1, n // 4)
        return {"se": "newey-west", "lag": lag}

    def _for_heteroscedasticity(self, finding: Finding) -> Iterator[Idea]:
        action = "Use standard errors that allow for it"
        if self._transforms:
            other = self._transforms[0].action
            action += f" (or {other[0].lower()}{other[1:]})"
        if self.fit.has_errors:
            yield Idea({"se": "HC3"}, action)
        yield from self._transforms

    def _for_outliers(self, finding: Finding) -> Iterator[Idea]:
        action = "Check those rows. If they are right, Huber regression limits their pull"
        if self.fit.likelihood is None:
            yield Idea(self._huber(), action)
        else:
            yield from self._negative_binomial()

    def _negative_binomial(self) -> Iterator[Idea]:
        if self.fit.options.family == "poisson" and self.fit.options.penalty != "firth":
            yield Idea(
                {"family": "negative-binomial"}, "Let the counts vary more, as a negative binomial"
            )

    def _for_overdispersion(self, finding: Finding) -> Iterator[Idea]:
        yield from self._negative_binomial()
        if self.fit.has_errors:
            yield Idea({"se": "HC3"}, "Use standard errors that allow for it")

    def _for_excess_zeros(self, finding: Finding) -> Iterator[Idea]:
        return self._negative_binomial()

    def _for_separation(self, finding: Finding) -> Iterator[Idea]:
        if self.fit.options.family != "negative-binomial":
            yield Idea({"penalty": "firth"}, "Use Firth's penalty")
        yield Idea({"penalty": "ridge"}, "Use a ridge penalty")

    def _for_calibration(self, finding: Finding) -> Iterator[Idea]:
        assert self.fit.likelihood is not None
        bends = run_check("nonlinearity", subject_of(self.fit, self.frame))
        if bends.flagged:
            yield from self._for_nonlinearity(bends)
        links = sorted({"logit", "probit", "cloglog"} - {self.fit.likelihood.family.link})
        yield from sorted(
            (Idea({"link": link}, f"Use the {link} link") for link in links), key=self._bic
        )

    def _huber(self) -> dict[str, Any]:
        """It takes the place of AR(1) errors, so its own have to allow for the correlation."""
        if self.fit.ar1 is None or "autocorrelation" in self.fit.covariance.handled():
            return {"loss": "huber"}
        return {"loss": "huber"} | self._newey_west(self.fit.ar1.phi)

    def _for_leverage(self, finding: Finding) -> Iterator[Idea]:
        ranges, spec = self.fit.design.ranges, self.fit.design.spec
        positive = [text for text in spec.arguments if ranges[text][0] > 0]
        positive.sort(key=lambda text: ranges[text][0] / ranges[text][1])
        yield from self._logged(positive[:_MOST_TRIED])

    def _for_collinearity(self, finding: Finding) -> Iterator[Idea]:
        spec = self.fit.design.spec
        by_text = {term_text(term): set(term) for term in spec.terms}

        def without(dropped: list[str]) -> Idea:
            gone = [by_text[text] for text in dropped]
            kept = [text for text, term in by_text.items() if not any(g <= term for g in gone)]
            action = f"Drop {', '.join(dropped)}, which the other terms stand in for"
            return _rewrite(spec.rewritten(terms=kept), action)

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
            yield Idea(self._huber(), "Use Huber regression, which suits long tails")

    def _replaced(self, replacement: Callable[[Basis], str]) -> str:
        spec = self.fit.design.spec
        terms = (":".join(dict.fromkeys(map(replacement, term))) for term in spec.terms)
        return spec.rewritten(terms=list(dict.fromkeys(terms)))

    def _curved(self, bent: Sequence[str]) -> Idea:
        def replacement(factor: Basis) -> str:
            if not isinstance(factor, Polynomial) or not set(factor.argument_texts) & set(bent):
                return factor.text
            degree = self.fit.searches[factor.text].chosen if factor.degree is None else MAX_DEGREE
            higher = f", degree = {degree + 2}, raw = TRUE" if degree + 2 <= MAX_DEGREE else ""
            return f"poly({', '.join(factor.argument_texts)}{higher})"

        return _rewrite(self._replaced(replacement), f"Let {' and '.join(bent)} bend")

    def _logged(self, texts: Sequence[str]) -> Iterator[Idea]:
        design = self.fit.design
        for text in texts:
            plain = all(f.text == text for f in design.bases if text in f.argument_texts)
            low, high = design.ranges[text]
            if plain and isinstance(design.spec.arguments[text], Name) and 0 < 2 * low < high:
                formula = self._replaced(partial(_with_logarithm, text))
                yield _rewrite(formula, f"Use the logarithm of {text}")

    @cached_property
    def _transforms(self) -> list[Idea]:
        spec = self.fit.design.spec
        response: Expression = spec.response
        if self.fit.likelihood or (isinstance(response, Call) and response.function != "I"):
            return []
        try:
            plain = self.fit
            if plain.options.methods:
                plain, _ = refit(self.fit, self.frame, PLAIN_METHODS)
            found = box_cox(plain.regression(self.frame.dataset))
        except (CannotRun, FitlineError):
            return []
        if found.low <= 1 <= found.high:
            return []
        y = text_of(response, 5)
        forms = {
            0.0: f"log({y})",
            0.5: f"sqrt({y})",
            -1.0: f"I(1/{y})",
            -0.5: f"I(1/sqrt({y}))",
            2.0: f"I({y}^2)",
        }
        reach = max(found.high - found.power, 0.25)
        near = [form for power, form in forms.items() if abs(power - found.power) <= reach][:2]
        reason = f"as Box-Cox suggests (power {found.power:.2f})"
        return [_rewrite(spec.rewritten(response=form), f"Model {form}, {reason}") for form in near]

    def _bic(self, idea: Idea) -> float:
        try:
            stats = refit(self.fit, self.frame, idea.options)[0].stats
        except FitlineError:
            return np.inf
        return (
            stats.bic
            if np.isfinite(stats.bic)
            else stats.deviance
            if self.fit.likelihood
            else stats.sigma
        )
