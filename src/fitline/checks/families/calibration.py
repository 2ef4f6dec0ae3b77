"""Do events happen as often as the fit says? By tenths of the rows (Hosmer and Lemeshow, 1980)."""

import numpy as np

from fitline.checks.finding import ALARM, CannotRun, DoesNotApply, Finding, percent, verdict
from fitline.checks.subject import Subject
from fitline.core.arrays import Array
from fitline.core.families import Binomial
from fitline.passes.regression import ResidualBlock
from fitline.stats.distributions import chi2_upper
from fitline.tables.display import p_text

_BINS = 10
_LEAST_VARIANCE = 2.0  # of a bin's count of events, below which it joins its neighbour
_GAP_THAT_MATTERS = 0.05  # of the rarer outcome's count


def bins_of(subject: Subject) -> Array:
    """For each bin of fitted chances: its trials, events, expected events and their variance."""
    likelihood, linear = subject.likelihood, subject.overview.sample["linear"]
    assert likelihood is not None
    # The margin keeps rows of one cell together, whatever the last bits of their fits.
    edges = np.unique(np.nanquantile(linear, np.arange(1, _BINS) / _BINS, method="lower")) + 1e-9

    def sums(part: ResidualBlock) -> Array:
        y, weights, eta = likelihood.observed(part)
        mean, which = likelihood.family.mean(eta), np.searchsorted(edges, eta)
        values = 1.0, y, mean, mean * (1 - mean)
        return np.array([np.bincount(which, weights * own, len(edges) + 1) for own in values]).T

    bins = [np.zeros(4)]
    for own in subject.regression.reduce(sums):
        if bins[-1][3] < _LEAST_VARIANCE:
            bins[-1] += own
        else:
            bins.append(own)
    if len(bins) > 1 and bins[-1][3] < _LEAST_VARIANCE:
        last = bins.pop()
        bins[-1] += last
    return np.array(bins).T


def check(subject: Subject) -> Finding:
    assert subject.likelihood is not None
    if not isinstance(subject.likelihood.family, Binomial):
        raise DoesNotApply("The fitted values are not chances.")
    subject.require_residuals(3)
    trials, events, expected, variance = bins_of(subject)
    if len(trials) < 3:
        raise CannotRun("There are too few events, or too few different fitted chances.")

    terms = (events - expected) ** 2 / variance / subject.dispersion
    p, worst = chi2_upper(terms.sum(), len(terms) - 2), terms.argmax()
    rarer = min(expected.sum(), trials.sum() - expected.sum())
    present = p < ALARM / 2 and np.abs(events - expected).sum() >= _GAP_THAT_MATTERS * rarer
    evidence = (
        f"where the fit says {percent(expected[worst] / trials[worst])}, the event happens in "
        f"{percent(events[worst] / trials[worst])} (Hosmer-Lemeshow {p_text(p)})."
    )
    message = "The fitted chances are off: " if present else "No clear gap. At worst, "
    statistics = {"hosmer_lemeshow": float(terms.sum()), "hosmer_lemeshow_p": p}
    return Finding("calibration", verdict(present), message + evidence, statistics)
