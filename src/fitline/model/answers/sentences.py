"""Each predictor's effect in a sentence, for a reader outside statistics."""

from collections.abc import Callable, Iterator

import numpy as np

from fitline.methods.state import Fit
from fitline.model.answers.cells import predictors
from fitline.model.answers.means import quantity
from fitline.model.answers.result import Answers
from fitline.render.text import rounded_text
from fitline.tables.block import Field
from fitline.tables.parse.dates import DAY

_MOST_PREDICTORS, _MOST_LEVELS = 12, 6


def effect_sentences(fit: Fit, slopes: Callable[[str], Answers]) -> list[str]:
    """`slopes` gives those of a predictor, in the response's own units."""
    fields, sentences = list(predictors(fit).values()), list[str]()
    for field in fields[:_MOST_PREDICTORS]:
        levels = fit.design.levels.get(field.name, ())
        if len(levels) > _MOST_LEVELS:
            sentences.append(
                f"{field.name} has too many levels for sentences: see the coefficients."
            )
        elif len(levels) != 1:
            sentences += _about(fit, field, slopes(field.name))
    if len(fields) > _MOST_PREDICTORS:
        sentences.append(
            f"For the other {len(fields) - _MOST_PREDICTORS:,} predictors, see the coefficients."
        )
    return sentences


def _about(fit: Fit, field: Field, slopes: Answers) -> Iterator[str]:
    response, unit, size = quantity(fit, "original"), "", 1.0
    if fit.options.family == "binomial":
        unit, size = " percentage points", 100.0
        response = (
            response.replace("P(", "the chance that ", 1)[:-1]
            if response.startswith("P(")
            else response
        )
    elif fit.likelihood:
        response = response.removeprefix("mean(")[:-1]
    terms = [term for term in fit.design.terms if any(field.name in f.column_names for f in term)]
    partners = dict.fromkeys(
        n for term in terms for f in term for n in f.column_names if n != field.name
    )
    caveat = ""
    if partners:
        caveat = f" The effect depends on {' and '.join(partners)}: see the pictures."
    elif any(
        f.arguments and not (f.is_straight and f.text == field.name) for term in terms for f in term
    ):
        caveat = " The effect changes along a curve: see the pictures."
    for row in slopes:
        if field.kind == "category":
            level, _, base = row["term"].partition(" - ")
            lead, step = f"Where {field.name} is {level} and not {base}", 1.0
        else:
            step, words = _step(fit, field)
            lead = f"With {words}"
        estimate, *ends = size * step * np.array([row["estimate"], row["ci_low"], row["ci_high"]])
        if np.isnan(estimate):
            yield f"{lead}, the data do not tell how {response} changes ({row['note']})."
            continue
        low, high = sorted(np.copysign(1, estimate) * np.array(ends))
        text = f"{lead}, {response} is on average {rounded_text(abs(estimate))}{unit} "
        text += "lower" if estimate < 0 else "higher"
        if np.isfinite(low):
            text += f" (95% interval {rounded_text(low)} to {rounded_text(high)})"
        yield f"{text}{', which may be chance' if low < 0 else ''}.{caveat}"


def _step(fit: Fit, field: Field) -> tuple[float, str]:
    """A round change that is small beside the predictor's range."""
    low, high = fit.design.range_of(field)
    if field.kind != "number":
        days = 1.0 if field.kind == "days" else DAY
        is_long = high - low > 1000 * days
        return (
            (365.25 * days, f"{field.name} a year later")
            if is_long
            else (days, f"{field.name} a day later")
        )
    if (low, high) == (0, 1):
        return 1.0, f"{field.name} 1 and not 0"
    step = 10.0 ** np.floor(np.log10((high - low) / 10 or 1.0))
    step = 1.0 if 2 <= high - low < 100 else step
    return step, f"{field.name} higher by {step:,.12g}"
