"""Keeps parsed blocks for later passes, because parsing a file costs more than fitting it."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterator
from typing import IO, Any

from fitline.tables.block import Block
from fitline.tables.write.atomic import no_room_for

MEMORY_BYTES = 96 << 20


class Store:
    """The first blocks stay in memory. The rest go to a temporary file that has no name."""

    def __init__(self, budget: float) -> None:
        self._budget = budget
        self._lock = threading.Lock()
        self._entries: list[Block | tuple[int, int]] = []
        self._file: IO[bytes] | None = None

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Block]:
        return map(self.__getitem__, range(len(self)))

    def __reduce__(self) -> Any:
        raise TypeError("Parsed blocks stay in the process that read them.")

    def append(self, block: Block) -> None:
        self._budget -= 8 * block.size * (len(block.columns) + 1)
        if self._budget >= 0:
            self._entries.append(block)
            return
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(prefix="fitline-")  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            with self._lock:
                start = self._file.seek(0, 2)
                pickle.dump(block, self._file, protocol=5)
                self._entries.append((start, self._file.tell() - start))
        except OSError as error:
            raise no_room_for("the parsed rows", error) from None

    def __getitem__(self, place: int) -> Block:
        entry = self._entries[place]
        if isinstance(entry, Block):
            return entry
        assert self._file is not None
        with self._lock:
            self._file.seek(entry[0])
            return pickle.load(self._file)
