"""When to load compiled code, which costs half a second, and some seconds the very first time."""

from functools import cache
from typing import Any

from fitline.core.arrays import Array


class JitBudget:
    """Work goes to the uncompiled way until that has cost about as much as loading would.

    The two ways must give the same answer, to rounding.
    """

    def __init__(self, work: float) -> None:
        self.left = work

    def covers(self, work: float) -> bool:
        self.left -= work
        return self.left > 0


@cache
def compiled(function: Any, *helpers: Any, reorder: bool = False) -> Any:
    """A plain function as a kernel. It may call `prefetch`, and `helpers` from its own file."""
    from fitline.core.runtime.jit import kernel, share_with_kernels

    for helper in helpers:
        share_with_kernels(helper)
    return kernel(reorder=reorder)(function)


def prefetch(array: Array, position: int) -> None:
    """In a kernel this is `simd.prefetch`."""
