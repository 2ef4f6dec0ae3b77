"""What a sheet's values do not show: which are percentages, and which were never computed."""

import re
import warnings
import zipfile
from collections.abc import Callable
from typing import IO, Any, NamedTuple

_LITERALS = re.compile(r'"[^"]*"|\\.|[_*].')
_PERCENT_STYLE = re.compile(rb'numFmtId="(?:9|10)"|formatCode="[^"]*%')
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")


class CellFormats(NamedTuple):
    """Rows and columns, counted from 0."""

    percentages: list[tuple[int, int]]
    uncomputed: list[tuple[int, int]]

    @staticmethod
    def of(opener: Callable[[], IO[bytes]], sheet: str) -> "CellFormats":
        """Only openpyxl tells these, and it is slow, so it is asked only where there may be any."""
        with opener() as stream:
            if not zipfile.is_zipfile(stream):
                return CellFormats([], [])
            with zipfile.ZipFile(stream) as book:
                parts = book.namelist()
                if "xl/workbook.xml" not in parts:
                    return CellFormats([], [])
                styled = "xl/styles.xml" in parts and _PERCENT_STYLE.search(
                    book.read("xl/styles.xml")
                )
                # Programs that cannot compute ask the spreadsheet to do so when it opens the file.
                stale = re.search(
                    rb'fullCalcOnLoad="(1|true)"', book.read("xl/workbook.xml")
                ) and any(
                    _FORMULA.search(book.read(part))
                    for part in parts
                    if part.startswith("xl/worksheets/")
                )
        if not styled and not stale:
            return CellFormats([], [])
        shown = _cells(opener, sheet, formulas=False)
        percentages = [place for place, cell in shown.items() if _is_percent(cell.number_format)]
        formulas = _cells(opener, sheet, formulas=True) if stale else {}
        places = [place for place, cell in formulas.items() if cell.data_type == "f"]
        computed = {
            column for row, column in places if (row, column) in shown and shown[row, column].value
        }
        return CellFormats(percentages, [place for place in places if place[1] not in computed])


def _is_percent(number_format: str | None) -> bool:
    return "%" in _LITERALS.sub("", number_format or "")


def _cells(
    opener: Callable[[], IO[bytes]], sheet: str, *, formulas: bool
) -> dict[tuple[int, int], Any]:
    from openpyxl import load_workbook

    with opener() as stream, warnings.catch_warnings(action="ignore"):  # of parts that it drops
        cells = load_workbook(stream, read_only=True, data_only=not formulas)[sheet]
        cells.reset_dimensions()
        filled = (cell for row in cells.iter_rows() for cell in row if cell.value is not None)
        return {(cell.row - 1, cell.column - 1): cell for cell in filled}
