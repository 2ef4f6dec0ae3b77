"""Compare the methods on held-out rows, and score the winner without flattering it.

Whatever is learned from held-out answers (a calibration, a setting, the winning method) is learned
again for each fold from the other folds alone. A fold is scored under those choices.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fitline.core.arrays import Array
from fitline.core.classify import scores
from fitline.core.classify.calibration import Calibration
from fitline.model.classification.examples import Encoding, Examples
from fitline.model.classification.folds import Folds
from fitline.model.classification.learners import Rule
from fitline.tables.block import Block

SCORES = ("log-loss", "accuracy", "balanced-accuracy", "auc")
BASELINE = "majority class"


class Method(NamedTuple):
    """`learn` gives a rule for each of some `settings`, which go from the smoothest."""

    learn: Callable[[Examples, Any], Iterable[Rule]]
    settings: Sequence[Any] = (None,)
    needs_calibration: bool = True


class Trial(NamedTuple):
    """A method's best setting with its calibration, the losses of those tried, and its shares."""

    setting: Any
    calibration: Calibration
    losses: Array
    shares: Array


class HeldOut(NamedTuple):
    """The rows that were held out, by their numbers in the table. Shares are classes x rows."""

    rows: Array
    folds: Array
    codes: Array
    shares: Array


def labels_of(shares: Array, class_weights: Array | None) -> Array:
    return (shares if class_weights is None else shares * class_weights[:, None]).argmax(axis=0)


@dataclass
class CrossValidation:
    encoding: Encoding
    block: Block
    score: str
    class_weights: Array | None

    def __post_init__(self) -> None:
        self.folds = Folds.of(self.encoding, self.block)
        self.splits = list(self.folds.splits())
        # From here on the held-out rows lie fold by fold.
        self.held = np.concatenate([held for _, held in self.splits])
        self.codes = self.encoding.codes(self.block)[self.held]
        self.numbers = self.folds.numbers[self.held]

    def trial(self, method: Method) -> Trial:
        calibrate = self._calibrated if method.needs_calibration else self._as_they_are
        calibrations, shares, losses = [], [], []
        for parts in zip(*(self._evidence(method, *split) for split in self.splits), strict=True):
            calibration, own = calibrate(np.hstack(parts))
            calibrations.append(calibration)
            shares.append(own)
            losses.append(self.log_loss(own))
            if len(losses) > 2 and losses[-3] < losses[-2] < losses[-1]:
                break  # rougher settings would only overfit more
        gains = np.array([scores.log_likelihoods(self.codes, own) for own in shares])
        best, honest = self._chosen(shares, lambda rows: int((gains @ rows).argmax()))
        return Trial(method.settings[best], calibrations[best], np.array(losses), honest)

    def _evidence(self, method: Method, learning: Array, held: Array) -> Iterator[Array]:
        """For one fold's rows, under each setting in turn."""
        block = self.block.take(learning)
        encoding = self.encoding.relearned(block)
        rows = encoding.rows(self.block.take(held))
        for rule in method.learn(Examples(encoding, block), method.settings):
            yield rule.evidence(rows)

    def winner(self, trials: Mapping[str, Trial]) -> tuple[str, Array]:
        """The first method that is within a standard error of the best, and honest shares."""
        shares = [trial.shares for trial in trials.values()]
        gains = np.array([self._gains(own) for own in shares])

        def choose(rows: Array) -> int:
            best = gains[(gains @ rows).argmax()]
            return next(j for j, own in enumerate(gains) if not self._leads(best - own, rows, 1.0))

        best, honest = self._chosen(shares, choose)
        return list(trials)[best], honest

    @cached_property
    def baseline(self) -> Array:
        """The shares of a rule that knows only how common each class is."""
        codes, parts = self.encoding.codes(self.block), []
        for learning, held in self.splits:
            sizes = np.bincount(codes[learning], minlength=len(self.encoding.classes)) + 0.5
            parts.append(np.repeat(sizes[:, None] / sizes.sum(), len(held), axis=1))
        return np.hstack(parts)

    def beats_baseline(self, shares: Array) -> bool:
        """In a one-sided test at 5%."""
        blind = 0.5 * scores.balancing_weights(self.codes)
        lead = self._gains(shares) - (blind if self.score == "auc" else self._gains(self.baseline))
        return self._leads(lead, np.ones(len(lead), bool), 1.645)

    def confusion(self, shares: Array) -> Array:
        return scores.confusion(self.codes, labels_of(shares, self.class_weights), len(shares))

    def log_loss(self, shares: Array) -> float:
        return -float(scores.log_likelihoods(self.codes, shares).mean())

    def held_out(self, shares: Array) -> HeldOut:
        rows = self.block.row_numbers()[self.held]
        order = np.argsort(rows)
        return HeldOut(rows[order], self.numbers[order], self.codes[order], shares[:, order])

    def _others(self, fold: int) -> Array:
        """A mask of the held-out rows of the other folds, or of this one if it is alone.

        In time they are the earlier folds, which only the first has to do without.
        """
        if self.folds.in_time and fold:
            return self.numbers < fold
        return (self.numbers != fold) | (len(self.splits) == 1)

    def _as_they_are(self, evidence: Array) -> tuple[Calibration, Array]:
        calibration = Calibration.identity(*evidence.shape)
        return calibration, calibration.shares(evidence)

    def _calibrated(self, evidence: Array) -> tuple[Calibration, Array]:
        whole = Calibration.fitted(evidence, self.codes)

        def shares(fold: int) -> Array:
            others = self._others(fold)
            own = Calibration.fitted(evidence.compress(others, axis=1), self.codes[others], whole)
            return own.shares(evidence.compress(self.numbers == fold, axis=1))

        return whole, np.hstack([shares(fold) for fold in range(len(self.splits))])

    def _chosen(self, shares: Sequence[Array], choose: Callable[[Array], int]) -> tuple[int, Array]:
        """The choice by all the rows, and each fold's shares under the choice of the others."""
        if len(shares) == 1:
            return 0, shares[0]
        parts = [
            shares[choose(self._others(fold))].compress(self.numbers == fold, axis=1)
            for fold in range(len(self.splits))
        ]
        return choose(np.ones(len(self.codes), bool)), np.hstack(parts)

    def _gains(self, shares: Array) -> Array:
        """A number for each row, whose mean is the score. Higher is better."""
        if self.score == "log-loss":
            return scores.log_likelihoods(self.codes, shares)
        weights = 1.0 if self.score == "accuracy" else scores.balancing_weights(self.codes)
        if self.score == "auc":
            return weights * scores.placements(self.codes, shares)
        return weights * (labels_of(shares, self.class_weights) == self.codes)

    def _leads(self, differences: Array, rows: Array, errors: float) -> bool:
        """Whether the differences add up to more than so many standard errors, by unit."""
        if self.score == "auc":  # a row is also among those that others outrank (DeLong's variance)
            errors *= 2
        own = differences[rows]
        by_unit = np.bincount(self.folds.units[self.held][rows], own - own.mean())
        return bool(own.sum() > errors * np.linalg.norm(by_unit) + 1e-9)
