"""A table that arrives as lines of text cells: what text files and workbooks share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fitline.errors import DataError, counted
from fitline.tables.block import Block, Field, Kind, Labels, Places, places_of
from fitline.tables.layout import Header, Line, fit_to_header, is_blank, refuse_totals
from fitline.tables.meaning import Meanings
from fitline.tables.reading import Reading, ReadingEveryRow
from fitline.tables.source import Source, unique_names

SAMPLE_LINES = 1000


class CellSource(Source):
    is_text = True

    def __init__(
        self,
        title: str,
        header: Header | None,
        head: Sequence[Line],
        reading: Reading,
        *,
        doubt_points: bool = False,
    ) -> None:
        if header is None:
            raise DataError(f"{title} is empty.")
        self.title, self.header, self.names, self.reading = title, header, header.names, reading
        self.skipped = frozenset(reading.skip_lines)
        self.places = places_of(unique_names(self.names))
        sample = [
            cells
            for number, cells in head
            if number > header.line
            and number not in self.skipped
            and len(cells) >= len(self.names)
            and is_blank(cells[len(self.names) :])
        ]

        def cells_of(name: str) -> list[str]:
            column = (cells[self.places[name]] for cells in sample)
            return [cell for cell in column if cell][:SAMPLE_LINES]

        self.meanings = Meanings(
            cells_of, self.names, reading, typed=False, doubt_points=doubt_points
        )
        titles = f"Skipped {counted(header.titles, 'line')} above the header of {title}."
        self.notes = [titles] if header.titles else []
        if reading.skip_lines:
            self.notes.append(f"Skipped as asked: line {', '.join(map(str, reading.skip_lines))}.")

    @property
    def copies(self) -> Mapping[str, Any]:
        return dict.fromkeys(self.places)

    def kind(self, name: str) -> Kind:
        return self.meanings.sample(name).kind

    def unit(self, name: str) -> str:
        return self.meanings.unit(name)

    def data_lines(self, lines: Iterable[Line], last: bool = True) -> tuple[list[Line], int]:
        """The lines that hold data, and the number of blank ones."""
        width, data, blank = len(self.names), [], 0
        keeping = isinstance(self.reading, ReadingEveryRow)
        for number, cells in lines:
            if number <= self.header.line or number in self.skipped:
                continue
            if is_blank(cells) and not width == len(cells) == 1:
                blank += 1
                if keeping and (cells or width == 1):
                    data.append((number, [""] * width))
            elif len(cells) == width:
                data.append((number, cells))
            else:
                data.append((number, fit_to_header((number, cells), width, self.title)))
        while last and keeping and data and is_blank(data[-1][1]) and (width > 1 or blank):
            data.pop()  # spreadsheets leave empty rows at the end
            blank -= 1
        return data, blank

    def block_of(
        self, lines: Iterable[Line], fields: Sequence[Field], *, first: bool, last: bool
    ) -> Block:
        data, blank = self.data_lines(lines, last)
        if last and not self.reading.keep_totals:
            refuse_totals(data, self.title, whole=first)
        places = Places(
            "line", np.array([number for number, _ in data], dtype=np.int64), self.title
        )
        columns = {}
        for field in fields:
            place = self.places[field.name]
            text = Labels.of([cells[place] for _, cells in data])
            columns[field] = self.meanings.convert(field, text, places)
        return Block(len(data), columns, places, blank)
