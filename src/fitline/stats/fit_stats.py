"""The statistics of a whole fit, by R's conventions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.core.solvers.degree import log_likelihood
from fitline.stats.distributions import f_upper


@dataclass(frozen=True)
class FitStats:
    """NaN stands where a statistic has no meaning for the fit."""

    n: int
    rank: int
    df_resid: float
    sigma: float
    rss: float
    r2: float
    adj_r2: float
    f: float = np.nan
    f_p: float = np.nan
    loglik: float = np.nan
    aic: float = np.nan
    bic: float = np.nan

    @property
    def deviance(self) -> float:
        """For least squares, the RSS."""
        return self.rss


@dataclass(frozen=True, kw_only=True)
class FamilyStats(FitStats):
    """`sigma` is the root of the dispersion, and `f` the test of all the slopes over its df."""

    deviance: float = np.nan
    null_deviance: float = np.nan


def ratio(top: float, bottom: float) -> float:
    """top / bottom, where 0 / 0 is NaN and anything else over 0 is infinite."""
    return float(top / bottom) if bottom else np.inf if top else np.nan


def information(loglik: Any, parameters: float, n: Any) -> dict[str, Any]:
    aic, bic = 2 * parameters - 2 * loglik, np.log(n) * parameters - 2 * loglik
    return {"loglik": loglik, "aic": aic, "bic": bic}


def least_squares_columns(
    n: Any, rank: Any, intercept: bool, rss: Any, explained: Any, log_weight: Any
) -> dict[str, Any]:
    """For one fit or an array of fits.

    `explained` is measured from the mean, or from zero if there is no intercept.
    """
    df_resid, df_model, rss = n - rank, rank - intercept, np.asarray(rss)
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = rss / np.where(df_resid > 0, df_resid, np.nan)
        f = explained / (df_model or np.nan) / variance
        return {
            "n": np.rint(n).astype(int),
            "rank": rank,
            "df_resid": df_resid,
            "sigma": variance**0.5,
            "rss": rss,
            "r2": explained / (explained + rss),
            "adj_r2": 1 - variance * (n - intercept) / (explained + rss),
            "f": f,
            "f_p": f_upper(f, df_model, df_resid),
            **information(log_likelihood(rss, n, log_weight), rank + 1, n),
        }


def fit_stats(columns: dict[str, Any]) -> FitStats:
    return FitStats(**{name: np.asarray(value).item() for name, value in columns.items()})
