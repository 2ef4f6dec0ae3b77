"""What a program written for scikit-learn relies on. `benchmarks/drop_in.py` checks far more."""

import inspect

import numpy as np
import pytest
import sklearn
from helpers import close
from scipy import sparse
from sklearn import linear_model, neighbors
from sklearn.model_selection import GroupKFold

import fitline
from fitline.errors import DataError, RankWarning

pytestmark = pytest.mark.filterwarnings("ignore::fitline.errors.RankWarning")


def namesake(name):
    return getattr(linear_model, name, None) or getattr(neighbors, name, None)


def both(name, *arguments, **options):
    return getattr(fitline, name)(*arguments, **options), namesake(name)(*arguments, **options)


def sample(rows=60, columns=4):
    r = np.random.default_rng(0)
    X = r.normal(size=(rows, columns))
    return X, X[:, :4] @ [1, -2, 3, 0] + r.normal(size=rows)


@pytest.mark.parametrize("name", list(filter(namesake, fitline.__all__)))
def test_every_parameter_of_the_namesake_is_taken(name):
    theirs = inspect.signature(namesake(name)).parameters
    current = {key for key in theirs if key not in ("n_alphas", "multi_class")}  # gone in 1.9
    assert current <= inspect.signature(getattr(fitline, name)).parameters.keys()


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet"])
def test_a_loose_tolerance_changes_nothing(name):
    X, y = sample(40, 200)
    kind = getattr(fitline, name)
    close(kind(0.01, tol=0.1).fit(X, y).coef_, kind(0.01).fit(X, y).coef_)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_full_one_hot_columns_get_the_least_norm(intercept, container):
    X, y = sample()
    X = np.hstack((X + 5, np.eye(3)[np.arange(60) % 3], np.eye(4)[np.arange(60) % 4]))
    ours, theirs = both("LinearRegression", fit_intercept=intercept)
    with pytest.warns(RankWarning, match="least norm"):
        ours.fit(container(X), y)
    theirs.fit(X, y)
    close(ours.coef_, theirs.coef_)
    close(ours.intercept_, theirs.intercept_)
    close(ours.singular_, theirs.singular_, atol=1e-13)
    assert ours.rank_ == theirs.rank_


@pytest.mark.parametrize("unit", [1e-30, 1e-9, 1e9, 1e30])
@pytest.mark.parametrize("column", [0, 2])
def test_a_unit_erases_no_coefficient_beside_aliased_columns(unit, column):
    X, y = sample()
    plain = fitline.LinearRegression().fit(X, y)
    scales = np.where(np.arange(5) == column, unit, 1.0)
    wider = np.column_stack((X, 0.1 * X[:, 0] + 0.7 * X[:, 1])) * scales
    model = fitline.LinearRegression().fit(wider, y)
    close((model.coef_ * scales)[2:4], plain.coef_[2:], rtol=1e-13)
    close(model.predict(wider), plain.predict(X))


@pytest.mark.parametrize("name", ["LassoCV", "ElasticNetCV", "RidgeCV"])
def test_groups_are_routed_to_the_splitter(name):
    (X, y), groups = sample(), np.arange(60) % 7
    kind = getattr(fitline, name)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = kind(cv=GroupKFold(3)).fit(X, y, groups=groups)
    listed = kind(cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y)
    scores = "scores_" if name == "RidgeCV" else "mse_path_"
    close(getattr(routed, scores), getattr(listed, scores))


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "RidgeCV", "Lasso"])
@pytest.mark.parametrize("intercept", [True, False])
def test_shapes_for_one_column_of_targets(name, intercept):
    X, y = sample()
    ours, theirs = (model.fit(X, y[:, None]) for model in both(name, fit_intercept=intercept))
    assert ours.coef_.shape == theirs.coef_.shape
    assert np.shape(ours.intercept_) == np.shape(theirs.intercept_)


@pytest.mark.filterwarnings("ignore::fitline.errors.ConvergenceWarning")
def test_the_duality_gap_bounds_the_excess():
    X, y = sample(40, 200)

    def objective(model):
        return np.mean((y - model.predict(X)) ** 2) / 2 + 0.01 * np.abs(model.coef_).sum()

    early, done = fitline.Lasso(0.01, max_iter=1).fit(X, y), fitline.Lasso(0.01).fit(X, y)
    assert early.dual_gap_ >= objective(early) - objective(done) > 1e-6 > 1e3 * done.dual_gap_
    close(done.sparse_coef_.toarray()[0], done.coef_)


