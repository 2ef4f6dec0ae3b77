"""The mean over the rows of the response's derivative, or of its change from the base level.

These are the average marginal effects of R's marginaleffects.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fitline.core.arrays import Array
from fitline.errors import OptionError, listed, quoted
from fitline.formula.expressions import Name, names_in
from fitline.formula.matrix import design_rows
from fitline.methods.state import Fit
from fitline.model.answers.cells import (
    Asked,
    Cell,
    axes_of,
    category_of,
    cell_columns,
    cells_of,
    predictor_named,
    with_values,
)
from fitline.model.answers.hypotheses import Estimates
from fitline.model.answers.means import Curve, curve_of, linear_means, quantity, with_remarks
from fitline.model.answers.result import Answers
from fitline.model.answers.ties import date_parts, followers, own_names, sources_of, steps
from fitline.passes.dataset import Dataset
from fitline.tables.block import Block, Field

_NUDGE = 1e-5  # of the range, or of a value near zero, for a central difference


class _Change(NamedTuple):
    """`ends` are a new value of the predictor and an old one, or None for the derivative."""

    name: str
    ends: tuple[Any, Any] | None


def slopes_table(
    fit: Fit,
    name: str,
    by: Asked,
    scale: str,
    means: Mapping[str, float],
    rows: Callable[[], Dataset],
    ends: tuple[float, float] | None = None,
    step: float | None = None,
) -> Answers:
    """A category in `by` picks rows. A number is set to each of its values in all the rows.

    With `ends`, a number gives the change to the first from the second, and not its derivative.
    With `step`, it gives the change when each row's value rises by so much.
    """
    field, outer = predictor_named(fit, name), axes_of(fit, by, means)
    changes = _from_base(fit, field) if field.kind == "category" else [_Change(field.name, ends)]
    asked = [(cell, change) for cell in cells_of(outer) for change in changes]
    curve, spec = curve_of(fit, scale), fit.design.spec
    is_derivative = field.kind != "category" and ends is None and step is None
    jumps = (
        [own for own in steps(spec, field.name) if own in own_names(spec)] if is_derivative else []
    )
    if jumps and field.name not in own_names(spec):
        raise OptionError(
            f"{quoted(field.name)} acts only by the steps of {listed(jumps)}, so it has no slope. "
            "Ask for one of those, or for contrasts between some of its values."
        )

    def sums(block: Block) -> Array:
        return np.array(
            [_sums(fit, block, field, cell, own.ends, step, curve) for cell, own in asked]
        )

    held = steps(spec, field.name) if is_derivative else []
    is_same = not step and _is_same_in_all_rows(fit, field, [axis.field for axis in outer], held)
    if curve is None and is_same:
        still = {own: means.get(own.name, 0.0) for own in spec.averaged_fields if own.name in held}
        levels = {c.column: c.levels[0] for c in fit.design.categories if c.column.name in held}
        at = [({**still, **levels, **cell}, change) for cell, change in asked]
        values, gradients = _at_reference(fit, field, at, means)
    else:
        totals = rows().reduce(sums)
        with np.errstate(all="ignore"):
            values, gradients = totals[:, 1] / totals[:, 0], totals[:, 2:] / totals[:, :1]
    found, cells = Estimates.of(fit, values, gradients), [cell for cell, _ in asked]
    names = cell_columns(outer, cells)
    between = f"between the steps of {', '.join(jumps)}" if jumps else ""
    notes = [
        with_remarks(fit, scale, note or between, {field: None, **cell})
        for note, cell in zip(found.notes, cells, strict=True)
    ]
    columns = {"term": [change.name for _, change in asked], **found.columns(fit.df), "note": notes}
    title = f"Effect of {field.name} on {quantity(fit, scale)}"
    return Answers(names | columns, title, list(names))


def _from_base(fit: Fit, field: Field) -> list[_Change]:
    category = category_of(fit, field)
    if category.width == 1:
        raise OptionError(f"{quoted(field.name)} has one level, so there is nothing to compare.")
    base = category.base()
    return [_Change(f"{own} - {base}", (own, base)) for own in category.levels if own != base]


def _range(fit: Fit, field: Field) -> tuple[float, float]:
    """The least value and the width. A constant is given a width, to have something to move by."""
    low, high = fit.design.range_of(field)
    return low, high - low or abs(low) or 1.0


def _at_reference(
    fit: Fit, field: Field, asked: Sequence[tuple[Cell, _Change]], means: Mapping[str, float]
) -> tuple[Array, Array]:
    """Values and gradients, of changes that are the same in all the rows."""
    new, old, sizes = [], [], np.ones(len(asked))
    for place, (cell, (_, ends)) in enumerate(asked):
        if ends is None:  # the derivative of a straight line is its rise over any step
            low, sizes[place] = _range(fit, field)
            ends = low + sizes[place], low
        new.append({**cell, field: ends[0]})
        old.append({**cell, field: ends[1]})
    new_values, new_gradients = linear_means(fit, new, means)
    old_values, old_gradients = linear_means(fit, old, means)
    return (new_values - old_values) / sizes, (new_gradients - old_gradients) / sizes[:, None]


def _is_same_in_all_rows(fit: Fit, field: Field, by: Sequence[Field], held: Sequence[str]) -> bool:
    """On the scale of the linear predictor. Then no rows are needed.

    The `held` columns keep each row's own value.
    """
    spec, fixed, moving = fit.design.spec, {field.name, *(own.name for own in by)}, {field.name}
    for column in followers(spec, moving, [*fixed, *held]):
        is_line = column.function == "scale" and isinstance(column.arguments[0], Name)
        if field.kind != "category" and not is_line:
            return False
        moving.add(column.name)
    for column in followers(spec, fixed, [*fixed, *held]):
        if fixed.issuperset(sources_of(column)):
            fixed.add(column.name)
    if any(moving.intersection(names_in(offset)) for offset in spec.offsets.values()):
        return False
    for term in fit.design.terms:
        own = [factor for factor in term if moving.intersection(factor.column_names)]
        if own and not {name for factor in term for name in factor.column_names} <= fixed:
            return False
        is_line = (
            all(f.is_straight and isinstance(f.arguments[0], Name) for f in own) and len(own) < 2
        )
        if field.kind != "category" and not is_line:
            return False
    return True


def _sums(
    fit: Fit,
    block: Block,
    field: Field,
    cell: Cell,
    ends: tuple[Any, Any] | None,
    step: float | None,
    curve: Curve | None,
) -> Array:
    """Over the rows: their number, their slopes, and the gradients of those."""
    spec, solution = fit.design.spec, fit.solution
    for key, level in cell.items():
        if key.kind == "category":
            block = block.take(np.flatnonzero(block[key].codes_in([level]) == 0))
    sums = np.zeros(2 + len(solution.coef))
    if not block.size:
        return sums
    numbers = {key: value for key, value in cell.items() if key.kind != "category"}
    held = {field.name, *(key.name for key in cell)}
    block = with_values(fit, block, numbers, followers(spec, [key.name for key in numbers], held))
    # A weight counts only where it says how many rows this one stands for.
    is_count = fit.likelihood and (
        fit.likelihood.response.whole or fit.options.family == "binomial"
    )
    weights = spec.weights(block) if is_count and fit.options.weights else np.ones(block.size)
    sums[0], per_unit = weights.sum(), weights
    if step:  # the parts of a date are told apart, and a condition that never changed is unknown
        held |= date_parts(spec) | {
            own.column.name for own in fit.design.categories if own.width == 1
        }
        ends = block[field] + step, block[field]
    elif ends is None:
        held.update(steps(spec, field.name))
        x, (low, width) = block[field], _range(fit, field)
        nudge = _NUDGE * (np.minimum(width, 10 * x) if low > 0 else width)
        ends = x + nudge, x - nudge
        with np.errstate(all="ignore"):
            per_unit = weights / (ends[0] - ends[1])
    effects = fit.absorbed.of(block) if fit.absorbed and curve else 0.0
    for sign, level in zip((1, -1), ends, strict=True):
        moved = with_values(fit, block, {field: level}, followers(spec, [field.name], held))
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
