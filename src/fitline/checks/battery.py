"""Run the checks."""

from importlib import import_module

from fitline.checks import (
    autocorrelation,
    codes,
    collinearity,
    heteroscedasticity,
    leverage,
    nonlinearity,
    normality,
    outliers,
    response,
)
from fitline.checks.finding import CannotRun, DoesNotApply, Finding
from fitline.checks.subject import Subject
from fitline.methods.state import Fit

CHECKS = {
    "response": response.check,
    "nonlinearity": nonlinearity.check,
    "autocorrelation": autocorrelation.check,
    "heteroscedasticity": heteroscedasticity.check,
    "outliers": outliers.check,
    "leverage": leverage.check,
    "collinearity": collinearity.check,
    "normality": normality.check,
}
# A family has these too. Its checks are loaded only for it.
FAMILY_CHECKS = {
    "separation": "separation",
    "calibration": "calibration",
    "overdispersion": "overdispersion",
    "excess_zeros": "zeros",
    "outliers": "outliers",
}

# The statistics that a finding always has. They are None where the check has no verdict.
_ALWAYS = {
    "response": (),
    "nonlinearity": ("reset_f", "reset_p"),
    "autocorrelation": ("durbin_watson", "durbin_watson_p", "breusch_godfrey", "breusch_godfrey_p"),
    "heteroscedasticity": ("breusch_pagan", "breusch_pagan_p"),
    "outliers": ("p_bonferroni",),
    "leverage": ("max_hat",),
    "collinearity": ("gvif",),
    "normality": ("shapiro_wilk", "shapiro_wilk_p"),
    "separation": ("separated_rows",),
    "calibration": ("hosmer_lemeshow", "hosmer_lemeshow_p"),
    "overdispersion": ("dispersion", "dispersion_p"),
    "excess_zeros": ("zeros", "expected_zeros", "zeros_p"),
}


def checks_for(fit: Fit) -> list[str]:
    return list(CHECKS if fit.likelihood is None else FAMILY_CHECKS | CHECKS)


def run_check(name: str, subject: Subject | CannotRun) -> Finding:
    try:
        if isinstance(subject, CannotRun):
            raise subject
        finding = codes.find(subject) if name == "outliers" else None
        if finding is None:
            finding = _family_check(name, subject) if subject.likelihood else CHECKS[name](subject)
    except CannotRun as reason:
        applies = not isinstance(reason, DoesNotApply)
        finding = Finding(name, "not run", str(reason), applies=applies)
    finding.statistics = dict.fromkeys(_ALWAYS[name]) | finding.statistics
    return finding


def _family_check(name: str, subject: Subject) -> Finding:
    assert subject.likelihood is not None
    if name == "normality":
        raise DoesNotApply("This family does not assume normal errors.")
    if name == "heteroscedasticity" and subject.likelihood.family.discrete:
        raise DoesNotApply("In this family the variance follows from the mean.")
    if name in FAMILY_CHECKS:
        return import_module(f"fitline.checks.families.{FAMILY_CHECKS[name]}").check(subject)
    if not subject.regression.solution.rank:
        raise CannotRun("Every row is separated, so nothing is left to examine.")
    return CHECKS[name](subject)
