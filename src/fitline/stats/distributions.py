"""Tail probabilities and quantiles, from SciPy's special functions."""

from typing import Any

import numpy as np
from scipy import special

from fitline.core.arrays import Array
from fitline.core.search import minimise


def t_two_sided(t: Any, df: float) -> Any:
    return 2 * special.stdtr(df, -np.abs(t))


def t_critical(tails: float, df: float) -> float:
    """The value that |t| exceeds with probability `tails`."""
    return float(-special.stdtrit(df, tails / 2)) if df > 0 else np.nan


def f_upper(f: Any, df1: Any, df2: float) -> Any:
    if np.ndim(df2) == 0 and df2 == np.inf:
        return special.chdtrc(df1, f * df1)
    return special.fdtrc(df1, df2, f)


def chi2_upper(statistic: float, df: float) -> float:
    return float(special.chdtrc(df, max(statistic, 0.0)))


def poisson_upper(count: float, mean: float) -> float:
    """The chance of so many or more."""
    return float(special.gammainc(count, mean)) if count > 0 else 1.0


def normal_lower(z: Any) -> Any:
    return special.ndtr(z)


def normal_quantile(p: Any) -> Any:
    return special.ndtri(p)


def quadratic_form_below_zero(weights: Array) -> float:
    """P(sum of weights * chi-square(1) <= 0).

    The moment generating function M is inverted along a line through its saddle point, which
    keeps the relative accuracy far into the tail: P = 1/pi * integral of Re[M(s) / -s] dt.
    """
    if weights.min() >= 0 or weights.max() <= 0:
        return float(weights.max() <= 0)
    if weights.sum() < 0:
        return 1 - quadratic_form_below_zero(-weights)

    def log_integrand(s: Array) -> Array:
        return -0.5 * np.log(1 - 2 * s[:, None] * weights).sum(axis=1) - np.log(-s)

    pole = 0.5 / weights.min()
    saddle = minimise(log_integrand, pole * (1 - 1e-9), pole * 1e-9, rounds=4)
    width = (2 * ((weights / (1 - 2 * saddle * weights)) ** 2).sum() + saddle**-2) ** -0.5
    step, total = 0.1, 0.0
    for start in range(0, 600, 40):  # t = width * sinh(u), by the trapezoidal rule in u
        u = step * np.arange(start, start + 40)
        terms = np.exp(log_integrand(saddle + 1j * width * np.sinh(u))) * np.cosh(u)
        total += terms.real.sum() - (terms[0].real / 2 if start == 0 else 0.0)
        if abs(terms[-1]) <= 1e-16 * abs(total):
            break
    return float(np.clip(total * width * step / np.pi, 0.0, 1.0))
