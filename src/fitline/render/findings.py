"""Findings in words: the verdicts, and each remedy as a call or a command."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fitline.checks.finding import Finding, FindingsByName, Plan
from fitline.errors import counted
from fitline.render.description import GroupVerdicts
from fitline.render.text import wrapped
from fitline.tables.display import printable

TITLES = {
    "response": "Response",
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
_PROBLEMS = {
    "response": "the kind of response",
    "normality": "non-normality",
    "calibration": "poor calibration",
}
_LABELS = {
    "flagged": "PROBLEM",
    "ok": "ok",
    "handled": "handled",
    "remark": "remark",
    "not run": "not run",
}
_PRINTED_GROUPS = 30

Spelling = Callable[[Mapping[str, Any]], str]


def as_call(options: Mapping[str, Any]) -> str:
    return f"model.refit({', '.join(f'{name}={value!r}' for name, value in options.items())})"


def problem_names(names: Sequence[str]) -> str:
    return ", ".join(_PROBLEMS.get(name, TITLES[name].lower()) for name in names)


def plan_ending(plan: Plan) -> str:
    left = f"It leaves {problem_names(plan.left)}." if plan.left else "No problem is left."
    return " ".join((*plan.outcomes, left))


def plan_text(findings: FindingsByName, spell: Spelling = as_call, title: str = "Plan") -> str:
    if (plan := findings.planned) is None:
        return ""
    lines = [wrapped(f"{title}, for {problem_names(findings.flagged)}.")]
    lines += [wrapped(own, f"  {n}. ", " " * 5) for n, own in enumerate(plan.actions, 1)]
    lines += [f"    {printable(spell(plan.options))}", wrapped(plan_ending(plan), "  ")]
    return "\n".join(lines)


def shows_remedy(findings: FindingsByName, finding: Finding) -> bool:
    return bool(
        finding.tried and (findings.planned is None or finding.name in findings.planned.left)
    )


def headline(findings: FindingsByName) -> str:
    relevant = in_order(findings)
    skipped = sum(finding.status == "not run" for finding in relevant)
    if skipped == len(relevant):
        return "No check could run."
    text = "No problem found."
    if findings.flagged:
        names = problem_names(findings.flagged)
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


def findings_text(findings: FindingsByName) -> str:
    return "\n\n".join(filter(None, (plan_text(findings), verdicts_text(findings))))


def verdicts_text(
    findings: FindingsByName, spell: Spelling = as_call, ask: str = "check(remedies=True)"
) -> str:
    lines, indent = [wrapped(f"Checks. {headline(findings)}")], " " * 11
    for finding in in_order(findings):
        status = f"  {_LABELS[finding.status]:<9}"
        lines.append(wrapped(f"{TITLES[finding.name]}. {finding.message}", status, indent))
        if finding.tried and shows_remedy(findings, finding):
            options, outcome = finding.tried
            lines.append(wrapped(f"Remedy. {outcome}" if options else outcome, indent, indent))
            lines += [f"{indent}  {printable(spell(options))}"] if options else []
    if findings.flagged and not findings.is_planned:
        lines.append(f"For a plan that mends the fit, use {ask}.")
    return "\n".join(lines)


def group_verdicts_text(verdicts: GroupVerdicts) -> str:
    lines = [wrapped(f"Checks. {verdicts.headline}")]
    for name, problems in list(verdicts.problems.items())[:_PRINTED_GROUPS]:
        lines.append(wrapped(f"{name}: {problems}", "  ", "    "))
    if (more := len(verdicts.problems) - _PRINTED_GROUPS) > 0:
        lines.append(f"  ({more:,} more, which --json lists)")
    return "\n".join((*lines, *map(wrapped, verdicts.notes)))
