"""A table with the columns that a formula derives: conditions, parts of dates, lags and scales.

To all that follows they are columns like any other.
"""

from __future__ import annotations

import operator
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fitline.core.arrays import Array
from fitline.core.runtime.threads import ordered_map
from fitline.errors import DataError, FormulaError, OptionError, quoted
from fitline.formula.expressions import (
    DATE_PARTS,
    Derived,
    Expression,
    Name,
    Number,
    evaluate,
    names_in,
)
from fitline.formula.specification import Specification
from fitline.passes.clock import Clock, Timeline, learn_clock
from fitline.passes.dask.cluster import dataset_for
from fitline.passes.keys import Numbering
from fitline.passes.local import LocalDataset, stream
from fitline.passes.times import date_part, has_zone, is_named, iso_seconds, zone_offsets
from fitline.tables.block import NUMERIC_KINDS, Block, Field, Kind, Labels, is_missing
from fitline.tables.names import twin_key
from fitline.tables.parse.dates import DAY
from fitline.tables.parse.meaning import Meaning
from fitline.tables.parse.numbers import number_label
from fitline.tables.source import Source, Task, tasks_by_name

_TESTS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "&": np.logical_and,
    "|": np.logical_or,
}
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(_TESTS, "boolean"),
    **dict.fromkeys(DATE_PARTS, "labelled"),
    **dict.fromkeys(("year", "scale", "lag"), "number"),
    ":": "category",
}
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")

_Recipe = Callable[[Block], Any]


def with_derived(
    source: Source,
    derived: Sequence[Derived],
    roles: Mapping[str, str],
    learned: Mapping[str, Any] | None = None,
) -> Source:
    table = source.table if isinstance(source, DerivedSource) else source
    return DerivedSource(table, derived, roles, learned or {}) if derived else table


