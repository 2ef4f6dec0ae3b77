"""Each predictor's effect in a sentence, for a reader outside statistics."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fitline.formula.expressions import text_of
from fitline.methods.state import Fit
from fitline.model.answers.cells import category_of, predictors, sharing_a_term
from fitline.model.answers.means import quantity
from fitline.model.answers.result import Answers
from fitline.model.answers.ties import date_parts, followers, steps
from fitline.render.text import SECONDS_IN, rounded_text
from fitline.tables.block import Field
from fitline.tables.parse.dates import DAY

_MOST_PREDICTORS, _MOST_LEVELS = 12, 6


# As `Model._slopes`: from a predictor, a scale, and perhaps the ends of a change.
Slopes = Callable[..., Answers]


def effect_sentences(fit: Fit, slopes: Slopes) -> list[str]:
    fields, sentences = list(predictors(fit).values()), list[str]()
    for field in fields[:_MOST_PREDICTORS]:
        levels = fit.design.levels.get(field.name, ())
        if len(levels) > _MOST_LEVELS:
            sentences.append(
                f"{field.name} has too many levels for sentences: see the coefficients."
            )
        elif len(levels) != 1:
            sentences += _about(fit, field, slopes)
    if len(fields) > _MOST_PREDICTORS:
        sentences.append(
            f"For the other {len(fields) - _MOST_PREDICTORS:,} predictors, see the coefficients."
        )
    return sentences


def _response_words(fit: Fit) -> str:
    if fit.likelihood is None:
        return quantity(fit, "original")
    response = text_of(fit.design.spec.response)
    if fit.likelihood.is_binary:
        return f"the chance that {response} = {fit.likelihood.event}"
    return fit.likelihood.mean_name if fit.options.family == "binomial" else response


def _caveat(fit: Fit, field: Field) -> str:
    if partners := sharing_a_term(fit, field):
        return f" The effect depends on {' and '.join(partners)}: see the pictures."
    spec = fit.design.spec
    following = followers(spec, [field.name], date_parts(spec))
    names = {field.name, *(column.name for column in following)}
    factors = [factor for factor in spec.factors if names.intersection(factor.column_names)]
    is_bent = any(f.arguments and not (f.is_straight and f.text in names) for f in factors)
    is_bent |= any(own.name != f"scale({text_of(spec.node(field.name))})" for own in following)
    if is_bent and field.kind != "category":
        return " The effect changes along a curve: see the pictures."
    return ""


def _changes(fit: Fit, field: Field, slopes: Slopes) -> Iterator[tuple[str, float, dict[str, Any]]]:
    """Each change of the predictor in words, with a row of slopes and what to multiply it by."""
    # A family's sentences speak of the left side as it is written, such as a chance.
    scale = "response" if fit.likelihood else "original"
    if field.kind == "category":
        base = category_of(fit, field).base()
        for row in slopes(field.name, scale):
            level = row["term"].removesuffix(f" - {base}")
            yield f"Where {field.name} is {level} and not {base}", 1.0, row
    elif field.kind == "number" and tuple(fit.design.range_of(field)) == (0, 1):
        # Through a link or a transform, the derivative can be far from the whole change.
        (row,) = slopes(field.name, scale, ends=(1.0, 0.0))
        yield f"With {field.name} 1 and not 0", 1.0, row
    else:
        spec, (step, words) = fit.design.spec, _step(fit, field)
        jumps = steps(spec, field.name)
        if seasons := [name for name in jumps if name in date_parts(spec)]:
            words += f", leaving aside {' and '.join(seasons)}"
        if jumps == seasons:
            (row,) = slopes(field.name, scale)
        else:  # a derivative would miss the rows that cross a threshold
            (row,), step = slopes(field.name, scale, step=step), 1.0
        yield f"With {field.name} {words}", step, row


def _about(fit: Fit, field: Field, slopes: Slopes) -> Iterator[str]:
    response, caveat = _response_words(fit), _caveat(fit, field)
    unit, size = (" percentage points", 100.0) if fit.options.family == "binomial" else ("", 1.0)
    for lead, step, row in _changes(fit, field, slopes):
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
    if field.kind in SECONDS_IN:
        day = DAY / SECONDS_IN[field.kind]
        return (365.25 * day, "a year later") if high - low > 1000 * day else (day, "a day later")
    step = 1.0 if 2 <= high - low < 100 else 10.0 ** np.floor(np.log10((high - low) / 10 or 1.0))
    return step, f"higher by {step:,.12g}"
