"""Which rows are held out together, and which may be learned from meanwhile."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np

from fitline.core.arrays import Array
from fitline.errors import DataError, quoted
from fitline.model.classification.examples import Encoding
from fitline.tables.block import Block, Labels, row_hashes

FOLDS = 5
_MOST_STEPS = 20  # values of a number that is as good as a category


@dataclass(frozen=True)
class Folds:
    """Each row's fold, and its unit: the rows of a unit are not independent.

    Folds `in_time` learn from earlier rows only. The earliest are in fold -1, and never held out.
    """

    numbers: Array
    units: Array
    in_time: bool = False

    @staticmethod
    def of(encoding: Encoding, block: Block) -> Folds:
        """For rows that `encoding` has shuffled."""
        spec = encoding.design.spec
        if order := spec.role_field("order"):
            return _by_time(block[order], order.name)
        if groups := spec.role_field("cluster"):
            units = _numbered(row_hashes([block[groups]], block.size))
            if not units.any():
                raise DataError(f"groups needs two or more, and {quoted(groups.name)} has one.")
        else:
            units = _numbered(encoding.keys(block))
            if _repeat_by_chance(encoding, block, units.max() + 1):
                units = np.arange(block.size)
        return Folds(_stratified(units, encoding.codes(block)), units)

    def splits(self) -> Iterator[tuple[Array, Array]]:
        """The rows to learn from and the rows to hold out."""
        for fold in np.unique(self.numbers[self.numbers >= 0]):
            learning = self.numbers < fold if self.in_time else self.numbers != fold
            yield np.flatnonzero(learning), np.flatnonzero(self.numbers == fold)


def _numbered(keys: Array) -> Array:
    """In order of first appearance, so that names do not matter."""
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[places]


def _repeat_by_chance(encoding: Encoding, block: Block, patterns: int) -> bool:
    """Whether the predictors allow so few combinations that new rows will repeat them too.

    Equal rows are then no copies, and to hold them out together would hide a whole level.
    """
    if patterns == 1:
        return True
    if 2 * patterns > block.size:
        return False
    sizes = []
    for column in map(block.__getitem__, encoding.design.spec.predictor_fields):
        sizes.append(len(np.unique(column.codes if isinstance(column, Labels) else column)))
        if not isinstance(column, Labels) and sizes[-1] > _MOST_STEPS:
            return False
    return prod(sizes) <= block.size


def _stratified(units: Array, codes: Array) -> Array:
    """Deal the units out class by class. A unit goes by its rarest class."""
    classes = _numbered(codes)
    rarity = np.argsort(np.argsort(np.bincount(classes), kind="stable"))
    strata = np.full(units.max() + 1, len(rarity))
    np.minimum.at(strata, units, rarity[classes])
    folds = np.empty(len(strata), np.intp)
    folds[np.argsort(strata, kind="stable")] = np.arange(len(strata)) % FOLDS
    return folds[units]


def _by_time(times: Array, name: str) -> Folds:
    """Periods of about equal size, which never part rows of one time."""
    earlier = np.searchsorted(np.sort(times), times)
    periods = np.unique(earlier * (FOLDS + 1) // len(times), return_inverse=True)[1]
    if not periods.any():
        raise DataError(f"Too few rows of {quoted(name)} are later than the others to hold out.")
    return Folds(periods - 1, np.arange(len(times)), in_time=True)
