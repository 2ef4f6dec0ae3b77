"""Standard errors that do not assume equal or independent errors.

Each is root M root', where M is the covariance of the scores in the orthonormal basis of the fit.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from fitline.core.arrays import Array
from fitline.core.rows import Rows
from fitline.core.twofold import Twofold
from fitline.errors import DataError, OptionError, quoted
from fitline.model.state import Fit
from fitline.passes.regression import Part, Regression
from fitline.stats.distributions import f_upper
from fitline.stats.inference import symmetric_root, wald
from fitline.tables.block import Labels


def fit_sandwich(fit: Fit, regression: Regression) -> Fit:
    options = fit.options
    if regression.df_resid < 1:
        raise DataError(f"se={options.se!r} needs more rows than coefficients.")
    if options.se == "cluster":
        meat, clusters = _clustered(regression)
        fit = replace(fit, df=clusters - 1, details={**fit.details, "clusters": clusters})
    elif options.se == "newey-west":
        lag = int(4 * (regression.count / 100) ** (2 / 9)) if options.lag is None else options.lag
        meat = _newey_west(regression, lag)
        fit = replace(fit, details={**fit.details, "lag": lag})
    else:
        meat = _heteroscedastic(regression, options.se, fit.summary.exact)
    root, factor = regression.solution.root, symmetric_root(meat)
    return with_spread(fit, root @ factor if root.lo.any() else Twofold.of(root.hi @ factor))


def with_spread(fit: Fit, spread: Twofold) -> Fit:
    """The fit with another covariance, and the F test of all its slopes that goes with that."""
    slopes = 1 + fit.solution.columns
    f = (
        wald(fit.solution.coef.hi[slopes, 0], spread.hi[slopes]) / len(slopes)
        if len(slopes)
        else np.nan
    )
    return replace(
        fit,
        own_spread=spread,
        stats=replace(fit.stats, f=f, f_p=float(f_upper(f, len(slopes), fit.df))),
    )


def _scores(part: Part) -> Array:
    return part.basis() * part.weighted_residuals[:, None]


def _heteroscedastic(regression: Regression, kind: str, exact: bool) -> Array:
    power, solution = {"HC2": 1, "HC3": 2}.get(kind, 0), regression.solution
    unit = regression.rss / regression.count or 1.0

    def reweighted(part: Part) -> Rows:
        weights = part.weights * (part.weighted_residuals**2 / unit)
        if power:  # a row of leverage 1 has no residual to show its variance: it takes the average
            slack = 1 - part.hat
            weights = np.divide(weights, slack**power, out=part.weights.copy(), where=slack > 0)
        return part.rows.with_targets(np.zeros(len(weights)), weights)

    size, root = len(solution.root), solution.root
    gram = regression.derived(reweighted).gram(solution.shift, exact).gram[:size, :size]
    meat = (root.T @ gram @ root).hi if root.lo.any() else root.hi.T @ gram.hi @ root.hi
    return meat * unit * (regression.count / regression.df_resid if kind == "HC1" else 1.0)


def _newey_west(regression: Regression, lag: int) -> Array:
    if lag >= regression.count:
        raise OptionError(f"lag must be less than the number of rows, {regression.count:,}.")
    bartlett = 1 - np.arange(lag + 1) / (lag + 1)
    bartlett[0] = 0.5
    half = regression.lagged(_scores, bartlett[None], regression.solution.rank).sums[0]
    return half + half.T


def _clustered(regression: Regression) -> tuple[Array, int]:
    column = regression.design.spec.role_field("cluster")
    assert column is not None

    def totals(labels: Labels, scores: Array) -> tuple[list[str], Array]:
        present, codes = np.unique(labels.codes, return_inverse=True)
        members = sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))
        return [labels.levels[code] for code in present], members @ scores

    _, sums = regression.reduce(
        lambda part: totals(part.block[column], _scores(part)),
        lambda a, b: totals(Labels.of(a[0] + b[0]), np.concatenate((a[1], b[1]))),
        width=regression.solution.rank // 8 + 1,
    )
    clusters = len(sums)
    if clusters < 2:
        raise DataError(
            f"Cluster errors need at least 2 clusters, and {quoted(column.name)} has 1."
        )
    correction = clusters / (clusters - 1) * (regression.count - 1) / regression.df_resid
    return sums.T @ sums * correction, clusters
