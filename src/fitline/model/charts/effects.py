"""Charts of the fitted effect of each predictor."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from fitline.checks.finding import CannotRun
from fitline.checks.influence import in_sample
from fitline.checks.subject import Subject
from fitline.core.arrays import Array, scatter
from fitline.formula.expressions import text_of
from fitline.methods.state import Fit
from fitline.model.charts.residuals import notable_rows, sample_note
from fitline.model.predict.linear import Predictor
from fitline.passes.model_frame import ModelFrame
from fitline.render.chart import Band, Bars, Chart, Line, Points
from fitline.tables.block import Block, Field, Labels

_MOST_EFFECTS, _MOST_LEVELS = 9, 24


def effect_charts(fit: Fit, frame: ModelFrame, subject: Subject | CannotRun) -> Iterator[Chart]:
    """Each predictor's fitted curve with the others held typical, and the residuals about it."""
    spec, count = fit.design.spec, fit.tally.used
    notable = np.empty(0) if isinstance(subject, CannotRun) else notable_rows(subject)["row"]

    def sample(block: Block) -> Block:
        rows = block.row_numbers()
        return block.take(np.flatnonzero(in_sample(rows, count) | np.isin(rows, notable)))

    block = Block.joined(fit.regression(frame.dataset).dataset.collect(sample))
    fields = list({field.name: field for field in spec.predictor_fields[::-1]}.values())[::-1]
    residuals = spec.values(spec.response, block) - Predictor(fit, forecast=False)(block)["fit"]
    for field in fields[:_MOST_EFFECTS]:
        yield _effect_chart(fit, block, field, residuals, alone=len(fields) == 1)


def _typical(column: Array | Labels, size: int) -> Array | Labels:
    if isinstance(column, Labels):
        return Labels(np.full(size, np.bincount(column.codes).argmax()), column.levels)
    return np.full(size, np.sort(column)[len(column) // 2])


def _effect_chart(fit: Fit, block: Block, field: Field, residuals: Array, *, alone: bool) -> Chart:
    def curve(values: Array | Labels, interval: str | None) -> dict[str, Array]:
        columns = {key: _typical(column, len(values)) for key, column in block.columns.items()}
        rows = Block.of_columns(columns | {field: values})
        return Predictor(fit, interval if fit.has_errors else None, forecast=False)(rows)

    heights = curve(block[field], None)["fit"] + residuals
    key, title = ("fit", "Data and fit") if alone else ("effects", f"Effect of {field.name}")
    reading = _reading(fit, field, alone) + sample_note(block.size, fit.tally.used)
    chart = partial(Chart, key, title, field.name, text_of(fit.design.spec.response))
    if field.kind == "category":
        levels = list(fit.design.levels[field.name][:_MOST_LEVELS])
        codes, places = block[field].codes_in(levels), np.arange(len(levels))
        jitter = (scatter(np.arange(block.size)) - 0.5) * 0.5
        means = curve(Labels(places, levels), "confidence")
        low, middle, high = (means.get(name, means["fit"]) for name in ("low", "fit", "high"))
        points = Points((codes + jitter)[codes >= 0], heights[codes >= 0])
        return chart([points, Bars(places, low, high, middle)], reading, x_ticks=levels)
    grid = np.linspace(*fit.design.range_of(field), 200)
    intervals = ("prediction", "confidence") if alone else ("confidence",)
    bands = [curve(grid, interval) for interval in intervals]
    shades = [Band(grid, band["low"], band["high"]) for band in bands if "low" in band]
    points, line = Points(block[field], heights), Line(grid, bands[-1]["fit"], accent=True)
    unit = {"days": 86_400.0, "seconds": 1.0}.get(field.kind)
    return chart([*shades, points, line], reading, x_seconds=unit)


def _reading(fit: Fit, field: Field, alone: bool) -> str:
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
