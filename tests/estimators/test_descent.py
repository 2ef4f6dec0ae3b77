import re

import formulaic
import numpy as np
import pandas as pd
import pytest
from helpers import close, fit_case
from scipy import sparse

import fitline
from fitline import GradientDescentRegressor
from fitline.errors import ConvergenceWarning, DivergenceError

pytestmark = pytest.mark.filterwarnings("error")


def houses():
    r = np.random.RandomState(8)
    X = np.c_[r.uniform(500, 4000, 500), r.randint(1, 6, 500)]
    return X, 40 + 0.15 * X[:, 0] + 12 * X[:, 1] + r.normal(0, 10, 500)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("method", ["auto", "minibatch", "sgd"])
def test_unscaled_columns_need_no_tuning(method, form):
    X, y = houses()
    model = GradientDescentRegressor(method, tol=None if method == "auto" else 1e-9).fit(form(X), y)
    close([model.intercept_, *model.coef_], [39.8826456617, 0.150478177072, 11.6940516386], 1e-6)
    assert model.converged_ and len(model.loss_history_) == model.n_iter_ > 1
    close(model.loss_history_[-1], np.mean((y - model.predict(X)) ** 2))


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1), (1e9, 1e-12)])
def test_defaults_reach_the_least_squares_answer(r_case, x_unit, y_unit):
    expected = np.array(r_case["coefficients"]["estimate"], float)
    close(fit_case(r_case, solver="gd").coefficients["estimate"], expected, 1e-5)
    table = pd.read_csv(r_case["path"], keep_default_na=False, na_values=[""])
    y, X = formulaic.model_matrix(r_case["formula"], table)
    first, weights = (
        int(r_case["has_intercept"]),
        table[r_case["weights"]] if r_case["weights"] else None,
    )
    X, expected = np.asarray(X)[:, ~np.isnan(expected)], expected[~np.isnan(expected)]
    model = GradientDescentRegressor(fit_intercept=bool(first)).fit(
        X[:, first:] * x_unit, np.ravel(y) * y_unit, weights
    )
    close(np.r_[[model.intercept_] * first, model.coef_ * x_unit] / y_unit, expected, 1e-5)


@pytest.mark.parametrize(("method", "size"), [("batch", 500), ("minibatch", 32), ("sgd", 1)])
def test_a_fixed_rate_is_the_textbook_update(method, size):
    X, y = houses()
    X, theta = np.c_[np.ones(500), X / [1000, 1]], np.zeros(3)
    for _ in range(7):
        for start in range(0, 500, size):
            x, target = X[start : start + size], y[start : start + size]
            theta -= 0.003 * 2 / len(x) * x.T @ (x @ theta - target)
    options = {"learning_rate": 0.003, "scale": False, "shuffle": False}
    with pytest.warns(ConvergenceWarning, match="stopped short"):
        model = GradientDescentRegressor(method, max_iter=7, **options).fit(X[:, 1:], y)
    online = GradientDescentRegressor(method, **options)
    for _ in range(7):
        online.partial_fit(X[:, 1:], y)
    close([[m.intercept_, *m.coef_] for m in (model, online)], [theta, theta], 1e-11)
    assert not model.converged_


@pytest.mark.parametrize("method", ["batch", "sgd"])
def test_divergence_names_a_rate_that_works(method):
    with pytest.raises(DivergenceError, match="diverge") as error:
        GradientDescentRegressor(method, learning_rate=0.001, scale=False).fit(*houses())
    rate = float(re.search(r"learning_rate=(\S+)", str(error.value))[1])
    with pytest.warns(ConvergenceWarning, match="stopped short.*learning_rate='auto'"):
        assert (
            GradientDescentRegressor(method, learning_rate=rate, scale=False, max_iter=50)
            .fit(*houses())
            .score(*houses())
            > 0.5
        )


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("method", ["batch", "sgd"])
def test_penalties_and_huber_agree_with_the_direct_solvers(method, form):
    r = np.random.default_rng(0)
    X, w = (
        r.normal(size=(400, 6)) * (r.uniform(size=(400, 6)) < 0.5) * [1, 10, 0.1, 1, 1, 1],
        r.uniform(0.5, 2, 400),
    )
    y = 2 + X[:, :3].sum(axis=1) + r.standard_t(2, 400)
    model = GradientDescentRegressor(
        method, penalty="elasticnet", alpha=0.2, l1_ratio=0.7, tol=1e-10
    ).fit(form(X), y, w)
    close(model.coef_, fitline.ElasticNet(0.2, l1_ratio=0.7).fit(X, y, w).coef_, 1e-6)
    model = GradientDescentRegressor(method, loss="huber", tol=1e-9).fit(form(X), y)
    expected = fitline.fit("y ~ .", pd.DataFrame(X).assign(y=y), loss="huber").coefficients[
        "estimate"
    ]
    close([model.intercept_, *model.coef_], expected, 1e-5, 1e-7)


def test_a_stream_of_single_passes_nears_the_minimum():
    X, y = houses()
    model = GradientDescentRegressor("sgd")
    for start in list(range(0, 500, 20)) * 3:
        model.partial_fit(X[start : start + 20], y[start : start + 20])
    assert model.score(X, y) > 0.995


@pytest.mark.parametrize("options", [{"method": "sgd"}, {"loss": "huber"}], ids=str)
def test_a_timestamp_in_a_sparse_matrix(options):
    X, y = houses()
    moved = sparse.csr_array(X + np.array([0, 1.8e9]))
    close(
        GradientDescentRegressor(**options).fit(moved, y).coef_,
        GradientDescentRegressor(**options).fit(X, y).coef_,
        1e-4,
    )


def test_huber_ignores_how_wild_an_outlier_is():
    X, y = houses()
    close(
        *(
            GradientDescentRegressor(loss="huber").fit(X, np.r_[wild, y[1:]]).coef_
            for wild in (1e5, 1e14)
        ),
        1e-6,
    )


@pytest.mark.parametrize("penalty", [{}, {"penalty": "l2", "alpha": 1e-7}], ids=str)
def test_nearly_dependent_columns_do_not_make_it_crawl(penalty):
    r = np.random.default_rng(0)
    X = r.normal(size=(2000, 1)) + 1e-3 * r.normal(size=(2000, 8)) * np.arange(8)
    y = X @ np.arange(8) + 0.01 * r.normal(size=2000)
    model = GradientDescentRegressor(**penalty).fit(X, y)
    close(model.coef_, fitline.Ridge(2000 * penalty.get("alpha", 0)).fit(X, y).coef_, 0, 1e-4)
    assert model.n_iter_ < 100


def test_an_unreachable_tolerance_does_no_harm_on_aliased_columns():
    r = np.random.default_rng(0)
    X, y = r.normal(size=(200, 12)) @ r.normal(size=(12, 20)), r.normal(size=200)
    with pytest.warns(ConvergenceWarning, match="stopped short.*the goal 0"):
        endless = GradientDescentRegressor(tol=0, max_iter=3000).fit(X, y)
    close(endless.coef_, GradientDescentRegressor().fit(X, y).coef_, 1e-4)
