"""Are the residuals near enough to normal for prediction intervals? Shapiro-Wilk."""

import numpy as np

from fitline.checks.finding import ALARM, CannotRun, Finding, verdict
from fitline.checks.subject import Subject
from fitline.stats.shapiro import MOST_VALUES, shapiro_wilk
from fitline.tables.display import p_text

_SKEW_THAT_MATTERS, _KURTOSIS_THAT_MATTERS = 0.75, 1.5


def check(subject: Subject) -> Finding:
    subject.require_residuals(3)
    if "normality" in subject.handled:
        return Finding("normality", "handled", subject.handled["normality"].strip())
    n, sample = subject.regression.count, subject.overview.sample["scaled"][:MOST_VALUES]
    mean, second, third, fourth = subject.overview.powers / n
    variance = second - mean**2
    if variance < 1e-12 or np.ptp(sample) == 0:
        raise CannotRun("The residuals are all the same.")
    skew = float((third - 3 * mean * second + 2 * mean**3) / variance**1.5)
    central_fourth = fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4
    kurtosis = float(central_fourth / variance**2 - 3)
    w, p = shapiro_wilk(sample)
    skewed = abs(skew) > _SKEW_THAT_MATTERS
    present = p < ALARM and (skewed or abs(kurtosis) > _KURTOSIS_THAT_MATTERS)
    evidence = f"skewness {skew:.2f}, excess kurtosis {kurtosis:.2f}; Shapiro-Wilk {p_text(p)}"
    if len(sample) < n:
        evidence += f" on {len(sample):,} of the rows"
    statistics = {"shapiro_wilk": w, "shapiro_wilk_p": p}
    statistics |= {"skewness": skew, "excess_kurtosis": kurtosis}
    if present:
        if skewed:
            shape = f"have a long {'upper' if skew > 0 else 'lower'} tail"
        else:
            shape = "have heavy tails" if kurtosis > 0 else "fall into two clumps"
        message = (
            f"The residuals {shape} ({evidence}). Prediction intervals will be off; the estimates "
            "remain unbiased."
        )
    elif subject.regression.df_resid < 8:
        return Finding("normality", "remark", f"Too few rows to tell ({evidence}).", statistics)
    else:
        message = f"The residuals are near enough to normal ({evidence})."
    return Finding("normality", verdict(present), message, statistics)
