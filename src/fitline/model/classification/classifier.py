"""The model that `classify` returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fitline.core.classify.scores import accuracies, hit_rates, majority
from fitline.errors import DataError, OptionError, listed, quoted, require_number
from fitline.model.base import FittedModel
from fitline.model.classification.charts import region_chart, rule_charts, share_charts
from fitline.model.classification.examples import sample_of
from fitline.model.classification.learners import NeighbourRule
from fitline.model.classification.trained import Labeller, Trained
from fitline.model.classification.validation import BASELINE, HeldOut, labels_of
from fitline.model.describing import rows_line
from fitline.model.saving import records
from fitline.model.saving.classifier_records import classifier_from, classifier_record
from fitline.passes.model_frame import ModelFrame
from fitline.render.chart import Chart
from fitline.render.description import Description
from fitline.tables.reading import Reading
from fitline.tables.result import Table

_SCORE_NAMES = {"log-loss": "log loss", "balanced-accuracy": "balanced accuracy", "auc": "AUC"}


class Classifier(FittedModel):
    """A fitted classifier. Every score is from rows that were held out while it learned.

    It has the `method` that was chosen, the `classes`, `log_loss`, `auc`, `accuracy` and
    `balanced_accuracy`. These scores allow for the method's having been chosen.

    >>> fitline.classify("kind ~ x", {"x": [1, 2, 3, 11, 12, 13], "kind": list("aaabbb")}).accuracy
    1.0
    """

    _KIND = "classifier"

    def __init__(
        self, trained: Trained, frame: ModelFrame | None = None, held_out: HeldOut | None = None
    ) -> None:
        super().__init__(trained.encoding.design.spec, trained.tally, trained.read_settings, frame)
        self._trained, self._held_out, own = trained, held_out, trained.assessment
        self._counts = own.confusion if own else trained.confusions[trained.method]
        self.method, self.classes = trained.method, trained.encoding.labels()
        self.accuracy, self.balanced_accuracy = accuracies(self._counts)
        self.log_loss, self.auc = (own.log_loss, own.auc) if own else (np.nan, np.nan)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_held_out": None}

    @property
    def comparison(self) -> Table:
        """method, log_loss, auc, accuracy, balanced_accuracy, chosen. The baseline is last."""
        confusions = {**self._trained.confusions, BASELINE: majority(self._counts)}
        own = self._trained.assessment
        scores = own.by_method if own else dict.fromkeys(confusions, (np.nan, np.nan))
        rows = [
            (name, *scores[name], *accuracies(counts), name == self.method)
            for name, counts in confusions.items()
        ]
        names = "method", "log_loss", "auc", "accuracy", "balanced_accuracy", "chosen"
        return Table.of_rows(names, rows)

    @property
    def coefficients(self) -> Table:
        """term, and for each class but the first its log odds against the first, in your units."""
        rule, encoding = self._trained.rule, self._trained.encoding
        if isinstance(rule, NeighbourRule):
            raise OptionError("Nearest neighbours have no coefficients. Use method='logistic'.")
        scores = rule.scores.copy()
        if calibration := self._trained.calibration:
            scores *= calibration.slope
            scores[0] += calibration.intercepts
        odds = scores if scores.shape[1] == 1 else scores[:, 1:] - scores[:, :1]
        columns = {f"log_odds_{name}": odds[:, j] for j, name in enumerate(encoding.classes[1:])}
        return Table({"term": ["(Intercept)", *encoding.names], **columns})

    @property
    def out_of_fold(self) -> Table:
        """The answers behind the scores: row (from 0), fold, true, label, and the shares."""
        if self._held_out is None:
            raise DataError("A loaded model holds no rows, so it has no out-of-fold shares.")
        rows, folds, codes, shares = self._held_out
        classes, names = np.array(self.classes, object), self._trained.encoding.classes
        labels = classes[labels_of(shares, self._trained.class_weights)]
        columns = {f"share_{name}": own for name, own in zip(names, shares, strict=True)}
        return Table(
            {"row": rows, "fold": folds + 1, "true": classes[codes], "label": labels, **columns}
        )

    @property
    def confusion(self) -> Table:
        """One row for each true class, and one column of counts for each predicted class."""
        classes, heading = list(self._trained.encoding.classes), "true"
        while heading in classes:
            heading += " class"
        return Table({heading: classes, **dict(zip(classes, self._counts.T, strict=True))})

    @property
    def per_class(self) -> Table:
        """class, rows, precision, recall."""
        classes, rows = list(self._trained.encoding.classes), self._counts.sum(axis=1)
        precision, recall = hit_rates(self._counts, 0), hit_rates(self._counts, 1)
        return Table({"class": classes, "rows": rows, "precision": precision, "recall": recall})

    @property
    def notes(self) -> list[str]:
        return list(self._trained.notes)

    def predict(
        self,
        data: Any,
        *,
        threshold: float | Mapping[Any, float] | None = None,
        neighbors: bool = False,
        reading: Reading | None = None,
    ) -> Table:
        """One row for each row given: label, a share for each class, note.

        `threshold` names the second of two classes wherever its share is at least so large;
        ``{"bad": 0.2}`` does that for any one class. `neighbors` adds the training rows behind
        each answer of a nearest-neighbour model.
        """
        return self._predict(data, self._predictor(neighbors, threshold), reading)

    def _predictor(self, neighbors: bool = False, threshold: Any = None) -> Labeller:
        if neighbors and self.method != "neighbors":
            raise OptionError(
                f"Only method='neighbors' has neighbours to show; this model is {self.method!r}."
            )
        own = None if threshold is None else self._threshold(threshold)
        return Labeller(self._trained, neighbors, own)

    def _threshold(self, given: Any) -> tuple[int, float]:
        if not self._trained.has_shares:
            raise OptionError(
                "This perceptron was saved without shares. Fit it anew for a threshold."
            )
        if not isinstance(given, Mapping) and len(self.classes) == 2:
            given = {self.classes[1]: given}
        if not isinstance(given, Mapping) or len(given) != 1:
            name = self._trained.encoding.classes[-1]
            raise OptionError(
                f"Give the threshold for one class, such as {{{name!r}: 0.2}} "
                f"(--threshold {name}=0.2)."
            )
        ((label, least),) = given.items()
        require_number("threshold", least, 0, 1)
        return self._trained.encoding.code_of(label, "threshold"), least

    def _method_line(self) -> str:
        rule, own = self._trained.rule, self._trained.assessment
        if isinstance(rule, NeighbourRule):
            line = f"Nearest neighbours, k = {rule.k}, {rule.metric} distance on scaled columns"
        elif rule.penalty is not None:
            line = f"Logistic regression, with a ridge penalty of {rule.penalty:g}"
        elif rule.mistakes is None:
            line = "Least squares, with the linear discriminant rule"
        else:
            outcome = "did not separate" if rule.mistakes[-1] else "separated"
            line = f"Perceptron, which {outcome} the classes in {len(rule.mistakes):,} epochs"
        if len(self._trained.confusions) > 1:
            score = _SCORE_NAMES.get(own.score, own.score) if own else "accuracy"
            line += f"; chosen by {score}"
        return line

    def _lead(self) -> list[str]:
        own, roles, where = self._trained.assessment, self._spec.roles, "held-out rows"
        if "cluster" in roles:
            where = f"held-out groups of {quoted(roles['cluster'])}"
        elif "order" in roles:
            where = f"rows later in {quoted(roles['order'])} than those it learned from"
        lead = [
            f"On {where} it is right {self.accuracy:.1%} of the time, against "
            f"{accuracies(majority(self._counts))[0]:.1%} for always naming the largest class."
        ]
        if own is None:
            return lead
        lead[0] += (
            f" Its log loss is {self.log_loss:.3g}, against {own.by_method[BASELINE][0]:.3g} for "
            f"knowing only how common each class is, and its AUC is {self.auc:.3f}."
        )
        if self._trained.class_weights is not None:
            lead.append("The class weights move the labels, and not the shares.")
        if not own.beats_baseline:
            subject = "No method" if len(own.by_method) > 2 else "Nothing"
            verdict = (
                f"{subject} beats the baseline: in {_SCORE_NAMES.get(own.score, own.score)}, it "
                "does no better than ignoring the predictors, as far as these rows can tell."
            )
            return [verdict, *lead]
        recalls = zip(self._trained.encoding.classes, hit_rates(self._counts, 1), strict=True)
        if missed := [name for name, recall in recalls if recall < 0.2]:
            lead.append(
                f"Its labels miss most rows of {listed(missed)}. To catch more, rank rows by "
                "their shares, predict with a threshold, or give class weights."
            )
        return lead

    def _describe(self) -> Description:
        tables = {"Methods": self.comparison, "Classes": self.per_class}
        if len(self.classes) <= 20:
            tables["Confusion (columns are predicted)"] = self.confusion
        method, notes = self._method_line(), [rows_line(self.rows), *self.notes]
        own = self._trained.assessment
        if own and own.log_loss != own.by_method[self.method][0]:
            notes.append(
                "The scores at the top allow for the choice of method, so they differ from its row."
            )
        return Description(self.formula, method, lead=self._lead(), tables=tables, notes=notes)

    def _describe_for_report(self) -> Description:
        description = self._describe()
        return replace(description, tables={**description.tables, **self._linear("Coefficients")})

    def _linear(self, key: str) -> dict[str, Table]:
        return {} if self.method == "neighbors" else {key: self.coefficients}

    def _charts(self) -> list[Chart]:
        trained = self._trained
        charts = list(rule_charts(trained, self._counts))
        if self._held_out is not None:
            charts += share_charts(self._held_out, trained.encoding.classes)
        if self._frame is None:
            return charts
        sample = sample_of(self._frame.dataset, trained.encoding, self.rows.used)
        return [region_chart(trained, sample), *charts]

    def to_dict(self) -> dict[str, Any]:
        """The results as `--json` prints them."""
        scores = {"accuracy": self.accuracy, "balanced_accuracy": self.balanced_accuracy}
        scores |= {"log_loss": self.log_loss, "auc": self.auc}
        own = self._trained.assessment
        return self._plain(
            method=self.method,
            classes=self.classes,
            stats={"n": self.rows.used, **scores},
            comparison=self.comparison,
            per_class=self.per_class,
            confusion=self.confusion,
            beats_baseline=own.beats_baseline if own else None,
            **self._linear("coefficients"),
        )

    def _to_record(self) -> records.Record:
        return classifier_record(self._trained)

    @classmethod
    def _from_record(cls, record: records.Record) -> Classifier:
        return cls(classifier_from(record))
