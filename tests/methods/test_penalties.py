import numpy as np
import pytest
from helpers import close, exact_least_squares, simulated
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import ShuffleSplit

import fitline

SHAPES = {"tall": (200, 12), "wide": (40, 150)}


def problem(shape, weighted):
    r, (n, p) = np.random.default_rng(0), SHAPES[shape]
    X = (
        (r.normal(size=(n, p)) + r.normal(size=(n, 1)) + 1)
        * (r.uniform(size=(n, p)) < 0.4)
        * r.uniform(0.5, 5, p)
    )
    return (
        X,
        3 + X[:, :4] @ [1, -2, 0.5, 1] + r.normal(size=n),
        r.integers(0, 4, n) if weighted else None,
    )


every_layout = pytest.mark.parametrize(
    ("shape", "weighted", "form", "intercept"),
    [
        (s, w, f, i)
        for s in SHAPES
        for w in (False, True)
        for f, i in ((np.asarray, True), (sparse.csr_array, True), (np.asarray, False))
    ],
)


@every_layout
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Ridge", {}),
        ("Lasso", {}),
        ("ElasticNet", {"l1_ratio": 0.1}),
        ("Lasso", {"positive": True}),
    ],
)
def test_fits_match_scikit_learn(shape, weighted, form, intercept, name, options):
    X, y, w = problem(shape, weighted)
    ours = getattr(fitline, name)(0.05, fit_intercept=intercept, **options).fit(form(X), y, w)
    theirs = getattr(linear_model, name)(
        0.05, fit_intercept=intercept, tol=1e-14, max_iter=10**6, **options
    ).fit(X, y, w)
    close([ours.intercept_, *ours.coef_], [theirs.intercept_, *theirs.coef_], 1e-7, 1e-8)


@every_layout
@pytest.mark.parametrize("cv", [None, 4])
def test_ridge_cv_matches_scikit_learn(shape, weighted, form, intercept, cv):
    X, y, w = problem(shape, weighted)
    options = {"alphas": np.geomspace(0.01, 1000, 9), "fit_intercept": intercept, "cv": cv}
    w = None if w is None else w + 0.5
    ours, theirs = (
        fitline.RidgeCV(**options).fit(form(X), y, w),
        linear_model.RidgeCV(**options).fit(X, y, w),
    )
    close(
        [ours.alpha_, ours.best_score_, *ours.coef_],
        [theirs.alpha_, theirs.best_score_, *theirs.coef_],
        1e-7,
        1e-9,
    )


@pytest.mark.parametrize(
    "options",
    [
        {"scoring": "neg_mean_absolute_error"},
        {"alpha_per_target": True, "store_cv_results": True},
        {"scoring": "r2", "cv": 3},
    ],
)
def test_ridge_cv_with_several_targets(options):
    X, y, _ = problem("tall", False)
    Y = np.c_[y, np.sin(y)]
    ours, theirs = (
        library.RidgeCV([0.1, 10, 1e4], **options).fit(X, Y) for library in (fitline, linear_model)
    )
    for name in (
        "alpha_",
        "best_score_",
        "coef_",
        *["cv_results_"] * ("store_cv_results" in options),
    ):
        close(getattr(ours, name), getattr(theirs, name), 1e-7)


@every_layout
def test_elastic_net_cv_matches_scikit_learn(shape, weighted, form, intercept):
    X, y, w = problem(shape, weighted)
    options = {
        "l1_ratio": [0.5, 1],
        "alphas": 8,
        "eps": 0.01,
        "fit_intercept": intercept,
        "cv": ShuffleSplit(2, random_state=0) if weighted else 3,
    }
    ours = fitline.ElasticNetCV(**options).fit(form(X), y, w)
    theirs = linear_model.ElasticNetCV(tol=1e-12, max_iter=10**5, **options).fit(X, y, w)
    close(ours.alphas_, theirs.alphas_)
    close(ours.mse_path_, theirs.mse_path_, 1e-4)
    close(ours.coef_, theirs.coef_, 1e-6, 1e-8)


