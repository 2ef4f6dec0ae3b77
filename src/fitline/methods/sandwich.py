"""Standard errors that do not assume equal or independent errors.

The covariance is R inv(H) M inv(H) R', for the fit's inverse Cholesky factor R. In its orthonormal
basis, the meat M is the covariance of the scores q e, each row of the basis times its residual, and
H is the objective's Hessian (Huber, 1967; White, 1980; Liang and Zeger, 1986).
"""

from dataclasses import replace

import numpy as np

from fitline.core.arrays import EPSILON, Array, power_of_two_above, row_norms
from fitline.core.summary.double_double import DoubleDouble
from fitline.errors import DataError
from fitline.methods.covariances import Sandwich
from fitline.methods.least_squares import goal_for
from fitline.methods.state import Fit
from fitline.passes.regression import Regression
from fitline.passes.summaries import Summariser
from fitline.stats.distributions import f_upper
from fitline.stats.inference import symmetric_root, wald

_TOLERANCE = 2e-11  # of a variance, which is twice that of a standard error
_APART, _MOST_TURNS = 1e-4, 4
_SMALL_RANK = 100


def fit_sandwich(fit: Fit, plain: Regression, meat: Sandwich) -> Fit:
    """`plain` has rows whose errors would be independent and even, were the model right."""
    if plain.df_resid < 1:
        raise DataError(f"se={meat.kind!r} needs more rows than coefficients.")
    fit = replace(
        fit, df=meat.df(fit.df), covariance=meat.finished(), notes=(*fit.notes, *meat.notes())
    )
    scores = fit.objective.scores(plain)
    if np.isnan(fit.stats.sigma) or not scores.solution.rank or scores.df_resid < 1:
        return with_cov_factor(fit, fit.solution.inverse_cholesky * np.nan)  # there is no scatter
    root, matrix = scores.solution.inverse_cholesky, meat.quickly(scores, fit.summary.exact)
    if fit.smoothing:  # the penalty's own rows stand for the bias of smoothing
        penalised = root.hi * np.sqrt(fit.smoothing.strengths)[:, None]
        matrix = matrix + penalised.T @ penalised * (scores.rss / scores.df_resid)
    if fit.absorbed:  # the constant is lost among the effects, and its meat does not matter
        matrix[0], matrix[:, 0] = 0.0, 0.0
        matrix[0, 0] = scores.rss / scores.df_resid
    factor = symmetric_root(matrix)
    is_two_way = isinstance(fit.options.cluster, list)
    if is_two_way and np.linalg.eigvalsh(matrix)[0] < -1e-8 * abs(matrix.trace()):
        fit = fit.with_note(
            "The two-way covariance has negative variances, which were set to zero. That is a "
            "sign of too few clusters."
        )
    if not fit.is_perfect:
        # Residuals are blind only along directions in which the meat is zero.
        if np.square(factor).sum(axis=0).min() < (1e-7 / scores.df_resid + 1e-10) * scores.rss:
            blind = meat.blind_directions(scores, fit.summary.exact)
            fit = replace(fit, blind=root.hi @ blind if blind.size else None)
        # The others keep fewer digits anyway.
        is_plain = not (fit.objective.iterates or fit.ar1 or fit.smoothing or fit.absorbed)
        if is_plain and not _has_all_digits(fit, matrix, _least_variance(fit, factor, meat)):
            return _in_double_double(fit, scores, meat)
        if (hessian := fit.objective.hessian(plain)) is not None:
            fit, factor = _through_hessian(fit, hessian, factor)
    cov_factor = root @ factor if root.lo.any() else DoubleDouble.of(root.hi @ factor)
    return with_cov_factor(fit, cov_factor)


def _through_hessian(fit: Fit, hessian: Array, factor: Array) -> tuple[Fit, Array]:
    """Where the objective is flat, as for a level of two far rows, nothing pins the fit down."""
    values, vectors = np.linalg.eigh(hessian)
    flat = values < 1e-9
    if flat.any():
        unknown = fit.solution.inverse_cholesky.hi @ vectors[:, flat]
        fit = replace(fit, blind=unknown if fit.blind is None else np.hstack((fit.blind, unknown)))
    return fit, (vectors[:, ~flat] / values[~flat]) @ (vectors[:, ~flat].T @ factor)


