"""Everything that a fitted classifier knows, and its predictions with their shares and notes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fitline.core.arrays import Array, slices
from fitline.core.classify.calibration import Calibration
from fitline.core.summary.limits import LARGEST_VALUE
from fitline.core.summary.rows import Rows
from fitline.formula.survey import Tally
from fitline.model.classification.examples import Encoding
from fitline.model.classification.learners import NeighbourRule, Rule
from fitline.model.classification.validation import labels_of
from fitline.model.predict.screening import Notes, screen, unanswerable
from fitline.passes.read_settings import ReadSettings
from fitline.tables.block import Block, Field
from fitline.tables.source import Source


@dataclass(frozen=True)
class Assessment:
    """The winner's held-out results, which allow for its having been chosen by `score`.

    `by_method` holds each method's log loss and AUC, and `search` each setting with its log loss.
    """

    score: str
    log_loss: float
    auc: float
    confusion: Array
    beats_baseline: bool
    by_method: Mapping[str, Sequence[float]]
    search: Array | None


@dataclass(frozen=True)
class Trained:
    """`confusions` are held-out counts by method.

    `lines` lead to a neighbour rule's rows in the user's file. Models of 0.3 and before have no
    `calibration` or `assessment`.
    """

    encoding: Encoding
    method: str
    rule: Rule
    confusions: Mapping[str, Array]
    tally: Tally
    notes: Sequence[str]
    read_settings: ReadSettings
    lines: Array | None = None
    calibration: Calibration | None = None
    assessment: Assessment | None = None
    class_weights: Array | None = None

    @property
    def has_shares(self) -> bool:
        return self.calibration is not None or self.method != "perceptron"

    def decide(self, rows: Rows) -> tuple[Array, Array | None]:
        """The number of each row's class, and the shares, rows x classes."""
        if self.calibration is None:
            return self.rule.decide(rows)
        shares = self.calibration.shares(self.rule.evidence(rows))
        return labels_of(shares, self.class_weights), shares.T


@dataclass(frozen=True)
class Labeller:
    """`threshold` is the number of a class, and the least share at which it is named."""

    trained: Trained
    neighbors: bool
    threshold: tuple[int, float] | None = None

    def fields(self, source: Source) -> list[Field]:
        return self.trained.encoding.design.spec.predictor_fields

    def __call__(self, block: Block) -> dict[str, Array]:
        encoding, rule = self.trained.encoding, self.trained.rule
        notes, classes = self._screened(block), encoding.classes
        codes = np.full(block.size, -1)
        shares = np.full((block.size, len(classes)), np.nan)
        nearby = np.full(block.size if self.neighbors else 0, "", dtype=object)
        answerable = np.flatnonzero(notes.usable)
        for span in slices(len(answerable), 500_000 // (1 + encoding.width)):
            usable = answerable[span]
            rows = encoding.rows(block if len(usable) == block.size else block.take(usable))
            within = rows.within(LARGEST_VALUE)
            notes.add(usable[~within], "a value is too large to square", fatal=True)
            index, rows = usable[within], rows if within.all() else rows[within]
            if not len(index):
                continue
            codes[index], shares[index] = self.trained.decide(rows)
            if self.threshold:
                codes[index] = self._at_threshold(shares[index], *self.threshold)
            if self.neighbors and isinstance(rule, NeighbourRule):
                nearby[index] = self._neighbours_in_words(rule, rows)
        columns = {"label": np.array([*encoding.labels(), None], dtype=object)[codes]}
        if self.trained.has_shares:
            columns |= {f"share_{name}": shares[:, code] for code, name in enumerate(classes)}
        if self.neighbors:
            columns["neighbors"] = nearby
        return columns | {"note": notes.texts}

    def _screened(self, block: Block) -> Notes:
        encoding = self.trained.encoding
        notes = screen(encoding.design, encoding.filled(block))
        if encoding.imputer is not None:
            gaps = unanswerable(encoding.design, block)
            imputed = notes.usable & ~gaps.usable
            notes.add(imputed, "imputed: " + gaps.texts[imputed])
        return notes

    def _at_threshold(self, shares: Array, code: int, least: float) -> Array:
        others = shares.T.copy()
        others[code] = 0.0
        return np.where(
            shares[:, code] >= least, code, labels_of(others, self.trained.class_weights)
        )

    def _neighbours_in_words(self, rule: NeighbourRule, rows: Rows) -> list[str]:
        lines, classes = self.trained.lines, self.trained.encoding.classes
        unit, numbers = ("row", rule.rows) if lines is None else ("line", lines)

        def in_words(distance: float, place: int) -> str:
            return f"{unit} {numbers[place]} ({classes[rule.codes[place]]}, {distance:.3g})"

        nearest = zip(*rule.voter.index.nearest(rule.scaled(rows), rule.k), strict=True)
        return ["; ".join(map(in_words, distances, places)) for distances, places in nearest]
