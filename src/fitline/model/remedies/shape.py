"""The search for a better shape: logarithms, a square, a smooth, an interaction; and a transform.

BIC leads it, and a simpler form wins unless another is clearly better.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from fitline.formula.bases.basis import Basis, term_text
from fitline.formula.bases.polynomial import Polynomial
from fitline.formula.expressions import Name, text_of
from fitline.model.remedies.trial import Trial

CLEAR_GAIN = 6.0  # in BIC
_MOST_CURVES, _MOST_PAIRS, _WIDEST_PRODUCT = 6, 10, 12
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


def _is_bent(path: Path, x: str) -> bool:
    return bool({x, f"log({x})"} & set(path.trial.checked("nonlinearity").terms))


def clear_gain(trial: Trial, for_each_row: float) -> float:
    """In many rows any change lowers BIC, so the gain has to grow with them to be worth having."""
    return max(CLEAR_GAIN, for_each_row * trial.fit.tally.used)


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
        if _can_log(trial, x, self.whole):
            yield path.then(_replaced(trial, {x: [f"log({x})"]}), f"Use the logarithm of {x}.")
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
        best, bar = None, path.trial.bic - least
        for option in filter(None, options):
            if option.trial.bic < bar and self.judge(option.trial, path.trial):
                is_enough = not x or not _is_bent(option, x)
                best, bar = option, option.trial.bic - is_enough * clear_gain(path.trial, 0.02)
        return best

    def _interactions(self, path: Path) -> Iterator[Path | None]:
        spec = path.trial.fit.design.spec
        present = {frozenset(term) for term in spec.terms}
        mains = [term[0] for term in path.trial.fit.design.terms if len(term) == 1]
        mains = [own for own in mains if not own.text.startswith(("sin(", "cos("))]  # a season's
        pairs = [
            (a, b)
            for a, b in combinations(
                [own for own in mains if own.is_straight or not own.arguments], 2
            )
            if frozenset((a, b)) not in present and a.width * b.width <= _WIDEST_PRODUCT
        ]
        paths = (
            path.then(
                spec.rewritten(added=term_text(pair)),
                f"Let the effect of {pair[0].text} depend on {pair[1].text}.",
            )
            for pair in (pairs if len(pairs) <= _MOST_PAIRS else ())
        )
        yield min(filter(None, paths), key=lambda own: own.trial.bic, default=None)

    def logged(self, path: Path, texts: Sequence[str]) -> Path | None:
        texts = [
            x for x in texts if _can_log(path.trial, x, self.whole) and _distinct(path.trial, x) > 8
        ]
        if not texts:
            return None
        formula = _replaced(path.trial, {x: [f"log({x})"] for x in texts})
        return path.then(formula, f"Use the logarithm of {' and '.join(texts)}.")

    def unlevered(self, path: Path) -> Path | None:
        """The logarithm of a predictor whose long tail holds the remote rows."""
        arguments = path.trial.fit.design.spec.arguments
        wide = [x for x in arguments if _can_log(path.trial, x, self.whole, 10.0)]
        return self._best(path, (self.logged(path, [x]) for x in wide[:_MOST_CURVES]))

    def reshaped(self, path: Path) -> Path:
        """One change at a time, for as long as something is flagged and a change helps."""
        given_up: set[str] = set()
        for _ in range(_MOST_CURVES):
            trial, better = path.trial, None
            for x in (x for x in trial.checked("nonlinearity").terms if x not in given_up):
                if better := self._best(path, self._curves(path, x), x=x):
                    break
                given_up.add(x)
            if (
                better is None
                and trial.is_flagged("nonlinearity", "calibration")
                and "*" not in given_up
            ):
                better = self._best(path, self._interactions(path), 2 * clear_gain(trial, 0.05))
                given_up |= set() if better else {"*"}
            if better is None and trial.is_flagged("leverage"):
                better = self.unlevered(path)
            if better is None:
                break
            path = better
        return path

    def transformed(self, path: Path) -> Iterator[Path]:
        """The logarithm and the root of a positive response, each with its own best shape."""
        fit = path.trial.fit
        spec, y = fit.design.spec, text_of(fit.design.spec.response)
        if fit.likelihood or spec.offsets or not isinstance(spec.response, Name):
            return
        low, high = self.whole.fit.design.ranges[y]
        if low < 0 or high < 1.5 * low or spec.kinds[spec.response.name] != "number":
            return
        for function in ("log", "sqrt") if low > 0 else ("sqrt",):
            start = path.then(spec.rewritten(f"{function}({y})"), f"Model {function}({y}).")
            if start is None:
                continue
            if function == "log":  # a power law, as sizes and prices often follow
                for x in spec.arguments:
                    power_law = self.logged(start, [x])
                    if not power_law or (gain := start.trial.bic - power_law.trial.bic) < 2:
                        continue
                    if not _is_bent(power_law, x) or gain > clear_gain(start.trial, 0.3):
                        start = power_law
            yield self.reshaped(start)
