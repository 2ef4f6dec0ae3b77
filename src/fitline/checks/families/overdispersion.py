"""Do counts or shares vary more than their family allows?

Each row's squared Pearson residual, less the part that its own sign explains, has mean 1 and
variance 2 whatever its expected count (Farrington, 1996). Rows of small expected count have very
long tails and say little, so they count for less, as in the score test of Dean and Lawless (1989).
"""

import numpy as np

from fitline.checks.finding import ALARM, DoesNotApply, Finding, verdict
from fitline.checks.subject import Subject
from fitline.core.arrays import Array
from fitline.core.families import Binomial, Poisson
from fitline.passes.regression import ResidualBlock
from fitline.stats.distributions import chi2_upper
from fitline.tables.display import p_text

_RATIO_THAT_MATTERS = 1.2  # of the variance: standard errors are then a tenth too small


def check(subject: Subject) -> Finding:
    likelihood, regression = subject.likelihood, subject.regression
    assert likelihood is not None
    family, binomial = likelihood.family, isinstance(likelihood.family, Binomial)
    if not isinstance(family, Binomial | Poisson) or likelihood.response.quasi:
        raise DoesNotApply("This model estimates its own dispersion.")
    if likelihood.is_binary:
        raise DoesNotApply("A response of two values has the variance that its mean gives it.")
    subject.require_residuals(3)

    def sums(part: ResidualBlock) -> Array:
        y, weights, eta = likelihood.observed(part)
        mean, size = family.mean(eta), likelihood.sizes(np.where(weights > 0, weights, 1.0))
        variance, repeats = family.variance(mean), weights / size
        slope, spare = (1 - 2 * mean, np.maximum(1 - 1 / size, 0.0)) if binomial else (1.0, 1.0)
        share = size * variance / (1 + size * variance)
        squares = (size * (y - mean) ** 2 - slope * (y - mean)) * size / (1 + size * variance)
        excess = repeats @ (squares - share) + (share * spare) @ part.hat
        return np.array(
            [excess, repeats @ (share * spare), repeats @ (2 * share**2 * spare), repeats.sum()]
        )

    excess, expected, variance, count = regression.reduce(sums).tolist()
    df = 2 * expected**2 / max(variance, 1e-300)  # of the chi-square with that mean and variance
    p = chi2_upper(df * (1 + excess / expected), df) if expected > 0 else 1.0
    ratio = regression.rss / (count - regression.solution.rank - regression.extra_df)
    present = (
        p < ALARM / 2 and max(ratio, 1 + excess / max(expected, 1e-300)) >= _RATIO_THAT_MATTERS
    )

    evidence = f"The variance is {ratio:.3g} times the {family.name}'s ({p_text(p)})."
    if present:
        message = evidence + subject.handled.get(
            "overdispersion", " The standard errors are too small, and so are the p-values."
        )
    else:
        message = f"No clear excess of scatter. {evidence}"
    status = verdict(present, "overdispersion" in subject.handled)
    return Finding("overdispersion", status, message, {"dispersion": ratio, "dispersion_p": p})
