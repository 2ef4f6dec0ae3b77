"""Penalties and gradient descent for a formula. Both act on standardised columns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fitline.core.arrays import Array, Sparse
from fitline.core.solvers.descent.plan import Plan, descend_summary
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
from fitline.errors import DataError, counted
from fitline.formula.basis_change import BasisChange
from fitline.formula.design import Design
from fitline.methods.method import Method
from fitline.methods.reweighting import reweighted
from fitline.methods.state import Fit
from fitline.passes.dataset import Dataset
from fitline.passes.folds import fold_keys, fold_summaries
from fitline.passes.progress import progress
from fitline.passes.summaries import Summariser
from fitline.stats.fit_stats import FitStats, fit_stats, least_squares_columns, ratio
from fitline.tables.block import Block

_FOLDS, _ALPHAS = 10, 100
_TOLERANCE, _MOST_ROUNDS = 1e-11, 1000
_MOST_CHOICES = 6  # of alpha, for an objective whose weights depend on it


@dataclass(frozen=True)
class PenaltyPath(Method):
    """`path` is columns x `alphas`, for the working `columns`. `zeroed` are solution rows."""

    alpha: float
    alphas: Array
    path: Array
    columns: Array
    zeroed: Array
    cv_errors: Array | None

    def words(self, fit: Fit) -> str:
        chosen = ", chosen by cross-validation" if fit.options.alpha is None else ""
        return f"{fit.options.penalty} on standardised columns, alpha {self.alpha:.4g}{chosen}"

    def handled(self) -> dict[str, str]:
        return {"collinearity": " The penalty steadies the estimates."}

    def details(self) -> dict[str, Any]:
        held_out = {} if self.cv_errors is None else {"cv_errors": self.cv_errors}
        return {"alphas": self.alphas, "path": self.path, **held_out, "alpha": self.alpha}

    def record(self) -> dict[str, Any]:
        return self.details() | {"path_columns": self.columns, "zeroed": self.zeroed}

    @staticmethod
    def restored(record: Mapping[str, Any]) -> PenaltyPath:
        alpha, alphas, path, columns = (
            record[k] for k in ("alpha", "alphas", "path", "path_columns")
        )
        zeroed = record.get("zeroed", columns[:0])
        return PenaltyPath(alpha, alphas, path, columns, zeroed, record.get("cv_errors"))


@dataclass(frozen=True)
class DescentLog(Method):
    losses: Array

    def words(self, fit: Fit) -> str:
        return f"by gradient descent in {counted(len(self.losses), 'epoch')}"

    def details(self) -> dict[str, Any]:
        return {"losses": self.losses}


def is_wide(design: Design, count: int, dataset: Dataset | None) -> bool:
    """Whether a penalty is better solved from the rows than from their summary."""
    at_hand = dataset is not None and not dataset.is_remote
    return at_hand and len(design.selected) > max(count, 50) and not design.searched


class _Summed:
    """A least-squares problem in the columns `x @ lift`, from its summary."""

    def __init__(self, fit: Fit, lift: Array, rows: Summariser | None, summary: Summary) -> None:
        self.design, self.lift, self.rows, self.summary = fit.design, lift, rows, summary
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

    def folds(self) -> Iterator[Fold]:
        assert self.rows is not None
        design, summary = self.design, self.summary
        count = _FOLDS if summary.width <= 1000 else 3  # each fold holds columns^2 numbers
        folds = fold_summaries(
            self.rows, summary.centring, summary.exact, lambda b: _folds(design, b, count), count
        )
        folds = [fold for fold in folds if fold.count]
        _require_folds(len(folds))
        trains, tests = (map(self._loss_of, own) for own in (complements(folds), folds))
        return tall_folds(zip(trains, tests, strict=True))


class _Held:
    """The same from the rows, which are fewer than the columns."""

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

    def folds(self) -> Iterator[Fold]:
        folds = _folds(self.design, self.block, _FOLDS)
        splits = [
            (np.flatnonzero(folds != f), np.flatnonzero(folds == f)) for f in np.unique(folds)
        ]
        _require_folds(len(splits))
        return wide_folds(self.x, self.y, self.weights, self.design.spec.intercept, splits)


def _folds(design: Design, block: Block, count: int) -> Array:
    return fold_keys(design, block, design.spec.fields) % np.uint64(count)


def _require_folds(count: int) -> None:
    if count < 2:
        raise DataError("There are too few different rows to cross-validate. Give alpha.")


class _Standardised:
    """The `columns` that vary. `lift` maps their standardised coefficients to working ones."""

    def __init__(self, fit: Fit, dataset: Dataset | None) -> None:
        design, width, penalised = fit.design, fit.summary.width, bool(fit.options.penalty)
        self.fit, self.rows = fit, None if dataset is None else Summariser.of(dataset, design)
        self.wide = fit.options.solver != "gd" and is_wide(design, fit.tally.used, dataset)
        columns = design.selected if penalised else fit.solution.columns
        self.lift = (sparse.eye_array(width, format="csc") if self.wide else np.eye(width))[
            :, columns
        ]
        if penalised and design.centred:  # it acts on the columns as they were written
            change = BasisChange(design, orthonormal=True)
            written = change.roughly(np.vstack((np.zeros(len(columns)), self.lift)))
            self.lift = self.lift @ np.linalg.inv(written[1 + columns])

        deviations = np.sqrt(np.abs(self._squares(self.rows, fit.summary).variances))
        varies = np.flatnonzero(deviations)
        self.columns, self.lift = columns[varies], self.lift[:, varies] * (1 / deviations[varies])
        self.plain = self._squares(self.rows, fit.summary)

    def _squares(self, rows: Summariser | None, summary: Summary | None) -> _Summed | _Held:
        if rows is not None and self.wide:
            return _Held(self.fit, self.lift, rows)
        if summary is None:
            assert rows is not None
            summary = rows.gram(self.fit.solution.shift, self.fit.summary.exact)
        return _Summed(self.fit, self.lift, rows, summary)

    def working(self, rows: Summariser, current: Solution) -> _Summed | _Held:
        """A penalty is on the coefficients and not on their step, so the targets get the slopes."""
        rows_of, slopes = rows.rows_of, current.coef.copy()
        slopes[0] = 0.0

        def with_slopes(block: Block, exact: bool) -> Rows:
            own = rows_of(block, exact)
            return own.with_targets(own.targets + current.apply(own, slopes), own.weights)

        return self._squares(replace(rows, rows_of=with_slopes), None)

    def solution(self, squares: _Summed | _Held, coef: Array) -> Solution:
        slopes, solution = self.lift @ coef, self.fit.solution
        working = DoubleDouble.of(np.append(0.0, slopes)[:, None])
        working[0] = squares.height(solution.shift, slopes)
        return replace(solution, coef=working)

    def penalty(self, squares: _Summed | _Held, alpha: float) -> Penalty:
        """The loss is a mean under the user's weights, whatever the working ones add up to."""
        options, weight = self.fit.options, squares.problem.weight
        if options.penalty == "ridge":
            return Penalty(0.0, alpha / weight)
        share = 1.0 if options.penalty == "lasso" else options.l1_ratio or 0.5
        return Penalty.of(alpha * (self.plain.problem.weight / weight), share)

    def alphas(self, squares: _Summed | _Held) -> Array:
        if self.fit.options.penalty == "ridge":
            return squares.problem.weight * np.geomspace(1e3, 1e-7, _ALPHAS)
        depth = 1e-4 if self.fit.tally.used > len(self.columns) else 1e-2
        share = float(self.penalty(squares, 1.0).l1)
        return alpha_grid(squares.problem.moment, share, _ALPHAS, depth)

    def path(self, squares: _Summed | _Held, alphas: Array) -> tuple[Array, bool]:
        """Coefficients, columns x alphas, and whether the last are optimal."""
        if self.fit.options.penalty == "ridge":
            return squares.ridge(alphas).coefficients(), True
        penalties = [self.penalty(squares, alpha) for alpha in alphas]
        path = squares.problem.path(penalties, _TOLERANCE, _MOST_ROUNDS)
        return path.coef, bool(path.optimality[-1] <= _TOLERANCE)

    def held_out_errors(self, squares: _Summed | _Held, alphas: Array) -> Array:
        """The mean squared error of each alpha: leave-one-out for ridge, and by folds otherwise."""
        if self.fit.options.penalty == "ridge":
            return squares.left_out_errors(alphas)
        penalties = [self.penalty(squares, alpha) for alpha in alphas]

        def path(problem: Problem) -> Array:
            return problem.path(penalties, _TOLERANCE, _MOST_ROUNDS).coef

        with progress("Cross-validation", "folds") as advance:
            errors, weights = cross_validate(squares.folds(), path, advance)
        return errors @ weights / weights.sum()


