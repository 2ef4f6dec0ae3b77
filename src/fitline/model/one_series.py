"""Without `order`, lag() takes the row above. Refuse that where the rows are not one series."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress

import numpy as np

from fitline.core.arrays import Array
from fitline.errors import DataError, FitlineError, quoted
from fitline.formula.expressions import Derived
from fitline.passes.local import stream
from fitline.passes.model_frame import ModelFrame
from fitline.tables.block import Block, Field, Labels, is_missing
from fitline.tables.source import Source

_HEAD_ROWS = 60_000
_YEAR = re.compile(r"years?|yr", re.IGNORECASE)
_COUNTER = re.compile(r"t|time|period|wave|visit", re.IGNORECASE)
_CALENDAR = re.compile(r"y(ea)?r|date|mon|w(ee)?k|day", re.IGNORECASE)
_FINER = re.compile(
    r"mon|m$|q$|qtr|qua|w(ee)?k|day|hour|hr|min|sec|time|period|season|half|sem", re.IGNORECASE
)


def require_one_series(frame: ModelFrame) -> None:
    spec = frame.spec
    lags = [own.name for own in spec.parts.derived if own.function == "lag"]
    if not lags or "order" in spec.roles or frame.dataset.is_subset:
        return
    if sign := next(_signs_of_groups(frame), None):
        several = "give order= for the time and panel= for the column that tells them apart"
        if spec.labelled and not spec.outcomes:  # classify has no panel
            several = "add the lagged column to the table"
        raise DataError(
            f"{lags[0]} would take each value from the row above, but {sign}. If the table holds "
            f"several series, {several}. If it is one series, give order= alone: a column of "
            "row numbers will do."
        )


def _signs_of_groups(frame: ModelFrame) -> Iterator[str]:
    spec = frame.spec

    def may_group(column: Field) -> bool:
        is_derived = isinstance(spec.node(column.name), Derived)
        return not is_derived and column.name != spec.roles.get("by")

    for key in filter(may_group, spec.keys):
        yield f"the rows are grouped by {quoted(key.name)}"
    times = _times(frame, frame.source.names, _HEAD_ROWS)
    running = [name for name, values in times.items() if _runs_on(values)]
    if running and (total := frame.survey.tally.total) > _HEAD_ROWS:  # it may start again later
        times |= _times(frame, running, total)
    if any(_runs_on(times[name]) for name in running):
        return
    for column in filter(may_group, (own.column for own in spec.categories)):
        if _comes_in_runs(frame, column):
            yield f"the rows come in runs of {quoted(column.name)}"
    has_finer = any(_FINER.match(name) for name in frame.source.names if name not in times)
    for name, values in times.items():
        steps = np.diff(values)
        if len(np.unique(values)) > len(values) / 2 or not steps.any():
            continue
        if not _is_monotonic(steps):
            if abs(np.sign(steps[steps != 0]).mean()) >= 1 / 3:
                yield f"{quoted(name)} starts again, as in a panel"
        elif not has_finer and not _COUNTER.fullmatch(name):
            yield f"{quoted(name)} has repeated values, as in a panel"


def _runs_on(times: Array) -> bool:
    return _is_monotonic(steps := np.diff(times)) and bool(steps.all())


def _is_monotonic(steps: Array) -> bool:
    return bool((steps >= 0).all() or (steps <= 0).all())


def _comes_in_runs(frame: ModelFrame, column: Field) -> bool:
    """Whether each level's rows lie together, within the first group of any `by`."""
    by = frame.spec.role_field("by")
    group = [] if by is None else [next(iter(frame.survey.levels[by.name]))]
    runs: list[str] = []
    for block in frame.dataset.blocks():
        labels: Labels = block[column]
        codes = labels.codes if by is None else labels.codes[block[by].codes_in(group) == 0]
        for code in codes[np.diff(codes, prepend=-1) != 0]:
            if runs[-1:] != [labels.levels[code]]:
                runs.append(labels.levels[code])
            if len(runs) > len(frame.survey.levels[column.name]):
                return False
    return len(runs) == len(set(runs)) > 1


def _times(frame: ModelFrame, names: Sequence[str], rows: int) -> dict[str, Array]:
    """The first values of the table's times, within the first group of any `by`."""
    source, by, times = frame.source, frame.spec.role_field("by"), {}
    # Beside a calendar, a column called time is that of the day, and starts again in any series.
    named = _YEAR if any(map(_CALENDAR.match, source.names)) else _COUNTER
    for name in filter(None, names):
        with suppress(FitlineError):  # a column that the model does not use may hold anything
            meaning = source.meaning(name)
            is_count = meaning.kind in ("number", "labelled") and named.fullmatch(name)
            if is_count or (meaning.kind in ("days", "seconds") and meaning.zone):
                field = Field(name, "number" if is_count else meaning.kind)
                head = _head(source, [field] if by is None else [field, by], rows)
                keep = ~is_missing(head[field])
                if by is not None:
                    keep &= head[by].codes == head[by].codes[0]
                if keep.sum() > max(2, 0.9 * head.size if by is None else 0):
                    times[name] = head[field][keep]
    return times


def _head(source: Source, fields: list[Field], rows: int) -> Block:
    blocks = []
    with closing(stream(source, fields, lambda block: None)) as reading:  # type: ignore[type-var]
        for block, _ in reading:
            blocks.append(block)
            if block.start + block.size >= rows:
                break
    return Block.joined(blocks)
