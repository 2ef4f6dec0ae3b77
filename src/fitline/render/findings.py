"""Findings in words: the verdicts, and each remedy as a call or a command."""

from collections.abc import Callable, Mapping
from typing import Any

from fitline.checks.finding import Finding, FindingsByName
from fitline.errors import counted
from fitline.render.text import wrapped
from fitline.tables.display import printable

TITLES = {
    "nonlinearity": "Non-linearity",
    "autocorrelation": "Correlated errors",
    "heteroscedasticity": "Non-constant variance",
    "outliers": "Outliers",
    "leverage": "High leverage",
    "collinearity": "Collinearity",
    "normality": "Normality",
    "separation": "Separation",
    "calibration": "Calibration",
    "overdispersion": "Overdispersion",
    "excess_zeros": "Excess zeros",
}
_PROBLEMS = {"normality": "non-normality", "calibration": "poor calibration"}
_LABELS = {"flagged": "PROBLEM", "ok": "ok", "handled": "handled", "not run": "not run"}

Spelling = Callable[[Mapping[str, Any]], str]


def as_call(options: Mapping[str, Any]) -> str:
    return f"model.refit({', '.join(f'{name}={value!r}' for name, value in options.items())})"


def headline(findings: FindingsByName) -> str:
    relevant = in_order(findings)
    skipped = sum(finding.status == "not run" for finding in relevant)
    if skipped == len(relevant):
        return "No check could run."
    text = "No problem found."
    if findings.flagged:
        names = ", ".join(_PROBLEMS.get(name, TITLES[name].lower()) for name in findings.flagged)
        problems = counted(len(findings.flagged), "problem")
        text = f"{problems} found: {names}."
    if skipped:
        text += f" {skipped} of the {len(relevant)} checks could not run."
    return text


def in_order(findings: FindingsByName) -> list[Finding]:
    """Those that apply to the model, the flagged ones first."""
    return sorted(
        (own for own in findings.values() if own.applies), key=lambda finding: not finding.flagged
    )


def findings_text(
    findings: FindingsByName, spell: Spelling = as_call, ask: str = "check(remedies=True)"
) -> str:
    lines, indent = [wrapped(f"Checks. {headline(findings)}")], " " * 11
    for finding in in_order(findings):
        status = f"  {_LABELS[finding.status]:<9}"
        lines.append(wrapped(f"{TITLES[finding.name]}. {finding.message}", status, indent))
        if finding.tried and finding.tried.options:
            lines.append(wrapped(f"Remedy. {finding.tried.outcome}", indent, indent))
            lines.append(f"{indent}  {printable(spell(finding.tried.options))}")
        elif finding.tried:
            lines.append(wrapped(finding.tried.outcome, indent, indent))
    if any(finding.flagged and not finding.tried for finding in findings.values()):
        lines.append(f"To try remedies, use {ask}.")
    return "\n".join(lines)