class _PenalisedStep:
    """A `reweighting.Step` that remembers its last problem and the answer to it."""

    def __init__(self, columns: _Standardised, alpha: float, squares: _Summed | _Held) -> None:
        self.columns, self.alpha = columns, alpha
        self._solve(squares)

    def _solve(self, squares: _Summed | _Held) -> None:
        coef, self.optimal = self.columns.path(squares, np.array([self.alpha]))
        self.squares, self.coef = squares, coef[:, 0]

    def __call__(self, working: Summariser, current: Solution) -> tuple[Solution, float]:
        before = self.coef
        self._solve(self.columns.working(working, current))
        solution = self.columns.solution(self.squares, self.coef)
        rise = solution.coef.hi[0, 0]
        solution.coef[0] = solution.coef[0] + current.coef[0]
        mean_weight = self.squares.problem.weight / self.columns.fit.tally.used
        return solution, mean_weight * (rise**2 + float(np.square(self.coef - before).sum()))


def fit_penalised(fit: Fit, dataset: Dataset | None, alpha: float | None) -> tuple[Fit, bool]:
    """The fit, and whether its objective converged. `alpha` is cross-validated if it is None.

    An objective that iterates is cross-validated on its working rows, which stand for it to second
    order. Those depend on alpha, so the two are found in turn.
    """
    columns = _Standardised(fit, dataset)
    if not len(columns.columns):
        raise DataError("A penalty needs a predictor that varies.")

    squares, errors, chosen, converged = columns.plain, None, alpha, True
    for turn in range(_MOST_CHOICES):
        alphas, earlier = columns.alphas(squares), chosen
        if alpha is None:
            errors = columns.held_out_errors(squares, alphas)
            chosen = float(alphas[np.nan_to_num(errors, nan=np.inf).argmin()])
        assert chosen is not None
        step = _PenalisedStep(columns, chosen, squares)
        if not turn:
            fit = replace(fit, solution=columns.solution(squares, step.coef))
        if not fit.objective.iterates:
            break
        assert dataset is not None
        fit, converged = reweighted(fit, fit.regression(dataset), step)
        squares = step.squares
        if alpha is not None or (earlier is not None and abs(np.log(chosen / earlier)) < 0.1):
            break

    coef, penalty = step.coef, columns.penalty(squares, step.alpha)
    if fit.options.solver == "gd":
        coef, fit = _descended(fit, columns, penalty)
    elif not step.optimal:
        fit = fit.with_note("The penalised fit stopped short of its minimum.")
    zeroed = 1 + columns.columns[(coef == 0) & (not fit.design.searched)]
    path = columns.path(squares, alphas)[0]
    fit = replace(
        fit, penalty=PenaltyPath(step.alpha, alphas, path, columns.columns, zeroed, errors)
    )
    return _with_statistics(fit, columns, squares.problem, coef, penalty), converged


