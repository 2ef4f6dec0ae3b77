import mpmath
import numpy as np
import pytest
from helpers import close, exact_least_squares, simulated

import fitline
from fitline import PolynomialRegression


def test_bic_finds_a_quartic_whatever_x_is_called():
    x, chosen = np.linspace(-1, 1, 100), []
    for seed in range(150):
        y = 2 * x**4 + x**3 + 2 * x**2 + np.random.default_rng(seed).normal(0, 0.4, 100)
        chosen.append(PolynomialRegression().fit(x[:, None], y).degree_)
        assert PolynomialRegression().fit(np.arange(1926, 2026)[:, None], y).degree_ == chosen[-1]
    assert np.mean(np.array(chosen) == 4) > 0.85


@pytest.mark.parametrize("criterion", ["bic", "aic", "cv"])
def test_scores_equal_those_of_separate_fits(criterion):
    table = simulated(80)
    search = fitline.fit(
        "y ~ poly(x) + g", table, weights="w", criterion=criterion, max_degree=5
    ).degree_search
    assert list(search["degree"]) == [1, 2, 3, 4, 5]
    for degree, score in zip(search["degree"], search[criterion], strict=True):
        formula = f"y ~ poly(x, {degree}) + g"
        if criterion != "cv":
            close(score, getattr(fitline.fit(formula, table, weights="w").stats, criterion), 1e-11)
        elif degree == 3:
            left_out = [
                fitline.fit(formula, table.drop(i), weights="w").predict(table[i : i + 1])["fit"][0]
                for i in table.index
            ]
            close(score, np.average((table.y - left_out) ** 2, weights=table.w))


@pytest.mark.parametrize("shape", ["skewed", "outlier", "timestamps"])
def test_high_degrees_on_awkward_x(shape):
    r = np.random.default_rng(3)
    x = {
        "skewed": r.lognormal(0, 2, 150),
        "outlier": np.r_[r.uniform(size=149), 1e5],
        "timestamps": 1.8e9 + r.uniform(0, 1e6, 150),
    }[shape]
    y = r.normal(size=150)
    with mpmath.workdps(120):
        expected, se = exact_least_squares(
            [
                [(mpmath.mpf(v) / 2 ** np.frexp(x.max())[1].item()) ** k for v in x]
                for k in range(9)
            ],
            y,
        )
    units = 2.0 ** (np.frexp(x.max())[1] * np.arange(9))
    table = fitline.fit("y ~ poly(x, 8, raw=True)", {"x": x, "y": y}).coefficients
    close(table["estimate"] * units, expected, 1e-11)
    close(table["se"] * units, se, 1e-11)


def test_cross_terms():
    a, b = np.random.default_rng(0).uniform(10, 20, (2, 60))
    model = PolynomialRegression().fit(np.c_[a, b], 1 + 2 * a - b + 3 * a * b + b**2)
    assert model.degree_ == 2
    assert model.powers_.tolist() == [[1, 0], [0, 1], [2, 0], [1, 1], [0, 2]]
    close([model.intercept_, *model.coef_], [1, 2, -1, 0, 3, 1], atol=1e-10)


def test_each_polynomial_gets_its_own_degree():
    table = simulated(2000).assign(y=lambda t: t.y + (t.z - 2000) ** 3 / 500)
    assert fitline.fit("y ~ poly(x) + poly(z) + g", table).degrees == {"x": 2, "z": 3}


def test_few_rows_or_few_values_limit_the_degree():
    r = np.random.default_rng(1)
    assert (
        fitline.fit("y ~ poly(x)", {"x": np.arange(8), "y": r.normal(size=8)})
        .degree_search["degree"]
        .max()
        == 3
    )
    assert (
        fitline.fit("y ~ poly(x)", {"x": np.arange(90) % 3, "y": r.normal(size=90)})
        .degree_search["degree"]
        .max()
        == 2
    )
    assert fitline.fit("y ~ poly(x)", {"x": np.arange(6), "y": np.arange(6) ** 4}).degrees == {
        "x": 4
    }
    assert fitline.fit("y ~ poly(x)", {"x": np.arange(30), "y": np.full(30, 0.1)}).degrees == {
        "x": 1
    }


