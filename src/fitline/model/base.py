"""What every fitted model of the formula door can do: predict, print and save."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any, ClassVar, Protocol

from fitline.core.arrays import Array
from fitline.errors import DataError
from fitline.formula.specification import Specification
from fitline.formula.survey import Tally
from fitline.model.archive import write_archive
from fitline.model.intake import Intake
from fitline.model.screening import answers, open_new_rows
from fitline.render.description import Description
from fitline.render.text import description_text
from fitline.tables.block import Block, Field
from fitline.tables.reading import Reading
from fitline.tables.result import Table, plain
from fitline.tables.source import Source
from fitline.tables.writing import PathLike


class BlockPredictor(Protocol):
    def fields(self, source: Source) -> list[Field]: ...

    def __call__(self, block: Block) -> dict[str, Array]: ...


class FittedModel(ABC):
    KIND: ClassVar[str]

    def __init__(
        self, spec: Specification, tally: Tally, merge_case: bool, intake: Intake | None
    ) -> None:
        self._spec, self._merge_case, self._intake = spec, merge_case, intake
        self._inputs: list[str] = list(intake.source.paths) if intake else []
        self.rows = tally

    @property
    def formula(self) -> str:
        return self._spec.formula

    @property
    @abstractmethod
    def notes(self) -> list[str]: ...

    @abstractmethod
    def describe(self) -> Description: ...

    @abstractmethod
    def to_record(self) -> dict[str, Any]: ...

    def save(self, path: PathLike) -> None:
        """Write the model to one JSON file, which `fitline.load` opens."""
        write_archive(path, self.KIND, self.to_record(), self._inputs)

    def __repr__(self) -> str:
        return description_text(self.describe())

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_intake": None}  # a pickle, like a saved model, leaves the rows

    def _rows(self, purpose: str) -> Intake:
        if self._intake is None:
            raise DataError(
                f"{purpose}() needs the rows that the model was fitted to, and a loaded or updated "
                "model does not hold them. Call model.with_data(data) first."
            )
        return self._intake

    def _plain(self, **results: Any) -> dict[str, Any]:
        rows = asdict(self.rows) | {"dropped": self.rows.dropped}
        return plain({"formula": self.formula, **results, "rows": rows, "notes": self.notes})

    def _predict(self, data: Any, predictor: BlockPredictor, reading: Reading | None) -> Any:
        source = open_new_rows(data, reading, self._spec, self._merge_case)
        return Table.stacked(
            [Table(part) for _, part in answers(source, predictor.fields(source), predictor)]
        )

    def annotate(
        self, data: Any, predictor: BlockPredictor, reading: Reading | None
    ) -> Iterator[Mapping[str, Any]]:
        """Block by block, the columns of the data as they were, and then the predictions."""
        source = open_new_rows(data, reading, self._spec, self._merge_case)
        originals = [
            Field(name, "verbatim") for name in source.names if source.names.count(name) == 1
        ]
        for block, predicted in answers(source, [*predictor.fields(source), *originals], predictor):
            columns = {}
            for field in originals:
                name = field.name
                while name in predicted or (name != field.name and name in source.names):
                    name += "_input"
                columns[name] = block[field]
            yield columns | predicted
