"""What a model remembers of how its data were read, and holds later rows to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from fitline.errors import DataError, quoted
from fitline.formula.specification import Specification
from fitline.tables.opening import open_source
from fitline.tables.reading import Reading, ReadingEveryRow, checked
from fitline.tables.source import Source


@dataclass(frozen=True)
class Carried:
    """Only what the values mean. How a file writes them, such as its decimal mark, is its own."""

    missing: Sequence[str] | None = None
    level_case: str | None = None
    percent: Sequence[str] = ()

    @staticmethod
    def of(source: Source, reading: Reading, spec: Specification) -> Carried:
        missing = None if reading.missing is None else list(map(str, reading.missing))
        return Carried(missing, reading.level_case, _in_percent(source, spec))

    def reading(self, given: Reading | None, *, every_row: bool = False) -> Reading:
        options = asdict(checked(given))
        options |= {
            name: getattr(self, name) for name in ("missing", "level_case") if options[name] is None
        }
        return (ReadingEveryRow if every_row else Reading)(**options)

    def open(self, data: Any, reading: Reading, spec: Specification) -> Source:
        source = open_source(data, reading, list(spec.kinds))
        for name in set(_in_percent(source, spec)) - set(self.percent):
            raise DataError(
                f"Column {quoted(name)} of {source.title} has percent signs, and the model's data "
                "had none, so 20% could be 20 or 0.2. Write it as the model's data were written."
            )
        return source


def _in_percent(source: Source, spec: Specification) -> list[str]:
    numbers = (name for name, kind in spec.kinds.items() if kind == "number" and source.has(name))
    return [name for name in numbers if source.unit(source.resolve(name)) == "%"]
