"""How kernels are compiled. Importing Numba is slow, so only kernel modules import this one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload, register_jitable

from fitline.core.runtime import simd
from fitline.core.runtime.jit_budget import prefetch


@contextmanager
def _compiling() -> Iterator[None]:
    """Overrule NUMBA_DISABLE_JIT for our own kernels: vector registers exist only when compiled."""
    with global_compiler_lock:
        disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, 0
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = disabled


def kernel(*, reorder: bool = False, inline: bool = False) -> Callable[[Any], Any]:
    """Compile a function to run without the GIL.

    `reorder` lets sums be regrouped into vector instructions. Numba's cache does not notice a
    change in another file, so a kernel calls only kernels of its own file, and `simd`.
    """

    def compile_lazily(function: Any) -> Any:
        with _compiling():
            compiled = numba.njit(
                nogil=True,
                fastmath={"reassoc", "contract", "nsz"} if reorder else False,
                error_model="numpy",
                inline="always" if inline else "never",
            )(function)
        compiled.compile = _compiling()(compiled.compile)

        with suppress(RuntimeError):  # no folder is writable: compile anew in each process
            compiled.enable_caching()
        return compiled

    return compile_lazily


@cache
def share_with_kernels(function: Any) -> None:
    """Let kernels call a plain function of their own file."""
    register_jitable(inline="always")(function)


@overload(prefetch, inline="always")
def _compiled_prefetch(array, position):  # type: ignore[no-untyped-def]
    return lambda array, position: simd.prefetch(array, position)
