"""What `fit(..., by=column)` returns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, fields
from functools import cached_property
from typing import Any

import numpy as np

from fitline.core.arrays import Array
from fitline.errors import DataError, OptionError, listed, quoted, suggestion
from fitline.formula.levels import sorted_levels
from fitline.formula.specification import Specification
from fitline.formula.survey import Tally
from fitline.methods.options import Options
from fitline.methods.state import Fit
from fitline.model.base import FittedModel
from fitline.model.describing import rows_line
from fitline.model.groups.apart import fit_apart
from fitline.model.groups.batch import Batch, fit_together
from fitline.model.groups.prediction import GroupPredictor, Stack
from fitline.model.linear import Model
from fitline.model.predict.linear import require_interval
from fitline.model.saving import records
from fitline.passes.model_frame import ModelFrame
from fitline.passes.read_settings import ReadSettings
from fitline.render.chart import Bars, Chart
from fitline.render.description import Description
from fitline.stats.fit_stats import FitStats, least_squares_columns
from fitline.stats.inference import coefficient_columns
from fitline.tables.block import Field
from fitline.tables.parse.numbers import label, level_label
from fitline.tables.reading import Reading
from fitline.tables.result import Table

_STATS = [field.name for field in fields(FitStats)]
_PLOTTED_GROUPS, _PLOTTED_TERMS = 30, 9


class Groups(FittedModel):
    """One model for each group. `groups["name"]` is a `Model`, and `names` lists the groups."""

    KIND = "groups"
    _stack: Stack | None = None

    def __init__(
        self,
        spec: Specification,
        options: Options,
        tally: Tally,
        read_settings: ReadSettings,
        notes: Sequence[str],
        names: Sequence[str],
        frame: ModelFrame | None = None,
    ) -> None:
        super().__init__(spec, tally, read_settings, frame)
        self.options, self.names, self._notes = options, list(names), list(notes)
        self._models: dict[str, Model | str] = {}  # a model, or the reason that there is none
        self._batch: Batch | None = None

    @staticmethod
    def fit(frame: ModelFrame, options: Options) -> Groups:
        by, survey = str(options.by), frame.survey
        names = sorted_levels(list({*survey.levels[by], *survey.lost}), frame.declared_orders()[by])
        groups = Groups(
            frame.spec,
            options,
            survey.tally,
            frame.read_settings,
            frame.notes(),
            names,
            frame,
        )
        doubtful = np.arange(len(names))
        if together := fit_together(frame, options, names):
            groups._batch, groups._stack = together
            doubtful = np.setdiff1d(doubtful, groups._batch.places)
        groups._complete(names[place] for place in doubtful)
        if sum(isinstance(model, str) for model in groups._models.values()) == len(names):
            raise DataError(
                f"No group can be fitted. For {quoted(names[0])}: {groups._models[names[0]]}"
            )
        return groups

    def _complete(self, names: Iterable[str]) -> None:
        """Groups that were solved in the batch get a whole model only when one is needed."""
        if wanted := [name for name in names if name not in self._models]:
            outcomes = dict(fit_apart(self.frame("fit"), self.options, wanted))
            self._require_same_rows(outcomes)
            for name, outcome in outcomes.items():
                self._models[name] = outcome if isinstance(outcome, str) else Model(*outcome)

    def _require_same_rows(self, outcomes: Mapping[str, tuple[Fit, ModelFrame] | str]) -> None:
        """A table in memory is not copied, so it may have been changed since the batch."""
        if self._batch is None or self._stack is None or not self.frame("fit").source.may_change:
            return
        solved = self._batch.solutions
        for name, outcome in outcomes.items():
            row = self._stack.places.get(name)
            if row is None or isinstance(outcome, str):
                continue
            fit, size = outcome[0], np.abs(solved.coef[row]) + solved.se[row]
            if not (
                len(fit.estimates) == len(size)
                and (np.abs(fit.estimates - solved.coef[row]) <= 1e-7 * size).all()
                and abs(fit.stats.rss / solved.rss[row] - 1) <= 1e-7
            ):
                raise DataError("The table has changed since these groups were fitted. Fit again.")

    def __getitem__(self, name: Any) -> Model:
        name = label(name) if label(name) in self.names else level_label(name)
        if name not in self.names:
            raise KeyError(f"There is no group {quoted(name)}.{suggestion(name, self.names)}")
        self._complete([name])
        model = self._models[name]
        if isinstance(model, str):
            raise DataError(f"Group {quoted(name)} has no model. {model}")
        return model

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Any:
        return iter(self.names)

    def __getstate__(self) -> dict[str, Any]:
        self._complete(self.names)
        return super().__getstate__() | {"_stack": None}  # its shifts are rows of the data

    def _apart(self) -> list[tuple[int, Model | str]]:
        batched = set() if self._batch is None else set(self._batch[1].tolist())
        return [
            (place, self._models[name])
            for place, name in enumerate(self.names)
            if place not in batched
        ]

    def _by_group(self, parts: list[tuple[Array, Mapping[str, Any]]]) -> Table:
        places = np.concatenate([own for own, _ in parts])
        table = Table.stacked(
            [
                Table({"group": np.array(self.names, object)[own], **columns})
                for own, columns in parts
            ]
        )
        return table.take(np.argsort(places, kind="stable"))

    @cached_property
    def coefficients(self) -> Table:
        """group, term, estimate, se, t, p, ci_low, ci_high, for the groups that could be fitted."""
        parts: list[tuple[Array, Mapping[str, Any]]] = [
            (np.full(len(model.coefficients), place), model.coefficients.to_dict())
            for place, model in self._apart()
            if isinstance(model, Model)
        ]
        if self._batch is not None:
            terms, places, solved = self._batch
            columns = coefficient_columns(
                solved.coef.ravel(),
                solved.se.ravel(),
                (solved.rows - len(terms)).repeat(len(terms)),
            )
            names = np.tile(np.array(terms, object), len(places))
            parts.append((places.repeat(len(terms)), {"term": names, **columns}))
        return self._by_group(parts)

    @cached_property
    def stats(self) -> Table:
        """Each group's fit statistics, and a note if it has no model or an aliased term."""
        parts: list[tuple[Array, Mapping[str, Any]]] = []
        for place, model in self._apart():
            if isinstance(model, str):
                row = {**dict.fromkeys(_STATS, np.nan), "note": model}
            else:
                own = (note for note in model.notes if note not in self._notes)
                row = {**asdict(model.stats), "note": " ".join(own)}
            parts.append((np.array([place]), {name: [value] for name, value in row.items()}))
        if self._batch is not None:
            terms, places, solved = self._batch
            columns = least_squares_columns(
                solved.rows, len(terms), True, solved.rss, solved.explained, solved.log_weight
            )
            columns = {name: np.broadcast_to(columns[name], len(places)) for name in _STATS}
            parts.append((places, {**columns, "note": np.full(len(places), "", object)}))
        return self._by_group(parts)

    @property
    def notes(self) -> list[str]:
        failed = [name for name, model in self._models.items() if isinstance(model, str)]
        more = [f"No model for {listed(failed)}; the note column says why."] if failed else []
        return self._notes + more

    def predict(
        self,
        data: Any,
        interval: str | None = None,
        level: float = 0.95,
        *,
        reading: Reading | None = None,
    ) -> Table:
        """As `Model.predict`, each row by the model of its group."""
        return self._predict(data, self.predictor(interval, level), reading)

    def predictor(self, interval: str | None = None, level: float = 0.95) -> GroupPredictor:
        require_interval(interval, level)
        if self.options.errors:
            raise OptionError(
                "AR(1) forecasts follow one series. Use groups[name].predict for each."
            )
        if interval is not None:
            self._complete(self.names)
        models = {name: model for name, model in self._models.items() if isinstance(model, Model)}
        stack = None
        if interval is None:
            stack = self._stack or Stack.of({name: model.state for name, model in models.items()})
        predictors = {name: model.predictor(interval, level) for name, model in models.items()}
        by = Field(str(self.options.by), "category")
        return GroupPredictor(by, stack, predictors, interval is not None)

    def describe(self) -> Description:
        stats = Table({name: self.stats[name] for name in ("group", "n", "r2", "sigma", "note")})
        method = ", ".join(
            (
                f"One model for each of the {len(self):,} values of {self.options.by}",
                *self.options.methods,
            )
        )
        return Description(
            self.formula,
            method,
            tables={"Coefficients": self.coefficients, "Fits": stats},
            notes=[rows_line(self.rows), *self.notes],
        )

    def charts(self) -> list[Chart]:
        table, charts = self.coefficients, []
        for term in list(dict.fromkeys(table["term"]))[:_PLOTTED_TERMS]:
            rows = table.take(np.flatnonzero(table["term"] == term)[:_PLOTTED_GROUPS])
            bars = Bars(np.arange(len(rows)), rows["ci_low"], rows["ci_high"], rows["estimate"])
            reading = "Bars are 95% intervals."
            if len(self) > _PLOTTED_GROUPS:
                reading += f" The first {len(rows)} groups are shown."
            charts.append(
                Chart(
                    "coefficients",
                    term,
                    str(self.options.by),
                    "estimate",
                    [bars],
                    reading,
                    x_ticks=rows["group"].tolist(),
                )
            )
        return charts

    def to_dict(self) -> dict[str, Any]:
        """The results as `--json` prints them."""
        return self._plain(
            coefficients=self.coefficients, stats={row.pop("group"): row for row in self.stats}
        )

    def to_record(self) -> records.Record:
        self._complete(self.names)
        models = [self._models[name] for name in self.names]
        return {
            "specification": records.SPECIFICATION.record(self._spec),
            "options": records.OPTIONS.record(self.options),
            "tally": records.TALLY.record(self.rows),
            "carried": records.carried_record(self._read_settings),
            "notes": self._notes,
            "names": self.names,
            "models": [model if isinstance(model, str) else model.to_record() for model in models],
        }

    @classmethod
    def from_record(cls, record: records.Record) -> Groups:
        spec = records.SPECIFICATION.restore(record["specification"])
        options = records.OPTIONS.restore(record["options"])
        levels = {str(options.by): list(record["names"])}
        for model in record["models"]:
            for name, own in ({} if isinstance(model, str) else model["design"]["levels"]).items():
                levels.setdefault(name, []).extend(own)
        groups = cls(
            spec,
            options,
            records.tally_from(record["tally"]),
            records.carried_from(record["carried"], spec, levels),
            record["notes"],
            record["names"],
        )
        for name, model in zip(record["names"], record["models"], strict=True):
            groups._models[name] = model if isinstance(model, str) else Model.from_record(model)
        return groups
