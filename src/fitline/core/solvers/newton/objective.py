"""The penalised loss of all the rows, and its derivatives, summed block by block.

Parameters `theta` have shape (predictors, 1 + columns). The first column holds the intercepts of
the shifted rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from fitline.core.arrays import Array, slices
from fitline.core.runtime.jit_budget import JitBudget
from fitline.core.runtime.threads import map_spans, ordered_map, thread_count
from fitline.core.solvers.newton.blocks import Block
from fitline.core.solvers.newton.losses import Curvature, FamilyLoss, Loss
from fitline.core.solvers.penalty import Penalty
from fitline.core.summary.rows import Rows

JIT_BUDGET = JitBudget(50_000_000)  # in values of x that are read
_BLOCK_CELLS = 100_000
_LEAST_ROWS = 512  # in a block, so that adding up the blocks' sums costs little beside making them


class Point(NamedTuple):
    """The objective at `theta`. The derivatives leave the L1 part of the penalty out."""

    theta: Array
    value: float
    gradient: Array
    hessian: Array | None  # in the free parameters, if it was asked for


class ImplicitHessian(NamedTuple):
    """A Hessian that is never formed. Its arrays have the shape of `theta`."""

    diagonal: Array
    with_intercepts: Array  # between each parameter and the intercept of its own predictor
    times: Callable[[Array], Array]


@dataclass
class Objective:
    """The weighted sum of the losses, plus a penalty on all but the intercepts.

    `rows` may lie on other machines. `free` masks the parameters that may move.
    """

    rows: Rows
    shift: Array
    loss: Loss
    penalty: Penalty
    free: Array

    @property
    def is_local(self) -> bool:
        return isinstance(self.rows, Rows)

    @property
    def sums_to_zero(self) -> bool:
        """Whether each column's coefficients do, over the classes, at the minimum.

        A shift common to the classes changes no probability, and the L2 penalty is least without
        one. The penalty is then put on the deviations from the mean, and ignores such shifts too.
        """
        return self.loss.predictors > 1 and not self.penalty.l1

    def centred(self, theta: Array) -> Array:
        return theta - theta.mean(axis=0) if self.sums_to_zero else theta

    def ridge_times(self, theta: Array) -> Array:
        product = self.penalty.l2 * self.centred(theta)
        product[:, 0] = 0.0
        return product

    def at(self, theta: Array, with_hessian: bool) -> Point:
        chosen = self.free if with_hessian else None
        value, gradient, *hessian = self.total(partial(_expansion, self.loss, theta, chosen))
        value += self.penalty.value(self.centred(theta)[:, 1:])
        gradient += self.ridge_times(theta)
        if not with_hessian:
            return Point(theta, value, gradient, None)
        return Point(theta, value, gradient, hessian[0] + self._free_ridge_hessian)

    def hessian(self, theta: Array, chosen: Array) -> Array:
        hessian = self.total(partial(_expansion, self.loss, theta, chosen))[2]
        return hessian + self._ridge_hessian(chosen)

    @cached_property
    def _free_ridge_hessian(self) -> Array:
        return self._ridge_hessian(self.free)

    def _ridge_hessian(self, chosen: Array) -> Array:
        columns = np.nonzero(chosen)[1]
        hessian = np.eye(len(columns))
        if self.sums_to_zero:
            hessian -= np.equal.outer(columns, columns) / len(chosen)
        return hessian * (self.penalty.l2 * (columns > 0))

    def gradient(self, theta: Array) -> Array:
        """The same as that of `at`, and much quicker on many local rows."""
        x, loss = self.rows.given, self.loss
        is_contiguous = isinstance(x, np.ndarray) and x.flags.forc
        if isinstance(loss, FamilyLoss) and is_contiguous and not JIT_BUDGET.covers(x.size):
            gradient = self._compiled_gradient(loss, theta)
        else:
            (gradient,) = self.total(lambda block: [block.gradient(loss, theta)])
        return gradient + self.ridge_times(theta)

    def _compiled_gradient(self, loss: FamilyLoss, theta: Array) -> Array:
        from fitline.core.solvers.newton.kernels import BLOCK, dense_gradient

        rows = self.rows
        data = rows.given, rows.targets[:, 0], rows.weights, self.shift

        def over(blocks: slice) -> Array:
            span = slice(blocks.start * BLOCK, blocks.stop * BLOCK)
            return dense_gradient(loss.family.name, *data, theta[0], span)

        count = len(rows) // BLOCK - 1  # the kernel reads a little past its last row
        rest = Block.of(rows[count * BLOCK :], self.shift).gradient(loss, theta)
        return reduce(add, map_spans(over, count, _BLOCK_CELLS // (BLOCK * rows.width)), rest)

    def linearised(self, theta: Array) -> ImplicitHessian:
        """For local rows only."""
        parts: Sequence[Block | slice] = self._kept_blocks or _spans(self.rows, 1)

        def opened(part: Block | slice) -> Block:
            return part if isinstance(part, Block) else Block.of(self.rows[part], self.shift)

        def prepared(part: Block | slice) -> tuple[Curvature, Array]:
            block = opened(part)
            curvature = block.derivatives(self.loss, block.times(theta))[1]
            return curvature, block.hessian_edges(curvature)

        curvatures, edges = [], np.zeros((2, *theta.shape))
        for curvature, own in ordered_map(prepared, parts):
            curvatures.append(curvature)
            edges += own
        diagonal, with_intercepts = edges
        diagonal[:, 1:] += self.penalty.l2

        def times(vector: Array) -> Array:
            def product(place: int) -> Array:
                return opened(parts[place]).hessian_times(curvatures[place], vector)

            return reduce(add, ordered_map(product, range(len(parts))), self.ridge_times(vector))

        return ImplicitHessian(diagonal, with_intercepts, times)

    def moves_a_row(self, step: Array, distance: float) -> bool:
        """Whether the step changes a predictor of some row that counts by more than this."""

        def count(block: Block) -> list[Any]:
            return [np.count_nonzero(block.weighted(np.abs(block.times(step)) > distance))]

        return bool(self.total(count)[0])

    def total(self, work: Callable[[Block], list[Any]]) -> list[Any]:
        """Add up, term by term, what the work gives for each block."""
        if self._kept_blocks:
            return _added(ordered_map(partial(_quietly, work), self._kept_blocks))
        return self.rows.total(partial(_over_blocks, work, self.shift, self.loss.predictors))

    @cached_property
    def _kept_blocks(self) -> list[Block]:
        """Sparse rows are slow to slice, and few rows are cheap to keep."""
        if not self.is_local or (self.rows.dense and self.rows.given.size > 20 * _BLOCK_CELLS):
            return []
        spans = _spans(self.rows, self.loss.predictors)
        return list(ordered_map(lambda span: Block.of(self.rows[span], self.shift), spans))


class _Terms(list[Any]):
    def __add__(self, other: Any) -> _Terms:
        return _Terms(map(add, self, other))


def _added(results: Iterable[list[Any]]) -> _Terms:
    return reduce(add, map(_Terms, results))


def _quietly(work: Callable[[Block], list[Any]], block: Block) -> list[Any]:
    with np.errstate(all="ignore"):  # each thread has its own state; callers look for overflow
        return work(block)


def _spans(rows: Rows, predictors: int) -> list[slice]:
    if rows.dense:
        size = max(_BLOCK_CELLS // (rows.width + 4 * predictors), _LEAST_ROWS)
        return list(slices(len(rows), size))
    count = min(thread_count(), 1 + rows.given.size // _BLOCK_CELLS)
    return list(slices(len(rows), -(-len(rows) // count)))


def _over_blocks(
    work: Callable[[Block], list[Any]], shift: Array, predictors: int, rows: Rows
) -> _Terms:
    spans = _spans(rows, predictors)

    def over(some: slice) -> _Terms:
        return _added(_quietly(work, Block.of(rows[span], shift)) for span in spans[some])

    return _added(map_spans(over, len(spans), 1))


def _expansion(loss: Loss, theta: Array, chosen: Array | None, block: Block) -> list[Any]:
    """The loss, its gradient and, if some parameters are chosen, its Hessian in those."""
    eta = block.times(theta)
    slopes, curvature = block.derivatives(loss, eta)
    terms = [float(block.weighted(loss.values(block.y, eta)).sum()), block.transpose_times(slopes)]
    return terms if chosen is None else [*terms, block.hessian(curvature, chosen)]
