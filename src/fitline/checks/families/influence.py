"""Residuals and influence in a family. The parts are those of its working rows."""

import numpy as np

from fitline.checks.influence import Columns
from fitline.core.arrays import Array
from fitline.methods.families.likelihood import Likelihood, Observed
from fitline.passes.regression import ResidualBlock
from fitline.stats.distributions import normal_quantile
from fitline.tables.block import row_hashes


def fitted_means(likelihood: Likelihood, part: ResidualBlock) -> Array:
    """A separated row's is its own response."""
    return _means(likelihood, likelihood.observed(part))


def _means(likelihood: Likelihood, observed: Observed) -> Array:
    return np.where(observed.weights > 0, likelihood.family.mean(observed.eta), observed.y)


def influence_columns(
    likelihood: Likelihood, dispersion: float, part: ResidualBlock, extra_df: int
) -> Columns:
    """As in R: `rstandard` is the standardised deviance residual, and `cooks_d` uses Pearson's."""
    y, weights, eta = observed = likelihood.observed(part)
    mean, deviances, hat = (
        _means(likelihood, observed),
        likelihood.family.deviances(y, eta),
        part.hat,
    )
    squares = weights * np.maximum(deviances, 0.0)
    with np.errstate(divide="ignore", invalid="ignore"):
        slack = np.where(hat < 1, 1 - hat, np.nan)
        pearson_squares = part.weighted_residuals**2 / slack / dispersion
        rstudent = np.sign(y - mean) * np.sqrt(squares / dispersion + hat * pearson_squares)
        columns = {
            "row": part.block.row_numbers(),
            "fitted": mean,
            "residual": y - mean,
            "hat": hat,
            "rstandard": np.sign(y - mean) * np.sqrt(squares / slack / dispersion),
            "rstudent": rstudent,
            "cooks_d": pearson_squares * hat / (slack * (part.solution.rank + extra_df)),
            "dffits": rstudent * np.sqrt(hat / slack),
        }
    uniform = (row_hashes([columns["row"] + 1.0], len(y)) >> np.uint64(11)) * 2.0**-53
    randomised, least = _quantile_residuals(likelihood, observed, mean, deviances, uniform)
    return columns | {"quantile": randomised, "least_quantile": least}


def _quantile_residuals(
    likelihood: Likelihood, observed: Observed, mean: Array, deviances: Array, uniform: Array
) -> tuple[Array, Array]:
    """The normal quantile of each row's place in its distribution (Dunn and Smyth, 1996).

    A count is placed at random within its own step; and then at the end nearest the middle, which
    is as far out as it can be shown to be. A separated row has neither.
    """
    family, y, weights = likelihood.family, observed.y, observed.weights
    if likelihood.response.quasi:
        return np.full(len(y), np.nan), np.full(len(y), np.nan)
    size = likelihood.sizes(np.where(weights > 0, weights, np.nan))
    with np.errstate(all="ignore"):
        below, above = family.tails(y, mean, size)
        own = np.exp(family.saturated(y, size) - size * deviances / 2)
    own = np.where(weights > 0, own if family.discrete else 0.0, np.nan)

    def quantile(less: Array, more: Array) -> Array:
        return np.sign(less - more) * -normal_quantile(np.clip(np.minimum(less, more), 1e-300, 0.5))

    randomised = quantile(below + uniform * own, above + (1 - uniform) * own)
    return randomised, quantile(below + own, above + own)


def overview_columns(
    likelihood: Likelihood, dispersion: float, part: ResidualBlock, extra_df: int
) -> Columns:
    """For the checks and charts, which judge each row by its quantile residual if it has one."""
    columns = influence_columns(likelihood, dispersion, part, extra_df)
    observed = likelihood.observed(part)
    if not likelihood.response.quasi:
        columns["rstandard"] = columns["quantile"]
    return columns | {"linear": np.where(observed.weights > 0, observed.eta, np.nan)}
