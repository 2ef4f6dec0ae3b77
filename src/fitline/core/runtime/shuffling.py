"""Shuffle row numbers between epochs. NumPy's shuffle would take a third as long as the epoch."""

import numpy as np

from fitline.core.arrays import Array
from fitline.core.runtime.jit_budget import JitBudget, compiled

JIT_BUDGET = JitBudget(400_000)  # in rows


def shuffle(order: Array, random: np.random.Generator) -> Array:
    """Shuffle `order` in place, and give it back."""
    swap = _fisher_yates if JIT_BUDGET.covers(len(order)) else compiled(_fisher_yates)
    swap(order, random.random(len(order)))
    return order


def _fisher_yates(order: Array, draws: Array) -> None:
    for i in range(1, len(order)):
        j = int(draws[i] * (i + 1))
        order[i], order[j] = order[j], order[i]
