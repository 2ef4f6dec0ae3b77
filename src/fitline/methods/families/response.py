"""What a family needs to know of its response, and the responses that it refuses."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fitline.core.arrays import Array
from fitline.core.families import Binomial, Family, Poisson
from fitline.errors import DataError, quoted
from fitline.formula.expressions import text_of
from fitline.passes.model_frame import ModelFrame
from fitline.tables.block import Block


@dataclass(frozen=True)
class Response:
    """The total `weight`, and the weighted `mean` and `mean_square`.

    If it is `whole`, a weight says how often its row occurred. Otherwise it is the row's size: the
    trials behind a share, the exposure behind a rate, or the precision of an amount. A `quasi`
    response has the family's mean but cannot have its distribution, as a count of 2.5 cannot.
    """

    weight: float = np.nan
    mean: float = np.nan
    mean_square: float = np.nan
    whole: bool = True
    quasi: bool = False

    @staticmethod
    def of(frame: ModelFrame, family: Family, allow_quasi: bool) -> Response:
        spec, name = frame.spec, quoted(text_of(frame.spec.response))
        _require_range(frame, family, name)

        def totals(block: Block) -> Array:
            y, weights = spec.response_values(block), spec.weights(block)
            weighted = y if weights is None else weights * y
            broken = np.count_nonzero(y != np.rint(y))
            # A share that was written with three digits gives its count only so closely.
            uncounted = broken and np.count_nonzero(
                abs(weighted - np.rint(weighted)) > _slack(weights)
            )
            weight = len(y) if weights is None else weights.sum()
            return np.array([weight, weighted.sum(), weighted @ y, broken, uncounted])

        weight, total, squares, broken, uncounted = frame.dataset.reduce(totals).tolist()
        if family.bound(np.array([total / weight]))[0]:
            raise DataError(
                f"{name} is {total / weight:g} in every usable row, so there is nothing to explain."
            )
        whole, has_sizes = family.discrete and not broken, "weights" in spec.roles
        sized = has_sizes and isinstance(family, Binomial | Poisson)
        quasi = family.discrete and not whole and not (sized and not uncounted)
        if quasi and not allow_quasi:
            where = _first(frame, lambda y: y != np.rint(y))
            rule = _rule_for_fractions(family, has_sizes)
            raise DataError(f"{name} is {where}. {rule} To model its mean alone, add se='HC1'.")
        return Response(weight, total / weight, squares / weight, whole, quasi)


def _slack(weights: Array | None) -> Array | float:
    return 0.0 if weights is None else np.clip(5e-3 * weights, 1e-6, 0.5)


def _rule_for_fractions(family: Family, has_sizes: bool) -> str:
    if not isinstance(family, Binomial):
        return "A count is whole; for a rate, model the count with an offset."
    if has_sizes:
        return "The weights of a share are its trials, and these give no whole counts."
    return "A share needs its number of trials: give that column as weights."


def _require_range(frame: ModelFrame, family: Family, name: str) -> None:
    low, high = frame.survey.ranges.get(text_of(frame.spec.response), (0.0, 1.0))
    if isinstance(family, Binomial) and not 0 <= low <= high <= 1:
        raise DataError(
            f"{name} is {_first(frame, lambda y: (y < 0) | (y > 1))}, but a binomial response lies "
            "between 0 and 1. Recode two values as 0 and 1; divide a count by its trials, and give "
            "those as weights; for more than two classes, use classify."
        )
    if low < 0 or (low == 0 and not family.discrete):
        where = _first(frame, lambda y: y < 0 if family.discrete else y <= 0)
        if family.discrete:
            raise DataError(f"{name} is {where}, but a count cannot be negative.")
        raise DataError(
            f"{name} is {where}, but a gamma response is above zero. For amounts with zeros, use "
            "family='poisson' with se='HC1'."
        )


def _first(frame: ModelFrame, is_bad: Callable[[Array], Array]) -> str:
    """The first bad value, and where it is."""
    spec = frame.spec

    def of_block(block: Block) -> list[tuple[float, int]]:
        y = spec.response_values(block)
        return [(y[row], block.row_numbers()[row]) for row in np.flatnonzero(is_bad(y))[:1]]

    value, row = frame.dataset.reduce(of_block, lambda a, b: a or b)[0]
    return f"{value:g} at {frame.dataset.place(row)}"
