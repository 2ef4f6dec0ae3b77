"""Means of groups with the other predictors balanced, and their differences. They are emmeans'."""

from collections.abc import Callable, Mapping, Sequence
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
    axes_of,
    cell_columns,
    cells_of,
    reference_row,
    value_of,
)
from fitline.model.answers.hypotheses import Estimates
from fitline.model.answers.result import Answers
from fitline.model.predict.linear import Predictor
from fitline.stats.multiple import ADJUSTMENTS, adjusted
from fitline.tables.block import Field
from fitline.tables.display import cell_text
from fitline.tables.result import Table

_MOST_CONTRASTS = 5000


def curve_of(fit: Fit, scale: str) -> Callable[[Array], tuple[Array, Array]] | None:
    """From linear predictors to values on the scale and their slopes; None for no change."""
    on_scale = Predictor(fit, scale=scale).on_scale
    is_undone = scale == "original" and own_units(fit.design)[0] != fit.design.spec.response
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


def quantity(fit: Fit, scale: str) -> str:
    if fit.likelihood:
        name = fit.likelihood.mean_name
        return f"{fit.likelihood.family.link}({name})" if scale == "link" else name
    return text_of(own_units(fit.design)[0] if scale == "original" else fit.design.spec.response)


def linear_means(
    fit: Fit, cells: Sequence[Mapping[Field, Any]], means: Mapping[str, float]
) -> tuple[Array, Array]:
    """Values and gradients."""
    with np.errstate(all="ignore"):
        rows, offsets = map(
            np.array, zip(*(reference_row(fit, cell, means) for cell in cells), strict=True)
        )
    effect = fit.absorbed.mean if fit.absorbed else 0.0
    return rows @ fit.solution.coef.hi[:, 0] + offsets + effect, rows


def remarks(fit: Fit, cells: Sequence[Mapping[Field, Any]], notes: Array) -> Array:
    """With a word on values beyond the data, and on derived columns that do not follow them."""
    spec = fit.design.spec
    derived = [spec.node(own.name) for own in spec.predictor_fields]
    for place, cell in enumerate(cells):
        words = [notes[place]]
        for field, value in cell.items():
            if field.kind != "category" and value is not None:
                low, high = fit.design.range_of(field)
                words += [] if low <= value <= high else [f"extrapolation in {field.name}"]
            tied = (
                own.name
                for own in derived
                if own.name != field.name and field.name in names_behind(own)
            )
            words += [f"{name} is held fixed" for name in tied]
        notes[place] = "; ".join(filter(None, words))
    return notes


def means_table(fit: Fit, of: Asked, by: Asked, scale: str, means: Mapping[str, float]) -> Answers:
    outer, inner = axes_of(fit, by, means), axes_of(fit, of, means)
    cells = cells_of([*outer, *inner])
    found = Estimates.of(fit, *linear_means(fit, cells, means))
    columns = {k: v for k, v in found.columns(fit.df).items() if k not in ("t", "p")}
    if fit.absorbed:
        columns |= dict.fromkeys(("se", "ci_low", "ci_high"), np.full(len(cells), np.nan))
        found.notes[found.notes == ""] = "no interval: absorbed effects have no standard errors"
    if curve := curve_of(fit, scale):
        (values, slopes), ends = (
            curve(found.values),
            [curve(columns[k])[0] for k in ("ci_low", "ci_high")],
        )
        low, high = np.where(slopes < 0, ends[::-1], ends)
        columns = {
            "estimate": values,
            "se": np.abs(slopes) * columns["se"],
            "ci_low": low,
            "ci_high": high,
        }
    names = cell_columns([*outer, *inner], cells)
    columns = names | columns | {"note": remarks(fit, cells, found.notes)}
    return Answers(columns, quantity(fit, scale), list(names)[: len(outer)])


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
    pairs = list(combinations(range(len(levels)), 2))
    if versus is not None:
        if (
            len(inner) != 1
            or (control := value_of(fit, inner[0].field, versus)) not in inner[0].values
        ):
            raise OptionError(
                "versus takes one of the values of the one predictor that is compared."
            )
        base = list(inner[0].values).index(control)
        pairs = [(place, base) for place in range(len(levels)) if place != base]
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
    parts = []
    for number, group in enumerate(groups):
        a, b = np.transpose(pairs) + number * len(levels)
        found = Estimates.of(fit, values[a] - values[b], gradients[a] - gradients[b])
        columns = found.columns(fit.df)
        compared = len(np.unique(np.array(pairs)[np.isfinite(columns["p"])]))
        columns["p"], critical = adjusted(columns["t"], columns["p"], adjust, compared, fit.df)
        columns["ci_low"], columns["ci_high"] = (
            found.values + s * critical * columns["se"] for s in (-1, 1)
        )
        labels = {"contrast": [f"{names[i]} - {names[j]}" for i, j in pairs]}
        notes = remarks(fit, [cells[place] for place in a], found.notes)
        parts.append(
            Table(cell_columns(outer, [group] * len(pairs)) | labels | columns | {"note": notes})
        )
    table = Table.stacked(parts)
    return Answers(
        table.to_dict(), f"Difference in {quantity(fit, scale)}", table.columns[: len(outer)]
    )
