"""Find the line that names the columns, among the first lines of a file."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from fitline.tables.names import loosely
from fitline.tables.parse.dates import read_date
from fitline.tables.parse.numbers import read_number
from fitline.tables.reading import Reading

Line = tuple[int, list[str]]  # the number of a line, and its cells
Score = tuple[int, float, bool, float]

SEARCHED_LINES = 100  # not counting comments
_NUMBERED = re.compile(r"v\d+")
_COMMENT = re.compile(r"\s*#(?!\d|N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?|NULL!|NV\b)")


@dataclass(frozen=True)
class Header:
    """The column names, the last line before the data, and how many lines above are `titles`.

    `score` compares ways to split the file. `doubtful` is a first line that may be names or data.
    """

    line: int
    names: list[str]
    titles: int
    score: Score
    named: bool = True
    doubtful: int | None = None


def is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


def is_comment(text: str) -> bool:
    return _COMMENT.match(text) is not None


def is_value(cell: str) -> bool:
    return bool(read_number(cell := cell.strip()) or read_date(cell))


def find_header(
    lines: Sequence[Line],
    wanted: Collection[str],
    reading: Reading,
    texts: Mapping[int, str] | None = None,
) -> Header | None:
    """The first line that holds most of the wanted names and spans the table, if there is one.

    `texts` are the lines as they stand, for a file whose columns are only lined up with spaces.
    """
    lines = [line for line in lines if not is_blank(line[1])]
    if not lines:
        return None
    comments = next((p for p, (_, cells) in enumerate(lines) if not is_comment(cells[0])), 0)
    lines, loose = lines[: comments + 2 * SEARCHED_LINES], {loosely(name) for name in wanted}
    body = [cells for _, cells in lines[comments:]][(len(lines) - comments) // 2 :]
    usual = Counter(map(_filled, body)).most_common(1)[0][0]
    width = Counter(map(len, body)).most_common(1)[0][0]
    headings = [
        _uncommented(cells, loose, spaced=texts is not None) if place < comments else cells
        for place, (_, cells) in enumerate(lines[: comments + SEARCHED_LINES])
    ]

    def merit(place: int) -> tuple[int, bool, int]:
        """Of comments, the last is likeliest; of other lines, the first."""
        cells = headings[place]
        found = len(loose & set(map(loosely, cells))) if reading.header is not False else 0
        if texts is not None and place < comments and len(cells) > width + 3:
            found = 0  # a sentence about the columns
        spans = _filled(cells) >= max(usual - 1, min(usual, 2))
        rank = place - comments if place < comments else SEARCHED_LINES + comments - place
        return found, spans, rank

    place = max(range(len(headings)), key=merit)
    found = merit(place)[0]
    if not found and not reading.header:
        numbered = reading.header is False or any(map(_NUMBERED.fullmatch, loose))
        start = _first_row(lines, comments, body, width, forced=reading.header is False)
        if start is not None:
            above = headings[start - 1] if start else []
            if len(above) != width or (numbered and start <= comments):
                if numbered or start == comments:
                    return _without_names(lines, start, width, reading)
            elif start <= comments:
                place = start - 1

    names = [cell.strip() for cell in headings[place]]
    last = max(place, comments - 1)  # comments below the names, such as units, are not data
    below = lines[last + 1 :]
    spread = False
    if texts is not None:
        heading, rows = texts[lines[place][0]], [texts[n] for n, c in below if len(c) == width]
        spread = "  " in heading.rstrip() and '"' not in heading
        if len(names) == width + 1 and names[0].endswith(":"):  # as in "Data:  y  x"
            names = names[1:]
        elif spread:
            names = _lined_up(heading, rows, names) or names
    if not spread and _has_row_names(names, [c for _, c in below], spaced=texts is not None):
        names.insert(0, "")

    end = lines[last][0] + sum(cell.count("\n") for cell in lines[last][1])
    return Header(end, names, place, _score(found, names, below))


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _score(found: int, names: Sequence[str], below: Sequence[Line]) -> Score:
    fitting = sum(len(cells) == len(names) for _, cells in below) / len(below) if below else 1.0
    spans, first = len(names) > 1, below[0][1][:20] if below else [""]
    values = 0.0 if found else sum(map(is_value, first)) / len(first)  # for want of names
    return found, round(fitting + spans, 1), spans, values


def _uncommented(cells: list[str], wanted: Collection[str], *, spaced: bool) -> list[str]:
    """Without the # that marks the line, unless that is a name or part of one."""
    first = cells[0].strip()
    bare = first.lstrip("#").strip()
    if spaced and not bare and "#" not in wanted:
        return cells[1:]
    if not bare or loosely(first) in wanted or bare.startswith("of "):
        return cells
    return [bare, *cells[1:]]


