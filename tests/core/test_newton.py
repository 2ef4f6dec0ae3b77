"""Likelihood fits against Newton's method in extended precision, on each route to the minimum."""

import mpmath
import numpy as np
import pytest
from helpers import close
from scipy import sparse

import fitline
from fitline.core.solvers.newton import problem, steps
from fitline.errors import ConvergenceWarning

pytestmark = pytest.mark.filterwarnings("error::fitline.errors.FitlineWarning")
FAMILIES = ["binomial", "poisson", "gamma"]


def unpenalised(family):
    if family == "binomial":
        return fitline.LogisticRegression(C=np.inf)
    return (fitline.PoissonRegressor if family == "poisson" else fitline.GammaRegressor)(alpha=0)


def drawn(family, eta, r):
    if family == "binomial":
        return 1.0 * (r.logistic(size=len(eta)) < eta)
    return 1.0 * r.poisson(np.exp(eta)) if family == "poisson" else r.gamma(3, np.exp(eta) / 3)


def error_of(model, family, X, y):
    """Newton's step from the fit, in long doubles, over the larger of each estimate and its error.

    So near the minimum the step is the distance to it, but for its own square.
    """
    if np.finfo(np.longdouble).eps > 1e-18:
        pytest.skip("long doubles have no extra digits here")
    fitted = np.append(model.intercept_, model.coef_)
    centre = X[0].astype(np.longdouble)
    Z = np.vstack((np.ones(len(X), np.longdouble), (X - centre).T))
    odds = np.exp(np.append(fitted[0] + centre @ fitted[1:], fitted[1:]) @ Z)
    if family == "binomial":
        score, information = y - odds / (1 + odds), odds / (1 + odds) ** 2
    else:
        score, information = (y - odds, odds) if family == "poisson" else (y / odds - 1, y / odds)

    def exact(array):
        return mpmath.matrix([[mpmath.mpf(str(value)) for value in row] for row in array])

    with mpmath.workdps(80):
        unshift = np.eye(len(Z), dtype=np.longdouble)
        unshift[0, 1:] = -centre
        inverse = exact(unshift) * exact((Z * information) @ Z.T) ** -1
        step = inverse * exact((Z @ score)[:, None])
        covariance = inverse * exact(unshift).T
        sizes = [max(abs(value), covariance[j, j] ** 0.5) for j, value in enumerate(fitted)]
        return float(max(abs(step[j]) / size for j, size in enumerate(sizes)))


def awkward(kind, n, r):
    """Columns, and a linear predictor."""
    z = r.normal(size=(n, 3))
    if kind == "years":
        year = r.integers(1990, 2025, n).astype(float)
        return np.column_stack((year, year**2, z[:, 0])), (year - 2005) / 20 + z[:, 0] / 2
    units = {
        "timestamps": ([3600, 1e12, 1], [1.7e9, 1.7e18, 0]),
        "mixed": ([1e-9, 1, 1e9], [0, 100, 3e9]),
    }
    scale, offset = units[kind]
    return z * scale + offset, z @ [0.5, -0.3, 0.2]


@pytest.mark.parametrize("n", [300, 50_000])
@pytest.mark.parametrize("kind", ["years", "timestamps", "mixed"])
@pytest.mark.parametrize("family", FAMILIES)
def test_eight_digits_in_any_units(family, kind, n):
    r = np.random.default_rng(0)
    X, eta = awkward(kind, n, r)
    y = drawn(family, eta, r)
    assert error_of(unpenalised(family).fit(X, y), family, X, y) < 1e-8


def test_powers_of_the_year_give_the_fit_of_a_centred_polynomial():
    r = np.random.default_rng(0)
    year = r.integers(1990, 2025, (500, 1)).astype(float)
    y, powers = drawn("binomial", (year[:, 0] - 2005) / 20, r), np.arange(1, 5)
    centred = unpenalised("binomial").fit((year - 2005) ** powers, y)
    polynomial = np.polynomial.Polynomial(np.append(centred.intercept_, centred.coef_))
    raw = unpenalised("binomial").fit(year**powers, y)
    expected = polynomial(np.polynomial.Polynomial([-2005, 1]))
    close(np.append(raw.intercept_, raw.coef_), expected.coef)


def test_eight_digits_on_an_event_of_1_in_10_000():
    r = np.random.default_rng(0)
    X = r.normal(size=(500_000, 2))
    y = drawn("binomial", X[:, 0] / 2 - 9.3, r)
    assert error_of(unpenalised("binomial").fit(X, y), "binomial", X, y) < 1e-8


@pytest.mark.parametrize("sampled", [0, 1])
def test_eight_digits_on_a_level_of_5_rows_in_a_million(sampled):
    r = np.random.default_rng(0)
    X = np.column_stack((r.normal(size=1_000_000), np.zeros(1_000_000)))
    y = drawn("binomial", X[:, 0], r)
    level = np.arange(5) + (1 - sampled)  # the sample has row 0, and not its neighbours
    X[level, 1], y[level] = 1.0, [1, 0, 1, 1, 0]
    assert error_of(unpenalised("binomial").fit(X, y), "binomial", X, y) < 1e-8


