"""Gather what the plots of a regression show, as plain data."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fitline.checks.autocorrelation import correlations
from fitline.checks.finding import CannotRun
from fitline.checks.influence import Columns, in_sample, joined, taken
from fitline.checks.subject import Subject
from fitline.core.arrays import Array
from fitline.formula.expressions import Name, text_of
from fitline.model.fitting import regression_of
from fitline.model.intake import Intake
from fitline.model.prediction import Predictor
from fitline.model.state import Fit
from fitline.render.chart import Band, Bars, Chart, Labelled, Layer, Line, Points, Rule
from fitline.stats.distributions import normal_quantile
from fitline.tables.block import Block, Field, Labels, Places

_MOST_EFFECTS, _MOST_LEVELS = 9, 24


def search_charts(fit: Fit) -> Iterator[Chart]:
    name = {"cv": "leave-one-out error"}.get(fit.options.criterion, fit.options.criterion.upper())
    for text, sweep in fit.sweeps.items():
        best = sweep.degrees == sweep.chosen
        layers: list[Layer] = [
            Line(sweep.degrees, sweep.scores, marked=True),
            Points(sweep.degrees[best], sweep.scores[best], accent=True),
        ]
        yield Chart(
            "degree",
            f"{name} by degree",
            f"degree of {text}",
            name,
            layers,
            "Lower is better. The marked degree was chosen.",
            whole_x=True,
        )


def solver_charts(fit: Fit) -> Iterator[Chart]:
    details: Any = fit.details
    if "losses" in details:
        losses = details["losses"]
        line = Line(np.arange(1, len(losses) + 1), losses, marked=len(losses) < 40)
        yield Chart(
            "loss",
            "Loss by epoch",
            "epoch",
            "loss",
            [line],
            "Healthy: it falls, and then lies level.",
            log_x=len(losses) > 200,
            whole_x=True,
        )
    if "path" not in details:
        return
    alphas, path = details["alphas"], details["path"]
    chosen = [Rule(details["alpha"], upright=True)] * (details["alpha"] > 0)
    largest = np.argsort(-np.abs(path).max(axis=1))[:60]
    lines = [
        Line(alphas, path[j], series=rank, label=fit.design.name(1 + details["path_columns"][j]))
        if rank < 8
        else Line(alphas, path[j], dashed=True)
        for rank, j in enumerate(largest)
    ]
    yield Chart(
        "path",
        "Coefficient path",
        "alpha",
        "standardised coefficient",
        [Rule(0.0), *chosen, *lines],
        "A stronger penalty, to the right, shrinks more. The upright line is this model.",
        log_x=True,
    )
    if "cv_errors" in details:
        layers: list[Layer] = [*chosen, Line(alphas, details["cv_errors"])]
        yield Chart(
            "cv",
            "Cross-validation",
            "alpha",
            "mean squared error, held out",
            layers,
            "The upright line is the alpha of least error.",
            log_x=True,
        )


def effect_charts(fit: Fit, intake: Intake, subject: Subject | CannotRun) -> Iterator[Chart]:
    """The fitted curve of each predictor with the others held typical, and the residuals around
    it.
    """
    spec, count = fit.design.spec, fit.tally.used
    notable = np.empty(0) if isinstance(subject, CannotRun) else _notable(subject)["row"]

    def sample(block: Block) -> Block:
        rows = block.row_numbers()
        return block.take(np.flatnonzero(in_sample(rows, count) | np.isin(rows, notable)))

    block = Block.joined(regression_of(fit, intake.dataset).dataset.collect(sample))
    fields = list({field.name: field for field in spec.predictor_fields[::-1]}.values())[::-1]
    residuals = spec.values(spec.response, block) - Predictor(fit, forecast=False)(block)["fit"]
    for field in fields[:_MOST_EFFECTS]:
        yield _effect_chart(fit, block, field, residuals, alone=len(fields) == 1)


def _typical(column: Array | Labels, size: int) -> Array | Labels:
    if isinstance(column, Labels):
        return Labels(np.full(size, np.bincount(column.codes).argmax()), column.levels)
    return np.full(size, np.sort(column)[len(column) // 2])


def _effect_chart(fit: Fit, block: Block, field: Field, residuals: Array, *, alone: bool) -> Chart:
    design = fit.design

    def curve(values: Array | Labels, interval: str | None) -> dict[str, Array]:
        columns = {key: _typical(column, len(values)) for key, column in block.columns.items()} | {
            field: values
        }
        rows = Block(len(values), columns, Places("row", range(len(values))))
        return Predictor(fit, interval if fit.has_errors else None, forecast=False)(rows)

    heights = curve(block[field], None)["fit"] + residuals
    response = text_of(design.spec.response)
    if alone:
        key, title, reading = (
            "fit",
            "Data and fit",
            "The dark band is for the mean and the light one for a new row, both 95%.",
        )
    else:
        key, title = "effects", f"Effect of {field.name}"
        reading = (
            "The other predictors are held at typical values. Points should scatter evenly about "
            "the fit."
        )
    reading = (reading if fit.has_errors or not alone else "") + _sample_note(
        block.size, fit.tally.used
    )
    if field.kind == "category":
        levels = list(design.levels[field.name][:_MOST_LEVELS])
        codes, places = block[field].codes_in(levels), np.arange(len(levels))
        jitter = (np.arange(block.size) * 0.6180339887 % 1 - 0.5) * 0.5
        means = curve(Labels(places, levels), "confidence")
        bars = Bars(
            places, means.get("low", means["fit"]), means.get("high", means["fit"]), means["fit"]
        )
        layers: list[Layer] = [Points((codes + jitter)[codes >= 0], heights[codes >= 0]), bars]
        return Chart(
            key,
            title,
            field.name,
            response,
            layers,
            "Bars are 95% intervals for the mean of each level." if alone else reading,
            x_ticks=levels,
        )
    grid = np.linspace(*design.ranges[text_of(Name(field.name))], 200)
    bands = [curve(grid, kind) for kind in ("prediction", "confidence")[not alone :]]
    shades = [Band(grid, band["low"], band["high"]) for band in bands if "low" in band]
    layers = [*shades, Points(block[field], heights), Line(grid, bands[-1]["fit"], accent=True)]
    unit = {"days": 86_400.0, "seconds": 1.0}.get(field.kind)
    return Chart(key, title, field.name, response, layers, reading, x_seconds=unit)


def _sample_note(shown: int, count: int) -> str:
    return (
        f" Shown: {shown:,} of {count:,} rows, the most extreme among them."
        if shown < count
        else ""
    )


def _notable(subject: Subject) -> Columns:
    extremes = subject.overview.extremes
    sizes = (np.fmax(np.abs(extremes[name]), 0.0) for name in ("rstandard", "hat", "cooks_d"))
    return taken(extremes, np.unique([np.argsort(size)[-10:] for size in sizes]))


def _running_mean(x: Array, y: Array) -> Line:
    groups = np.array_split(np.argsort(x), int(np.clip(len(x) ** 0.5 / 2, 2, 20)))
    return Line(
        np.array([x[g].mean() for g in groups]),
        np.array([np.nanmean(y[g]) if np.isfinite(y[g]).any() else np.nan for g in groups]),
        accent=True,
    )


def residual_charts(subject: Subject, raw: Subject) -> Iterator[Chart]:
    """`raw` is the same as `subject`, except that a Huber fit's residuals are not clipped."""
    regression, sample = raw.regression, raw.overview.sample
    n, notable = regression.count, _notable(raw)
    both = joined(sample, notable)
    shown = taken(both, np.unique(both["row"], return_index=True)[1])
    note = _sample_note(len(shown["row"]), n)

    def named(x: Array, y: Array, by: Array, least: float) -> Labelled:
        top = [i for i in np.argsort(-np.fmax(by, 0.0))[:3] if by[i] > least]
        return Labelled(
            x[top], y[top], [raw.places([shown["row"][i]]).partition(" (")[0] for i in top]
        )

    fitted, size = shown["fitted"], np.abs(shown["rstandard"])
    scale = (regression.rss / n) ** 0.5
    residuals, far = shown["scaled"] * scale, float(-normal_quantile(0.1 / n))
    weighted = "weighted " * ("weights" in regression.design.spec.roles)
    layers: list[Layer] = [
        Rule(0.0),
        Points(fitted, residuals),
        _running_mean(sample["fitted"], sample["scaled"] * scale),
        named(fitted, residuals, size, far),
    ]
    yield Chart(
        "residuals",
        "Residuals against fitted",
        "fitted value",
        f"{weighted}residual",
        layers,
        "Healthy: a level band about zero. A curve calls for a polynomial or a transform." + note,
    )

    ordered = np.sort(sample["rstandard"][np.isfinite(sample["rstandard"])])
    shares = (np.arange(len(ordered)) + 0.5) / len(ordered)
    if (
        len(sample["row"]) < n
    ):  # the tails come from the extremes, whose ranks in all rows are known
        ends = np.sort(raw.overview.extremes["rstandard"])
        ends = ends[np.abs(ends) >= np.sort(np.fmax(np.abs(ends), 0.0))[-200]]
        low, high = ends[ends < 0], ends[ends > 0]
        inner = (ordered > low.max(initial=-np.inf)) & (ordered < high.min(initial=np.inf))
        shares = np.r_[
            (np.arange(len(low)) + 0.5) / n,
            shares[inner],
            1 - (np.arange(len(high))[::-1] + 0.5) / n,
        ]
        ordered = np.r_[low, ordered[inner], high]
    theory = normal_quantile(shares)
    layers = [
        Line(theory[[0, -1]], theory[[0, -1]], accent=True),
        Points(theory, ordered, solid=True),
    ]
    yield Chart(
        "qq",
        "Normal Q-Q",
        "normal quantile",
        "standardised residual",
        layers,
        "Healthy: on the line. Ends that peel away are long tails or outliers.",
    )

    layers = [
        Points(fitted, size**0.5),
        _running_mean(sample["fitted"], np.abs(sample["rstandard"]) ** 0.5),
    ]
    yield Chart(
        "scale",
        "Scale and location",
        "fitted value",
        "root of |standardised residual|",
        layers,
        "Healthy: a level line. A slope calls for robust errors, weights or a transform." + note,
    )

    hat, standard = shown["hat"], np.nan_to_num(shown["rstandard"])
    grid = np.linspace(hat.max() / 50, min(hat.max() * 1.05, 0.999), 100)
    contour = np.sqrt(regression.solution.rank * (1 - grid) / grid)
    contour[contour > 1.3 * np.abs(standard).max()] = np.nan
    pull = np.where(hat == 1, np.inf, shown["cooks_d"])
    layers = [
        Rule(0.0),
        Points(hat, standard),
        Line(grid, contour, dashed=True),
        Line(grid, -contour, dashed=True),
        named(hat, standard, pull, 0.5),
    ]
    yield Chart(
        "leverage",
        "Leverage",
        "hat value",
        "standardised residual",
        layers,
        "Healthy: no point far to the right. Beyond a dashed line, Cook's distance is above 1."
        + note,
    )

    lags = int(min(10 * np.log10(n), n - 1, 30))
    values, limit = correlations(subject.ordered, lags), 1.96 / n**0.5
    places = np.arange(1, lags + 1)
    layers = [
        Band(np.array([0.5, lags + 0.5]), np.full(2, -limit), np.full(2, limit)),
        Rule(0.0),
        Bars(places, np.zeros(lags), values),
    ]
    order = regression.design.spec.roles.get("order")
    chart = Chart(
        "autocorrelation",
        "Autocorrelation of residuals",
        f"lag, in {f'order of {order}' if order else 'file order'}",
        "correlation",
        layers,
        "Healthy: nearly all bars inside the band, or too short to matter.",
        whole_x=True,
    )
    yield replace(chart, y_reach=0.2)