def _first_row(
    lines: Sequence[Line], comments: int, body: Sequence[list[str]], width: int, *, forced: bool
) -> int | None:
    """The first line that has numbers or dates wherever the rows below it have."""
    rows = [cells for cells in body if len(cells) == width][:10]
    numeric = [j for j in range(width) if 2 * sum(is_value(cells[j]) for cells in rows) > len(rows)]
    missing = Reading().is_missing_number
    for place, (_, cells) in enumerate(lines[comments : comments + SEARCHED_LINES], comments):
        if len(cells) != width:
            continue
        present = [cells[j] for j in numeric if not missing(cells[j].strip())]
        if forced or (present and all(map(is_value, present))):
            return place
    return None


def _without_names(lines: Sequence[Line], start: int, width: int, reading: Reading) -> Header:
    """0,1,2 and 2023,2024,2025 are numbers, but are likely to be names."""

    def counts_up(cells: Sequence[str]) -> bool:
        numbers = [int(cell) for cell in cells if cell.strip().isdecimal() and len(cell) < 9]
        in_turn = numbers[1:] == [number + 1 for number in numbers[:-1]]
        whole_line = len(numbers) >= max(2, sum(map(is_value, cells)))
        return whole_line and in_turn and (numbers[0] <= 1 or 1800 < numbers[0] < 2200)

    number, cells = lines[start]
    last_cells = (own[-1] for _, own in lines[start + 1 :])
    alike = all(cell.strip().isdecimal() and len(cell) == len(cells[-1]) for cell in last_cells)
    doubtful = number if reading.header is None and counts_up(cells) and not alike else None
    names = [f"V{j}" for j in range(1, width + 1)]
    score = _score(0, names, lines[start:])
    return Header(number - 1, names, start, score, named=False, doubtful=doubtful)


def _lined_up(heading: str, rows: Sequence[str], names: Sequence[str]) -> list[str] | None:
    """The words of a heading that is spread out over its columns, given to those they stand above.

    A name may then be two words, and a column may have none.
    """
    heading = re.sub(r"^(\s*)#", r"\1 ", heading.expandtabs())
    words = list(re.finditer(r"\S+", heading))
    spans = [[word.span() for word in re.finditer(r"\S+", row.expandtabs())] for row in rows[:50]]
    if len(set(map(len, spans))) != 1:
        return None
    columns = [(min(a for a, _ in own), max(b for _, b in own)) for own in zip(*spans, strict=True)]
    above: list[list[str]] = [[] for _ in columns]
    for word in words:
        gaps = [max(start - word.end(), word.start() - stop) for start, stop in columns]
        if sum(gap < 0 for gap in gaps) > 1:
            return None
        # A word over no column leads up to a name that is set to the right.
        nearest = next((j for j, (_, stop) in enumerate(columns) if word.start() < stop), -1)
        above[nearest].append(word[0])
    phrases = [" ".join(own) for own in above]
    if not all(phrase in heading for phrase in phrases) or not above[-1]:
        return None
    over_a_column = (any(a < w.end() and w.start() < b for a, b in columns) for w in words)
    if len(names) == len(columns) and not all(over_a_column):
        return None
    numbered = not above[0] and all(row.split()[0].isdecimal() for row in rows)
    for j in range(2 if numbered else 1, len(columns)):
        beside = all(own[j][0] - own[j - 1][1] == 1 for own in spans)
        if beside and not (above[j - 1] and above[j]):
            return None  # a word with no heading may be part of the cell beside it
    if len(names) + 1 == len(columns) and not above[0] and all(len(own) == 1 for own in above[1:]):
        return ["", *phrases[1:]]  # row names
    return [phrase or f"V{j}" for j, phrase in enumerate(phrases, 1)]


def _has_row_names(names: Sequence[str], below: Sequence[list[str]], *, spaced: bool) -> bool:
    """R writes row names with no heading above them. They are unique, which guards the guess.

    Where cells are `spaced`, an extra one may be half of a name such as New York.
    """
    if len(names) < 2 or {len(cells) for cells in below} != {len(names) + 1}:
        return False
    firsts = [cells[0] for cells in below]
    if len(set(firsts)) < max(len(below), 2) or not any(cells[-1] for cells in below):
        return False
    if all(first.isdigit() for first in firsts):
        return all(first == str(row) for row, first in enumerate(firsts, 1))
    return not spaced and not read_number(firsts[0])