def _with_statistics(
    fit: Fit, columns: _Standardised, problem: Problem, coef: Array, penalty: Penalty
) -> Fit:
    n, intercept, support = fit.summary.count, fit.design.spec.intercept, np.flatnonzero(coef)
    if columns.rows is not None and columns.wide:
        rss = fit.regression(columns.rows.dataset).squared_residuals()
    else:
        rss = float(fit.summary.rss_of(fit.solution.centring())[0])
    solution = replace(
        fit.solution,
        inverse_cholesky=DoubleDouble.zeros(len(fit.solution.coef), 0),
        kept=np.append(np.zeros(int(intercept), int), 1 + columns.columns),
        rss=np.array([rss]),
    )

    values = problem.eigenvalues(support)
    df_resid = n - intercept - float((values / (values + penalty.l2 + 1e-12)).sum())  # effective
    unexplained = ratio(rss, _total_squares(fit))
    divisor = df_resid if df_resid > 0.5 else np.nan
    sigma, adjusted = (rss / divisor) ** 0.5, 1 - unexplained * (n - intercept) / divisor
    rank = len(support) + intercept
    stats = FitStats(round(n), rank, df_resid, sigma, rss, 1 - unexplained, adjusted)
    return replace(fit, solution=solution, stats=stats, df=np.nan)


def _total_squares(fit: Fit) -> float:
    (loss,) = Quadratic.each_of(fit.summary.of_targets(), fit.design.spec.intercept)
    return loss.square * loss.weight


def fit_by_descent(fit: Fit) -> Fit:
    """The least-squares coefficients, found by gradient descent."""
    _, fit = _descended(fit, _Standardised(fit, None), Penalty())
    if fit.is_perfect:  # descent's own small error would pass for scatter
        return fit

    # Descent stops near the minimum, and the statistics are those of where it stopped.
    summary, solution, intercept = fit.summary, fit.solution, fit.design.spec.intercept
    rss = summary.rss_of(solution.centring())
    explained = _total_squares(fit) - rss[0]
    columns = least_squares_columns(
        summary.count, solution.rank, intercept, rss[0], explained, summary.log_weight
    )
    return replace(fit, solution=replace(solution, rss=rss), stats=fit_stats(columns))


def _descended(fit: Fit, columns: _Standardised, penalty: Penalty) -> tuple[Array, Fit]:
    assert isinstance(columns.plain, _Summed)
    with progress("Descending", "epochs") as advance:
        plan = Plan(fit.design.spec.intercept, penalty, tick=advance)
        descent, scaling = descend_summary(columns.plain.loss, plan)
    if not descent.converged:
        fit = fit.with_note(
            f"Gradient descent stopped short of the minimum after {len(descent.losses):,} epochs. "
            "Use solver='exact'."
        )
    coef = scaling.coefficients(descent.theta)[1]
    solution = columns.solution(columns.plain, coef)
    return coef, replace(fit, solution=solution, descent=DescentLog(np.array(descent.losses)))
