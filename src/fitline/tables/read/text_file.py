"""Delimited text files, read in chunks that threads parse side by side."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice, takewhile
from typing import Any

from charset_normalizer import from_bytes

from fitline.errors import DataError
from fitline.tables.block import Block, Field, Places
from fitline.tables.parse import totals
from fitline.tables.parse.column_parser import WordError
from fitline.tables.parse.header import SEARCHED_LINES, Header, Line, find_header, is_comment
from fitline.tables.parse.line_sets import LineSet
from fitline.tables.parse.meaning import ReadPlan
from fitline.tables.read import raw_text
from fitline.tables.read.cells import CellSource, LineRun
from fitline.tables.reading import how_to_set
from fitline.tables.source import Source, Task

_HEAD_BYTES = 1 << 20
CHUNK_BYTES = 4 << 20
_SMALL_BYTES = 50_000  # parsed before Arrow could be imported
_LONGEST_LINE = 64 << 20
_SPLIT_CHUNKS = 8
_Split = tuple[int, int, int]  # the byte and the line at which it starts, and its number of chunks
_WHOLE = 0, 1, -1
_ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]
_DELIMITERS = (",", ";", "\t", "|", " ")
_BLANK_LINE = re.compile(rb'^[\s,;|"]*$', re.MULTILINE)
_HASHED_LINE = re.compile(rb"\n(#.*)")


class TextFile(CellSource):
    _own_split = _WHOLE
    _cells_before_remark = 0  # set for an aligned table whose rows end in a number

    def __init__(self, title: str, path: str, plan: ReadPlan, wanted: Collection[str]) -> None:
        self.title, self._path = title, path
        self.skipped = LineSet.of(plan.skip_lines, title)
        lines = self._read_head(plan.encoding)
        comments = sum(1 for _ in takewhile(lambda line: is_comment(line) or line.isspace(), lines))
        # A quote in a comment opens nothing.
        self._comments = comments if comments < len(lines) else 0
        top = lines[: min(comments, 1000) + 2 * SEARCHED_LINES]
        self.delimiter, header = self._delimiter_and_header(top, wanted, plan)

        width = len(header.names) if header else 0
        sample = uncut = list(self._tokenise(lines, 1, self.delimiter, strict=False))
        last_cells = (cells[-1] for _, cells in uncut if len(cells) == width > 1)
        if self.delimiter == " " and any(map(raw_text.is_flagged_value, last_cells)):
            self._cells_before_remark = width
            sample = list(self._tokenise(lines, 1, self.delimiter, strict=False))
        super().__init__(header, sample, plan, self.delimiter if width > 1 else "")
        if any(a != b and self._is_in_body(a[0]) for a, b in zip(sample, uncut, strict=True)):
            self.notes = [*self.notes, f"Left out the remarks that end some lines of {title}."]

    def _read_head(self, encoding: str | None) -> list[str]:
        """The first lines. They settle the encoding, and whether chunks can be used undecoded."""
        with self._bytes() as stream:
            head = stream.read(_HEAD_BYTES)
            if len(head) == _HEAD_BYTES:  # end on a whole line, and on a whole UTF-16 character
                head += stream.readline(_HEAD_BYTES)
                if len(head) % 2 and b"\0" in head:
                    head += stream.read(1)
            self._encoding = encoding or self._encoding_of(head)
            text = head.decode(self._encoding).removeprefix("\ufeff")
        if "\0" in text:
            raise self._not_text()
        self._as_is = self._encoding in ("ascii", "utf_8") and not re.search("\r[^\n]", text)
        limit = 20_000 if len(head) < _HEAD_BYTES else 3000
        return list(islice(io.StringIO(text, newline=None), limit))

    def _delimiter_and_header(
        self, top: Sequence[str], wanted: Collection[str], plan: ReadPlan
    ) -> tuple[str, Header | None]:
        """The way to split the first lines that gives the best header."""
        headers = {}
        for delimiter in _DELIMITERS:
            lines = list(self._tokenise(top, 1, delimiter, strict=False))
            texts = dict(enumerate(top, 1)) if delimiter == " " else None
            headers[delimiter] = find_header(lines, wanted, plan, texts)
        return max(headers.items(), key=lambda pair: pair[1].score if pair[1] else ())

    def _encoding_of(self, data: bytes) -> str:
        """Text that is valid UTF-8 is that, however unusual its letters."""
        matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=10)
        if not len(matches):
            raise self._not_text()
        return min((match.encoding for match in matches), key=_ENCODINGS.index)

    def _not_text(self) -> DataError:
        return DataError(
            f"{self.title} is not text in UTF-8, UTF-16 or Windows-1252. If it is text, name its "
            f"encoding, as in {how_to_set('encoding', 'cp1250')}."
        )

    @contextmanager
    def _bytes(self) -> Iterator[Any]:
        try:
            with open(self._path, "rb") as raw:
                zipped = raw.read(2) == b"\x1f\x8b"
                raw.seek(0)
                yield gzip.GzipFile(fileobj=raw) if zipped else raw
        except (UnicodeError, LookupError):
            raise self._not_text() from None
        except (OSError, EOFError, zlib.error) as error:
            raise DataError(f"Cannot read {self.title}: {error}.") from None

    def _tokenise(
        self, texts: Sequence[str], first: int, delimiter: str, *, strict: bool
    ) -> Iterator[Line]:
        """The rows that are not skipped. Only if `strict` is a stray quote an error."""

        def prepared(number: int, text: str) -> str:
            if text.count('"') % 2 and (number <= self._comments or number in self.skipped):
                text = text.replace('"', "")
            return text.replace("\t", "  ").strip() + "\n" if delimiter == " " else text

        if self.skipped or first <= self._comments or delimiter == " ":
            texts = [prepared(number, text) for number, text in enumerate(texts, first)]
        # An unclosed quote would swallow the rest of the file; then it swallows this line too.
        if strict:
            texts = [*texts, "\0"]
        reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
        number = first
        try:
            for cells in reader:
                if cells == ["\0"]:
                    return
                following = first + reader.line_num
                if strict and cells and cells[-1].endswith("\0"):
                    raise csv.Error("a quote is never closed")
                if strict and following > number + 1:
                    wrapped = texts[number - first : following - first]
                    if raw_text.swallows_rows(wrapped, delimiter, len(self.names)):
                        raise csv.Error(
                            f"a quote is not closed until line {following - 1}, which would make "
                            "one cell of the rows between"
                        )
                width = self._cells_before_remark
                too_wide = 0 < width < len(cells)
                if too_wide and raw_text.ends_in_remark(texts[number - first], cells, width):
                    del cells[width:]
                if not self.skipped or number not in self.skipped:
                    yield number, cells
                number = following
        except csv.Error as error:
            if strict:
                raise DataError(
                    f"Line {number} of {self.title}: {error}. Look for a stray quote or a ditto "
                    'mark. Remove it, or write it twice inside quotes, as in "12"" pipe".'
                ) from None

    def _numbered_chunks(self, split: _Split) -> Iterator[tuple[bytes, range, bool]]:
        """Each chunk with its lines, and whether it is the file's last."""
        offset, line, count = split
        chunks = self._chunks(offset)
        chunk = next(chunks, b"")
        while chunk and count:
            following = next(chunks, b"")
            lines = range(line, line + raw_text.count_lines(chunk))
            yield chunk, lines, not following or following.isspace()
            line, chunk, count = lines.stop, following, count - 1

    def tasks(self, fields: Sequence[Field]) -> Iterator[Task]:
        self.require_alike(fields)
        chunks = self._numbered_chunks(self._own_split)
        return (partial(self._parse, *chunk, fields) for chunk in chunks)

    def irregular_runs(self) -> Iterator[LineRun]:
        numeric = (name for name in self.places if self.parser.is_plain(name))
        fields = [Field(next(numeric, self.names[0]), "number")]
        for chunk, lines, last in self._numbered_chunks(_WHOLE):
            try:
                ordinary = not last and self._parse_tidy(chunk, lines, fields, last) is not None
            except DataError:
                ordinary = False
            if not ordinary:
                yield LineRun(self._lines(chunk, lines.start), lines.start == 1, last)

    def splits(self) -> list[Any]:
        with self._bytes() as stream:
            if not self._as_is or isinstance(stream, gzip.GzipFile):
                return [_WHOLE]
        starts, offset, line = [], 0, 1
        for chunk in self._chunks(0):
            starts.append((offset, line, _SPLIT_CHUNKS))
            offset, line = offset + len(chunk), line + raw_text.count_lines(chunk)
        return starts[::_SPLIT_CHUNKS]

    def only_split(self, split: Any) -> Source:
        self._own_split = split
        return self

    def _chunks(self, offset: int) -> Iterator[bytes]:
        """The file as UTF-8, cut at line ends that are outside quotes."""
        with self._bytes() as stream:
            stream.seek(offset)
            text = stream if self._as_is else io.TextIOWrapper(stream, self._encoding, newline=None)

            def read(method: Callable[[int], Any], size: int) -> bytes:
                return method(size) if self._as_is else method(size).encode()

            def line_end() -> bytes:
                if len(rest := read(text.readline, _LONGEST_LINE)) >= _LONGEST_LINE:
                    raise DataError(f"{self.title} has a line of more than 64 MB.")
                return rest

            def whole_lines() -> bytes:
                if not self._as_is or isinstance(stream, gzip.GzipFile):
                    return read(text.read, CHUNK_BYTES) + line_end()
                start = stream.tell()  # looking ahead for the line's end spares a copy
                stream.seek(start + CHUNK_BYTES)
                size = CHUNK_BYTES + len(line_end())
                stream.seek(start)
                return stream.read(size)

            while chunk := whole_lines():
                ends: list[bytes] = []
                still_open = raw_text.open_quote(chunk, self.delimiter.encode())
                while still_open and len(ends) < 1000:  # no real cell has this many lines
                    ends.append(line_end())
                    still_open = raw_text.open_quote(b'"' + ends[-1], self.delimiter.encode())
                yield chunk + b"".join(ends) if ends else chunk

    def _lines(self, chunk: bytes, first: int) -> Iterator[Line]:
        # A file that starts in plain ASCII shows its encoding only where its first accent is.
        try:
            text = chunk.decode(self._encoding_of(chunk) if self._encoding == "ascii" else "utf_8")
        except UnicodeError:
            raise self._not_text() from None
        texts = io.StringIO(text.removeprefix("\ufeff"), newline=None).readlines()
        return self._tokenise(texts, first, self.delimiter, strict=True)

    def _parse(self, chunk: bytes, lines: range, last: bool, fields: Sequence[Field]) -> Block:
        with suppress(WordError):  # the other way sees the whole line, and so has more to say
            if block := self._parse_tidy(chunk, lines, fields, last):
                return block
        run = LineRun(self._lines(chunk, lines.start), lines.start == 1, last)
        return self.block_of(run, fields)

    def _parse_tidy(
        self, chunk: bytes, lines: range, fields: Sequence[Field], last: bool
    ) -> Block | None:
        """Arrow's parser, for a large chunk in which every line is one row."""
        rows = range(max(lines.start, self.header.line + 1), lines.stop)
        if len(chunk) < _SMALL_BYTES or self.delimiter == " " or self.skipped.meets(rows):
            return None
        from fitline.tables.read.arrow_csv import parse_chunk

        body = chunk.split(b"\n", rows.start - lines.start)[-1] if rows != lines else chunk
        if b"#" in body and any(map(self.is_commented_out, self._hashed_cells(body))):
            return None
        stripped = body.rstrip(b"\r\n") if last else body  # Arrow would make rows of empty lines
        blank = max(body.count(b"\n", len(stripped)) - 1, 0)
        rows = range(rows.start, rows.stop - blank)
        places = Places("line", rows, self.title)
        parsed = parse_chunk(self, stripped, fields, places)
        if parsed is None:
            return None
        columns, has_empty_row = parsed
        if has_empty_row and _BLANK_LINE.search(stripped.removesuffix(b"\n")):
            return None
        if not self.parser.plan.keep_totals and totals.may_be_in(body, self.delimiter, columns):
            return None
        if last:
            tail = stripped.rsplit(b"\n", 20)[1:]
            ending = self._lines(b"\n".join(tail), rows.stop - len(tail))
            self.refuse_totals(LineRun(self.data_lines(ending)[0], False, True))
        return Block(len(rows), columns, places, blank)

    def _hashed_cells(self, body: bytes) -> Iterator[str]:
        """The first cells of the lines that start with #."""
        for line in _HASHED_LINE.finditer(b"\n" + body):
            yield line[1].decode(errors="replace").split(self.delimiter)[0]
