"""Charts of the fitted effect of each predictor."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from fitline.checks.finding import CannotRun
from fitline.checks.influence import in_sample
from fitline.checks.subject import Subject
from fitline.core.arrays import Array, scatter
from fitline.formula.expressions import text_of
from fitline.methods.state import Fit
from fitline.model.answers.cells import followed, level_columns, predictors, sharing_a_term
from fitline.model.answers.ties import date_parts, followers, own_names, steps
from fitline.model.charts.residuals import notable_rows, sample_note
from fitline.model.predict.linear import Predictor
from fitline.model.remedies.held_out import typical
from fitline.passes.model_frame import ModelFrame
from fitline.passes.regression import ResidualBlock
from fitline.render.chart import Band, Bars, Chart, Layer, Line, Points
from fitline.render.text import SECONDS_IN, value_text
from fitline.tables.block import Block, Field, Labels

_MOST_EFFECTS, _MOST_CHARTS, _MOST_LEVELS, _MOST_SERIES = 9, 12, 24, 8


def effect_charts(fit: Fit, frame: ModelFrame, subject: Subject | CannotRun) -> Iterator[Chart]:
    """Each predictor's fitted curve with the others held typical, and the residuals about it.

    A predictor that interacts has a chart for each partner, with a curve for each of its levels.
    """
    spec, count = fit.design.spec, fit.tally.used
    notable = np.empty(0)
    if isinstance(subject, Subject) and fit.likelihood is None:
        notable = notable_rows(subject)["row"]

    def sample(block: Block) -> Block:
        rows = block.row_numbers()
        return block.take(np.flatnonzero(in_sample(rows, count) | np.isin(rows, notable)))

    block = Block.joined(fit.regression(frame.dataset).dataset.collect(sample))
    fields = list(predictors(fit).values())
    if fit.likelihood:
        working = fit.objective.scores(fit.regression(frame.dataset))
        part = ResidualBlock(block, working.rows_of(block, False), fit.solution)
        residuals, weights = part.residuals, part.weights
    else:
        residuals = spec.response_values(block) - Predictor(fit, forecast=False)(block)["fit"]
        weights = None
    sample_rows, spare = _Sample(fit, block, residuals, weights), _MOST_CHARTS - len(fields)
    for field in fields[:_MOST_EFFECTS]:
        partners = _partners(fit, field, fields)
        shown = partners[: 1 + max(spare, 0)]
        spare -= len(shown[1:])
        for partner in shown:
            yield _effect_chart(sample_rows, field, partner, partners)
        if not partners:
            yield _effect_chart(sample_rows, field, None, partners)


def _partners(fit: Fit, field: Field, fields: list[Field]) -> list[Field]:
    """The predictors that share a term with this one, the categories first."""
    shared = sharing_a_term(fit, field)
    partners = [other for other in fields if other.name in shared]
    return sorted(partners, key=lambda other: other.kind != "category")


class _Series(NamedTuple):
    """One curve or set of bars: the partner's value, and the rows that are drawn with it."""

    held: dict[Field, Array | Labels]
    rows: Array
    colour: int | None = None
    label: str = ""


@dataclass(frozen=True)
class _Sample:
    """The rows that are drawn. `weights` go with a family's working residuals."""

    fit: Fit
    block: Block
    residuals: Array
    weights: Array | None

    def predict(
        self,
        field: Field,
        values: Array | Labels,
        series: _Series,
        interval: str | None = None,
        scale: str = "response",
        rows: Array | None = None,
    ) -> dict[str, Array]:
        """If the values are those of some `rows`, so are the parts of a date."""
        held = self.block.columns | series.held
        columns = {key: typical(column, len(values)) for key, column in held.items()}
        columns[field] = values
        for category in self.fit.design.categories:
            labels = cast(Labels, columns[category.column])
            columns |= level_columns(self.fit, category.column, labels)
        spec, asked = self.fit.design.spec, {field.name, *(key.name for key in series.held)}
        if rows is not None:
            columns |= {key: self.block[key][rows] for key in self.parts_of(field)}
        following = followers(spec, asked | own_names(spec), asked | date_parts(spec))
        interval = interval if self.fit.has_errors else None
        predictor = Predictor(self.fit, interval, 0.95, scale, forecast=False, mean_effect=True)
        return predictor(followed(self.fit, Block.of_columns(columns), following))

    def parts_of(self, field: Field) -> list[Field]:
        spec = self.fit.design.spec
        names = date_parts(spec).intersection(steps(spec, field.name))
        return [key for key in self.block.columns if key.name in names]

    def linear(self, field: Field, series: _Series) -> Array:
        """The fit at each row of the series, on the scale of the residuals."""
        if not len(series.rows):
            return np.empty(0)
        values = self.block[field][series.rows]
        return self.predict(field, values, series, scale="link", rows=series.rows)["fit"]

    def series_of(self, partner: Field | None) -> list[_Series]:
        if partner is None:
            return [_Series({}, np.arange(self.block.size))]
        column = self.block[partner]
        held: list[Array | Labels]
        if partner.kind == "category":
            labels = list(self.fit.design.levels[partner.name][:_MOST_SERIES])
            which = column.codes_in(labels)
            held = [Labels(np.zeros(1, np.int32), [level]) for level in labels]
        else:
            values = _few_values(column)
            which = np.abs(column[:, None] - values).argmin(axis=1)
            held = [np.array([value]) for value in values]
            labels = _value_labels(values, partner)
        return [
            _Series({partner: value}, np.flatnonzero(which == place), place, label)
            for place, (value, label) in enumerate(zip(held, labels, strict=True))
        ]


