"""The predictors that a question names, and the values at which it asks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from fitline.core.arrays import Array
from fitline.errors import OptionError, listed, quoted, suggestion
from fitline.formula.matrix import design_rows
from fitline.methods.state import Fit
from fitline.tables.block import Block, Field, Labels
from fitline.tables.names import loosely
from fitline.tables.parse.dates import DAY
from fitline.tables.parse.numbers import label

MOST_CELLS = 2000

# A name; several; or names with the values to take.
Asked = str | Sequence[str] | Mapping[str, Any] | None


class Axis(NamedTuple):
    field: Field
    values: Sequence[Any]

    def texts(self, values: Sequence[Any]) -> Any:
        if self.field.kind not in ("days", "seconds"):
            return list(values)
        unit = "D" if self.field.kind == "days" else "s"
        return [str(np.datetime64(round(value), unit)) for value in values]  # type: ignore[call-overload]


def predictors(fit: Fit) -> dict[str, Field]:
    """A column that is both a category and a number is taken as the category."""
    spec = fit.design.spec
    fields = (*spec.number_fields, *(category.column for category in spec.categories))
    return {field.name: field for field in fields}


def predictor_named(fit: Fit, name: object) -> Field:
    known = predictors(fit)
    known |= {category.text: category.column for category in fit.design.categories}
    alike = {loosely(own): field for own, field in known.items()}
    if isinstance(name, str) and (field := known.get(name) or alike.get(loosely(name))):
        return field
    raise OptionError(
        f"{quoted(name)} is not a predictor of this model.{suggestion(str(name), known)} Those are "
        f"{listed(predictors(fit), 12) or 'none'}."
    )


def axes_of(fit: Fit, asked: Asked, means: Mapping[str, float]) -> list[Axis]:
    """A number that is given no values takes its least, its mean and its greatest."""
    asked = [asked] if isinstance(asked, str) else asked or []
    given = asked if isinstance(asked, Mapping) else dict.fromkeys(asked)
    axes = []
    for name, values in given.items():
        field = predictor_named(fit, name)
        if values is not None:
            values = [values] if np.ndim(values) == 0 else values
            values = [value_of(fit, field, value) for value in values]
        elif field.kind == "category":
            values = fit.design.levels[field.name]
        else:
            low, high = fit.design.range_of(field)
            values = [low, high] if (low, high) == (0, 1) else [low, means[field.name], high]
        axes.append(Axis(field, list(dict.fromkeys(values))))
    return axes


def value_of(fit: Fit, field: Field, value: Any) -> Any:
    if field.kind == "category":
        levels = fit.design.levels[field.name]
        if label(value) not in levels:
            raise OptionError(
                f"{quoted(value)} is not a level of {quoted(field.name)}. Those are "
                f"{listed(levels)}."
            )
        return label(value)
    try:
        if field.kind == "number":
            return float(value)
        seconds = float(np.datetime64(value, "s").astype(np.int64))
    except (TypeError, ValueError):
        raise OptionError(f"{quoted(value)} is no value for {quoted(field.name)}.") from None
    return seconds / DAY if field.kind == "days" else seconds


def cells_of(axes: Sequence[Axis]) -> list[dict[Field, Any]]:
    """Every combination. The first axis varies slowest."""
    fields = [axis.field for axis in axes]
    if len(set(fields)) < len(fields):
        raise OptionError("A predictor is named twice.")
    if not 0 < (count := prod(len(axis.values) for axis in axes)) <= MOST_CELLS:
        raise OptionError(f"That asks for {count:,} cells; the limit is from 1 to {MOST_CELLS:,}.")
    return [dict(zip(fields, own, strict=True)) for own in product(*(axis.values for axis in axes))]


def cell_columns(axes: Sequence[Axis], cells: Sequence[Mapping[Field, Any]]) -> dict[str, Any]:
    """Their names give way to those of the results."""
    taken = ("contrast", "term", "estimate", "se", "t", "p", "ci_low", "ci_high", "note")
    return {
        axis.field.name + "_level" * (axis.field.name in taken): axis.texts(
            [cell[axis.field] for cell in cells]
        )
        for axis in axes
    }


def with_values(fit: Fit, block: Block, cell: Mapping[Field, Any]) -> Block:
    columns = dict(block.columns)
    for field, value in cell.items():
        if field.kind != "category":
            columns[field] = np.broadcast_to(value, block.size) + 0.0
            continue
        columns[field] = Labels(np.zeros(block.size, np.int32), [value])
        if (twin := Field(field.name, "number")) in fit.design.spec.number_fields:
            columns[twin] = np.full(block.size, float(value))
    return Block(block.size, columns, block.places)


def reference_row(
    fit: Fit, cell: Mapping[Field, Any], means: Mapping[str, float]
) -> tuple[Array, float]:
    """The working columns about their shift, and the offset, with the other predictors balanced.

    Numbers stand at their means, and each term is averaged over the levels of its own categories.
    """
    design, spec = fit.design, fit.design.spec
    first = {
        field: means.get(field.name, 0.0)
        for field in spec.predictor_fields
        if field.kind != "category"
    }
    first |= {own.column: own.levels[0] for own in design.categories}  # type: ignore[misc]
    free = [
        tuple(own for own in design.categories if own in term and own.column not in cell)
        for term in design.terms
    ]
    row, terms = np.zeros(len(fit.solution.coef)), np.array([own.term for own in design.columns])
    for categories in dict.fromkeys([(), *free]):
        shape = [own.width for own in categories]
        block = Block.of_columns({Field("", "number"): np.zeros(prod(shape))})
        block = with_values(fit, with_values(fit, block, first), cell)
        for own, codes in zip(categories, np.indices(shape).reshape(-1, block.size), strict=True):
            block.columns[own.column] = Labels(codes, own.levels)
        rows, shares = (
            design_rows(design, block, response=False),
            np.full((block.size, 1), 1 / block.size),
        )
        mean = rows.transpose_times(fit.solution.shift, shares)[:, 0]
        is_own = np.append(
            not categories, np.isin(terms, [t for t, own in enumerate(free) if own == categories])
        )
        row[is_own] = mean[is_own]
    return row, float(np.mean(spec.offset(block)))
