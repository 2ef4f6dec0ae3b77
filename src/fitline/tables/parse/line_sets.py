"""Sets of line numbers, as --skip-lines writes them: 2,14-16,40- or a.csv:2."""

from __future__ import annotations

import os
import re
import sys
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from fitline.errors import OptionError, quoted, require_number

END = sys.maxsize
_SPAN = re.compile(r"\s*([1-9]\d{0,17})(-([1-9]\d{0,17})?)?\s*", re.ASCII)


@dataclass(frozen=True)
class LineSet:
    """`edges` rise, and are in turn the first line of a span and the first after it."""

    edges: tuple[int, ...] = ()

    @staticmethod
    def of_spans(spans: Iterable[tuple[int, int]]) -> LineSet:
        edges: list[int] = []
        for start, stop in sorted(spans):
            if edges and start <= edges[-1]:
                edges[-1] = max(edges[-1], stop)
            else:
                edges += [start, stop]
        return LineSet(tuple(edges))

    @staticmethod
    def of(items: Sequence[int | range | str], path: str) -> LineSet:
        """The lines that the option names in one file."""
        return LineSet.of_spans(span for item in items for span in _spans(item, path))

    def __bool__(self) -> bool:
        return bool(self.edges)

    def __contains__(self, line: int) -> bool:
        return bisect_right(self.edges, line) % 2 == 1

    def meets(self, lines: range) -> bool:
        before = bisect_right(self.edges, lines.start)
        return before % 2 == 1 or bisect_right(self.edges, lines.stop - 1) > before

    def __str__(self) -> str:
        def text(start: int, stop: int) -> str:
            return str(start) if stop == start + 1 else f"{start}-{'' if stop == END else stop - 1}"

        return ",".join(map(text, self.edges[::2], self.edges[1::2]))


def files_named(items: Sequence[int | range | str]) -> list[str]:
    return [item.rpartition(":")[0] for item in items if isinstance(item, str) and ":" in item]


def is_same_file(named: str, path: str) -> bool:
    if os.path.basename(named) == named == os.path.basename(path) and not os.path.exists(named):
        return True
    return os.path.abspath(os.path.expanduser(named)) == os.path.abspath(path)


def _spans(item: int | range | str, path: str) -> Iterator[tuple[int, int]]:
    if isinstance(item, range):
        require_number("each of skip_lines", item[0] if item else 1, 1, whole=True)
        if item and item.step == 1:
            yield item.start, item.stop
        else:
            yield from ((line, line + 1) for line in item)
    elif isinstance(item, str):
        named, _, spans = item.rpartition(":")
        for match in map(_SPAN.fullmatch, spans.split(",")):
            if match is None or int(match[3] or END) < int(match[1]):
                raise OptionError(
                    f"skip_lines takes lines such as 2,14-16,40- or a.csv:2, not {quoted(item)}."
                )
            last = int(match[3] or END - 1) if match[2] else int(match[1])
            if not named or is_same_file(named, path):
                yield int(match[1]), last + 1
    else:
        require_number("each of skip_lines", item, 1, whole=True)
        yield int(item), int(item) + 1
