"""The diagnostic charts of a family, whose raw residuals would show only its discreteness."""

from collections.abc import Iterator

import numpy as np

from fitline.checks.families.calibration import bins_of
from fitline.checks.families.zeros import frequencies, is_count
from fitline.checks.influence import Columns, taken
from fitline.checks.subject import Subject
from fitline.core.families import Binomial
from fitline.model.charts.residuals import (
    autocorrelation_chart,
    hat_span,
    named_rows,
    quantile_chart,
    running_mean,
    sample_note,
    shown_rows,
)
from fitline.render.chart import Bars, Chart, Layer, Line, Points, Rule
from fitline.stats.distributions import normal_quantile

_MOST_COUNTS = 30


def family_charts(subject: Subject) -> Iterator[Chart]:
    likelihood, shown = subject.likelihood, shown_rows(subject)
    assert likelihood is not None
    shown = taken(shown, np.flatnonzero(np.isfinite(shown["linear"])))
    note = sample_note(len(shown["row"]), subject.regression.count)
    y_label = "deviance residual" if likelihood.response.quasi else "quantile residual"
    yield _against_linear(subject, shown, y_label, note)
    if not likelihood.response.quasi:
        yield quantile_chart(subject, y_label)
    if isinstance(likelihood.family, Binomial):
        yield _calibration(subject)
    if is_count(subject):
        yield _counts(subject)
    yield _influence(subject, shown, note)
    if subject.ordered and "order" in subject.regression.design.spec.roles:
        yield autocorrelation_chart(subject.ordered)


def _against_linear(subject: Subject, shown: Columns, y_label: str, note: str) -> Chart:
    sample = subject.overview.sample
    sample = taken(sample, np.flatnonzero(np.isfinite(sample["linear"])))
    x, y = shown["linear"], shown["rstandard"]
    far = -normal_quantile(0.1 / subject.regression.count)
    layers: list[Layer] = [
        Rule(0.0),
        Points(x, y),
        running_mean(sample["linear"], sample["rstandard"]),
        named_rows(subject, shown["row"], x, y, np.abs(y), far),
    ]
    reading = "Healthy: a level band about zero, mostly within 2 of it."
    return Chart(
        "residuals", "Residuals against fitted", "linear predictor", y_label, layers, reading + note
    )


def _calibration(subject: Subject) -> Chart:
    trials, events, expected, variance = bins_of(subject)
    fitted, margin = expected / trials, 1.96 * np.sqrt(variance * subject.dispersion) / trials
    low, high = np.clip((fitted - margin, fitted + margin), 0.0, 1.0)
    ends = np.array([low.min(), high.max()])
    layers: list[Layer] = [
        Line(ends, ends, dashed=True),
        Bars(fitted, low, high),
        Points(fitted, events / trials, accent=True),
    ]
    reading = "Healthy: nearly every point lies on its bar, the range that chance allows."
    return Chart("calibration", "Calibration", "fitted chance", "observed share", layers, reading)


def _counts(subject: Subject) -> Chart:
    sample, likelihood = subject.overview.sample, subject.likelihood
    assert likelihood is not None
    top = np.inf
    if likelihood.response.whole:
        top = np.quantile(sample["fitted"] + sample["residual"], 0.99)
    counts = np.arange(int(np.clip(top + 2, 4, _MOST_COUNTS + 1)), dtype=float)
    found, expected, _ = frequencies(subject, counts)
    layers: list[Layer] = [
        Bars(counts, np.zeros(len(counts)), found),
        Line(counts, expected, accent=True, marked=True),
    ]
    reading = "Bars are the rows with each count. Healthy: they reach the line, which is the fit's."
    return Chart(
        "counts", "Counts, found and expected", "count", "rows", layers, reading, whole_x=True
    )


def _influence(subject: Subject, shown: Columns, note: str) -> Chart:
    hat, cook = shown["hat"], np.nan_to_num(shown["cooks_d"])
    pull = np.where(hat == 1, np.inf, cook)
    layers: list[Layer] = [
        Rule(0.0),
        Points(hat, cook),
        named_rows(subject, shown["row"], hat, cook, pull, 0.5),
    ]
    reading = "Healthy: no point far to the right, and none above 1."
    y_label, span = "Cook's distance", hat_span(hat)
    return Chart("leverage", "Influence", "hat value", y_label, layers, reading + note, x_span=span)
