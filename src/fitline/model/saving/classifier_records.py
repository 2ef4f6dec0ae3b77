"""What a saved classifier holds."""

from typing import Any

import numpy as np

from fitline.core.classify.calibration import Calibration
from fitline.model.classification.examples import Encoding
from fitline.model.classification.imputing import Imputer
from fitline.model.classification.learners import LinearRule, NeighbourRule, Rule
from fitline.model.classification.trained import Assessment, Trained
from fitline.model.saving import records
from fitline.model.saving.records import Keys, Record

_LINEAR_RULE = Keys(LinearRule, "scores mistakes", later="penalty converged")
_NEIGHBOUR_RULE = Keys(NeighbourRule, "centre scale points codes rows classes metric k scores")
_TRAINED = Keys(Trained, "method confusions notes lines")
_CALIBRATION = Keys(Calibration, "slope intercepts rows")
_ASSESSMENT = Keys(Assessment, "score log_loss auc confusion beats_baseline by_method search")
_IMPUTER = Keys(Imputer, "fills had_gaps")


def classifier_record(trained: Trained) -> Record:
    rule = _rule_keys(trained.method).record(trained.rule)
    record = {
        "design": records.design_record(trained.encoding.design),
        "classes": trained.encoding.classes,
        "tally": records.TALLY.record(trained.tally),
        "carried": records.read_settings_record(trained.read_settings),
        **_TRAINED.record(trained),
    }
    if trained.calibration is None or trained.assessment is None:
        return record | {"rule": rule}
    imputer = trained.encoding.imputer
    # Under a new key, so that an earlier release refuses the rule and does not use it uncalibrated.
    return record | {
        "calibrated_rule": rule,
        "calibration": _CALIBRATION.record(trained.calibration),
        "assessment": _ASSESSMENT.record(trained.assessment),
        "imputer": None if imputer is None else _IMPUTER.record(imputer),
        "class_weights": trained.class_weights,
    }


def classifier_from(record: Record) -> Trained:
    design, classes = records.design_from(record["design"]), record["classes"]
    imputer = _IMPUTER.restore(record["imputer"]) if record.get("imputer") else None
    encoding, tally = Encoding(design, classes, imputer), records.tally_from(record["tally"])
    own = {name: record[key] for key, name in _TRAINED.attributes.items()}
    rule = _rule_keys(record["method"]).restore(record.get("rule") or record["calibrated_rule"])
    if not _suits(rule, encoding.width, len(classes)):
        raise ValueError("the rule does not fit the design")
    if "rule" not in record:
        own["calibration"] = _CALIBRATION.restore(record["calibration"])
        own["assessment"] = _ASSESSMENT.restore(record["assessment"])
        own["class_weights"] = record["class_weights"]
        for by_class in (own["calibration"].intercepts, own["class_weights"]):
            if by_class is not None and by_class.shape != (len(classes),):
                raise ValueError("the calibration or the weights do not fit the classes")
    settings = records.read_settings_from(record["carried"], design.spec, design.levels)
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
