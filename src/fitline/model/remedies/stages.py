"""What a statistician would try, in order. Each stage gives the changes that hold up, or none.

No stage drops rows. One that changes the fit has to predict held-out rows about as well or better.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fitline.checks.finding import Cause
from fitline.core.arrays import Array
from fitline.formula.expressions import text_of
from fitline.methods.state import Fit
from fitline.model.remedies import held_out
from fitline.model.remedies.shape import CLEAR_GAIN, Path, ShapeSearch, clear_gain
from fitline.model.remedies.trial import Trial
from fitline.tables.names import formula_name
from fitline.tables.parse.numbers import number_label

ABOUT_AS_WELL = 1.03  # times the held-out error
_FAMILY_SLACK = 1.08  # a family is right for other reasons too
_TRANSFORM_SLACK = 1.06  # against the best curve; it must still be as good as the first fit
_OVERSHOOT = 0.5  # of the response's range
_LARGE_COUNT = 100
_CALL_FOR_A_TRANSFORM = "nonlinearity", "heteroscedasticity", "normality", "outliers"


class Step(NamedTuple):
    """Options of `refit`, and a sentence for each thing that they do."""

    changes: Mapping[str, Any]
    actions: Sequence[str]


def _step_to(path: Path, start: Trial) -> Step | None:
    changes = {k: v for k, v in path.trial.changes.items() if start.changes.get(k, ...) != v}
    return Step(changes, path.actions) if changes else None


def _moves(a: Fit, b: Fit, errors: Fit) -> Array:
    """How far apart the estimates of two fits are, in the standard errors of a third."""
    if not len(a.estimates) == len(b.estimates) == len(errors.estimates):  # a degree has changed
        return np.full(2, np.inf)
    with np.errstate(all="ignore"):
        return np.abs(a.estimates - b.estimates) / errors.standard_errors


class Stages:
    """For one fit. What changes the fit is searched for on its `sample`.

    `searched` holds the models for which no better shape was found.
    """

    def __init__(self, trial: Trial, searched: set[Any] | None = None) -> None:
        self.searched = set() if searched is None else searched
        self.trial, self.fit = trial, trial.fit
        self.search = ShapeSearch(trial, self.holds_up)

    @cached_property
    def time(self) -> str:
        cause = self.trial.checked("autocorrelation").cause
        found = cause.column if cause and cause.kind in ("time", "season") else ""
        return self.fit.options.order or found

    def folds(self, trial: Trial) -> Array:
        return held_out.folds_of(trial.fit, trial.block, self.time)

    def error_ratio(self, new: Trial, old: Trial) -> float:
        if new.block.size != old.block.size:
            return np.inf
        folds = self.folds(new)
        return new.held_out_error(folds) / (old.held_out_error(folds) or 1e-300)

    def holds_up(self, new: Trial, old: Trial, slack: float = 1.005) -> bool:
        if not self.error_ratio(new, old) <= slack:
            return False
        beyond = held_out.overshoot(new.fit, self.fit, new.block)
        return beyond <= _OVERSHOOT or beyond <= held_out.overshoot(old.fit, self.fit, old.block)

    def proven(self, changes: Mapping[str, Any], slack: float = ABOUT_AS_WELL) -> bool:
        sample = self.trial.sample
        new = sample.changed(changes)
        return new is not None and self.holds_up(new, sample, slack)

    def _cause(self, name: str, *kinds: str) -> Cause | None:
        finding = self.trial.checked(name)
        is_wanted = finding.flagged and finding.cause is not None and finding.cause.kind in kinds
        return finding.cause if is_wanted else None

    # What the response is.

    def _as_yes_or_no(self) -> list[Step]:
        spec = self.fit.design.spec
        y, changes = text_of(spec.response), {"family": "binomial"}
        low, high = self.fit.design.ranges[y]
        if (low, high) != (0, 1):
            shifted = f"{y} {'+' if low < 0 else '-'} {number_label(abs(low))}"
            changes["formula"] = spec.rewritten(f"I(({shifted})/{number_label(high - low)})")
        return [Step(changes, [f"Model the chance of {y} = {high:g}."])]

    def _as_count(self, cause: Cause) -> list[Step]:
        """The likeliest first."""
        y, poisson = text_of(self.fit.design.spec.response), {"family": "poisson"}
        counts = self.trial.sample.changed(poisson)
        if counts is None or counts.checked("overdispersion").status not in ("flagged", "handled"):
            return [Step(poisson, [f"Model {y} as a Poisson count."])]
        steps = []
        if cause.value < _LARGE_COUNT:
            action = f"Model {y} as a negative binomial count, which varies more than a Poisson."
            steps.append(Step({"family": "negative-binomial"}, [action]))
        robust = {"se": "HC1"} if self.fit.options.se == "classic" else {}
        action = f"Model the mean of {y} on the log scale, with errors that trust no more."
        return [*steps, Step(poisson | robust, [action])]

    def family(self) -> Step | None:
        if (cause := self._cause("response", "yes/no", "count")) is None:
            return None
        options = self._as_yes_or_no() if cause.kind == "yes/no" else self._as_count(cause)
        sample = self.trial.sample
        for changes, actions in options:
            if (start := sample.changed(changes)) is None:
                continue
            path = Path(start, tuple(actions))
            if not start.fit.unbounded.any():
                path = self.search.reshaped(path)
            if start.fit.unbounded.any() or self.error_ratio(path.trial, sample) <= _FAMILY_SLACK:
                step = _step_to(path, sample)
                sample.adopt(step.changes if step else {}, path.trial)
                return step
        return None

    def separation(self) -> Step | None:
        """There is nothing finite to compare it with."""
        if not self.trial.is_flagged("separation"):
            return None
        if self.trial.sample.changed({"penalty": "firth"}) is None:
            return None
        return Step(
            {"penalty": "firth"}, ["Use Firth's penalty, which keeps the estimates finite."]
        )

    def dispersion(self) -> Step | None:
        changes = {"family": "negative-binomial"}
        if self.fit.options.family != "poisson":
            return None
        if not self.trial.is_flagged("overdispersion", "excess_zeros"):
            return None
        if self.fit.options.se != "classic" or not self.proven(changes):
            return None
        return Step(changes, ["Let the counts vary more, as a negative binomial."])

    # The shape.

    def omitted(self) -> Step | None:
        """A category or a season. Its column may be new, so all the rows are read again."""
        cause = self._cause("autocorrelation", "category", "season")
        if cause is None:
            return None
        name = formula_name(cause.column)
        if cause.kind == "category":
            options = [(name, f"Add {name}, whose levels differ.")]
        else:
            options = [(own, f"Add a season, {own}.") for own in self._seasons(cause)]
        best: tuple[float, Step] | None = None
        for term, action in options:
            changes = {"formula": self.fit.design.spec.rewritten(added=term)}
            new = self.trial.changed(changes)
            old = new and new.sample.changed({"formula": self.fit.design.spec.rewritten()})
            if new and old and self.error_ratio(new.sample, old) <= 1:
                gain = old.bic - new.sample.bic
                if gain > (best[0] + 2 if best else CLEAR_GAIN):
                    best = gain, Step(changes, [action])
        return best and best[1]

    def _seasons(self, cause: Cause) -> list[str]:
        source, name, steps = self.trial.frame.source, formula_name(cause.column), int(cause.value)
        if source.kind(source.resolve(cause.column)) in ("days", "seconds"):
            part = {4: "quarter", 5: "weekday", 7: "weekday", 24: "hour"}.get(steps, "month")
            return [f"{part}({name})"]
        timed = self.trial.changed({} if self.fit.options.order else {"order": cause.column})
        clock = timed and not timed.frame.repeats_times and timed.frame.timeline.clock
        if not clock or clock.code:
            return []
        period, waves, sums = float(f"{steps * clock.step:.3g}"), list[str](), list[str]()
        for multiple in range(1, min(steps // 2, 4) + 1):
            angle = f"{2 * multiple} * pi * {name}" + ("" if period == 1 else f"/{period:g}")
            if 2 * multiple != steps:  # there the sine is zero at every step
                waves.append(f"sin({angle})")
            waves.append(f"cos({angle})")
            sums.append(" + ".join(waves))
        return sums

    def shape(self) -> Step | None:
        """The search is by least squares or plain likelihood, which is quick.

        Stray rows are set aside for it, lest a curve be bent to reach them.
        """
        options, sample = self.fit.options, self.trial.sample
        key = self.fit.design.spec.formula, options.family, str(options.cluster), self.time
        if self.fit.unbounded.any() or self.fit.is_perfect or key in self.searched:
            return None
        plain = sample.changed({"loss": "squared"} if options.loss != "squared" else {})
        start = Path((plain or sample).without_strays)
        paths = [best := self.search.reshaped(start)]
        # Robust errors allow for uneven scatter, but do not explain it.
        is_uneven = start.trial.checked("heteroscedasticity").status == "handled"
        has_symptoms = is_uneven or start.trial.is_flagged(*_CALL_FOR_A_TRANSFORM)
        if has_symptoms and (found := self.search.transformed(start, best)):
            path, handicap = found
            gain = best.trial.bic - path.trial.bic
            if gain > clear_gain(best.trial, 1.0) or (
                gain > handicap and self.error_ratio(path.trial, best.trial) <= _TRANSFORM_SLACK
            ):
                paths.insert(0, path)
        for path in paths:
            if (step := _step_to(path, start.trial)) is None:
                break
            sample.adopt(step.changes, path.trial)
            if self.proven(step.changes):
                return step
        self.searched.add(key)
        return None

    # What is left.

    def outliers(self, *, must_matter: bool = True) -> Step | None:
        """A plan takes Huber's loss only if that moves an estimate, or predicts better."""
        found = self.trial.checked("outliers")
        if self.fit.likelihood or not found.flagged or found.cause:
            return None
        sample, changes = self.trial.sample, {"loss": "huber"}
        if (robust := sample.changed(changes)) is None or not self.proven(changes, 1.01):
            return None
        slopes = slice(int(self.fit.design.spec.intercept), None)
        moves = _moves(robust.fit, sample.fit, robust.fit)
        matters = (moves[slopes] > 1).any() or self.error_ratio(robust, sample) < 0.97
        if must_matter and not (matters and found.statistics["share"] > 0.1):
            return None
        action = "Check the outliers. If they are right, Huber regression limits their pull."
        return Step(changes, [action])

    # The errors.

    def clusters(self) -> Step | None:
        if (cause := self._cause("autocorrelation", "clusters")) is None:
            return None
        old = [key.name for key in self.fit.design.spec.clusters]
        if len(old) > 1 or self.fit.options.se == "newey-west":
            return None
        changes: dict[str, Any] = {"cluster": [*old, cause.column] if old else cause.column}
        if self.fit.options.se not in ("classic", "cluster"):  # which cluster errors take in
            changes["se"] = "cluster"
        return Step(changes, [f"Cluster the standard errors by {cause.column}."])

    def series(self) -> Step | None:
        """AR(1) errors change the estimates. If they move them far, they are not trusted."""
        if (cause := self._cause("autocorrelation", "time", "season")) is None:
            return None
        order = {"order": cause.column} if cause.column and not self.fit.options.order else {}
        correlation = self.trial.checked("autocorrelation").statistics["time_correlation"]
        # Andrews's (1991) lag for this correlation; the usual rule is too short.
        rho, n = min(abs(correlation), 0.97), self.fit.tally.used
        lag = max(
            int(1.1447 * (4 * rho**2 / (1 - rho**2) ** 2 * n) ** (1 / 3)) + 1, int(cause.value)
        )
        robust = {**order, "se": "newey-west", "lag": min(lag, n // 4)}
        if (careful := self.trial.changed(robust)) is None:
            return None
        modelled = (
            None if cause.kind == "season" else self.trial.changed({**order, "errors": "ar1"})
        )
        if modelled is not None and not self.fit.ar1:
            is_near = not (_moves(modelled.fit, self.fit, careful.fit) > 2).any()
            if is_near and modelled.fit.stats.rss <= ABOUT_AS_WELL**2 * self.fit.stats.rss:
                return Step({**order, "errors": "ar1"}, ["Model the errors as AR(1)."])
        return Step(robust, ["Use Newey-West standard errors."])

    def variance(self) -> Step | None:
        if not self.trial.is_flagged("heteroscedasticity", "overdispersion") or self.fit.penalty:
            return None
        decides_itself = (self.trial.checked("leverage").statistics["max_hat"] or 1.0) > 0.99
        kind = "HC1" if decides_itself else "HC3"
        return Step({"se": kind}, ["Use standard errors that allow for uneven scatter."])
