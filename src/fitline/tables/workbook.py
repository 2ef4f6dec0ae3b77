"""One sheet of a spreadsheet workbook."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook

from fitline.errors import DataError, listed, quoted, suggestion
from fitline.tables.block import Field
from fitline.tables.cells import CellSource
from fitline.tables.layout import find_header
from fitline.tables.numbers import number_label
from fitline.tables.reading import Reading
from fitline.tables.source import Task


def _text(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    text = number_label(value)
    return text + "0" if text[-4:-3] == "." else text  # a stored 1.234 cannot be a thousand


def _cells(book: Any, name: str) -> Any:
    return book.get_sheet_by_name(name, load_merged_cells=False)


class Sheet(CellSource):
    def __init__(
        self, title: str, opener: Callable[[], IO[bytes]], reading: Reading, wanted: Collection[str]
    ) -> None:
        try:
            with opener() as stream:
                book = CalamineWorkbook.from_filelike(stream)
            names = book.sheet_names
            if reading.sheet is not None and reading.sheet not in names:
                raise DataError(
                    f"{title} has no sheet {quoted(reading.sheet)}."
                    f"{suggestion(str(reading.sheet), names)} Its sheets are {listed(names)}."
                )
            filled = (name for name in names if _cells(book, name).height)
            name = reading.sheet or next(filled, names[0])
            rows = _cells(book, name).to_python(skip_empty_area=False)
        except (CalamineError, OSError) as error:
            raise DataError(f"Cannot read {title} as a workbook: {error}.") from None
        self._lines = [
            (number, [_text(value) for value in row]) for number, row in enumerate(rows, 1)
        ]
        head = [line for line in self._lines[:200] if line[0] not in reading.skip_lines]
        super().__init__(title, find_header(head, wanted), self._lines, reading)
        self.notes = [*self.notes, *reading.unused(["encoding"], f"{title}, a workbook")]
        if reading.sheet is None and len(names) > 1:
            note = (
                f"Read sheet {quoted(name)} of {title}, which has {listed(names)}; --sheet picks "
                "another."
            )
            self.notes = [note, *self.notes]

    def tasks(self, fields: Sequence[Field]) -> Iterator[Task]:
        yield partial(self.block_of, self._lines, fields, first=True, last=True)
