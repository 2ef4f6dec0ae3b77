"""The statistics of a whole fit, by R's conventions."""

from dataclasses import dataclass

import numpy as np

from fitline.core.degree import log_likelihood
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


def ratio(top: float, bottom: float) -> float:
    """top / bottom, where 0 / 0 is NaN and anything else over 0 is infinite."""
    return float(top / bottom) if bottom else np.inf if top else np.nan


def information(loglik: float, parameters: int, n: float) -> dict[str, float]:
    return {
        "loglik": loglik,
        "aic": 2 * parameters - 2 * loglik,
        "bic": float(np.log(n) * parameters - 2 * loglik),
    }


def least_squares_stats(
    n: float, rank: int, intercept: bool, rss: float, explained: float, log_weight: float
) -> FitStats:
    """`explained` is measured from the mean, or from zero if there is no intercept."""
    df_resid, df_model = n - rank, rank - intercept
    variance = rss / df_resid if df_resid > 0 else np.nan
    f = ratio(explained / df_model, variance) if df_model else np.nan
    return FitStats(
        n=round(n),
        rank=rank,
        df_resid=df_resid,
        sigma=variance**0.5,
        rss=rss,
        r2=ratio(explained, explained + rss),
        adj_r2=1 - ratio(variance * (n - intercept), explained + rss),
        f=f,
        f_p=float(f_upper(f, df_model, df_resid)),
        **information(float(log_likelihood(rss, n, log_weight)), rank + 1, n),
    )
