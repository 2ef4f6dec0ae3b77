"""A progress bar on standard error, for work that takes long in a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_PATIENCE = 1.0  # seconds before a bar appears


@contextmanager
def progress(title: str, unit: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each amount of work done."""
    visible = sys.stderr is not None and sys.stderr.isatty()
    started, done = time.monotonic(), 0
    bar: Any = None

    def advance(amount: int) -> None:
        nonlocal bar, done
        done += amount
        if bar is not None:
            bar.update(amount)
        elif visible and time.monotonic() - started > _PATIENCE:
            from tqdm import tqdm

            bar = tqdm(
                desc=title,
                total=total,
                initial=done,
                unit=f" {unit}",
                unit_scale=unit == "rows",
                leave=False,
            )

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()
