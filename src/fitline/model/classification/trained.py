"""Everything that a fitted classifier knows, and how it is saved."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.core.arrays import Array
from fitline.formula.survey import Tally
from fitline.model.classification.examples import Encoding
from fitline.model.classification.learners import LinearRule, NeighbourRule, Rule
from fitline.model.saving import records
from fitline.passes.read_settings import ReadSettings

_LINEAR_RULE = records.Keys(LinearRule, "scores mistakes")
_NEIGHBOUR_RULE = records.Keys(
    NeighbourRule, "centre scale points codes rows classes metric k scores"
)


def _rule_keys(method: str) -> records.Keys[Any]:
    return _NEIGHBOUR_RULE if method == "neighbors" else _LINEAR_RULE


@dataclass(frozen=True)
class Trained:
    """`confusions` are held-out counts by method.

    `lines` lead to a neighbour rule's rows in the user's file.
    """

    encoding: Encoding
    method: str
    rule: Rule
    confusions: Mapping[str, Array]
    tally: Tally
    notes: Sequence[str]
    read_settings: ReadSettings
    lines: Array | None = None

    def labels(self) -> list[Any]:
        """The classes in the type that the user's column had."""
        spec, classes = self.encoding.design.spec, self.encoding.classes
        kind = spec.kinds[spec.response_fields[0].name]
        if kind == "boolean" and set(classes) <= {"TRUE", "FALSE"}:
            return [name == "TRUE" for name in classes]
        for convert in (int, float) if kind in ("number", "labelled") else ():
            try:
                if len(set(map(convert, classes))) == len(classes):
                    return list(map(convert, classes))
            except ValueError:
                continue
        return list(classes)

    def to_record(self) -> records.Record:
        return {
            "design": records.design_record(self.encoding.design),
            "classes": self.encoding.classes,
            "rule": _rule_keys(self.method).record(self.rule),
            "tally": records.TALLY.record(self.tally),
            "carried": records.read_settings_record(self.read_settings),
            **records.Keys(Trained, "method confusions notes lines").record(self),
        }

    @staticmethod
    def from_record(record: records.Record) -> Trained:
        encoding = Encoding(records.design_from(record["design"]), record["classes"])
        rule = _rule_keys(record["method"]).restore(record["rule"])
        if not _suits(rule, len(encoding.design.columns), len(encoding.classes)):
            raise ValueError("the rule does not fit the design")
        return Trained(
            encoding=encoding,
            rule=rule,
            tally=records.tally_from(record["tally"]),
            read_settings=records.read_settings_from(
                record["carried"], encoding.design.spec, encoding.design.levels
            ),
            **{key: record[key] for key in ("method", "confusions", "notes", "lines")},
        )


def _suits(rule: Rule, width: int, classes: int) -> bool:
    """The kernels check no bounds, so a rule from a file is checked here."""
    if isinstance(rule, LinearRule):
        return rule.scores.shape in ((1 + width, classes), (1 + width, 1))
    return bool(
        rule.points.shape == (len(rule.codes), width) == (len(rule.rows), len(rule.scale))
        and len(rule.centre) == width
        and np.isfinite(rule.points).all()
        and 0 <= rule.codes.min() <= rule.codes.max() < rule.classes == classes
        and 1 <= rule.k <= len(rule.codes)
    )
