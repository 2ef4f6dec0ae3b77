"""One sheet of a spreadsheet workbook."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from fitline.errors import DataError, counted, listed, quoted, shell_option, suggestion
from fitline.tables.block import Field
from fitline.tables.names import loosely
from fitline.tables.parse.header import Header, find_header
from fitline.tables.parse.line_sets import LineSet
from fitline.tables.parse.meaning import ReadPlan
from fitline.tables.parse.numbers import number_label
from fitline.tables.read.cells import CellSource, LineRun
from fitline.tables.source import Task

Position = tuple[int, int]  # a row and a column, counted from 0
_Merges = list[tuple[Position, Position]]  # the first and last cell of each

_SEARCHED_ROWS = 400
_LITERALS = re.compile(r'"[^"]*"|\\.|[_*].')
_PERCENT_STYLE = re.compile(rb'numFmtId="(?:9|10)"|formatCode="[^"]*%')
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")
# Programs that cannot compute ask the spreadsheet to do so when it opens the file.
_RECALCULATE = re.compile(rb'fullCalcOnLoad="(1|true)"')


def _text(value: object) -> str:
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(abs(value.total_seconds()), 60)
        sign = "-" if value.total_seconds() < 0 else ""
        clock = f"{sign}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
        return clock.removesuffix(".000")
    if not isinstance(value, float):
        return str(value)
    text = number_label(value)
    return text + "0" if text[-4:-3] == "." else text  # a stored 1.234 cannot be a thousand


def _rows(book: Any, name: str, count: int | None = None) -> list[list[Any]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    return sheet.to_python(skip_empty_area=False, nrows=count)


def _sheet_and_merges(book: Any, name: str) -> tuple[Any, _Merges]:
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # an ods file
        return book.get_sheet_by_name(name, load_merged_cells=False), []
    return sheet, sheet.merged_cell_ranges


class Sheet(CellSource):
    def __init__(self, title: str, path: str, plan: ReadPlan, wanted: Collection[str]) -> None:
        try:
            with open(path, "rb") as stream:
                self._book = book = CalamineWorkbook.from_filelike(stream)
            self._sheet = _chosen_sheet(book, plan.sheet, title)
            sheet, merges = _sheet_and_merges(book, self._sheet)
            values = sheet.to_python(skip_empty_area=False)
        except (CalamineError, OSError) as error:
            raise DataError(f"Cannot read {title} as a workbook: {error}.") from None
        rows = [list(map(_text, row)) for row in values]
        self.title, self.skipped = title, LineSet.of(plan.skip_lines, title)
        self._lines = [line for line in enumerate(rows, 1) if line[0] not in self.skipped]
        header = find_header(self._lines[:_SEARCHED_ROWS], wanted, plan)
        percentages, self._uncomputed = _percent_and_uncomputed_cells(path, self._sheet)
        filled = 0
        if header is not None:
            _show_percentages(rows, values, percentages, header, plan)
            filled = _fill_merged(rows, merges, header)

        super().__init__(header, self._lines, plan, "")
        self.notes = [*self.notes, *plan.unused(["encoding"], f"{title}, a workbook")]
        if filled:
            merged = counted(filled, "merged cell")
            self.notes.append(f"Filled {merged} of {title} with the value shown.")
        if plan.sheet is None and len(book.sheet_names) > 1:
            read, sheets = quoted(self._sheet), listed(book.sheet_names)
            note = f"Read sheet {read} of {title}, which has {sheets}; --sheet picks another."
            self.notes.insert(0, note)

    def missing_column_hint(self, name: str) -> str:
        others = [sheet for sheet in self._book.sheet_names if sheet != self._sheet]
        for sheet in others:
            with suppress(CalamineError):
                cells = (_text(cell) for row in _rows(self._book, sheet, 100) for cell in row)
                if loosely(name) in map(loosely, cells):
                    return f" Sheet {quoted(sheet)} has it: use {shell_option('--sheet', sheet)}"
        if others:
            return f" The other sheets are {listed(others)}; see --sheet."
        return super().missing_column_hint(name)

    def irregular_runs(self) -> Iterator[LineRun]:
        yield LineRun(self._lines, True, True)

    def tasks(self, fields: Sequence[Field]) -> Iterator[Task]:
        used = {self.places[f.name]: f.name for f in fields if f.kind != "verbatim"}
        for row, column in self._uncomputed:
            if column in used and self._is_in_body(row + 1):
                raise DataError(
                    f"Column {quoted(used[column])}, line {row + 1} of {self.title}: the formula "
                    "has never been computed. Open the workbook in a spreadsheet, and save it."
                )
        self.require_alike(fields)
        yield partial(self.block_of, LineRun(self._lines, True, True), fields)


def _chosen_sheet(book: Any, asked: str | None, title: str) -> str:
    names = book.sheet_names
    if asked is None:
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        filled = (name for name in visible if len(visible) == 1 or _rows(book, name, 1))
        return next(filled, (visible or names)[0])
    if asked not in names:
        raise DataError(
            f"{title} has no sheet {quoted(asked)}.{suggestion(str(asked), names)} Its sheets are "
            f"{listed(names)}."
        )
    return asked


def _show_percentages(
    rows: list[list[str]],
    values: list[list[Any]],
    places: Sequence[Position],
    header: Header,
    plan: ReadPlan,
) -> None:
    """Write 0.12 as the 12% that the sheet shows, as a text file would have it."""
    precedents = [plan.precedent(name) for name in header.names]
    in_percent = [earlier is not None and earlier.unit == "%" for earlier in precedents]
    for row, column in places:
        if row < header.line or row >= len(rows) or column >= len(in_percent):
            continue
        value = values[row][column]
        if type(value) in (int, float) and (in_percent[column] or not plan.as_in_format_1):
            rows[row][column] = _text(float(Decimal(repr(value)) * 100)) + "%"


def _fill_merged(rows: list[list[str]], merges: _Merges, header: Header) -> int:
    """Only the first of some merged cells holds their value. Gives the number of the others."""
    filled = 0
    for (top, left), (bottom, right) in merges:
        if header.line <= top < len(rows) and left < len(rows[top]) and (shown := rows[top][left]):
            if right > left and sum(map(bool, rows[top])) == 1:
                continue  # a heading or a footnote across the table
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = cells = [shown] * len(row[left : right + 1])
                filled += len(cells)
            filled -= 1
    return filled


def _percent_and_uncomputed_cells(path: str, sheet: str) -> tuple[list[Position], list[Position]]:
    """Only openpyxl tells these, and it is slow, so it is asked only where there may be any."""
    if not zipfile.is_zipfile(path):
        return [], []
    with zipfile.ZipFile(path) as book:
        parts = book.namelist()
        if "xl/workbook.xml" not in parts:
            return [], []
        styled = "xl/styles.xml" in parts and _PERCENT_STYLE.search(book.read("xl/styles.xml"))
        sheets = (book.read(part) for part in parts if part.startswith("xl/worksheets/"))
        recalculates = _RECALCULATE.search(book.read("xl/workbook.xml"))
        stale = recalculates and any(map(_FORMULA.search, sheets))
    if not styled and not stale:
        return [], []
    shown = _filled_cells(path, sheet, formulas=False)
    percentages = [place for place, cell in shown.items() if _is_percent(cell.number_format)]
    formulas = _filled_cells(path, sheet, formulas=True) if stale else {}
    places = [place for place, cell in formulas.items() if cell.data_type == "f"]
    computed = {place[1] for place in places if place in shown and shown[place].value}
    return percentages, [place for place in places if place[1] not in computed]


def _is_percent(number_format: str | None) -> bool:
    return "%" in _LITERALS.sub("", number_format or "")


def _filled_cells(path: str, sheet: str, *, formulas: bool) -> dict[Position, Any]:
    from openpyxl import load_workbook

    # It warns of the parts that it drops.
    with open(path, "rb") as stream, warnings.catch_warnings(action="ignore"):
        cells = load_workbook(stream, read_only=True, data_only=not formulas)[sheet]
        cells.reset_dimensions()
        filled = (cell for row in cells.iter_rows() for cell in row if cell.value is not None)
        return {(cell.row - 1, cell.column - 1): cell for cell in filled}
