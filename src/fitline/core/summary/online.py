"""A summary that grows batch by batch. Nothing in it is changed in place."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from fitline.core.solvers.least_squares import Goal
from fitline.core.solvers.refinement import ArrayPasses, extend
from fitline.core.summary.centring import choose_centring
from fitline.core.summary.rows import Rows
from fitline.core.summary.summarise import summarise
from fitline.core.summary.summary import Summary

_WAITING_ROWS = 256


def faded_weights(rows: Rows, factor: float) -> Rows:
    """Each row counts `factor` times as much as the one after it."""
    if factor == 1:
        return rows
    fading = factor ** np.arange(len(rows) - 1.0, -1.0, -1.0)
    return replace(rows, weights=fading if rows.weights is None else fading * rows.weights)


@dataclass(frozen=True)
class Stream:
    """Small batches wait until there are enough to be worth summing.

    The rows cannot be read again, so they are always summed exactly. Rows that are only `held`
    are those of a fit on wide data, kept in case more should follow.
    """

    intercept: bool
    forgetting: float = 1.0
    summary: Summary | None = None
    waiting: tuple[Rows, ...] = ()
    waiting_rows: int = 0
    held: bool = False

    def holding(self, rows: Rows) -> Stream:
        return replace(self.extended(rows), held=True)

    def extended(self, rows: Rows, *, hurry: bool = False) -> Stream:
        count = self.waiting_rows + len(rows)
        if hurry or (count >= _WAITING_ROWS and (self.summary is not None or count > rows.width)):
            waiting = (*self.waiting, rows)
            return Stream(self.intercept, self.forgetting, self.summary, waiting, count).settled()
        own = Rows(
            [piece.copy() for piece in rows.dense],
            rows.targets.copy(),
            None if rows.weights is None else rows.weights.copy(),
            None if rows.sparse is None else rows.sparse.copy(),
        )
        return Stream(self.intercept, self.forgetting, self.summary, (*self.waiting, own), count)

    def waiting_as_rows(self) -> Rows:
        parts = self.waiting
        if len(parts) == 1:
            return faded_weights(parts[0], self.forgetting)
        if all(part.sparse is None for part in parts):
            matrix = np.concatenate([part.dense[0] for part in parts])
        else:
            matrix = sparse.vstack([sparse.csr_array(part.given) for part in parts])
        weights = None
        if any(part.weights is not None for part in parts):
            by_part = [np.ones(len(p)) if p.weights is None else p.weights for p in parts]
            weights = np.concatenate(by_part)
        targets = np.concatenate([part.targets for part in parts])
        return faded_weights(Rows.of(matrix, targets, weights), self.forgetting)

    def settled(self) -> Stream:
        """The stream with nothing waiting."""
        return self._summed if self.waiting else self

    @cached_property
    def _summed(self) -> Stream:
        rows = self.waiting_as_rows()
        if self.summary is None:
            centring = choose_centring(rows, self.intercept, exact=True)
            return Stream(self.intercept, self.forgetting, summarise(rows, centring, exact=True))
        old = self.summary
        if self.forgetting < 1:
            old = old.faded(self.forgetting ** len(rows))
        # A change of centring would cost more than summing a few rows.
        few = len(rows) < 16 and self.forgetting == 1
        centring = old.centring if few else choose_centring(rows, self.intercept, exact=True)
        new = summarise(rows, centring, exact=True)
        total = old.extended(new)
        if _swamped(old, total):
            goal = Goal(self.intercept, statistics=False)
            total, _ = extend(old, new, ArrayPasses(rows), goal)
        return Stream(self.intercept, self.forgetting, total)


def _swamped(old: Summary, total: Summary) -> bool:
    """Whether new rows have made a target so long that its rounding could hide the old ones."""
    before, after = (summary.gram.hi.diagonal()[1 + summary.width :] for summary in (old, total))
    return bool(old.count > old.width and (after > 1e12 * before).any())