def test_large_sparse_fits_meet_their_optimality_conditions():
    r = np.random.default_rng(0)
    X = sparse.random_array((2500, 6000), density=0.003, rng=r, format="csr")
    y = X @ r.normal(size=6000) + 5
    lasso = fitline.Lasso(2e-4).fit(X, y)
    downhill, support = X.T @ (y - lasso.predict(X)) / 2500, lasso.coef_ != 0
    assert support.sum() > 1000
    close(downhill[support], 2e-4 * np.sign(lasso.coef_[support]), 1e-6)
    assert np.abs(downhill).max() <= 2e-4 * (1 + 1e-6)
    ridge = fitline.Ridge(0.5).fit(X, y)
    close(X.T @ (y - ridge.predict(X)), 0.5 * ridge.coef_, atol=1e-9)


def test_ridge_is_right_on_columns_of_any_scale():
    r = np.random.default_rng(0)
    X = (r.normal(size=(60, 1)) + 1e-3 * r.normal(size=(60, 4)) + 1e4) * [1e-6, 1, 1e6, 1e12]
    y = r.normal(size=60)
    expected, _ = exact_least_squares(
        [np.r_[np.ones(60), np.zeros(4)], *np.vstack((X, 2**-10 * np.eye(4))).T],
        np.r_[y, np.zeros(4)],
    )
    close(fitline.Ridge(2**-20).fit(X, y).coef_, expected[1:], 1e-11)
    close(fitline.RidgeCV([2**-20, 1]).fit(X, y).coef_path_[:, 0], expected[1:], 1e-5)


def test_positive_least_squares():
    X, y, w = problem("tall", True)
    close(
        *(
            library.LinearRegression(positive=True).fit(X, y, w).coef_
            for library in (fitline, linear_model)
        ),
        atol=1e-12,
    )


@pytest.mark.parametrize("solver", ["exact", "gd"])
@pytest.mark.parametrize(
    ("penalty", "name"), [("ridge", "Ridge"), ("lasso", "Lasso"), ("elasticnet", "ElasticNet")]
)
def test_a_formula_penalises_standardised_columns(penalty, name, solver):
    table = simulated()
    X = np.c_[table.x, table.x**2, table.w, table.g == "b", table.g == "c", table.x * table.w]
    theirs = getattr(linear_model, name)(0.2, tol=1e-14, max_iter=10**6).fit(
        X / X.std(axis=0), table.y
    )
    model = fitline.fit("y ~ x + x^2 + x * w + g", table, penalty=penalty, alpha=0.2, solver=solver)
    close(model.coefficients["estimate"], [theirs.intercept_, *theirs.coef_ / X.std(axis=0)], 1e-7)
    close(model.predict(table)["fit"], theirs.predict(X / X.std(axis=0)), 1e-8)
    assert np.isnan(model.coefficients["p"]).all()
    assert "ci_low" not in str(model)


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_cross_validation_ignores_row_order_units_and_offsets(penalty):
    table = simulated()
    a, b = (
        fitline.fit("y ~ poly(x) + z + w + g", t, penalty=penalty)
        for t in (table, table[::-1].assign(x=table.x + 2000, z=table.z / 7))
    )
    close(a.details["cv_errors"], b.details["cv_errors"], 1e-7)
    assert a.stats.r2 > 0.97
    assert {"path", "cv"} <= {chart.key for chart in a._charts()}


@pytest.mark.parametrize("name", ["Ridge", "RidgeCV", "Lasso"])
def test_a_timestamp_among_wide_sparse_columns(name):
    X, y, _ = problem("wide", False)
    X[:, 0] = np.arange(40) % 7
    moved = X + 1.8e9 * (np.arange(150) == 0)
    close(
        getattr(fitline, name)().fit(sparse.csr_array(moved), y).coef_,
        getattr(fitline, name)().fit(X, y).coef_,
        1e-6,
        1e-8,
    )


def test_wide_leave_one_out_beside_a_huge_column():
    X, y, _ = problem("wide", False)
    X[:, 5] *= 1e8
    errors = [
        fitline.Ridge(1.0).fit(np.delete(X, i, 0), np.delete(y, i)).predict(X[i : i + 1])[0] - y[i]
        for i in range(40)
    ]
    close(fitline.RidgeCV([1.0]).fit(X, y).best_score_, -np.mean(np.square(errors)), 1e-5)


