"""The model that `classify` returns."""

from __future__ import annotations

from typing import Any

from fitline.errors import OptionError
from fitline.model.base import FittedModel
from fitline.model.classification.charts import region_chart, rule_charts
from fitline.model.classification.examples import sample_of
from fitline.model.classification.learners import NeighbourRule
from fitline.model.classification.trained import Labeller, Trained
from fitline.model.classification.validation import accuracies, hit_rates, majority
from fitline.model.describing import rows_line
from fitline.model.saving import records
from fitline.model.saving.classifier_records import classifier_from, classifier_record
from fitline.passes.model_frame import ModelFrame
from fitline.render.chart import Chart
from fitline.render.description import Description
from fitline.tables.reading import Reading
from fitline.tables.result import Table


class Classifier(FittedModel):
    """A fitted classifier. Every score is from rows that were held out while it learned.

    It has the `method` that was chosen, the `classes`, `accuracy` and `balanced_accuracy`.

    >>> fitline.classify("kind ~ x", {"x": [1, 2, 3, 11, 12, 13], "kind": list("aaabbb")}).accuracy
    1.0
    """

    _KIND = "classifier"

    def __init__(self, trained: Trained, frame: ModelFrame | None = None) -> None:
        super().__init__(trained.encoding.design.spec, trained.tally, trained.read_settings, frame)
        self._trained, self._counts = trained, trained.confusions[trained.method]
        self.method, self.classes = trained.method, trained.labels()
        self.accuracy, self.balanced_accuracy = accuracies(self._counts)

    @property
    def comparison(self) -> Table:
        """method, accuracy, balanced_accuracy, chosen. The last row is the baseline."""
        confusions = {**self._trained.confusions, "majority class": majority(self._counts)}
        rows = [
            (name, *accuracies(counts), name == self.method) for name, counts in confusions.items()
        ]
        return Table.of_rows(("method", "accuracy", "balanced_accuracy", "chosen"), rows)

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
        self, data: Any, *, neighbors: bool = False, reading: Reading | None = None
    ) -> Table:
        """One row for each row given: label, a share for each class (not a perceptron), note.

        `neighbors` adds the training rows behind each answer of a nearest-neighbour model.
        """
        return self._predict(data, self._predictor(neighbors), reading)

    def _predictor(self, neighbors: bool = False) -> Labeller:
        if neighbors and self.method != "neighbors":
            raise OptionError(
                f"Only method='neighbors' has neighbours to show; this model is {self.method!r}."
            )
        return Labeller(self._trained, neighbors)

    def _method_line(self) -> str:
        rule = self._trained.rule
        if isinstance(rule, NeighbourRule):
            line = f"Nearest neighbours, k = {rule.k}, {rule.metric} distance on scaled columns"
        elif rule.mistakes is None:
            line = "Least squares, with the linear discriminant rule"
        else:
            outcome = "did not separate" if rule.mistakes[-1] else "separated"
            line = f"Perceptron, which {outcome} the classes in {len(rule.mistakes):,} epochs"
        if len(self._trained.confusions) > 1:
            line += "; the most accurate of the three"
        return line

    def _describe(self) -> Description:
        baseline = accuracies(majority(self._counts))[0]
        lead = (
            f"On held-out rows it is right {self.accuracy:.1%} of the time, against "
            f"{baseline:.1%} for always naming the largest class."
        )
        tables = {"Methods": self.comparison, "Classes": self.per_class}
        if len(self.classes) <= 20:
            tables["Confusion (columns are predicted)"] = self.confusion
        method, notes = self._method_line(), [rows_line(self.rows), *self.notes]
        return Description(self.formula, method, lead=[lead], tables=tables, notes=notes)

    def _charts(self) -> list[Chart]:
        trained = self._trained
        charts = list(rule_charts(trained.rule, self._counts, trained.encoding.classes))
        if self._frame is None:
            return charts
        sample = sample_of(self._frame.dataset, trained.encoding, self.rows.used)
        return [region_chart(trained.rule, trained.encoding, sample), *charts]

    def to_dict(self) -> dict[str, Any]:
        """The results as `--json` prints them."""
        scores = {"accuracy": self.accuracy, "balanced_accuracy": self.balanced_accuracy}
        return self._plain(
            method=self.method,
            classes=self.classes,
            stats={"n": self.rows.used, **scores},
            comparison=self.comparison,
            per_class=self.per_class,
            confusion=self.confusion,
        )

    def _to_record(self) -> records.Record:
        return classifier_record(self._trained)

    @classmethod
    def _from_record(cls, record: records.Record) -> Classifier:
        return cls(classifier_from(record))
