"""Ordinary data on which other libraries go wrong. Answers are from 100-digit arithmetic."""

import numpy as np
import pandas as pd
import pytest
from helpers import close
from scipy import sparse

import fitline
from fitline import LinearRegression, PolynomialRegression
from fitline.errors import RankWarning


def coefficients(estimator):
    return [estimator.intercept_, *estimator.coef_]


def test_columns_on_very_different_scales():
    r = np.random.RandomState(1)
    X = np.c_[r.normal(5e6, 1e6, 200), r.normal(0.05, 0.01, 200)]
    y = 3 + 2e-6 * X[:, 0] + 400 * X[:, 1] + r.normal(0, 0.5, 200)
    close(
        coefficients(LinearRegression().fit(X, y)),
        [2.90949853034, 1.99266094609e-6, 403.512984013],
        1e-11,
    )
    model = fitline.fit("y ~ a + b", {"a": X[:, 0], "b": X[:, 1], "y": y})
    close(model.coefficients["se"], [0.282584748566, 4.06359070396e-8, 3.57227050546], 1e-11)


def test_unix_seconds():
    x = 1_800_000_000 + np.arange(60)
    y = 20 + 0.25 * np.arange(60) + np.random.RandomState(2).normal(0, 0.1, 60)
    close(
        coefficients(LinearRegression().fit(x[:, None], y)), [-451581325.388, 0.250878525195], 1e-11
    )
    model = fitline.fit("y ~ x", {"x": x, "y": y})
    close(model.predict({"x": [1_800_000_060]})["fit"], [35.0153367362], 1e-11)
    close([model.stats.r2, model.coefficients["se"][1]], [0.999468536375, 0.000759629286943], 1e-11)


@pytest.mark.parametrize("terms", ["poly(x)", "poly(x, 4, raw=True)", "x + x^2 + x^3 + x^4"])
def test_quartic_in_calendar_years(terms):
    x = np.arange(1990, 2026)
    u = (x - 2008) / 18
    y = 50 + 4 * u - 9 * u**2 + 3 * u**3 + 8 * u**4 + np.random.RandomState(4).normal(0, 0.2, 36)
    expected = [1278546065.37, -2548975.4738, 1905.63296583, -0.633174525562, 7.88918293655e-5]
    model = fitline.fit(f"y ~ {terms}", {"x": x, "y": y})
    close(model.coefficients["estimate"], expected, 1e-11)
    close(
        [model.stats.rss, *model.predict({"x": [2026]})["fit"]],
        [1.35679773942, 55.890223506],
        1e-10,
    )
    estimator = PolynomialRegression(max_degree=10).fit(x[:, None], y)
    close(
        [*coefficients(estimator), *estimator.predict([[2026]])], [*expected, 55.890223506], 1e-10
    )


def test_float32_input():
    X = np.random.RandomState(5).randint(20_000, 20_100, (200_000, 2)).astype(np.float32)
    y = 2 * X[:, 0] - 3 * X[:, 1] + 7
    model = LinearRegression().fit(X, y)
    close(coefficients(model), [7, 2, -3], 1e-10)
    close(model.predict(X), y, 1e-12)


def test_integer_powers_do_not_overflow():
    x = np.arange(0, 3001, 100, dtype=np.int32)
    y = 1 + 2 * (x / 1000) - 3 * (x / 1000) ** 2 + (x / 1000) ** 3
    model = PolynomialRegression().fit(x[:, None], y)
    close([*coefficients(model), *model.predict([[3000]])], [1, 2e-3, -3e-6, 1e-9, 7], 1e-12)
    close(
        fitline.fit("y ~ x + I(x**2) + I(x**3)", {"x": x, "y": y}).coefficients["estimate"],
        [1, 2e-3, -3e-6, 1e-9],
        1e-12,
    )


def test_both_levels_of_a_dummy():
    g = np.arange(40) % 2
    y, gap = 10 + np.random.RandomState(6).normal(0, 1, 40), -0.0309972818019
    with pytest.warns(RankWarning, match="column 1"):
        close(
            coefficients(LinearRegression().fit(np.c_[g, 1 - g], y)),
            [10.1150692142 + gap / 2, gap / 2, -gap / 2],  # the answer of least norm
            1e-11,
        )
    model = fitline.fit("y ~ a + b", {"a": g, "b": 1 - g, "y": y})
    close(model.coefficients["p"][1:], [0.928742912102, np.nan], 1e-11)
    assert "not estimated: 'b'" in str(model)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.csc_matrix])
def test_sparse_agrees_with_dense(form):
    r, s = np.random.RandomState(7), 10.0 ** np.linspace(0, 5, 12)
    X = r.normal(size=(300, 12)) * (r.uniform(size=(300, 12)) < 0.2) * s
    close(coefficients(LinearRegression().fit(form(X), 1 + X @ (1 / s))), [1, *(1 / s)], 1e-13)


def test_columns_reordered_at_predict_time():
    d = pd.DataFrame({"a": [1, 2, 3, 4, 5], "b": [2, 1, 7, 3, 9]})
    y, new = 1 + 2 * d.a + 10 * d.b, pd.DataFrame({"b": [1, 2], "a": [6, 8]})
    close(fitline.fit("y ~ a + b", d.assign(y=y)).predict(new)["fit"], [23, 37], 1e-13)
    with pytest.raises(ValueError, match=r"'a', 'b'.*'b', 'a'"):
        LinearRegression().fit(d, y).predict(new)


def test_one_missing_target():
    x = np.arange(8.0)
    y = np.where(x == 3, np.nan, 1 + 2 * x)
    with pytest.raises(ValueError, match="y has NaN in row 3"):
        LinearRegression().fit(x[:, None], y)
    model = fitline.fit("y ~ x", {"x": x, "y": y})
    close(model.coefficients["estimate"], [1, 2], 1e-14)
    assert "Dropped 1 of 8 rows" in str(model)
