"""Stand-ins for missing values and unseen levels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fitline.core.arrays import Array
from fitline.errors import DataError, quoted
from fitline.formula.expressions import Expression
from fitline.formula.specification import Specification
from fitline.passes.model_frame import ModelFrame, survey_of
from fitline.tables.block import Block, Field, Labels, is_missing

GAP = "(missing)"


class KeepingGaps(Specification):
    """For the first pass: a row needs only its class and any group or time."""

    @cached_property
    def ranged(self) -> dict[str, Expression]:
        return {}  # the ranges are surveyed once the gaps are filled

    def usable_rows(self, block: Block) -> Block:
        needed = (*self.response_fields, *filter(None, map(self.role_field, self.roles)))
        return block.keep(~np.any([is_missing(block[column]) for column in needed], axis=0))


@dataclass(frozen=True)
class Imputer:
    """`fills` holds each number's mean and each category's commonest level.

    The columns that `had_gaps` learn what a gap says: a number gets a 0/1 column beside it, and a
    category one more level.
    """

    fills: Mapping[str, float | str]
    had_gaps: Sequence[str]

    @staticmethod
    def learn(frame: ModelFrame) -> Imputer:
        columns = frame.spec.predictor_fields
        totals = frame.dataset.reduce(lambda block: _totals(columns, block))
        fills: dict[str, float | str] = {}
        had_gaps = []
        for (name, kind), (count, total) in zip(columns, totals, strict=True):
            if not count:
                raise DataError(
                    f"Column {quoted(name)} has no values to impute from. Leave it out."
                )
            if kind == "category":
                counts = frame.survey.levels[name]
                fills[_key(name, kind)] = max(sorted(counts), key=counts.__getitem__)
            else:
                # An infinite value is left for the survey, which says where it is.
                fills[name] = float(total / count) if np.isfinite(total) else 0.0
            if count < frame.survey.tally.used:
                had_gaps.append(name)
        return Imputer(fills, list(dict.fromkeys(had_gaps)))

    def relearned(self, spec: Specification, block: Block) -> Imputer:
        """With the means of a fold's own rows."""
        columns = self.marked(spec)
        totals = zip(columns, _totals(columns, block), strict=True)
        means = {column.name: total / count for column, (count, total) in totals if count}
        return replace(self, fills={**self.fills, **means})

    def marked(self, spec: Specification) -> list[Field]:
        return [column for column in spec.number_fields if column.name in self.had_gaps]

    def filled(
        self, spec: Specification, block: Block, known: Mapping[str, Sequence[str]] | None = None
    ) -> Block:
        """With `known` levels, any others are replaced too."""
        columns = dict(block.columns)
        for column in spec.predictor_fields:
            values, fill = block[column], self.fills[_key(*column)]
            gaps = is_missing(values)
            if isinstance(values, Labels):
                if gaps.any():
                    codes = np.where(gaps, len(values.levels), values.codes)
                    values = Labels(codes, [*values.levels, GAP])
                if known is not None:
                    levels = known[column.name]
                    codes = values.codes_in(levels)
                    values = Labels(np.where(codes < 0, levels.index(fill), codes), levels)
            elif gaps.any():
                values = np.where(gaps, fill, values)
            columns[column] = values
        return replace(block, columns=columns)

    def surveyed(self, frame: ModelFrame) -> ModelFrame:
        """The frame with the levels and ranges of the filled rows. Its rows keep their gaps."""
        spec = as_kind(Specification, frame.spec)
        survey = survey_of(spec, frame.dataset, lambda block: self.filled(spec, block))
        return replace(frame, spec=spec, survey=replace(survey, tally=frame.survey.tally))


def as_kind(kind: type[Specification], spec: Specification) -> Specification:
    return kind(**{name: getattr(spec, name) for name in spec.__dataclass_fields__})


def _key(name: str, kind: str) -> str:
    """One column may serve both as a number and as a category."""
    return f"C({name})" if kind == "category" else name


def _totals(columns: Sequence[Field], block: Block) -> Array:
    """For each column, how many values it has, and their sum if they are numbers."""
    totals = np.zeros((len(columns), 2))
    for own, column in zip(totals, columns, strict=True):
        present = ~is_missing(block[column])
        own[:] = present.sum(), 0.0 if column.kind == "category" else block[column][present].sum()
    return totals
