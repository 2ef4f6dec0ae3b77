"""The predictors that a question names, and the values at which it asks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from fitline.core.arrays import Array
from fitline.errors import OptionError, listed, quoted, suggestion
from fitline.formula.bases.levels import Category
from fitline.formula.expressions import Derived
from fitline.formula.matrix import design_rows
from fitline.formula.specification import Specification
from fitline.methods.state import Fit
from fitline.model.answers.ties import behind, date_parts, followers, own_names, sources_of
from fitline.passes.derived import recomputed
from fitline.passes.times import has_zone, iso_seconds
from fitline.render.text import SECONDS_IN, value_text
from fitline.tables.block import Block, Field, Labels
from fitline.tables.names import loosely
from fitline.tables.parse.numbers import label

_MOST_CELLS = 2000
_RESULT_COLUMNS = ("contrast", "term", "estimate", "se", "t", "p", "ci_low", "ci_high", "note")

# A name; several; or names with the values to take.
Asked = str | Sequence[str] | Mapping[str, Any] | None
Cell = Mapping[Field, Any]


class Axis(NamedTuple):
    field: Field
    values: Sequence[Any]


def _askable(spec: Specification) -> dict[str, Field]:
    """A column that is both a category and a number is taken as the category."""
    fields: list[Field] = []
    for own in (*spec.number_fields, *(category.column for category in spec.categories)):
        sources = [*behind(spec, own.name)][1:]
        fields += [source for source in spec.averaged_fields if source.name in sources]
        fields.append(own)
    categories = {category.column.name: category.column for category in spec.categories}
    return {field.name: categories.get(field.name, field) for field in fields}


def predictors(fit: Fit) -> dict[str, Field]:
    """Those that plots and sentences tell of: age for scale(age), and a condition for its jump."""
    spec = fit.design.spec
    own, parts = own_names(spec), date_parts(spec)
    tied = {column.name for column in followers(spec, own, parts)}
    of_levels = {column.name for column in followers(spec, fit.design.levels)}

    def is_told(field: Field) -> bool:
        is_jump = field.kind == "category" and field.name not in of_levels
        return field.name in own and (field.name not in tied or is_jump)

    return {name: field for name, field in _askable(spec).items() if is_told(field)}


def sharing_a_term(fit: Fit, field: Field) -> list[str]:
    """The other `predictors` on which the effect of this one depends."""
    spec, told, names = fit.design.spec, predictors(fit), dict[str, None]()
    for term in fit.design.terms:
        columns = [name for factor in term for name in factor.column_names]
        tied = {source for name in columns for source in behind(spec, name)}
        if field.name in tied:
            for name in columns:
                sources = [name] if name in told else [*behind(spec, name)]
                if not (name in told and field.name in behind(spec, name)):
                    names |= dict.fromkeys(source for source in sources if source in told)
    return [name for name in names if name != field.name]


def category_of(fit: Fit, field: Field) -> Category:
    return next(category for category in fit.design.categories if category.column == field)


def predictor_named(fit: Fit, name: object) -> Field:
    spec = fit.design.spec
    known = _askable(spec)
    known |= {category.text: category.column for category in fit.design.categories}
    alike = {loosely(own): field for own, field in known.items()}
    if isinstance(name, str) and (field := known.get(name) or alike.get(loosely(name))):
        _require_free(spec, field.name)
        return field
    raise OptionError(
        f"{quoted(name)} is not a predictor of this model.{suggestion(str(name), known)} Those are "
        f"{listed(predictors(fit), 12) or 'none'}."
    )


def _require_free(spec: Specification, name: str) -> None:
    """scale(age) cannot move while age stays where it is in some other term."""
    column = spec.node(name)
    if not (isinstance(column, Derived) and column.function == "scale"):
        return
    for source in sources_of(column):
        others = {own.name for own in followers(spec, [source], [name])}
        others |= {field.name for field in spec.predictor_fields if field.name == source}
        if others:
            raise OptionError(
                f"{name} moves with {quoted(source)}, which the model also uses in another form. "
                f"Ask for {quoted(source)}."
            )


def axes_of(fit: Fit, asked: Asked, means: Mapping[str, float]) -> list[Axis]:
    """A number that is given no values takes its least, its mean and its greatest."""
    if asked is None:
        return []
    if isinstance(asked, str) or not isinstance(asked, Iterable):
        asked = [asked]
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
    if not np.isfinite(number := _as_number(value, field)):
        raise OptionError(f"{quoted(value)} is no value for {quoted(field.name)}.")
    meaning = fit.read_settings.meanings.get(field.name)
    if (
        field.kind in SECONDS_IN
        and meaning
        and meaning.zone == "offset"
        and not has_zone(str(value))
    ):
        raise OptionError(
            f"The times of {quoted(field.name)} have a zone, so {quoted(value)} needs its offset "
            "too, as in 2025-01-31T09:00+01:00."
        )
    return number


def _as_number(value: Any, field: Field) -> float:
    """A number, a date or a truth value, in the units of the field; or else NaN."""
    try:
        if field.kind in SECONDS_IN:
            return iso_seconds(str(value)) / SECONDS_IN[field.kind]
        return float({"TRUE": 1, "FALSE": 0}.get(value, value))
    except (TypeError, ValueError):
        return np.nan


def cells_of(axes: Sequence[Axis]) -> list[dict[Field, Any]]:
    """Every combination. The first axis varies slowest."""
    fields = [axis.field for axis in axes]
    if len(set(fields)) < len(fields):
        raise OptionError("A predictor is named twice.")
    if not 0 < (count := prod(len(axis.values) for axis in axes)) <= _MOST_CELLS:
        raise OptionError(f"That asks for {count:,} cells; the limit is from 1 to {_MOST_CELLS:,}.")
    return [dict(zip(fields, own, strict=True)) for own in product(*(axis.values for axis in axes))]


def cell_columns(axes: Sequence[Axis], cells: Sequence[Cell]) -> dict[str, Any]:
    """Their names give way to those of the results."""
    columns = {}
    for field, _ in axes:
        values = [cell[field] for cell in cells]
        if field.kind in SECONDS_IN:
            values = [value_text(value, field.kind) for value in values]
        columns[f"{field.name}_level" if field.name in _RESULT_COLUMNS else field.name] = values
    return columns


def level_columns(fit: Fit, field: Field, labels: Labels) -> dict[Field, Array | Labels]:
    """A category's column, and the same as numbers if the model also uses it so."""
    columns: dict[Field, Array | Labels] = {field: labels}
    for twin in (*fit.design.spec.number_fields, *fit.design.spec.source_fields):
        if twin.name == field.name:
            numbers = np.array([_as_number(level, twin) for level in labels.levels])
            columns[twin] = numbers[labels.codes]
    return columns


