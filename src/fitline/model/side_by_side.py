"""Gather the estimates and statistics of several models into one table."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from fitline.errors import OptionError
from fitline.formula.expressions import text_of
from fitline.methods.covariances import Sandwich
from fitline.methods.state import Fit
from fitline.model.describing import testable_errors
from fitline.model.linear import Model
from fitline.render.model_table import ModelTable, Row
from fitline.render.text import rounded_text


def table(*models: Model, names: Sequence[str] | None = None) -> ModelTable:
    """Models side by side: estimates over their standard errors, and then how each was fitted.

    It prints, shows in a notebook, and has `to_markdown()`, `to_html()` and `to_latex()`.
    `names` head the columns, in the place of (1), (2) and so on.

    >>> data = {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]}
    >>> both = table(fitline.fit("y ~ 1", data), fitline.fit("y ~ x", data))
    >>> both.to_markdown().splitlines()[4:6]
    ['| x |  | 0.600 |', '|  |  | (0.283) |']
    """
    if not models or not all(isinstance(model, Model) for model in models):
        raise OptionError("table takes one model or more from fitline.fit: table(a, b, c).")
    if names is None:
        names = [f"({number})" for number in range(1, len(models) + 1)]
    if isinstance(names, str) or len(names) != len(models):
        raise OptionError(f"names must be a list with one name for each model, {len(models)} here.")
    header = [["", *map(str, names)], ["", *(text_of(model._spec.response) for model in models)]]
    facts = [
        *_rows([_structure(model) for model in models]),
        *_rows([_methods(model._fit) for model in models]),
        *_rows([_statistics(model._fit) for model in models]),
    ]
    notes = ["Standard errors are in parentheses."]
    if any(model._fit.likelihood for model in models):
        notes.append("Estimates are on the scale of the link.")
    for name, model in zip(names, models, strict=True):
        notes += [f"Model {name}: {note}" for note in (*model._fit.objective.lead(), *model.notes)]
    return ModelTable(header, list(_estimate_rows(models)), facts, notes)


def _rows(columns: Sequence[dict[str, str]]) -> Iterator[Row]:
    """A row for each name that any model has a cell for."""
    for name in dict.fromkeys(name for column in columns for name in column):
        cells = [column.get(name, "") for column in columns]
        if any(cells):
            yield [name, *cells]


def _estimate_rows(models: Sequence[Model]) -> Iterator[Row]:
    columns = [_estimate_cells(model) for model in models]
    for key in dict.fromkeys(key for column in columns for key in column):
        estimates, errors = zip(*(column.get(key, ("", "")) for column in columns), strict=True)
        yield [key[0], *estimates]
        if any(errors):
            yield ["", *errors]


def _estimate_cells(model: Model) -> dict[tuple[str, int], tuple[str, str]]:
    """By term and occurrence, since the level b of g has the same name as a column gb."""
    cells, seen = {}, Counter[str]()
    for row, se in zip(model.coefficients, testable_errors(model._fit), strict=True):
        term, error = row["term"], f"({rounded_text(se)})" if np.isfinite(se) else ""
        cells[term, seen[term]] = rounded_text(row["estimate"], se), error
        seen[term] += 1
    return cells


def _structure(model: Model) -> dict[str, str]:
    """The terms that have no coefficient to show."""
    cells = {f"Smooth {row['term']}": f"edf {rounded_text(row['edf'])}" for row in model.smooths}
    cells |= {f"Absorbed {key.name}": "yes" for key in model._spec.absorbed}
    return cells | dict.fromkeys(model._spec.offsets, "yes")


def _methods(fit: Fit) -> dict[str, str]:
    options = fit.options
    errors = "classic" if fit.has_errors else "none"
    if clusters := fit.design.spec.clusters:
        errors = "clustered by " + " and ".join(column.name for column in clusters)
    elif isinstance(fit.covariance, Sandwich):
        errors = fit.covariance.words(fit).replace(" standard errors", "")
    elif fit.ar1:
        errors = "AR(1)"
    return {
        "Family": f"{options.family}, {fit.likelihood.family.link}" if fit.likelihood else "",
        "Loss": "" if fit.objective.robust_scale() is None else "Huber",
        "Penalty": options.penalty or "",
        "Weights": options.weights or "",
        "Standard errors": errors,
    }


def _statistics(fit: Fit) -> dict[str, str]:
    stats = fit.stats
    figures = {
        "R²": (np.nan if fit.likelihood else stats.r2, ".3f"),
        "Adjusted R²": (np.nan if fit.likelihood else stats.adj_r2, ".3f"),
        "Within R²": (fit.absorbed.within_r2 if fit.absorbed else np.nan, ".3f"),
        "Deviance": (stats.deviance if fit.likelihood else np.nan, ",.1f"),
        "AIC": (stats.aic, ",.1f"),
        "BIC": (stats.bic, ",.1f"),
    }
    return {"Rows": f"{fit.tally.used:,}"} | {
        name: format(value, form) if np.isfinite(value) else ""
        for name, (value, form) in figures.items()
    }
