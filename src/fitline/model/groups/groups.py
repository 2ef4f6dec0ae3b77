"""What `fit(..., by=column)` returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.core.arrays import Array
from fitline.errors import DataError, FitlineError, OptionError, listed, quoted, suggestion
from fitline.formula.bases.levels import sorted_levels
from fitline.formula.expressions import text_of
from fitline.formula.specification import Specification
from fitline.formula.survey import Tally
from fitline.methods.fitting import fit_frame, usable_frame
from fitline.methods.options import Options
from fitline.methods.state import Fit
from fitline.model.base import FittedModel
from fitline.model.describing import printed_columns, rows_line
from fitline.model.groups.apart import group_frames
from fitline.model.groups.batch import Batch, fit_together
from fitline.model.groups.checks import flagged_and_note, verdicts_of
from fitline.model.groups.prediction import GroupPredictor, Stack
from fitline.model.groups.smearing import ResidualBins, residual_bins
from fitline.model.linear import Model
from fitline.model.predict.linear import Predictor, require_interval
from fitline.model.saving import records
from fitline.passes.model_frame import ModelFrame
from fitline.passes.read_settings import ReadSettings
from fitline.render.description import Description, GroupVerdicts
from fitline.stats.fit_stats import FamilyStats, FitStats, least_squares_columns
from fitline.stats.inference import coefficient_columns
from fitline.tables.block import Field
from fitline.tables.parse.numbers import label, level_label
from fitline.tables.reading import Reading
from fitline.tables.result import Table

if TYPE_CHECKING:
    from fitline.render.chart import Chart

_PLOTTED_GROUPS, _PLOTTED_TERMS = 30, 9


class Groups(FittedModel):
    """One model for each group. `groups["name"]` is a `Model`, and `names` lists the groups.

    >>> data = {"g": list("aaabbb"), "x": [1, 2, 3] * 2, "y": [2, 4, 6, 3, 6, 9]}
    >>> fitline.fit("y ~ x", data, by="g")["b"].equation
    'y = 3*x'
    """

    _KIND = "groups"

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
        self._fits: dict[str, Fit | str] = {}  # a fit, or the reason that there is none
        self._frames: dict[str, ModelFrame | str] = {}
        self._batch: Batch | None = None
        self._bins: ResidualBins | None = None

    @staticmethod
    def _of(frame: ModelFrame, options: Options) -> Groups:
        by, survey = str(options.by), frame.survey
        names = sorted_levels(list({*survey.levels[by], *survey.lost}), frame.declared_orders()[by])
        notes = frame.notes() + survey.tally.notes()
        groups = Groups(frame.spec, options, survey.tally, frame.read_settings, notes, names, frame)
        groups._batch = fit_together(frame, options, names)
        if groups._batch is not None:
            groups._bins = residual_bins(groups._batch, Field(by, "category"))

        if apart := [name for _, name in groups._not_batched()]:
            groups._frames = dict(group_frames(frame, apart))
        for name, own in groups._frames.items():
            try:
                alone = replace(options, by=None)
                if not isinstance(own, str):
                    groups._frames[name] = own = usable_frame(own, alone)
                groups._fits[name] = own if isinstance(own, str) else fit_frame(own, alone)
            except FitlineError as error:
                groups._fits[name] = str(error)
        if sum(isinstance(fit, str) for fit in groups._fits.values()) == len(names):
            reason = groups._fits[names[0]]
            raise DataError(f"No group can be fitted. For {quoted(names[0])}: {reason}")
        return groups

    def _not_batched(self) -> list[tuple[int, str]]:
        places = np.arange(len(self.names))
        places = places if self._batch is None else np.delete(places, self._batch.places)
        return [(place, self.names[place]) for place in places.tolist()]

    def _fit_of(self, name: str) -> Fit | str:
        if name not in self._fits and self._batch is not None:
            fit, row = self._batch.fit_of(name), self._batch.rows[name]
            self._fits[name] = fit if self._bins is None else self._bins.added_to(fit, row)
        return self._fits[name]

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset(self.names)

    def __getitem__(self, name: Any) -> Model:
        name = label(name) if label(name) in self._known else level_label(name)
        if name not in self._known:
            raise KeyError(f"There is no group {quoted(name)}.{suggestion(name, self.names)}")
        fit = self._fit_of(name)
        if isinstance(fit, str):
            raise DataError(f"Group {quoted(name)} has no model. {fit}")
        if self._frame is not None and name not in self._frames:
            self._frames.update(group_frames(self._frame, [name]))
        own = self._frames.get(name)
        return Model(fit, None if isinstance(own, str) else own)

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __getstate__(self) -> dict[str, Any]:
        fits = {name: self._fit_of(name) for name in self.names}
        return super().__getstate__() | {
            "_fits": fits,
            "_frames": {},
            "_batch": None,
            "_bins": None,
        }

    def _apart(self) -> list[tuple[int, Model | str]]:
        fits = [(place, self._fits[name]) for place, name in self._not_batched()]
        return [(place, fit if isinstance(fit, str) else Model(fit)) for place, fit in fits]

    def _by_group(self, parts: list[tuple[Array, Mapping[str, Any]]]) -> Table:
        places = np.concatenate([own for own, _ in parts])
        names = np.array(self.names, object)
        table = Table.stacked([Table({"group": names[own], **columns}) for own, columns in parts])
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
            design, places, solved = self._batch.design, self._batch.places, self._batch.solutions
            terms = [design.name(row) for row in design.reported]
            df = (solved.rows - len(terms)).repeat(len(terms))
            columns = coefficient_columns(solved.coef.ravel(), solved.se.ravel(), df)
            names = np.tile(np.array(terms, object), len(places))
            parts.append((places.repeat(len(terms)), {"term": names, **columns}))
        return self._by_group(parts)

    @cached_property
    def stats(self) -> Table:
        """Each group's fit statistics, and a note if it has no model or an aliased term."""
        parts: list[tuple[Array, Mapping[str, Any]]] = []
        kind = FitStats if self.options.family == "gaussian" else FamilyStats
        names = [field.name for field in fields(kind)]
        for place, model in self._apart():
            if isinstance(model, str):
                row = {**dict.fromkeys(names, np.nan), "note": model}
            else:
                own = (note for note in model.notes if note not in self._notes)
                row = {**asdict(model.stats), "note": " ".join(own)}
            parts.append((np.array([place]), {name: [value] for name, value in row.items()}))
        if self._batch is not None:
            places, solved = self._batch.places, self._batch.solutions
            rank = len(self._batch.design.reported)
            columns = least_squares_columns(
                solved.rows, rank, True, solved.rss, solved.explained, solved.log_weight
            )
            columns = {name: np.broadcast_to(columns[name], len(places)) for name in names}
            parts.append((places, {**columns, "note": np.full(len(places), "", object)}))
        return self._by_group(parts)

    @property
    def notes(self) -> list[str]:
        failed = [name for _, name in self._not_batched() if isinstance(self._fits[name], str)]
        more = [f"No model for {listed(failed)}; the note column says why."] if failed else []
        return self._notes + more

    def check(self, *, limit: int | None = 100) -> Table:
        """group, flagged, note: the names of each group's flagged findings, joined by commas.

        Only the first `limit` groups are checked, or all if it is None. The note says why a group
        was not checked. No plan is sought: for that, use `groups[name].check()`.

        >>> x = np.tile(np.arange(30.0), 2)
        >>> y = np.r_[x[:30], (x[:30] - 9) ** 2] + 7 * x % 5
        >>> groups = fitline.fit("y ~ x", {"g": ["a"] * 30 + ["b"] * 30, "x": x, "y": y}, by="g")
        >>> ["nonlinearity" in names for names in groups.check()["flagged"]]
        [False, True]
        """
        if limit is not None and not (isinstance(limit, int | np.integer) and limit > 0):
            raise OptionError("limit must be a positive whole number, or None for all the groups.")
        if self._frame is None:
            raise DataError("check() needs the rows, which loaded groups do not hold. Fit again.")
        wanted = self.names[:limit]
        # Cut out together, the groups cost one pass over the rows and not one each.
        self._frames.update(group_frames(self._frame, [n for n in wanted if n not in self._frames]))
        rows = []
        for name in wanted:
            fit = self._fit_of(name)
            own = ("", f"No model. {fit}") if isinstance(fit, str) else flagged_and_note(self[name])
            rows.append((name, *own))
        beyond = f"Only the first {len(wanted):,} are checked. In Python, use check(limit=None)."
        rows += [(name, "", beyond) for name in self.names[len(wanted) :]]
        return Table.of_rows(("group", "flagged", "note"), rows)

    def _findings_for_report(self) -> GroupVerdicts | None:
        return None if self._frame is None else verdicts_of(self.check())

    def predict(
        self,
        data: Any,
        interval: str | None = None,
        level: float = 0.95,
        *,
        scale: str = "response",
        reading: Reading | None = None,
    ) -> Table:
        """As `Model.predict`, each row by the model of its group."""
        return self._predict(data, self._predictor(interval, level, scale), reading)

    def _predictor(
        self, interval: str | None = None, level: float = 0.95, scale: str = "response"
    ) -> GroupPredictor:
        require_interval(interval, level, scale)
        if self.options.errors:
            raise OptionError(
                "AR(1) forecasts follow one series. Use groups[name].predict for each."
            )
        plain = interval is None and scale != "original"
        batch = self._batch if plain else None
        wanted = self.names if batch is None else [name for _, name in self._not_batched()]
        fits = {name: fit for name in wanted if isinstance(fit := self._fit_of(name), Fit)}
        stack = batch.stack() if batch else Stack.of(fits) if plain else None
        predictors = {name: Predictor(fit, interval, level, scale) for name, fit in fits.items()}

        by = Field(str(self.options.by), "category")
        return GroupPredictor(by, stack, predictors, interval is not None)

    def _describe(self) -> Description:
        quality = (
            ("r2", "sigma") if self.options.family == "gaussian" else ("deviance", "null_deviance")
        )
        stats = Table({name: self.stats[name] for name in ("group", "n", *quality, "note")})
        some = next((fit for fit in self._fits.values() if isinstance(fit, Fit)), None)
        coefficients = (
            self.coefficients if some is None else printed_columns(some, self.coefficients)
        )
        outcomes, response = self._spec.outcomes, text_of(self._spec.response)
        lead = [f"The event is {response} = {quoted(outcomes[1])}."] if outcomes else []
        each = f"One model for each of the {len(self):,} values of {self.options.by}"
        method = ", ".join((each, *self.options.methods))
        tables = {"Coefficients": coefficients, "Fits": stats}
        notes = [rows_line(self.rows), *self.notes]
        return Description(self.formula, method, lead=lead, tables=tables, notes=notes)

    def _charts(self) -> list[Chart]:
        from fitline.render.chart import Bars, Chart

        table, by, charts = self.coefficients, str(self.options.by), []
        for term in list(dict.fromkeys(table["term"]))[:_PLOTTED_TERMS]:
            rows = table.take(np.flatnonzero(table["term"] == term)[:_PLOTTED_GROUPS])
            bars = Bars(np.arange(len(rows)), rows["ci_low"], rows["ci_high"], rows["estimate"])
            reading = "Bars are 95% intervals."
            if len(self) > _PLOTTED_GROUPS:
                reading += f" The first {len(rows)} groups are shown."
            ticks = rows["group"].tolist()
            chart = Chart("coefficients", term, by, "estimate", [bars], reading, x_ticks=ticks)
            charts.append(chart)
        return charts

    def to_dict(self) -> dict[str, Any]:
        """The results as `--json` prints them."""
        stats = {row.pop("group"): row for row in self.stats}
        return self._plain(coefficients=self.coefficients, stats=stats)

    def _to_record(self) -> records.Record:
        fits = map(self._fit_of, self.names)
        return {
            "specification": records.SPECIFICATION.record(self._spec),
            "options": records.OPTIONS.record(self.options),
            "tally": records.TALLY.record(self.rows),
            "carried": records.read_settings_record(self._read_settings),
            "notes": self._notes,
            "names": self.names,
            "models": [fit if isinstance(fit, str) else records.fit_record(fit) for fit in fits],
        }

    @classmethod
    def _from_record(cls, record: records.Record) -> Groups:
        spec = records.SPECIFICATION.restore(record["specification"])
        options = records.options_from(record["options"])
        levels = {str(options.by): list(record["names"])}
        for model in record["models"]:
            for name, own in ({} if isinstance(model, str) else model["design"]["levels"]).items():
                levels.setdefault(name, []).extend(own)
        settings = records.read_settings_from(record["carried"], spec, levels)
        tally = records.tally_from(record["tally"])
        groups = cls(spec, options, tally, settings, record["notes"], record["names"])
        for name, model in zip(record["names"], record["models"], strict=True):
            groups._fits[name] = model if isinstance(model, str) else records.fit_from(model)
        return groups
