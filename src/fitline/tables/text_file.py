"""Delimited text files, read in chunks that threads parse side by side."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import IO, Any

import numpy as np
from charset_normalizer import from_bytes

from fitline.core.arrays import slices
from fitline.errors import DataError
from fitline.tables.block import Block, Field, Places
from fitline.tables.cells import CellSource
from fitline.tables.layout import Line, find_header, refuse_totals
from fitline.tables.reading import Reading, how_to_set
from fitline.tables.source import Source, Task

_HEAD_BYTES = 1 << 20
CHUNK_BYTES = 4 << 20
_SMALL_BYTES = 50_000  # parsed before Arrow could be imported
_LONGEST_LINE = 64 << 20
_STRETCH_CHUNKS = 8
_WHOLE = 0, 1, -1
_ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]
_DELIMITERS = (",", ";", "\t", "|", " ")
_BLANK_LINE = re.compile(rb'^[\s,;|"]*$', re.MULTILINE)


class TextFile(CellSource):
    _stretch = _WHOLE

    def __init__(
        self, title: str, opener: Callable[[], IO[bytes]], reading: Reading, wanted: Collection[str]
    ) -> None:
        self.title, self._opener = title, opener
        with self._bytes() as stream:
            head = stream.read(_HEAD_BYTES)
            if len(head) == _HEAD_BYTES:  # end on a whole line, and on a whole UTF-16 character
                head += stream.readline(_HEAD_BYTES)
                head += stream.read(len(head) % 2 * (b"\0" in head))
            self._encoding = reading.encoding or self._encoding_of(head)
            text = head.decode(self._encoding).removeprefix("\ufeff")
        if "\0" in text:
            raise self._not_text()
        self._as_is = self._encoding in ("ascii", "utf_8") and not re.search("\r[^\n]", text)

        def head_lines(delimiter: str, count: int) -> list[Line]:
            lines = islice(self._split(text, 1, delimiter, strict=False), count)
            return [line for line in lines if line[0] not in reading.skip_lines]

        headers = {d: find_header(head_lines(d, 200), wanted, spaced=d == " ") for d in _DELIMITERS}
        self.delimiter = max(_DELIMITERS, key=lambda d: getattr(headers[d], "score", ()))
        sample = head_lines(self.delimiter, 20_000 if len(head) < _HEAD_BYTES else 3000)
        super().__init__(
            title, headers[self.delimiter], sample, reading, doubt_points=self.delimiter == ";"
        )

    def _encoding_of(self, data: bytes) -> str:
        match = from_bytes(data, cp_isolation=_ENCODINGS, threshold=10).best()
        if match is None:
            raise self._not_text()
        return match.encoding

    def _not_text(self) -> DataError:
        return DataError(
            f"{self.title} is not text in UTF-8, UTF-16 or Windows-1252. If it is text, name its "
            f"encoding, as in {how_to_set('encoding', 'cp1250')}."
        )

    @contextmanager
    def _bytes(self) -> Iterator[Any]:
        try:
            with self._opener() as raw:
                zipped = raw.read(2) == b"\x1f\x8b"
                raw.seek(0)
                yield gzip.GzipFile(fileobj=raw) if zipped else raw
        except (UnicodeError, LookupError):
            raise self._not_text() from None
        except (OSError, EOFError, zlib.error) as error:
            raise DataError(f"Cannot read {self.title}: {error}.") from None

    def _split(self, text: str, first: int, delimiter: str, *, strict: bool) -> Iterator[Line]:
        lines: Iterator[str] = io.StringIO(text, newline=None)
        if delimiter == " ":
            lines = (line.replace("\t", " ").strip() for line in lines)
        # An unclosed quote would swallow the rest of the file; then it swallows this line too.
        reader = csv.reader(
            (*lines, "\0") if strict else lines, delimiter=delimiter, skipinitialspace=True
        )
        number = first
        try:
            for cells in reader:
                if cells == ["\0"]:
                    return
                if strict and cells and cells[-1].endswith("\0"):
                    raise csv.Error("a quote is never closed")
                yield number, cells
                number = first + reader.line_num
        except csv.Error as error:
            if strict:
                raise DataError(
                    f"Line {number} of {self.title}: {error}. Look for a stray quote."
                ) from None

    def tasks(self, fields: Sequence[Field]) -> Iterator[Task]:
        _, line, count = self._stretch
        chunks = self._chunks()
        chunk = next(chunks, b"")
        while chunk and count:
            following = next(chunks, b"")
            lines = range(line, line + _count_lines(chunk))
            yield partial(self._parse, chunk, lines, fields, not following or following.isspace())
            line, chunk, count = lines.stop, following, count - 1

    def stretches(self) -> list[Any]:
        """The byte and the line at which each starts, and its number of chunks."""
        with self._bytes() as stream:
            if not self._as_is or isinstance(stream, gzip.GzipFile):
                return [_WHOLE]
        starts, offset, line = [], 0, 1
        for chunk in self._chunks():
            starts.append((offset, line, _STRETCH_CHUNKS))
            offset, line = offset + len(chunk), line + _count_lines(chunk)
        return starts[::_STRETCH_CHUNKS]

    def narrowed(self, stretch: Any) -> Source:
        self._stretch = stretch
        return self

    def _chunks(self) -> Iterator[bytes]:
        """The file as UTF-8, cut at line ends that are outside quotes."""
        with self._bytes() as stream:
            stream.seek(self._stretch[0])
            text = stream if self._as_is else io.TextIOWrapper(stream, self._encoding, newline=None)

            def read(method: Callable[[int], Any], size: int) -> bytes:
                return method(size) if self._as_is else method(size).encode()

            while chunk := read(text.read, CHUNK_BYTES):
                ends = [read(text.readline, _LONGEST_LINE)]
                if len(ends[0]) >= _LONGEST_LINE:
                    raise DataError(f"{self.title} has a line of more than 64 MB.")
                quotes = _count(chunk, b'"') + ends[0].count(b'"') if b'"' in chunk else 0
                # A lone quote, as in 5" pipe, never closes; no real cell has this many lines.
                while quotes % 2 and len(ends) < 1000:
                    ends.append(read(text.readline, _LONGEST_LINE))
                    quotes += ends[-1].count(b'"')
                yield b"".join((chunk, *ends))

    def _lines(self, chunk: bytes, first: int) -> Iterator[Line]:
        # A file that starts in plain ASCII shows its encoding only where its first accent is.
        try:
            text = chunk.decode(self._encoding_of(chunk) if self._encoding == "ascii" else "utf_8")
        except UnicodeError:
            raise self._not_text() from None
        return self._split(text.removeprefix("\ufeff"), first, self.delimiter, strict=True)

    def _parse(self, chunk: bytes, lines: range, fields: Sequence[Field], last: bool) -> Block:
        block = self._parse_tidy(chunk, lines, fields, last)
        if block is None:
            return self.block_of(
                self._lines(chunk, lines.start), fields, first=lines.start == 1, last=last
            )
        return block

    def _parse_tidy(
        self, chunk: bytes, lines: range, fields: Sequence[Field], last: bool
    ) -> Block | None:
        """Arrow's parser, for a large chunk in which every line is one row."""
        rows = range(max(lines.start, self.header.line + 1), lines.stop)
        if (
            len(chunk) < _SMALL_BYTES
            or self.delimiter == " "
            or any(n in rows for n in self.skipped)
        ):
            return None
        from fitline.tables.arrow_csv import parse_chunk

        body = chunk.rstrip(b"\r\n") if last else chunk  # Arrow would make rows of empty lines
        blank = max(chunk.count(b"\n", len(body)) - 1, 0)
        rows = range(rows.start, rows.stop - blank)
        places = Places("line", rows, self.title)
        parsed = parse_chunk(self, body, rows.start - lines.start, fields, places)
        if parsed is None or (
            parsed.has_empty_row and _BLANK_LINE.search(body.removesuffix(b"\n"))
        ):
            return None
        if last and not self.reading.keep_totals:
            tail = body.rsplit(b"\n", 20)[1:]
            ending = self._lines(b"\n".join(tail), rows.stop - len(tail))
            refuse_totals(self.data_lines(ending)[0], self.title, whole=False)
        return Block(len(rows), parsed.columns, places, blank)


def _count_lines(chunk: bytes) -> int:
    return _count(chunk, b"\n") + (not chunk.endswith(b"\n"))


def _count(chunk: bytes, byte: bytes) -> int:
    values = np.frombuffer(chunk, np.uint8)  # several times as fast as bytes.count
    return sum(
        int(np.count_nonzero(values[span] == byte[0])) for span in slices(len(values), 1 << 19)
    )