class DerivedSource(Source):
    """`learned` holds what new rows keep: each scale's centre and size, zones, the lags' clock."""

    def __init__(
        self,
        table: Source,
        derived: Sequence[Derived],
        roles: Mapping[str, str],
        learned: Mapping[str, Any],
    ) -> None:
        self.table, self.roles, self.given, self.learned = table, roles, learned, dict(learned)
        self.derived, self.lags = {own.name: own for own in derived}, dict[str, Array]()
        self.names, self.title, self.paths = table.names, table.title, table.paths
        self.in_memory, self.is_remote = table.in_memory, table.is_remote
        self.may_change, self.is_text = table.may_change, table.is_text
        self.has_lags = any(own.function == "lag" for own in derived)
        if self.has_lags and table.is_remote:
            raise OptionError("lag() cannot run on a cluster. Add the lagged column to the table.")

    @property
    def notes(self) -> Sequence[str]:  # type: ignore[override]
        names = (
            _name(own.arguments[0]) for own in self.derived.values() if own.function in DATE_PARTS
        )
        in_utc = any(self.learned.get(_zone_key(name)) == "UTC" for name in names)
        utc = ["The times are in UTC, and so are their hours and days."] if in_utc else []
        return [*self.table.notes, *utc]

    @property
    def copies(self) -> Mapping[str, Any]:
        return self.table.copies

    def has(self, name: str) -> bool:
        return name in self.derived or self.table.has(name)

    def resolve(self, name: str) -> str:
        return name if name in self.derived else self.table.resolve(name)

    def kind(self, name: str) -> Kind:
        return (
            _KINDS[self.derived[name].function] if name in self.derived else self.table.kind(name)
        )

    def meaning(self, name: str) -> Meaning:
        return Meaning(self.kind(name)) if name in self.derived else self.table.meaning(name)

    def holds_text(self, name: str) -> bool:
        return name not in self.derived and self.table.holds_text(name)

    def merges_case(self) -> bool:
        return self.table.merges_case()

    def largest(self, name: str) -> float:
        return self.table.largest(name)

    def settle(self, name: str) -> None:
        self.table.settle(name)
        self.learned, self.lags = dict(self.given), {}

    def level_order(self, name: str) -> Sequence[str] | None:
        if name not in self.derived:
            return self.table.level_order(name)
        return _WEEKDAYS if self.derived[name].function == "weekday" else None

    def row_labels(self, fields: Sequence[Field]) -> Any:
        return self.table.row_labels(self._plan(fields)[0])

    def tasks(self, fields: Sequence[Field]) -> Iterator[Task]:
        inputs, finish = self._plan(fields)
        start = 0  # a lag goes by the row's number, which is known only once the rows are read
        for block in ordered_map(lambda task: task(), tasks_by_name(self.table, inputs)):
            yield partial(finish, replace(block, start=start))
            start += block.size

    def shares(self, fields: Sequence[Field]) -> tuple[Callable[[Any], Iterator[Block]], list[Any]]:
        inputs, finish = self._plan(fields)
        read, shares = self.table.shares(inputs)
        return lambda share: map(finish, read(share)), shares

    def _plan(self, fields: Sequence[Field]) -> tuple[list[Field], Callable[[Block], Block]]:
        """The columns of the table that the fields need, and what makes the fields of those."""
        inputs: dict[Field, None] = {}
        recipes = {field: self._column(field, inputs) for field in fields}

        def finish(block: Block) -> Block:
            with np.errstate(all="ignore"):
                return replace(block, columns={key: own(block) for key, own in recipes.items()})

        return list(inputs), finish

    def _column(self, field: Field, inputs: dict[Field, None]) -> _Recipe:
        if field.name not in self.derived or field.kind == "verbatim":
            inputs[field] = None
            return operator.itemgetter(field)
        column = self.derived[field.name]
        if column.function == ":":
            parts = [
                self._column(Field(_name(own), "category"), inputs) for own in column.arguments
            ]
            return lambda block: _cells([part(block) for part in parts])
        numbers = self._numbers(column, inputs)
        if field.kind != "category":
            return numbers
        return lambda block: _as_labels(numbers(block), column.function)

    def _number_field(self, name: str) -> Field:
        kind = self.kind(self.resolve(name))
        if kind == "category":
            raise DataError(
                f"Column {quoted(name)} holds text, but is used as a number. To compare it with a "
                'level, put the level in quotes: I(status == "yes").'
            )
        return Field(name, kind if kind in NUMERIC_KINDS else "number")

    def _expression(self, node: Expression | str, inputs: dict[Field, None]) -> _Recipe:
        assert not isinstance(node, str)
        columns = {name: self._column(self._number_field(name), inputs) for name in names_in(node)}
        return lambda block: evaluate(node, lambda name: columns[name](block))

    def _numbers(self, column: Derived, inputs: dict[Field, None]) -> _Recipe:
        function, first = column.function, column.arguments[0]
        if function in _TESTS:
            return self._condition(column, inputs)
        values = self._expression(first, inputs)
        if function == "lag":
            if column.name not in self.lags:
                self.lags[column.name] = self._lagged(column)
            lagged = self.lags[column.name]
            return lambda block: lagged[block.start : block.start + block.size]
        if function == "scale":
            if column.name not in self.learned:
                self.learned[column.name] = self._centre_and_size(column)
            centre, size = self.learned[column.name]
            return lambda block: (values(block) - centre) / size
        unit, offsets = self._seconds_in_unit(_name(first), column), self._offsets(first, inputs)
        return lambda block: date_part(values(block) * unit + offsets(block), function)

    def _offsets(self, node: Expression | str, inputs: dict[Field, None]) -> _Recipe:
        """The seconds by which each time's own clock is ahead of UTC.

        Times are often stored in UTC, whatever their clock. Those take the zone that was fitted.
        """
        name, key = _name(node), _zone_key(_name(node))
        meaning = self.meaning(self.resolve(name))
        if key not in self.learned and meaning.zone in ("utc", "offset"):
            self.learned[key] = "UTC" if meaning.zone == "utc" else meaning.zone_name
        zone, is_later = self.learned.get(key, "UTC"), key in self.given
        if zone == "UTC":
            return lambda block: 0.0
        times, unit = self._expression(node, inputs), DAY if meaning.kind == "days" else 1.0
        written = self._column(Field(name, "offset"), inputs)

        def offsets(block: Block) -> Array:
            in_utc = (written(block) == 0) & ~np.isnan(times(block))
            if in_utc.any() and is_named(zone):
                fitted = zone_offsets(times(block) * unit, zone)
                return np.where(in_utc, fitted, written(block))
            if in_utc.any() and is_later and zone != "+00:00":
                raise DataError(
                    f"Column {quoted(name)}, {block.place(int(in_utc.argmax()))}: the time is in "
                    f"UTC, and the model goes by local times, such as those at {zone}. Write it "
                    "with its local offset."
                )
            return written(block)

        return offsets

    def _seconds_in_unit(self, name: str, user: Derived) -> float:
        kind = self.kind(self.resolve(name))
        if kind not in ("days", "seconds"):
            raise DataError(f"{user.name} needs dates, and {quoted(name)} does not hold them.")
        return DAY if kind == "days" else 1.0

    def _condition(self, column: Derived, inputs: dict[Field, None]) -> _Recipe:
        left, right = column.arguments
        if isinstance(right, str):
            is_date = self.kind(self.resolve(_name(left))) in ("days", "seconds")
            if not is_date and column.function in ("==", "!="):
                labels = self._column(Field(_name(left), "category"), inputs)
                level = twin_key(right) if self.merges_case() else right
                return lambda block: _has_level(labels(block), level, column.function == "==")
            moment, unit = _moment(right), self._seconds_in_unit(_name(left), column)
            times = self._expression(left, inputs)
            offsets = (lambda block: 0.0) if has_zone(right) else self._offsets(left, inputs)
            return lambda block: _holds(
                column.function, times(block) + offsets(block) / unit, moment / unit
            )
        sides = [self._expression(side, inputs) for side in (left, right)]
        return lambda block: _holds(column.function, *(side(block) for side in sides))

    def _centre_and_size(self, column: Derived) -> list[float]:
        """The mean and the standard deviation of all the values, as in R."""
        node = column.arguments[0]
        assert not isinstance(node, str)
        fields = {name: self._number_field(name) for name in names_in(node)}

        def values(block: Block) -> Array:
            with np.errstate(all="ignore"):
                own = evaluate(node, lambda name: block[fields[name]])
            return own[np.isfinite(own)]

        def totals(block: Block) -> Array:
            return np.array([len(own := values(block)), own.sum()])

        rows = dataset_for(self)
        found = rows.scan(self, list(fields.values()), lambda block: block, totals, operator.add)
        count, total = (0, 0.0) if found is None else found
        centre = total / max(count, 1)
        squares = rows.reduce(lambda block: np.square(values(block) - centre).sum()) if count else 0
        if not squares:
            raise DataError(f"{column.name} needs values that differ.")
        return [float(centre), float(squares / (count - 1)) ** 0.5]

    def _lagged(self, column: Derived) -> Array:
        """For every row, the value so many steps earlier in its series; NaN if there is no row."""
        node, *asked = column.arguments
        assert not isinstance(node, str)
        lag = int(asked[0].value) if asked and isinstance(asked[0], Number) else 1
        fields = {name: self._number_field(name) for name in names_in(node)}
        order = self._number_field(self.roles["order"]) if "order" in self.roles else None
        groups = [
            Field(self.roles[own], "category") for own in ("panel", "by") if own in self.roles
        ]
        keys = groups if order is None else [*groups, order]
        wanted = list(dict.fromkeys((*fields.values(), *keys)))
        blocks = [block for block, _ in stream(self, wanted, lambda block: None)]
        result = np.full(sum(block.size for block in blocks), np.nan)
        if not len(result):
            return result
        rows = Block.joined(blocks)
        for key in keys:
            rows = rows.keep(~is_missing(rows[key]))
        if not rows.size:
            return result
        if len(groups) > 1:  # each group has its own part of a unit's series
            rows.columns[groups[0]] = _cells([rows[key] for key in groups])
        units = Numbering.of(LocalDataset.of_block(rows), groups[0]) if groups else None
        timeline = Timeline(None if order is None else Clock(order), units)
        rows = rows.take(np.lexsort(timeline.marks(rows).T[::-1]))
        marks = timeline.marks(rows)
        if not np.diff(marks, axis=0).any(axis=1).all():
            raise repeated_times(column.name, self.roles)
        if order is not None:
            if "clock" not in self.learned:
                clock = learn_clock(LocalDataset.of_block(rows), order, units)[0]
                self.learned["clock"] = clock.calendar() | {"time_step": clock.step}
            timeline = Timeline(Clock.restored(self.learned["clock"], order), units)
        with np.errstate(all="ignore"):
            values, numbers = evaluate(node, lambda name: rows[fields[name]]), rows.row_numbers()
        for apart in range(1, min(lag, rows.size - 1) + 1):
            found = timeline.lags(marks, apart) == lag
            result[numbers[apart:][found]] = values[:-apart][found]
        return result


