"""The statistics of residuals that form one series: Durbin-Watson and Breusch-Godfrey."""

import numpy as np

from fitline.core.arrays import Array
from fitline.passes.regression import Regression, ResidualBlock
from fitline.stats.distributions import chi2_upper, normal_lower, quadratic_form_below_zero
from fitline.stats.lagged import Lagged

_EXACT_ROWS = 700
_MOMENT_COLUMNS, _MOMENT_ROWS = 200, 100_000  # beyond these, exact moments are not worth a pass


def serial_statistics(regression: Regression) -> dict[str, float]:
    n, rss, rank = regression.count, regression.rss, regression.solution.rank
    narrow = n <= _EXACT_ROWS or (rank <= _MOMENT_COLUMNS and n <= _MOMENT_ROWS)
    if narrow:
        lagged = regression.lagged(
            lambda part: np.column_stack((part.basis(), part.weighted_residuals)),
            np.eye(3)[1:],
            rank + 1,
        )
        along = lagged.sums[0][:-1, -1]
    else:
        lagged = _lagged_residuals(regression, 1)
        along = _lag_along_columns(regression)
    product, first, last = lagged.sums[0][-1, -1], lagged.head[0, -1], lagged.tail[-1, -1]
    durbin_watson = float((2 * rss - first**2 - last**2 - 2 * product) / rss)
    # Breusch and Godfrey regress the residuals on the columns and the residual before.
    beyond = max(rss - last**2 - along @ along, 1e-15 * rss)
    godfrey = float(n * (product / beyond) * (product / rss))
    if n <= _EXACT_ROWS:
        p = _exact_p(regression, durbin_watson)
    else:
        mean, variance = _moments(lagged, n) if narrow else _moments_by_rows(regression)
        p = float(normal_lower((durbin_watson - mean) / variance**0.5))
    return {
        "lag1_correlation": float(product / rss),
        "durbin_watson": durbin_watson,
        "durbin_watson_p": p,
        "breusch_godfrey": godfrey,
        "breusch_godfrey_p": chi2_upper(godfrey, 1),
    }


def _exact_p(regression: Regression, statistic: float) -> float:
    """P(d <= statistic), from the eigenvalues of the differencing form on the residual space."""
    basis = np.concatenate(regression.collect(ResidualBlock.basis))
    differences = np.diff(np.linalg.qr(basis, mode="complete")[0][:, basis.shape[1] :], axis=0)
    return quadratic_form_below_zero(np.linalg.eigvalsh(differences.T @ differences) - statistic)


def _moments(lagged: Lagged, n: int) -> tuple[float, float]:
    """The exact mean and variance of d, from traces of Q'AQ and Q'AAQ. A is d's own form."""
    one, two = lagged.sums[:, :-1, :-1]
    head, tail, rank = lagged.head[:, :-1], lagged.tail[:, :-1], len(one)
    ends = np.outer(head[0], head[0]) + np.outer(tail[-1], tail[-1])
    form = 2 * np.eye(rank) - ends - one - one.T
    second_lag = head[0] @ head[1] + tail[0] @ tail[1] + two.trace()
    squared = 6 * rank - 4 * ends.trace() - 8 * one.trace() + 2 * second_lag
    first = 2 * (n - 1) - form.trace()
    second = 2 * (3 * n - 4) - 2 * squared + (form * form).sum()
    mean = first / (n - rank)
    return mean, 2 * (second - first * mean) / ((n - rank) * (n - rank + 2))


def _lag_along_columns(regression: Regression) -> Array:
    """Q' (the residuals one row earlier), without forming Q."""

    def project(part: ResidualBlock) -> tuple[Array, Array, float]:
        """With the first row of Q and the last residual, which meet those of the neighbours."""
        # A separated row has no weight, and so no part in Q.
        roots = np.sqrt(np.where(part.weights > 0, part.weights, 1.0))
        earlier = np.append(0.0, part.weighted_residuals[:-1]) / roots
        return (
            part.project(earlier[:, None])[:, 0],
            part[:1].basis()[0],
            part.weighted_residuals[-1],
        )

    return regression.reduce(project, lambda a, b: (a[0] + b[0] + a[2] * b[1], a[1], b[2]))[0]


def _moments_by_rows(regression: Regression) -> tuple[float, float]:
    """For a large fit: the mean of d from a run in each block, and its limiting variance."""

    def differences(part: ResidualBlock) -> Array:
        run = part[:1000].basis()
        return np.array([np.square(np.diff(run, axis=0)).sum(), np.square(run[1:]).sum()])

    changes, leverage = regression.reduce(differences)
    n, rank, df = regression.count, regression.solution.rank, regression.df_resid
    return (2 * (n - 1) - rank * changes / leverage) / df, 4 / df


def _lagged_residuals(regression: Regression, lags: int) -> Lagged:
    each_lag = np.eye(lags + 1)[1:]
    return regression.lagged(lambda part: part.weighted_residuals[:, None], each_lag, 1)


def correlations(regression: Regression, lags: int) -> Array:
    """The autocorrelations of the residuals at lags 1 to `lags`."""
    return _lagged_residuals(regression, lags).sums[:, 0, 0] / regression.rss
