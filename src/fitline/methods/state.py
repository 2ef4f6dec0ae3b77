"""Everything that a fitted linear model knows, as plain data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np

from fitline.core.arrays import Array, row_norms
from fitline.core.solvers.degree import DegreeSearch, rounding_rss
from fitline.core.solvers.least_squares import Goal, solve
from fitline.core.solvers.solution import Solution
from fitline.core.summary.double_double import DoubleDouble, rounded
from fitline.core.summary.summary import Summary
from fitline.formula.basis_change import BasisChange
from fitline.formula.design import Design
from fitline.formula.survey import Tally
from fitline.methods.covariances import Covariance
from fitline.methods.method import Method, Objective
from fitline.methods.options import Options
from fitline.passes.dataset import Dataset
from fitline.passes.read_settings import ReadSettings
from fitline.passes.regression import Regression
from fitline.passes.summaries import Summariser
from fitline.stats.fit_stats import FitStats

if TYPE_CHECKING:
    from fitline.methods.absorbed import Absorbed
    from fitline.methods.ar1 import Ar1
    from fitline.methods.descent import DescentLog
    from fitline.methods.families.likelihood import Likelihood
    from fitline.methods.penalised import PenaltyPath
    from fitline.methods.smoothing import Smoothing

_BLIND = 1e-3  # of a standard error: above this share, what a sandwich cannot see matters
_FLAT = 1e-14  # of the classic standard error: below this, a robust one is the rounding of the data


def is_blind(unseen: Array, unit_errors: Array) -> Array:
    """From the lengths of some rows of `Fit.blind`, and of the same rows of the solution's root."""
    return unseen > _BLIND * unit_errors


