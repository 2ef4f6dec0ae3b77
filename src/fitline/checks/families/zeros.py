"""Does a count have more zeros than the fit expects?"""

import numpy as np

from fitline.checks.finding import ALARM, DoesNotApply, Finding, verdict
from fitline.checks.subject import Subject
from fitline.core.arrays import Array
from fitline.core.families import NegativeBinomial, Poisson
from fitline.passes.regression import ResidualBlock
from fitline.stats.distributions import poisson_upper
from fitline.tables.display import p_text

_RATIO_THAT_MATTERS, _SHARE_THAT_MATTERS = 1.1, 0.01  # of the zeros expected, and of the rows


def is_count(subject: Subject) -> bool:
    likelihood = subject.likelihood
    assert likelihood is not None
    return (
        isinstance(likelihood.family, Poisson | NegativeBinomial) and not likelihood.response.quasi
    )


def frequencies(subject: Subject, counts: Array) -> Array:
    """For each count: the rows that have it, the rows expected to, and the variance of that."""
    likelihood = subject.likelihood
    assert likelihood is not None
    family = likelihood.family

    def sums(part: ResidualBlock) -> Array:
        y, weights, eta = likelihood.observed(part)
        size = likelihood.sizes(np.where(weights > 0, weights, 1.0))
        values = counts[:, None] / size
        chances = np.exp(family.saturated(values, size) - size * family.deviances(values, eta) / 2)
        found = np.rint(y * size) == counts[:, None]
        return np.array([found, chances, chances * (1 - chances)]) @ (weights / size)

    return subject.regression.reduce(sums, width=len(counts))


def check(subject: Subject) -> Finding:
    if not is_count(subject):
        raise DoesNotApply("The response is not a count.")
    subject.require_residuals(3)
    found, expected, variance = frequencies(subject, np.zeros(1))[:, 0].tolist()
    # A scaled Poisson count of the same mean and variance keeps the long tail of a small mean.
    scale = max(variance, 1e-300) / max(expected, 1e-300)
    p = poisson_upper(found / scale, expected / scale)
    large = (
        found >= _RATIO_THAT_MATTERS * expected + 1
        and found - expected >= _SHARE_THAT_MATTERS * subject.regression.count
    )
    present = p < ALARM and large

    evidence = f"{found:,.8g} zeros, where the fit expects {expected:,.1f} ({p_text(p)})."
    message = f"Too many rows are zero: {evidence}" if present else f"No clear excess: {evidence}"
    statistics = {"zeros": found, "expected_zeros": expected, "zeros_p": p}
    return Finding("excess_zeros", verdict(present), message, statistics)
