"""Do some terms move together? The generalised variance inflation factor of Fox and Monette."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fitline.checks.finding import DoesNotApply, Finding, verdict
from fitline.checks.subject import Subject
from fitline.core.arrays import Array, row_norms, triangle_of
from fitline.formula.bases.basis import Term, term_text
from fitline.formula.bases.levels import Category

_INFLATION_THAT_MATTERS = 10.0  # of the variance, for each column of the term
_MOST_NAMES = 6


def check(subject: Subject) -> Finding:
    regression = subject.regression
    design, solution = regression.design, regression.solution
    terms, rows = design.spec.terms, design.term_rows(solution.kept)
    aliased = np.setdiff1d(design.reported, solution.kept)
    if subject.fit is not None:  # a separated column is not kept either
        aliased = design.reported[subject.fit.aliased]
    if len(rows) < 2 and not len(aliased):
        raise DoesNotApply("It takes two terms to move together.")
    root, names = solution.inverse_cholesky.hi, list(map(term_text, terms))
    coupled = subject.change.couples_terms()
    shown = subject.change.exactly(solution.inverse_cholesky).hi if coupled else root
    gvif = _gvif(shown, rows) if len(rows) > 1 else dict.fromkeys(rows, 1.0)
    statistics: dict[str, Any] = {
        "gvif": {names[t]: value for t, value in gvif.items()},
        "gvif_adjusted": {names[t]: value ** (0.5 / len(rows[t])) for t, value in gvif.items()},
        "aliased": [design.name(row) for row in aliased],
    }
    # x and x^2 move together only until x is centred, which changes no prediction and no test of
    # the highest term. So the verdict is on centred columns, and on terms with no shared variable.
    inflated, message = _inflation(root, _families(terms, rows), names)
    if len(aliased):
        listing = ", ".join(statistics["aliased"][:_MOST_NAMES])
        listing += " and more" if len(aliased) > _MOST_NAMES else ""
        others = (
            "The absorbed effects and other columns" if design.spec.absorbed else "Other columns"
        )
        exact = f"{others} add up exactly to {listing}, which cannot be estimated."
        message = f"{exact} {message}" if inflated else exact
    present = bool(inflated or len(aliased))
    message += subject.handled.get("collinearity", "") if present else ""
    blamed = [names[t] for t in design.term_rows(aliased) if t not in rows] + inflated
    status = verdict(present, "collinearity" in subject.handled)
    return Finding("collinearity", status, message, statistics, terms=blamed)


def _inflation(
    root: Array, families: Mapping[int, Array], names: list[str]
) -> tuple[list[str], str]:
    """The terms whose variance is inflated, the worst first, and a sentence about the worst."""
    inflation = {t: value ** (1 / len(families[t])) for t, value in _gvif(root, families).items()}
    if not inflation:
        return [], ""
    ranked = sorted(inflation, key=lambda t: -inflation[t])
    worst, inflated = ranked[0], [t for t in ranked if inflation[t] > _INFLATION_THAT_MATTERS]
    size = (
        f"the standard error of {names[worst]} is {inflation[worst] ** 0.5:,.1f} times what it "
        f"would be alone (VIF {inflation[worst]:.3g})"
    )
    if not inflated:
        return [], f"The terms can be told apart. At worst, {size}."
    group = [names[t] for t in dict.fromkeys((worst, *_partners(root, families, worst), *inflated))]
    return [names[t] for t in inflated], (
        f"{', '.join(group[:_MOST_NAMES])} move together: {size}. Their separate effects are "
        "poorly known; predictions do not suffer."
    )


def _families(terms: list[Term], rows: Mapping[int, Array]) -> dict[int, Array]:
    """The rows of each main effect with all its powers; with no main effect, of each term."""
    families: dict[object, list[int]] = {}
    for place in rows:
        if len(terms[place]) == 1:
            factor = terms[place][0]
            variable = factor.column if isinstance(factor, Category) else factor.argument_texts
            families.setdefault(variable, []).append(place)
    groups = list(families.values()) or [[place] for place in rows]
    return {group[0]: np.concatenate([rows[place] for place in group]) for group in groups}


def _correlation_root(root: Array, groups: Mapping[int, Array]) -> tuple[Array, dict[int, slice]]:
    """A square root of the correlation matrix of the groups' columns, and each group's place in it.

    Leading columns of a triangular root are those of the model without the later ones, so the
    columns after the last group (the interactions) are left out.
    """
    index = np.concatenate(list(groups.values()))
    used = np.flatnonzero(root[index].any(axis=0))
    last = max(int(np.flatnonzero(root[row])[0]) for row in index)
    block = root[np.ix_(index, used[used <= last] if (used <= last).sum() == len(index) else used)]
    block = block / row_norms(block)[:, None]
    block = block if block.shape[0] == block.shape[1] else triangle_of(block.T).T
    ends = np.cumsum([len(rows) for rows in groups.values()])
    return block, {t: slice(end - len(groups[t]), end) for t, end in zip(groups, ends, strict=True)}


def _gvif(root: Array, groups: Mapping[int, Array]) -> dict[int, float]:
    """det(V) det(C) over each group's columns, where V is the covariance and C its inverse."""
    if not groups:
        return {}
    block, places = _correlation_root(root, groups)
    try:
        inverse: Array = np.linalg.inv(block)
    except np.linalg.LinAlgError:  # rows that differ only beyond float64: the inflation is vast
        inverse = np.linalg.inv(block + 1e-15 * np.eye(len(block)))

    def log_volume(columns: Array) -> float:
        return float(2 * np.log(np.abs(triangle_of(columns).diagonal()) + 1e-300).sum())

    return {
        t: float(np.exp(min(log_volume(block[own].T) + log_volume(inverse[:, own]), 700)))
        for t, own in places.items()
    }


def _partners(root: Array, groups: Mapping[int, Array], worst: int) -> list[int]:
    """The groups whose estimates trade off most against those of the worst."""
    block, places = _correlation_root(root, groups)
    links = {
        t: float(np.abs(block[own] @ block[places[worst]].T).max())
        for t, own in places.items()
        if t != worst
    }
    ranked = sorted(links, key=lambda t: -links[t])
    return [t for t in ranked if links[t] > 0.7 * links[ranked[0]]]
