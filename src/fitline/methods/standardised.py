"""The least-squares problem of a formula in standardised columns, for penalties and descent."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from fitline.core.arrays import Array, Sparse
from fitline.core.solvers.paths import (
    Fold,
    Problem,
    TallProblem,
    WideProblem,
    cross_validate,
    tall_folds,
    wide_folds,
)
from fitline.core.solvers.penalty import Penalty, alpha_grid
from fitline.core.solvers.quadratic import Quadratic
from fitline.core.solvers.ridge.tall import TallPath
from fitline.core.solvers.ridge.wide import WidePath
from fitline.core.solvers.solution import Solution
from fitline.core.summary.centred_rows import CentredRows
from fitline.core.summary.double_double import DoubleDouble
from fitline.core.summary.rows import Rows
from fitline.core.summary.summary import Summary, complements
from fitline.errors import DataError
from fitline.formula.basis_change import BasisChange
from fitline.formula.design import Design
from fitline.methods.least_squares import is_wide
from fitline.methods.state import Fit
from fitline.passes.dataset import Dataset
from fitline.passes.folds import fold_keys, fold_summaries
from fitline.passes.progress import progress
from fitline.passes.summaries import Summariser
from fitline.tables.block import Block

_FOLDS = 10
_TOLERANCE, _MOST_ROUNDS = 1e-11, 1000


class Summed:
    """A least-squares problem in the columns `x @ lift`, from its summary."""

    def __init__(self, fit: Fit, lift: Array, rows: Summariser | None, summary: Summary) -> None:
        self.design, self.lift, self.rows, self.summary = fit.design, lift, rows, summary
        self.fold_count = _FOLDS if summary.width <= 1000 else 3  # each holds columns^2 numbers
        self.loss = self._loss_of(summary)
        self.problem, self.variances = TallProblem(self.loss), self.loss.gram.diagonal()

    def _loss_of(self, summary: Summary) -> Quadratic:
        intercept = self.design.spec.intercept
        if self.design.centred:  # a plain power may be a small difference of large working columns
            return Quadratic.each_of(summary.recombined(self.lift), intercept)[0]
        return Quadratic.each_of(summary, intercept)[0].in_basis(self.lift)

    def height(self, shift: Array, slopes: Array) -> DoubleDouble:
        """The fitted value at the shift."""
        means, _ = self.summary.moments(centred=self.design.spec.intercept)
        return DoubleDouble.of(means[-1:]) + (shift - means[:-1]) @ slopes

    def ridge(self, alphas: Array) -> TallPath:
        return TallPath([self.loss], alphas, self.design.spec.intercept)

    def left_out_errors(self, alphas: Array) -> Array:
        assert self.rows is not None
        path, rows_of, lift = self.ridge(alphas), self.rows.rows_of, self.lift
        squares = self.rows.dataset.reduce(lambda b: path.left_out_squares(rows_of(b, False), lift))
        return squares[0] / self.loss.weight

    def folds(self) -> Iterator[tuple[int, Fold]]:
        assert self.rows is not None
        summary, folds_of = self.summary, partial(folds_in, self.design, self.fold_count)
        folds = fold_summaries(
            self.rows, summary.centring, summary.exact, folds_of, self.fold_count
        )
        numbers = _enough([number for number, fold in enumerate(folds) if fold.count])
        folds = [folds[number] for number in numbers]
        trains, tests = (map(self._loss_of, own) for own in (complements(folds), folds))
        return zip(numbers, tall_folds(zip(trains, tests, strict=True)), strict=True)


class Held:
    """The same from the rows, which are fewer than the columns."""

    fold_count = _FOLDS

    def __init__(self, fit: Fit, lift: Sparse, rows: Summariser) -> None:
        self.design, self.block = fit.design, Block.joined(list(rows.dataset.blocks()))
        own = rows.rows_of(self.block, False)
        self.raw, self.y, self.weights = own.matrix(), own.targets[:, 0], own.weights
        self.x = self.raw @ lift
        data = CentredRows(self.x, self.weights, self.design.spec.intercept, order="F")
        self.problem, self.variances = WideProblem(data, self.y), data.variances

    def height(self, shift: Array, slopes: Array) -> DoubleDouble:
        centre = self.problem.data.share @ (self.raw - shift) * self.design.spec.intercept
        return DoubleDouble.of(np.array([self.problem.y_mean])) - centre @ slopes

    def ridge(self, alphas: Array) -> WidePath:
        strengths = np.maximum(alphas, 1e-13 * self.problem.weight)
        return WidePath(self.problem.data, self.y[:, None], strengths)

    def left_out_errors(self, alphas: Array) -> Array:
        return self.ridge(alphas).left_out_residuals()[0] ** 2 @ self.problem.data.share

    def folds(self) -> Iterator[tuple[int, Fold]]:
        folds, intercept = folds_in(self.design, _FOLDS, self.block), self.design.spec.intercept
        numbers = _enough(np.unique(folds).tolist())
        splits = [(np.flatnonzero(folds != n), np.flatnonzero(folds == n)) for n in numbers]
        return zip(
            numbers, wide_folds(self.x, self.y, self.weights, intercept, splits), strict=True
        )


Squares = Summed | Held


def folds_in(design: Design, count: int, block: Block) -> Array:
    return fold_keys(design, block, design.spec.fields) % np.uint64(count)


def _enough(folds: list[int]) -> list[int]:
    if len(folds) < 2:
        raise DataError("There are too few different rows to cross-validate. Give alpha.")
    return folds


class Standardised:
    """The `columns` that vary. `lift` maps their standardised coefficients to working ones."""

    def __init__(self, fit: Fit, dataset: Dataset | None) -> None:
        design, width, penalised = fit.design, fit.summary.width, fit.options.shrinks
        self.fit, self.rows = fit, None if dataset is None else Summariser.of(dataset, design)
        self.wide = fit.options.solver != "gd" and is_wide(design, fit.tally.used, dataset)
        columns = design.selected if penalised else fit.solution.columns
        identity = sparse.eye_array(width, format="csc") if self.wide else np.eye(width)
        self.lift = identity[:, columns]
        if penalised and design.centred:  # it acts on the columns as they were written
            change = BasisChange(design, orthonormal=True)
            written = change.roughly(np.vstack((np.zeros(len(columns)), self.lift)))
            self.lift = self.lift @ np.linalg.inv(written[1 + columns])

        deviations = np.sqrt(np.abs(self._squares(self.rows, fit.summary).variances))
        varies = np.flatnonzero(deviations)
        self.columns, self.lift = columns[varies], self.lift[:, varies] * (1 / deviations[varies])
        self.plain = self._squares(self.rows, fit.summary)

    def _squares(self, rows: Summariser | None, summary: Summary | None) -> Squares:
        if rows is not None and self.wide:
            return Held(self.fit, self.lift, rows)
        if summary is None:
            assert rows is not None
            summary = rows.gram(self.fit.solution.shift, self.fit.summary.exact)
        return Summed(self.fit, self.lift, rows, summary)

    def working(self, rows: Summariser, current: Solution) -> Squares:
        """A penalty is on the coefficients and not on their step, so the targets get the slopes."""
        rows_of, slopes = rows.rows_of, current.coef.copy()
        slopes[0] = 0.0

        def with_slopes(block: Block, exact: bool) -> Rows:
            own = rows_of(block, exact)
            return own.with_targets(own.targets + current.apply(own, slopes), own.weights)

        return self._squares(replace(rows, rows_of=with_slopes), None)

    def solution(self, squares: Squares, coef: Array) -> Solution:
        slopes, solution = self.lift @ coef, self.fit.solution
        working = DoubleDouble.of(np.append(0.0, slopes)[:, None])
        working[0] = squares.height(solution.shift, slopes)
        return replace(solution, coef=working)

    def lowered(self, coef: Array) -> Array:
        """The standardised coefficients behind some columns of a solution's."""
        if self.fit.design.centred:
            return np.linalg.lstsq(self.lift, coef[1:])[0]
        return coef[1 + self.columns] / self.lift.sum(axis=0)[:, None]

    def penalty(self, squares: Squares, alpha: float) -> Penalty:
        """The loss is a mean under the user's weights, whatever the working ones add up to."""
        options, weight = self.fit.options, squares.problem.weight
        if options.penalty == "ridge":
            return Penalty(0.0, alpha / weight)
        share = 1.0 if options.penalty == "lasso" else options.l1_ratio or 0.5
        return Penalty.of(alpha * (self.plain.problem.weight / weight), share)

    def alphas(self, squares: Squares, count: int) -> Array:
        if self.fit.options.penalty == "ridge":
            return squares.problem.weight * np.geomspace(1e3, 1e-7, count)
        depth = 1e-4 if self.fit.tally.used > len(self.columns) else 1e-2
        share = float(self.penalty(squares, 1.0).l1)
        return alpha_grid(squares.problem.moment, share, count, depth)

    def path(self, squares: Squares, alphas: Array) -> tuple[Array, bool]:
        """Coefficients, columns x alphas, and whether the last are optimal."""
        if self.fit.options.penalty == "ridge":
            return squares.ridge(alphas).coefficients(), True
        penalties = [self.penalty(squares, alpha) for alpha in alphas]
        path = squares.problem.path(penalties, _TOLERANCE, _MOST_ROUNDS)
        return path.coef, bool(path.optimality[-1] <= _TOLERANCE)

    def held_out_errors(self, squares: Squares, alphas: Array) -> Array:
        """The mean squared error of each alpha: leave-one-out for ridge, and by folds otherwise."""
        if self.fit.options.penalty == "ridge":
            return squares.left_out_errors(alphas)
        penalties = [self.penalty(squares, alpha) for alpha in alphas]

        def path(problem: Problem) -> Array:
            return problem.path(penalties, _TOLERANCE, _MOST_ROUNDS).coef

        with progress("Cross-validation", "folds") as advance:
            errors, weights = cross_validate((fold for _, fold in squares.folds()), path, advance)
        return errors @ weights / weights.sum()
