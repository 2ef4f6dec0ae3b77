"""Sweeps of coordinate descent for the elastic net. They run as they are, or `compiled`."""

from functools import cache
from typing import Any

from fitline.core.arrays import Array


def _minimiser(
    old: float, negative_gradient: float, curvature: float, l1: float, l2: float, positive: bool
) -> float:
    pull = negative_gradient + curvature * old
    if pull > l1:
        return (pull - l1) / (curvature + l2)
    return (pull + l1) / (curvature + l2) if pull < -l1 and not positive else 0.0


def sweep_gram(
    gram: Array,
    negative_gradient: Array,
    coef: Array,
    l1: float,
    l2: float,
    positive: bool,
    sweeps: int,
) -> None:
    """Keeps `negative_gradient` = moment - gram @ coef as it goes."""
    for _ in range(sweeps):
        for j in range(len(coef)):
            if gram[j, j] > 0:
                best = _minimiser(coef[j], negative_gradient[j], gram[j, j], l1, l2, positive)
                step = best - coef[j]
                if step != 0:
                    coef[j] += step
                    for i in range(len(coef)):
                        negative_gradient[i] -= step * gram[j, i]


def sweep_columns(
    starts: Array,
    rows: Array,
    values: Array,
    means: Array,
    variances: Array,
    residual: Array,
    coef: Array,
    l1: float,
    l2: float,
    positive: bool,
) -> float:
    """One sweep over sparse columns, centred only in thought. Returns the largest scaled step.

    Rows come scaled by the root of their share of the weight. `residual` leaves the centring out.
    """
    offset, largest = 0.0, 0.0
    for j in range(len(coef)):
        offset += means[j] * coef[j]
    for j in range(len(coef)):
        negative_gradient = offset * means[j]
        for entry in range(starts[j], starts[j + 1]):
            negative_gradient += values[entry] * residual[rows[entry]]
        step = _minimiser(coef[j], negative_gradient, variances[j], l1, l2, positive) - coef[j]
        if step != 0:
            coef[j] += step
            offset += means[j] * step
            largest = max(largest, step * step * variances[j])
            for entry in range(starts[j], starts[j + 1]):
                residual[rows[entry]] -= step * values[entry]
    return largest**0.5


@cache
def compiled(sweep: Any) -> Any:
    from fitline.core.runtime.jit import kernel, share_with_kernels

    share_with_kernels(_minimiser)
    # With its sums in order, `sweep_gram` gives the same bits whether it is compiled or not.
    return kernel(reorder=sweep is not sweep_gram)(sweep)
