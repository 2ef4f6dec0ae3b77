"""Everything that a fitted classifier knows, and its predictions with their shares and notes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.core.arrays import Array
from fitline.core.summary.limits import LARGEST_VALUE
from fitline.core.summary.rows import Rows
from fitline.formula.survey import Tally
from fitline.model.classification.examples import Encoding
from fitline.model.classification.learners import NeighbourRule, Rule
from fitline.model.predict.screening import screen, usable_rows
from fitline.passes.read_settings import ReadSettings
from fitline.tables.block import Block, Field
from fitline.tables.source import Source


@dataclass(frozen=True)
class Trained:
    """`confusions` are held-out counts by method.

    `lines` lead to a neighbour rule's rows in the user's file.
    """

    encoding: Encoding
    method: str
    rule: Rule
    confusions: Mapping[str, Array]
    tally: Tally
    notes: Sequence[str]
    read_settings: ReadSettings
    lines: Array | None = None

    def labels(self) -> list[Any]:
        """The classes in the type that the user's column had."""
        spec, classes = self.encoding.design.spec, self.encoding.classes
        kind = spec.kinds[spec.response_fields[0].name]
        if kind == "boolean" and set(classes) <= {"TRUE", "FALSE"}:
            return [name == "TRUE" for name in classes]
        for convert in (int, float) if kind in ("number", "labelled") else ():
            try:
                if len(set(map(convert, classes))) == len(classes):
                    return list(map(convert, classes))
            except ValueError:
                continue
        return list(classes)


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
                nearby[index] = self._neighbours_in_words(rule, rows)
        columns = {"label": np.array([*self.trained.labels(), None], dtype=object)[codes]}
        if self.trained.method != "perceptron":
            columns |= {f"share_{name}": shares[:, code] for code, name in enumerate(classes)}
        if self.neighbors:
            columns["neighbors"] = nearby
        return columns | {"note": notes.texts}

    def _neighbours_in_words(self, rule: NeighbourRule, rows: Rows) -> list[str]:
        lines, classes = self.trained.lines, self.trained.encoding.classes
        unit, numbers = ("row", rule.rows) if lines is None else ("line", lines)

        def in_words(distance: float, place: int) -> str:
            return f"{unit} {numbers[place]} ({classes[rule.codes[place]]}, {distance:.3g})"

        nearest = zip(*rule.voter.index.nearest(rule.scaled(rows), rule.k), strict=True)
        return ["; ".join(map(in_words, distances, places)) for distances, places in nearest]
