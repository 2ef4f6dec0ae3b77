"""The negative binomial's theta, by maximum likelihood at given means."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fitline.core.arrays import Array
from fitline.core.families import POISSON_THETA, NegativeBinomial
from fitline.passes.regression import Regression, ResidualBlock

if TYPE_CHECKING:
    from fitline.methods.families.likelihood import Likelihood

_WIDTH = 1e-4  # of the difference in log theta that gives the curvature


def with_best_theta(
    family: NegativeBinomial, likelihood: Likelihood, regression: Regression
) -> NegativeBinomial:
    """Newton's method on log theta, kept within the bracket that the signs have shown."""

    def slopes(log_theta: float, part: ResidualBlock) -> Array:
        y, weights, eta = likelihood.observed(part)
        trials = (replace(family, theta=np.exp(log_theta + shift)) for shift in (0.0, _WIDTH))
        return np.array([own.theta * weights @ own.theta_scores(y, eta) for own in trials])

    position, low, high = np.log(min(family.theta, 1e4)), -30.0, np.inf
    for _ in range(100):
        slope, ahead = regression.reduce(partial(slopes, position))
        low, high = (position, high) if slope > 0 else (low, position)
        step = slope * _WIDTH / (slope - ahead) if ahead < slope else np.copysign(np.inf, slope)
        position += float(np.clip(step, -2, 2))
        if not low <= position <= high:
            position = (low + high) / 2
        if np.exp(position) > 1e7 * max(likelihood.response.mean, 1.0):
            return replace(family, theta=POISSON_THETA)
        if min(abs(step), high - low) < 1e-7:
            break
    return replace(family, theta=float(np.exp(position)))
