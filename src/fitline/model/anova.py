"""Type II tests: each term after all the others, except those that contain it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from fitline.errors import OptionError
from fitline.formula.bases.basis import Term, term_text
from fitline.formula.bases.polynomial import Polynomial
from fitline.formula.basis_change import with_centring
from fitline.formula.design import Design
from fitline.methods.fitting import fit_design
from fitline.methods.smoothing import smooth_tests
from fitline.methods.state import Fit
from fitline.passes.model_frame import ModelFrame
from fitline.stats.distributions import f_upper
from fitline.stats.fit_stats import FamilyStats, ratio
from fitline.stats.inference import wald
from fitline.tables.result import Table

_FAMILY_COLUMNS = ("term", "chi2", "df", "p")


def anova_table(fit: Fit, frame: Callable[[], ModelFrame]) -> Table:
    """Only likelihood-ratio tests ask for the `frame`."""
    if not fit.has_errors:
        raise OptionError("A penalised fit has no tests, and so no ANOVA. Refit with penalty=None.")
    is_plain = fit.own_cov_factor is None and not fit.smoothing
    if fit.likelihood and not fit.likelihood.firth and is_plain:
        return _likelihood_ratios(fit, frame())

    terms, rows = fit.design.spec.terms, fit.design.term_rows(fit.solution.kept)
    classic = fit.own_cov_factor is None and fit.likelihood is None
    variance = fit.stats.sigma**2 if classic else 1.0  # a classic statistic is a sum of squares
    cov_factor = fit.solution.inverse_cholesky if classic else fit.cov_factor
    working = fit.solution.coef.hi[:, 0], cov_factor.hi
    coupled = fit.change.couples_terms()
    shown = (fit.shown(fit.solution.coef)[:, 0], fit.shown(cov_factor)) if coupled else working

    table: list[tuple[Any, ...]] = []
    open_ended = fit.design.term_rows(fit.design.reported[fit.unbounded])
    smooths = dict(zip(fit.design.smooth_terms, smooth_tests(fit), strict=True))
    for place, own in rows.items():
        above = [other for other in rows if set(terms[place]) < set(terms[other])]
        # A polynomial is tested in its stable basis, which spans the same hypothesis.
        as_shown = coupled and not any(_has_poly(terms[t]) for t in (place, *above))
        estimates, root = shown if as_shown else working
        index = np.concatenate([*(rows[other] for other in above), own])
        statistic = np.nan
        if not open_ended.keys() & {place, *above} and fit.can_test(index, shown=as_shown):
            statistic = wald(estimates[index], root[index], len(index) - len(own))
        df = len(own)
        if place in smooths:
            _, _, statistic, df, _ = smooths[place]
            statistic *= variance
        with np.errstate(divide="ignore", invalid="ignore"):
            f = np.float64(statistic) / df / variance
        p = f_upper(f, df, fit.df)
        if fit.likelihood:
            table.append((term_text(terms[place]), statistic, df, p))
        else:
            table.append((term_text(terms[place]), statistic if classic else np.nan, df, f, p))
    if fit.likelihood:
        for place, own in open_ended.items():
            if place not in rows:
                table.append((term_text(terms[place]), np.nan, len(own), np.nan))
        return Table.of_rows(_FAMILY_COLUMNS, table)
    rss = fit.stats.rss if classic else np.nan
    table.append(("Residuals", rss, fit.stats.df_resid, np.nan, np.nan))
    return Table.of_rows(("term", "sum_sq", "df", "f", "p"), table)


def _likelihood_ratios(fit: Fit, frame: ModelFrame) -> Table:
    """Each term's fall in deviance, over the dispersion. Theta and the degrees stay as they are."""
    design, likelihood = fit.design, fit.likelihood
    assert likelihood is not None and isinstance(fit.stats, FamilyStats)
    held, terms, null = likelihood.for_submodels(), design.spec.terms, fit.stats.null_deviance

    @cache
    def without(dropped: frozenset[Term]) -> tuple[float, int]:
        kept = [term for term in terms if term not in dropped]
        if not dropped or not (kept or fit.absorbed):
            return (fit.stats.deviance, fit.stats.rank) if kept else (null, design.spec.intercept)
        spec = replace(design.spec, built=design.spec.parts._replace(terms=kept))
        bases = [basis for basis in design.bases if basis in spec.factors]
        smaller = with_centring(Design(spec, bases, design.ranges))
        stats = fit_design(frame, smaller, fit.options, held).stats
        return stats.deviance, stats.rank

    table = []
    for term in terms:
        above = frozenset(other for other in terms if set(term) < set(other))
        (deviance, rank), (lower, higher_rank) = without(above | {term}), without(above)
        if df := higher_rank - rank:
            chi2 = ratio(max(deviance - lower, 0.0), likelihood.dispersion)
            table.append((term_text(term), chi2, df, float(f_upper(chi2 / df, df, fit.df))))
    return Table.of_rows(_FAMILY_COLUMNS, table)


def _has_poly(term: Term) -> bool:
    return any(isinstance(factor, Polynomial) and factor.is_poly for factor in term)
