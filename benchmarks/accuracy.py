"""Correct digits on NIST's regressions: `python -m benchmarks.accuracy FOLDER_OF_THE_SETS`."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

import fitline


def digits(got: object, certified: list[str]) -> str:
    right = np.array(certified, float)
    error = np.abs(np.asarray(got) - right) / np.where(right == 0, 1, np.abs(right))
    return f"{max(0.0, -np.log10(max(error.max(), 1e-15))):.1f}"


folder = Path(sys.argv[1])
print("| Set | Ceiling | Coefficients | Standard errors | Coefficients, 1M rows | scikit-learn |")
print("|---|--:|--:|--:|--:|--:|")
for name, case in json.loads((folder / "certified.json").read_text()).items():
    table = pd.read_csv(folder / f"{name}.csv", dtype=str).map(float)
    degree, intercept = case["degree"], case["intercept"]
    formula = f"y ~ {int(intercept)} + poly(x, {degree}, raw=True)" if degree else "y ~ ."
    ours = fitline.fit(formula, table).coefficients
    long = fitline.fit(
        formula, table.loc[table.index.repeat(-(-1_000_000 // len(table)))]
    ).coefficients
    X = table[case["features"]].to_numpy()
    peer = LinearRegression(fit_intercept=intercept).fit(
        X ** np.arange(1, degree + 1) if degree else X, table.y
    )
    scored = (
        (ours["estimate"], "coef"),
        (ours["se"], "se"),
        (long["estimate"], "coef"),
        ([peer.intercept_] * intercept + list(peer.coef_), "coef"),
    )
    print(
        f"| {name} | {case['ceiling_coef']:.1f} | "
        f"{' | '.join(digits(got, case[key]) for got, key in scored)} |"
    )
