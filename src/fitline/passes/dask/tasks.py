"""What every pass on Dask is made of. A result of None stands for a part with no rows."""

import pickle
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, reduce
from typing import Any

from fitline.errors import DataError

_FAN_IN = 4


class Sealed:
    """A function that Dask sends once, and does not look into."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __reduce__(self) -> Any:
        import cloudpickle

        return _Received, (cloudpickle.dumps(self.function),)


class _Received:
    """A sealed function on a worker, which passes it on as the bytes that it came in.

    A running task fills the function's caches. Pickling it meanwhile can fail, and Dask then
    waits for it for ever.
    """

    def __init__(self, pickled: bytes) -> None:
        self.pickled = pickled

    @cached_property
    def function(self) -> Callable[..., Any]:
        return pickle.loads(self.pickled)

    def __reduce__(self) -> Any:
        return _Received, (self.pickled,)


def _apply(sealed: Sealed | _Received, *arguments: Any) -> Any:
    return sealed.function(*arguments)


def remote_map(work: Callable[..., Any], items: Sequence[Sequence[Any]]) -> list[Any]:
    """One delayed call for each sequence of arguments."""
    import dask

    sealed = dask.delayed(Sealed(work), traverse=False)
    return [dask.delayed(_apply)(sealed, *arguments) for arguments in items]


def merged(merge: Callable[[Any, Any], Any], results: Iterable[Any]) -> Any:
    """Merge results as they come, the earlier on the left."""
    present = (result for result in results if result is not None)
    return reduce(merge, present, next(present, None))


def map_merge(
    work: Callable[..., Any], items: Sequence[Sequence[Any]], merge: Callable[[Any, Any], Any]
) -> Any:
    """The one delayed call that merges all the results on the workers, neighbour with neighbour."""
    tasks = remote_map(work, items) or remote_map(lambda: None, [()])
    while len(tasks) > 1:
        groups = [tasks[start : start + _FAN_IN] for start in range(0, len(tasks), _FAN_IN)]
        tasks = remote_map(lambda *results: merged(merge, results), groups)
    return tasks[0]


def first_result(work: Callable[..., Any], items: Sequence[Sequence[Any]]) -> Any:
    """That of the first part with rows, if there is one. Later parts are not read."""
    results = (remote_map(work, [item])[0].compute() for item in items)
    return next((result for result in results if result is not None), None)


def require_unchanged(found: Any, expected: Any) -> None:
    """Compare the size or checksum of some rows with what an earlier pass found."""
    if found != expected:
        raise DataError(
            "The rows have changed since they were first read: a file was written to, or the frame "
            "draws at random. Fit again on data that stay the same, such as frame.persist()."
        )
