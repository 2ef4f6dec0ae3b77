"""The search for a better shape: logarithms, a square, a smooth, an interaction; and a transform.

BIC leads it, and a simpler form wins unless another is clearly better.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fitline.core.arrays import Array
from fitline.formula.bases.basis import Basis, term_text
from fitline.formula.bases.levels import Category
from fitline.formula.bases.polynomial import Polynomial
from fitline.formula.expressions import Name, text_of
from fitline.model.remedies.trial import Trial

CLEAR_GAIN = 6.0  # in BIC
_MOST_CURVES, _MOST_CROSSED, _WIDEST_PRODUCT = 6, 8, 12
_LOG_RATIO, _WIDE_RATIO = 2.0, 30.0  # of the largest value to the smallest

Judge = Callable[[Trial, Trial], bool]  # whether a trial holds up against the one before it


class Path(NamedTuple):
    """A trial, and the words for each step that led to it."""

    trial: Trial
    actions: tuple[str, ...] = ()

    def then(self, formula: str, action: str) -> Path | None:
        trial = self.trial.changed({"formula": formula})
        if trial is None or trial.fit.unbounded.sum() > self.trial.fit.unbounded.sum():
            return None
        return Path(trial, (*self.actions, action))


def _replaced(trial: Trial, forms: dict[str, Sequence[str]]) -> str:
    """The formula with each polynomial in some arguments as the first form, and the rest added."""

    def texts(factor: Basis) -> Sequence[str]:
        is_changed = isinstance(factor, Polynomial) and factor.argument_texts[0] in forms
        return forms[factor.argument_texts[0]] if is_changed else [factor.text]

    terms = []
    for term in trial.fit.design.spec.terms:
        terms.append(":".join(dict.fromkeys(texts(factor)[0] for factor in term)))
        terms += texts(term[0])[1:] if len(term) == 1 else []
    return trial.fit.design.spec.rewritten(terms=list(dict.fromkeys(terms)))


def _can_log(trial: Trial, text: str, whole: Trial, ratio: float = _LOG_RATIO) -> bool:
    design = trial.fit.design
    is_plain = all(own.text == text for own in design.bases if text in own.argument_texts)
    argument = design.spec.arguments[text]
    if not is_plain or not isinstance(argument, Name):
        return False
    low, high = whole.fit.design.ranges.get(text, design.ranges[text])
    return design.spec.kinds[argument.name] == "number" and 0 < ratio * low < high


def _with_log(path: Path, x: str) -> Path | None:
    return path.then(_replaced(path.trial, {x: [f"log({x})"]}), f"Use the logarithm of {x}.")


def _is_bent(path: Path, x: str) -> bool:
    return bool({x, f"log({x})"} & set(path.trial.checked("nonlinearity").terms))


def clear_gain(trial: Trial, for_each_row: float) -> float:
    """In many rows any change lowers BIC, so the gain has to grow with them to be worth having."""
    return max(CLEAR_GAIN, for_each_row * trial.fit.tally.used)


def _is_wave(text: str) -> bool:
    """A season's term, which takes its shape from more waves and not from a curve or a product."""
    return text.startswith(("sin(", "cos("))


def _distinct(trial: Trial, text: str) -> int:
    spec = trial.fit.design.spec
    return len(set(spec.values(spec.arguments[text], trial.block).tolist()))


