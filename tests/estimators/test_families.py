"""The logistic, Poisson and gamma estimators against their namesakes in scikit-learn."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import close
from sklearn import linear_model
from sklearn.model_selection import GroupKFold

import fitline
from fitline.errors import DataError, OptionError, RankWarning, UnusedParameterWarning

pytestmark = [
    pytest.mark.filterwarnings("error::fitline.errors.FitlineWarning"),
    pytest.mark.filterwarnings("ignore::FutureWarning"),
]
TIGHT = {"solver": "newton-cholesky", "tol": 1e-13}
needs_ratios = pytest.mark.skipif(
    "use_legacy_attributes" not in linear_model.LogisticRegressionCV().get_params(),
    reason="scikit-learn before 1.8 has other parameters",
)


def sample(classes, n=150):
    r = np.random.default_rng(0)
    X = r.normal(size=(n, 4))
    return X, (X[:, :classes] + r.gumbel(size=(n, classes))).argmax(axis=1), r.uniform(0, 2, n)


def same_coefficients(ours, theirs, tolerance=1e-8):
    assert np.shape(ours.coef_) == np.shape(theirs.coef_)
    assert np.shape(ours.intercept_) == np.shape(theirs.intercept_)
    close(ours.coef_, theirs.coef_, 0, tolerance)
    close(ours.intercept_, theirs.intercept_, 0, tolerance)


@needs_ratios
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"C": np.inf},
        {"penalty": None},
        {"C": 0.01, "fit_intercept": False},
        {"class_weight": "balanced"},
        {"class_weight": {0: 3}},
        {"C": 0.1, "l1_ratio": 1, "solver": "saga"},
        {"C": 0.1, "l1_ratio": 0.5, "solver": "saga", "fit_intercept": False},
    ],
    ids=str,
)
def test_logistic_regression_matches_scikit_learn(classes, options):
    X, y, weights = sample(classes)
    ours = fitline.LogisticRegression(**options).fit(X, y, weights)
    theirs = linear_model.LogisticRegression(**TIGHT | options, max_iter=9999, random_state=0)
    same_coefficients(ours, theirs.fit(X, y, weights))
    close(ours.predict_log_proba(X), theirs.predict_log_proba(X), 1e-7)


@pytest.mark.parametrize("name", ["PoissonRegressor", "GammaRegressor"])
@pytest.mark.parametrize("options", [{}, {"alpha": 0}, {"fit_intercept": False}], ids=str)
def test_regressors_match_scikit_learn(name, options):
    X, y, weights = sample(3)
    y = y + 0.5 * (name == "GammaRegressor")
    ours = getattr(fitline, name)(**options).fit(X, y, weights)
    theirs = getattr(linear_model, name)(**TIGHT, **options).fit(X, y, weights)
    same_coefficients(ours, theirs)
    close(ours.score(X, y), theirs.score(X, y))
    close(ours.score(X, y, weights), theirs.score(X, y, weights))


@needs_ratios
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"class_weight": "balanced"},
        {"scoring": "neg_log_loss", "refit": False, "fit_intercept": False},
        {"scoring": "roc_auc_ovr", "use_legacy_attributes": False},
        {
            "scoring": "balanced_accuracy",
            "l1_ratios": [0.2, 0.9],
            "solver": "saga",
            "max_iter": 9999,
        },
    ],
    ids=str,
)
def test_cross_validation_matches_scikit_learn(classes, options):
    X, y, weights = sample(classes)
    y, options = np.array(["a", "b", "c"])[y], options | {"Cs": [1.0, 0.1, 0.3], "cv": 3}
    ours = fitline.LogisticRegressionCV(**options).fit(X, y, weights)
    theirs = linear_model.LogisticRegressionCV(**TIGHT | options).fit(X, y, weights)
    same_coefficients(ours, theirs, 1e-7)
    for name in ("C_", "l1_ratio_", "Cs_", "l1_ratios_"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    for name in ("scores_", "coefs_paths_"):
        own, other = getattr(ours, name), getattr(theirs, name)
        if isinstance(other, dict):
            assert list(own) == list(other)
            own, other = list(own.values()), list(other.values())
        close(own, other, 0, 1e-7)
    close(ours.score(X, y), theirs.score(X, y), 1e-7)


def test_groups_are_routed_to_the_splitter():
    (X, y, _), groups = sample(2), np.arange(150) % 7
    model = fitline.LogisticRegressionCV(Cs=3, cv=GroupKFold(3))
    with pytest.raises(OptionError, match="only with metadata routing"):
        model.fit(X, y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        model.fit(X, y, groups=groups)
        assert model.score(X, y) == np.mean(model.predict(X) == y)
    splits = list(GroupKFold(3).split(X, y, groups))
    close(model.scores_[1], fitline.LogisticRegressionCV(Cs=3, cv=splits).fit(X, y).scores_[1])


def test_a_class_of_one_row_does_not_stop_cross_validation():
    X, y, _ = sample(2)
    y[0] = 2
    with pytest.warns(UserWarning, match="least populated class"):
        model = fitline.LogisticRegressionCV(Cs=3, scoring="neg_log_loss").fit(X, y)
    assert np.isfinite(model.scores_[0]).all()


def test_loose_stopping_another_solver_and_a_warm_start_change_nothing():
    X, y, _ = sample(3)
    expected = fitline.LogisticRegression().fit(X, y)
    loose = fitline.LogisticRegression(tol=0.1, max_iter=1, solver="saga", warm_start=True)
    same_coefficients(loose.fit(1e6 * X, y[::-1]).fit(X, y), expected)
    assert loose.fit(X, y).n_iter_ == 1


@pytest.mark.parametrize(
    "model, classes",
    [
        (fitline.LogisticRegression(class_weight="balanced"), 2),
        (fitline.LogisticRegression(l1_ratio=1), 3),
        (fitline.LogisticRegressionCV(Cs=[0.1], cv=2), 2),
        (fitline.PoissonRegressor(alpha=0), 3),
    ],
)
def test_dask_arrays_give_the_local_fit(model, classes):
    X, y, weights = sample(classes)
    local = sklearn.clone(model).fit(X, y, weights)
    remote = da.from_array(X, (80, 2))
    same_coefficients(model.fit(remote, da.from_array(y, 100), weights), local)
    method = "predict_proba" if hasattr(model, "classes_") else "predict"
    close(getattr(model, method)(remote).compute(), getattr(local, method)(X))
    close(model.score(remote, y), local.score(X, y))


@pytest.mark.parametrize("classes", [2, 3])
def test_an_aliased_column_shares_the_effect_and_is_named(classes):
    X, y, _ = sample(classes)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(total=X[:, 0] + X[:, 1], year=2024.0)
    with pytest.warns(RankWarning, match="'total', column 'year'"):
        model = fitline.LogisticRegression(C=np.inf).fit(frame, y)
    plain = fitline.LogisticRegression(C=np.inf).fit(X, y)
    recipes = np.column_stack((np.eye(4), [1, 1, 0, 0]))
    close(model.coef_[:, :5], plain.coef_ @ np.linalg.pinv(recipes).T)
    close(model.predict_proba(frame), plain.predict_proba(X))
    assert not model.coef_[:, 5].any()


@pytest.mark.parametrize(
    "options",
    [{"intercept_scaling": 5}, {"penalty": None, "C": 2}, {"penalty": "l2", "l1_ratio": 1}],
)
def test_an_overruled_parameter_is_reported(options):
    with pytest.warns(UnusedParameterWarning, match=f"{list(options)[-1]}=. has no effect"):
        fitline.LogisticRegression(**options).fit(*sample(2))


@pytest.mark.parametrize(
    "model, message",
    [
        (fitline.LogisticRegression(C=0), "C must be a number above 0"),
        (fitline.LogisticRegression(l1_ratio=2), "l1_ratio must be"),
        (fitline.LogisticRegression(solver="newton"), "solver must be one of"),
        (fitline.LogisticRegression(class_weight={"1": 2}), "names '1', but the classes"),
        (fitline.LogisticRegression(class_weight={1: -2}), "each class_weight must be"),
        (fitline.LogisticRegressionCV(Cs=[]), "each of Cs must be"),
        (fitline.PoissonRegressor(alpha=-1), "alpha must be"),
    ],
)
def test_bad_options_are_refused(model, message):
    with pytest.raises(OptionError, match=message):
        model.fit(*sample(2))


def test_bad_data_are_refused():
    X, y, _ = sample(2, 50_000)
    with pytest.raises(DataError, match=r"y has -1, .* a Poisson response is at least 0"):
        fitline.PoissonRegressor().fit(X, y - 1)
    with pytest.raises(DataError, match=r"y has 0, .* a gamma response is above 0"):
        fitline.GammaRegressor().fit(X, y)
    with pytest.raises(DataError, match="y is 0 in every row"):
        fitline.PoissonRegressor().fit(X, 0 * y)
    with pytest.raises(DataError, match="Only one class"):
        fitline.LogisticRegression().fit(X, y, sample_weight=y)
    with pytest.raises(DataError, match="column 0 are too large"):
        fitline.LogisticRegression().fit(X * 1e200, y)
    for value, name in ((np.nan, "NaN"), (np.inf, "infinity")):
        X[7, 2] = value
        for model in (fitline.LogisticRegression(), fitline.PoissonRegressor(alpha=0)):
            with pytest.raises(DataError, match=f"{name} in column 2, row 7"):
                model.fit(X, y)
