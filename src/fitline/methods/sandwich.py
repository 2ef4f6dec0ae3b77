"""Standard errors that do not assume equal or independent errors.

The covariance is root M root', where the meat M is the covariance of the scores q e, each row of
the fit's orthonormal basis times its residual (White, 1980; Newey and West, 1987; Liang and Zeger,
1986).
"""

from dataclasses import replace

import numpy as np

from fitline.core.arrays import EPSILON, Array, power_of_two_above, row_norms
from fitline.core.summary.double_double import DoubleDouble
from fitline.errors import DataError
from fitline.methods.covariances import Meat
from fitline.methods.least_squares import goal_for
from fitline.methods.state import Fit
from fitline.passes.regression import Regression
from fitline.passes.summaries import Summariser
from fitline.stats.distributions import f_upper
from fitline.stats.inference import symmetric_root, wald

_TOLERANCE = 2e-11  # of a variance, which is twice that of a standard error
_APART, _MOST_TURNS = 1e-4, 4
_SMALL_RANK = 100


def fit_sandwich(fit: Fit, regression: Regression, meat: Meat) -> Fit:
    if regression.df_resid < 1:
        raise DataError(f"se={fit.options.se!r} needs more rows than coefficients.")
    fit = replace(fit, df=meat.df(regression), details={**fit.details, **meat.details})
    root, matrix = regression.solution.inverse_cholesky, meat.quickly(regression, fit.summary.exact)
    factor = symmetric_root(matrix)
    if not fit.is_perfect:
        # Residuals are blind only along directions in which the meat is zero.
        if np.square(factor).sum(axis=0).min() < 1e-7 * fit.stats.sigma**2 + 1e-10 * fit.stats.rss:
            blind = meat.blind_directions(regression, fit.summary.exact)
            fit = replace(fit, blind=root.hi @ blind if blind.size else None)
        if not _has_all_digits(fit, matrix, _least_variance(fit, factor)):
            return _in_double_double(fit, regression, meat)
    return with_cov_factor(
        fit, root @ factor if root.lo.any() else DoubleDouble.of(root.hi @ factor)
    )


def with_cov_factor(fit: Fit, cov_factor: DoubleDouble) -> Fit:
    """The fit with another covariance, and the F test of all its slopes that goes with that."""
    fit, slopes, f = replace(fit, own_cov_factor=cov_factor), 1 + fit.solution.columns, np.nan
    if len(slopes) and fit.can_test(slopes):
        f = wald(fit.solution.coef.hi[slopes, 0], cov_factor.hi[slopes]) / len(slopes)
    stats = replace(fit.stats, f=f, f_p=float(f_upper(f, len(slopes), fit.df)))
    return replace(fit, stats=stats)


def _least_variance(fit: Fit, factor: Array) -> float:
    """The least value of the meat along any direction that someone may ask about.

    Those are the coefficients; and in a small model every fitted value and contrast, apart from
    the directions in which the meat is zero by construction.
    """
    rows = fit.shown(fit.solution.inverse_cholesky)[
        fit.design.reported[~fit.aliased & ~fit.blind_coefficients]
    ]
    variances = np.square((rows / row_norms(rows)[:, None]) @ factor).sum(axis=1)
    if len(factor) <= _SMALL_RANK:
        seen = len(factor) - (0 if fit.blind is None else fit.blind.shape[1])
        seen = min(seen, fit.details.get("clusters", np.inf) - 1)
        along_axes = np.sort(np.square(factor).sum(axis=0))[::-1]
        variances = np.append(variances, along_axes[: int(seen)])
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
    of_meat = (
        4 * EPSILON + inflation * (1e-27 if solution.inverse_cholesky.lo.any() else EPSILON)
    ) / least
    signal = np.linalg.norm(lengths[1:] * solution.coef.hi[1:, 0]) / fit.summary.count**0.5
    of_residuals = 0.0 if solution.needs_extended_precision else EPSILON * signal / least**0.5
    return bool(of_meat * max(matrix.diagonal().max(), sigma**2) + of_residuals < _TOLERANCE)


def _in_double_double(fit: Fit, regression: Regression, meat: Meat) -> Fit:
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

    basis, bread = (
        attempt.solution.inverse_cholesky.copy(),
        attempt.solution.inverse_cholesky.copy(),
    )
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
