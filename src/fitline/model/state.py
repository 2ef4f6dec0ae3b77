"""Everything that a fitted linear model knows, as plain data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fitline.core.arrays import Array, row_norms
from fitline.core.degree import Sweep, rounding_rss
from fitline.core.solution import Solution
from fitline.core.summary import Summary
from fitline.core.twofold import Twofold
from fitline.formula.basis_change import BasisChange
from fitline.formula.design import Design
from fitline.formula.survey import Tally
from fitline.model.carried import Carried
from fitline.model.options import Options
from fitline.stats.fit_stats import FitStats


@dataclass(frozen=True)
class Fit:
    """`spread @ spread.T` is the covariance of `solution.coef`, and `df` goes with its t tests.

    `own_spread` is None for classic errors. `details` holds what is particular to a method: the
    AR(1) correlation, the Huber scale, the path of a penalty.
    """

    options: Options
    design: Design
    tally: Tally
    summary: Summary
    solution: Solution
    stats: FitStats
    df: float
    sweeps: Mapping[str, Sweep] = field(default_factory=dict)
    own_spread: Twofold | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    carried: Carried = field(default_factory=Carried)

    @cached_property
    def change(self) -> BasisChange:
        return BasisChange(self.design)

    @property
    def has_errors(self) -> bool:
        return self.options.penalty is None

    @property
    def is_perfect(self) -> bool:
        return self.stats.rss <= rounding_rss(self.summary)

    @cached_property
    def spread(self) -> Twofold:
        if self.own_spread is not None:
            return self.own_spread
        root, sigma = self.solution.root, self.stats.sigma
        return (
            root * sigma
            if self.solution.delicate or self.change.pieces
            else Twofold.of(root.hi * sigma)
        )

    def shown(self, matrix: Twofold) -> Array:
        """Coefficients or their spread, for the columns as the user wrote them."""
        if not np.isfinite(matrix.hi).all():
            return np.full(matrix.shape, np.nan)
        return self.change.exactly(self.solution.unshifted(matrix)).hi

    @cached_property
    def aliased(self) -> Array:
        """For each row of the coefficient table, whether it has no estimate."""
        return ~np.isin(self.design.reported, self.solution.kept)

    @cached_property
    def estimates(self) -> Array:
        estimates = self.shown(self.solution.coef)[:, 0]
        estimates[self.details.get("zeroed", [])] = 0.0  # by a lasso; a change of basis blurs them
        return np.where(self.aliased, np.nan, estimates[self.design.reported])

    @cached_property
    def standard_errors(self) -> Array:
        if not self.has_errors:
            return np.full(len(self.aliased), np.nan)
        return np.where(
            self.aliased, np.nan, row_norms(self.shown(self.spread)[self.design.reported])
        )

    def with_note(self, note: str) -> Fit:
        return replace(self, notes=(*self.notes, note))

    def number(self, detail: str) -> float:
        return float(self.details[detail])
