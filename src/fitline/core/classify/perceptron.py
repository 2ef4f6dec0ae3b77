"""The perceptron: on each mistake, move the weights towards the right answer."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from fitline.core.arrays import Array, Sparse, read_only, slices
from fitline.core.classify.discriminant import decided
from fitline.core.classify.perceptron_passes import learn_rows
from fitline.core.runtime.threads import product
from fitline.core.solvers.penalty import Penalty
from fitline.core.solvers.scaling import Scaling

_EARLY_EPOCHS = 20  # a run that outlasts them is likely to take all, and so is worth compiling
_SHRINKAGE_OF_A_RUN, _SHORTEST_RUN = 0.02, 32
# Rows, their classes by `Weights.numbers`, and a step size or weight for each, or one for all.
Batch = tuple[Array | Sparse, Array, Array]


@dataclass(frozen=True)
class Weights:
    """One row of [bias, weights] for each class, on scaled columns; a single row for two classes.

    `lag` adds up each update times the number of rows seen before it, from which the average of
    the weights over all those rows follows (Daume, 2006).
    `numbers` renumbers the classes in order of appearance: rivals draw at the start, and names
    must not settle that.
    `due` is all that an L1 penalty could have taken off a weight so far, and `paid` the signed sum
    of what it did take. Charging the arrears keeps a useless weight at 0 in spite of each new
    mistake (Tsuruoka, Tsujii and Ananiadou, 2009).
    """

    numbers: Array
    last: Array
    lag: Array
    seen: int = 0
    mistakes: tuple[int, ...] = ()
    due: float = 0.0
    paid: Array | float = 0.0

    @staticmethod
    def zero(codes: Array, classes: int, width: int) -> Weights:
        if classes == 2:
            return Weights(np.arange(2), *np.zeros((2, 1, 1 + width)))
        first, head = np.full(classes, len(codes)), codes[:10_000]
        first[head[::-1]] = np.arange(len(head))[::-1]
        numbers = np.argsort(np.argsort(first, kind="stable"))
        return Weights(numbers, *np.zeros((2, classes, 1 + width)))

    def started_at(self, coef: Array, intercepts: Array, scaling: Scaling) -> Weights:
        """With these coefficients, in the units of x, in place of zeros."""
        points = np.array(list(map(scaling.point, intercepts, coef)))
        last = points if len(points) == 1 else points[np.argsort(self.numbers)]
        return Weights(self.numbers, last, self.lag)

    def trained(
        self,
        batches: Callable[[], Iterable[Batch]],
        order_of: Callable[[int], Array],
        scaling: Scaling,
        epochs: int,
        tick: Callable[[int], None],
        least_gain: float | None = None,
        patience: int = 5,
        penalty: Penalty | None = None,
    ) -> Weights:
        """After so many epochs, or the first with no mistake. `order_of(rows)` orders a batch.

        With `least_gain`, it also stops when `patience` epochs have not saved that many mistakes.
        A sparse x is scaled but not centred. `penalty` is what each row takes off the weights; as
        it goes on moving them, an epoch with no mistake is then not the end.
        """
        last, lag, seen, mistakes = self.last.copy(), self.lag.copy(), self.seen, [*self.mistakes]
        due, paid = self.due, self.paid
        for epoch in range(epochs):
            mistakes.append(0)
            expected = 1 if epoch < _EARLY_EPOCHS else epochs - epoch
            for x, codes, steps in batches():
                for order in _runs(order_of(len(codes)), penalty):
                    rows = map(read_only, (codes, steps, order, scaling.inverse_scale))
                    state = *rows, float(scaling.intercept), lag, seen
                    count = expected * len(order)
                    mistakes[-1] += learn_rows(x, scaling.centre, count, last, *state)
                    seen += len(order)
                    if penalty is not None:
                        due += float(penalty.l1) * len(order)
                        decayed = last[:, 1:] / (1 + penalty.l2 * len(order))
                        shrunk = Penalty(l1=due - np.sign(decayed) * paid).proximal(decayed, 1.0)
                        paid = paid + decayed - shrunk
                        lag[:, 1:] += seen * (shrunk - last[:, 1:])
                        last[:, 1:] = shrunk
            stalled = (
                least_gain is not None
                and len(mistakes) > patience
                and min(mistakes[-patience:]) > min(mistakes[:-patience]) - least_gain
            )
            if stalled or (penalty is None and not mistakes[-1]):
                break
            tick(1)
        return Weights(self.numbers, last, lag, seen, tuple(mistakes), due, paid)

    def scores(self, batches: Iterable[Batch], scaling: Scaling, *, keep_last: bool) -> Array:
        """Coefficients of [1, x] in its own units: a column for each class, or one for both.

        They are the averaged weights, unless the last do better on the batches or `keep_last`.
        """
        averaged = _in_own_units(self.last - self.lag / max(self.seen, 1), scaling)
        last = _in_own_units(self.last, scaling)
        both, errors = np.hstack((averaged, last)), np.zeros(2)
        for x, codes, weights in batches:
            scores = np.hsplit(product(x, both[1:]) + both[0], 2)
            errors += [np.sum((decided(own) != codes) * weights) for own in scores]
        best = last if keep_last or errors[1] < errors[0] else averaged
        return best if len(self.numbers) == 2 else best[:, self.numbers]


def _runs(order: Array, penalty: Penalty | None) -> list[Array]:
    """The rows between two shrinkings, which cost too much to follow each sparse row."""
    if penalty is None:
        return [order]
    length = min(_SHRINKAGE_OF_A_RUN / float(penalty.l1 + penalty.l2), len(order))
    return [order[span] for span in slices(len(order), max(int(length), _SHORTEST_RUN))]


def _in_own_units(weights: Array, scaling: Scaling) -> Array:
    coef = weights[:, 1:] * scaling.inverse_scale
    return np.column_stack((weights[:, 0] - coef @ scaling.centre, coef)).T
