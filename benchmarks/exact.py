"""Least squares in 400-digit decimal arithmetic, and random formulas to hold against it.

Columns are rebuilt from the names in a coefficient table, so that nothing of fitline's own design
is used. Number columns must be called x0, x1, ...; categories g0, g1, ..., with levels such as _a.
"""

import re
from decimal import Decimal, localcontext
from functools import reduce
from operator import mul
from typing import Any, NamedTuple

import numpy as np

_DIGITS = 400
_FACTOR = re.compile(
    r"(?P<category>g\d+)(?P<level>_\w+)"
    r"|poly\((?P<raw>x\d+), \d+, raw = TRUE\)(?P<degree>\d+)"
    r"|(?:I\()?(?P<number>x\d+)(?:\^(?P<power>\d+))?\)?"
)


def decimals(values: Any) -> np.ndarray:
    return np.array([Decimal(value) for value in np.asarray(values, float).tolist()], object)


def _factor(name: str, table: Any) -> np.ndarray:
    if name == "(Intercept)":
        return decimals(np.ones(len(table)))
    match = _FACTOR.fullmatch(name)
    assert match, name
    if match["category"]:
        return decimals(table[match["category"]] == match["level"])
    x = decimals(table[match["raw"] or match["number"]])
    return x ** int(match["degree"] or match["power"] or 1)


def _inverse(matrix: np.ndarray) -> np.ndarray:
    """By the sweep operator."""
    table = matrix.copy()
    for j in range(len(table)):
        pivot, row = table[j, j], table[j].copy()
        table -= np.outer(row, row / pivot)
        table[j] = table[:, j] = row / pivot
        table[j, j] = -1 / pivot
    return -table


class Exact(NamedTuple):
    estimate: np.ndarray
    se: np.ndarray
    rss: float


def exact_fit(
    terms: Any, table: Any, weights: Any = None, se: str = "classic", cluster: Any = None
) -> Exact:
    """The fit of the column y on the named terms. `weights` and `cluster` name columns."""
    with localcontext(prec=_DIGITS):
        x = np.array([reduce(mul, (_factor(f, table) for f in t.split(":"))) for t in terms])
        y, (k, n) = decimals(table["y"]), x.shape
        w = decimals(np.ones(n) if weights is None else table[weights])
        inverse = _inverse((x * w) @ x.T)
        coef = inverse @ ((x * w) @ y)
        residuals = y - coef @ x
        rss = (w * residuals) @ residuals
        if se == "classic" and cluster is None:
            variances = inverse.diagonal() * rss / max(n - k, 1)
        else:
            influence = inverse @ (x * w)
            scores, scale = influence * residuals, Decimal(1)
            if cluster is not None:
                groups = np.asarray(table[cluster])
                scores = np.array([scores[:, groups == g].sum(axis=1) for g in set(groups)]).T
                scale = Decimal(len(scores.T) * (n - 1)) / ((len(scores.T) - 1) * (n - k))
            elif se == "HC1":
                scale = Decimal(n) / (n - k)
            elif se in ("HC2", "HC3"):  # a row of leverage 1 is left out
                slack = 1 - (influence * x).sum(axis=0)
                scale = np.array([s > 1e-10 and s ** (1 - int(se[-1])) for s in slack], object)
            variances = (scores * scores * scale).sum(axis=1)
        return Exact(coef.astype(float), np.sqrt(np.abs(variances.astype(float))), float(rss))


def worst_error(coefficients: Any, table: Any, **options: Any) -> float:
    """The error that the promise of ten digits speaks of, over the terms that have an answer."""
    rows = coefficients.take(np.isfinite(coefficients["estimate"]))
    exact = exact_fit(rows["term"], table, **options)
    size = np.maximum(np.abs(exact.estimate), exact.se) + 1e-300
    if np.isnan(rows["se"]).any():  # a robust error of zero sets no scale
        classic = exact_fit(rows["term"], table, options.get("weights"))
        size = np.maximum(size, 1e-14 * classic.se)
    of_estimates = np.abs(rows["estimate"] - exact.estimate) / size
    of_errors = np.abs(rows["se"] - exact.se) / (exact.se + 1e-300)
    return float(max(of_estimates.max(), of_errors[np.isfinite(rows["p"])].max(initial=0.0)))


def rss_error(model: Any, table: Any, weights: Any = None) -> float:
    """How far the reported RSS is from that of the predictions, beyond their own rounding."""
    y, fitted = table["y"].to_numpy(float), model.predict(table)["fit"]
    w = np.ones(len(y)) if weights is None else table[weights].to_numpy(float)
    rss = w @ (y - fitted) ** 2
    rounding = 2 * (w @ np.abs((y - fitted) * np.spacing(fitted))) + w @ np.spacing(fitted) ** 2
    return float(max(abs(model.stats.rss - rss) - rounding, 0.0) / (rss + 1e-300))


def random_formula(random: np.random.Generator, numbers: list[str], categories: list[str]) -> str:
    """Main effects and interactions of columns, their powers and their polynomials."""

    def numeric(name: str) -> str:
        degree = random.integers(2, 6)
        forms = [name, name, f"poly({name})", f"poly({name})", f"poly({name}, {degree}, raw=True)"]
        return str(random.choice([*forms, f"({name} + I({name}^2))"]))

    chosen = random.permutation(numbers)[: random.integers(1, 4)]
    factors = [*map(numeric, chosen), *random.permutation(categories)[: random.integers(0, 3)]]
    first, *others = random.permutation(factors)
    signs = random.permutation([random.choice(["*", "*", "*", ":", "+"]), *"+++++"][: len(others)])
    right = first + "".join(f" {sign} {other}" for sign, other in zip(signs, others, strict=True))
    return f"y ~ {'0 + ' if random.random() < 0.1 else ''}{right}"