@pytest.mark.parametrize(
    "scoring",
    [
        None,
        lambda model, X, y: (
            -np.abs(model.coef_).sum() - np.mean((model.predict(X) - y) ** 2 * X[:, 0] ** 2)
        ),
    ],
)
def test_ridge_cv_with_a_constant_fold_masks_and_a_scorer(scoring):
    X, y, _ = problem("tall", False)
    y[:50], masks = 3.0, [(np.arange(200) // 50 != k, np.arange(200) // 50 == k) for k in range(4)]
    ours, theirs = (
        library.RidgeCV([1e4, 1, 0.1], cv=masks, scoring=scoring).fit(X, y)
        for library in (fitline, linear_model)
    )
    close([ours.alpha_, ours.best_score_], [theirs.alpha_, theirs.best_score_])


def test_the_sweep_gives_the_same_bits_uncompiled(compiled):
    X, y, _ = problem("tall", False)
    expected = fitline.Lasso.path(X, y)[1]
    compiled(False)
    np.testing.assert_array_equal(fitline.Lasso.path(X, y)[1], expected)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("unit", [1, 1e4])
def test_an_elastic_net_with_more_active_columns_than_rows(unit, positive):
    r = np.random.default_rng(1)
    X, y = (r.normal(size=(30, 400)) + r.normal(size=(30, 1))) * unit, 5 * r.normal(size=30)
    model = fitline.ElasticNet(0.2 * unit, l1_ratio=0.02, positive=positive).fit(X, y)
    coef, l1 = model.coef_, 0.004 * unit
    pull = X.T @ (y - model.predict(X)) / 30 - 0.196 * unit * coef
    close(pull[coef != 0], l1 * np.sign(coef[coef != 0]), 1e-6)
    assert (pull if positive else np.abs(pull))[coef == 0].max() <= l1 * (1 + 1e-6)


@pytest.mark.filterwarnings("ignore::fitline.errors.RankWarning")
@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "RidgeCV", "Lasso"])
@pytest.mark.parametrize("n", [2, 12])
def test_an_offset_changes_nothing_on_wide_data(n, name):
    r = np.random.default_rng(0)
    X, y = r.normal(size=(n, 60)), r.normal(size=n)
    X[:, 0] = 20 * r.permutation(n)
    moved = X + 1.7e15 * (np.arange(60) == 0)
    close(*(getattr(fitline, name)().fit(x, y).coef_ for x in (moved, X)), 1e-8, 1e-12)


@pytest.mark.parametrize("intercept", [True, False])
def test_wide_ridge_beside_one_huge_column(intercept):
    r = np.random.default_rng(0)
    X, y = r.normal(size=(12, 60)), r.normal(size=12)
    X[:, 5] = 1e12 * r.uniform(1, 2, 12)
    columns = np.vstack((X, np.eye(60))).T
    ones = [np.r_[np.ones(12), np.zeros(60)]] * intercept
    expected = exact_least_squares([*ones, *columns], np.r_[y, np.zeros(60)])[0][-60:]
    close(fitline.Ridge(fit_intercept=intercept).fit(X, y).coef_, expected, 1e-9)


@pytest.mark.parametrize("gap", [1e-2, 2e-3, 1e-5])
def test_ridge_on_nearly_dependent_columns_keeps_every_digit(gap):
    r = np.random.default_rng(0)
    X = r.normal(size=(80, 1)) + gap * r.normal(size=(80, 4)) + 50
    y, root = X @ [1, -1, 1e-3, 0.5], 2.0**-10
    columns = np.vstack((np.c_[np.ones(80), X], root * np.eye(5)[1:])).T
    expected = exact_least_squares(columns, np.r_[y, np.zeros(4)])[0]
    close(fitline.Ridge(root**2).fit(X, y).coef_, expected[1:], 1e-14)


@pytest.mark.parametrize("width", [12, 50, 51, 200])
def test_ridge_with_no_penalty_has_the_least_norm_at_any_width(width):
    r = np.random.default_rng(0)
    X, y = r.normal(size=(10, width)) * r.uniform(0.1, 10, width), r.normal(size=(10, 2))
    expected = np.linalg.pinv(X - X.mean(axis=0)) @ (y - y.mean(axis=0))
    with pytest.warns(fitline.errors.RankWarning, match="least norm"):
        close(fitline.Ridge(0).fit(X, y).coef_, expected.T)
        close(fitline.Ridge([0, 1]).fit(X, y).coef_[0], expected[:, 0])
        close(fitline.RidgeCV([0], cv=2).fit(X, y).coef_, expected.T)
