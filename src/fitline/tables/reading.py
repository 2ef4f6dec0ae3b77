"""The options that settle how an ambiguous file is read."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline.core.arrays import Array
from fitline.errors import OptionError, quoted, require_choice, require_number, shell_option
from fitline.tables.numbers import number_label, read_number

_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", "#NV")
_MISSING = frozenset(
    ("", "NA", "N/A", "n/a", "?", "NaN", "nan", "NULL", "<NA>", *_SPREADSHEET_ERRORS)
)
# These could name a real category, so they are missing only among numbers and dates.
_MISSING_NUMBERS = frozenset(
    ("na", "n.a.", "n/a", "nan", "nat", "null", "none", "missing", "-", "--", "–", "—", ".", "\\n")
)


@dataclass(frozen=True)
class Reading:
    """How to read a file where it does not speak for itself.

    Parameters
    ----------
    decimal : "." or ","
        The decimal mark. The other one then separates thousands.
    date_order : "dmy" or "mdy"
        Whether 03/04/2025 is in April or in March.
    missing : list of str
        The cells that mean a missing value, in place of the usual spellings. An empty cell always
        does.
    skip_lines : list of int
        Lines to leave out, counted from 1: a row of units, of totals or of notes.
    keep_totals : bool
        Take a last row that looks like totals as data.
    level_case : "keep" or "merge"
        Whether levels that differ only in letter case are different levels.
    sheet : str
        The sheet of a workbook.
    encoding : str
        The text encoding, if it is not UTF-8, UTF-16 or Windows-1252.
    """

    decimal: str | None = None
    date_order: str | None = None
    missing: Sequence[str] | None = None
    skip_lines: Sequence[int] = ()
    keep_totals: bool = False
    level_case: str | None = None
    sheet: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        require_choice("decimal", self.decimal, (None, ".", ","))
        require_choice("date_order", self.date_order, (None, "dmy", "mdy"))
        require_choice("level_case", self.level_case, (None, "keep", "merge"))
        if isinstance(self.missing, str) or not isinstance(self.skip_lines, list | tuple | range):
            raise OptionError("missing and skip_lines take lists, such as ['NA'] and [2].")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except (LookupError, TypeError):
            raise OptionError(f"There is no encoding {quoted(self.encoding)}.") from None
        for line in self.skip_lines:
            require_number("each of skip_lines", line, 1, whole=True)

    @cached_property
    def missing_cells(self) -> frozenset[str]:
        return _MISSING if self.missing is None else frozenset(("", *map(str, self.missing)))

    @cached_property
    def missing_numbers(self) -> list[float]:
        """Numbers declared missing, such as -999, go however they are written."""
        numbers = filter(None, (read_number(str(cell)) for cell in self.missing or ()))
        return [number.with_point for number in numbers if number.with_point is not None]

    @cached_property
    def missing_levels(self) -> frozenset[str]:
        """The same, for numbers that name the levels of a category."""
        return frozenset(("", *map(number_label, self.missing_numbers)))

    def blanked(self, values: Array) -> Array:
        declared = self.missing_numbers
        return np.where(np.isin(values, declared), np.nan, values) if declared else values

    def unused(self, options: Sequence[str], source: str) -> list[str]:
        """Notes on options that mean nothing for a source. Other files of a list may need them."""
        return [f"{name} has no effect on {source}." for name in options if getattr(self, name)]

    def is_missing_number(self, cell: str) -> bool:
        return cell in self.missing_cells or (
            self.missing is None and cell.lower() in _MISSING_NUMBERS
        )


def checked(reading: object) -> Reading:
    if not isinstance(reading, Reading | None):
        raise OptionError("reading must be a fitline.Reading, such as Reading(decimal=',').")
    return reading or Reading()


class ReadingEveryRow(Reading):
    """For predictions, which must line up with their input: a row of empty cells is a row."""


def how_to_set(option: str, value: object) -> str:
    """An option of `Reading` as it is typed on the command line and in Python."""
    flag = "--" + option.replace("_", "-")
    typed = " ".join(
        shell_option(flag, item) for item in (value if isinstance(value, list) else [value])
    )
    return f"{typed} (in Python, reading=Reading({option}={value!r}))"