@pytest.mark.parametrize("formula", ["species * {f}", "{f} * {b}", "{f} + sex:{f} + {b}"])
def test_a_chosen_degree_equals_that_degree_written_out(penguins, formula):
    names = {"f": "flipper_length_mm", "b": "bill_length_mm"}

    def fitted(spelling):
        right = formula.format(**{key: spelling(name) for key, name in names.items()})
        return fitline.fit(f"body_mass_g ~ {right}", penguins)

    chosen = fitted(lambda name: f"poly({name})")
    written = fitted(lambda name: f"poly({name}, {chosen.degrees.get(name)}, raw=True)")
    close([chosen.stats.rss, chosen.stats.r2], [written.stats.rss, written.stats.r2], 1e-12)
    for name in ("estimate", "se"):
        close(chosen.coefficients[name], written.coefficients[name], 1e-10)
    assert chosen.check().flagged == written.check().flagged


@pytest.mark.parametrize("criterion", ["bic", "aic", "cv"])
@pytest.mark.parametrize("formula", ["poly(x)", "g * poly(x)", "poly(x, z)", "0 + poly(x) + z"])
def test_a_chosen_curve_does_not_explode_between_the_rows(criterion, formula):
    for seed in range(8):
        r = np.random.default_rng(seed)
        x, z = r.lognormal(1, 2, 150), r.uniform(size=150)
        y = x**0.75 * r.lognormal(2, 0.7, 150)
        data = {"x": x, "z": z, "g": np.resize(["a", "b"], 150), "y": y}
        model = fitline.fit(f"y ~ {formula}", data, criterion=criterion)
        grid = {
            "x": np.linspace(x.min(), x.max(), 300),
            "z": np.full(300, 0.5),
            "g": ["a", "b"] * 150,
        }
        assert np.abs(model.predict(grid)["fit"]).max() < 4 * y.max()
        assert f"to {model.degree_search['degree'].max()}; the data do not pin" in str(model)


def test_precise_data_bridge_wide_gaps():
    r = np.random.default_rng(0)
    x = r.lognormal(0, 1, 200)
    assert fitline.fit("y ~ poly(x)", {"x": x, "y": x**4 + r.normal(size=200)}).degrees == {"x": 4}
    a = r.normal(size=300)
    b = a + r.normal(0, 0.1, 300)
    assert PolynomialRegression().fit(np.c_[a, b], a * b + r.normal(size=300)).degree_ == 2


@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("x + z + I((x - 1)^3 + z^2)", lambda x, z: [x, z, (x - 1) ** 3 + z**2]),
        ("x * z + I(x^2) + I(x^2 * z)", lambda x, z: [x, z, x**2, x**2 * z, x * z]),
        ("x + I(x^2 + 1) + I(-x^3)", lambda x, z: [x, x**2 + 1, -(x**3)]),
        ("x + z + I((x + z)^2 - z^0)", lambda x, z: [x, z, (x + z) ** 2 - 1]),
        ("x + I(x * x) + I((x^2)^2 / 4)", lambda x, z: [x, x * x, x**4 / 4]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_powers_inside_arithmetic_keep_ten_digits_on_offset_columns(terms, columns):
    r = np.random.default_rng(0)
    x, z, y = r.normal(size=(3, 60)) + np.c_[[1e4, 2e4, 0]]
    with mpmath.workdps(120):
        rows = [[1, *columns(mpmath.mpf(a), mpmath.mpf(b))] for a, b in zip(x, z, strict=True)]
        exact = np.array(rows, object).T
        units = np.array([2.0 ** np.frexp(float(column[0]))[1] for column in exact])
        expected, se = exact_least_squares(exact / units[:, None], y)
    table = fitline.fit(f"y ~ {terms}", {"x": x, "z": z, "y": y}).coefficients
    size = np.fmax(np.abs(expected), se)
    close(table["estimate"] * units / size, expected / size, 0, 1e-10)
    close(table["se"] * units, se, 1e-10)
