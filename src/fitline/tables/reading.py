"""The options that settle how an ambiguous file is read."""

import codecs
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline.core.arrays import Array
from fitline.errors import OptionError, quoted, require_choice, shell_option
from fitline.tables.parse.dates import ORDERS
from fitline.tables.parse.line_sets import LineSet
from fitline.tables.parse.numbers import number_label, read_number

_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", "#NV")
USUALLY_MISSING = frozenset(
    ("", "NA", "N/A", "n/a", "?", "NaN", "nan", "NULL", "<NA>", *_SPREADSHEET_ERRORS)
)
# These could name a real category, so they are missing only among numbers and dates.
_MISSING_NUMBERS = frozenset(
    ("na", "n.a.", "n/a", "nan", "nat", "null", "none", "missing", "\\n", "<na>", "?")
) | frozenset(("-", "--", "---", "–", "—", ".", "..", "...", ":", "***", "****", "*****"))


@dataclass(frozen=True)
class Reading:
    """How to read a file where it does not speak for itself.

    Parameters
    ----------
    decimal : "." or ","
        The decimal mark. The other one then separates thousands.
    date_order : "dmy", "mdy" or "ymd"
        Whether 03/04/25 is in April, in March or in 2003.
    missing : list of str
        The cells that mean a missing value, in place of the usual spellings. An empty cell always
        does, and among numbers and dates so do the usual spellings.
    skip_lines : list
        Lines to leave out, counted from 1: rows of units, of totals or of notes. Each item is a
        number, a range, or text such as "40-46", "40-" (to the end) or "a.csv:2,40-" (in one file).
    keep_totals : bool
        Take rows that look like totals as data.
    level_case : "keep" or "merge"
        Whether levels that differ only in letter case, a last full stop or full-width letters are
        different levels.
    sheet : str
        The sheet of a workbook.
    encoding : str
        The text encoding, if it is not UTF-8, UTF-16 or Windows-1252.
    header : bool
        Whether a line names the columns. If none does, they are V1, V2, ...
    clock : "h:m" or "m:s"
        Whether 59:30 is in hours or in minutes.

    Examples
    --------
    >>> import fitline
    >>> data = {"x": [1, 2, 3], "y": ["1,250", "2,500", "3,750"]}
    >>> model = fitline.fit("y ~ x", data, reading=fitline.Reading(decimal=","))
    >>> model.predict({"x": [4]})["fit"].round(2).tolist()
    [5.0]
    """

    decimal: str | None = None
    date_order: str | None = None
    missing: Sequence[str] | None = None
    skip_lines: Sequence[int | range | str] = ()
    keep_totals: bool = False
    level_case: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    header: bool | None = None
    clock: str | None = None

    def __post_init__(self) -> None:
        require_choice("decimal", self.decimal, (None, ".", ","))
        require_choice("date_order", self.date_order, (None, *ORDERS))
        require_choice("clock", self.clock, (None, "h:m", "m:s"))
        if not isinstance(self.header, bool | None):
            raise OptionError(f"header must be True or False, not {quoted(self.header)}.")
        require_choice("level_case", self.level_case, (None, "keep", "merge"))
        is_list = isinstance(self.missing, Collection | None) and not isinstance(self.missing, str)
        if not is_list or not isinstance(self.skip_lines, list | tuple | range):
            raise OptionError("missing and skip_lines take lists, such as ['NA'] and [2].")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except (LookupError, TypeError):
            raise OptionError(f"There is no encoding {quoted(self.encoding)}.") from None
        LineSet.of(self.skip_lines, "")

    @cached_property
    def missing_cells(self) -> frozenset[str]:
        """The cells that are missing in any column."""
        return USUALLY_MISSING if self.missing is None else frozenset(("", *map(str, self.missing)))

    @cached_property
    def missing_numbers(self) -> list[float]:
        """Numbers declared missing, such as -999, go however they are written."""
        cells = () if self.missing is None else self.missing
        numbers = filter(None, (read_number(str(cell)) for cell in cells))
        return [number.with_point for number in numbers if number.with_point is not None]

    @cached_property
    def missing_levels(self) -> frozenset[str]:
        """The numbers declared missing, as they name the levels of a category."""
        return frozenset(("", *map(number_label, self.missing_numbers)))

    def blanked(self, values: Array) -> Array:
        """The values, with NaN for those declared missing."""
        declared = self.missing_numbers
        return np.where(np.isin(values, declared), np.nan, values) if declared else values

    def unused(self, options: Sequence[str], source: str) -> list[str]:
        """Notes on options that mean nothing for a source. Other files of a list may need them."""
        return [f"{name} has no effect on {source}." for name in options if getattr(self, name)]

    def is_missing_number(self, cell: str) -> bool:
        """Whether a cell is missing in a column of numbers or dates."""
        usual = cell in USUALLY_MISSING or cell.lower() in _MISSING_NUMBERS
        return usual or cell in self.missing_cells


def how_to_set(option: str, value: object) -> str:
    """An option of `Reading` as it is typed on the command line and in Python."""
    flag = "--" + option.replace("_", "-")
    items = value if isinstance(value, list) else [value]
    typed = " ".join(shell_option(flag, item) for item in items)
    return f"{typed} (in Python, reading=Reading({option}={value!r}))"