class ShapeSearch:
    """`whole` is the fit of all the rows, whose ranges a logarithm has to suit."""

    def __init__(self, whole: Trial, judge: Judge) -> None:
        self.whole, self.judge = whole, judge

    def _curves(self, path: Path, x: str) -> Iterator[Path | None]:
        """From the simplest to the least."""
        trial, spec = path.trial, path.trial.fit.design.spec
        users = [own for own in trial.fit.design.bases if x in own.argument_texts]
        if any(not isinstance(own, Polynomial) or len(own.arguments) > 1 for own in users):
            return
        if _is_wave(x):
            return
        if _can_log(trial, x, self.whole):
            yield _with_log(path, x)
        if all(own.is_straight for own in users) and isinstance(spec.arguments[x], Name):
            square = f"I({text_of(spec.arguments[x], 5)}^2)"
            yield path.then(
                _replaced(trial, {x: [x, square]}), f"Let {x} bend once, with {square}."
            )
        inner = f"log({x})" if _can_log(trial, x, self.whole, _WIDE_RATIO) else x
        options = trial.fit.options
        needs_fixed = options.penalty or options.errors or options.solver != "exact"
        curve = f"ns({inner}, 4)" if needs_fixed else f"s({inner})"
        if _distinct(trial, x) >= 5:
            yield path.then(
                _replaced(trial, {x: [curve]}), f"Let {x} follow a smooth curve, {curve}."
            )

    def _best(
        self, path: Path, options: Iterator[Path | None], least: float = 2.0, x: str = ""
    ) -> Path | None:
        """The first option that takes the bend out of `x` is enough."""
        best, bar = None, path.trial.bic - least
        for option in filter(None, options):
            if option.trial.bic < bar and self.judge(option.trial, path.trial):
                best, bar = option, option.trial.bic - 2
                if not _is_bent(option, x):
                    break
        return best

    def _interaction(self, path: Path, least: float) -> Iterator[Path | None]:
        design, block = path.trial.fit.design, path.trial.block
        present, columns = {frozenset(term) for term in design.terms}, dict[Basis, Array]()
        for (factor,) in (term for term in design.terms if len(term) == 1):
            if isinstance(factor, Category) and factor.width <= _WIDEST_PRODUCT:
                columns[factor] = np.eye(factor.width)[block[factor.column].codes_in(factor.levels)]
            elif factor.is_straight and not _is_wave(factor.text):
                values = design.spec.values(factor.arguments[0], block)
                columns[factor] = (values - values.mean())[:, None]
        gains = {}
        for a, b in combinations(list(columns)[:_MOST_CROSSED], 2):
            if frozenset((a, b)) not in present and a.width * b.width <= _WIDEST_PRODUCT:
                products = (columns[a][:, :, None] * columns[b][:, None]).reshape(block.size, -1)
                gains[a, b] = path.trial.gain_from(products)
        if gains and max(gains.values()) > least:
            a, b = max(gains, key=gains.__getitem__)
            action = f"Let the effect of {a.text} depend on {b.text}."
            yield path.then(design.spec.rewritten(added=term_text((a, b))), action)

    def _worth_a_log(self, path: Path, ratio: float) -> Iterator[str]:
        """The predictors whose logarithms may help, the likeliest first."""
        trial, spec = path.trial, path.trial.fit.design.spec
        gains = {
            x: trial.gain_from(np.log(spec.values(argument, trial.block))[:, None])
            for x, argument in spec.arguments.items()
            if _can_log(trial, x, self.whole, ratio) and _distinct(trial, x) > 8
        }
        for x in sorted(gains, key=lambda x: -gains[x])[:_MOST_CURVES]:
            if gains[x] > 2:
                yield x

    def unlevered(self, path: Path) -> Path | None:
        """The logarithm of a predictor whose long tail holds the remote rows."""
        return self._best(path, (_with_log(path, x) for x in self._worth_a_log(path, 10.0)))

    def reshaped(self, path: Path) -> Path:
        """One change at a time, for as long as something is flagged and a change helps."""
        given_up, may_interact = set[str](), True
        for _ in range(_MOST_CURVES):
            trial, better = path.trial, None
            for x in (x for x in trial.checked("nonlinearity").terms if x not in given_up):
                if better := self._best(path, self._curves(path, x), x=x):
                    break
                given_up.add(x)
            if better is None and may_interact and trial.is_flagged("nonlinearity", "calibration"):
                least = 2 * clear_gain(trial, 0.05)
                better = self._best(path, self._interaction(path, least), least)
                may_interact = better is not None
            if better is None and trial.is_flagged("leverage"):
                better = self.unlevered(path)
            if better is None:
                break
            path = better
        return path

    def _power_law(self, start: Path) -> Path:
        """Sizes and prices often follow one: logarithms on both sides."""
        for x in self._worth_a_log(start, _LOG_RATIO):
            logged = _with_log(start, x)
            if logged is None or not (gain := start.trial.bic - logged.trial.bic) > 2:
                continue
            if gain > clear_gain(start.trial, 0.3) or not _is_bent(logged, x):
                start = logged
        return start

    def transformed(self, path: Path, rival: Path) -> tuple[Path, float] | None:
        """The logarithm or root of the response in its own best shape, if it may beat the rival.

        With it comes what it has to gain in BIC. A root has less meaning, and so has to gain more.
        """
        fit = path.trial.fit
        spec, y = fit.design.spec, text_of(fit.design.spec.response)
        if fit.likelihood or spec.offsets or not isinstance(spec.response, Name):
            return None
        low, high = self.whole.fit.design.ranges[y]
        if low < 0 or high < 1.5 * low or spec.kinds[spec.response.name] != "number":
            return None
        found = []
        for rank, function in enumerate(("log", "sqrt") if low > 0 else ("sqrt",), 1):
            response, action = f"{function}({y})", f"Model {function}({y})."
            if (start := path.then(spec.rewritten(response), action)) is None:
                continue
            start = self._power_law(start) if function == "log" else start
            borrowed = rival.then(rival.trial.fit.design.spec.rewritten(response), action) or start
            handicap = rank**2 * clear_gain(path.trial, 0.1)
            found.append((min(start.trial.bic, borrowed.trial.bic) + handicap, handicap, start))
        if not found:
            return None
        score, handicap, start = min(found, key=lambda own: own[0])
        return (self.reshaped(start), handicap) if score < rival.trial.bic + handicap / 2 else None
