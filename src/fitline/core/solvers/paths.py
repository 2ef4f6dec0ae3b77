"""Penalty paths and their cross-validation, by whichever solver suits the shape of the data."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from fitline.core.arrays import Array, Sparse
from fitline.core.runtime.threads import single_threaded_blas
from fitline.core.solvers.lasso.gram import Path, gram_path
from fitline.core.solvers.lasso.working_set import working_set_path
from fitline.core.solvers.penalty import Penalty
from fitline.core.solvers.quadratic import Quadratic
from fitline.core.summary.centred_rows import CentredRows


class TallProblem:
    """One target's mean squared error, from its summary."""

    def __init__(self, loss: Quadratic) -> None:
        self.loss, self.moment, self.weight = loss, loss.moment, loss.weight
        self.intercepts = loss.intercepts

    def path(
        self,
        penalties: Sequence[Penalty],
        tolerance: float,
        rounds: int,
        start: Array | None = None,
    ) -> Path:
        with single_threaded_blas():  # the matrices are too small to share out
            return gram_path(self.loss, penalties, tolerance, rounds, start)

    def duality_gap(self, penalty: Penalty, coef: Array) -> float:
        negative_gradient = self.moment - self.loss.gram @ coef
        mse = self.loss.square - (self.moment + negative_gradient) @ coef
        return penalty.duality_gap(coef, negative_gradient, mse)

    def eigenvalues(self, columns: Array) -> Array:
        return np.maximum(np.linalg.eigvalsh(self.loss.gram[np.ix_(columns, columns)]), 0.0)


class WideProblem:
    """The same from the rows, with no columns x columns matrix."""

    def __init__(self, data: CentredRows, y: Array) -> None:
        centred, (self.y_mean,) = data.centred_targets(y[:, None])
        self.data, self.target, self.weight = data, centred[:, 0], data.weight
        self.moment = data.transpose_times(self.target)

    def intercepts(self, coef: Array) -> Array:
        return self.y_mean - self.data.x_mean @ coef

    def path(
        self,
        penalties: Sequence[Penalty],
        tolerance: float,
        rounds: int,
        start: Array | None = None,
    ) -> Path:
        return working_set_path(self.data, self.target, penalties, tolerance, rounds, start)

    def duality_gap(self, penalty: Penalty, coef: Array) -> float:
        residuals = self.target - self.data.times(coef)
        negative_gradient = self.data.transpose_times(residuals)
        return penalty.duality_gap(coef, negative_gradient, residuals @ residuals)

    def eigenvalues(self, columns: Array) -> Array:
        return np.linalg.svd(self.data.matrix[:, columns], compute_uv=False) ** 2


Problem = TallProblem | WideProblem
# What to train on; the mean squared error, on the rows held out, of each column of coefficients;
# and the weight of those rows.
Fold = tuple[Problem, Callable[[Array], Array], float]


def tall_folds(losses: Iterable[tuple[Quadratic, Quadratic]]) -> Iterator[Fold]:
    for train, test in losses:
        yield TallProblem(train), partial(test.mean_squared_errors, trained=train), test.weight


def wide_folds(
    x: Array | Sparse,
    y: Array,
    weights: Array | None,
    intercept: bool,
    splits: Iterable[tuple[Array, Array]],
) -> Iterator[Fold]:
    shares = np.ones(len(y)) if weights is None else weights

    def errors(problem: WideProblem, test: Array, coef: Array) -> Array:
        residuals = x[test] @ coef + problem.intercepts(coef) - y[test, None]
        return np.average(residuals**2, axis=0, weights=shares[test])

    for train, test in splits:
        problem = WideProblem(CentredRows(x[train], shares[train], intercept, order="F"), y[train])
        yield problem, partial(errors, problem, test), shares[test].sum()


def cross_validate(
    folds: Iterable[Fold], path: Callable[[Problem], Array], tick: Callable[[int], None]
) -> tuple[Array, Array]:
    """The held-out error of each step of the `path` in each fold, and the folds' weights."""
    errors, weights = [], []
    for problem, held_out_errors, weight in folds:
        errors.append(held_out_errors(path(problem)))
        weights.append(weight)
        tick(1)
    return np.column_stack(errors), np.array(weights)
