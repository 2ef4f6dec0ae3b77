"""What every fitted model of the formula door can do: predict, print and save."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, ClassVar

from fitline.checks.finding import FindingsByName
from fitline.errors import DataError, OptionError, require_choice
from fitline.formula.specification import Specification
from fitline.formula.survey import Tally
from fitline.model.predict.answering import BlockPredictor, answers_as_table
from fitline.model.saving.archive import write_archive
from fitline.passes.derived import with_derived
from fitline.passes.model_frame import ModelFrame
from fitline.passes.read_settings import ReadSettings
from fitline.render.description import Description, GroupVerdicts
from fitline.render.findings import Spelling, as_call
from fitline.render.text import description_text
from fitline.tables.read.opening import open_source
from fitline.tables.reading import Reading
from fitline.tables.result import plain
from fitline.tables.source import Source
from fitline.tables.write.atomic import MODEL, REPORT, PathLike, atomic, refuse_overwrite

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fitline.render.chart import Chart


class FittedModel(ABC):
    _KIND: ClassVar[str]

    def __init__(
        self,
        spec: Specification,
        tally: Tally,
        read_settings: ReadSettings,
        frame: ModelFrame | None,
    ) -> None:
        self._spec, self._read_settings, self._frame = spec, read_settings, frame
        self._inputs = [os.path.abspath(path) for path in frame.source.paths] if frame else []
        self.rows = tally

    @property
    def formula(self) -> str:
        """As it was given."""
        return self._spec.formula

    @property
    @abstractmethod
    def notes(self) -> list[str]:
        """What the user should know of the fit, and of how the data were read."""

    @abstractmethod
    def _describe(self) -> Description: ...

    def _describe_for_report(self) -> Description:
        """The report may hold what is too slow or too long to print."""
        return self._describe()

    @abstractmethod
    def _to_record(self) -> dict[str, Any]: ...

    def save(self, path: PathLike) -> None:
        """Write one JSON file, which `fitline.load` opens. It replaces only another model."""
        refuse_overwrite(path, MODEL, self._inputs)
        write_archive(path, self._KIND, self._to_record())

    @abstractmethod
    def _charts(self) -> list[Chart]: ...

    def _findings_for_report(self) -> FindingsByName | GroupVerdicts | None:
        return None

    def plot(self, *which: str, path: PathLike | None = None) -> Figure:
        """A matplotlib figure of all the model's charts, or of those named.

        `path` also saves it.
        """
        from fitline.model.drawing import draw

        charts = self._charts()
        if not charts:
            raise OptionError("This model has nothing to plot.")
        keys = dict.fromkeys(chart.key for chart in charts)
        for key in which:
            require_choice("a plot of this model", key, keys)
        return draw([chart for chart in charts if chart.key in which or not which], path)

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML page: the plan, results, checks and plots."""
        self._write_report(path, self._findings_for_report(), as_call)

    def _write_report(
        self, path: PathLike, findings: FindingsByName | GroupVerdicts | None, spell: Spelling
    ) -> None:
        from fitline.render.page import page

        refuse_overwrite(path, REPORT, self._inputs)
        text = page(self._describe_for_report(), findings, self._charts(), spell)
        with atomic(path, REPORT) as stream:
            stream.write(text.encode())

    def _repr_html_(self) -> str:
        from fitline.render.page import notebook_view

        return notebook_view(model=self._describe())

    def __repr__(self) -> str:
        return description_text(self._describe())

    def __getstate__(self) -> dict[str, Any]:
        # A pickle, like a saved model, leaves the rows behind.
        state = {
            name: value for name, value in vars(self).items() if name not in ("_trial", "_mended")
        }
        return state | {"_frame": None}

    def _training_frame(self, purpose: str) -> ModelFrame:
        """The rows that the model was fitted to."""
        if self._frame is None:
            raise DataError(
                f"{purpose}() needs the rows that the model was fitted to, and a loaded or updated "
                "model does not hold them. Call model.with_data(data) first."
            )
        return self._frame

    def _plain(self, **results: Any) -> dict[str, Any]:
        rows = asdict(self.rows) | {"dropped": self.rows.dropped}
        return plain({"formula": self.formula, **results, "rows": rows, "notes": self.notes})

    def _new_rows(self, data: Any, reading: Reading | None) -> Source:
        """Rows to predict, read as the model's own were."""
        plan = self._read_settings.plan(reading, every_row=True)
        return _opened(self._spec, data, plan)

    def _more_rows(self, data: Any, reading: Reading | None) -> ModelFrame:
        plan = self._read_settings.plan(reading)
        source = _opened(self._spec, data, plan)
        return source.settling(lambda: ModelFrame.of_spec(self._spec, source, plan))

    def _predict(self, data: Any, predictor: BlockPredictor, reading: Reading | None) -> Any:
        source = self._new_rows(data, reading)
        if source.is_remote and not source.paths:
            return self._predict_on_workers(data, predictor, reading)
        return answers_as_table(source, self._suited(predictor, source))

    def _suited(self, predictor: BlockPredictor, source: Source) -> BlockPredictor:
        """The predictor after a look at the table, where that bears on its answers."""
        return predictor

    def _predict_on_workers(
        self, frame: Any, predictor: BlockPredictor, reading: Reading | None
    ) -> Any:
        """A lazy Dask DataFrame with the same partitions and index."""
        if getattr(predictor, "counts_rows", False):
            raise OptionError(
                "These AR(1) forecasts count rows, which partitions cannot. Refit with order=."
            )
        spec, read_settings = self._spec, self._read_settings

        def predict(partition: Any) -> Any:
            source = _opened(spec, partition, read_settings.plan(reading))
            answers = answers_as_table(source, predictor).to_pandas()
            return answers.set_axis(partition.index).astype({"note": object})

        return frame.map_partitions(predict, meta=predict(frame._meta))


def _opened(spec: Specification, data: Any, plan: Reading) -> Source:
    table = open_source(data, plan, spec.table_columns)
    return with_derived(table, spec.parts.derived, spec.roles, spec.learned)