def with_cov_factor(fit: Fit, cov_factor: DoubleDouble) -> Fit:
    """The fit with another covariance, and the F test of all its slopes that goes with that."""
    fit, slopes, f = replace(fit, own_cov_factor=cov_factor), 1 + fit.solution.columns, np.nan
    if len(slopes) and not (fit.unbounded.any() or fit.smoothing) and fit.can_test(slopes):
        f = wald(fit.solution.coef.hi[slopes, 0], cov_factor.hi[slopes]) / len(slopes)
    stats = replace(fit.stats, f=f, f_p=float(f_upper(f, len(slopes), fit.df)))
    return replace(fit, stats=stats)


def _least_variance(fit: Fit, factor: Array, meat: Sandwich) -> float:
    """The least value of the meat along any direction that someone may ask about.

    Those are the coefficients; and in a small model every fitted value and contrast, apart from
    the directions in which the meat is zero by construction.
    """
    tested = fit.design.reported[~fit.aliased & ~fit.blind_coefficients]
    rows = fit.shown(fit.solution.inverse_cholesky)[tested]
    variances = np.square((rows / row_norms(rows)[:, None]) @ factor).sum(axis=1)
    if len(factor) <= _SMALL_RANK:
        seen = len(factor) - (0 if fit.blind is None else fit.blind.shape[1])
        along_axes = np.sort(np.square(factor).sum(axis=0))[::-1]
        variances = np.append(variances, along_axes[: int(min(seen, meat.most_rank()))])
    return float(variances.min(initial=np.inf))


def _has_all_digits(fit: Fit, matrix: Array, least: float) -> bool:
    """Whether float64 was enough.

    The rounding of the meat and of the coefficients is in proportion to the noisiest rows, and so
    counts for more in a variance that is far below theirs. So does that of the residuals.
    """
    solution, sigma = fit.solution, fit.stats.sigma
    if not least > 0:
        return False
    lengths = fit.summary.lengths[: len(solution.inverse_cholesky)]
    inflation = np.square(lengths[:, None] * solution.inverse_cholesky.hi).sum(axis=1).max()
    factor_error = 1e-27 if solution.inverse_cholesky.lo.any() else EPSILON
    of_meat = (4 * EPSILON + inflation * factor_error) / least
    signal = np.linalg.norm(lengths[1:] * solution.coef.hi[1:, 0]) / fit.summary.count**0.5
    of_residuals = 0.0 if solution.needs_extended_precision else EPSILON * signal / least**0.5
    return bool(of_meat * max(matrix.diagonal().max(), sigma**2) + of_residuals < _TOLERANCE)


def _in_double_double(fit: Fit, regression: Regression, meat: Sandwich) -> Fit:
    """Solve again in double-double precision, and sum the scores in a basis that keeps sizes apart.

    A sum of products is accurate relative to the lengths of its own two columns. So each pass
    turns the quietest columns of the basis to the axes of their meat, until no small variance is
    a difference of large ones.
    All along, the covariance is bread M bread' for the scores (x @ basis) e.
    """
    passes = Summariser(regression.dataset, fit.design, regression.rows_of)
    goal = replace(goal_for(fit.change), needs_extended_precision=True)
    summary, attempt = passes.refine(passes.summary(fit.solution.centring(), True), goal)
    fit = replace(fit, summary=summary, solution=attempt.solution)
    regression = replace(regression, solution=attempt.solution)

    basis = attempt.solution.inverse_cholesky.copy()
    bread = basis.copy()
    matrix, quiet = meat.in_basis(regression, basis), np.arange(attempt.solution.rank)
    for _ in range(_MOST_TURNS):
        values, axes = np.linalg.eigh(matrix[np.ix_(quiet, quiet)])
        if values[0] > _APART * values[-1] or values[-1] < (1e-14 * fit.stats.sigma) ** 2:
            break
        # The axes are orthogonal only to rounding. One Newton step gives their true inverse.
        inverse = axes @ (2 * np.eye(len(axes)) - DoubleDouble.of(axes.T) @ axes)
        basis[:, quiet], bread[:, quiet] = basis[:, quiet] @ axes, bread[:, quiet] @ inverse
        matrix, quiet = meat.in_basis(regression, basis), quiet[values <= _APART * values[-1]]
    sizes = power_of_two_above(np.sqrt(np.abs(matrix.diagonal())))
    factor = symmetric_root(matrix / np.outer(sizes, sizes)) * sizes[:, None]
    return with_cov_factor(fit, bread @ (factor * (matrix.diagonal() > 0)[:, None]))
