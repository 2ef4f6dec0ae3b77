"""The mean over the rows of the response's derivative, or of its change from the base level.

These are the average marginal effects of R's marginaleffects.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fitline.core.arrays import Array
from fitline.errors import OptionError, quoted
from fitline.formula.expressions import Name, names_in
from fitline.formula.matrix import design_rows
from fitline.methods.state import Fit
from fitline.model.answers.cells import (
    Asked,
    axes_of,
    cell_columns,
    cells_of,
    predictor_named,
    with_values,
)
from fitline.model.answers.hypotheses import Estimates
from fitline.model.answers.means import curve_of, linear_means, quantity, remarks
from fitline.model.answers.result import Answers
from fitline.passes.dataset import Dataset
from fitline.tables.block import Block, Field

_NUDGE = 1e-5  # of the range, or of a value near zero, for a central difference

_Cell = Mapping[Field, Any]


def slopes_table(
    fit: Fit,
    name: str,
    by: Asked,
    scale: str,
    means: Mapping[str, float],
    rows: Callable[[], Dataset],
) -> Answers:
    """A category in `by` picks rows. A number is set to each of its values in all the rows."""
    field, outer = predictor_named(fit, name), axes_of(fit, by, means)
    changes: list[tuple[str, Any, Any]] = [(field.name, None, None)]
    if field.kind == "category":
        category = next(own for own in fit.design.categories if own.column == field)
        base = category.base()
        changes = [(f"{own} - {base}", own, base) for own in category.levels if own != base]
        if not changes:
            raise OptionError(
                f"{quoted(field.name)} has one level, so there is nothing to compare."
            )
    asked = [(cell, change) for cell in cells_of(outer) for change in changes]
    cells = [cell for cell, _ in asked]
    if _is_same_in_all_rows(fit, field, [axis.field for axis in outer], scale):
        low, high = (0.0, 1.0) if field.kind == "category" else fit.design.range_of(field)
        ends = [(a, b) if a is not None else (high, low) for _, (_, a, b) in asked]
        above, below = (
            linear_means(
                fit,
                [{**cell, field: own[side]} for cell, own in zip(cells, ends, strict=True)],
                means,
            )
            for side in (0, 1)
        )
        values, gradients = (
            (a - b) / (high - low or 1.0) for a, b in zip(above, below, strict=True)
        )
    else:
        totals = rows().reduce(
            lambda b: np.array([_sums(fit, b, field, cell, own[1:], scale) for cell, own in asked])
        )
        with np.errstate(all="ignore"):
            values, gradients = totals[:, 1] / totals[:, 0], totals[:, 2:] / totals[:, :1]
    found = Estimates.of(
        fit, values.reshape(-1), gradients.reshape(len(asked), len(fit.solution.coef))
    )
    names = cell_columns(outer, cells)
    notes = remarks(fit, [{field: None, **cell} for cell in cells], found.notes)
    columns = {"term": [change[0] for _, change in asked], **found.columns(fit.df), "note": notes}
    return Answers(
        names | columns, f"Effect of {field.name} on {quantity(fit, scale)}", list(names)
    )


def _is_same_in_all_rows(fit: Fit, field: Field, by: Sequence[Field], scale: str) -> bool:
    """Then no rows are needed."""
    spec, fixed = fit.design.spec, {field.name, *(own.name for own in by)}
    in_offset = any(field.name in names_in(offset) for offset in spec.offsets.values())
    if curve_of(fit, scale) or in_offset:
        return False
    for term in fit.design.terms:
        own = [factor for factor in term if field.name in factor.column_names]
        if own and not {name for factor in term for name in factor.column_names} <= fixed:
            return False
        is_line = (
            all(f.is_straight and isinstance(f.arguments[0], Name) for f in own) and len(own) < 2
        )
        if field.kind != "category" and not is_line:
            return False
    return True


def _sums(
    fit: Fit, block: Block, field: Field, cell: _Cell, levels: Sequence[Any], scale: str
) -> Array:
    """Over the rows: their number, their slopes, and the gradients of those."""
    spec, solution, curve = fit.design.spec, fit.solution, curve_of(fit, scale)
    for key, level in cell.items():
        if key.kind == "category":
            block = block.take(np.flatnonzero(block[key].codes_in([level]) == 0))
    sums = np.zeros(2 + len(solution.coef))
    if not block.size:
        return sums
    block = with_values(fit, block, {k: v for k, v in cell.items() if k.kind != "category"})
    # A weight counts only where it says how many rows this one stands for.
    is_count = fit.likelihood and (
        fit.likelihood.response.whole or fit.options.family == "binomial"
    )
    weights = spec.weights(block) if is_count and fit.options.weights else np.ones(block.size)
    sums[0], per_unit = weights.sum(), weights
    if field.kind != "category":
        x, (low, high) = block[field], fit.design.range_of(field)
        nudge = _NUDGE * (np.minimum(high - low, 10 * x) if low > 0 else high - low)
        levels = x + nudge, x - nudge
        with np.errstate(all="ignore"):
            per_unit = weights / (levels[0] - levels[1])
    effects = fit.absorbed.of(block) if fit.absorbed and curve else 0.0
    for sign, level in zip((1, -1), levels, strict=True):
        moved = with_values(fit, block, {field: level})
        rows, shares = design_rows(fit.design, moved, response=False), sign * per_unit
        with np.errstate(all="ignore"):
            if curve is None:
                gradient = rows.transpose_times(solution.shift, shares[:, None])[:, 0]
                total = np.sum(shares * spec.offset(moved)) if spec.offsets else 0.0
            else:
                values, slopes = curve(solution.fitted(rows)[:, 0] + spec.offset(moved) + effects)
                gradient = rows.transpose_times(solution.shift, (shares * slopes)[:, None])[:, 0]
                total = shares @ values
            sums[1:] += np.append(total, gradient)
    if curve is None:
        sums[1] += sums[2:] @ solution.coef.hi[:, 0]
    return sums
