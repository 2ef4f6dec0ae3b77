"""Quick looks at delimited text that has not been parsed: its lines, words and quotes."""

import csv
import re
from collections.abc import Iterator, Sequence

import numpy as np

from fitline.core.arrays import slices
from fitline.tables.parse.header import is_value

_CACHED_BYTES = 1 << 18
_REMARK = re.compile(r"[#(*\[]|(?!\w+illion|Thousand)(?:[A-Z][a-z]{4}|[a-z]{8})")


def _count(chunk: bytes, character: str) -> int:
    values = np.frombuffer(chunk, np.uint8)  # several times as fast as bytes.count
    spans = slices(len(values), _CACHED_BYTES)
    return sum(int(np.count_nonzero(values[span] == ord(character))) for span in spans)


def count_lines(chunk: bytes) -> int:
    return _count(chunk, "\n") + (not chunk.endswith(b"\n"))


def lines_with(chunk: bytes, words: Sequence[bytes]) -> Iterator[slice]:
    """The lines that hold one of some words, in any letter case. A regex is 50 times as slow."""
    values = np.frombuffer(chunk, np.uint8)
    for word in words:
        if not all(letter in chunk or letter ^ 32 in chunk for letter in word):
            continue
        for span in slices(len(values) - len(word) + 1, _CACHED_BYTES):
            starts = span.start + np.flatnonzero(values[span] | 32 == word[0])
            for offset, letter in enumerate(word[1:], 1):
                starts = starts[values[starts + offset] | 32 == letter]
            for start in starts.tolist():
                stop = chunk.find(b"\n", start)
                yield slice(chunk.rfind(b"\n", 0, start) + 1, len(chunk) if stop < 0 else stop)


def open_quote(chunk: bytes, delimiter: bytes) -> bool:
    """Whether the chunk ends inside a quoted cell. A quote opens one only at its start."""
    if b'"' not in chunk:
        return False
    ending = chunk[-_CACHED_BYTES:].rsplit(b"\n", 100)[1:]
    paired = len(ending) == 100 and not any(line.count(b'"') % 2 for line in ending)
    if paired and _count(chunk, '"') % 2 == 0:
        return False  # the usual case, in which no cell near the end is wrapped
    values = np.frombuffer(chunk, np.uint8)
    quotes = np.flatnonzero(values == ord('"'))
    # If every other quote could open a cell, or double one inside it, counting them is enough.
    before = values[quotes[::2][quotes[::2] > 0] - 1]
    if ((before == ord(delimiter)) | (before == ord("\n")) | (before == ord('"'))).all():
        return len(quotes) % 2 == 1
    cells = re.compile(rb'(?:^|%s) *"(?:[^"]|"")*+("?)' % re.escape(delimiter), re.MULTILINE)
    return cells.findall(chunk)[-1:] == [b""]


def swallows_rows(texts: Sequence[str], delimiter: str, width: int) -> bool:
    """Whether the lines of one wrapped row would each be a row, if its quotes were only marks."""

    def cells(text: str) -> list[str]:
        if text.count('"') % 2:  # the quote that does not close on its line
            start = text.rindex('"')
            text = text[:start] + text[start + 1 :]
        return next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])

    first, *others = (cells(text) for text in texts[:50] if text.strip())
    if width < 2 or len(first) != width:
        return False
    numeric = [place for place, cell in enumerate(first) if is_value(cell)]
    rows = [own for own in others if len(own) == width]
    rows = [own for own in rows if not numeric or any(is_value(own[place]) for place in numeric)]
    return 2 * len(rows) >= max(len(others), 1)


def is_flagged_value(cell: str) -> bool:
    return is_value(cell.rstrip("*#")) or not cell.strip("-.*")


def ends_in_remark(text: str, cells: Sequence[str], width: int) -> bool:
    """Whether what follows a row's last number is set off from it, as a unit would not be."""
    last, following = cells[width - 1 : width + 1]
    apart = re.search(f"{re.escape(last)}  +{re.escape(following)}", text)
    set_off = bool(apart or _REMARK.match(following))
    return set_off and is_flagged_value(last) and not is_value(following)