def _few_values(column: Array) -> Array:
    """All of them if they are few, and otherwise a low, a middle and a high one."""
    values = np.unique(column)
    if len(values) <= 4:
        return values
    quantiles = np.unique(np.quantile(column, [0.1, 0.5, 0.9], method="nearest"))
    return quantiles if len(quantiles) > 1 else np.unique([values[0], *quantiles, values[-1]])


def _value_labels(values: Array, field: Field) -> list[str]:
    """With enough digits to tell them apart."""
    for digits in range(4, 18):
        labels = [value_text(value, field.kind, digits) for value in values]
        if len(set(labels)) == len(labels):
            break
    return labels


def _pooled(fit: Fit, x: Array, linear: Array, residuals: Array, weights: Array) -> Points:
    """A family's single rows show little, so each point is what a tenth of them asks for."""
    edges = np.unique(np.quantile(x, np.arange(1, 10) / 10, method="lower"))
    values, few = np.unique(x), 10 if fit.options.family == "binomial" else 30
    which = np.searchsorted(values if len(values) <= few else edges, x)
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
    sample: _Sample, field: Field, partner: Field | None, partners: list[Field]
) -> Chart:
    fit, all_series = sample.fit, sample.series_of(partner)
    alone, ticks = _count_of_inputs(fit) == 1, _ticks(sample, field)
    layers: list[Layer] = []
    for place, series in enumerate(all_series):
        if ticks is None:
            layers += _curve_layers(sample, field, series, alone=alone)
        else:
            width = 0.7 / len(all_series)
            shift = (place - (len(all_series) - 1) / 2) * width
            layers += _bar_layers(sample, field, series, ticks, shift, width)

    key, title = ("fit", "Data and fit") if alone else ("effects", f"Effect of {field.name}")
    if partner is None:
        reading = _reading(fit, alone=alone, bars=ticks is not None)
    else:
        title += f", by {partner.name}"
        reading = _interaction_reading(sample, partner, partners, bars=ticks is not None)
    if fit.likelihood is None:
        reading += sample_note(sample.block.size, fit.tally.used)
    return Chart(
        key,
        title,
        field.name,
        fit.likelihood.mean_name if fit.likelihood else text_of(fit.design.spec.response),
        layers,
        reading,
        x_ticks=ticks,
        x_seconds=None if ticks else SECONDS_IN.get(field.kind),
        legend_title=partner.name if partner else "",
    )


def _count_of_inputs(fit: Fit) -> int:
    """The predictors, exposures and absorbed effects."""
    spec = fit.design.spec
    others = set(spec.predictor_fields) - {
        *spec.number_fields,
        *(c.column for c in spec.categories),
    }
    return len(predictors(fit)) + len(others)


def _ticks(sample: _Sample, field: Field) -> list[str] | None:
    """The names of the bars, or None for a predictor that is drawn as a curve."""
    design = sample.fit.design
    if field.kind == "category":
        return list(design.levels[field.name][:_MOST_LEVELS])
    is_binary = (
        tuple(design.range_of(field)) == (0, 1) and np.isin(sample.block[field], (0, 1)).all()
    )
    return ["0", "1"] if is_binary and field.kind not in SECONDS_IN else None


