"""Predict each row by the model of its group."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fitline.core.arrays import Array
from fitline.errors import quoted
from fitline.formula.bases.levels import Category
from fitline.formula.bases.polynomial import Polynomial
from fitline.formula.design import Design
from fitline.methods.state import Fit
from fitline.model.predict.linear import Predictor
from fitline.model.predict.screening import extrapolation_note, unanswerable, usable_rows
from fitline.tables.block import Block, Field, places_of
from fitline.tables.source import Source


def is_shared(design: Design) -> bool:
    """Whether its columns are the same for any group that has the same levels."""
    return not (design.centred or design.spec.offsets or design.spec.absorbed) and all(
        isinstance(basis, Category)
        or (isinstance(basis, Polynomial) and basis.degree and not basis.orthonormal)
        for basis in design.bases
    )


@dataclass(frozen=True)
class Stack:
    """The fits of many groups on the same columns, which predict all their rows at once.

    Group g's fit is `[1, x - shifts[g]] @ coef[g]`, and `ranges[g]` is number columns x 2.
    """

    design: Design
    places: Mapping[str, int]
    shifts: Array
    coef: Array
    ranges: Array

    @staticmethod
    def of(fits: Mapping[str, Fit]) -> Stack | None:
        """Of the fits that have nothing of their own but their numbers."""
        plain = {
            name: fit
            for name, fit in fits.items()
            if is_shared(fit.design)
            and not (fit.solution.needs_extended_precision or fit.aliased.any() or fit.likelihood)
        }
        if not plain:
            return None
        design = next(iter(plain.values())).design
        alike = {name: fit for name, fit in plain.items() if fit.design.levels == design.levels}
        fields, solutions = design.spec.number_fields, [fit.solution for fit in alike.values()]
        rows = np.append(0, 1 + design.selected)
        shifts = np.array([solution.shift[design.selected] for solution in solutions])
        coef = np.array([solution.coef.hi[rows, 0] for solution in solutions])
        ranges = np.array([list(map(fit.design.range_of, fields)) for fit in alike.values()])
        return Stack(design, places_of(alike), shifts, coef, ranges)

    def predict(self, block: Block, groups: Array) -> dict[str, Array]:
        notes, fit = unanswerable(self.design, block), np.full(block.size, np.nan)
        for place, column in enumerate(self.design.spec.number_fields):
            low, high = (ends.take(groups) for ends in self.ranges[:, place].T)
            outside = np.flatnonzero(
                notes.usable & ((block[column] < low) | (block[column] > high))
            )
            texts = map(partial(extrapolation_note, column), low[outside], high[outside])
            notes.add(outside, np.array(list(texts), object))
        for index, rows in usable_rows(self.design, block, notes, dense=True):
            own, columns = groups[index], rows.columns()
            values = self.coef[:, 0].take(own)
            for j, column in enumerate(self.design.selected):
                with np.errstate(all="ignore"):
                    shifted = columns[column] - self.shifts[:, j].take(own)
                    values += shifted * self.coef[:, 1 + j].take(own)
            fit[index] = values
        notes.blank_overflows(fit)
        return {"fit": fit, "note": notes.texts}


@dataclass(frozen=True)
class GroupPredictor:
    """The `stack` answers for its groups, and `predictors` for the others."""

    by: Field
    stack: Stack | None
    predictors: Mapping[str, Predictor]
    with_interval: bool

    def fields(self, source: Source) -> list[Field]:
        if self.stack is None:
            needed = next(iter(self.predictors.values())).fields(source)
        else:
            needed = self.stack.design.spec.predictor_fields
        return list(dict.fromkeys((*needed, self.by)))

    def __call__(self, block: Block) -> dict[str, Array]:
        stacked = block[self.by].codes_by(self.stack.places if self.stack else {}).astype(np.intp)
        if self.stack and (stacked >= 0).all():
            return self.stack.predict(block, stacked)
        numbers = ("fit", "low", "high") if self.with_interval else ("fit",)
        result = {name: np.full(block.size, np.nan) for name in numbers}
        result["note"] = np.empty(block.size, object)
        for index, answer in self._answers(block, stacked):
            for column, values in answer.items():
                result[column][index] = values
        return result

    def _answers(self, block: Block, stacked: Array) -> Iterator[tuple[Array, Mapping[str, Any]]]:
        labels = block[self.by]
        yield np.flatnonzero(labels.codes < 0), {"note": f"missing {self.by.name}"}
        if self.stack:
            index = np.flatnonzero(stacked >= 0)
            yield index, self.stack.predict(block.take(index), stacked[index])
        rest = np.flatnonzero((stacked < 0) & (labels.codes >= 0))
        if not len(rest):
            return
        order = rest[np.argsort(labels.codes[rest], kind="stable")]
        for index in np.split(order, np.flatnonzero(np.diff(labels.codes[order])) + 1):
            name = labels.levels[labels.codes[index[0]]]
            if name in self.predictors:
                yield index, self.predictors[name](block.take(index))
            else:
                yield index, {"note": f"no model for group {quoted(name)}"}
