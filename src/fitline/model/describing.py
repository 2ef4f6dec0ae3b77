"""Put a fit into words and tables, for `render` to lay out."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from fitline.core.arrays import Array
from fitline.core.solvers.degree import CRITERIA
from fitline.errors import counted, listed, quoted
from fitline.formula.bases.basis import term_text
from fitline.formula.bases.polynomial import Polynomial
from fitline.formula.expressions import text_of
from fitline.formula.survey import Tally
from fitline.methods.state import Fit
from fitline.render.description import Description, Fact
from fitline.stats.fit_stats import FamilyStats
from fitline.tables.display import number_text, p_text
from fitline.tables.result import Table

if TYPE_CHECKING:
    from fitline.methods.families.likelihood import Likelihood

_EQUATION_TERMS = 12


def testable_errors(fit: Fit) -> Array:
    """Of the listed coefficients, with NaN for one that rests on a single row or cluster."""
    return np.where(fit.blind_coefficients, np.nan, fit.standard_errors)[fit.listed]


def printed_columns(fit: Fit, coefficients: Table) -> Table:
    """Those that say something. A ratio's interval takes the place of its estimate's."""
    columns = coefficients.to_dict()
    left_out = {"ci_low", "ci_high"} if "ratio_low" in columns else set()
    if not fit.has_errors:
        left_out = {"se", "t", "p", "ci_low", "ci_high", "ratio_low", "ratio_high"}
    renamed = {"t": "z"} if fit.df == np.inf else {}
    return Table(
        {renamed.get(name, name): own for name, own in columns.items() if name not in left_out}
    )


def describe(fit: Fit, coefficients: Table, smooths: Table) -> Description:
    coefficients = Table(coefficients.to_dict() | {"se": testable_errors(fit)})
    tables = {"Coefficients": printed_columns(fit, coefficients), "Smooths": smooths}
    return Description(
        title=fit.design.spec.formula,
        method=_method(fit),
        equation=equation(fit),
        lead=[*fit.objective.lead(), *_degree_lines(fit)],
        tables={title: table for title, table in tables.items() if len(table)},
        facts=_facts(fit) if fit.likelihood is None else _family_facts(fit, fit.likelihood),
        notes=[rows_line(fit.tally), *notes_of(fit)],
    )


def equation(fit: Fit, limit: float = _EQUATION_TERMS) -> str:
    design, present = fit.design, np.flatnonzero(np.nan_to_num(fit.estimates) * fit.listed)
    # Terms that cancel each other need more digits, or the printed equation would be another curve.
    largest = [_largest_power(fit, row) for row in design.reported[present]]
    sizes = np.abs(fit.estimates[present]) * largest
    left, likelihood = text_of(design.spec.response), fit.likelihood
    low, high = (0.0, likelihood.link_unit) if likelihood else design.ranges[left]
    digits = int(np.clip(np.log10(sizes.max(initial=0.0) / (high - low or 1.0) + 1) + 5, 6, 17))
    text = ""
    for place in present[: int(min(limit, len(present)))]:
        value, row = fit.estimates[place], design.reported[place]
        text += (" - " if value < 0 else " + ") + number_text(abs(value), digits)
        text += f"*{design.name(row, as_powers=True)}" if row else ""
    text = "-" + text[3:] if text.startswith(" - ") else text.removeprefix(" + ") or "0"
    more = f" + ({len(present) - limit:,.0f} more)" if len(present) > limit else ""
    smooths = (term_text(design.terms[place]) for place in design.smooth_terms)
    effects = (f"effect[{key.name}]" for key in design.spec.absorbed)
    more += "".join(f" + {part}" for part in (*smooths, *design.spec.offsets, *effects))
    if fit.unbounded.any():
        more += " + (terms with no finite estimate)"
    if likelihood:
        left = f"{likelihood.family.link}({likelihood.mean_name})"
    return f"{left} = {text}{more}"


def _largest_power(fit: Fit, row: int) -> float:
    """The largest value of a column, roughly."""
    if row == 0:
        return 1.0
    column, size = fit.design.columns[row - 1], 0.0
    for factor, part in fit.design.factors_of(column):
        if isinstance(factor, Polynomial) and not factor.orthonormal:
            assert not isinstance(part, str)
            tops = (max(map(abs, fit.design.ranges[text])) for text in factor.argument_texts)
            size += sum(power * np.log10(top or 1.0) for top, power in zip(tops, part, strict=True))
    return float(10 ** min(size, 250))


def _method(fit: Fit) -> str:
    words = [method.words(fit) for method in fit.methods]
    if fit.options.weights:
        words.append(f"weighted by {fit.options.weights}")
    if fit.options.order:
        within = f" within {fit.options.panel}" if fit.options.panel else ""
        words.append(f"in order of {fit.options.order}{within}")
    line = ", ".join(filter(None, words))
    return line[0].upper() + line[1:]


def _degree_lines(fit: Fit) -> Iterator[str]:
    criterion = CRITERIA[fit.options.criterion]
    for text, search in fit.searches.items():
        highest = search.degrees[-1]
        line = f"{text}: degree {search.chosen}, chosen by {criterion} from 1 to {highest}"
        if search.cut_short:
            line += "; the data do not pin down a higher degree across the whole range"
        elif search.chosen == fit.options.max_degree:
            line += ", the highest allowed"
        yield line


def _slopes(fit: Fit) -> int:
    return fit.stats.rank - (fit.absorbed.df if fit.absorbed else fit.design.spec.intercept)


def _facts(fit: Fit) -> dict[str, Fact]:
    stats = fit.stats
    facts = {
        "R2": stats.r2,
        "adjusted R2": stats.adj_r2,
        "within R2": fit.absorbed.within_r2 if fit.absorbed else np.nan,
        "sigma": stats.sigma,
        "AIC": stats.aic,
        "BIC": stats.bic,
    }
    shown = {name: Fact(value) for name, value in facts.items() if np.isfinite(value)}
    if np.isfinite(stats.f):
        df = f"{_slopes(fit):,} and {fit.df:,.0f} df"
        shown["F"] = Fact(stats.f, f" on {df}, {p_text(stats.f_p)}", 5)
    return shown


def _family_facts(fit: Fit, likelihood: "Likelihood") -> dict[str, Fact]:
    stats, details = fit.stats, likelihood.details()
    assert isinstance(stats, FamilyStats)
    shown = {
        "deviance": Fact(stats.deviance, f" on {round(stats.df_resid):,} df"),
        "null deviance": Fact(stats.null_deviance),
    }
    facts = {"theta": details.get("theta", np.nan), "AIC": stats.aic, "BIC": stats.bic}
    if not likelihood.family.discrete:
        facts = {"dispersion": likelihood.dispersion} | facts
    shown |= {name: Fact(value) for name, value in facts.items() if np.isfinite(value)}
    if np.isfinite(stats.f):
        test = "likelihood ratio" if fit.own_cov_factor is None else "Wald"
        slopes = _slopes(fit)
        shown[test] = Fact(stats.f * slopes, f" on {slopes:,} df, {p_text(stats.f_p)}", 5)
    return shown


def rows_line(tally: Tally) -> str:
    if not tally.dropped:
        return f"Used all {counted(tally.total, 'row')}."
    if tally.perfect == tally.dropped:
        return f"Used {tally.used:,} rows. Dropped {tally.reasons()}."
    if not tally.examples:
        return (
            f"Used {tally.used:,} rows. Dropped {tally.dropped:,} that had a missing value or no "
            f"weight{', or a level that fits perfectly' if tally.perfect else ''}."
        )
    where = ", ".join(tally.examples)
    origin = " of " + tally.examples[0].partition(" of ")[2]
    if all(example.endswith(origin) for example in tally.examples):
        where = where.replace(origin + ",", ",")
    where += ", ..." if tally.dropped > len(tally.examples) else "."
    return (
        f"Used {tally.used:,} rows. Dropped {tally.dropped:,} of {tally.total:,} rows: "
        f"{tally.reasons()}. See {where}"
    )


def notes_of(fit: Fit) -> list[str]:
    design, notes = fit.design, []
    if fit.aliased.any():
        names = listed(design.name(row) for row in design.reported[fit.aliased])
        cause = "The columns before it add up to such a column."
        if fit.absorbed:
            cause = (
                "The absorbed effects explain such a column, alone or with those before it, as "
                "they do a trait that never changes within a level."
            )
        notes.append(f"Aliased, so not estimated: {names}. {cause}")
    for name, levels in design.levels.items():
        if len(levels) == 1:
            notes.append(
                f"{quoted(name)} has one level, {quoted(levels[0])}, so there is nothing to "
                "compare it with."
            )
    if fit.stats.df_resid <= 0 and fit.has_errors and not fit.df > 0:
        notes.append(
            "There are as many coefficients as rows, so the fit is exact and has no standard "
            "errors."
        )
    elif fit.is_perfect:
        notes.append(
            "The fit is perfect: the residuals are rounding errors, and tests on them mean nothing."
        )
    notes += _missing_errors(fit)
    if not design.spec.intercept and np.isfinite(fit.stats.r2):
        notes.append("With no intercept, R2 and F are measured from zero and not from the mean.")
    return [*notes, *fit.reading_notes, *fit.tally.notes(), *fit.notes]


def _missing_errors(fit: Fit) -> Iterator[str]:
    cluster = " or ".join(quoted(column.name) for column in fit.design.spec.clusters)
    if cluster:
        blind = (
            f"a single cluster of {cluster}, in which the fit makes the residuals add up "
            "to zero. One cluster cannot show how clusters vary"
        )
    else:
        blind = "a row that the fit passes through, such as the only row of a level"
    flat = "residuals that " + ("add up to zero in every cluster" if cluster else "are all zero")
    if fit.objective.robust_scale() is not None:
        blind += ", or on rows that are all far from the fit"
    others = fit.flat_coefficients & ~fit.blind_coefficients
    for which, reason in ((fit.blind_coefficients, blind), (others, flat)):
        if which.any():
            names = listed(map(fit.design.name, fit.design.reported[which]), 4)
            yield f"No test or interval for {names}: each rests on {reason}."
