"""The result of `model.check()`."""

from typing import Any

from fitline.checks.finding import FindingsByName
from fitline.render.findings import findings_text
from fitline.tables.result import plain


class Findings(FindingsByName):
    """The seven findings by name, such as `findings["outliers"]`. It prints as the verdicts."""

    def __repr__(self) -> str:
        return findings_text(self)

    def _repr_html_(self) -> str:
        from fitline.render.page import notebook_view

        return notebook_view(findings=self)

    def to_dict(self) -> dict[str, Any]:
        """The findings as `--json` prints them. It tries no remedy that has not been tried."""
        fields = "flagged", "status", "message", "statistics", "rows", "terms"
        return {
            name: plain({field: getattr(finding, field) for field in fields})
            | dict(zip(("remedy", "remedy_outcome"), finding.tried or (None, None), strict=True))
            for name, finding in self.items()
        }