def followed(fit: Fit, block: Block, following: Sequence[Derived]) -> Block:
    """The block with these columns derived anew."""
    block = replace(block, columns=dict(block.columns))
    merges_case = fit.read_settings.level_case == "merge"
    for column in following:
        block.columns.update(recomputed(column, fit.design.spec, block, merges_case))
    return block


def with_values(fit: Fit, block: Block, cell: Cell, following: Sequence[Derived] = ()) -> Block:
    columns = dict(block.columns)
    for field, value in cell.items():
        if field.kind == "category":
            columns |= level_columns(fit, field, Labels(np.zeros(block.size, np.int32), [value]))
        else:
            columns[field] = np.full(block.size, value, float)
    block = followed(fit, Block(block.size, columns, block.places), following)
    for name in (own.name for own in following if own.name in fit.design.levels):
        if unseen := block[Field(name, "category")].counts().keys() - {*fit.design.levels[name]}:
            raise OptionError(
                f"At the values asked for, {name} is {quoted(min(unseen))}, which it never is in "
                "the data. Ask at other values."
            )
    return block


def reference_followers(fit: Fit, cell: Cell) -> list[Derived]:
    """Seasons are balanced unless the date is given: those of the mean date are no more typical."""
    spec, asked = fit.design.spec, {field.name for field in cell}
    seasons = {name for name in date_parts(spec) if asked.isdisjoint(behind(spec, name))}
    return followers(spec, asked | own_names(spec), asked | seasons)


def reference_row(fit: Fit, cell: Cell, means: Mapping[str, float]) -> tuple[Array, float]:
    """The working columns about their shift, and the offset, with the other predictors balanced.

    Numbers stand at their means, and each term is averaged over the levels of its own categories.
    """
    design, spec, following = fit.design, fit.design.spec, reference_followers(fit, cell)
    numbers = {field: means.get(field.name, 0.0) for field in spec.averaged_fields}
    levels = {own.column: own.levels for own in design.categories}
    for name, _ in spec.source_fields:  # a part of a larger condition
        if spec.kinds[name] == "boolean":
            levels.setdefault(Field(name, "category"), ("FALSE", "TRUE"))
    first_levels = {field: own[0] for field, own in levels.items()}
    tied = {column.name for column in following}
    free = [field for field in levels if field not in cell and field.name not in tied]
    # Terms that have the same free categories are averaged together.
    terms_by_categories: dict[tuple[Field, ...], list[int]] = {(): []}
    for place, term in enumerate(design.terms):
        names = {name for factor in term for name in factor.column_names}
        names.update(source for name in names & tied for source in behind(spec, name))
        categories = tuple(field for field in free if field.name in names)
        terms_by_categories.setdefault(categories, []).append(place)

    row, term_of = np.zeros(len(fit.solution.coef)), np.array([own.term for own in design.columns])
    for categories, terms in terms_by_categories.items():
        shape = [len(levels[field]) for field in categories]
        block = Block.of_columns({Field("", "number"): np.zeros(prod(shape))})
        block = with_values(fit, block, {**numbers, **first_levels, **cell})
        for field, codes in zip(categories, np.indices(shape).reshape(-1, block.size), strict=True):
            block.columns.update(level_columns(fit, field, Labels(codes, levels[field])))
        block = with_values(fit, block, {}, following)
        rows = design_rows(design, block, response=False)
        shares = np.full((block.size, 1), 1 / block.size)
        mean = rows.transpose_times(fit.solution.shift, shares)[:, 0]
        is_own = np.append(not categories, np.isin(term_of, terms))  # the intercept has none
        row[is_own] = mean[is_own]
    return row, float(np.mean(spec.offset(block)))
