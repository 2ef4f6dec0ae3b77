"""The tables that results come in."""

from __future__ import annotations

import html
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fitline.core.arrays import Array
from fitline.errors import listed, quoted
from fitline.tables.display import aligned, cell_text

_SHOWN_ROWS = 60


def plain(value: Any) -> Any:
    """A value as JSON can hold it: Python's own types, and None for what is not finite."""
    if isinstance(value, Table):
        return plain(value.rows())
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Table:
    """Named columns of equal length.

    `table["name"]` is a NumPy array, `len(table)` counts the rows, and iterating gives each row
    as a dict. A table about the rows of a pandas table keeps their `index` for `to_pandas`.
    """

    def __init__(self, columns: Mapping[str, Any], index: Any = None) -> None:
        self._index = index
        self._columns = {name: _as_column(values) for name, values in columns.items()}

    @staticmethod
    def of_rows(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> Table:
        return Table({name: [row[place] for row in rows] for place, name in enumerate(names)})

    @staticmethod
    def stacked(tables: Sequence[Table]) -> Table:
        if len(tables) == 1:
            return tables[0]
        return Table(
            {name: np.concatenate([t[name] for t in tables]) for name in tables[0].columns}
        )

    @property
    def columns(self) -> list[str]:
        return list(self._columns)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values()), ()))

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __getitem__(self, name: str) -> Array:
        if name not in self._columns:
            raise KeyError(f"No column {quoted(name)}. The columns are {listed(self.columns, 20)}.")
        return self._columns[name]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.rows())

    def rows(self) -> list[dict[str, Any]]:
        values = zip(*(column.tolist() for column in self._columns.values()), strict=True)
        return [dict(zip(self._columns, row, strict=True)) for row in values]

    def take(self, index: Array | slice) -> Table:
        """The rows at some positions, or where a mask is true."""
        columns = {name: column[index] for name, column in self._columns.items()}
        return Table(columns, None if self._index is None else self._index[index])

    def to_dict(self) -> dict[str, Array]:
        return dict(self._columns)

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame(self._columns, self._index)

    def to_polars(self) -> Any:
        import polars

        return polars.DataFrame(
            {n: c.tolist() if c.dtype == object else c for n, c in self._columns.items()}
        )

    def text_rows(self, limit: int = _SHOWN_ROWS) -> list[list[str]]:
        """The header and the rows as text, with the middle left out past `limit` rows."""
        long = len(self) > limit
        shown = self.take(np.r_[: limit // 2, len(self) - limit // 2 : len(self)]) if long else self
        rows = [[cell_text(value, name) for name, value in row.items()] for row in shown]
        if long:
            rows.insert(
                limit // 2, [f"({len(self) - len(shown):,} more)"] + [""] * (len(rows[0]) - 1)
            )
        return [[cell_text(name) for name in self._columns], *rows]

    def numeric(self) -> list[bool]:
        return [column.dtype.kind in "fiu" for column in self._columns.values()]

    def __repr__(self) -> str:
        return aligned(self.text_rows(), self.numeric())

    def _repr_html_(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            sides = ("right" if numeric else "left" for numeric in self.numeric())
            return "".join(
                f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
                for cell, side in zip(cells, sides, strict=True)
            )

        header, *body = self.text_rows()
        rows = "".join(f"<tr>{row(cells, 'td')}</tr>" for cells in body)
        return (
            '<table class="tex2jax_ignore '
            f'mathjax_ignore"><thead><tr>{row(header, "th")}</tr></thead>'
            f"<tbody>{rows}</tbody></table>"
        )


def _as_column(values: Any) -> Array:
    if isinstance(values, np.ndarray):
        return values
    return np.array(
        values, dtype=object if any(isinstance(v, str | None) for v in values) else None
    )
