"""Penalties and gradient descent for a formula. Both work from the summary."""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import add

import numpy as np

from fitline.core.arrays import Array
from fitline.core.solvers.descent.plan import Plan, descend_summary
from fitline.core.solvers.lasso.gram import gram_path
from fitline.core.solvers.penalty import Penalty, alpha_grid
from fitline.core.solvers.quadratic import Quadratic
from fitline.core.solvers.ridge.tall import TallPath
from fitline.core.summary.double_double import DoubleDouble
from fitline.core.summary.summarise import summarise
from fitline.core.summary.summary import Summary, complements
from fitline.errors import DataError
from fitline.formula.basis_change import BasisChange
from fitline.formula.matrix import design_rows
from fitline.methods.least_squares import summariser_for
from fitline.methods.state import Fit
from fitline.passes.dataset import Dataset
from fitline.passes.folds import fold_keys
from fitline.passes.progress import progress
from fitline.stats.fit_stats import FitStats, fit_stats, least_squares_columns, ratio
from fitline.tables.block import Block

_FOLDS, _ALPHAS = 10, 100
_TOLERANCE, _MOST_ROUNDS = 1e-11, 1000


@dataclass(frozen=True)
class _Standardised:
    """The loss in the coefficients of the standardised columns.

    `lift` maps them to working ones.
    """

    fit: Fit
    columns: Array
    lift: Array

    @staticmethod
    def of(fit: Fit) -> "_Standardised":
        design, width = fit.design, fit.summary.width
        columns = design.selected if fit.options.penalty else fit.solution.columns
        lift = np.eye(width)[:, columns]
        if fit.options.penalty and design.centred:  # it acts on the columns as they were written
            change = BasisChange(design, orthonormal=True)
            written = change.roughly(np.vstack((np.zeros(len(columns)), lift)))
            lift = lift @ np.linalg.inv(written[1 + columns])
        deviations = np.sqrt(np.abs(_Standardised(fit, columns, lift).loss.gram.diagonal()))
        varies = deviations > 0
        return _Standardised(fit, columns[varies], lift[:, varies] / deviations[varies])

    def loss_of(self, summary: Summary) -> Quadratic:
        design = self.fit.design
        if design.centred:  # a plain power may be a small difference of large working columns
            return Quadratic.each_of(summary.recombined(self.lift), design.spec.intercept)[0]
        return Quadratic.each_of(summary, design.spec.intercept)[0].in_basis(self.lift)

    @cached_property
    def loss(self) -> Quadratic:
        return self.loss_of(self.fit.summary)

    def penalty(self, alpha: float) -> Penalty:
        options = self.fit.options
        if options.penalty == "ridge":
            return Penalty(0.0, alpha / self.loss.weight)
        return Penalty.of(alpha, 1.0 if options.penalty == "lasso" else options.l1_ratio or 0.5)

    def alphas(self) -> Array:
        if self.fit.options.penalty == "ridge":
            return self.loss.weight * np.geomspace(1e3, 1e-7, _ALPHAS)
        depth = 1e-4 if self.fit.tally.used > len(self.columns) else 1e-2
        return alpha_grid(self.loss.moment, float(self.penalty(1.0).l1), _ALPHAS, depth)

    def path(self, loss: Quadratic, alphas: Array) -> tuple[Array, bool]:
        """Coefficients, columns x alphas, and whether all of them are optimal."""
        if self.fit.options.penalty == "ridge":
            return TallPath([loss], alphas, self.fit.design.spec.intercept).coefficients(), True

        path = gram_path(loss, [self.penalty(alpha) for alpha in alphas], _TOLERANCE, _MOST_ROUNDS)
        return path.coef, bool(path.optimality[-1] <= _TOLERANCE)


def fit_by_descent(fit: Fit) -> Fit:
    """The least-squares coefficients, found by gradient descent."""
    problem = _Standardised.of(fit)
    coef, fit = _descended(problem, Penalty(), fit)
    solution = replace(fit.solution, coef=_working_coefficients(problem, coef))
    if fit.is_perfect:  # descent's own small error would pass for scatter
        return replace(fit, solution=solution)
    # Descent stops near the minimum, and the statistics are those of where it stopped.
    summary, rss = fit.summary, fit.summary.rss_of(solution.centring())
    explained = problem.loss.square * problem.loss.weight - rss[0]
    columns = least_squares_columns(
        summary.count,
        solution.rank,
        fit.design.spec.intercept,
        rss[0],
        explained,
        summary.log_weight,
    )
    return replace(fit, solution=replace(solution, rss=rss), stats=fit_stats(columns))


def _descended(problem: _Standardised, penalty: Penalty, fit: Fit) -> tuple[Array, Fit]:
    with progress("Descending", "epochs") as advance:
        descent, scaling = descend_summary(
            problem.loss, Plan(fit.design.spec.intercept, penalty, tick=advance)
        )
    if not descent.converged:
        fit = fit.with_note(
            f"Gradient descent stopped short of the minimum after {len(descent.losses):,} epochs. "
            "Use solver='exact'."
        )
    details = {**fit.details, "losses": np.array(descent.losses)}
    return scaling.coefficients(descent.theta)[1], replace(fit, details=details)


