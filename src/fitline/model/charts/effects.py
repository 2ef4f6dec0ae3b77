"""Charts of the fitted effect of each predictor."""

from collections.abc import Iterator
from functools import partial
from typing import cast

import numpy as np

from fitline.checks.finding import CannotRun
from fitline.checks.influence import in_sample
from fitline.checks.subject import Subject
from fitline.core.arrays import Array, scatter
from fitline.formula.expressions import text_of
from fitline.methods.state import Fit
from fitline.model.charts.residuals import notable_rows, sample_note
from fitline.model.predict.linear import Predictor
from fitline.model.remedies.held_out import typical
from fitline.passes.model_frame import ModelFrame
from fitline.passes.regression import ResidualBlock
from fitline.render.chart import Band, Bars, Chart, Line, Points
from fitline.tables.block import Block, Field, Labels

_MOST_EFFECTS, _MOST_LEVELS = 9, 24


def effect_charts(fit: Fit, frame: ModelFrame, subject: Subject | CannotRun) -> Iterator[Chart]:
    """Each predictor's fitted curve with the others held typical, and the residuals about it."""
    spec, count = fit.design.spec, fit.tally.used
    plain = not isinstance(subject, CannotRun) and fit.likelihood is None
    notable = notable_rows(cast(Subject, subject))["row"] if plain else np.empty(0)

    def sample(block: Block) -> Block:
        rows = block.row_numbers()
        return block.take(np.flatnonzero(in_sample(rows, count) | np.isin(rows, notable)))

    block = Block.joined(fit.regression(frame.dataset).dataset.collect(sample))
    exposures = {f for f in spec.predictor_fields if f.kind != "category"} - set(spec.number_fields)
    exposures |= set(spec.absorbed) - {*spec.number_fields, *(c.column for c in spec.categories)}
    fields = list({f.name: f for f in spec.predictor_fields[::-1] if f not in exposures}.values())[
        ::-1
    ]
    if fit.likelihood:
        working = fit.objective.scores(fit.regression(frame.dataset))
        part = ResidualBlock(block, working.rows_of(block, False), fit.solution)
        residuals, weights = part.residuals, part.weights
    else:
        residuals = spec.response_values(block) - Predictor(fit, forecast=False)(block)["fit"]
        weights = None
    for field in fields[:_MOST_EFFECTS]:
        yield _effect_chart(
            fit, block, field, residuals, weights, alone=len(spec.predictor_fields) == 1
        )


def _pooled(fit: Fit, x: Array, linear: Array, residuals: Array, weights: Array) -> Points:
    """A family's single rows show little, so each point is what a tenth of them asks for."""
    edges = np.unique(np.quantile(x, np.arange(1, 10) / 10, method="lower"))
    which = np.searchsorted(np.unique(x) if len(np.unique(x)) <= 30 else edges, x)
    seen = np.isfinite(linear) & (weights > 0)
    sums = [
        np.bincount(which[seen], own[seen])
        for own in (weights, weights * x, weights * linear, weights * residuals)
    ]
    x, centre, pull = (own[sums[0] > 0] / sums[0][sums[0] > 0] for own in sums[1:])
    # A working residual is a step along the tangent of the link, and is taken as one.
    inverse_link, nudge = fit.objective.inverse_link, 1e-6 * (np.abs(centre) + 1e-6)
    slope = (inverse_link(centre + nudge) - inverse_link(centre - nudge)) / (2 * nudge)
    highest = 1.0 if fit.options.family == "binomial" else np.inf
    return Points(x, np.clip(inverse_link(centre) + slope * pull, 0.0, highest), solid=True)


def _effect_chart(
    fit: Fit, block: Block, field: Field, residuals: Array, weights: Array | None, *, alone: bool
) -> Chart:
    """`weights` go with a family's working residuals."""

    def curve(
        values: Array | Labels, interval: str | None, scale: str = "response"
    ) -> dict[str, Array]:
        columns = {key: typical(column, len(values)) for key, column in block.columns.items()}
        rows = Block.of_columns(columns | {field: values})
        return Predictor(
            fit, interval if fit.has_errors else None, 0.95, scale, forecast=False, mean_effect=True
        )(rows)

    linear = curve(block[field], None, "link")["fit"]
    heights = linear + residuals
    key, title = ("fit", "Data and fit") if alone else ("effects", f"Effect of {field.name}")
    reading = _reading(fit, field, alone)
    if fit.likelihood is None:
        reading += sample_note(block.size, fit.tally.used)
    chart = partial(
        Chart,
        key,
        title,
        field.name,
        fit.likelihood.mean_name if fit.likelihood else text_of(fit.design.spec.response),
    )
    if field.kind == "category":
        levels = list(fit.design.levels[field.name][:_MOST_LEVELS])
        codes, places = block[field].codes_in(levels), np.arange(len(levels))
        jitter = (scatter(np.arange(block.size)) - 0.5) * 0.5
        means = curve(Labels(places, levels), "confidence")
        low, middle, high = (means.get(name, means["fit"]) for name in ("low", "fit", "high"))
        points = Points((codes + jitter)[codes >= 0], heights[codes >= 0])
        bars = Bars(places, low, high, middle)
        return chart([bars] if fit.likelihood else [points, bars], reading, x_ticks=levels)
    grid = np.linspace(*fit.design.range_of(field), 200)
    intervals = ("prediction", "confidence") if alone and not fit.likelihood else ("confidence",)
    bands = [curve(grid, interval) for interval in intervals]
    shades = [Band(grid, band["low"], band["high"]) for band in bands if "low" in band]
    points, line = Points(block[field], heights), Line(grid, bands[-1]["fit"], accent=True)
    if weights is not None:
        points = _pooled(fit, block[field], linear, residuals, weights)
    unit = {"days": 86_400.0, "seconds": 1.0}.get(field.kind)
    return chart([*shades, points, line], reading, x_seconds=unit)


def _reading(fit: Fit, field: Field, alone: bool) -> str:
    if fit.likelihood:
        others = "" if alone else "The other predictors are held at typical values. "
        if field.kind == "category":
            return others + ("Bars are 95% intervals." if fit.has_errors else "")
        return f"{others}Each point pools some rows, and should lie near the curve."
    if not alone:
        return (
            "The other predictors are held at typical values. Points should scatter evenly about "
            "the fit."
        )
    if not fit.has_errors:
        return ""
    if field.kind == "category":
        return "Bars are 95% intervals for the mean of each level."
    return "The dark band is for the mean and the light one for a new row, both 95%."