@pytest.mark.parametrize("family", FAMILIES)
def test_every_layout_gives_the_same_fit_compiled_or_not(family, compiled):
    r = np.random.default_rng(0)
    X = r.normal(5, 1, size=(50_001, 9)).astype(np.float32).astype(float)
    y, weights = drawn(family, X[:, 0] - X[:, 1], r), r.integers(0, 3, len(X))
    layouts = [X, np.asfortranarray(X), X.astype(np.float32), X.repeat(2, 1)[:, ::2]]
    fits = [unpenalised(family).fit(x, y, weights) for x in (*layouts, sparse.csr_array(X))]
    compiled(False)
    expected = unpenalised(family).fit(X.repeat(weights, 0), y.repeat(weights))
    for fit in fits:
        close(fit.coef_, expected.coef_, 0, 1e-10)
        assert fit.n_iter_ < 12  # a wrong kernel would be mended by a fall back on Newton's method


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_start_from_a_sample_changes_no_digits_of_a_rare_class(l1_ratio, monkeypatch):
    r = np.random.default_rng(0)
    X = r.normal(size=(50_000, 3))
    y = (X + r.gumbel([0, 0, -7], size=X.shape)).argmax(axis=1)
    model = fitline.LogisticRegression(l1_ratio=l1_ratio)
    sampled = model.fit(X, y).coef_
    monkeypatch.setattr(problem, "_LEAST_SAMPLE", len(X))
    close(sampled, model.fit(X, y).coef_, 0, 1e-10)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_the_methods_for_many_parameters_agree_with_newton(classes, l1_ratio, monkeypatch):
    r = np.random.default_rng(0)
    X = r.normal(size=(300, 40)) * (r.random((300, 40)) < 0.3) * 10 ** r.uniform(-1, 1, 40)
    X[:, 0] += 2000 + r.normal(size=300)
    y, weights = (X[:, 1 : 1 + classes] + r.gumbel(size=(300, classes))).argmax(1), r.random(300)
    model = fitline.LogisticRegression(l1_ratio=l1_ratio)
    expected = model.fit(X, y, weights).coef_
    for limit in ("_DENSE_PARAMETERS", "_SPARSE_PARAMETERS", "_LASSO_PARAMETERS", "_SMALL_CELLS"):
        monkeypatch.setattr(problem, limit, 0)
    for working_set in (2000, 0):
        monkeypatch.setattr(steps, "_LARGEST_WORKING_SET", working_set)
        for x in (X, sparse.csr_array(X)):
            close(model.fit(x, y, weights).coef_, expected, 0, 1e-8)
            assert ((model.coef_ == 0) == (expected == 0)).all()


@pytest.mark.parametrize("classes", [2, 3])
def test_wide_rows_in_mixed_units_meet_the_optimality_conditions(classes):
    r = np.random.default_rng(0)
    X, y = r.normal(size=(30, 100)), np.arange(30) % classes
    X[:, :5] *= 1e6
    model = fitline.LogisticRegression().fit(X, y)
    own = np.eye(classes)[y]
    others = model.predict_proba(X) * (1 - own)  # 1 - p would cancel
    residuals = own * others.sum(axis=1, keepdims=True) - others
    close((residuals.T @ X)[-len(model.coef_) :, 5:], model.coef_[:, 5:])
    close(residuals.sum(axis=0), 0, 0, 1e-12)


@pytest.mark.parametrize("n", [200, 50_000])
@pytest.mark.parametrize("kind", ["complete", "level", "reference", "three classes", "counts"])
def test_separation_is_reported(kind, n):
    r = np.random.default_rng(0)
    family = "poisson" if kind == "counts" else "binomial"
    x, level = r.normal(size=n), np.arange(n) // 5 == 1
    y = 1.0 * (x > 0) if kind == "complete" else drawn(family, x, r)
    y = y + (r.random(n) < 0.5) if kind == "three classes" else y
    y = y if kind == "complete" else y * ~level
    X = np.column_stack((x, ~level if kind == "reference" else level))
    with pytest.warns(ConvergenceWarning, match="columns separate"):
        model = unpenalised(family).fit(X, y)
    if kind in ("level", "reference", "counts"):  # what is finite is that of the other rows
        rest = unpenalised(family).fit(X[~level, :1], y[~level])
        close(model.coef_.flat[0], rest.coef_.flat[0])


def test_one_row_of_overlap_or_a_far_outlier_is_not_separation():
    x = np.arange(100.0)
    y = 1.0 * (x >= 50)
    y[[49, 50]] = 1, 0
    for last in (99, 1e8):
        X = np.append(x[:-1], last)[:, None]
        close(unpenalised("binomial").fit(X, y).decision_function([[49.5]]), 0, 0, 1e-9)


@pytest.mark.parametrize("unit", [1e-20, 1e20])
@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_the_unit_of_the_response_moves_only_the_intercept(family, unit):
    r = np.random.default_rng(0)
    X = r.normal(size=(200, 2))
    y = drawn(family, X[:, 0], r)
    close(unpenalised(family).fit(X, y * unit).coef_, unpenalised(family).fit(X, y).coef_)
    close(unpenalised(family).fit(X, np.exp(X @ [1, 2]) * unit).coef_, [1, 2])
