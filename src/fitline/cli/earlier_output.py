"""Tell a file that `fitline predict` wrote from a user's own table with the same headings."""

import csv
import re
from collections.abc import Collection, Sequence
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from fitline.tables.write.atomic import OutputKind, starts_with

_ROWS = 5000  # that are looked at
_COMPUTED = 12  # characters, which nobody types for one number
_ENDINGS = (
    ["fit", "note"],
    ["fit", "low", "high", "note"],
    ["label", "share_", "note"],
    ["label", "share_", "neighbors", "note"],
)
# How each note of a prediction starts.
_NOTE = re.compile(
    r"'?(extrapolation:|separation:|approximate:|imputed:|missing |unseen level |forecast, step "
    r"|no (interval:|forecast:|model for group |.* given:)|a value is too large"
    r"|the (forecast assumes|prediction is too|link gives|transform gives|data do not connect)"
    r"|.* has no finite value)"
)


def predictions_of(inputs: Collection[str]) -> OutputKind:
    """`inputs` are the columns of the table that is being predicted."""
    return OutputKind("a file of predictions", partial(_holds_predictions, inputs))


def _holds_predictions(inputs: Collection[str], path: Path) -> bool:
    try:
        names, *rows = _head(path)
    except (ValueError, csv.Error):
        return False
    if not rows and path.stat().st_size < 200 and not re.search(r"\b\d", "".join(names)):
        return True  # a heading alone has nothing to lose
    marked = ("share_" if name.startswith("share_") else name for name in names)
    marks = [name for name, _ in groupby(marked)]
    ending = next((own for own in _ENDINGS if marks[-len(own) :] == own), None)
    if ending is None or any(len(row) != len(names) for row in rows):
        return False
    start = len(names) - 1 - names[::-1].index(ending[0])
    places = [j for j in range(start, len(names) - 1) if names[j] not in ("label", "neighbors")]
    numbers = [row[j] for row in rows for j in places if row[j]]
    notes = {row[-1] for row in rows} - {""}
    if not (all(map(_is_as_written, numbers)) and all(map(_NOTE.match, notes))):
        return False
    # Round numbers may be a user's own, unless they stand beside the columns that are predicted.
    is_computed = any(len(number) >= _COMPUTED for number in numbers)
    return is_computed or not numbers or _unmarked(names[:start]) == _unmarked(inputs)


def _unmarked(names: Collection[str]) -> set[str]:
    """Without what writing adds to a name that is taken, or that a spreadsheet would run."""
    return {name.removesuffix("_input").replace("'", "") for name in names}


def _head(path: Path) -> list[Sequence[str]]:
    """The names and the first rows, as text."""
    if not starts_with(b"PAR1")(path):
        with path.open(encoding="utf-8", newline="") as stream:
            return list(islice(csv.reader(stream), 1 + _ROWS))
    from pyarrow import parquet, types

    def texts(column: Any) -> list[str]:
        if not (types.is_floating(column.type) or column.type in ("string", "large_string")):
            return ["?"] * len(column)
        return ["" if value is None else str(value) for value in column.to_pylist()]

    with parquet.ParquetFile(path) as file:
        batch = next(file.iter_batches(_ROWS), None)
        columns = [] if batch is None else map(texts, batch.columns)
        return [file.schema_arrow.names, *zip(*columns, strict=True)]


def _is_as_written(cell: str) -> bool:
    """`predict` writes 3.0 and 0.5, and never 3 or .50."""
    try:
        return repr(float(cell)) == cell
    except ValueError:
        return False
