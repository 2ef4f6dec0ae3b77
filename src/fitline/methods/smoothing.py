"""Smooths: each step of a fit is a ridge regression, whose strengths REML picks from the summary.

For a family that is the performance iteration (Gu, 1992). The covariance is the Bayesian one, whose
bands allow for the bias of smoothing (Nychka, 1988).
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitline.core.arrays import Array
from fitline.core.solvers.least_squares import Goal, solve
from fitline.core.solvers.reml import Reml
from fitline.core.solvers.solution import Solution
from fitline.core.summary.summary import Centring, Summary
from fitline.formula.bases.basis import term_text
from fitline.formula.bases.splines import Smooth
from fitline.formula.design import Design
from fitline.methods.least_squares import total_squares
from fitline.methods.method import Method
from fitline.methods.reweighting import DirectStep
from fitline.methods.state import Fit
from fitline.passes.summaries import Summariser
from fitline.stats.distributions import f_upper
from fitline.stats.fit_stats import fit_stats, least_squares_columns
from fitline.stats.inference import symmetric_root

_MOST_CHOICES = 40  # steps after which the strengths stay, lest they go round in a circle


@dataclass(frozen=True)
class Smoothing(Method):
    """`strengths` go with the rows of a solution.

    By term, `edf` is the trace of the smoother F, and `test_df` that of 2F - FF.
    """

    strengths: Array
    edf: Mapping[str, float]
    test_df: Mapping[str, float]

    def words(self, fit: Fit) -> str:
        return "smoothness by REML"

    def details(self) -> dict[str, Any]:
        return {"edf": dict(self.edf)}

    def record(self) -> dict[str, Any]:
        return self.details() | {"strengths": self.strengths, "test_df": self.test_df}

    @staticmethod
    def restored(record: Mapping[str, Any]) -> Smoothing:
        return Smoothing(record["strengths"], record["edf"], record["test_df"])


def _penalties(design: Design) -> Array:
    """One row for each smooth in each term, with the roughness of each working column."""
    penalties: dict[tuple[int, str], Array] = {}
    for place, column in enumerate(design.columns):
        for factor, label in design.factors_of(column):
            if isinstance(factor, Smooth):
                own = penalties.setdefault(
                    (column.term, factor.text), np.zeros(len(design.columns))
                )
                own[place] = factor.roughness[factor.labels.index(str(label))]
    return np.array(list(penalties.values()))


class SmoothStep(DirectStep):
    def __init__(self, fit: Fit) -> None:
        super().__init__(fit)
        self.penalties, self.rho, self.choices = _penalties(fit.design), np.empty(0), 0
        self.strengths, self.new_factor = np.zeros(len(fit.design.columns)), True
        self.absorbed_df = fit.absorbed.df - 1 if fit.absorbed else 0
        self.has_unit_variance = bool(fit.likelihood and fit.likelihood.has_unit_dispersion)

    def _choose(self, summary: Summary, columns: Array, unit_variance: bool) -> None:
        is_penalised = self.penalties[:, columns].any(axis=0)
        penalised = columns[is_penalised]
        plain = summary.seen_from(summary.centring.without_pilot())
        if not self.intercept:
            plain = plain.seen_from(plain.centring.without_shift())
        root = solve(plain, Goal(self.intercept, columns[~is_penalised])).solution.inverse_cholesky
        index = np.append(1 + penalised, 1 + summary.width)
        along = root.T @ plain.gram[: len(root), index]
        gram = (plain.gram[index[:, None], index] - along.T @ along).hi
        # Where the other columns make a penalised one, rounding may leave it less than nothing.
        gram += np.diag(np.append(1e-11 * plain.lengths[1 + penalised] ** 2, 0.0))
        used = self.penalties[:, penalised].any(axis=1)
        if used.any():
            df = None if unit_variance else summary.count - root.shape[1] - self.absorbed_df
            start = self.rho if self.choices > 2 and len(self.rho) == used.sum() else None
            self.rho = Reml(gram, self.penalties[np.ix_(used, penalised)], df).best(start)
            self.strengths = np.exp(self.rho) @ self.penalties[used]

    def solved(self, summary: Summary, columns: Array, unit_variance: bool = False) -> Solution:
        self.choices += 1
        if self.choices <= _MOST_CHOICES:
            self._choose(summary, columns, unit_variance)
        return solve(summary.with_ridge(self.strengths), Goal(self.intercept, columns)).solution

    def _change(self, working: Summariser, current: Solution) -> tuple[Summary, Solution]:
        """Residuals are the targets less a pilot, so the penalty can be on the whole slopes."""
        summary, slopes = working.gram(current.shift, self.exact), current.coef.hi[1:]
        whole = replace(summary, centring=Centring(summary.centring.shift, slopes))
        solved = self.solved(whole, current.columns, self.has_unit_variance)
        change = solved.coef - np.vstack(([0.0], slopes))
        change[np.setdiff1d(np.arange(len(change)), solved.kept)] = 0.0
        return summary, replace(solved, coef=change)

    def cost(self, coef: Array) -> Array:
        return self.strengths @ coef[1:] ** 2

    def started(self, fit: Fit) -> Fit:
        """The smooths of the first fit, which for least squares are the answer."""
        solution = self.solved(fit.summary, fit.design.selected)
        return replace(fit, solution=replace(solution, rss=fit.summary.rss_of(solution.centring())))

    def finished(self, fit: Fit) -> Fit:
        """With the effective degrees of freedom, and the statistics of least squares."""
        design, solution, strengths = fit.design, fit.solution, np.append(0.0, self.strengths)
        scaled = solution.inverse_cholesky.hi * np.sqrt(strengths)[:, None]
        shrinkage = scaled @ scaled.T  # it has the traces of I - F
        own, tested = 1 - shrinkage.diagonal(), 1 - np.square(shrinkage).sum(axis=1)
        rows = design.term_rows(solution.kept)
        terms = {
            term_text(design.terms[t]): rows.get(t, solution.kept[:0]) for t in design.smooth_terms
        }
        edf, test_df = (
            {text: float(values[places].sum()) for text, places in terms.items()}
            for values in (own, tested)
        )
        fit = replace(fit, smoothing=Smoothing(strengths, edf, test_df))
        if not fit.summary.count:
            return fit
        rss, spent = float(solution.rss[0]), float(own[solution.kept].sum())
        summary, intercept = fit.summary, design.spec.intercept
        columns = least_squares_columns(
            fit.tally.used, spent, intercept, rss, total_squares(fit) - rss, summary.log_weight
        )
        stats = replace(fit_stats(columns), rank=solution.rank, f=np.nan, f_p=np.nan)
        return replace(fit, stats=stats, df=stats.df_resid)


def smooth_tests(fit: Fit) -> list[tuple[str, float, float, int, float]]:
    """Each smooth's edf, and the statistic, df and p-value of the test that it is level.

    It is Wald's test of the curve at the data, in the directions that the penalty leaves free
    (Wood, 2013), with their number rounded.
    """
    if fit.smoothing is None:
        return []
    design, tests = fit.design, []
    kept, open_ended = map(design.term_rows, (fit.solution.kept, design.reported[fit.unbounded]))
    for place in design.smooth_terms:
        text = term_text(design.terms[place])
        rank = max(int(fit.smoothing.test_df[text] + 0.95), 1)
        statistic, rows = np.nan, kept.get(place)
        if rows is not None and place not in open_ended and np.isfinite(fit.cov_factor.hi).all():
            gram = fit.summary.gram.hi
            at_data = symmetric_root(
                gram[np.ix_(rows, rows)] - np.outer(gram[0, rows], gram[0, rows]) / gram[0, 0]
            ).T
            directions, sizes, _ = np.linalg.svd(at_data @ fit.cov_factor.hi[rows])
            along = directions.T @ at_data @ fit.solution.coef.hi[rows, 0]
            if sizes[rank - 1] > 0:
                statistic = float(np.square(along[:rank] / sizes[:rank]).sum())
        p = float(f_upper(statistic / rank, rank, fit.df))
        tests.append((text, fit.smoothing.edf[text], statistic, rank, p))
    return tests
