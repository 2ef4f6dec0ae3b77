"""NIST's certified regressions, scored in correct digits."""

import json

import numpy as np
import pandas as pd
import pytest

import fitline

SETS = [
    "Norris",
    "Pontius",
    "NoInt1",
    "NoInt2",
    "Filip",
    "Longley",
    *(f"Wampler{i}" for i in range(1, 6)),
]


@pytest.fixture(params=SETS)
def nist(request, reference):
    case = json.loads((reference / "nist" / "certified.json").read_text())[request.param]
    path = reference / "nist" / f"{request.param}.csv"
    return case | {"path": path, "table": pd.read_csv(path, dtype=str).map(float)}


def digits(got, certified):
    certified = np.array(certified, float)
    errors = np.abs(np.asarray(got) - certified) / np.where(certified == 0, 1, np.abs(certified))
    return -np.log10(max(errors.max(), 1e-15))


def formula(case, spelling="poly"):
    if case["degree"] is None:
        return "y ~ ."
    powers = " + ".join(f"x^{k}" for k in range(1, case["degree"] + 1))
    terms = f"poly(x, {case['degree']}, raw=True)" if spelling == "poly" else powers
    return f"y ~ {int(case['intercept'])} + {terms}"


def estimator_coefficients(case, table):
    model = (
        fitline.LinearRegression()
        if case["degree"] is None
        else fitline.PolynomialRegression(case["degree"])
    )
    model.set_params(fit_intercept=case["intercept"]).fit(table[case["features"]], table.y)
    return [model.intercept_] * case["intercept"] + list(model.coef_)


@pytest.mark.parametrize("spelling", ["poly", "powers"])
def test_formula_is_within_a_digit_of_the_ceiling(nist, spelling):
    model = fitline.fit(formula(nist, spelling), nist["path"])
    assert digits(model.coefficients["estimate"], nist["coef"]) >= nist["ceiling_coef"] - 1
    assert digits(model.coefficients["se"], nist["se"]) >= 12
    assert digits([model.stats.sigma, model.stats.r2], [nist["residual_sd"], nist["r2"]]) >= 12


def test_estimator_is_within_a_digit_of_the_ceiling(nist):
    assert (
        digits(estimator_coefficients(nist, nist["table"]), nist["coef"])
        >= nist["ceiling_coef"] - 1
    )


@pytest.mark.parametrize("repeat", [np.tile, np.repeat])
def test_ten_digits_hold_at_a_million_rows(nist, repeat):
    times = -(-1_000_000 // len(nist["table"]))
    table = pd.DataFrame(
        {name: repeat(column.to_numpy(), times) for name, column in nist["table"].items()}
    )
    model = fitline.fit(formula(nist), table)
    assert digits(model.coefficients["estimate"], nist["coef"]) >= 10
    growth = (model.stats.df_resid / (len(nist["table"]) - model.stats.rank)) ** 0.5
    assert digits(model.coefficients["se"] * growth, nist["se"]) >= 10
    assert digits(estimator_coefficients(nist, table), nist["coef"]) >= 10
