"""Neighbours (build plus query, all cores for every peer) and the linear classifiers."""

import os
from functools import cache
from itertools import product
from typing import Any
from unittest.mock import patch

import numpy as np
from sklearn import linear_model, neighbors
from threadpoolctl import threadpool_info

import fitline
from benchmarks import data
from benchmarks.harness import Peer, Race, case, near


def points(n: int, p: int, decay: float = 0) -> Any:
    r = np.random.default_rng(0)
    X = r.standard_normal((n, p))
    return (
        X / np.arange(1, p + 1) ** decay @ np.linalg.qr(r.standard_normal((p, p)))[0]
        if decay
        else X
    )


@cache
def best_faiss() -> Any:
    """Its own OpenBLAS is too old to know new processors, so it is told NumPy's kernel."""
    kernels = [pool.get("architecture") for pool in threadpool_info()]
    newest = {"SkylakeX", "Cooperlake", "SapphireRapids"} & set(kernels)
    forced = "SkylakeX" if newest else "Haswell" if {"Haswell", "Zen"} & set(kernels) else None
    with patch.dict(os.environ, {"OPENBLAS_CORETYPE": forced} if forced else {}):
        import faiss
    return faiss


def search(
    n: int,
    p: int,
    queries: int,
    targets: dict[str, float],
    decay: float = 0,
    metric: str = "euclidean",
    shape: str = "normal",
) -> Race:
    r, size = np.random.default_rng(1), (n + queries, p)
    rows = points(*size, decay) if shape == "normal" else r.uniform(size=size)
    if shape == "clustered":
        rows = rows[r.integers(200, size=len(rows))] + r.normal(0, 0.01, size)
    X, Q = np.split(rows, [n])
    single, y = (X.astype(np.float32), Q.astype(np.float32)), np.zeros(n)

    def by(library: Any) -> Any:
        return lambda: (
            library.KNeighborsRegressor(metric=metric, n_jobs=-1).fit(X, y).kneighbors(Q)[0]
        )

    def by_faiss() -> Any:
        index = best_faiss().IndexFlatL2(p)
        index.add(single[0])
        return np.sqrt(index.search(single[1], 5)[0])

    def by_pykdtree() -> Any:
        from pykdtree.kdtree import KDTree

        return KDTree(X).query(Q, 5)[0]

    runs = {"scikit-learn": by(neighbors), "faiss": by_faiss, "pykdtree": by_pykdtree}
    return Race(
        by(fitline),
        [
            Peer(name, runs[name], target, lambda a, b: near(a, b, 1e-4))
            for name, target in targets.items()
        ],
    )


def one_query(n: int, p: int) -> Race:
    X = points(n + 1, p)
    ours, theirs = (
        library.KNeighborsClassifier().fit(X[1:], X[1:, 0] > 0) for library in (fitline, neighbors)
    )
    return Race(
        lambda: ours.predict_proba(X[:1]),
        [Peer("scikit-learn", lambda: theirs.predict_proba(X[:1]), 3)],
    )


def linear(ours: Any, theirs: Any, n: int, p: int, target: float) -> Race:
    X, y = data.standard_columns(n, p)
    y = (y > 0).astype(int)

    def as_accurate(a: Any, b: Any) -> bool:
        return bool(a.score(X, y) >= b.score(X, y) - 0.002)

    return Race(
        lambda: ours.fit(X, y),
        [Peer(type(theirs).__name__, lambda: theirs.fit(X, y), target, as_accurate)],
    )


case("5 neighbours, 50k x 16", search, 50_000, 16, 4096, {"scikit-learn": 4, "faiss": 1.5})
case("5 neighbours, 50k x 64", search, 50_000, 64, 4096, {"scikit-learn": 4, "faiss": 1.5})
case("5 neighbours, 50k x 256", search, 50_000, 256, 4096, {"faiss": 1.2})
case("5 neighbours, 50k x 300, variance 1/j", search, 50_000, 300, 4096, {"faiss": 2}, 0.5)
case("5 neighbours, 50k x 300, variance 1/j^2", search, 50_000, 300, 4096, {"faiss": 2}, 1)
case(
    "5 neighbours, 20k x 30, Manhattan",
    search,
    20_000,
    30,
    2000,
    {"scikit-learn": 3},
    metric="manhattan",
)
for _p, _shape in product((2, 3, 8), ("uniform", "clustered")):
    _sizes = (400_000, _p, 100_000) if _p < 8 else (100_000, _p, 20_000)
    _name = f"5 neighbours, {_sizes[0] // 1000}k x {_p}, {_shape}"
    case(_name, search, *_sizes, {"pykdtree": 2}, shape=_shape)
case("5 neighbours, 300 x 4", search, 300, 4, 100, {"scikit-learn": 1})
case("neighbours of one query, 50k x 3", one_query, 50_000, 3)
case("neighbours of one query, 50k x 64", one_query, 50_000, 64)
for _n, _p, _target in ((500_000, 50, 3), (500, 10, 1)):
    _perceptrons = fitline.Perceptron(max_iter=5), linear_model.Perceptron(max_iter=5, tol=None)
    case(f"perceptron, 5 shuffled epochs, {_n:,} x {_p}", linear, *_perceptrons, _n, _p, _target)
    case(
        f"least-squares classifier, {_n:,} x {_p}",
        linear,
        fitline.LeastSquaresClassifier(),
        linear_model.RidgeClassifier(),
        _n,
        _p,
        _target,
    )
