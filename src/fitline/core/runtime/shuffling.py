"""Shuffle row numbers between epochs. NumPy's shuffle would take a third as long as the epoch."""

import numpy as np

from fitline.core.arrays import Array
from fitline.core.runtime.jit import kernel


def shuffle(order: Array, random: np.random.Generator) -> Array:
    """Shuffle `order` in place, and give it back."""
    _fisher_yates(order, random.random(len(order)))
    return order


@kernel()
def _fisher_yates(order: Array, draws: Array) -> None:
    for i in range(1, len(order)):
        j = int(draws[i] * (i + 1))
        order[i], order[j] = order[j], order[i]
