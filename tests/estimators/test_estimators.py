from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import close
from sklearn import linear_model
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import fitline
from fitline.errors import OptionError, RankWarning

ESTIMATORS = [
    getattr(fitline, name)()
    for name in fitline.__all__
    if hasattr(getattr(fitline, name), "get_params")
]


def excuses(estimator):
    checks = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    return (
        dict.fromkeys(checks, "a weight changes a step or a fit, and not which rows are drawn")
        if isinstance(estimator, fitline.Perceptron | fitline.RANSACRegressor)
        else {}
    )


@pytest.mark.filterwarnings("ignore::fitline.errors.FitlineWarning")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=excuses)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("intercept", [True, False])
def test_weights_and_several_targets(intercept):
    r = np.random.default_rng(0)
    X, Y, w = r.normal(size=(9000, 4)), r.normal(size=(9000, 3)), r.integers(0, 4, 9000)
    ours = fitline.LinearRegression(fit_intercept=intercept).fit(X, Y, w)
    theirs = linear_model.LinearRegression(fit_intercept=intercept).fit(
        X.repeat(w, 0), Y.repeat(w, 0)
    )
    close(ours.coef_, theirs.coef_)
    close(ours.predict(X), theirs.predict(X), atol=1e-13)


def test_more_columns_than_rows_gives_the_least_norm():
    r = np.random.default_rng(0)
    X, y = r.normal(size=(10, 30)), r.normal(size=10)
    with pytest.warns(RankWarning, match="least norm"):
        close(fitline.LinearRegression().fit(X, y).coef_, np.linalg.pinv(X - X.mean(0), 1e-10) @ y)
        scaled = X * 10.0 ** r.uniform(-8, 8, 30)
        close(fitline.LinearRegression().fit(scaled, y).predict(scaled), y)


@pytest.mark.parametrize("shape", [(100, 5), (30, 100)])
@pytest.mark.parametrize("change", ["constant column", "positive"])
def test_a_warm_start_ends_where_a_cold_one_does(shape, change):
    X = np.random.default_rng(0).normal(size=shape)
    y = X[:, :4] @ [3, -3, 2, -2]
    warm, positive = fitline.Lasso(0.1, warm_start=True).fit(X, y), change == "positive"
    if not positive:
        X[:, 1] = 7.0
    cold = fitline.Lasso(0.1, positive=positive).fit(X, y)
    close(warm.set_params(positive=positive).fit(X, y).coef_, cold.coef_, atol=1e-9)


@pytest.mark.filterwarnings("ignore::fitline.errors.RankWarning")
@pytest.mark.parametrize("alphas", [[0, 1, 10, 100], np.logspace(-10, 10, 5)])
@pytest.mark.parametrize("units", [[1, 0, 1, 1, 1], [1, 1e-9, 1e9, 1e-3, 1]])
def test_a_ridge_path_has_each_fit_whatever_the_units(alphas, units):
    r = np.random.default_rng(0)
    X = r.normal(size=(100, 5)) + r.normal(size=(100, 1))
    X, y = X * units, X.sum(axis=1) + r.normal(size=100)
    path = fitline.RidgeCV(alphas, cv=5).fit(X, y).coef_path_
    for alpha, coef in zip(alphas, path.T, strict=True):
        close(coef, fitline.Ridge(alpha).fit(X, y).coef_, 1e-10)


@pytest.mark.parametrize("kind", [fitline.LassoCV, fitline.RidgeCV])
def test_splits_may_count_from_the_end_or_be_empty(kind):
    r = np.random.default_rng(0)
    X, y, train = r.normal(size=(100, 5)), r.normal(size=100), np.arange(80)
    plain = kind(cv=[(train, np.arange(80, 100))]).fit(X, y + X[:, 0])
    odd = kind(cv=[(train, np.arange(-20, 0)), (train, [])]).fit(X, y + X[:, 0])
    scores = "mse_path_" if kind is fitline.LassoCV else "scores_"
    close(getattr(odd, scores), getattr(plain, scores))


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda own: type(own).__name__)
@pytest.mark.filterwarnings("ignore::fitline.errors.ConvergenceWarning")
def test_a_subclass_may_have_other_parameters(estimator):
    class Own(type(estimator)):
        def __init__(self, note=""):
            super().__init__()
            self.note = note

    r = np.random.default_rng(0)
    X, y = r.normal(size=(40, 2)), r.integers(1, 3, 40)
    close(Own().fit(X, y).predict(X), clone(estimator).fit(X, y).predict(X))


def test_one_weight_stands_for_all_in_cross_validation():
    r = np.random.default_rng(0)
    X, y = r.normal(size=(40, 2)), r.integers(2, size=40)
    one, each = (fitline.LogisticRegressionCV(Cs=2).fit(X, y, w) for w in (2.0, np.full(40, 2.0)))
    close(one.scores_[1], each.scores_[1])


def test_ransac_mutes_no_warning_of_another_thread():
    x = np.arange(8.0)[:, None]

    def fit_aliased_elsewhere(*sample):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(fitline.LinearRegression().fit, np.hstack((x, x)), x).result()

    with pytest.warns(RankWarning, match="Aliased: column 1"):
        fitline.RANSACRegressor(is_data_valid=fit_aliased_elsewhere).fit(x, 2 * x[:, 0])


def test_bad_values_are_refused_by_name():
    X, y = np.random.default_rng(0).normal(size=(20, 2)), np.arange(20.0)
    singular = {"metric": "mahalanobis", "metric_params": {"V": np.ones((2, 2))}}
    with pytest.raises(OptionError, match="l1_ratio"):
        fitline.ElasticNet.path(X, y, l1_ratio=2, alphas=[1.0])
    with pytest.raises(OptionError, match="max_skips"):
        fitline.RANSACRegressor(max_skips=None).fit(X, y)
    with pytest.raises(OptionError, match="V in metric_params"):
        fitline.KNeighborsRegressor(**singular).fit(X, y)
