"""Type II tests: each term after all the others, except those that contain it."""

import numpy as np

from fitline.errors import OptionError
from fitline.formula.bases.basis import Term, term_text
from fitline.formula.bases.polynomial import Polynomial
from fitline.methods.state import Fit
from fitline.stats.distributions import f_upper
from fitline.stats.inference import wald
from fitline.tables.result import Table


def anova_table(fit: Fit) -> Table:
    if not fit.has_errors:
        raise OptionError("A penalised fit has no tests, and so no ANOVA. Refit with penalty=None.")
    terms, rows = fit.design.spec.terms, fit.design.term_rows(fit.solution.kept)
    classic = fit.own_cov_factor is None
    cov_factor = fit.solution.inverse_cholesky if classic else fit.cov_factor
    working = fit.solution.coef.hi[:, 0], cov_factor.hi
    coupled = fit.change.couples_terms()
    shown = (fit.shown(fit.solution.coef)[:, 0], fit.shown(cov_factor)) if coupled else working

    table = []
    for place, own in rows.items():
        above = [other for other in rows if set(terms[place]) < set(terms[other])]
        # A polynomial is tested in its stable basis, which spans the same hypothesis.
        as_shown = coupled and not any(_has_poly(terms[t]) for t in (place, *above))
        estimates, root = shown if as_shown else working
        index = np.concatenate([*(rows[other] for other in above), own])
        statistic = np.nan
        if fit.can_test(index, shown=as_shown):
            statistic = wald(estimates[index], root[index], len(index) - len(own))
        with np.errstate(divide="ignore", invalid="ignore"):
            f = np.float64(statistic) / len(own) / (fit.stats.sigma**2 if classic else 1.0)
        p = f_upper(f, len(own), fit.df)
        table.append((term_text(terms[place]), statistic if classic else np.nan, len(own), f, p))
    return Table.of_rows(("term", "sum_sq", "df", "f", "p"), table)


def _has_poly(term: Term) -> bool:
    return any(isinstance(factor, Polynomial) and factor.is_poly for factor in term)
