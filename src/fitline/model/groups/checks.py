"""The checks of each group of `by`, as a table and in words."""

from fitline.errors import counted, listed
from fitline.model.linear import Model
from fitline.render.description import GroupVerdicts
from fitline.render.findings import problem_names
from fitline.tables.result import Table

_SEPARATOR = ", "


def flagged_and_note(model: Model) -> tuple[str, str]:
    """The note is empty unless no check could run."""
    findings = model.check(remedies=False)
    relevant = [finding for finding in findings.values() if finding.applies]
    if all(finding.status == "not run" for finding in relevant):
        return "", f"No check could run. {relevant[0].message}"
    return _SEPARATOR.join(findings.flagged), ""


def checks_by_group(checks: Table) -> dict[str, dict[str, object]]:
    """As `--json` prints them."""
    return {
        row["group"]: {"flagged": _names(row["flagged"]), "note": row["note"]} for row in checks
    }


def _names(flagged: str) -> list[str]:
    return flagged.split(_SEPARATOR) if flagged else []


def verdicts_of(checks: Table) -> GroupVerdicts:
    problems: dict[str, str] = {}
    unchecked: dict[str, list[str]] = {}
    for row in checks:
        if row["flagged"]:
            problems[row["group"]] = problem_names(_names(row["flagged"]))
        elif row["note"]:
            unchecked.setdefault(row["note"], []).append(row["group"])
    notes = [f"For {listed(names)}: {note}" for note, names in unchecked.items()]
    checked = len(checks) - sum(map(len, unchecked.values()))
    if not checked:
        return GroupVerdicts("No group could be checked.", problems, notes)
    headline = f"{len(problems):,} of {counted(checked, 'group')} flagged."
    if checked < len(checks):
        headline += f" Not checked: {len(checks) - checked:,} more."
    if problems:
        notes.append(
            "Chance alone flags up to one healthy group in twenty. For a group's details and "
            "plan, use groups[name].check() in Python."
        )
    return GroupVerdicts(headline, problems, notes)
