"""Huber regression by iteratively reweighted least squares, with the scale from the median."""

from dataclasses import replace

import numpy as np

from fitline.core.arrays import Array
from fitline.core.solvers.degree import rounding_rss
from fitline.core.solvers.descent.losses import HUBER_BEND, NORMAL_MEDIAN
from fitline.core.solvers.least_squares import Goal, solve
from fitline.core.summary.rows import Rows
from fitline.errors import DataError
from fitline.methods.sandwich import with_cov_factor
from fitline.methods.state import Fit
from fitline.passes.median import median_magnitude
from fitline.passes.regression import Regression, ResidualBlock

_MOST_ITERATIONS = 300
_TOLERANCE = 1e-10
_COLLAPSED = 1e3  # times the rounding of the response: a scale this small is on its way to zero


def huber_weights(residuals: Array, scale: float) -> Array:
    return HUBER_BEND * scale / np.maximum(np.abs(residuals), HUBER_BEND * scale)


def fit_huber(fit: Fit, regression: Regression) -> Fit:
    if regression.df_resid < 1:
        raise DataError("loss='huber' needs more rows than coefficients.")
    start, n = regression.solution, regression.count
    goal = Goal(fit.design.spec.intercept, start.columns)
    least_scale = max((rounding_rss(fit.summary) / n) ** 0.5, 1e-150)
    exact = fit.summary.exact and (
        start.needs_extended_precision or bool(start.inverse_cholesky.lo.any())
    )
    for _ in range(_MOST_ITERATIONS):
        scale = max(
            median_magnitude(regression, lambda part: part.weighted_residuals) / NORMAL_MEDIAN,
            least_scale,
        )

        def reweighted(part: ResidualBlock, scale: float = scale) -> Rows:
            return part.rows.with_targets(
                part.residuals, part.weights * huber_weights(part.weighted_residuals, scale)
            )

        # Fitting the residuals, not the response, makes each step correct the last one's rounding.
        summary = regression.derived(reweighted).gram(start.shift, exact)
        attempt = solve(summary, goal)
        step, size = attempt.solution.coef, len(start.coef)
        moved = replace(regression.solution, coef=regression.solution.coef + step)
        regression = replace(regression, solution=moved)
        movement = (step.T @ (summary.gram[:size, :size] @ step)).hi[0, 0] / n
        if movement <= (_TOLERANCE * scale + least_scale) ** 2:
            break
    else:
        _refuse_ties(regression)
        fit = fit.with_note(
            f"Huber regression stopped short of convergence after {_MOST_ITERATIONS} iterations."
        )
    fit = _with_errors(fit, regression, scale)
    if fit.is_perfect or scale > _COLLAPSED * least_scale:
        return fit
    _refuse_ties(regression)
    note = (
        "More than half of the rows lie exactly on the fit, so Huber's scale is zero and there "
        "are no standard errors."
    )
    fit = replace(fit, stats=replace(fit.stats, sigma=np.nan, f=np.nan, f_p=np.nan))
    return replace(fit, own_cov_factor=fit.solution.inverse_cholesky * np.nan).with_note(note)


def _refuse_ties(regression: Regression) -> None:
    """A level line through a majority of equal responses has a median residual of zero."""
    size = median_magnitude(regression, lambda part: part.rows.targets[:, 0])
    values = np.array([size, -size])
    ties = regression.reduce(lambda part: (part.rows.targets == values).sum(axis=0))
    if 2 * ties.max() > regression.count:
        raise DataError(
            f"Huber regression cannot fit this response: {ties.max():,} of its "
            f"{regression.count:,} values are {values[ties.argmax()] + 0.0:g}, so the scale from "
            "the median residual falls to zero and all the others count as outliers. Use least "
            "squares with se='HC3'."
        )


def _with_errors(fit: Fit, regression: Regression, scale: float) -> Fit:
    """Huber's standard errors with his small-sample correction, as in R's MASS."""

    def totals(part: ResidualBlock) -> Array:
        residuals = part.weighted_residuals
        clipped = np.clip(residuals, -HUBER_BEND * scale, HUBER_BEND * scale)
        return np.array([residuals @ residuals, clipped @ clipped, (clipped == residuals).sum()])

    n, rank = regression.count, regression.solution.rank
    rss, clipped_squares, inside = regression.reduce(totals).tolist()
    share = inside / n
    correction = 1 + rank * share * (1 - share) / (n - 1) / share**2
    deviation = (clipped_squares / (n - rank)) ** 0.5 * correction / share
    nothing = dict.fromkeys(("r2", "adj_r2", "loglik", "aic", "bic"), np.nan)
    stats = replace(fit.stats, sigma=scale, rss=rss, **nothing)  # type: ignore[arg-type]
    solution = replace(regression.solution, rss=np.array([clipped_squares]))
    details = {"scale": scale, "downweighted": n - inside}
    return with_cov_factor(
        replace(fit, solution=solution, stats=stats, details=details),
        solution.inverse_cholesky * deviation,
    )


def winsorised(fit: Fit, regression: Regression) -> Regression:
    """The rows with their residuals clipped. Least squares on these gives the Huber fit."""
    regression, scale = replace(regression, solution=fit.solution), fit.number("scale")

    def clipped(part: ResidualBlock) -> Rows:
        kept = part.residuals * huber_weights(part.weighted_residuals, scale)
        return part.rows.with_targets(part.fitted + kept, part.rows.weights)

    return replace(regression, rows_of=regression.derived(clipped).rows_of)
