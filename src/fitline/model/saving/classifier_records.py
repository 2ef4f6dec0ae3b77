"""What a saved classifier holds."""

from typing import Any

import numpy as np

from fitline.model.classification.examples import Encoding
from fitline.model.classification.learners import LinearRule, NeighbourRule, Rule
from fitline.model.classification.trained import Trained
from fitline.model.saving import records
from fitline.model.saving.records import Keys, Record

_LINEAR_RULE = Keys(LinearRule, "scores mistakes")
_NEIGHBOUR_RULE = Keys(NeighbourRule, "centre scale points codes rows classes metric k scores")
_TRAINED = Keys(Trained, "method confusions notes lines")


def classifier_record(trained: Trained) -> Record:
    return {
        "design": records.design_record(trained.encoding.design),
        "classes": trained.encoding.classes,
        "rule": _rule_keys(trained.method).record(trained.rule),
        "tally": records.TALLY.record(trained.tally),
        "carried": records.read_settings_record(trained.read_settings),
        **_TRAINED.record(trained),
    }


def classifier_from(record: Record) -> Trained:
    design = records.design_from(record["design"])
    rule = _rule_keys(record["method"]).restore(record["rule"])
    if not _suits(rule, len(design.columns), len(record["classes"])):
        raise ValueError("the rule does not fit the design")
    encoding, tally = Encoding(design, record["classes"]), records.tally_from(record["tally"])
    settings = records.read_settings_from(record["carried"], design.spec, design.levels)
    own = {name: record[key] for key, name in _TRAINED.attributes.items()}
    return Trained(encoding, rule=rule, tally=tally, read_settings=settings, **own)


def _rule_keys(method: str) -> Keys[Any]:
    return _NEIGHBOUR_RULE if method == "neighbors" else _LINEAR_RULE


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
