"""Logistic regression with a ridge penalty, on rows in memory or block by block."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fitline.core.arrays import Array
from fitline.core.families import Binomial
from fitline.core.solvers.newton.losses import FamilyLoss, Loss, MultinomialLoss
from fitline.core.solvers.newton.minimise import Outcome
from fitline.core.solvers.newton.problem import Problem, Start
from fitline.core.solvers.penalty import Penalty
from fitline.core.summary.limits import LARGEST_VALUE, OutOfRange
from fitline.core.summary.rows import Rows
from fitline.errors import quoted
from fitline.model.classification.examples import Examples
from fitline.model.classification.learners import LinearRule
from fitline.passes.dataset import Dataset
from fitline.tables.block import Block

# Each is 1 / C in scikit-learn's terms: the precision of a prior, so it suits any number of rows.
PENALTIES = (1e4, 1e3, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01)
_HELD_CELLS = 10_000_000
_MOST_DENSE_LEVELS = 150
_MOST_HESSIAN_PARAMETERS = 200
_ABSENT = -1e3  # the score of a class with no rows


def logistic(examples: Examples, penalties: Sequence[float]) -> Iterator[LinearRule]:
    """A rule for each penalty, each starting from the one before."""
    encoding = examples.encoding
    sizes = examples.total(lambda b: np.bincount(encoding.codes(b), None, len(encoding.classes)))
    present = np.flatnonzero(sizes)
    blank = np.zeros((1 + encoding.width, len(sizes)))
    blank[0, sizes == 0] = _ABSENT
    if len(present) < 2:
        yield from (LinearRule(blank, None, penalty) for penalty in penalties)
        return
    if sizes.sum() * encoding.width <= _HELD_CELLS:
        examples = examples.held()
    centre, scale = _scaling(examples)

    def rows_of(block: Block) -> Rows:
        targets = np.searchsorted(present, encoding.codes(block)).astype(float)
        return Rows.of(_scaled(encoding.rows(block), centre, scale), targets)

    rows: Any
    if isinstance(examples.rows, Block):
        rows = rows_of(examples.rows)
    else:
        rows = _StreamedRows(examples.rows, rows_of, int(sizes.sum()), encoding.width)
    binary = len(present) == 2
    loss: Loss = FamilyLoss(Binomial()) if binary else MultinomialLoss(len(present))
    problem, start = (Problem if binary else _ManyClasses)(rows, loss, True), None
    # Penalties are only compared, which a last step of a third of a standard error cannot upset.
    tolerance = 0.3 if len(penalties) > 1 else 1e-6
    for penalty in penalties:
        fit = problem.solve(Penalty(l2=penalty), tolerance, 100, start)
        start, coef, scores = Start(fit.coef, fit.intercepts), fit.coef * scale, blank.copy()
        scores[:, present[-len(coef) :]] = np.vstack((fit.intercepts - coef @ centre, coef.T))
        yield LinearRule(scores, None, penalty, fit.outcome is Outcome.CONVERGED)


class _ManyClasses(Problem):
    """A Hessian costs the square of the classes. Conjugate gradients do without one."""

    def _holds_hessian(self, parameters: int, is_lasso: bool) -> bool:
        is_worth_it = parameters <= _MOST_HESSIAN_PARAMETERS or not self.is_local
        return is_worth_it and super()._holds_hessian(parameters, is_lasso)


def _scaling(examples: Examples) -> tuple[Array, Array]:
    """Numbers are standardised. Levels and marks of gaps stay 0 or 1, so rare ones shrink most.

    A level's product with a number is scaled by its size in the rows that have the level.
    """
    encoding = examples.encoding
    # Squares about a value of the column itself lose nothing to its offset.
    first = examples.dataset.on_sample(lambda block: encoding.rows(block.take(slice(1))))
    dense = first.dense_width
    origin = first.matrix()[0, :dense]

    def sums(block: Block) -> Array:
        rows, totals = encoding.rows(block), np.zeros((3, encoding.width))
        x = rows.shifted(origin)[1:]
        with np.errstate(over="ignore"):
            totals[0, :dense], totals[1:, :dense] = block.size, (x.sum(axis=1), np.vecdot(x, x))
            if (thin := rows.sparse) is not None:
                totals[0, dense:] = np.bincount(thin.indices, None, thin.shape[1])
                totals[2, dense:] = np.bincount(thin.indices, thin.data**2, thin.shape[1])
        return totals

    counts, totals, squares = examples.total(sums)
    if len(vast := np.flatnonzero(~(squares < LARGEST_VALUE**2))):
        raise OutOfRange(int(vast[0])).about(quoted(encoding.names[vast[0]]))
    centre = totals / np.maximum(counts, 1)
    spreads = np.sqrt(np.maximum(squares / np.maximum(counts, 1) - centre**2, 0.0))
    centre[:dense] += origin
    spreads[: len(encoding.marked)] = 1.0
    return centre, np.divide(1.0, spreads, out=np.zeros(len(spreads)), where=spreads > 0)


def _scaled(rows: Rows, centre: Array, scale: Array) -> Any:
    dense = rows.dense_width
    if rows.sparse is None or rows.sparse.shape[1] <= _MOST_DENSE_LEVELS:
        return (rows.matrix() - centre) * scale
    numbers = sparse.csr_array(rows.shifted(centre)[1:].T * scale[:dense])
    return sparse.hstack((numbers, rows.sparse @ sparse.diags_array(scale[dense:])), format="csr")


@dataclass(frozen=True)
class _StreamedRows:
    """What `Problem` asks of rows that it cannot hold."""

    dataset: Dataset
    rows_of: Callable[[Block], Rows]
    count: int
    width: int
    sparse = None

    def __len__(self) -> int:
        return self.count

    def on_some(self, work: Callable[[Rows], Any]) -> Any:
        """It is asked only for a shift, and these rows are centred already."""
        return work(Rows.of(np.zeros((1, self.width)), np.zeros(1)))

    def total(self, work: Callable[[Rows], Any]) -> Any:
        rows_of = self.rows_of
        return self.dataset.reduce(lambda block: work(rows_of(block)))
