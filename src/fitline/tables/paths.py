"""The files that a path, a glob or a list names."""

import glob
import os
import re
from typing import Any

from fitline.errors import DataError, quoted, shell_word, suggestion


def is_paths(data: object) -> bool:
    items = data if isinstance(data, list | tuple) else [data]
    return bool(items) and all(isinstance(item, str | os.PathLike) for item in items)


def expand(data: Any) -> list[str]:
    """The files that a path, a glob or a list of them names. "-" is standard input."""
    paths = []
    for item in data if isinstance(data, list | tuple) else [data]:
        path = os.path.expanduser(item)
        if path == "-" or os.path.exists(path):
            matches = [path]
        else:
            matches = sorted(glob.glob(path, recursive=True), key=_natural_order)
        if not matches:
            folder = os.path.dirname(path) or "."
            near = (
                suggestion(os.path.basename(path), os.listdir(folder))
                if os.path.isdir(folder)
                else ""
            )
            raise DataError(f"There is no file {quoted(path, 200)}.{near}")
        paths += matches
    for path in paths:
        if os.path.isdir(path):
            pattern = shell_word(os.path.join(glob.escape(path), "*.csv"))
            raise DataError(f"{quoted(path, 200)} is a folder. Name its files, as in {pattern}.")
    return paths


def _natural_order(path: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path)]
