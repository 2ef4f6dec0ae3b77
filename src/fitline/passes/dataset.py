"""The usable rows of a table, to be passed over any number of times."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import add
from typing import Self, TypeVar

import numpy as np

from fitline.core.arrays import Array
from fitline.stats.lagged import Pairs
from fitline.tables.block import Block, Field, Places
from fitline.tables.source import Source

Result = TypeVar("Result")
Work = Callable[[Block], Result]
Merge = Callable[[Result, Result], Result]


class Dataset(ABC):
    """`scan` comes first, and sees every block. Later passes see only blocks that have rows."""

    is_remote = False
    joining = False
    lost_blocks = False  # whether some had no usable row
    is_subset = False  # one group of a table
    dropped_rows: Callable[[], Array] | None = None  # the numbers of such a group's unusable rows

    def __init__(self) -> None:
        self.piece_rows = 1 << 62
        self.starts: list[int] = []
        self.places: list[Places] = []

    @abstractmethod
    def scan(
        self,
        source: Source,
        fields: Sequence[Field],
        prepare: Work[Block],
        work: Work[Result],
        merge: Merge[Result],
    ) -> Result | None:
        """Take in the fields of a source, each block through `prepare`, and make the first pass.

        None if there are no blocks.
        """

    @abstractmethod
    def _reduce(self, work: Work[Result], merge: Merge[Result]) -> Result: ...

    @abstractmethod
    def on_sample(self, work: Work[Result]) -> Result:
        """Run `work` on one block of a few thousand rows."""

    @abstractmethod
    def sorted_by(self, key: Work[Array]) -> Dataset:
        """The rows in the order of the numbers that `key` gives them. Ties keep their order."""

    @abstractmethod
    def filtered(self, keep: Work[Array]) -> Dataset:
        """The rows for which `keep` is true."""

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """The blocks one by one, in this process."""

    def reduce(self, work: Work[Result], merge: Merge[Result] = add) -> Result:
        """Merge the results for all blocks. Neighbours are merged, the earlier on the left."""
        rows = self.piece_rows
        return self._reduce(lambda block: reduce(merge, map(work, block.pieces(rows))), merge)

    def collect(self, work: Work[Result]) -> list[Result]:
        return self.reduce(lambda block: [work(block)])

    def in_pieces(self, rows: int) -> Self:
        """The same rows, handed to `work` at most so many at a time."""
        view = copy.copy(self)
        view.piece_rows = rows
        return view

    def in_larger_blocks(self, rows: int) -> Self:
        """The same rows, with small blocks joined where they lie together, up to so many rows."""
        view = self.in_pieces(rows)
        view.joining = True
        return view

    def is_sorted_by(self, key: Work[Array], *, strictly: bool = False) -> bool:
        rises = np.less if strictly else np.less_equal

        def in_order(before: Array, after: Array) -> bool:
            return bool(rises(before, after).all())

        return self.reduce(lambda block: Pairs.of(key(block), in_order, min)).total

    def place(self, row: int) -> str:
        """Where the user finds the data row of this number."""
        block = bisect_right(self.starts, row) - 1
        return self.places[block].name(row - self.starts[block])

    def locations(self, rows: Array) -> dict[str, Array]:
        """Columns that lead the user to rows: the file and the line, or a pandas index."""
        blocks = np.searchsorted(self.starts, rows, side="right") - 1
        columns: dict[str, Array] = {}
        if len({places.origin for places in self.places}) > 1:
            columns["file"] = np.array([places.origin for places in self.places], object)[blocks]
        if self.places[0].unit == "line" or "file" in columns:
            lines = [p.number(np.arange(len(p.numbers))) for p in self.places]
            columns["line"] = np.concatenate(lines)[rows]
        if self.places[0].index is not None:
            columns["index"] = np.concatenate([np.asarray(p.index) for p in self.places])[rows]
        return columns
