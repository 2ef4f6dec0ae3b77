"""Every search against direct differences."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import close
from scipy.spatial.distance import cdist
from sklearn import neighbors

import fitline
from fitline import KNeighborsClassifier, KNeighborsRegressor
from fitline.errors import DataError

ALGORITHMS = ["kd_tree", "brute"]


def awkward(kind, n, p, seed):
    r = np.random.default_rng(seed)
    X = r.normal(size=(n + 60, p))
    if kind == "duplicates":
        X = X[r.integers(20, size=len(X))].round()
    elif kind == "offset":
        X += 1.8e9 * (np.arange(p) == 0)
    elif kind == "tiny gaps":
        X = 1e3 * X[r.integers(3, size=len(X))] + 1e-9 * X
    elif kind == "scales":
        X *= 10.0 ** r.uniform(-60, 60, p)
    elif kind == "far queries":
        X[n:] *= 1e30
    elif kind == "heavy tails":
        X = np.exp(6 * X)
    elif kind == "spectrum":
        X = (X / np.arange(1, p + 1) ** 1.5) @ np.linalg.qr(r.normal(size=(p, p)))[0] + 1e4
    return X[np.argsort(X[:n, 0])], np.vstack((X[n:], X[:5]))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    "kind",
    ["duplicates", "offset", "tiny gaps", "scales", "far queries", "heavy tails", "spectrum"],
)
@pytest.mark.parametrize(("n", "p"), [(7, 1), (500, 3), (30_000, 2), (900, 21), (10_000, 70)])
def test_euclidean_searches_are_exact(n, p, kind, algorithm):
    X, Q = awkward(kind, n, p, seed=n)
    model = KNeighborsRegressor(7, algorithm=algorithm).fit(X, X[:, 0])
    distances, rows = model.kneighbors(Q)
    direct = np.sqrt(cdist(Q, X, "sqeuclidean"))
    close(distances, np.sort(direct)[:, :7], 1e-14)
    close(distances, np.take_along_axis(direct, rows, 1), 1e-14)
    if kind in ("duplicates", "offset", "spectrum"):
        assert (rows == np.argsort(direct, kind="stable")[:, :7]).all()
    if (kind, algorithm, p) == ("spectrum", "brute", 70):
        assert model._voter.index._compiled.axes is not None


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("seed", range(12))
def test_tree_and_brute_force_agree_to_the_bit_on_tied_rows(seed, metric):
    r = np.random.default_rng(seed)
    n, p, k = int(10 ** r.uniform(1.7, 4.5)), r.integers(1, 10), r.choice([1, 5, 16, 17, 40])
    X = 0.1 * r.integers(r.choice([1, 2, 10, 1000], p), size=(n + 50, p))
    tree, brute = (
        KNeighborsRegressor(k, algorithm=algorithm, metric=metric, leaf_size=leaf_size)
        .fit(X[:n], X[:n, 0])
        .kneighbors(X[n:])
        for algorithm, leaf_size in (("kd_tree", r.choice([1, 7, 30])), ("brute", 30))
    )
    assert (tree[0] == brute[0]).all()
    assert (tree[1] == brute[1]).all()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    "metric", ["cityblock", "chebyshev", "minkowski", "cosine", "hamming", "mahalanobis"]
)
@pytest.mark.parametrize("p", [3, 19])
def test_metrics_agree_with_scipy(metric, algorithm, p):
    X, Q = (
        values.round(0 if metric == "hamming" else 9) + 0.5
        for values in awkward("", 800, p, seed=1)
    )
    options = {"minkowski": {"p": 3}, "mahalanobis": {"VI": np.linalg.inv(np.cov(X.T))}}.get(
        metric, {}
    )
    model = KNeighborsRegressor(metric=metric, algorithm=algorithm, p=options.get("p", 2)).fit(
        X, X[:, 0]
    )
    close(model.kneighbors(Q)[0], np.sort(cdist(Q, X, metric, **options))[:, :5], 1e-9, 1e-14)


def test_gower_on_a_mixed_table():
    table = pd.DataFrame(
        {"age": [20, 30, 60], "town": ["a", "b", "b"], "owner": [True, False, True]}
    )
    model = KNeighborsClassifier(3, metric="gower").fit(table, [0, 1, 1])
    distances, rows = model.kneighbors(
        pd.DataFrame({"age": [30], "town": ["new"], "owner": [True]})
    )
    close(distances[0], np.array([0.25 + 1, 0.75 + 1, 2]) / 3)
    assert rows.tolist() == [[0, 2, 1]]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("direction", [1, -1])
def test_rows_tied_at_the_kth_distance_share_the_vote(algorithm, direction):
    y = np.r_[[0] * 10, [1] * 90][::direction]
    close(
        KNeighborsClassifier(algorithm=algorithm).fit(np.zeros((100, 1)), y).predict_proba([[0.0]]),
        [[0.1, 0.9]],
    )
    X, values = (
        np.array([[0.0], [1], [-1], [1], [5]])[::direction],
        np.array([6.0, 3, 0, 0, 99])[::direction],
    )
    close(KNeighborsRegressor(2, algorithm=algorithm).fit(X, values).predict([[0]]), [(6 + 1) / 2])


@pytest.mark.parametrize("k", [2, 4, "auto"])
def test_row_order_and_class_names_do_not_matter(k):
    r = np.random.default_rng(0)
    X, y, Q = r.integers(6, size=(90, 3)), r.integers(3, size=90), r.integers(6, size=(300, 3))
    order, names = r.permutation(90), np.array(["z", "a", "m"])
    assert (
        names[KNeighborsClassifier(k).fit(X, y).predict(Q)]
        == KNeighborsClassifier(k).fit(X[order], names[y[order]]).predict(Q)
    ).all()


def test_a_column_of_unix_times():
    r = np.random.RandomState(12)
    X, Q = r.normal(size=(500, 16)), r.normal(size=(200, 16))
    X[:, 0] += 1.8e9
    Q[:, 0] += 1.8e9
    distances, rows = KNeighborsClassifier(1).fit(X, np.arange(500) % 2).kneighbors(Q)
    assert (rows[:5, 0].tolist(), rows.sum()) == ([276, 458, 179, 459, 60], 48509)
    close(distances[0], [3.446683], 1e-6)


@pytest.mark.parametrize(
    "weights", ["uniform", "distance", lambda d: 1.1 - d / d.max(axis=1, keepdims=True)]
)
def test_without_ties_it_agrees_with_scikit_learn(weights):
    X, Q = awkward("", 300, 4, seed=2)
    y = np.sin(X[:, :2])
    ours, theirs = (
        KNeighborsRegressor("auto", weights=weights).fit(X, y),
        neighbors.KNeighborsRegressor(7, weights=weights).fit(X, y),
    )
    close(ours.scores_[7], -np.mean((theirs.predict(None) - y) ** 2))
    close(ours.set_params(n_neighbors=7).predict(Q), theirs.predict(Q))
    assert (
        ours.kneighbors(return_distance=False) == theirs.kneighbors(return_distance=False)
    ).all()


def test_more_neighbours_than_rows():
    with pytest.raises(DataError, match="only 3 rows"):
        KNeighborsClassifier().fit([[0], [1], [2]], [0, 1, 1]).predict([[0]])


@pytest.mark.parametrize("kind", ["duplicates", "offset", "scales"])
def test_the_uncompiled_search_and_a_pickle_give_the_same_neighbours(kind, compiled):
    X, Q = awkward(kind, 300, 3, seed=2)  # fewer columns than lanes, so the sums are in order
    model = KNeighborsRegressor().fit(X, X[:, 1])
    expected = model.kneighbors(Q)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).kneighbors(Q), expected)
    compiled(False)
    np.testing.assert_array_equal(model.kneighbors(Q), expected)


def test_graphs_and_leaving_one_out_are_scikit_learns():
    X, Q = awkward("", 200, 4, seed=3)
    ours, theirs = (
        k(p=1).fit(X, X[:, 0]) for k in (KNeighborsRegressor, neighbors.KNeighborsRegressor)
    )
    close(ours.predict(None), theirs.predict(None))
    for arguments in ((), (Q, 3, "distance")):
        close(*(model.kneighbors_graph(*arguments).toarray() for model in (ours, theirs)))
    assert ours.effective_metric_ == theirs.effective_metric_


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_no_share_exceeds_one(weights):
    X = np.random.default_rng(0).normal(size=(300, 1))
    for k in range(1, 30):
        model = fitline.KNeighborsClassifier(k, weights=weights).fit(X, X[:, 0] > 0)
        assert model.predict_proba(X + 0.01).max() == 1


@pytest.mark.parametrize("kind", [fitline.KNeighborsClassifier, fitline.KNeighborsRegressor])
def test_a_function_must_give_some_neighbour_weight(kind):
    X, y = np.arange(6.0)[:, None], [0, 0, 0, 1, 1, 1]
    model = kind(2, weights=lambda distances: distances < 1).fit(X, y)
    assert model.predict([[4.2]]) == [1]
    with pytest.raises(fitline.errors.DataError, match="zero to all the neighbours"):
        model.predict([[50.0]])
    infinite = kind(3, weights=lambda distances: np.where(distances == 0, np.inf, 1))
    assert infinite.fit(X, y).predict([[3.0]]) == [1]


def test_a_constant_column_has_no_say_in_standardised_distances():
    X = np.random.default_rng(0).normal(size=(50, 3))
    padded = np.column_stack((X, np.full(50, 0.1)))
    model = KNeighborsRegressor(metric="seuclidean").fit(padded, X[:, 0])
    direct = cdist(X + 1, X, "seuclidean", V=X.var(axis=0, ddof=1))
    close(model.kneighbors(padded + 1)[0], np.sort(direct)[:, :5])
