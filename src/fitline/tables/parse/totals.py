"""Recognise rows of totals, which are not data."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, islice, pairwise
from typing import Any

import numpy as np

from fitline.errors import quoted
from fitline.tables.block import Field
from fitline.tables.parse.header import Line
from fitline.tables.parse.numbers import read_number
from fitline.tables.read.raw_text import lines_with

_WORDS = (b"total", b"summe")  # one of these is in every label that counts inside a table
_CERTAIN_WORDS = (b"btotal", b"b-total", b"b total", b"grand total", b"zwischensumme")
_AT_AN_END = re.compile(r"(grand |sub-?)?(totals?|sum|summe|gesamt)( \(.*\))?:?", re.IGNORECASE)
_AVERAGES = re.compile(r"(mean|average|avg):?", re.IGNORECASE)
_CERTAIN = re.compile(r"\b(sub-? ?totals?|grand total|zwischensumme)\b", re.IGNORECASE)
_LIKELY = re.compile(r"^(totals?|summe)\b|\b(totals?|summe):?$", re.IGNORECASE)
_LONGEST_LABEL = 50
_ROWS_TRIED = 20
_TOLERANCE = 1e-6


def _label_in(cells: Sequence[str]) -> str:
    """The cell that calls the row a total, or nothing."""
    joined = "".join(cells).lower()
    if "total" not in joined and "summe" not in joined:
        return ""
    labels = (cell for cell in map(str.strip, cells) if len(cell) <= _LONGEST_LABEL)
    return next((cell for cell in labels if _CERTAIN.search(cell) or _LIKELY.search(cell)), "")


def totals_among(lines: Sequence[Line], *, first: bool, last: bool) -> dict[int, str]:
    """The lines that hold totals, with the reasons. They may be the table's `first` or `last`."""
    if len(lines) < 2:
        return {}
    found = _subtotals(lines)
    for number, cells in (*(lines[-5:] if last else ()), *(lines[:1] if first else ())):
        for column, cell in enumerate(map(str.strip, cells)):
            average = column == 0 and _AVERAGES.fullmatch(cell)
            lone_average = average and sum(own[0] == cells[0] for _, own in lines) == 1
            if lone_average or _AT_AN_END.fullmatch(cell):
                found[number] = f"it is labelled {quoted(cell)}"
    number, cells = lines[-1]
    if first and last and len(lines) > 4 and number not in found:
        sums, numeric = _sums([c for n, c in lines[:-1] if n not in found], cells)
        if sums >= 2 or (sums == numeric == 1 and len(cells) > 1 and not cells[0].strip()):
            found[number] = "its numbers are the sums of those above"
    return found


def may_be_in(chunk: bytes, delimiter: str, columns: Mapping[Field, Any]) -> bool:
    """A quick look at a chunk with a row to a line, of which some `columns` have been parsed."""

    def labelled(words: Sequence[bytes]) -> dict[int, str]:
        lines = islice(lines_with(chunk, words), 5 * _ROWS_TRIED)
        texts = {line.start: chunk[line].decode(errors="replace") for line in lines}
        return {at: _label_in(text.replace('"', "").split(delimiter)) for at, text in texts.items()}

    if not (labels := labelled(_WORDS)):
        return False
    if any(map(_CERTAIN.search, labelled(_CERTAIN_WORDS).values())):
        return True
    starts = [0, *sorted(at for at, label in labels.items() if label)[:_ROWS_TRIED]]
    rows = accumulate(chunk.count(b"\n", *span) for span in pairwise(starts))
    numbers = [values for field, values in columns.items() if field.kind == "number"]
    groups = _groups_above(rows)
    sums = ((np.nansum(values[group]), values[row]) for group, row in groups for values in numbers)
    return any(np.isclose(added, stated, rtol=_TOLERANCE, atol=0) for added, stated in sums)


def _groups_above(labelled: Iterable[int]) -> list[tuple[slice, int]]:
    """The rows that each labelled row may add up: those since the last one, if two or more."""
    pairs = pairwise((-1, *labelled))
    return [(slice(above + 1, row), row) for above, row in pairs if row - above > 2]


def _subtotals(lines: Sequence[Line]) -> dict[int, str]:
    """Any text may say "total", so that counts only where such rows add up the ones between."""
    rows = [cells for _, cells in lines]
    labels = {row: label for row, label in enumerate(map(_label_in, rows)) if label}
    tried = list(labels)[:_ROWS_TRIED]
    confirmed = sum(_sums(rows[group], rows[row])[0] > 0 for group, row in _groups_above(tried))
    mostly_add_up = 2 * confirmed >= len(tried)
    totals = (row for row, label in labels.items() if mostly_add_up or _CERTAIN.search(label))
    return {lines[row][0]: f"it is labelled {quoted(labels[row])}" for row in totals}


def _sums(above: Sequence[Sequence[str]], last: Sequence[str]) -> tuple[int, int]:
    """How many cells of the last row are the sums of those above, and how many are numbers."""

    def value(cell: str, comma: bool) -> float:
        number = read_number(cell.strip())
        return ((number.with_comma if comma else number.with_point) if number else None) or 0.0

    def is_sum(column: int, comma: bool) -> bool:
        total = value(last[column], comma)
        # The first rows rule out nearly every column, at little cost.
        if abs(total) <= max((abs(value(cells[column], comma)) for cells in above[:20]), default=0):
            return False
        added = sum(value(cells[column], comma) for cells in above)
        return abs(added - total) <= _TOLERANCE * abs(total)

    numeric = [column for column, cell in enumerate(last) if read_number(cell.strip())]
    return sum(is_sum(column, False) or is_sum(column, True) for column in numeric), len(numeric)
