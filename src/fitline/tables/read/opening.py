"""Turn whatever the user gave as data into a source."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from fitline.errors import DataError, OptionError
from fitline.tables.parse.meaning import ReadPlan
from fitline.tables.read.files import Files, RemoteFiles
from fitline.tables.read.paths import expand, is_paths
from fitline.tables.reading import Reading
from fitline.tables.source import Source


class OnCluster(NamedTuple):
    files: Any


def on_cluster(files: Any) -> OnCluster:
    """Data for `fit` or `classify`: files that Dask workers read, under the same paths.

    It takes a path, a glob or a list of paths. Nothing is opened until the fit.

    >>> import fitline
    >>> fitline.on_cluster("sales/*.csv")
    OnCluster(files='sales/*.csv')
    """
    if not is_paths(files):
        raise DataError("on_cluster takes a path, a glob or a list of paths.")
    return OnCluster(files)


def open_source(data: Any, reading: Reading | None, wanted: Collection[str]) -> Source:
    """`wanted` are column names that the caller needs, which help to find a file's header."""
    plan = ReadPlan.of(reading)
    if isinstance(data, Source):
        return data
    if isinstance(data, OnCluster):
        return RemoteFiles(expand(data.files), plan, wanted)
    if is_paths(data):
        return Files(expand(data), plan, wanted)
    if plan.skip_lines or plan.sheet or plan.encoding or plan.keep_totals or plan.header is False:
        raise OptionError(
            "skip_lines, keep_totals, header, sheet and encoding apply to files only."
        )
    if hasattr(type(data), "collect") and hasattr(type(data), "collect_schema"):
        data = data.collect()
    if hasattr(data, "__dask_graph__") and hasattr(type(data), "map_partitions"):
        from fitline.tables.read.partitions import Partitions

        return Partitions(data, plan)
    if isinstance(data, Mapping) or (hasattr(data, "columns") and hasattr(data, "shape")):
        from fitline.tables.read.in_memory import InMemory

        return InMemory(data, plan)
    raise DataError(
        "The data must be a path, a list of paths, a pandas, polars, Arrow or Dask table, or a "
        f"dict of columns, not {type(data).__name__}."
    )
