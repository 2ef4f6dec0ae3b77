"""Which rows of a large table a chart shows."""

import numpy as np

from fitline.checks.influence import Columns, taken
from fitline.checks.subject import Subject


def sample_note(shown: int, count: int) -> str:
    return (
        f" Shown: {shown:,} of {count:,} rows, the most extreme among them."
        if shown < count
        else ""
    )


def notable_rows(subject: Subject) -> Columns:
    extremes = subject.overview.extremes
    sizes = (np.fmax(np.abs(extremes[name]), 0.0) for name in ("rstandard", "hat", "cooks_d"))
    return taken(extremes, np.unique([np.argsort(size)[-10:] for size in sizes]))
