"""Huber regression, with the scale from the median residual.

It solves sum psi(e) x = 0, where psi clips each weighted residual e at 1.345 times the scale.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from fitline.core.arrays import Array
from fitline.core.solvers.degree import rounding_rss
from fitline.core.solvers.descent.losses import HUBER_BEND, NORMAL_MEDIAN
from fitline.core.summary.rows import Rows
from fitline.errors import DataError, counted
from fitline.formula.specification import Specification
from fitline.methods.covariances import weighted_gram
from fitline.methods.method import Objective
from fitline.methods.reweighting import MOST_ITERATIONS
from fitline.methods.sandwich import with_cov_factor
from fitline.methods.state import Fit
from fitline.passes.quantiles import median_magnitude
from fitline.passes.regression import Regression, ResidualBlock

_COLLAPSED = 1e3  # times the rounding of the response: a scale this small is on its way to zero


@dataclass(frozen=True)
class Huber(Objective):
    scale: float = np.nan
    downweighted: int = 0
    least_scale: float = 0.0  # the rounding of the response

    iterates: ClassVar[bool] = True
    loss_name: ClassVar[str] = "absolute error"
    needs_all_rows: ClassVar[bool] = True

    def at(self, fit: Fit, regression: Regression) -> Self:
        if regression.df_resid < 1 and not fit.options.penalty:
            raise DataError("loss='huber' needs more rows than coefficients.")
        least = self.least_scale or max((rounding_rss(fit.summary) / fit.tally.used) ** 0.5, 1e-150)
        median = median_magnitude(regression, lambda part: part.weighted_residuals)
        return replace(self, scale=max(median / NORMAL_MEDIAN, least), least_scale=least)

    def tolerance(self, fit: Fit) -> float:
        return 1e-10 * self.scale + self.least_scale

    def _weights(self, part: ResidualBlock) -> Array:
        """psi(e) / e."""
        bend = HUBER_BEND * self.scale
        return bend / np.maximum(np.abs(part.weighted_residuals), bend)

    def working_rows(self, part: ResidualBlock) -> Rows:
        return part.rows.with_targets(part.residuals, part.weights * self._weights(part))

    def losses(self, part: ResidualBlock, fitted: Array) -> Array:
        """Huber's own loss has a scale of its own for each fit, so it cannot compare them."""
        return np.sqrt(part.weights) @ np.abs(part.rows.targets - fitted)

    def _totals(self, regression: Regression) -> list[float]:
        """The sums of e^2 and of psi(e)^2, and the rows inside the bend."""

        def totals(part: ResidualBlock) -> Array:
            residuals, weights = part.weighted_residuals, self._weights(part)
            clipped = residuals * weights
            return np.array([residuals @ residuals, clipped @ clipped, (weights == 1).sum()])

        return regression.reduce(totals).tolist()

    def concluded(self, fit: Fit, regression: Regression, converged: bool) -> Fit:
        n, rank = regression.count, regression.solution.rank
        rss, clipped_squares, inside = self._totals(regression)
        sigma = self.scale
        if fit.penalty:  # which may leave the residuals very few degrees of freedom
            sigma *= (n / fit.stats.df_resid) ** 0.5 if fit.stats.df_resid > 0.5 else np.nan
        undefined: dict[str, Any] = dict.fromkeys(("r2", "adj_r2", "loglik", "aic", "bic"), np.nan)
        fit = replace(
            fit,
            objective=replace(self, downweighted=round(n - inside)),
            solution=replace(fit.solution, rss=np.array([rss])),
            stats=replace(fit.stats, sigma=sigma, rss=rss, **undefined),
        )
        collapsed = not fit.is_perfect and self.scale <= _COLLAPSED * self.least_scale
        if collapsed or not converged:
            _refuse_ties(regression)
        if not converged:
            note = (
                f"Huber regression stopped short of convergence after {MOST_ITERATIONS} iterations."
            )
            fit = fit.with_note(f"{note} Try a larger alpha." if fit.penalty else note)
        if collapsed:
            fit = replace(fit, stats=replace(fit.stats, sigma=np.nan)).with_note(
                "More than half of the rows lie exactly on the fit, so Huber's scale is zero and "
                "there are no standard errors."
            )
        if not fit.has_errors:
            return fit
        # Huber's standard errors with his small-sample correction, as in R's MASS.
        share = inside / n
        correction = 1 + rank * share * (1 - share) / (n - 1) / share**2
        deviation = (clipped_squares / (n - rank)) ** 0.5 * correction / share
        unit_factor = fit.solution.inverse_cholesky
        return with_cov_factor(fit, unit_factor * (np.nan if collapsed else deviation))

    def scores(self, regression: Regression) -> Regression:
        """The rows with their residuals clipped."""

        def clipped(part: ResidualBlock) -> Rows:
            kept = part.residuals * self._weights(part)
            return part.rows.with_targets(part.fitted + kept, part.rows.weights)

        winsorised = replace(regression, rows_of=regression.derived(clipped).rows_of)
        rss = np.array([winsorised.squared_residuals()])
        return replace(winsorised, solution=replace(regression.solution, rss=rss))

    def hessian(self, regression: Regression) -> Array:
        """psi' is 1 inside the bend and 0 beyond it."""
        exact = bool(regression.solution.inverse_cholesky.lo.any())
        return weighted_gram(regression, lambda part: self._weights(part) == 1, exact)

    def robust_scale(self) -> float:
        return self.scale

    def words(self, fit: Fit) -> str:
        return f"Huber regression, {counted(self.downweighted, 'row')} given less weight"

    def handled(self) -> dict[str, str]:
        rows = counted(self.downweighted, "row")
        return {
            "outliers": f"Huber regression gives less weight to the {rows} furthest from the fit.",
            "normality": (
                "Huber regression does not assume normal errors, though its prediction intervals "
                "do."
            ),
        }

    def details(self) -> dict[str, Any]:
        return {"scale": self.scale, "downweighted": self.downweighted}

    def restored(self, record: Mapping[str, Any], spec: Specification) -> Self:
        return replace(self, scale=record["scale"], downweighted=round(record["downweighted"]))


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
