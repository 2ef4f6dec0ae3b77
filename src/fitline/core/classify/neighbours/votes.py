"""From neighbours to answers, so that neither the order of rows nor the names of classes matter."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from fitline.core.arrays import Array
from fitline.core.classify.neighbours.index import Index
from fitline.errors import DataError

Weighting = str | Callable[[Array], Array] | None
_TRIED = (1, 3, 5, 7, 9, 11, 15, 19, 25, 31, 41, 51)
_SCORED_ROWS = 4000


def vote_weights(distances: Array, k: int, weighting: Weighting, tie: float) -> Array:
    """Each row sums to 1. Rows tied at the k-th distance share the places that are left."""
    kth = distances[:, k - 1 : k]
    closer = distances < kth * (1 - tie)
    tied = ~closer & (distances <= kth * (1 + tie))
    places_left = k - closer.sum(axis=1, keepdims=True)
    weights = closer + tied * (places_left / tied.sum(axis=1, keepdims=True))
    if callable(weighting):
        own = _checked(np.asarray(weighting(distances[:, :k]), float))
        weights = weights * np.pad(own, ((0, 0), (0, distances.shape[1] - k)), mode="edge")
    elif weighting == "distance":  # an exact match outweighs everything else
        nearest = distances[:, :1]
        closeness = nearest / np.where(distances > 0, distances, 1.0)
        weights *= np.where(nearest > 0, closeness, distances == 0)
    return weights / weights.sum(axis=1, keepdims=True)


def _checked(weights: Array) -> Array:
    """The weights that a user's function gave, with the largest of each row as 1."""
    if not (weights >= 0).all():
        raise DataError("The weights function gave a negative weight or NaN.")
    largest = weights.max(axis=1, keepdims=True)
    if not largest.all():
        raise DataError(
            "The weights function gave zero to all the neighbours of a row, which leaves nothing "
            "to predict from. Widen its reach."
        )
    # An infinite weight, as from 1 / distance, outweighs all that are finite.
    return np.divide(weights, largest, out=np.isinf(weights) * 1.0, where=np.isfinite(largest))


@dataclass
class NeighbourVoter:
    """Rows with `outcomes`: class numbers if there are `classes`, or else rows x targets."""

    index: Index
    outcomes: Array
    classes: int = 0
    weighting: Weighting = "uniform"

    def answers(self, queries: Array | None, k: int) -> Array:
        """The share of each class, or the mean of each target; with no queries, leaving one out."""
        points = self.index.x if queries is None else self.index.metric.mapped(queries)
        selves = np.arange(points.shape[0]) if queries is None else None
        result = np.empty((points.shape[0], self.classes or self.outcomes.shape[1]))
        vote = partial(self._answer, k=k)
        for places, answer in self.index.neighbourhoods(points, k, vote, selves):
            result[places] = answer
        return result

    def _answer(self, distances: Array, rows: Array, k: int) -> Array:
        weights = vote_weights(distances, k, self.weighting, self.index.tie)
        if not self.classes:
            return np.einsum("qk,qkt->qt", weights, self.outcomes[rows])
        cells = self.outcomes[rows] + self.classes * np.arange(len(rows))[:, None]

        def by_class(values: Array) -> Array:
            totals = np.bincount(cells.ravel(), values.ravel(), len(rows) * self.classes)
            return totals.reshape(-1, self.classes).astype(float)

        shares = by_class(weights)
        shares /= shares.sum(axis=1, keepdims=True)  # nine ninths add up to more than 1
        leading = shares >= shares.max(axis=1, keepdims=True) - 1e-12
        drawn = np.flatnonzero(leading.sum(axis=1) > 1)
        if len(drawn):  # the nearer class wins a draw, by a margin that only argmax can see
            far = np.where(leading, by_class(weights * distances), np.inf)[drawn]
            nearest = far <= far.min(axis=1, keepdims=True) * (1 + 10 * self.index.tie)
            winners = np.where(nearest, self._precedence, -1).argmax(axis=1)
            shares[drawn, winners] = shares[drawn].max(axis=1) + 1e-15
        return shares

    @cached_property
    def _precedence(self) -> Array:
        """What settles a draw between equally near classes: size, then their rows' values."""
        x = self.index.coordinates()
        members = [x[self.outcomes == c] for c in range(self.classes)]
        keys = [
            (len(rows), *rows.min(axis=0, initial=np.inf), *rows.max(axis=0, initial=-np.inf))
            for rows in members
        ]
        return np.argsort(sorted(range(self.classes), key=keys.__getitem__))

    def choose_k(self) -> tuple[int, dict[int, float]]:
        """The best k by leave-one-out, and each k's accuracy or minus mean squared error.

        One search serves all.
        """
        tried = [k for k in _TRIED if k <= len(self.index) / 2]
        if len(self.index) < 2:
            return 1, {}
        x = self.index.coordinates()
        # A sample that follows from the rows' values, and not from their order.
        marks = np.einsum("ij,j->i", x, np.sqrt(np.arange(2.0, x.shape[1] + 2)))
        by_mark = np.lexsort((self.outcomes.reshape(len(x), -1)[:, 0], marks))
        scored = by_mark[:: -(-len(x) // _SCORED_ROWS)]
        totals = np.zeros(len(tried))
        for places, answers in self.index.neighbourhoods(
            self.index.x[scored],
            tried[-1],
            lambda d, rows: [self._answer(d, rows, k) for k in tried],
            scored,
        ):
            truth = self.outcomes[scored[places]]
            totals += [
                (a.argmax(axis=1) == truth).sum()
                if self.classes
                else -np.square(a - truth).sum() / truth.shape[1]
                for a in answers
            ]
        best = len(tried) - 1 - int(totals[::-1].argmax())  # of equals, the smoothest
        return tried[best], dict(zip(tried, (totals / len(scored)).tolist(), strict=True))
