"""The statistics of residuals that form one series: Durbin-Watson and Breusch-Godfrey."""

from __future__ import annotations

from dataclasses import dataclass, replace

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
        along, product = lagged.sums[0][:-1, -1], lagged.sums[0][-1, -1]
        first, last = lagged.head[0, -1], lagged.tail[-1, -1]
    else:
        run = regression.reduce(_Run.of)
        along, product, first, last = run.along, run.product, run.first, run.last
    durbin_watson = float((2 * rss - first**2 - last**2 - 2 * product) / rss)
    # Breusch and Godfrey regress the residuals on the columns and the residual before.
    beyond = max(rss - last**2 - along @ along, 1e-15 * rss)
    godfrey = float(n * (product / beyond) * (product / rss))
    if n <= _EXACT_ROWS:
        p = _exact_p(regression, durbin_watson)
    else:
        mean, variance = _moments(lagged, n) if narrow else _limiting_moments(run, regression)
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


@dataclass(frozen=True)
class _Run:
    """Consecutive rows of a large fit, for which Q is not formed.

    With e the residuals one row earlier, `along` is Q'e and `product` is their product with the
    residuals. `changes` and `leverage` are sums of squares of some rows of Q, differenced or not.
    """

    along: Array
    product: float
    first: float
    last: float
    first_row: Array  # of Q, which meets the last residual of the run before
    changes: float
    leverage: float

    @staticmethod
    def of(part: ResidualBlock) -> _Run:
        residuals, some = part.weighted_residuals, part[:1000].basis()
        earlier = np.append(0.0, residuals[:-1])
        # A separated row has no weight, and so no part in Q.
        roots = 1.0 if part.rows.weights is None else np.sqrt(part.weights + (part.weights == 0))
        return _Run(
            along=part.project((earlier / roots)[:, None])[:, 0],
            product=earlier @ residuals,
            first=residuals[0],
            last=residuals[-1],
            first_row=some[0].copy(),
            changes=np.square(np.diff(some, axis=0)).sum(),
            leverage=np.square(some[1:]).sum(),
        )

    def __add__(self, later: _Run) -> _Run:
        return replace(
            self,
            along=self.along + later.along + self.last * later.first_row,
            product=self.product + later.product + self.last * later.first,
            last=later.last,
            changes=self.changes + later.changes,
            leverage=self.leverage + later.leverage,
        )


def _limiting_moments(run: _Run, regression: Regression) -> tuple[float, float]:
    """For a large fit: the mean of d from some rows of each block, and its limiting variance."""
    n, rank, df = regression.count, regression.solution.rank, regression.df_resid
    return (2 * (n - 1) - rank * run.changes / run.leverage) / df, 4 / df


def correlations(regression: Regression, lags: int) -> Array:
    """The autocorrelations of the residuals at lags 1 to `lags`."""
    each_lag = np.eye(lags + 1)[1:]
    lagged = regression.lagged(lambda part: part.weighted_residuals[:, None], each_lag, 1)
    return lagged.sums[:, 0, 0] / regression.rss
