"""The model that `classify` returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from fitline.core.arrays import Array, slices
from fitline.errors import OptionError
from fitline.formula.matrix import rows_per_block
from fitline.formula.survey import Tally
from fitline.model import records
from fitline.model.base import FittedModel
from fitline.model.carried import Carried
from fitline.model.classification.examples import Encoding, sample_of
from fitline.model.classification.learners import LinearRule, NeighbourRule, Rule
from fitline.model.classification.pictures import region_chart, rule_charts
from fitline.model.classification.validation import accuracies, hit_rates, majority
from fitline.model.describing import rows_line
from fitline.model.intake import Intake
from fitline.model.screening import screen
from fitline.render.chart import Chart
from fitline.render.description import Description
from fitline.tables.block import Block, Field
from fitline.tables.reading import Reading
from fitline.tables.result import Table
from fitline.tables.source import Source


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
    carried: Carried
    lines: Array | None = None

    def labels(self) -> list[Any]:
        """The classes in the type that the user's column had."""
        spec, classes = self.encoding.design.spec, self.encoding.classes
        kind = spec.kinds[spec.response_fields[0].name]
        if kind == "boolean" and set(classes) <= {"TRUE", "FALSE"}:
            return [name == "TRUE" for name in classes]
        for convert in (int, float) if kind == "number" else ():
            try:
                if len(set(map(convert, classes))) == len(classes):
                    return list(map(convert, classes))
            except ValueError:
                continue
        return list(classes)


