"""Means of groups with the other predictors balanced, and their differences. They are emmeans'."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from fitline.core.arrays import Array
from fitline.errors import OptionError, require_choice
from fitline.formula.expressions import names_behind, text_of
from fitline.methods.smearing import own_units
from fitline.methods.state import Fit
from fitline.model.answers.cells import (
    Asked,
    Axis,
    Cell,
    axes_of,
    cell_columns,
    cells_of,
    reference_row,
    value_of,
)
from fitline.model.answers.hypotheses import Estimates
from fitline.model.answers.result import Answers
from fitline.model.answers.ties import behind, own_names
from fitline.model.predict.linear import Predictor, smearing_note
from fitline.stats.multiple import ADJUSTMENTS, adjusted
from fitline.tables.display import cell_text
from fitline.tables.result import Table

_MOST_CONTRASTS = 5000

Curve = Callable[[Array], tuple[Array, Array]]


def curve_of(fit: Fit, scale: str) -> Curve | None:
    """From linear predictors to values on the scale and their slopes; None for no change."""
    on_scale = Predictor(fit, scale=scale).on_scale
    is_undone = _is_undone(fit, scale)
    if scale == "link" or not (fit.likelihood or is_undone):
        return None
    if fit.likelihood:
        step = 1e-5 * abs(fit.likelihood.link_unit)
    else:
        step = 1e-6 * np.ptp(fit.design.ranges[text_of(fit.design.spec.response)])

    def curve(linear: Array) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            values = on_scale(linear)
            if fit.likelihood and not is_undone and fit.likelihood.family.link in ("logit", "log"):
                return values, values * (1 - values) if fit.options.family == "binomial" else values
            return values, (on_scale(linear + step) - on_scale(linear - step)) / (2 * step)

    return curve


def _is_undone(fit: Fit, scale: str) -> bool:
    return scale == "original" and own_units(fit.design)[0] != fit.design.spec.response


def quantity(fit: Fit, scale: str) -> str:
    if _is_undone(fit, scale):
        return text_of(own_units(fit.design)[0])
    if fit.likelihood:
        name = fit.likelihood.mean_name
        return f"{fit.likelihood.family.link}({name})" if scale == "link" else name
    return text_of(fit.design.spec.response)


def linear_means(
    fit: Fit, cells: Sequence[Cell], means: Mapping[str, float]
) -> tuple[Array, Array]:
    """Values and gradients."""
    with np.errstate(all="ignore"):
        references = [reference_row(fit, cell, means) for cell in cells]
    rows, offsets = map(np.array, zip(*references, strict=True))
    effect = fit.absorbed.mean if fit.absorbed else 0.0
    return rows @ fit.solution.coef.hi[:, 0] + offsets + effect, rows


def with_remarks(fit: Fit, scale: str, note: str, *cells: Cell) -> str:
    """The note of an answer, with what should be said of the cells that it rests on."""
    remarks = (remark for cell in cells for remark in _remarks(fit, cell))
    smearing = smearing_note(fit) if scale == "original" else ""
    return "; ".join(filter(None, dict.fromkeys((note, *remarks, smearing))))


def _remarks(fit: Fit, cell: Cell) -> Iterator[str]:
    """On values beyond the data, and on the parts of the model that do not follow a value."""
    spec = fit.design.spec
    for field, value in cell.items():
        if field.kind != "category" and value is not None:
            low, high = fit.design.range_of(field)
            if not low <= value <= high:
                yield f"extrapolation in {field.name}"
        if not spec.parts.derived and not spec.absorbed:
            continue
        own = own_names(spec) - {other.name for other in cell}
        for lag in (column for column in spec.parts.derived if column.function == "lag"):
            if lag.name in own and field.name in names_behind(lag):
                yield f"{lag.name} is held fixed"
        for source in behind(spec, field.name):
            if source in own:
                yield f"{source} is held fixed"
        for key in spec.absorbed:
            if field.name in names_behind(spec.node(key.name)):
                yield f"the absorbed effect of {key.name} is held fixed"


def means_table(fit: Fit, of: Asked, by: Asked, scale: str, means: Mapping[str, float]) -> Answers:
    outer, inner = axes_of(fit, by, means), axes_of(fit, of, means)
    cells = cells_of([*outer, *inner])
    found = Estimates.of(fit, *linear_means(fit, cells, means))
    columns = {k: v for k, v in found.columns(fit.df).items() if k not in ("t", "p")}
    if fit.absorbed:
        columns |= dict.fromkeys(("se", "ci_low", "ci_high"), np.full(len(cells), np.nan))
        found.notes[found.notes == ""] = "no interval: absorbed effects have no standard errors"
    if curve := curve_of(fit, scale):
        values, slopes = curve(found.values)
        ends = [curve(columns[end])[0] for end in ("ci_low", "ci_high")]
        low, high = np.where(slopes < 0, ends[::-1], ends)
        columns = {
            "estimate": values,
            "se": np.abs(slopes) * columns["se"],
            "ci_low": low,
            "ci_high": high,
        }
    names = cell_columns([*outer, *inner], cells)
    notes = [
        with_remarks(fit, scale, note, cell) for note, cell in zip(found.notes, cells, strict=True)
    ]
    columns = names | columns | {"note": notes}
    return Answers(columns, quantity(fit, scale), list(names)[: len(outer)])


def _pairs(fit: Fit, axes: Sequence[Axis], count: int, versus: Any) -> list[tuple[int, int]]:
    """Which of the `count` cells of the axes are compared."""
    if versus is None:
        return list(combinations(range(count), 2))
    if len(axes) != 1 or (control := value_of(fit, axes[0].field, versus)) not in axes[0].values:
        raise OptionError("versus takes one of the values of the one predictor that is compared.")
    base = axes[0].values.index(control)
    return [(place, base) for place in range(count) if place != base]


def contrasts_table(
    fit: Fit,
    of: Asked,
    by: Asked,
    adjust: str | None,
    versus: Any,
    scale: str,
    means: Mapping[str, float],
) -> Answers:
    adjust = adjust or ("tukey" if versus is None else "holm")
    require_choice("adjust", adjust, ADJUSTMENTS)
    outer, inner = axes_of(fit, by, means), axes_of(fit, of, means)
    cells, groups, levels = cells_of([*outer, *inner]), cells_of(outer), cells_of(inner)
    pairs = _pairs(fit, inner, len(levels), versus)
    if not 0 < len(pairs) * len(groups) <= _MOST_CONTRASTS:
        raise OptionError(
            f"That asks for {len(pairs) * len(groups):,} contrasts; the limit is from 1 to "
            f"{_MOST_CONTRASTS:,}."
        )
    values, gradients = linear_means(fit, cells, means)
    if curve := curve_of(fit, scale):
        values, slopes = curve(values)
        gradients = gradients * slopes[:, None]
    names = [
        " ".join(map(cell_text, own))
        for own in zip(*cell_columns(inner, levels).values(), strict=True)
    ]
    labels, parts = {"contrast": [f"{names[i]} - {names[j]}" for i, j in pairs]}, []
    for number, group in enumerate(groups):
        a, b = np.transpose(pairs) + number * len(levels)
        found = Estimates.of(fit, values[a] - values[b], gradients[a] - gradients[b])
        columns = found.columns(fit.df)
        compared = len(np.unique(np.array(pairs)[np.isfinite(columns["p"])]))
        columns["p"], critical = adjusted(columns["t"], columns["p"], adjust, compared, fit.df)
        margins = critical * columns["se"]
        columns["ci_low"], columns["ci_high"] = found.values - margins, found.values + margins
        columns["note"] = [
            with_remarks(fit, scale, note, cells[i], cells[j])
            for note, i, j in zip(found.notes, a, b, strict=True)
        ]
        parts.append(Table(cell_columns(outer, [group] * len(pairs)) | labels | columns))
    table = Table.stacked(parts)
    return Answers(
        table.to_dict(), f"Difference in {quantity(fit, scale)}", table.columns[: len(outer)]
    )