def _bar_layers(
    sample: _Sample, field: Field, series: _Series, ticks: list[str], shift: float, width: float
) -> list[Layer]:
    """`shift` and `width` place the series beside the others at each tick."""
    places, column = np.arange(len(ticks)), sample.block[field][series.rows]
    values: Array | Labels = places.astype(float)
    codes = column
    if field.kind == "category":
        values, codes = Labels(places, ticks), column.codes_in(ticks)
    means = sample.predict(field, values, series, "confidence")
    # An empty cell of an interaction has no mean of its own.
    guessed = np.array(["not estimable" in note for note in means["note"]])
    empty = guessed & ~np.isin(places, codes) & bool(series.held)
    low, middle, high = (
        np.where(empty, np.nan, means.get(name, means["fit"])) for name in ("low", "fit", "high")
    )
    bars = Bars(places + shift, low, high, middle, series.colour, series.label)
    if sample.fit.likelihood:
        return [bars]
    x = codes + shift + (scatter(series.rows) - 0.5) * 0.7 * width
    heights = sample.linear(field, series) + sample.residuals[series.rows]
    shown = codes >= 0
    return [Points(x[shown], heights[shown], faint=bool(series.held), series=series.colour), bars]


def _curve_layers(sample: _Sample, field: Field, series: _Series, *, alone: bool) -> list[Layer]:
    fit, x = sample.fit, sample.block[field][series.rows]
    low, high = fit.design.range_of(field)
    if series.held and len(np.unique(x)) > 1:  # a level's curve is unknown beyond its own rows
        low, high = x.min(), x.max()
    grid, rows = np.linspace(low, high, 200), None
    if len(x) and sample.parts_of(field):  # an even grid would skip over hours and weekdays
        grid, firsts = np.unique(x, return_index=True)
        rows = series.rows[firsts]
    intervals = ("prediction", "confidence") if alone and not fit.likelihood else ("confidence",)
    bands = [sample.predict(field, grid, series, interval, rows=rows) for interval in intervals]
    shades = [Band(grid, own["low"], own["high"], series.colour) for own in bands if "low" in own]
    line = Line(grid, bands[-1]["fit"], accent=True, series=series.colour, label=series.label)
    linear, residuals = sample.linear(field, series), sample.residuals[series.rows]
    points = Points(x, linear + residuals, faint=bool(series.held))
    if sample.weights is not None and len(x):
        points = _pooled(fit, x, linear, residuals, sample.weights[series.rows])
    return [*shades, replace(points, series=series.colour), line]


def _interaction_reading(
    sample: _Sample, partner: Field, partners: list[Field], *, bars: bool
) -> str:
    fit = sample.fit
    if partner.kind != "category":
        rows = "" if bars and fit.likelihood else ", with the rows nearest to it"
        sentences = [f"Each colour is a value of {partner.name}{rows}."]
    elif (count := len(fit.design.levels[partner.name])) > _MOST_SERIES:
        sentences = [f"Shown: the first {_MOST_SERIES} of the {count:,} levels of {partner.name}."]
    else:
        sentences = [f"Each colour is a level of {partner.name}."]
    if fit.has_errors:
        sentences.append(f"{'Bars' if bars else 'Bands'} are 95% intervals.")
    if fit.likelihood and not bars:
        sentences.append("Each point pools some rows.")
    for other in partners:
        if other != partner:
            held = typical(sample.block[other], 1)
            value = (
                held.levels[0] if isinstance(held, Labels) else value_text(held[0], other.kind, 4)
            )
            sentences.append(f"The effect also depends on {other.name}, here {value}.")
    if _count_of_inputs(fit) > 1 + len(partners):
        sentences.append("The other predictors are held at typical values.")
    return " ".join(sentences)


def _reading(fit: Fit, *, alone: bool, bars: bool) -> str:
    if fit.likelihood:
        others = "" if alone else "The other predictors are held at typical values. "
        if bars:
            return others + ("Bars are 95% intervals." if fit.has_errors else "")
        return f"{others}Each point pools some rows, and should lie near the curve."
    if not alone:
        return (
            "The other predictors are held at typical values. Points should scatter evenly about "
            "the fit."
        )
    if not fit.has_errors:
        return ""
    if bars:
        return "Bars are 95% intervals for the mean of each level."
    return "The dark band is for the mean and the light one for a new row, both 95%."