def recomputed(
    column: Derived, spec: Specification, block: Block, merges_case: bool
) -> dict[Field, Any]:
    """A scale, a condition or a part of a date, in each form, from its sources in the block."""
    function, (first, *others) = column.function, column.arguments
    assert not isinstance(first, str)
    unit = DAY if isinstance(first, Name) and spec.kinds[first.name] == "days" else 1.0
    if function == "scale":
        centre, size = (spec.learned or {})[column.name]
        return {spec.number_field(column.name): (spec.values(first, block) - centre) / size}
    zone = (spec.learned or {}).get(_zone_key(first.name) if isinstance(first, Name) else "", "UTC")
    if function in DATE_PARTS:
        if zone != "UTC" and not is_named(zone):
            raise OptionError(
                f"{quoted(_name(first))} has offsets but no named time zone, so {column.name} is "
                "unknown at other times. Use predict, with the offset of each time."
            )
        seconds = spec.values(first, block) * unit
        values = date_part(seconds + zone_offsets(seconds, zone), function)
    elif not isinstance(others[0], str):
        values = _holds(function, spec.values(first, block), spec.values(others[0], block))
    elif spec.kinds[_name(first)] in ("days", "seconds"):
        times = spec.values(first, block)
        offsets = zone_offsets(times * unit, "UTC" if has_zone(others[0]) else zone)
        values = _holds(function, times + offsets / unit, _moment(others[0]) / unit)
    else:
        field = Field(_name(first), "category")
        labels = block.columns.get(field) or _as_labels(spec.values(first, block), "")
        level = twin_key(others[0]) if merges_case else others[0]
        values = _has_level(labels, level, function == "==")
    columns: dict[Field, Any] = {spec.number_field(column.name): values}
    if any(category.column.name == column.name for category in spec.categories):
        columns[Field(column.name, "category")] = _as_labels(values, function)
    return columns


