"""Logistic and Poisson regression. Every contender has its defaults, and ours must fit as well."""

from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import sparse, special
from sklearn import linear_model

import fitline
from benchmarks import data
from benchmarks.harness import Peer, Race, case


def _predictors(X: Any, count: int) -> Any:
    """Random combinations of the columns, with mean 0 and variance 1."""
    coef = np.random.default_rng(1).normal(size=(X.shape[1], count))
    eta = X @ (coef if sparse.issparse(X) else coef / X.std(axis=0)[:, None])
    return (eta - eta.mean(axis=0)) / eta.std(axis=0)


def _classes(X: Any, count: int) -> Any:
    noise = np.random.default_rng(2).gumbel(size=(X.shape[0], count))
    return (_predictors(X, count) + noise).argmax(axis=1)


def _logistic_loss(model: Any, X: Any, y: Any) -> float:
    eta = X @ np.atleast_2d(model.coef_).T + model.intercept_
    eta = np.column_stack((np.zeros(len(y)), eta)) if eta.shape[1] == 1 else eta
    own = special.log_softmax(eta, axis=1)[np.arange(len(y)), y]
    return float(np.square(model.coef_).sum() / 2 - own.sum())


def _poisson_loss(model: Any, X: Any, y: Any) -> float:
    eta = X @ model.coef_ + model.intercept_
    deviances = special.xlogy(y, y) - y * eta - y + np.exp(eta)
    return float(deviances.mean() + model.alpha * np.square(model.coef_).sum() / 2)


def _race(X: Any, y: Any, loss: Any, ours: Any, peers: list[tuple[str, Any, float]]) -> Race:
    def no_worse(own: Any, theirs: Any) -> bool:
        return loss(own, X, y) <= loss(theirs, X, y) * (1 + 1e-12)

    def fitter(model: Any) -> Any:
        return lambda: model.fit(X, y)

    return Race(
        fitter(ours), [Peer(name, fitter(peer), target, no_worse) for name, peer, target in peers]
    )


def logistic(n: int, p: int, classes: int, target: float, intel: float = 0) -> Race:
    X, _ = data.standard_columns(n, p)
    peers = [("scikit-learn", linear_model.LogisticRegression(), target)]
    if intel and find_spec("sklearnex"):
        from sklearnex.linear_model import LogisticRegression

        peers.append(("scikit-learn-intelex", LogisticRegression(), intel))
    return _race(X, _classes(X, classes), _logistic_loss, fitline.LogisticRegression(), peers)


def raw_logistic(n: int, p: int) -> Race:
    X, _ = data.columns(n, p)
    newton = linear_model.LogisticRegression(solver="newton-cholesky")
    peers = [("scikit-learn, Newton-Cholesky", newton, 5.0)]
    if find_spec("glum"):
        from glum import GeneralizedLinearRegressor

        peers.append(("glum", GeneralizedLinearRegressor(family="binomial", alpha=1 / n), 5.0))
    return _race(X, _classes(X, 2), _logistic_loss, fitline.LogisticRegression(), peers)


def sparse_logistic(n: int, p: int, per_row: int) -> Race:
    r = np.random.default_rng(0)
    X = sparse.random_array((n, p), density=per_row / p, format="csr", rng=r)
    peers = [("scikit-learn", linear_model.LogisticRegression(), 2.0)]
    return _race(X, _classes(X, 2), _logistic_loss, fitline.LogisticRegression(), peers)


def poisson(n: int, p: int, target: float) -> Race:
    X, _ = data.standard_columns(n, p)
    y = np.random.default_rng(2).poisson(np.exp(0.5 + _predictors(X, 1)[:, 0] / 2)).astype(float)
    peers = [("scikit-learn", linear_model.PoissonRegressor(alpha=1e-4), target)]
    return _race(X, y, _poisson_loss, fitline.PoissonRegressor(alpha=1e-4), peers)


case("LogisticRegression 1M x 50, standard units", logistic, 1_000_000, 50, 2, 1, intel=3)
case("LogisticRegression 2M x 10, standard units", logistic, 2_000_000, 10, 2, 1, intel=3)
case("LogisticRegression 1M x 50, raw units", raw_logistic, 1_000_000, 50)
case("LogisticRegression 2M x 10, raw units", raw_logistic, 2_000_000, 10)
case("LogisticRegression 200k x 50, 10 classes", logistic, 200_000, 50, 10, 2)
case("LogisticRegression sparse 100k x 100k, 50 a row", sparse_logistic, 100_000, 100_000, 50)
case("LogisticRegression 200 x 10", logistic, 200, 10, 2, 1)
case("PoissonRegressor 1M x 20", poisson, 1_000_000, 20, 2)
case("PoissonRegressor 200 x 10", poisson, 200, 10, 1)
