"""A fitted model in words and tables, ready to be laid out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fitline.tables.result import Table


@dataclass(frozen=True)
class Description:
    title: str
    method: str
    equation: str = ""
    lead: Sequence[str] = ()
    tables: Mapping[str, Table] = field(default_factory=dict)
    facts: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
