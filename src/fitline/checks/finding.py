"""What a check reports."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Status = Literal["flagged", "ok", "handled", "remark", "not run"]

# Each check's chance of a false alarm. Six of them, and leverage, stay within 5% together.
ALARM = 0.006


class CannotRun(Exception):
    """The reason that a check has no verdict."""


class DoesNotApply(CannotRun):
    """The check has no meaning for this kind of model."""


class Remedy(NamedTuple):
    """Options of `refit` that were tried, or None, and what came of them."""

    options: dict[str, Any] | None
    outcome: str


class Plan(NamedTuple):
    """Options of `refit`, sentences on what they do and bring, and the findings that are `left`."""

    options: dict[str, Any]
    actions: Sequence[str]
    outcomes: Sequence[str]
    left: Sequence[str]


class Cause(NamedTuple):
    """What in the table is behind a finding, where a remedy needs to know."""

    kind: Literal["code", "clusters", "category", "time", "season", "yes/no", "count"]
    column: str = ""
    value: float = 0.0  # the code, or the steps in a season


@dataclass
class Finding:
    """The verdict of one check.

    `status` is "flagged", "ok", "handled" (present, but the model allows for it), "not run", or
    "remark": worth knowing, but no cause for a refit, such as too few rows to tell.
    `rows` are the data rows to blame, counted from 0, and `terms` the terms. `applies` is false
    for a check that was not run because the model's family makes no such assumption.
    """

    name: str
    status: Status
    message: str
    statistics: dict[str, Any] = field(default_factory=dict)
    rows: Sequence[int] = ()
    terms: Sequence[str] = ()
    applies: bool = True
    cause: Cause | None = field(default=None, repr=False)
    trial: Callable[[], Remedy] | None = field(default=None, repr=False)
    tried: Remedy | None = None

    @property
    def flagged(self) -> bool:
        return self.status == "flagged"

    @property
    def remedy(self) -> dict[str, Any] | None:
        """Options for `model.refit`, or None. On large data, asking for it is what tries it."""
        if self.tried is None and self.trial is not None:
            self.tried, self.trial = self.trial(), None
        return None if self.tried is None else self.tried.options

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"trial": None}


class FindingsByName(Mapping[str, Finding]):
    """`is_planned` says whether a plan has been looked for, and `planned` is what was found."""

    is_planned = False
    planned: Plan | None = None

    def __init__(self, findings: Sequence[Finding]) -> None:
        self._findings = {finding.name: finding for finding in findings}

    def __getitem__(self, name: str) -> Finding:
        return self._findings[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._findings)

    def __len__(self) -> int:
        return len(self._findings)

    @property
    def flagged(self) -> list[str]:
        """The names of the findings that are flagged."""
        return [name for name, finding in self.items() if finding.flagged]


def verdict(present: bool, handled: bool = False) -> Status:
    return "ok" if not present else "handled" if handled else "flagged"


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{share:.1%}" if share >= 0.001 else "under 0.1%"