def _holds(function: str, left: Any, right: Any) -> Array:
    return np.where(np.isnan(left) | np.isnan(right), np.nan, _TESTS[function](left, right))


def repeated_times(purpose: str, roles: Mapping[str, str]) -> DataError:
    order = quoted(roles["order"])
    if "panel" in roles:
        return DataError(
            f"{purpose} needs one row for each time, but {order} has repeated values within a "
            f"level of {quoted(roles['panel'])}."
        )
    return DataError(
        f"{purpose} follows one series, but {order} has repeated values, as in a panel. Give "
        "panel, the column that tells the series apart."
    )


def _name(node: Expression | str) -> str:
    assert isinstance(node, Name)
    return node.name


def _zone_key(name: str) -> str:
    return f"zone of {name}"


def _moment(text: str) -> float:
    try:
        return iso_seconds(text.strip())
    except ValueError:
        raise FormulaError(
            f"Text can be equal or unequal. Only a date, such as '2025-01-31', can be before or "
            f"after, and {quoted(text)} is none."
        ) from None


def _has_level(column: Labels, level: str, wanted: bool) -> Array:
    found = column.codes_in([level, unicodedata.normalize("NFC", level)]) >= 0
    return np.where(column.codes < 0, np.nan, found == wanted)


def _as_labels(numbers: Array, function: str) -> Labels:
    values, codes = np.unique(numbers, return_inverse=True)
    known = values[~np.isnan(values)].tolist()
    if function in _TESTS:
        names = ["TRUE" if value else "FALSE" for value in known]
    elif function == "weekday":
        names = [_WEEKDAYS[int(value) - 1] for value in known]
    else:
        names = list(map(number_label, known))
    return Labels(np.where(codes < len(known), codes, -1).astype(np.int32), names)


def _cells(parts: Sequence[Labels]) -> Labels:
    cells, codes = np.unique([part.codes for part in parts], axis=1, return_inverse=True)
    labels = Labels(codes.ravel().astype(np.int32), list(map(str, range(cells.shape[1]))))

    def name(cell: str) -> str | None:
        pairs = list(zip(parts, cells[:, int(cell)], strict=True))
        if any(code < 0 for _, code in pairs):
            return None
        return ":".join(part.levels[code].replace(":", "\\:") for part, code in pairs)

    return labels.renamed(name)
