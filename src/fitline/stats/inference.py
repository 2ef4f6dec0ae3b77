"""Tests and intervals for coefficients, given a root S of their covariance S S'."""

import numpy as np
from scipy import linalg

from fitline.core.arrays import Array, row_norms, triangle_of
from fitline.stats.distributions import t_critical, t_two_sided


def coefficient_columns(estimate: Array, se: Array, df: Array | float) -> dict[str, Array]:
    with np.errstate(divide="ignore", invalid="ignore"):
        t = estimate / se
    distinct, which = np.unique(df, return_inverse=True)
    margin = np.array([t_critical(0.05, value) for value in distinct])[which] * se
    p = t_two_sided(t, df)  # type: ignore[arg-type]
    low, high = estimate - margin, estimate + margin
    return {"estimate": estimate, "se": se, "t": t, "p": p, "ci_low": low, "ci_high": high}


def wald(estimates: Array, cov_factor: Array, given: int = 0) -> float:
    """The chi-square for "these are all zero", less that for the first `given` of them.

    NaN if their covariance is singular, as it is with fewer clusters than coefficients.
    """
    lengths = row_norms(cov_factor)
    if len(cov_factor) > cov_factor.shape[1] or not (lengths > 0).all():
        return np.nan
    triangle = triangle_of((cov_factor / lengths[:, None]).T)
    if np.abs(triangle.diagonal()).min() < 1e-14:
        return np.nan
    scaled = estimates / lengths
    independent = linalg.solve_triangular(triangle, scaled, trans="T", check_finite=False)
    return float(independent[given:] @ independent[given:])


def symmetric_root(matrix: Array) -> Array:
    """R with R R' = matrix, which may be singular."""
    values, vectors = np.linalg.eigh(matrix)
    keep = values > 1e-14 * values.max(initial=0.0)
    return vectors * np.sqrt(values * keep)
