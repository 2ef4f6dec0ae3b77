"""Typed blocks of rows: the one form in which every source hands over its data."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, repeat
from typing import Any, Literal, NamedTuple

import numpy as np

from fitline.core.arrays import Array, slices
from fitline.errors import quoted

# "days" and "seconds" are dates and times, counted from 1970. "labelled" numbers are a category
# unless they are used in arithmetic. "verbatim" is a column left as it is, and "text" its cells.
# "offset" is how many seconds the clock of each time is ahead of UTC.
Kind = Literal[
    "number", "days", "seconds", "boolean", "labelled", "category", "verbatim", "text", "offset"
]
NUMERIC_KINDS = ("number", "days", "seconds")


class Field(NamedTuple):
    """A column, and what to read it as."""

    name: str
    kind: Kind


@dataclass(frozen=True)
class Labels:
    """A column of text: row i holds `levels[codes[i]]`, or nothing if the code is -1."""

    codes: Array
    levels: Sequence[str]

    @staticmethod
    def of(cells: Sequence[str]) -> Labels:
        places = places_of(dict.fromkeys(cells))
        codes = np.fromiter(map(places.__getitem__, cells), np.int32, len(cells))
        return Labels(codes, list(places))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, index: slice | Array) -> Labels:
        codes = self.codes[index]
        if len(self.levels) < 64 + 4 * len(codes):
            return Labels(codes, self.levels)
        # A few rows must not carry thousands of levels through every later step.
        present, codes = np.unique(np.append(-1, codes), return_inverse=True)
        return Labels(codes[1:].astype(np.int32) - 1, [self.levels[code] for code in present[1:]])

    def renamed(self, rename: Callable[[str], str | None]) -> Labels:
        """Give each level a new name. Levels may merge, and None makes one missing."""
        names: list[Any] = [rename(level) for level in self.levels]
        levels = [name for name in dict.fromkeys(names) if name is not None]
        if names == levels == self.levels:
            return self
        return Labels(Labels(self.codes, names).codes_in(levels), levels)

    def codes_in(self, levels: Sequence[str]) -> Array:
        """Each row's position among other levels; -1 if it is missing or not among them."""
        return self.codes_by(places_of(levels))

    def codes_by(self, places: Mapping[str, int]) -> Array:
        return np.array([*map(places.get, self.levels, repeat(-1)), -1], np.int32).take(self.codes)

    def counts(self) -> dict[str, int]:
        tally = np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:].tolist()
        return {level: rows for level, rows in zip(self.levels, tally, strict=True) if rows}

    def texts(self) -> Array:
        return np.array([*self.levels, None], dtype=object)[self.codes]


def places_of(levels: Iterable[str]) -> dict[str, int]:
    return dict(zip(levels, count()))


def is_missing(column: Array | Labels) -> Array:
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(column)


@dataclass(frozen=True)
class Places:
    """Where rows are in the user's own data: lines of a file, or rows of a table."""

    unit: Literal["line", "row"]
    numbers: range | Array
    origin: str = ""
    index: Any = None  # the labels of a pandas table, if it has any of its own

    def number(self, positions: Array) -> Array:
        if isinstance(self.numbers, range):
            return self.numbers.start + positions
        return self.numbers[positions]

    def name(self, position: int) -> str:
        text = f"{self.unit} {self.numbers[position]}"
        if self.index is not None:
            text += f" (index {quoted(self.index[position], 30)})"
        return f"{text} of {self.origin}" if self.origin else text


@dataclass(frozen=True)
class Block:
    """Some consecutive rows of a table.

    `serial` is the block's place among the blocks, and `start` the number of data rows before it.
    After rows are dropped, `positions` says where the others were, and `rest` holds the dropped.
    """

    size: int
    columns: dict[Field, Any]
    places: Places
    blank_lines: int = 0
    serial: tuple[int, int] = (0, 0)
    start: int = 0
    positions: Array | None = None
    rest: Block | None = field(default=None, repr=False)

    @staticmethod
    def of_columns(columns: dict[Field, Any]) -> Block:
        """Rows that come from no table, such as a grid."""
        size = len(next(iter(columns.values()), ()))
        return Block(size, columns, Places("row", range(size)))

    def __getitem__(self, column: Field) -> Any:
        return self.columns[column]

    def original_positions(self) -> Array:
        return np.arange(self.size) if self.positions is None else self.positions

    def place(self, row: int) -> str:
        return self.places.name(int(row if self.positions is None else self.positions[row]))

    def row_numbers(self) -> Array:
        """Each row's number among the data rows of the whole table, from 0."""
        return self.start + self.original_positions()

    def take(self, index: Array | slice) -> Block:
        columns = {key: column[index] for key, column in self.columns.items()}
        if isinstance(index, slice) and self.positions is None:
            positions = np.arange(*index.indices(self.size))
        else:
            positions = self.original_positions()[index]
        return replace(self, size=len(positions), columns=columns, positions=positions, rest=None)

    def pieces(self, rows: int) -> list[Block]:
        """The block, cut into blocks of at most so many rows."""
        if self.size <= rows:
            return [self]
        spans = enumerate(slices(self.size, rows))
        return [replace(self.take(span), serial=(self.serial[0], n)) for n, span in spans]

    @staticmethod
    def joined(blocks: Sequence[Block]) -> Block:
        """The rows of several blocks as one. They keep their row numbers, but not their places."""
        columns: dict[Field, Any] = {}
        for key in blocks[0].columns:
            parts = [block[key] for block in blocks]
            if isinstance(parts[0], Labels):
                levels = list(dict.fromkeys(level for part in parts for level in part.levels))
                columns[key] = Labels(np.concatenate([p.codes_in(levels) for p in parts]), levels)
            else:
                columns[key] = np.concatenate(parts)
        numbers = np.concatenate([block.row_numbers() for block in blocks])
        return Block(len(numbers), columns, Places("row", range(1 << 62)), positions=numbers)

    def keep(self, mask: Array) -> Block:
        if mask.all():
            return self
        return replace(self.take(np.flatnonzero(mask)), rest=self.take(np.flatnonzero(~mask)))


def row_hashes(columns: list[Array | Labels], size: int) -> Array:
    """64 well-mixed bits for each row, which depend on its values alone."""
    keys = np.zeros(size, np.uint64)
    for column in columns:
        if isinstance(column, Labels):
            texts = (level.encode(errors="replace") for level in column.levels)
            by_level = [*(zlib.crc32(text) << 32 | zlib.adler32(text) for text in texts), 0]
            keys ^= np.array(by_level, np.uint64)[column.codes]
        else:
            keys ^= (column + 0.0).view(np.uint64)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            keys ^= keys >> np.uint64(31)
            keys *= np.uint64(multiplier)
    return keys
