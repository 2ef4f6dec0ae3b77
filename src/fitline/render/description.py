"""A fitted model in words and tables, ready to be laid out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fitline.tables.result import Table


class Fact(NamedTuple):
    """A statistic, the words that follow it, and the digits that a terminal shows."""

    value: float
    rest: str = ""
    digits: int = 6


@dataclass(frozen=True)
class GroupVerdicts:
    """What the checks found in many groups. `problems` are in words, by group."""

    headline: str
    problems: Mapping[str, str]
    notes: Sequence[str]


@dataclass(frozen=True)
class Description:
    """`effects` are sentences, which the report puts before the tables."""

    title: str
    method: str
    equation: str = ""
    lead: Sequence[str] = ()
    tables: Mapping[str, Table] = field(default_factory=dict)
    facts: Mapping[str, Fact] = field(default_factory=dict)
    notes: Sequence[str] = ()
    effects: Sequence[str] = ()
