"""Passes on Dask. Workers read their own partitions anew for each pass, and send back results."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from fitline.core.arrays import Array, spread_sample
from fitline.errors import OptionError
from fitline.passes.dataset import Dataset, Merge, Result, Work
from fitline.passes.tree_merge import merged, remote_map, tree_merge
from fitline.tables.block import Block, Field, Places
from fitline.tables.source import Source

_SAMPLE_ROWS = 2048
_Blocks = Callable[..., Iterator[Block]]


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

        def first_pass(share: Any) -> tuple[Any, list[list[tuple[Places, int, int]]]]:
            total, sizes = None, []
            for raw in read(share):
                block = prepare(raw)
                total = merged(merge, total, work(block))
                sizes.append((replace(raw.places, index=None), raw.size, block.size))
            return total, [sizes]

        tasks = remote_map(first_pass, [(share,) for share in shares])
        total, by_share = tree_merge(
            tasks, lambda a, b: (merged(merge, a[0], b[0]), a[1] + b[1])
        ) or (None, [])
        self._parts: list[tuple[Any, int, int]] = []  # a share, its first row and its first block
        start = 0
        for share, blocks in zip(shares, by_share, strict=True):
            if any(used for _, _, used in blocks):
                self._parts.append((share, start, len(self.starts)))
            for places, size, _ in blocks:
                self.starts.append(start)
                self.places.append(
                    places if source.paths else Places("row", range(start, start + size))
                )
                start += size

        def blocks_of(share: Any, start: int, serial: int) -> Iterator[Block]:
            for place, raw in enumerate(read(share), serial):
                yield prepare(replace(raw, start=start, serial=(place, 0)))
                start += raw.size

        self._blocks_of: _Blocks = blocks_of
        return total

    def _reduce(self, work: Work[Result], merge: Merge[Result]) -> Result:
        blocks_of = self._blocks_of

        def on_share(*part: Any) -> Any:
            total = None
            for block in blocks_of(*part):
                total = merged(merge, total, work(block) if block.size else None)
            return total

        return tree_merge(remote_map(on_share, self._parts), merge)

    def on_sample(self, work: Work[Result]) -> Result:
        blocks_of, size = self._blocks_of, min(_SAMPLE_ROWS, self.piece_rows)

        def on_share(*part: Any) -> list[Result]:
            block = next((block for block in blocks_of(*part) if block.size), None)
            return [] if block is None else [work(block.take(spread_sample(block.size, size)))]

        return next(
            result for task in remote_map(on_share, self._parts) for result in task.compute()
        )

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
                "On a cluster the rows must already be sorted by the order column. Sort them first."
            )
        return self

    def blocks(self) -> Iterator[Block]:
        raise OptionError("This needs the rows in one process, so it cannot run on a cluster.")
