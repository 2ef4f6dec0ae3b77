"""A pandas table with text and dates as numbers, for the distances of Gower and Hamming."""

from typing import Any

from fitline.tables.block import places_of

Levels = dict[Any, list[Any]]


def levels_of(frame: Any) -> Levels:
    texts = frame.select_dtypes(exclude=["number", "datetime", "datetimetz"])
    return {name: frame[name].dropna().drop_duplicates().tolist() for name in texts}


def with_codes(frame: Any, levels: Levels) -> Any:
    """Each level gets its number. An unseen level differs from all."""
    frame = frame.copy()
    for name in frame.select_dtypes(["datetime", "datetimetz"]):
        frame[name] = _mapped(frame[name], lambda moment: moment.timestamp())
    for name in levels.keys() & set(frame.columns):
        codes = places_of(levels[name])
        frame[name] = _mapped(frame[name], lambda level, codes=codes: codes.get(level, -1))
    return frame


def _mapped(column: Any, number: Any) -> Any:
    return column.astype(object).map(number, na_action="ignore").astype(float)
