"""The deviances, dispersion and likelihood of a family's fit, as in R's glm."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fitline.core.arrays import Array
from fitline.core.families import NegativeBinomial
from fitline.methods.reweighting import MOST_ITERATIONS
from fitline.methods.state import Fit
from fitline.passes.dataset import Dataset
from fitline.passes.regression import Regression, ResidualBlock
from fitline.stats.distributions import f_upper
from fitline.stats.fit_stats import FamilyStats, information
from fitline.tables.block import Block

if TYPE_CHECKING:
    from fitline.methods.families.likelihood import Likelihood


class Totals(NamedTuple):
    """`saturated` is the log-likelihood of a perfect fit; for the gamma, at a shape of 1."""

    deviance: float
    null_deviance: float
    pearson: float
    saturated: float

    @staticmethod
    def of(likelihood: Likelihood, regression: Regression) -> Totals:
        family, spec = likelihood.family, likelihood.spec
        intercept = _null_intercept(likelihood, regression.dataset)

        def of_part(part: ResidualBlock) -> Array:
            y, weights, eta = likelihood.observed(part)
            given = part.weights  # the null model and the saturated one have the separated rows too
            score, expected = family.derivatives(y, eta, False)
            pearson = (weights * score) @ (score / np.maximum(expected, 1e-300))
            null = family.deviances(y, np.asarray(intercept + spec.offset(part.block))) @ given
            size = likelihood.sizes(given) if family.discrete else 1.0
            saturated = family.saturated(y, size) @ (given / size)
            return np.array([family.deviances(y, eta) @ weights, null, pearson, saturated])

        deviance, null, pearson, saturated = regression.reduce(of_part).tolist()
        return Totals(max(deviance, 0.0), max(null, 0.0), pearson, saturated)


def _null_intercept(likelihood: Likelihood, dataset: Dataset) -> float:
    """Of the model with no terms. With an offset, it takes Newton's method."""
    spec, family = likelihood.spec, likelihood.family
    if not spec.intercept:
        return 0.0
    intercept = float(family.linear(likelihood.response.mean))
    if not spec.offsets:
        return intercept

    def derivatives(at: float, block: Block) -> Array:
        own = family.derivatives(spec.response_values(block), at + spec.offset(block), True)
        weights = spec.weights(block)
        return np.sum(own if weights is None else own * weights, axis=1)

    for _ in range(MOST_ITERATIONS):
        score, curvature = dataset.reduce(partial(derivatives, intercept))
        intercept += float(np.clip(score / curvature, -2, 2))
        if abs(score) < 1e-8 * curvature:
            break
    return intercept


def _log_likelihood(likelihood: Likelihood, totals: Totals) -> float:
    family, weight = likelihood.family, likelihood.response.weight
    if family.discrete:
        return totals.saturated - totals.deviance / 2
    # R takes the gamma's shape from the deviance here, and not from Pearson's dispersion.
    shape, one = weight / max(totals.deviance, 1e-300), np.ones(1)
    change = (family.saturated(one, shape) - family.saturated(one, 1.0))[0]
    return totals.saturated + weight * (change - 0.5)


def family_stats(likelihood: Likelihood, fit: Fit, totals: Totals) -> FamilyStats:
    """`fit.stats` has the rank, and for a penalty the effective one."""
    n, rank, df_resid, family = fit.stats.n, fit.stats.rank, fit.stats.df_resid, likelihood.family
    dispersion, parameters = 1.0, n - df_resid
    if not family.discrete:
        dispersion = totals.pearson / df_resid if df_resid > 0.5 else np.nan
    if not family.discrete or isinstance(family, NegativeBinomial):
        parameters += 1  # the dispersion, or theta

    slopes, is_maximum = rank - likelihood.spec.intercept, not fit.options.penalty
    f = loglik = np.nan
    if is_maximum and slopes and dispersion > 0 and not (fit.smoothing or fit.absorbed):
        f = max(totals.null_deviance - totals.deviance, 0.0) / slopes / dispersion
    if is_maximum and not likelihood.response.quasi:
        loglik = _log_likelihood(likelihood, totals)
    return FamilyStats(
        n=n,
        rank=rank,
        df_resid=df_resid,
        sigma=dispersion**0.5,
        rss=np.nan,
        r2=np.nan,
        adj_r2=np.nan,
        f=f,
        f_p=float(f_upper(f, slopes, np.inf if family.discrete else df_resid)),
        deviance=totals.deviance,
        null_deviance=totals.null_deviance,
        **information(loglik, parameters, n),
    )
