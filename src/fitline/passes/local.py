"""Passes on this machine's threads."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fitline.core.arrays import Array, spread_sample
from fitline.core.runtime.threads import ordered_map
from fitline.passes.dataset import Dataset, Merge, Result, Work
from fitline.passes.progress import progress
from fitline.passes.store import MEMORY_BYTES, Store
from fitline.tables.block import Block, Field
from fitline.tables.source import Source, tasks_by_name

_SAMPLE_BLOCKS, _SAMPLE_ROWS = 8, 2048
_SORTED_ROWS = 200_000


def stream(
    source: Source, fields: Sequence[Field], work: Work[Result]
) -> Iterator[tuple[Block, Result]]:
    """Each block of a source with its result, in order and keeping nothing."""

    def numbered() -> Iterator[Block]:
        start = 0
        for block in ordered_map(lambda task: task(), tasks_by_name(source, fields)):
            yield replace(block, start=start)
            start += block.size

    with progress("Reading", "rows") as advance:
        for block, result in ordered_map(lambda block: (block, work(block)), numbered()):
            advance(block.size)
            yield block, result


class LocalDataset(Dataset):
    """Keeps the parsed blocks, so that a source is read only once."""

    def __init__(self, in_memory: bool) -> None:
        super().__init__()
        self._in_memory = in_memory
        self._store = self._new_store()

    @staticmethod
    def of_block(block: Block, like: Dataset | None = None, piece_rows: int = 1 << 62) -> Dataset:
        """`like` is the dataset that the block's rows came from."""
        dataset = LocalDataset(in_memory=True)
        if like is not None:
            dataset.starts, dataset.places, dataset.is_subset = like.starts, like.places, True
        for piece in block.pieces(piece_rows):
            dataset._store.append(piece)
        return dataset

    def _new_store(self) -> Store:
        return Store(np.inf if self._in_memory else MEMORY_BYTES)

    def blocks(self) -> Iterator[Block]:
        return (piece for block in self._store for piece in block.pieces(self.piece_rows))

    def _append(self, block: Block) -> None:
        self._store.append(replace(block, serial=(len(self._store), 0)))

    def scan(
        self,
        source: Source,
        fields: Sequence[Field],
        prepare: Work[Block],
        work: Work[Result],
        merge: Merge[Result],
    ) -> Result | None:
        def prepared(block: Block) -> tuple[Block, Result]:
            block = prepare(block)
            return block, work(block)

        total = None
        for raw, (block, result) in stream(source, fields, prepared):
            total = result if total is None else merge(total, result)
            self.starts.append(raw.start)
            self.places.append(raw.places)
            if block.size:
                self._append(block)
            elif raw.size:
                self.lost_blocks = True
        return total

    def _reduce(self, work: Work[Result], merge: Merge[Result]) -> Result:
        store = self._store
        with progress("Computing", "blocks", len(store)) as advance:
            results: Iterator[Result]
            if self.joining:  # one at a time: the work on such a block uses all the threads
                results = map(work, self._joined_blocks())
            else:
                results = ordered_map(lambda place: work(store[place]), range(len(store)))
            total = next(results)
            for result in results:
                total = merge(total, result)
                advance(1)
        return total

    def _joined_blocks(self) -> Iterator[Block]:
        group: list[Block] = []
        for block in self.blocks():
            if sum(member.size for member in group) + block.size > self.piece_rows:
                yield Block.joined(group)
                group = []
            group.append(block)
        yield Block.joined(group)

    def on_sample(self, work: Work[Result]) -> Result:
        places = spread_sample(len(self._store), _SAMPLE_BLOCKS)
        each = min(_SAMPLE_ROWS, self.piece_rows) // len(places)
        blocks = [b.take(spread_sample(b.size, each)) for b in map(self._store.__getitem__, places)]
        return work(blocks[0] if len(blocks) == 1 else Block.joined(blocks))

    def filtered(self, keep: Work[Array]) -> Dataset:
        result = self.in_pieces(self.piece_rows)
        result._store, result.is_subset = self._new_store(), True
        for block in self.blocks():
            if len(index := np.flatnonzero(keep(block))):
                result._append(block.take(index))
        return result

    def sorted_by(self, key: Work[Array]) -> Dataset:
        """A distribution sort: deal the rows into ranges of the key, then sort each range."""
        if self.is_sorted_by(key):
            return self
        marks = np.sort(np.concatenate(self.collect(lambda block: key(block)[::100])))
        bounds = np.unique(marks[_SORTED_ROWS // 100 :: _SORTED_ROWS // 100])
        dealt = self._new_store()
        hands: list[list[int]] = [[] for _ in range(len(bounds) + 1)]
        for block in self._store:
            ranges = np.searchsorted(bounds, key(block))
            for hand in np.unique(ranges):
                hands[hand].append(len(dealt))
                dealt.append(block.take(np.flatnonzero(ranges == hand)))
        result = self.in_pieces(self.piece_rows)
        result._store = self._new_store()
        for hand_places in filter(None, hands):
            block = Block.joined([dealt[place] for place in hand_places])
            result._append(block.take(np.argsort(key(block), kind="stable")))
        return result
