"""Descent, penalties and online learning.

Answers agree if our loss is no higher than the peer's.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model

import fitline
from benchmarks import data
from benchmarks.harness import Peer, Race, case, near


def no_higher(ours: Any, theirs: Any) -> bool:
    return bool(np.all(ours() <= theirs() * (1 + 1e-6)))


def stochastic(n: int, p: int, target: float) -> Race:
    X, y = data.standard_columns(n, p)

    def fitter(model: Any) -> Any:
        return lambda: (model.fit(X, y), lambda: np.mean((model.predict(X) - y) ** 2))[1]

    peer = Peer(
        "SGDRegressor",
        fitter(linear_model.SGDRegressor(penalty=None, random_state=0)),
        target,
        no_higher,
    )
    return Race(fitter(fitline.GradientDescentRegressor("sgd")), [peer])


def lasso_loss(X: Any, y: Any, coef: Any, alphas: Any) -> Any:
    return ((X @ coef - y[:, None]) ** 2).mean(axis=0) / 2 + alphas * np.abs(coef).sum(axis=0)


def lasso_cv(n: int, p: int, target: float) -> Race:
    X, y = data.standard_columns(n, p)

    def agrees(ours: Any, theirs: Any) -> bool:
        alpha = theirs.alpha_
        at_alpha = fitline.Lasso(alpha).fit(X, y).coef_
        losses = lasso_loss(X, y - y.mean(), np.c_[at_alpha, theirs.coef_], alpha)
        return losses[0] <= losses[1] * (1 + 1e-9) and near(
            ours.score(X, y), 1 - np.var(y - X @ theirs.coef_) / y.var(), 1e-3
        )

    peers = [Peer("scikit-learn", lambda: linear_model.LassoCV(cv=5).fit(X, y), target, agrees)]
    if target > 1:
        import glum
        from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers

        def by_skglm() -> Any:
            """Its path on each fold, then one fit."""
            alphas = np.geomspace(top := np.abs(X.T @ y).max() / n, top / 1000, 100)
            errors = np.zeros(100)
            for test in np.array_split(np.arange(n), 5):
                x, centred = np.asfortranarray(np.delete(X, test, 0)), np.delete(y, test) - y.mean()
                coef = skglm.Lasso(fit_intercept=False).path(x, centred, alphas)[1]
                errors += ((X[test] @ coef + y.mean() - y[test, None]) ** 2).mean(axis=0)
            model = GeneralizedLinearEstimator(
                datafits.Quadratic(), penalties.L1(alphas[errors.argmin()]), solvers.AndersonCD()
            ).fit(X, y)
            model.alpha_ = alphas[errors.argmin()]
            return model

        import skglm

        by_glum = glum.GeneralizedLinearRegressorCV(l1_ratio=1, cv=5, min_alpha_ratio=1e-3)
        peers += [
            Peer("glum", lambda: by_glum.fit(X, y), 2, agrees),
            Peer("skglm", by_skglm, 2, agrees),
        ]
    return Race(lambda: fitline.LassoCV(cv=5).fit(X, y), peers)


def ridge_cv(n: int, p: int, target: float) -> Race:
    X, y = data.standard_columns(n, p)
    alphas = np.geomspace(1e-3, 1e4, 50)
    peer = Peer("scikit-learn", lambda: linear_model.RidgeCV(alphas).fit(X, y).best_score_, target)
    return Race(lambda: fitline.RidgeCV(alphas).fit(X, y).best_score_, [peer])


def lasso_path(n: int, p: int, density: float = 1) -> Race:
    import skglm

    r = np.random.default_rng(0)
    if density == 1:
        X = np.asfortranarray(r.standard_normal((n, p)) + 0.5 * r.standard_normal((n, 1)))
    else:
        X = sparse.csc_matrix(
            sparse.random_array((n, p), density=density, rng=r, data_sampler=r.standard_normal)
        )
    y = X[:, : n // 20] @ r.normal(size=n // 20)
    y += 0.3 * y.std() * r.standard_normal(n)
    alphas = np.geomspace(top := np.abs(X.T @ y).max() / n, top / 100, 100)

    def loss_of(path: Any) -> Any:
        return lambda: (coef := path()[1], lambda: lasso_loss(X, y, coef, alphas))[1]

    return Race(
        loss_of(lambda: fitline.Lasso.path(X, y, alphas=alphas)),
        [
            Peer(
                "scikit-learn",
                loss_of(lambda: linear_model.lasso_path(X, y, alphas=alphas)),
                2,
                no_higher,
            ),
            Peer(
                "skglm",
                loss_of(
                    lambda: skglm.Lasso(fit_intercept=False, tol=1e-4 * top).path(X, y, alphas)
                ),
                1,
                no_higher,
            ),
        ],
    )


def one_row_at_a_time(predicting: bool) -> Race:
    X, y = data.standard_columns(2000, 20)

    def learner(estimator: Any) -> Any:
        def run() -> Any:
            model = estimator().partial_fit(X[:100], y[:100])
            for i in range(100, 1100):
                if predicting:
                    model.predict(X[i : i + 1])
                model.partial_fit(X[i : i + 1], y[i : i + 1])
            error = np.mean((model.predict(X[:1100]) - y[:1100]) ** 2)
            return lambda: error

        return run

    return Race(
        learner(fitline.LinearRegression),
        [
            Peer(
                "SGDRegressor",
                learner(linear_model.SGDRegressor),
                3 if predicting else 5,
                no_higher,
            )
        ],
    )


def single(name: str, n: int, p: int) -> Race:
    X, y = data.standard_columns(n, p)
    ours, theirs = (getattr(library, name)(0.05) for library in (fitline, linear_model))
    return Race(
        lambda: ours.fit(X, y).predict(X[:50]),
        [
            Peer(
                "scikit-learn",
                lambda: theirs.fit(X, y).predict(X[:50]),
                1,
                lambda a, b: near(a, b, 0.01),
            )
        ],
    )


case("method='sgd', 500k x 50", stochastic, 500_000, 50, 3)
case("method='sgd', 5,000 x 10", stochastic, 5000, 10, 1)
case("LassoCV(cv=5), 500k x 50", lasso_cv, 500_000, 50, 10)
case("LassoCV(cv=5), 500 x 10", lasso_cv, 500, 10, 1)
case("RidgeCV, 50 alphas, 500k x 50", ridge_cv, 500_000, 50, 15)
case("RidgeCV, 50 alphas, 500 x 10", ridge_cv, 500, 10, 1)
case("lasso path, 500 x 20,000", lasso_path, 500, 20_000)
case("lasso path, 50k x 200k sparse", lasso_path, 50_000, 200_000, 2e-4)
case("partial_fit, 1,000 single rows of 20 columns", one_row_at_a_time, False)
case("partial_fit, the same with a prediction before each", one_row_at_a_time, True)
for _name in ("Ridge", "Lasso"):
    case(f"{_name}, 200 x 5", single, _name, 200, 5)
    case(f"{_name}, 200k x 100", single, _name, 200_000, 100)
    case(f"{_name}, 300 x 5,000", single, _name, 300, 5000)