def _working_coefficients(problem: _Standardised, coef: Array) -> DoubleDouble:
    fit = problem.fit
    slopes = problem.lift @ coef
    (means, _) = fit.summary.moments(centred=fit.design.spec.intercept)
    result = DoubleDouble.of(np.append(0.0, slopes)[:, None])
    result[0] = DoubleDouble.of(means[-1:]) + (fit.solution.shift - means[:-1]) @ slopes
    return result


def fit_penalised(fit: Fit, dataset: Dataset | None, alpha: float | None) -> Fit:
    """`alpha` is cross-validated on the dataset if it is None."""
    problem = _Standardised.of(fit)
    if not len(problem.columns):
        raise DataError("A penalty needs a predictor that varies.")
    alphas = problem.alphas()
    details: dict[str, Array | float | str] = {
        "alphas": alphas,
        "path": problem.path(problem.loss, alphas)[0],
        "path_columns": problem.columns,
    }
    if alpha is None:
        assert dataset is not None
        details["cv_errors"] = errors = _cross_validated(problem, dataset, alphas)
        alpha = float(alphas[np.nan_to_num(errors, nan=np.inf).argmin()])
    fit = replace(fit, details=details | {"alpha": alpha})
    penalty = problem.penalty(alpha)
    if fit.options.solver == "gd":
        coef, fit = _descended(problem, penalty, fit)
    else:
        coefs, optimal = problem.path(problem.loss, np.array([alpha]))
        coef = coefs[:, 0]
        if not optimal:
            fit = fit.with_note("The penalised fit stopped short of its minimum.")
    kept = np.append(np.zeros(int(fit.design.spec.intercept), int), 1 + problem.columns)
    solution = replace(
        fit.solution,
        coef=_working_coefficients(problem, coef),
        inverse_cholesky=DoubleDouble.zeros(len(fit.solution.inverse_cholesky), 0),
        kept=kept,
    )
    solution = replace(solution, rss=fit.summary.rss_of(solution.centring()))
    stats = _penalised_stats(problem, coef, penalty, float(solution.rss[0]))

    zeroed = {} if fit.design.limits else {"zeroed": 1 + problem.columns[coef == 0]}
    return replace(
        fit, solution=solution, stats=stats, df=np.nan, details={**fit.details, **zeroed}
    )


def _penalised_stats(problem: _Standardised, coef: Array, penalty: Penalty, rss: float) -> FitStats:
    loss, n, intercept = problem.loss, problem.fit.summary.count, problem.fit.design.spec.intercept
    support = np.flatnonzero(coef)
    values = np.maximum(np.linalg.eigvalsh(loss.gram[np.ix_(support, support)]), 0.0)
    df_resid = n - intercept - float((values / (values + penalty.l2 + 1e-12)).sum())  # effective
    unexplained = ratio(rss, loss.square * loss.weight)
    divisor = df_resid if df_resid > 0.5 else np.nan
    sigma, adjusted = (rss / divisor) ** 0.5, 1 - unexplained * (n - intercept) / divisor
    return FitStats(
        round(n), len(support) + intercept, df_resid, sigma, rss, 1 - unexplained, adjusted
    )


def _cross_validated(problem: _Standardised, dataset: Dataset, alphas: Array) -> Array:
    """The mean squared error of each alpha: leave-one-out for ridge, and from folds otherwise."""
    fit, lift = problem.fit, problem.lift
    design, centring, exact = fit.design, fit.summary.centring, fit.summary.exact
    dataset = summariser_for(dataset, design).dataset
    if fit.options.penalty == "ridge":
        path = TallPath([problem.loss], alphas, design.spec.intercept)
        return (
            dataset.reduce(lambda block: path.left_out_squares(design_rows(design, block), lift))[0]
            / problem.loss.weight
        )
    count = _FOLDS if fit.summary.width <= 1000 else 3  # each fold holds columns^2 numbers

    def by_fold(block: Block) -> list[Summary]:
        rows = design_rows(design, block, exact=exact)
        folds = fold_keys(design, block, design.spec.fields) % np.uint64(count)
        return [
            summarise(rows[np.flatnonzero(folds == fold)], centring, exact=exact)
            for fold in range(count)
        ]

    folds = [
        fold for fold in dataset.reduce(by_fold, lambda a, b: list(map(add, a, b))) if fold.count
    ]
    if len(folds) < 2:
        raise DataError("There are too few different rows to cross-validate. Give alpha.")
    total = np.zeros(len(alphas))
    for train, test in zip(
        map(problem.loss_of, complements(folds)), map(problem.loss_of, folds), strict=True
    ):
        total += test.weight * test.mean_squared_errors(problem.path(train, alphas)[0], train)
    return total / problem.loss.weight
