"""Merge results that grow with the data, such as one entry for each cluster, in linear time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

Item = TypeVar("Item")

_SMALL = 4096


@dataclass(frozen=True)
class Pile(Generic[Item]):
    """Results that wait until they are as large as the first, and are then joined in one step.

    Joining each at once would copy all that came before it, which takes quadratic time.
    """

    items: tuple[Item, ...]
    join: Callable[[Sequence[Item]], Item]
    size: Callable[[Item], int]
    patience: int = 0  # so much may wait in any case
    waiting: int = 0  # the size of the items after the first

    def __add__(self, later: Pile[Item]) -> Pile[Item]:
        waiting = self.waiting + self.size(later.items[0]) + later.waiting
        pile = replace(self, items=self.items + later.items, waiting=waiting)
        first = max(self.size(self.items[0]), self.patience)
        if waiting >= first or first < _SMALL:
            return replace(self, items=(pile.total(),), waiting=0)
        return pile

    def total(self) -> Item:
        return self.items[0] if len(self.items) == 1 else self.join(self.items)
