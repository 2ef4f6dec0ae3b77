"""What `check` returns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from fitline.checks.finding import Finding, FindingsByName, Plan
from fitline.render.findings import findings_text
from fitline.tables.result import plain


class Findings(FindingsByName):
    """The findings by name, such as `findings["outliers"]`. It prints as the plan and verdicts."""

    def __init__(self, findings: Sequence[Finding], planner: Callable[[], Plan | None]) -> None:
        super().__init__(findings)
        self._planner: Callable[[], Plan | None] | None = planner

    @property
    def plan(self) -> dict[str, Any] | None:
        """Options of `model.refit` for all the findings together, or None.

        On large data, asking for it is what looks for it.
        """
        if not self.is_planned and self._planner is not None:
            self.planned, self.is_planned = self._planner(), True
        return None if self.planned is None else dict(self.planned.options)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_planner": None}

    def __repr__(self) -> str:
        return findings_text(self)

    def _repr_html_(self) -> str:
        from fitline.render.page import notebook_view

        return notebook_view(findings=self)

    def to_dict(self) -> dict[str, Any]:
        """The findings as `--json` prints them. Remedies are tried if a plan was looked for."""
        fields = "flagged", "status", "message", "statistics", "rows", "terms"
        for finding in self.values() if self.is_planned else ():
            _ = finding.remedy
        return {
            name: plain({field: getattr(finding, field) for field in fields})
            | dict(zip(("remedy", "remedy_outcome"), finding.tried or (None, None), strict=True))
            for name, finding in self.items()
        }
