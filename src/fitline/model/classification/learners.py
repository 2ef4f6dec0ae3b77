"""Rules, and three ways to learn one. Each does its own scaling, from the rows it is given."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add

import numpy as np

from fitline.core.arrays import Array
from fitline.core.classify.discriminant import class_scores, class_shares, decided
from fitline.core.classify.neighbours.index import Index
from fitline.core.classify.neighbours.metrics import Metric
from fitline.core.classify.neighbours.votes import NeighbourVoter
from fitline.core.classify.perceptron import Batch, Weights
from fitline.core.solvers.least_squares import Goal
from fitline.core.solvers.scaling import Moments, column_moments
from fitline.core.summary.rows import Rows
from fitline.model.classification.examples import Encoding, Examples
from fitline.passes.progress import progress
from fitline.passes.summaries import Summariser
from fitline.tables.block import Block

_PERCEPTRON_STEPS = 2_000_000  # rows x epochs, for 10 epochs at least
_TIE = 1e-9  # scaling rounds, so distances that were equal may now differ a little


@dataclass(frozen=True)
class LinearRule:
    """`scores` are coefficients of [1, x]. A perceptron has `mistakes` by epoch."""

    scores: Array
    mistakes: Array | None = None
    penalty: float | None = None
    converged: bool = True

    def evidence(self, rows: Rows) -> Array:
        """Scores to calibrate, classes x rows."""
        return np.ascontiguousarray(rows.times(np.zeros(rows.width), self.scores).T)

    def decide(self, rows: Rows) -> tuple[Array, Array | None]:
        """Each row's class and shares, for a model that was saved without a calibration."""
        scores = rows.times(np.zeros(rows.width), self.scores)
        shares = class_shares(scores, "discriminant") if self.mistakes is None else None
        return decided(scores), shares


@dataclass(frozen=True)
class NeighbourRule:
    """`points` are the training rows as (x - centre) * scale; `rows` are their numbers."""

    centre: Array
    scale: Array
    points: Array
    codes: Array
    rows: Array
    classes: int
    metric: str
    k: int = 0
    scores: Array = field(default_factory=lambda: np.empty((0, 2)))  # in old files: k, accuracy

    @cached_property
    def voter(self) -> NeighbourVoter:
        metric = Metric.named("manhattan" if self.metric == "gower" else self.metric, self.points)
        return NeighbourVoter(Index(self.points, metric, tie=_TIE), self.codes, self.classes)

    def scaled(self, rows: Rows) -> Array:
        return (rows.matrix() - self.centre) * self.scale

    def evidence(self, rows: Rows) -> Array:
        """The logarithms of the votes, with one more vote shared among the classes."""
        votes = self.k * self.voter.answers(self.scaled(rows), self.k)
        return np.log(np.ascontiguousarray(votes.T) + 1 / self.classes)

    def decide(self, rows: Rows) -> tuple[Array, Array | None]:
        shares = self.voter.answers(self.scaled(rows), self.k)
        return shares.argmax(axis=1), shares


Rule = LinearRule | NeighbourRule


def least_squares_goal(encoding: Encoding) -> Goal:
    return Goal(True, encoding.selected, statistics=False, tolerance=1e-8)


def least_squares(examples: Examples) -> LinearRule:
    encoding, dataset = examples.encoding, examples.dataset
    summariser = Summariser(dataset, encoding.design, encoding.labelled_rows)
    first = summariser.first_summary(dataset.reduce(lambda block: block.size), intercept=True)
    goal = least_squares_goal(encoding)
    return LinearRule(class_scores(*summariser.refine(first, goal), goal, "discriminant"))


def perceptron(examples: Examples, most_epochs: int) -> LinearRule:
    examples = examples.shuffled()
    encoding = examples.encoding

    def arrays(block: Block) -> tuple[Array, Array]:
        return encoding.rows(block).matrix(), encoding.codes(block)

    held = [arrays(examples.rows)] if isinstance(examples.rows, Block) else None

    def blocks() -> Iterable[tuple[Array, Array]]:
        return held or map(arrays, examples.dataset.blocks())

    moments = reduce(
        add, (Moments(*column_moments(x, None, True), 0.0, 0.0, len(x)) for x, _ in blocks())
    )
    scaling = moments.standardising(True, True)
    zero = Weights.zero(next(iter(blocks()))[1], len(encoding.classes), len(moments.x_mean))

    def batches() -> Iterable[Batch]:
        return ((x, zero.numbers[codes], np.ones(1)) for x, codes in blocks())

    random = np.random.default_rng(0)
    epochs = int(np.clip(_PERCEPTRON_STEPS / moments.weight, 10, most_epochs))
    with progress("Learning", "epochs", epochs) as advance:
        weights = zero.trained(batches, random.permutation, scaling, epochs, advance)
    scores = weights.scores(batches(), scaling, keep_last=False)
    if scores.shape[1] == 1:
        scores = np.hstack((np.zeros_like(scores), scores))
    # The size of the weights is arbitrary, and one calibration must serve the folds and the model.
    squares = sum((x @ scores[1:] + scores[0]).var(axis=1).sum() for x, _ in blocks())
    return LinearRule(
        scores / (np.sqrt(squares / moments.weight) or 1.0), np.array(weights.mistakes)
    )


def neighbours(examples: Examples, sizes: Sequence[int], metric: str) -> list[NeighbourRule]:
    """Numbers are standardised, or for Gower scaled to their range. Levels stay 0 or 1."""
    encoding, block = examples.encoding, Block.joined(list(examples.dataset.blocks()))
    rows = encoding.rows(block)
    x, numeric = rows.matrix(), np.arange(rows.width) < rows.dense_width
    centre, variances = column_moments(x, None, True)
    spans = np.ptp(x, axis=0)
    spreads = spans if metric == "gower" else np.sqrt(variances)
    scale = np.divide(1.0, spreads, out=np.zeros(rows.width), where=spans > 0)
    is_level = ~numeric & (x == (x != 0)).all(axis=0)
    scale[is_level] = 0.5 if metric == "gower" else 1.0  # two columns differ at once
    points, codes, numbers = (x - centre) * scale, encoding.codes(block), block.row_numbers()
    rule = NeighbourRule(centre, scale, points, codes, numbers, len(encoding.classes), metric)
    return [replace(rule, k=min(k, len(x))) for k in sizes]
