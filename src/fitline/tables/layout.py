"""Find the header among the first rows of a file, and catch rows that are not data."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fitline.errors import DataError, counted, quoted
from fitline.tables.numbers import read_number
from fitline.tables.reading import how_to_set
from fitline.tables.source import loosely

Line = tuple[int, list[str]]  # the number of a line, and its cells

_HEADER_SEARCH = 100
_TOTALS = re.compile(r"(grand |sub-?)?(totals?|sum|summe|gesamt)( \(.*\))?:?", re.IGNORECASE)
_AVERAGES = re.compile(r"(mean|average|avg):?", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    """The column names and their line, with a score for comparing ways to split the file."""

    line: int
    names: list[str]
    titles: int
    score: tuple[int, float, bool]


def is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


def find_header(
    lines: Sequence[Line], wanted: Collection[str], *, spaced: bool = False
) -> Header | None:
    """The first line that holds most of the wanted names and spans the table.

    Where cells are `spaced`, an extra one may be half of a name such as New York.
    """
    lines = [line for line in lines if not is_blank(line[1])][: 2 * _HEADER_SEARCH]
    if not lines:
        return None
    loose = {loosely(name) for name in wanted}
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in lines]
    usual = Counter(filled[len(filled) // 2 :]).most_common(1)[0][0]

    def merit(place: int) -> tuple[int, bool]:
        found = len(loose & {loosely(cell) for cell in lines[place][1]})
        return found, filled[place] >= max(usual - 1, min(usual, 2))

    place = max(range(min(len(lines), _HEADER_SEARCH)), key=merit)
    number, cells = lines[place]
    names = [cell.strip() for cell in cells]
    below = [cells for _, cells in lines[place + 1 :]]
    widths = {len(cells) for cells in below}
    # R writes row names with no heading above them. They are unique, which guards the guess.
    if (
        len(names) > 1
        and widths == {len(names) + 1}
        and len({cells[0] for cells in below}) == len(below) > 1
    ):
        whole = all(cells[0].isdigit() for cells in below)
        counts = all(cells[0] == str(row) for row, cells in enumerate(below, 1))
        if (counts if whole else not spaced and not read_number(below[0][0])) and any(
            cells[-1] for cells in below
        ):
            names.insert(0, "")
    fitting = sum(len(cells) == len(names) for cells in below) / len(below) if below else 1.0
    spans = len(names) > 1
    return Header(number, names, place, (merit(place)[0], round(fitting + spans, 1), spans))


def fit_to_header(line: Line, width: int, origin: str) -> list[str]:
    """The line's cells, one for each column."""
    number, cells = line
    if len(cells) >= width and is_blank(cells[width:]):
        return cells[:width]
    raise DataError(
        f"Line {number} of {origin} has {counted(len(cells), 'cell')}, but the header has {width}: "
        f"{quoted(' | '.join(cells))}. Correct the line (a cell that holds the separator needs "
        f"quotes), or skip it with {how_to_set('skip_lines', [number])}."
    )


def refuse_totals(lines: Sequence[Line], origin: str, *, whole: bool) -> None:
    """Refuse a line near an end labelled as totals, or a last that sums the `whole` table."""
    if len(lines) < 2:
        return
    for number, cells in (*lines[-5:], *lines[:whole]):
        for column, cell in enumerate(map(str.strip, cells)):
            lone = (
                column == 0
                and _AVERAGES.fullmatch(cell)
                and sum(other[0] == cells[0] for _, other in lines) == 1
            )
            if lone or _TOTALS.fullmatch(cell):
                raise _totals_error(number, origin, f"it is labelled {quoted(cell)}")
    if whole and len(lines) > 4 and _adds_up([cells for _, cells in lines[:-1]], lines[-1][1]):
        raise _totals_error(lines[-1][0], origin, "its numbers are the sums of those above")


def _totals_error(number: int, origin: str, reason: str) -> DataError:
    return DataError(
        f"Line {number} of {origin} looks like a row of totals: {reason}. Leave it out with "
        f"{how_to_set('skip_lines', [number])}, or take it as data with --keep-totals."
    )


def _adds_up(above: Sequence[Sequence[str]], last: Sequence[str]) -> bool:
    def value(cell: str, comma: bool) -> float:
        number = read_number(cell.strip())
        return ((number.with_comma if comma else number.with_point) if number else None) or 0.0

    def is_sum(column: int, comma: bool) -> bool:
        total = value(last[column], comma)
        # The first rows rule out nearly every column, at little cost.
        if abs(total) <= max(abs(value(cells[column], comma)) for cells in above[:20]):
            return False
        return abs(sum(value(cells[column], comma) for cells in above) - total) <= 1e-6 * abs(total)

    numeric = [column for column, cell in enumerate(last) if read_number(cell.strip())]
    sums = sum(is_sum(column, False) or is_sum(column, True) for column in numeric)
    return sums >= 2 or (sums == len(numeric) == 1 and len(last) > 1 and not last[0].strip())