def test_coefficients_set_by_hand_predict():
    fresh, online = fitline.Ridge(), fitline.Ridge().partial_fit(*sample())
    fresh.coef_, fresh.intercept_ = [1, 2], 3
    close(fresh.predict([[1, 1]]), [6])
    with pytest.raises(DataError, match="coef_ is for 2"):
        fresh.predict([[1, 1, 1]])
    online.coef_ = np.zeros(4)
    close(online.intercept_, online.predict(np.ones((1, 4)))[0])


def test_ransac_agrees_whoever_runs_it():
    X, y = sample()
    y[::6] += 50
    theirs = linear_model.RANSACRegressor(random_state=1).fit(X, y)
    for model in both("RANSACRegressor", fitline.LinearRegression(), random_state=1):
        close(model.fit(X, y).predict(X), theirs.predict(X))
        assert not model.inlier_mask_[::6].any()


@pytest.mark.parametrize("classes", [2, 3])
def test_ridge_classifier(classes):
    X, y = sample()
    ours, theirs = both("RidgeClassifier", 3.0, class_weight="balanced")
    y, w = np.digitize(y, [1, 3][: classes - 1]), 1.0 + np.arange(60) % 3
    close(ours.fit(X, y, w).decision_function(X), theirs.fit(X, y, w).decision_function(X))


@pytest.mark.filterwarnings("ignore::fitline.errors.ConvergenceWarning")
def test_the_perceptron_takes_penalties_a_start_and_held_out_rows():
    X, y = sample(400, 20)
    y = y > 0
    plain = fitline.Perceptron(max_iter=20).fit(X, y)
    l1, l2 = (fitline.Perceptron(penalty=p, alpha=0.02, max_iter=20) for p in ("l1", "l2"))
    assert (l1.fit(X, y).coef_ == 0).any() and l1.score(X, y) > 0.75
    assert np.linalg.norm(l2.fit(X, y).coef_) < np.linalg.norm(plain.coef_) / 2
    early = fitline.Perceptron(early_stopping=True).fit(X, y)
    assert early.n_iter_ < 30 and early.score(X, y) > 0.85
    three = np.digitize(X[:, 0], [-0.5, 0.5])
    warm = fitline.Perceptron(warm_start=True).fit(X[:60], three[:60])
    assert warm.n_iter_ > 1 and warm.fit(X[:60], three[:60]).mistakes_.tolist() == [0]


def farthest_column(a, b):
    return np.abs(a - b).max()


@pytest.mark.parametrize(
    "metric",
    ["precomputed", "jaccard", "haversine", "correlation", "nan_euclidean", farthest_column],
)
def test_distances_agree(metric):
    X, y = sample(30, 30)
    if metric == "nan_euclidean":
        X[X > 1] = np.nan
    X = {"precomputed": np.abs(X - X.T), "jaccard": X > 0, "haversine": X[:, :2] / 3}.get(metric, X)
    ours, theirs = (m.fit(X, y) for m in both("KNeighborsRegressor", metric=metric))
    close(ours.kneighbors()[0], theirs.kneighbors()[0])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine", "jaccard"])
def test_sparse_neighbours_stay_sparse_and_equal_dense(metric):
    X, y = sample(50, 12)
    X[X < 0.3] = 0
    X[:, 0] += 1e8 * (
        metric == "euclidean"
    )  # the screen must not lose what direct differences keep
    thin = sparse.csr_array(X)
    thin.resize(50, 10**6)
    ours = fitline.KNeighborsRegressor(metric=metric).fit(thin, y)
    dense = fitline.KNeighborsRegressor(metric=metric).fit(X, y)
    assert sparse.issparse(ours._voter.index.x)
    close(ours.kneighbors(thin)[0], dense.kneighbors(X)[0])
    close(ours.predict(None), dense.predict(None))


def test_several_class_targets_equal_one_at_a_time():
    X, y = sample()
    Y = np.column_stack((y > 0, np.digitize(X[:, 0], [-1, 1])))
    apart = [fitline.KNeighborsClassifier().fit(X, own).predict(X) for own in Y.T]
    assert (apart == fitline.KNeighborsClassifier().fit(X, Y).predict(X).T).all()


def test_leave_one_out_keeps_its_digits_on_few_rows():
    X, y = sample(10, 50)
    model = fitline.RidgeCV([1e-7], scoring="r2", store_cv_results=True).fit(X, y)
    close(model.cv_results_[0], fitline.Ridge(1e-7).fit(X[1:], y[1:]).predict(X[:1]))
