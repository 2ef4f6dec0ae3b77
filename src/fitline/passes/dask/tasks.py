"""Merge the results of Dask tasks on the workers, neighbour with neighbour."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from fitline.errors import DataError

_FAN_IN = 4


class Sealed:
    """A function that Dask sends once, and does not look into."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function


def _apply(sealed: Sealed, *arguments: Any) -> Any:
    return sealed.function(*arguments)


def remote_map(work: Callable[..., Any], items: Sequence[Sequence[Any]]) -> list[Any]:
    """One delayed call for each sequence of arguments."""
    import dask

    sealed = dask.delayed(Sealed(work), traverse=False)
    return [dask.delayed(_apply)(sealed, *arguments) for arguments in items]


def merged(merge: Callable[[Any, Any], Any], *results: Any) -> Any:
    """None stands for a part with no rows."""
    present = [result for result in results if result is not None]
    return reduce(merge, present) if present else None


def merge_tree(tasks: list[Any], merge: Callable[[Any, Any], Any]) -> Any:
    """The one delayed call that merges them all."""
    while len(tasks) > 1:
        groups = [tasks[start : start + _FAN_IN] for start in range(0, len(tasks), _FAN_IN)]
        tasks = remote_map(lambda *results: merged(merge, *results), groups)
    return tasks[0]


def tree_merge(tasks: list[Any], merge: Callable[[Any, Any], Any]) -> Any:
    return merge_tree(tasks, merge).compute() if tasks else None


def changed_between_passes() -> DataError:
    return DataError(
        "The rows have changed since they were first read: a file was written to, or the frame "
        "draws at random. Fit again on data that stay the same, such as frame.persist()."
    )
