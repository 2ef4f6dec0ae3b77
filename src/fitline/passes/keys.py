"""Columns that only tell groups of rows apart: clusters, panels and absorbed effects.

They may have millions of levels, so whole numbers are never turned into names.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fitline.core.arrays import Array
from fitline.formula.bases.levels import sorted_levels
from fitline.passes.dataset import Dataset
from fitline.passes.pile import Pile
from fitline.tables.block import Block, Field, places_of
from fitline.tables.parse.numbers import number_label


def are_exact_keys(values: Array) -> bool:
    """Whether the numbers surely stand for their cells: 1.1 may have been written 1.10."""
    return bool((np.rint(values) == values).all() and np.abs(values).max() < 2.0**53)


def distinct_values(dataset: Dataset, values: Callable[[Block], Array]) -> Array:
    def union(parts: Sequence[Array]) -> Array:
        return np.unique(np.concatenate(parts))

    return dataset.reduce(
        lambda block: Pile((np.unique(values(block)),), union, len, 1_000_000)
    ).total()


@dataclass(frozen=True, eq=False)
class Numbering:
    """The `levels` of a column in order: an array of whole numbers, or names."""

    column: Field
    levels: Any

    @staticmethod
    def of(dataset: Dataset, column: Field) -> Numbering:
        if column.kind != "category":
            return Numbering(column, distinct_values(dataset, lambda block: block[column]))

        def union(parts: Sequence[set[str]]) -> set[str]:
            return set().union(*parts)

        names = dataset.reduce(lambda block: Pile((set(block[column].counts()),), union, len))
        return Numbering(column, sorted_levels(list(names.total())))

    def __len__(self) -> int:
        return len(self.levels)

    def name(self, code: int) -> str:
        level = self.levels[code]
        return level if isinstance(level, str) else number_label(float(level))

    @cached_property
    def _places(self) -> Any:
        """From a name, or from a number less the first, to its code. None if they are far apart."""
        if self.column.kind == "category":
            return places_of(self.levels)
        offsets = self.levels - self.levels[0]
        if offsets[-1] > 20 * len(self) + 1_000_000:
            return None
        places = np.zeros(int(offsets[-1]) + 1, np.intp)
        places[offsets.astype(np.intp)] = np.arange(len(self))
        return places

    def codes(self, block: Block) -> Array:
        """Of rows whose levels are all known."""
        values = block[self.column]
        if self.column.kind == "category":
            return values.codes_by(self._places).astype(np.intp)
        if self._places is None:
            return np.searchsorted(self.levels, values)
        offsets = (values - self.levels[0]).astype(np.intp)
        return offsets if len(self._places) == len(self) else self._places[offsets]

    def codes_of_new(self, block: Block) -> Array:
        """-1 for a level that is missing or unknown."""
        if self.column.kind == "category":
            return self.codes(block)
        codes = np.minimum(np.searchsorted(self.levels, block[self.column]), len(self) - 1)
        return np.where(self.levels[codes] == block[self.column], codes, -1)


@dataclass(frozen=True)
class LevelSums:
    """Columns x levels. A block holds only the levels at `places`, and adding reuses the array."""

    count: int
    places: slice | Array
    sums: Array

    @staticmethod
    def of(count: int, codes: Array, columns: Sequence[Array | None] | Array) -> LevelSums:
        """A column of None counts the rows."""
        low, size = codes.min(), np.ptp(codes) + 1
        places: slice | Array = slice(low, low + size)
        if size > 8 * len(codes):
            places, codes = np.unique(codes, return_inverse=True)
            size = len(places)
        elif low:
            codes = codes - low
        if isinstance(columns, np.ndarray) and columns.flags.f_contiguous:
            entries = np.ones(len(codes)), codes, np.arange(len(codes) + 1)
            return LevelSums(count, places, (sparse.csc_array(entries) @ columns.T).T)
        sums = np.empty((len(columns), size))
        for total, column in zip(sums, columns, strict=True):
            total[:] = np.bincount(codes, column, size)
        return LevelSums(count, places, sums)

    def whole(self) -> Array:
        if self.sums.shape[1] == self.count:
            return self.sums
        sums = np.zeros((len(self.sums), self.count))
        sums[:, self.places] = self.sums
        return sums

    def __add__(self, other: LevelSums) -> LevelSums:
        sums = np.require(self.whole(), requirements="W")  # what a worker sent may be read-only
        sums[:, other.places] += other.sums
        return LevelSums(self.count, slice(None), sums)


def added(a: Sequence[Any], b: Sequence[Any]) -> list[Any]:
    return [x + y for x, y in zip(a, b, strict=True)]
