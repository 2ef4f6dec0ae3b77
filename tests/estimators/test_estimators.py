import numpy as np
import pytest
from helpers import close
from sklearn import linear_model
from sklearn.utils.estimator_checks import parametrize_with_checks

import fitline
from fitline.errors import RankWarning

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
