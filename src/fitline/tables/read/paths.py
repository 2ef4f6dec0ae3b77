"""The files that a path, a glob or a list names."""

import glob
import os
import re
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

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
            known = os.listdir(folder) if os.path.isdir(folder) else []
            near = suggestion(os.path.basename(path), known)
            raise DataError(f"There is no file {quoted(path, 200)}.{near}")
        paths += matches
    files: list[str] = []
    for path in paths:
        files += _parquet_in(path) if os.path.isdir(path) else [path]
    return files


def _parquet_in(folder: str) -> list[str]:
    """A folder is one table if it holds Parquet files. Writers mark their other files by _ or ."""
    files = []
    for path in Path(folder).rglob("*"):
        relative = path.relative_to(folder)
        marked = any(part[0] in "._" for part in relative.parts)
        if path.suffix in (".parquet", ".parq", ".pq") and path.is_file() and not marked:
            files.append(os.path.join(folder, relative))
    if not files:
        pattern = shell_word(os.path.join(glob.escape(folder), "*.csv"))
        raise DataError(f"{quoted(folder, 200)} is a folder. Name its files, as in {pattern}.")
    return sorted(files, key=_natural_order)


def partition_keys(path: str) -> dict[str, str | None]:
    """The columns that the nearest folders of a Parquet file name, as in year=2024/site=north."""
    folders = takewhile(lambda part: "=" in part[1:], reversed(Path(path).parts[:-1]))
    pairs = [map(unquote, folder.split("=", 1)) for folder in folders][::-1]
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def _natural_order(path: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path)]
