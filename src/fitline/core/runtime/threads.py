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

import numpy as np

from fitline.core.arrays import Array, Sparse, slices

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
    return _usable_cores()


@cache
def _usable_cores() -> int:
    """Within the process's affinity, and its container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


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
    def held(self, threads: int = 1) -> Iterator[None]:
        with self.lock:
            if self.holders == 0:
                self.limit = _blas().limit(limits=threads)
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
    if multiplications <= 2.5e5:
        return nullcontext()
    if multiplications < 1e10:
        return single_threaded_blas()
    # BLAS counts the host's cores, of which a container may be allowed only a few.
    crowded = any(pool["num_threads"] > thread_count() for pool in _blas().info())
    return _blas_limit.held(thread_count()) if crowded else nullcontext()


def _forget_threads() -> None:
    global _blas_limit
    _pool.cache_clear()
    _usable_cores.cache_clear()
    _blas_limit = _BlasLimit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def ordered_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on the pool. It reads only a few items ahead, so memory stays flat."""
    remaining = iter(items)
    first = list(islice(remaining, 2))
    size = thread_count() if len(first) == 2 else 1  # small work does not wait for an import
    if size == 1:
        with single_threaded_blas() if len(first) == 2 else nullcontext():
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
    most = count // max(least, 1)
    spans = min(thread_count(), most) if most > 1 else 1
    return list(ordered_map(work, slices(count, -(-count // spans))))


def product(X: Array | Sparse, coef: Array) -> Array:
    """X @ coef in float64, with no float64 copy of the whole of X."""
    is_sparse = not isinstance(X, np.ndarray)
    if X.dtype == np.float64 and (coef.size == len(coef) or X.size < 1e6 or is_sparse):
        return X @ coef
    result = np.empty((len(X), *coef.shape[1:]))

    def fill(span: slice) -> None:
        for piece in slices(span.stop - span.start, 60_000 // X.shape[1]):
            np.matmul(X[span][piece].astype(np.float64, copy=False), coef, out=result[span][piece])

    map_spans(fill, len(X), 200_000 // X.shape[1])
    return result
