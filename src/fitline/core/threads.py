"""One pool of threads for the whole library, with BLAS held to one thread while it works."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from functools import cache
from itertools import chain, islice
from typing import Any, TypeVar

from fitline.core.arrays import slices

Item = TypeVar("Item")
Result = TypeVar("Result")

_this_thread = threading.local()


def thread_count() -> int:
    """The usable cores, or `OMP_NUM_THREADS`, which joblib and Dask set in their workers."""
    if getattr(_this_thread, "in_pool", False):
        return 1  # work started from the pool must not wait for the pool
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, "fitline", setattr, (_this_thread, "in_pool", True))


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """BLAS limits are process-wide, so the first fit in sets them and the last one out resets."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.limit: Any = None

    @contextmanager
    def held(self) -> Iterator[None]:
        with self.lock:
            if self.holders == 0:
                self.limit = _blas().limit(limits=1)
            self.holders += 1
        try:
            yield
        finally:
            with self.lock:
                self.holders -= 1
                if self.holders == 0:
                    self.limit.restore_original_limits()


_blas_limit = _BlasLimit()


def single_threaded_blas() -> Any:
    """A context in which BLAS starts no threads of its own to compete with ours."""
    return _blas_limit.held()


def blas_for(multiplications: float) -> Any:
    """The same, for work too short to pay for threads.

    NumPy and SciPy each bring a BLAS, whose idle threads spin and hold up the other's.
    """
    return single_threaded_blas() if 1e6 < multiplications < 1e10 else nullcontext()


def _forget_threads() -> None:
    global _blas_limit
    _pool.cache_clear()
    _blas_limit = _BlasLimit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def ordered_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on the pool. It reads only a few items ahead, so memory stays flat."""
    size, remaining = thread_count(), iter(items)
    first = list(islice(remaining, 2))
    if size == 1 or len(first) < 2:
        yield from map(work, chain(first, remaining))
        return
    pending: deque[Future[Result]] = deque()
    with single_threaded_blas():
        try:
            for item in chain((first.pop(0) for _ in range(2)), remaining):
                pending.append(_pool(size).submit(work, item))
                if len(pending) > size + 1:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            wait([future for future in pending if not future.cancel()])


def map_spans(work: Callable[[slice], Result], count: int, least: int) -> list[Result]:
    """Share `range(count)` among the threads, in spans of at least `least`."""
    spans = max(1, min(thread_count(), count // max(least, 1)))
    return list(ordered_map(work, slices(count, -(-count // spans))))