@dataclass(frozen=True)
class Labeller:
    trained: Trained
    neighbors: bool

    def fields(self, source: Source) -> list[Field]:
        return self.trained.encoding.design.spec.predictor_fields

    def __call__(self, block: Block) -> dict[str, Array]:
        encoding, rule = self.trained.encoding, self.trained.rule
        notes, classes = screen(encoding.design, block), encoding.classes
        codes, shares = np.full(block.size, -1), np.full((block.size, len(classes)), np.nan)
        nearby, usable = np.full(block.size, "", dtype=object), np.flatnonzero(notes.usable)
        for index in (
            usable[span]
            for span in slices(
                len(usable),
                min(rows_per_block(encoding.design), 4_000_000 // len(encoding.design.columns)),
            )
        ):
            rows = encoding.rows(block.take(index))
            codes[index], shares[index] = rule.decide(rows)
            if self.neighbors and isinstance(rule, NeighbourRule):
                nearby[index] = list(
                    map(self._in_words, *rule.electorate.index.nearest(rule.scaled(rows), rule.k))
                )
        columns = {"label": np.array([*self.trained.labels(), None], dtype=object)[codes]}
        if self.trained.method != "perceptron":
            columns |= {
                f"share_{name}": share for name, share in zip(classes, shares.T, strict=True)
            }
        return columns | ({"neighbors": nearby} if self.neighbors else {}) | {"note": notes.texts}

    def _in_words(self, distances: Array, found: Array) -> str:
        rule, lines = self.trained.rule, self.trained.lines
        assert isinstance(rule, NeighbourRule)
        unit, numbers = ("row", rule.rows) if lines is None else ("line", lines)
        classes = self.trained.encoding.classes
        return "; ".join(
            f"{unit} {numbers[i]} ({classes[rule.codes[i]]}, {d:.3g})"
            for d, i in zip(distances, found, strict=True)
        )


class Classifier(FittedModel):
    """A fitted classifier. Every score is from rows that were held out while it learned."""

    KIND = "classifier"

    def __init__(self, trained: Trained, intake: Intake | None = None) -> None:
        super().__init__(trained.encoding.design.spec, trained.tally, trained.carried, intake)
        self._trained, self._counts = trained, trained.confusions[trained.method]
        self.method, self.classes = trained.method, trained.labels()
        self.accuracy, self.balanced_accuracy = accuracies(self._counts)

    @property
    def comparison(self) -> Table:
        """method, accuracy, balanced_accuracy, chosen; the last row is the majority-class
        baseline.
        """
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
        counts, classes = self._counts, list(self._trained.encoding.classes)
        return Table(
            {
                "class": classes,
                "rows": counts.sum(axis=1),
                "precision": hit_rates(counts, 0),
                "recall": hit_rates(counts, 1),
            }
        )

    @property
    def notes(self) -> list[str]:
        return list(self._trained.notes)

    def predict(
        self, data: Any, *, neighbors: bool = False, reading: Reading | None = None
    ) -> Table:
        """One row for each row given: label, a share for each class unless it is a perceptron, and
        note.

        `neighbors` adds the training rows behind each answer of a nearest-neighbour model.
        """
        return self._predict(data, self.predictor(neighbors), reading)

    def predictor(self, neighbors: bool = False) -> Labeller:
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
            outcome = (
                "did not separate the classes in"
                if rule.mistakes[-1]
                else "separated the classes in"
            )
            line = f"Perceptron, which {outcome} {len(rule.mistakes):,} epochs"
        return line + "; the most accurate of the three" * (len(self._trained.confusions) > 1)

    def describe(self) -> Description:
        baseline = accuracies(majority(self._counts))[0]
        lead = (
            f"On held-out rows it is right {self.accuracy:.1%} of the time, against "
            f"{baseline:.1%} for always naming the largest class."
        )
        tables = {"Methods": self.comparison, "Classes": self.per_class}
        tables |= (
            {"Confusion (columns are predicted)": self.confusion} if len(self.classes) <= 20 else {}
        )
        return Description(
            self.formula,
            self._method_line(),
            lead=[lead],
            tables=tables,
            notes=[rows_line(self.rows), *self.notes],
        )

    def charts(self) -> list[Chart]:
        trained = self._trained
        charts = list(rule_charts(trained.rule, self._counts, trained.encoding.classes))
        if self._intake is None:
            return charts
        return [
            region_chart(
                trained.rule,
                trained.encoding,
                sample_of(self._intake.dataset, trained.encoding, self.rows.used),
            ),
            *charts,
        ]

    def to_dict(self) -> dict[str, Any]:
        """The results as `--json` prints them."""
        stats = {
            "n": self.rows.used,
            "accuracy": self.accuracy,
            "balanced_accuracy": self.balanced_accuracy,
        }
        return self._plain(
            method=self.method,
            classes=self.classes,
            stats=stats,
            comparison=self.comparison,
            per_class=self.per_class,
            confusion=self.confusion,
        )

    def to_record(self) -> records.Record:
        trained = self._trained
        names = (
            "scores mistakes"
            if isinstance(trained.rule, LinearRule)
            else "centre scale points codes rows classes metric k scores"
        )
        return {
            "design": records.design_record(trained.encoding.design),
            "classes": trained.encoding.classes,
            "rule": records.pick(trained.rule, names),
            "tally": asdict(trained.tally),
            "carried": asdict(trained.carried),
            **records.pick(trained, "method confusions notes lines"),
        }

    @classmethod
    def from_record(cls, record: records.Record) -> Classifier:
        encoding = Encoding(records.design_from(record["design"]), record["classes"])
        rule = (NeighbourRule if record["method"] == "neighbors" else LinearRule)(**record["rule"])
        width, classes = len(encoding.design.columns), len(encoding.classes)
        if isinstance(rule, NeighbourRule):  # the kernels check no bounds
            shapes = (
                rule.points.shape == (len(rule.codes), width) == (len(rule.rows), len(rule.scale))
                and len(rule.centre) == width
            )
            sound = (
                shapes
                and np.isfinite(rule.points).all()
                and 0 <= rule.codes.min() <= rule.codes.max() < rule.classes == classes
                and 1 <= rule.k <= len(rule.codes)
            )
        else:
            sound = rule.scores.shape in ((1 + width, classes), (1 + width, 1))
        if not sound:
            raise ValueError("the rule does not fit the design")
        tally = records.tally_from(record["tally"])
        return cls(
            Trained(
                encoding,
                record["method"],
                rule,
                record["confusions"],
                tally,
                record["notes"],
                Carried(**record["carried"]),
                record["lines"],
            )
        )
