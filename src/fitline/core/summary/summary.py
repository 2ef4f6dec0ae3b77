"""The mergeable summary of weighted rows, from which every linear fit is solved.

It holds the sums of products of the columns [1, x, y], not as they are but after a *centring*:

    z = [1,  x - shift,  (y - shift) - (x - shift) @ pilot]

The shift removes offsets, and the pilot, a rough guess at the coefficients, removes most of the
signal. What is summed is then small, and so is its rounding error. Any centring gives the same fit.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate
from operator import add

import numpy as np
from scipy.linalg import block_diag

from fitline.core.arrays import Array
from fitline.core.summary.double_double import DoubleDouble, matmul, two_product, two_sum


@dataclass(frozen=True)
class Centring:
    """`shift` for the predictors and then the targets; `pilot`, predictors x targets."""

    shift: Array
    pilot: Array

    @property
    def width(self) -> int:
        return len(self.pilot)

    def without_pilot(self) -> Centring:
        return Centring(self.shift, np.zeros_like(self.pilot))

    def without_shift(self) -> Centring:
        return Centring(np.zeros_like(self.shift), self.pilot)

    def same_as(self, other: Centring) -> bool:
        return self is other or (
            np.array_equal(self.shift, other.shift) and np.array_equal(self.pilot, other.pilot)
        )


@dataclass(frozen=True)
class Summary:
    """Z'WZ for the centred rows Z, with an account of its rounding errors.

    Entry (i, j) of `gram` is off by about `sum_error[i] * sum_error[j]`. Before they were summed,
    the values of column i were rounded, by a vector of length about `input_error[i]`. `count` and
    `log_weight` are over the rows of positive weight; a faded row counts for less than 1.
    """

    centring: Centring
    gram: DoubleDouble
    sum_error: Array
    input_error: Array
    count: float
    log_weight: float
    exact: bool

    @property
    def width(self) -> int:
        return self.centring.width

    @property
    def weight(self) -> float:
        return float(self.gram.hi[0, 0])

    @property
    def lengths(self) -> Array:
        """Of the centred columns."""
        return np.sqrt(np.abs(self.gram.hi.diagonal()))

    def in_basis(self, basis: DoubleDouble) -> DoubleDouble:
        """The sums of products of the columns `z @ basis`, where z may leave out the targets."""
        size, lengths = len(basis), self.lengths[: len(basis)]
        half = matmul(basis.T, self.gram[:size, :size], lengths)
        return matmul(basis.T, half.T, lengths)

    def __add__(self, other: Summary) -> Summary:
        if not self.count or not other.count:
            return self if self.count else other
        if other.weight > 4 * self.weight:  # the centring of the larger part suits the whole better
            return other + self
        other = other.seen_from(self.centring)
        return Summary(
            self.centring,
            self.gram + other.gram,
            np.hypot(self.sum_error, other.sum_error),
            np.hypot(self.input_error, other.input_error),
            self.count + other.count,
            self.log_weight + other.log_weight,
            self.exact and other.exact,
        )

    def extended(self, new: Summary) -> Summary:
        """With exact sums of new rows, to be solved in double-double whatever the old were.

        Float64 sums were kept only if their columns were well conditioned. Their error is small
        in every direction, and more rows cannot make it matter more; `sum_error` still records it.
        """
        return replace(self + new, exact=True)

    def faded(self, factor: float) -> Summary:
        """The summary with every row counting `factor` times as much."""
        root = np.sqrt(factor)
        return replace(
            self,
            gram=self.gram * factor,
            sum_error=self.sum_error * root,
            input_error=self.input_error * root,
            count=self.count * factor,
            log_weight=self.log_weight * factor,
        )

    def with_ridge(self, strength: float | Array) -> Summary:
        """The summary with one more row for each predictor, which pulls its coefficient to zero."""
        p, gram, pilot = self.width, self.gram.copy(), self.centring.pilot
        own, pulled = np.arange(1, 1 + p), two_product(pilot, np.reshape(strength, (-1, 1)))
        gram[own, own] = gram[own, own] + strength
        for side in (gram, gram.T):
            side[1 : 1 + p, 1 + p :] = side[1 : 1 + p, 1 + p :] - pulled
        gram[1 + p :, 1 + p :] = gram[1 + p :, 1 + p :] + pilot.T @ pulled
        return replace(self, gram=gram)

    def seen_from(self, centring: Centring) -> Summary:
        """The same rows in another centring."""
        if self.centring.same_as(centring):
            return self
        p, gram, sum_error = self.width, self.gram.copy(), self.sum_error.copy()
        step = two_sum(self.centring.shift, -centring.shift)
        step[p:] = step[p:] - (step[None, :p] @ centring.pilot)[0]
        turn = two_sum(self.centring.pilot, -centring.pilot)
        moved = np.flatnonzero(step.hi)
        # New targets = old + predictors @ turn; then each column gains a multiple of the constant.
        for side in (gram, gram.T):
            if turn.hi.any():
                turned = matmul(turn.T, side[1 : 1 + p], self.lengths[1 : 1 + p])
                side[1 + p :] = side[1 + p :] + turned
            side[1 + moved] = side[1 + moved] + step[moved, None] * side[None, 0]
        sum_error[1 + p :] += sum_error[1 : 1 + p] @ np.abs(turn.hi)
        sum_error[1:] += sum_error[0] * np.abs(step.hi)
        return replace(self, centring=centring, gram=gram, sum_error=sum_error)

    def rearranged(self, origins: Array) -> Summary:
        """New predictor j is old predictor `origins[j]`, or all zero where that is -1.

        Every old predictor must appear.
        """
        p, known = self.width, origins >= 0
        index = np.concatenate(([0], 1 + origins, np.arange(1 + p, len(self.sum_error))))
        keep = np.concatenate(([True], known, np.ones(len(self.sum_error) - 1 - p, bool)))
        padded_pilot = np.vstack((self.centring.pilot, np.zeros(self.centring.pilot.shape[1])))
        shift = (np.r_[0.0, self.centring.shift][index] * keep)[1:]
        return replace(
            self,
            centring=Centring(shift, padded_pilot[origins]),
            gram=self.gram[np.ix_(index, index)].scaled(np.outer(keep, keep)),
            sum_error=self.sum_error[index] * keep,
            input_error=self.input_error[index] * keep,
        )

    def of_targets(self) -> Summary:
        """The summary without its predictors."""
        p, pilot = self.width, self.centring.pilot
        used = np.flatnonzero(pilot.any(axis=1))
        index = np.concatenate(([0], 1 + used, np.arange(1 + p, len(self.sum_error))))
        # Each target is its residual plus what the pilot took out.
        recipe = np.zeros((len(index), 1 + pilot.shape[1]))
        recipe[0, 0] = 1.0
        recipe[1:, 1:] = np.vstack((pilot[used], np.eye(pilot.shape[1])))
        gram = self.gram[index[:, None], index]
        # Exact sums may be of columns that nearly cancel; float64 sums never are.
        if self.exact and pilot.any():
            gram = recipe.T @ (gram @ recipe)
        else:
            gram = DoubleDouble.of(recipe.T @ gram.hi @ recipe)
        return replace(
            self,
            centring=Centring(self.centring.shift[p:], pilot[:0]),
            gram=gram,
            sum_error=self.sum_error[index] @ np.abs(recipe),
            input_error=self.input_error[index] @ np.abs(recipe),
        )

    def rss_of(self, centring: Centring) -> Array:
        """The sums of squared residuals of the fit that a centring's shift and pilot describe."""
        return np.maximum(self.seen_from(centring).gram.hi.diagonal()[1 + self.width :], 0.0)

    def recombined(self, lift: Array) -> Summary:
        """The summary of the predictors `x @ lift`, formed in double-double precision."""
        p, targets = self.width, self.centring.pilot.shape[1]
        basis = block_diag(1.0, lift, np.eye(targets))
        gram = self.seen_from(self.centring.without_pilot()).in_basis(DoubleDouble.of(basis))
        shift = np.append(self.centring.shift[:p] @ lift, self.centring.shift[p:])
        return replace(
            self,
            centring=Centring(shift, np.zeros((lift.shape[1], targets))),
            gram=gram,
            sum_error=self.sum_error @ np.abs(basis),
            input_error=self.input_error @ np.abs(basis),
        )

    def moments(self, centred: bool) -> tuple[Array, Array]:
        """The means of [x, y], and their sums of products about the means, or about zero."""
        shift = self.centring.shift if centred else np.zeros_like(self.centring.shift)
        gram = self.seen_from(Centring(shift, np.zeros_like(self.centring.pilot))).gram
        if not centred:
            return shift, gram.hi[1:, 1:]
        offset = gram[0, 1:] / gram[0, 0]
        return (offset + shift).hi, (gram[1:, 1:] - offset[:, None] * gram[None, 0, 1:]).hi

    def uncentred_norms(self) -> Array:
        """The length of each predictor as it was given."""
        p, gram, shift = self.width, self.gram.hi, self.centring.shift[: self.width]
        squares = gram.diagonal()[1 : 1 + p] + shift * (2 * gram[0, 1 : 1 + p] + shift * gram[0, 0])
        return np.sqrt(np.abs(squares))


def complements(folds: Sequence[Summary]) -> list[Summary]:
    """For each fold, the summary of all the others. They are added up, never subtracted."""
    before = [None, *accumulate(folds[:-1], add)]
    after = [*list(accumulate(folds[:0:-1], add))[::-1], None]
    return [reduce(add, filter(None, pair)) for pair in zip(before, after, strict=True)]
