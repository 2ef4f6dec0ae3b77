"""The five diagnostic charts of the residuals."""

from dataclasses import replace
from functools import partial

import numpy as np

from fitline.checks.influence import Columns, extremity, joined, taken
from fitline.checks.serial_correlation import correlations
from fitline.checks.subject import Subject
from fitline.core.arrays import Array
from fitline.passes.regression import Regression
from fitline.render.chart import Band, Bars, Chart, Labelled, Layer, Line, Points, Rule
from fitline.stats.distributions import normal_quantile


def residual_charts(subject: Subject) -> list[Chart]:
    raw = subject if subject.unclipped is None else replace(subject, regression=subject.unclipped)
    shown = shown_rows(raw)
    note = sample_note(len(shown["row"]), raw.regression.count)
    charts = [
        _against_fitted(raw, shown, note),
        quantile_chart(raw),
        _scale(raw, shown, note),
        _leverage(raw, shown, note),
    ]
    if subject.ordered and not raw.regression.absorbed:
        charts.append(autocorrelation_chart(subject.ordered))
    return charts


def shown_rows(subject: Subject) -> Columns:
    both = joined(subject.overview.sample, notable_rows(subject))
    return taken(both, np.unique(both["row"], return_index=True)[1])


def named_rows(
    subject: Subject, rows: Array, x: Array, y: Array, by: Array, least: float
) -> Labelled:
    top = [i for i in np.argsort(-np.fmax(by, 0.0))[:3] if by[i] > least]
    return Labelled(x[top], y[top], [subject.places([rows[i]]).partition(" (")[0] for i in top])


def running_mean(x: Array, y: Array) -> Line:
    groups = np.array_split(np.argsort(x), int(np.clip(len(x) ** 0.5 / 2, 2, 20)))
    means = [np.nanmean(y[g]) if np.isfinite(y[g]).any() else np.nan for g in groups]
    return Line(np.array([x[g].mean() for g in groups]), np.array(means), accent=True)


def _fitted_label(subject: Subject) -> str:
    return "fitted value, within the effects" if subject.regression.absorbed else "fitted value"


def _against_fitted(subject: Subject, shown: Columns, note: str) -> Chart:
    regression, sample = subject.regression, subject.overview.sample
    scale = (regression.rss / regression.count) ** 0.5
    far = -normal_quantile(0.1 / regression.count)
    fitted, residuals = shown["fitted"], shown["scaled"] * scale
    layers: list[Layer] = [
        Rule(0.0),
        Points(fitted, residuals),
        running_mean(sample["fitted"], sample["scaled"] * scale),
        named_rows(subject, shown["row"], fitted, residuals, np.abs(shown["rstandard"]), far),
    ]
    y_label = "weighted residual" if "weights" in regression.design.spec.roles else "residual"
    reading = "Healthy: a level band about zero. A curve calls for a polynomial or a transform."
    title = "Residuals against fitted"
    return Chart("residuals", title, _fitted_label(subject), y_label, layers, reading + note)


def quantile_chart(subject: Subject, y_label: str = "standardised residual") -> Chart:
    n, sample = subject.regression.count, subject.overview.sample["rstandard"]
    ordered = np.sort(sample[np.isfinite(sample)])
    shares = (np.arange(len(ordered)) + 0.5) / len(ordered)
    if len(sample) < n:  # the tails come from the extremes, whose ranks in all rows are known
        ends = np.sort(subject.overview.extremes["rstandard"])
        ends = ends[np.abs(ends) >= np.sort(np.fmax(np.abs(ends), 0.0))[-200]]
        low, high = ends[ends < 0], ends[ends > 0]
        inner = (ordered > low.max(initial=-np.inf)) & (ordered < high.min(initial=np.inf))
        below, above = ((np.arange(len(tail)) + 0.5) / n for tail in (low, high))
        shares = np.r_[below, shares[inner], 1 - above[::-1]]
        ordered = np.r_[low, ordered[inner], high]
    theory = normal_quantile(shares)
    ends = theory[[0, -1]]
    layers: list[Layer] = [Line(ends, ends, accent=True), Points(theory, ordered, solid=True)]
    reading = "Healthy: on the line. Ends that peel away are long tails or outliers."
    return Chart("qq", "Normal Q-Q", "normal quantile", y_label, layers, reading)


def _scale(subject: Subject, shown: Columns, note: str) -> Chart:
    sample = subject.overview.sample
    layers: list[Layer] = [
        Points(shown["fitted"], np.abs(shown["rstandard"]) ** 0.5),
        running_mean(sample["fitted"], np.abs(sample["rstandard"]) ** 0.5),
    ]
    y_label = "root of |standardised residual|"
    reading = "Healthy: a level line. A slope calls for robust errors, weights or a transform."
    return Chart(
        "scale", "Scale and location", _fitted_label(subject), y_label, layers, reading + note
    )


def _leverage(subject: Subject, shown: Columns, note: str) -> Chart:
    hat, standard = shown["hat"], np.nan_to_num(shown["rstandard"])
    grid = np.linspace(hat.max() / 50, min(hat.max() * 1.05, 0.999), 100)
    contour = np.sqrt(subject.regression.solution.rank * (1 - grid) / grid)
    contour[contour > 1.3 * np.abs(standard).max()] = np.nan
    pull = np.where(hat == 1, np.inf, shown["cooks_d"])
    layers: list[Layer] = [
        Rule(0.0),
        Points(hat, standard),
        Line(grid, contour, dashed=True),
        Line(grid, -contour, dashed=True),
        named_rows(subject, shown["row"], hat, standard, pull, 0.5),
    ]
    reading = (
        "Healthy: no point far to the right. Beyond a dashed line, Cook's distance is above 1."
    )
    if np.ptp(hat) <= 1e-9 * hat.max():
        reading = "Every row has the same leverage, as in a balanced design. That is healthy."
    y_label, span = "standardised residual", hat_span(hat)
    return Chart("leverage", "Leverage", "hat value", y_label, layers, reading + note, x_span=span)


def hat_span(hat: Array) -> tuple[float, float]:
    """From zero, or the axis of a balanced design would magnify rounding errors."""
    return 0.0, 1.1 * float(np.nanmax(hat)) or 1.0


def autocorrelation_chart(series: Regression) -> Chart:
    n, order = series.count, series.design.spec.roles.get("order")
    lags, limit = int(min(10 * np.log10(n), n - 1, 8 if series.panel else 30)), 1.96 / n**0.5
    layers: list[Layer] = [
        Band(np.array([0.5, lags + 0.5]), np.full(2, -limit), np.full(2, limit)),
        Rule(0.0),
        Bars(np.arange(1, lags + 1), np.zeros(lags), correlations(series, lags)),
    ]
    x_label = f"lag, in order of {order}" if order else "lag, in file order"
    chart = partial(Chart, "autocorrelation", "Autocorrelation of residuals")
    reading = "Healthy: nearly all bars inside the band, or too short to matter."
    return chart(x_label, "correlation", layers, reading, whole_x=True, y_span=(-0.2, 0.2))


def sample_note(shown: int, count: int) -> str:
    note = f" Shown: {shown:,} of {count:,} rows, the most extreme among them."
    return note if shown < count else ""


def notable_rows(subject: Subject) -> Columns:
    extremes = subject.overview.extremes
    return taken(extremes, np.unique([np.argsort(size)[-10:] for size in extremity(extremes)]))
