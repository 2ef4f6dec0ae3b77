"""The tables that results come in."""

from __future__ import annotations

import html
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fitline.core.arrays import Array
from fitline.errors import listed, quoted, suggestion
from fitline.tables.display import aligned, cell_text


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

    >>> from fitline import Table
    >>> table = Table({"term": ["a", "b"], "estimate": [1.5, -2.0]})
    >>> table.take(table["estimate"] > 0).rows()
    [{'term': 'a', 'estimate': 1.5}]
    """

    def __init__(self, columns: Mapping[str, Any], index: Any = None) -> None:
        self._index = index
        self._columns = {name: _as_column(values) for name, values in columns.items()}

    @staticmethod
    def of_rows(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> Table:
        """A table from rows that each hold one value for each of the names."""
        return Table({name: [row[place] for row in rows] for place, name in enumerate(names)})

    @staticmethod
    def stacked(tables: Sequence[Table]) -> Table:
        """The rows of several tables, one after another, in the columns of the first."""
        if len(tables) == 1:
            return tables[0]
        names = tables[0].columns
        return Table({name: np.concatenate([table[name] for table in tables]) for name in names})

    @property
    def columns(self) -> list[str]:
        """The names of the columns, in order."""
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
        """Each row as a dict of Python's own values."""
        values = zip(*(column.tolist() for column in self._columns.values()), strict=True)
        return [dict(zip(self._columns, row, strict=True)) for row in values]

    def row(self, name: object) -> dict[str, Any]:
        """The row whose first column holds this name, such as a coefficient by its term."""
        names = self[self.columns[0]].tolist()
        if names.count(name) != 1:
            hint = suggestion(str(name), map(str, names)) if name not in names else ""
            raise KeyError(f"{names.count(name)} rows are called {quoted(name)}.{hint}")
        return self.take(np.array([names.index(name)])).rows()[0]

    def take(self, index: Array | slice) -> Table:
        """The rows at some positions, or where a mask is true."""
        columns = {name: column[index] for name, column in self._columns.items()}
        return Table(columns, None if self._index is None else self._index[index])

    def to_dict(self) -> dict[str, Array]:
        """The columns as NumPy arrays, by name. They are not copied."""
        return dict(self._columns)

    def to_pandas(self) -> Any:
        """A pandas DataFrame, with the index of the original rows if there is one."""
        import pandas

        return pandas.DataFrame(self._columns, self._index)

    def to_polars(self) -> Any:
        """A polars DataFrame."""
        import polars

        columns = {n: c.tolist() if c.dtype == object else c for n, c in self._columns.items()}
        return polars.DataFrame(columns)

    def __repr__(self) -> str:
        return aligned(*table_cells(self))

    def _repr_html_(self) -> str:
        (header, *body), numeric = table_cells(self)

        def row(cells: list[str], tag: str) -> str:
            text = "".join(
                f'<{tag} style="text-align:{"right" if right else "left"}">{cell}</{tag}>'
                for cell, right in zip(map(html.escape, cells), numeric, strict=True)
            )
            return f"<tr>{text}</tr>"

        rows = "".join(row(cells, "td") for cells in body)
        content = f"<thead>{row(header, 'th')}</thead><tbody>{rows}</tbody>"
        return f'<table class="tex2jax_ignore mathjax_ignore">{content}</table>'


def table_cells(table: Table, limit: int = 60) -> tuple[list[list[str]], list[bool]]:
    """The header and at most `limit` rows as text, and which columns are numeric."""
    size, half = len(table), limit // 2
    shown = table.take(np.r_[:half, size - half : size]) if size > limit else table
    rows = [[cell_text(value, name) for name, value in row.items()] for row in shown]
    if size > limit:
        rows.insert(half, [f"({size - len(shown):,} more)"] + [""] * (len(table.columns) - 1))
    numeric = [table[name].dtype.kind in "fiu" for name in table.columns]
    return [[cell_text(name) for name in table.columns], *rows], numeric


def _as_column(values: Any) -> Array:
    if isinstance(values, np.ndarray):
        return values
    has_text = any(isinstance(value, str | None) for value in values)
    return np.array(values, dtype=object if has_text else None)
