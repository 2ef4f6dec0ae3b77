"""Predictions of a classifier, with their shares and notes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fitline.core.arrays import Array
from fitline.core.summary.limits import LARGEST_VALUE
from fitline.model.classification.learners import NeighbourRule
from fitline.model.classification.trained import Trained
from fitline.model.predict.screening import screen, usable_rows
from fitline.tables.block import Block, Field
from fitline.tables.source import Source


@dataclass(frozen=True)
class Labeller:
    trained: Trained
    neighbors: bool

    def fields(self, source: Source) -> list[Field]:
        return self.trained.encoding.design.spec.predictor_fields

    def __call__(self, block: Block) -> dict[str, Array]:
        encoding, rule = self.trained.encoding, self.trained.rule
        notes, classes = screen(encoding.design, block), encoding.classes
        codes = np.full(block.size, -1)
        shares = np.full((block.size, len(classes)), np.nan)
        nearby = np.full(block.size if self.neighbors else 0, "", dtype=object)
        for usable, rows in usable_rows(encoding.design, block, notes, dense=True):
            within = rows.within(LARGEST_VALUE)
            notes.add(usable[~within], "a value is too large to square", fatal=True)
            index, rows = usable[within], rows if within.all() else rows[within]

            if not len(index):
                continue
            codes[index], shares[index] = rule.decide(rows)
            if self.neighbors and isinstance(rule, NeighbourRule):
                nearby[index] = list(
                    map(self._in_words, *rule.voter.index.nearest(rule.scaled(rows), rule.k))
                )
        columns = {"label": np.array([*self.trained.labels(), None], dtype=object)[codes]}
        if self.trained.method != "perceptron":
            columns |= {
                f"share_{name}": share for name, share in zip(classes, shares.T, strict=True)
            }
        return columns | ({"neighbors": nearby} if self.neighbors else {}) | {"note": notes.texts}

    def _in_words(self, distances: Array, found: Array) -> str:
        rule, lines = self.trained.rule, self.trained.lines
        assert isinstance(rule, NeighbourRule)
        unit, numbers = ("row", rule.rows) if lines is None else ("line", lines)
        classes = self.trained.encoding.classes
        return "; ".join(
            f"{unit} {numbers[i]} ({classes[rule.codes[i]]}, {d:.3g})"
            for d, i in zip(distances, found, strict=True)
        )
