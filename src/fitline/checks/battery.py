"""Run the checks."""

from fitline.checks import (
    autocorrelation,
    collinearity,
    heteroscedasticity,
    leverage,
    nonlinearity,
    normality,
    outliers,
)
from fitline.checks.finding import CannotRun, Finding
from fitline.checks.subject import Subject

CHECKS = {
    "nonlinearity": nonlinearity.check,
    "autocorrelation": autocorrelation.check,
    "heteroscedasticity": heteroscedasticity.check,
    "outliers": outliers.check,
    "leverage": leverage.check,
    "collinearity": collinearity.check,
    "normality": normality.check,
}
# The statistics that a finding always has. They are None where the check has no verdict.
_ALWAYS = {
    "nonlinearity": ("reset_f", "reset_p"),
    "autocorrelation": ("durbin_watson", "durbin_watson_p", "breusch_godfrey", "breusch_godfrey_p"),
    "heteroscedasticity": ("breusch_pagan", "breusch_pagan_p"),
    "outliers": ("p_bonferroni",),
    "leverage": ("max_hat",),
    "collinearity": ("gvif",),
    "normality": ("shapiro_wilk", "shapiro_wilk_p"),
}


def run_check(name: str, subject: Subject | CannotRun) -> Finding:
    try:
        if isinstance(subject, CannotRun):
            raise subject
        finding = CHECKS[name](subject)
    except CannotRun as reason:
        finding = Finding(name, "not run", str(reason))
    finding.statistics = dict.fromkeys(_ALWAYS[name]) | finding.statistics
    return finding
