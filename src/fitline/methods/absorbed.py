"""Least squares and Poisson regression with absorbed effects."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fitline.core.arrays import Array
from fitline.core.solvers.cholesky import careful_inverse_cholesky, inverse_cholesky
from fitline.core.summary.double_double import DoubleDouble
from fitline.core.summary.summary import Summary
from fitline.errors import OptionError
from fitline.formula.specification import Specification
from fitline.methods.covariances import is_nested
from fitline.methods.least_squares import total_squares
from fitline.methods.method import Method
from fitline.methods.reweighting import MOST_ITERATIONS, DirectStep
from fitline.methods.state import Fit
from fitline.passes.absorbing import Projection, sum_of_effects
from fitline.passes.dataset import Dataset
from fitline.passes.keys import Numbering
from fitline.passes.model_frame import ModelFrame
from fitline.passes.regression import Regression, ResidualBlock
from fitline.passes.summaries import Summariser
from fitline.stats.distributions import f_upper
from fitline.stats.fit_stats import fit_stats, least_squares_columns, ratio
from fitline.tables.block import Block

if TYPE_CHECKING:
    from fitline.methods.families.likelihood import Likelihood

_EXPLAINED = 1e-7  # of a column's length: with less left, the effects explain it, as in R's lm


@dataclass(frozen=True)
class Absorbed(Method):
    """A row's linear predictor is the solution's fitted value plus one of each of the `effects`.

    `df` is their rank. The `probes` add up to 0 for just those new rows whose sum of effects the
    data pin down. `mean` is that of the sums. The `projection` is not saved.
    """

    numberings: Sequence[Numbering]
    df: int
    probes: Sequence[Array]
    effects: Sequence[Array] = ()
    mean: float = 0.0
    within_r2: float = np.nan
    projection: Projection | None = None

    def of(self, block: Block) -> Array:
        return sum_of_effects(self.effects, [own.codes(block) for own in self.numberings])

    def require_leverages(self, purpose: str) -> None:
        assert self.projection is not None
        if not self.projection.equations.has_leverages:
            raise OptionError(
                f"{purpose} needs each row's leverage, which is not worked out for so many levels "
                "of several effects. Use se='HC1' or cluster errors."
            )

    def unnested_df(self, dataset: Dataset, clusters: Sequence[Numbering]) -> int:
        """Levels - 1, for each effect that no clustering contains."""
        loose = (n for n in self.numberings if not any(is_nested(dataset, n, c) for c in clusters))
        return sum(len(own) - 1 for own in loose)

    def words(self, fit: Fit) -> str:
        counts = {own.column: len(own) for own in self.numberings}
        effects = (f"{key.name} ({counts[key]:,} levels)" for key in fit.design.spec.absorbed)
        return f"absorbing {' and '.join(effects)}"

    def details(self) -> dict[str, Any]:
        return {"absorbed_df": self.df, "within_r2": self.within_r2}

    def record(self) -> dict[str, Any]:
        columns = zip(self.numberings, self.effects, self.probes, strict=True)
        effects = {own.column.name: [own.levels, values, probe] for own, values, probe in columns}
        return self.details() | {"effects": effects, "mean_effect": self.mean}

    @staticmethod
    def restored(record: Mapping[str, Any], spec: Specification) -> Absorbed:
        levels, effects, probes = zip(*record["effects"].values(), strict=True)
        numberings = list(map(Numbering, map(spec.key_field, record["effects"]), levels))
        own = record["mean_effect"], record["within_r2"]
        return Absorbed(numberings, record["absorbed_df"], probes, effects, *own)


class Absorber:
    """Gives least squares its rows within the effects, and keeps what it took out."""

    def __init__(self, frame: ModelFrame) -> None:
        self.count = frame.survey.tally.used
        self.numberings = sorted(map(frame.numbering, frame.spec.absorbed), key=len, reverse=True)

    def __call__(self, rows: Summariser) -> tuple[Summariser, Summary]:
        self.projection = Projection.of(rows, self.numberings)
        summary = self.projection.within(rows).first_summary(self.count, True)
        if explained := self._explained(summary, rows.design.selected):
            self.projection = replace(self.projection, explained=explained)
            summary = self.projection.within(rows).first_summary(self.count, True)
        return self.projection.within(rows), summary

    def _explained(self, summary: Summary, columns: Array) -> frozenset[int]:
        index = np.append(0, 1 + columns)
        gram = summary.gram[index[:, None], index]
        lengths = np.sqrt(np.append(0.0, self.projection.between[columns]))
        quick = inverse_cholesky(gram.hi)
        if quick is not None and (np.abs(lengths @ np.abs(quick)) < 0.01 / _EXPLAINED).all():
            return frozenset()
        root = careful_inverse_cholesky(gram, np.zeros(len(index)), _EXPLAINED / 2 * lengths)
        return frozenset(columns[root.hi.diagonal()[1:] == 0].tolist())

    def with_effects(self, fit: Fit) -> Fit:
        redundant, probes = self.projection.equations.redundancy()
        df = sum(map(len, self.numberings)) - redundant
        return replace(
            fit, absorbed=Absorbed(self.numberings, df, probes, projection=self.projection)
        )


def _with_values(fit: Fit, projection: Projection, effects: Sequence[Array]) -> Fit:
    assert fit.absorbed is not None
    totals = projection.equations.totals
    mean = sum(np.average(own, weights=total) for own, total in zip(effects, totals, strict=True))
    absorbed = replace(fit.absorbed, effects=effects, mean=float(mean), projection=projection)
    if not projection.equations.converged:
        fit = fit.with_note("The absorbed effects stopped short of convergence.")
    return replace(fit, absorbed=absorbed)


def with_statistics(fit: Fit) -> Fit:
    """Those of the fit that has a dummy for each level; and for least squares, the effects."""
    assert fit.absorbed is not None
    projection = fit.absorbed.projection
    assert projection is not None
    within, rss, extra = fit.stats, fit.stats.rss, fit.absorbed.df - 1
    total = total_squares(fit) + projection.between[-1]
    spent = within.n - within.df_resid + extra
    columns = least_squares_columns(within.n, spent, True, rss, total - rss, fit.summary.log_weight)
    stats = fit_stats(columns)
    f = ratio(within.f * stats.df_resid, within.df_resid) if stats.df_resid > 0 else np.nan
    f_p = float(f_upper(f, within.rank - 1, stats.df_resid))
    stats = replace(stats, rank=within.rank + extra, f=f, f_p=f_p)
    if fit.likelihood:
        return replace(fit, stats=stats)
    absorbed = replace(fit.absorbed, within_r2=within.r2)
    fit = replace(fit, stats=stats, df=stats.df_resid, absorbed=absorbed)
    return _with_values(fit, projection, projection.of_fit(fit.solution.coef.hi[1:, 0]))


class _Movement(NamedTuple):
    """What a step does to the linear predictors. Zero counts that go down are `falling`."""

    largest_rise: float
    largest_change: float  # of the rows that are not falling
    falling: int
    falling_means: float  # their sum

    def merged(self, other: _Movement) -> _Movement:
        return _Movement(
            max(self.largest_rise, other.largest_rise),
            max(self.largest_change, other.largest_change),
            self.falling + other.falling,
            self.falling_means + other.falling_means,
        )


def _movement(raw: Regression, at: Likelihood, move: DoubleDouble, shifts: Absorbed) -> _Movement:
    def of_part(part: ResidualBlock) -> _Movement:
        y, _, eta = at.observed(part)
        change = part.solution.apply(part.rows, move)[:, 0] + shifts.of(part.block)
        falling = (change < -0.01) & (y == 0)
        largest = np.abs(change[~falling]).max(initial=0.0)
        return _Movement(change.max(), largest, int(falling.sum()), np.exp(eta[falling]).sum())

    return raw.reduce(of_part, _Movement.merged)


def reweighted_with_effects(fit: Fit, dataset: Dataset, step: DirectStep) -> tuple[Fit, bool]:
    """Newton's method on the slopes and the effects together, from their least-squares start.

    If the steps come to move nothing but zero counts, downwards, those rows are separated. The
    last step may not show them: the effects' equations lose sight of rows with so little weight.
    """
    absorbed, likelihood = fit.absorbed, fit.likelihood
    assert absorbed is not None and absorbed.projection is not None and likelihood is not None
    projection, solution = absorbed.projection, fit.solution
    rows, numberings = Summariser.of(dataset, fit.design), absorbed.numberings
    effects, converged = projection.of_fit(solution.coef.hi[1:, 0]), False
    separation = likelihood.separation
    for _ in range(MOST_ITERATIONS):
        current = replace(likelihood, absorbed=replace(absorbed, effects=effects))
        raw = Regression(rows.dataset, fit.design, rows.rows_of, solution, fit.tally.used)
        working = raw.derived(current.working_rows)
        projection = replace(Projection.of(working, numberings), explained=projection.explained)
        moved = step(projection.within(working), solution)
        move = moved.coef - solution.coef
        shifts = replace(absorbed, effects=projection.of_fit(move.hi[1:, 0]))

        rise, change, falling, falling_means = _movement(raw, current, move, shifts)
        # The curvature grows as exp(change), so a step that lifts no row by much cannot overshoot.
        length = 1.0 if rise <= 1 else np.log1p(rise) / rise
        solution = replace(moved, coef=solution.coef + move * length)
        effects = [own + length * more for own, more in zip(effects, shifts.effects, strict=True)]
        is_settled = change < 1e-8
        if is_settled and falling and falling >= separation.rows:
            moves = np.abs(move.hi[1:, 0]) * fit.summary.lengths[1:-1]
            unbounded = 1 + np.flatnonzero(moves > 1e-4)
            separation = replace(separation, unbounded=unbounded, rows=falling)
        if is_settled and falling_means < 1e-10 * likelihood.response.mean:
            converged = True
            break
    fit = _with_values(replace(fit, solution=solution), projection, effects)
    # Within the effects the predictors have lost theirs, which the offset gives back.
    slopes = solution.coef.hi[1:, 0]
    given_back = [
        own + slopes @ taken[:-1] for own, taken in zip(effects, projection.effects, strict=True)
    ]
    absorbed = replace(absorbed, effects=given_back)
    likelihood = replace(likelihood, absorbed=absorbed, separation=separation)
    return replace(fit, objective=likelihood), converged
