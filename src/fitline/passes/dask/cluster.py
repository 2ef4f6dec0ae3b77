"""Passes on Dask. Workers read their own partitions anew for each pass, and send back results."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple

from fitline.core.arrays import Array, spread_sample
from fitline.errors import OptionError
from fitline.passes.dask.tasks import first_result, map_merge, merged, require_unchanged
from fitline.passes.dataset import Dataset, Merge, Result, Work
from fitline.passes.local import LocalDataset
from fitline.tables.block import Block, Field, Places, row_hashes
from fitline.tables.source import Source

_SAMPLE_ROWS = 2048


class _Seen(NamedTuple):
    """What the first pass found of a block."""

    places: Places
    size: int
    used: int
    checksum: int


class _Part(NamedTuple):
    share: Any
    first_row: int
    first_block: int
    checksums: tuple[int, ...]


def _checksum(block: Block) -> int:
    """Of the rows in any order."""
    return int(row_hashes(list(block.columns.values()), block.size).sum()) + block.size


def _each_unchanged(blocks: Iterator[Block], checksums: Sequence[int]) -> Iterator[Block]:
    """For a file, which may be too long to hold."""
    for block, checksum in zip_longest(blocks, checksums):
        require_unchanged(None if block is None else _checksum(block), checksum)
        yield block


def _all_unchanged(blocks: Iterator[Block], checksums: Sequence[int]) -> Iterator[Block]:
    """For a partition, whose rows may come in another order and so in other blocks."""
    held = list(blocks)
    require_unchanged(sum(map(_checksum, held)) % 2**64, sum(checksums) % 2**64)
    yield from held


class ClusterDataset(Dataset):
    is_remote = True

    def scan(
        self,
        source: Source,
        fields: Sequence[Field],
        prepare: Work[Block],
        work: Work[Result],
        merge: Merge[Result],
    ) -> Result | None:
        read, shares = source.shares(fields)

        def first_pass(share: Any) -> tuple[Any, list[list[_Seen]]]:
            total, blocks = None, []
            for raw in read(share):
                block = prepare(raw)
                total = merged(merge, (total, work(block)))
                places = replace(raw.places, index=None)
                blocks.append(_Seen(places, raw.size, block.size, _checksum(raw)))
            return total, [blocks]

        def both(a: Any, b: Any) -> tuple[Any, list[list[_Seen]]]:
            return merged(merge, (a[0], b[0])), a[1] + b[1]

        found = map_merge(first_pass, [(share,) for share in shares], both).compute()
        total, by_share = found or (None, [])
        self._parts: list[_Part] = []
        start = 0
        for share, blocks in zip(shares, by_share, strict=True):
            if any(seen.used for seen in blocks):
                checksums = tuple(seen.checksum for seen in blocks)
                self._parts.append(_Part(share, start, len(self.starts), checksums))
            for places, size, used, _ in blocks:
                self.lost_blocks |= bool(size and not used)
                self.starts.append(start)
                rows = range(start, start + size)
                self.places.append(places if source.paths else Places("row", rows))
                start += size
        unchanged = _each_unchanged if source.paths else _all_unchanged

        def blocks_of(share: Any, start: int, serial: int, checksums: Any) -> Iterator[Block]:
            for place, raw in enumerate(unchanged(read(share), checksums), serial):
                yield prepare(replace(raw, start=start, serial=(place, 0)))
                start += raw.size

        self._blocks_of: Callable[..., Iterator[Block]] = blocks_of
        return total

    def _reduce(self, work: Work[Result], merge: Merge[Result]) -> Result:
        blocks_of = self._blocks_of

        def on_share(*part: Any) -> Any:
            return merged(merge, (work(block) for block in blocks_of(*part) if block.size))

        return map_merge(on_share, self._parts, merge).compute()

    def on_sample(self, work: Work[Result]) -> Result:
        blocks_of, size = self._blocks_of, min(_SAMPLE_ROWS, self.piece_rows)

        def on_share(*part: Any) -> list[Result] | None:
            block = next((block for block in blocks_of(*part) if block.size), None)
            return None if block is None else [work(block.take(spread_sample(block.size, size)))]

        return first_result(on_share, self._parts)[0]

    def filtered(self, keep: Work[Array]) -> Dataset:
        view, blocks_of = self.in_pieces(self.piece_rows), self._blocks_of
        view.is_subset = True
        view._blocks_of = lambda *part: (
            replace(b.keep(keep(b)), rest=None) for b in blocks_of(*part)
        )
        return view

    def sorted_by(self, key: Work[Array]) -> Dataset:
        if not self.is_sorted_by(key):
            raise OptionError(
                "On a cluster the rows must already be sorted by the order column, within any "
                "panel. Sort them first."
            )
        return self

    def blocks(self) -> Iterator[Block]:
        raise OptionError("This needs the rows in one process, so it cannot run on a cluster.")


def dataset_for(source: Source) -> Dataset:
    return ClusterDataset() if source.is_remote else LocalDataset(source.in_memory)
