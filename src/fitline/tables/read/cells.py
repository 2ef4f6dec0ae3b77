"""A table that arrives as lines of text cells: what text files and workbooks share."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fitline.errors import DataError, counted, quoted
from fitline.tables.block import NUMERIC_KINDS, Block, Field, Labels, Places, places_of
from fitline.tables.parse.column_parser import ColumnParser, WordError
from fitline.tables.parse.header import Header, Line, is_blank, is_value
from fitline.tables.parse.line_sets import END, LineSet
from fitline.tables.parse.meaning import ReadPlan
from fitline.tables.parse.totals import totals_among
from fitline.tables.reading import how_to_set
from fitline.tables.source import ParsedSource, unique_names

SAMPLE_LINES = 1000
_NO_FIT = "No line fits the header. To do without it, use --no-header."


class LineRun(NamedTuple):
    """Consecutive lines, which may be the first or the last of the table."""

    lines: Iterable[Line]
    first: bool
    last: bool


class CellSource(ParsedSource):
    """A subclass sets `title` and `skipped` first, as it needs them to find the header."""

    is_text = True
    skipped: LineSet

    def __init__(
        self, header: Header | None, head: Sequence[Line], plan: ReadPlan, separator: str
    ) -> None:
        title = self.title
        if header is None:
            raise DataError(f"{title} is empty.")
        if header.doubtful:
            raise DataError(
                f"Line {header.doubtful} of {title} could be data, or the names of the columns. If "
                "it is data, use --no-header (in Python, reading=Reading(header=False)); if not, "
                "--header."
            )
        self.header, self.names = header, header.names
        self.places = places_of(unique_names(self.names))
        rows = (self._row(cells) for number, cells in head if self._is_in_body(number))
        sample = [cells for cells in rows if cells is not None]
        self._has_rows = bool(sample)

        def cells_of(name: str) -> list[str]:
            column = (cells[self.places[name]] for cells in sample)
            return [cell for cell in column if cell][:SAMPLE_LINES]

        self.parser = ColumnParser(title, cells_of, list(self.places), plan, separator)
        self.notes = []
        if header.titles:
            where = "above the header" if header.named else "at the top"
            self.notes.append(f"Skipped {counted(header.titles, 'line')} {where} of {title}.")
        if not header.named:
            self.notes.append(f"{title} has no header, so its columns are called V1, V2, ...")
        if self.skipped:
            self.notes.append(f"Skipped as asked: line {self.skipped} of {title}.")

    @property
    def copies(self) -> Mapping[str, Any]:
        return dict.fromkeys(self.places)

    def missing_column_hint(self, name: str) -> str:
        if self.header.named and name[:1] in "Vv" and name[1:].isdecimal():
            return " If that line is data, use --no-header (in Python, Reading(header=False))."
        return ""

    @abstractmethod
    def irregular_runs(self) -> Iterator[LineRun]:
        """All the lines, less any that are known to be ordinary rows."""

    def _is_in_body(self, number: int) -> bool:
        return number > self.header.line and not (self.skipped and number in self.skipped)

    def _row(self, cells: list[str]) -> list[str] | None:
        """The line's cells, one for each column; None if they do not fit."""
        width = len(self.names)
        if len(cells) == width:
            return cells
        return cells[:width] if len(cells) > width and is_blank(cells[width:]) else None

    def is_commented_out(self, first_cell: str) -> bool:
        """Whether a # was put before a row, in a table whose rows do not start with one."""
        if not first_cell.startswith("#") or self._starts_with_hashes:
            return False
        spaced = first_cell.startswith("# ") and not first_cell.startswith("# of ")
        return spaced or (0 in self._numeric_places and is_value(first_cell[1:]))

    @cached_property
    def _starts_with_hashes(self) -> bool:
        cells = self.parser.evidence(next(iter(self.places))).cells
        return 4 * sum(n for cell, n in cells.items() if cell.startswith("#")) > sum(cells.values())

    def data_lines(self, lines: Iterable[Line], last: bool = True) -> tuple[list[Line], int]:
        """The lines that hold data, and the number of blank ones."""
        width, data, blank = len(self.names), [], 0
        keeping = self.parser.plan.every_row
        for number, cells in lines:
            if not self._is_in_body(number):
                continue
            if is_blank(cells) and not width == len(cells) == 1:
                blank += 1
                if keeping and (cells or width == 1):
                    data.append((number, [""] * width))
            elif (row := cells if len(cells) == width else self._row(cells)) is not None:
                if row[0].startswith("#") and self.is_commented_out(row[0]):
                    advice = self._skip_advice(number, "If it is")
                    raise DataError(f"Line {number} of {self.title} looks commented out. {advice}")
                data.append((number, row))
            else:
                advice = _NO_FIT
                if self._has_rows:
                    advice = self._skip_advice(number, "If it is not data")
                raise DataError(
                    f"Line {number} of {self.title} has {counted(len(cells), 'cell')}, but the "
                    f"header has {width}: {quoted(' | '.join(cells))}. Correct the line (a cell "
                    f"that holds the separator needs quotes). {advice}"
                )
        while last and keeping and data and is_blank(data[-1][1]) and (width > 1 or blank):
            data.pop()  # spreadsheets leave empty rows at the end
            blank -= 1
        return data, blank

    def block_of(self, run: LineRun, fields: Sequence[Field]) -> Block:
        data, blank = self.data_lines(run.lines, run.last)
        self.refuse_totals(LineRun(data, run.first, run.last))
        numbers = np.array([number for number, _ in data], dtype=np.int64)
        places, columns = Places("line", numbers, self.title), {}
        for field in fields:
            place = self.places[field.name]
            text = Labels.of([cells[place] for _, cells in data])
            try:
                columns[field] = self.parser.convert(field, text, places)
            except WordError as error:
                number, cells = data[error.row]
                condition = "If the line holds units, totals or notes"
                advice = self._skip_advice(number, condition, alone=not self._is_wordy(cells))
                raise DataError(f"{error.problem} {advice} {error.ending}") from None
        return Block(len(data), columns, places, blank)

    def refuse_totals(self, run: LineRun) -> None:
        if totals := self._totals(run):
            number = min(totals)
            raise DataError(
                f"Line {number} of {self.title} looks like a row of totals: {totals[number]}. "
                f"{self._skip_advice(number, 'If it is')} To take it as data, use --keep-totals."
            )

    def _totals(self, run: LineRun) -> dict[int, str]:
        if self.parser.plan.keep_totals:
            return {}
        return totals_among(list(run.lines), first=run.first, last=run.last)

    @cached_property
    def _numeric_places(self) -> list[int]:
        kinds = ((self.parser.evidence(name).kind, place) for name, place in self.places.items())
        return [place for kind, place in kinds if kind in NUMERIC_KINDS]

    def _is_wordy(self, row: Sequence[str]) -> bool:
        """Whether it is a comment, or has only words where the other rows have numbers."""
        cells = (row[place].strip() for place in self._numeric_places)
        present = [cell for cell in cells if not self.parser.plan.is_missing_number(cell)]
        words = sum(not is_value(cell) and ":" not in cell[1:-1] for cell in present)
        if words > 0 and (words == len(present) or list(map(str.strip, row)) == self.names):
            return True
        return self.is_commented_out(row[0])

    def _skip_advice(self, number: int, condition: str, *, alone: bool = False) -> str:
        """Advice that leaves out this line, and in one go every other that is not data."""
        non_data, second_table = ([], None) if alone else self._non_data_lines()
        spans = [(line, line + 1) for line in (number, *non_data)]
        lines = LineSet.of_spans([*spans, (second_table, END)] if second_table else spans)
        single = lines.edges == (number, number + 1)
        value = number if single else str(lines)
        if self.parser.plan.several_files:
            value = f"{self.title}:{lines}"
        what = "it" if single else "it and all such lines"
        advice = f"{condition}, skip {what} with {how_to_set('skip_lines', [value])}."
        if second_table:
            advice += f" From line {second_table} on there seems to be another table."
        return advice

    def _non_data_lines(self) -> tuple[list[int], int | None]:
        """The lines that are not data, and the line at which another table begins.

        That is where, after some data, a title or a blank line leads to new headings.
        """
        non_data: list[int] = []
        fewest_cells = 2 if len(self.names) > 1 else 1
        rows_seen, gap_start, second_table = False, None, None
        for run in self.irregular_runs():
            rows, rows_seen = list[Line](), rows_seen or not run.first
            for number, cells in (line for line in run.lines if self._is_in_body(line[0])):
                row, filled = self._row(cells), [cell for cell in cells if cell.strip()]
                if row is not None and len(filled) >= fewest_cells and not self._is_wordy(row):
                    if gap_start and second_table:
                        break
                    rows.append((number, row))
                    rows_seen, gap_start = True, None
                    continue
                headings = len(filled) > 1 and not any(map(is_value, filled[1:]))
                if gap_start and rows_seen and headings:
                    second_table = second_table or gap_start
                elif second_table and len(filled) > 1:  # its rows need not be as wide as ours
                    break
                if filled and (row is None or self._is_wordy(row)):
                    non_data.append(number)
                gap_start = gap_start or number
            else:
                non_data += self._totals(LineRun(rows, run.first, run.last))
                continue
            return [*non_data, *self._totals(LineRun(rows, run.first, True))], second_table
        return non_data, None