@dataclass(frozen=True)
class Fit:
    """`cov_factor @ cov_factor.T` is the covariance of `solution.coef`; `df` goes with its tests.

    `own_cov_factor` is None for the classic errors of least squares. `blind` is the part of
    `solution.inverse_cholesky` along which the residuals are zero by construction, so that a
    sandwich sees none of the variance there. `reading_notes` outlast an update, and `notes` do not.
    """

    options: Options
    design: Design
    tally: Tally
    summary: Summary
    solution: Solution
    stats: FitStats
    df: float
    objective: Objective
    searches: Mapping[str, DegreeSearch] = field(default_factory=dict)
    covariance: Covariance = field(default_factory=Covariance)
    penalty: PenaltyPath | None = None
    descent: DescentLog | None = None
    ar1: Ar1 | None = None
    smoothing: Smoothing | None = None
    absorbed: Absorbed | None = None
    own_cov_factor: DoubleDouble | None = None
    blind: Array | None = None
    smearing: Array | None = None
    rough_smearing: bool = False  # since an update, which could not see the old residuals
    totals: Mapping[str, float] = field(default_factory=dict)  # as in `Survey`
    read_settings: ReadSettings = field(default_factory=ReadSettings)
    reading_notes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def methods(self) -> list[Method]:
        fitting = self.objective, self.absorbed, self.smoothing, self.ar1, self.penalty
        parts = *fitting, self.covariance, self.descent
        return [part for part in parts if part is not None]

    @property
    def likelihood(self) -> Likelihood | None:
        """The objective, if it is that of a family other than the Gaussian."""
        return None if self.options.family == "gaussian" else cast("Likelihood", self.objective)

    def regression(self, dataset: Dataset) -> Regression:
        rows = Summariser.of(dataset, self.design)
        projection = self.absorbed.projection if self.absorbed else None
        rows = rows if projection is None else projection.within(rows)
        plain = Regression(rows.dataset, self.design, rows.rows_of, self.solution, self.tally.used)
        return replace(plain, extra_df=self.extra_df, absorbed=projection)

    @property
    def extra_df(self) -> int:
        if not (self.smoothing or self.absorbed):
            return 0
        return round(self.stats.n - self.stats.df_resid) - self.solution.rank

    @cached_property
    def listed(self) -> Array:
        """Which coefficients mean something alone: not a smooth's, nor a constant among effects."""
        design = self.design
        hidden = [1 + j for j, own in enumerate(design.columns) if own.term in design.smooth_terms]
        return ~np.isin(design.reported, [0, *hidden] if design.spec.absorbed else hidden)

    @cached_property
    def change(self) -> BasisChange:
        return BasisChange(self.design)

    @property
    def has_errors(self) -> bool:
        return self.penalty is None

    @property
    def is_perfect(self) -> bool:
        """A family's errors come from its means, and so hold even where no residual is left."""
        return self.likelihood is None and self.stats.rss <= rounding_rss(self.summary)

    @cached_property
    def cov_factor(self) -> DoubleDouble:
        if self.own_cov_factor is not None:
            return self.own_cov_factor
        root, sigma = self.solution.inverse_cholesky, self.stats.sigma
        if self.solution.needs_extended_precision or self.change.pieces:
            return root * sigma
        return DoubleDouble.of(root.hi * sigma)

    def shown(self, matrix: DoubleDouble) -> Array:
        """Coefficients or their cov_factor, for the columns as the user wrote them."""
        if not np.isfinite(matrix.hi).all():
            return np.full(matrix.shape, np.nan)
        return self.change.exactly(self.solution.unshifted(matrix)).hi

    @cached_property
    def aliased(self) -> Array:
        """For each row of the coefficient table, whether the other columns make its own."""
        return ~np.isin(self.design.reported, self.solution.kept) & ~self.unbounded

    @cached_property
    def unbounded(self) -> Array:
        """Which have no finite estimate, because of separation."""
        rows = () if self.likelihood is None else self.likelihood.separation.unbounded
        return np.isin(self.design.reported, rows)

    @cached_property
    def recentred_summary(self) -> Summary:
        """The summary in the solution's own centring."""
        return self.summary.seen_from(self.solution.centring())

    def unseen_directions(self, rows: Array) -> DoubleDouble:
        """For rows of the solution that were not kept: the combinations that are 0 in the data."""
        summary, root = self.recentred_summary, self.solution.inverse_cholesky
        size, intercept = len(root), self.design.spec.intercept
        if not self.has_errors:
            root = DoubleDouble.zeros(size, 1)
            root[0] = intercept / summary.weight**0.5
        elif self.likelihood or self.smoothing or self.ar1:  # whose own factors are of other rows
            root = solve(summary, Goal(intercept, self.solution.columns)).solution.inverse_cholesky
        relations = -(root @ (root.T @ summary.gram[:size, rows]))
        relations[rows, np.arange(len(rows))] = 1.0
        return relations

    @cached_property
    def estimates(self) -> Array:
        estimates = self.shown(self.solution.coef)[:, 0]
        if self.penalty is not None:
            estimates[self.penalty.zeroed] = 0.0  # a change of basis blurs them
        return np.where(self.aliased | self.unbounded, np.nan, estimates[self.design.reported])

    @cached_property
    def standard_errors(self) -> Array:
        if not self.has_errors:
            return np.full(len(self.aliased), np.nan)
        unknown = self.aliased | self.unbounded | self.flat_coefficients
        if self.covariance.divides_by_leverage:
            unknown |= self.blind_coefficients
        return np.where(unknown, np.nan, self._raw_errors)

    def _lengths(self, matrix: DoubleDouble) -> Array:
        return row_norms(self.shown(matrix)[self.design.reported])

    @cached_property
    def _raw_errors(self) -> Array:
        return self._lengths(self.cov_factor)

    @cached_property
    def blind_coefficients(self) -> Array:
        """Which coefficients hang on a single row, or a single cluster."""
        if self.blind is None:
            return np.zeros(len(self.aliased), bool)
        return is_blind(
            self._lengths(DoubleDouble.of(self.blind)),
            self._lengths(self.solution.inverse_cholesky),
        )

    @cached_property
    def flat_coefficients(self) -> Array:
        """Which hang only on residuals that are zero, or that cancel in each cluster."""
        if self.own_cov_factor is None or self.is_perfect:
            return np.zeros(len(self.aliased), bool)
        flat = self.is_flat(self._raw_errors, self._lengths(self.solution.inverse_cholesky))
        return flat & ~self.aliased & ~self.unbounded

    def is_flat(self, errors: Array, unit_errors: Array) -> Array:
        """`unit_errors` are the classic standard errors for a sigma of 1."""
        return errors <= _FLAT * unit_errors * (self.solution.rss[0] / self.tally.used) ** 0.5

    def can_test(self, rows: Array, *, shown: bool = False) -> bool:
        """Whether the errors allow a joint test of these working, or `shown`, coefficients."""
        if self.own_cov_factor is None or self.is_perfect:
            return True
        view = self.shown if shown else rounded
        unit_errors = row_norms(view(self.solution.inverse_cholesky)[rows])
        if self.blind is not None:
            unseen = row_norms(view(DoubleDouble.of(self.blind))[rows])
            if is_blind(unseen, unit_errors).any():
                return False
        return not self.is_flat(row_norms(view(self.own_cov_factor)[rows]), unit_errors).any()

    def with_note(self, note: str) -> Fit:
        return replace(self, notes=(*self.notes, note))
