"""Inference on functions of the coefficients, from their gradients: the delta method."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.core.arrays import Array, row_norms
from fitline.core.summary.double_double import DoubleDouble
from fitline.errors import FormulaError, listed, quoted, suggestion
from fitline.formula.expressions import Call, Chain, Expression, Name, Number, text_of
from fitline.formula.parser import parse_equation
from fitline.methods.state import Fit, is_blind
from fitline.stats.distributions import f_upper
from fitline.stats.inference import coefficient_columns, wald
from fitline.tables.result import Table

_EMPTY = "not estimable: it needs a cell with no rows, or an aliased term"
_SEPARATED = "no finite estimate, because of separation"
_BLIND = "no test: the residuals do not show its variance"


@dataclass(frozen=True)
class Estimates:
    """`factor @ factor.T` is the covariance of the `values`. A note says why one is NaN."""

    values: Array
    factor: Array
    notes: Array

    @staticmethod
    def of(fit: Fit, values: Array, gradients: Array, *, shown: bool = False) -> Estimates:
        """`gradients` are in the solution's coefficients, or if `shown` in the user's."""
        notes = np.full(len(values), "", object)
        notes[~np.isfinite(values)] = "not defined for some of the rows"
        gradients = np.nan_to_num(gradients)

        def along(matrix: DoubleDouble) -> Array:
            return gradients @ (fit.shown(matrix) if shown else matrix.hi)

        for which, reason in ((fit.aliased, _EMPTY), (fit.unbounded, _SEPARATED)):
            rows = fit.design.reported[which]
            unknown = gradients[:, rows].any(axis=1) if shown else _is_unseen(fit, gradients, rows)
            notes[unknown] = reason
        values = np.where(notes == "", values, np.nan)
        if not fit.has_errors:
            return Estimates(values, np.full((len(values), 1), np.nan), notes)
        factor = along(fit.cov_factor)
        if fit.own_cov_factor is not None and not fit.is_perfect:
            unit_errors = row_norms(along(fit.solution.inverse_cholesky))
            blind = fit.is_flat(row_norms(factor), unit_errors) & (unit_errors > 0)
            if fit.blind is not None:
                blind |= is_blind(row_norms(along(DoubleDouble.of(fit.blind))), unit_errors)
            notes[blind & (notes == "")] = _BLIND
        return Estimates(values, np.where((notes == "")[:, None], factor, np.nan), notes)

    def columns(self, df: float) -> dict[str, Any]:
        """estimate, se, t, p, ci_low, ci_high."""
        return coefficient_columns(self.values, np.sqrt(np.square(self.factor).sum(axis=1)), df)


def _is_unseen(fit: Fit, gradients: Array, rows: Array) -> Array:
    """Whether each function changes along a direction that the data do not see."""
    if not len(rows) or not fit.summary.count:
        return np.full(len(gradients), bool(len(rows)))
    directions, lengths = fit.unseen_directions(rows).hi, fit.summary.lengths[:-1]
    lengths = np.where(lengths > 0, lengths, lengths[0])
    sizes = np.outer(row_norms(gradients / lengths), row_norms(directions.T * lengths))
    return (np.abs(gradients @ directions) > 1e-7 * sizes).any(axis=1)


def test_table(fit: Fit, hypotheses: Sequence[str]) -> Table:
    places: dict[str, list[int]] = {}
    for row in fit.design.reported[fit.listed]:
        places.setdefault(fit.design.name(row), []).append(row)
    forms = []
    for text in hypotheses:
        first, *others = (
            _linear(side, places, len(fit.solution.coef)) for side in parse_equation(text)
        )
        forms += [first - other for other in others] or [first]
    matrix = np.array(forms)
    if not matrix[:, :-1].any(axis=1).all():
        raise FormulaError("A hypothesis has to name a coefficient, as in 'x = 0'.")
    coef = np.zeros(len(fit.solution.coef))
    coef[fit.design.reported] = np.nan_to_num(fit.estimates)
    independent = [i for i in range(len(matrix)) if _rank(matrix[: i + 1]) > _rank(matrix[:i])]
    matrix = matrix[independent]
    if _rank(matrix[:, :-1]) < len(matrix):
        raise FormulaError("These hypotheses contradict each other.")
    found = Estimates.of(fit, matrix @ np.append(coef, 1.0), matrix[:, :-1], shown=True)
    count, note = len(matrix), next(filter(None, found.notes), "")
    f = wald(found.values, found.factor) / count if np.isfinite(found.factor).all() else np.nan
    single = {k: v if count == 1 else [np.nan] for k, v in found.columns(fit.df).items()}
    return Table(
        {
            "hypothesis": ["; ".join(hypotheses)],
            **{name: single[name] for name in ("estimate", "se", "ci_low", "ci_high")},
            "f": [f],
            "df": [count],
            "p": [float(f_upper(f, count, fit.df))],
            "note": [note or ("" if np.isfinite(f) else "no test: the errors do not allow one")],
        }
    )


def _rank(matrix: Array) -> int:
    scaled = matrix / np.maximum(np.abs(matrix).max(axis=0, initial=0.0), 1e-300)
    return int(np.linalg.matrix_rank(scaled)) if len(matrix) else 0


def _linear(node: Expression, places: dict[str, list[int]], size: int) -> Array:
    """The multiple of each coefficient, and then the constant."""
    name, form = node.name if isinstance(node, Name) else text_of(node), np.zeros(size + 1)
    name = "(Intercept)" if name == "Intercept" and name not in places else name
    if name in places:
        if len(places[name]) > 1:  # as the level b of g and the column gb
            raise FormulaError(f"Several coefficients are called {quoted(name)}. Rename a column.")
        form[places[name]] = 1.0
        return form
    match node:
        case Number(value):
            form[-1] = value
            return form
        case Call("-", argument):
            return -_linear(argument, places, size)
        case Chain(first, steps):
            form = _linear(first, places, size)
            for sign, operand in steps:
                form = _combined(form, sign, _linear(operand, places, size))
            return form
    raise FormulaError(
        f"There is no coefficient {quoted(name)}.{suggestion(name, places)} They are "
        f"{listed(places, 12)}. Put a name with signs in backticks."
    )


def _combined(a: Array, sign: str, b: Array) -> Array:
    if sign in "+-":
        return a + b if sign == "+" else a - b
    if not b[:-1].any() and (sign == "*" or b[-1]):
        return a * b[-1] if sign == "*" else a / b[-1]
    if sign == "*" and not a[:-1].any():
        return a[-1] * b
    raise FormulaError("A hypothesis has to be linear: only numbers can multiply or divide.")
