"""Each parameter of an estimator, alone and in pairs, changes the result, warns or is refused."""

import inspect
import warnings
from functools import cache
from itertools import combinations

import numpy as np
import pytest
from sklearn.base import is_classifier

import fitline
from fitline.errors import OptionError, UnusedParameterWarning

DIRECT = {"fit_intercept": False, "positive": True, "forgetting": 0.97}
LASSO = {"alpha": 0.02, "fit_intercept": False, "positive": True}
PATH = {"eps": 0.1, "alphas": (0.01, 0.3), "cv": 3, "fit_intercept": False, "positive": True}
NEAR = {
    "n_neighbors": 9,
    "weights": "distance",
    "metric": "cosine",
    "p": 3,
    "metric_params": {"p": 1},
}
CHANGES = {
    "LinearRegression": DIRECT,
    "Ridge": DIRECT | {"alpha": 30.0},
    "RidgeCV": {
        "alphas": (3.0, 50.0),
        "fit_intercept": False,
        "scoring": "neg_mean_absolute_error",
        "cv": 3,
        "store_cv_results": True,
        "alpha_per_target": True,
    },
    "Lasso": LASSO,
    "ElasticNet": LASSO | {"l1_ratio": 0.1},
    "LassoCV": PATH,
    "ElasticNetCV": PATH | {"l1_ratio": 0.1},
    "PolynomialRegression": {"degree": 2, "max_degree": 1, "fit_intercept": False},
    "GradientDescentRegressor": {
        "method": "sgd",
        "learning_rate": 1e-3,
        "scale": False,
        "max_iter": 3,
        "batch_size": 7,
        "tol": 0.01,
        "penalty": "l1",
        "alpha": 0.1,
        "l1_ratio": 0.9,
        "loss": "huber",
        "epsilon": 0.5,
        "fit_intercept": False,
    },
    "LeastSquaresClassifier": {"rule": "argmax", "alpha": 30.0},
    "Perceptron": {
        "max_iter": 40,
        "scale": False,
        "eta0": 0.5,
        "fit_intercept": False,
        "shuffle": False,
        "random_state": 1,
        "class_weight": {0: 3.0},
        "tol": 0.5,
        "n_iter_no_change": 2,
        "penalty": "l1",
        "alpha": 0.1,
        "l1_ratio": 0.9,
        "early_stopping": True,
        "validation_fraction": 0.3,
    },
    "KNeighborsClassifier": NEAR,
    "KNeighborsRegressor": NEAR,
}
# These are limits that easy data never reach, or choices that must not change an answer.
NEUTRAL = {
    "copy_X",
    "n_jobs",
    "random_state",
    "warm_start",
    "tol",
    "max_iter",
    "shuffle",
    "algorithm",
    "leaf_size",
    "solver",
    "gcv_mode",
    "precompute",
    "selection",
    "verbose",
}
# Of two rules for stopping the first to apply decides, and rows in order need no seed.
OVERRULED = [{"max_iter", "tol"}, {"shuffle", "random_state"}, {"max_iter", "early_stopping"}]

# The parameter that is refused or unused, the one that decides it, and the cause in the message.
REFUSED_WITH = {
    ("store_cv_results", "cv"): "go with leave-one-out",
    ("alpha_per_target", "cv"): "go with leave-one-out",
    ("batch_size", "method"): "batch_size goes with method='minibatch'",
    ("metric_params", "metric"): "metric_params for 'cosine' can hold nothing",
}
UNUSED_WITH = {
    ("eps", "alphas"): "eps=0.1 has no effect with a list of alphas",
    ("max_degree", "degree"): "max_degree=1 has no effect with a fixed degree",
    ("p", "metric"): "p=3 has no effect unless metric='minkowski'",
    ("p", "metric_params"): "p=3 has no effect beside the p of metric_params",
}


def complaints(name, chosen):
    """The word that the outcome must start with and the causes it must give, if it is no fit."""
    refused = [cause for pair, cause in REFUSED_WITH.items() if set(pair) == set(chosen)]
    unused = [cause for pair, cause in UNUSED_WITH.items() if set(pair) == set(chosen)]
    if "epsilon" in chosen and "loss" not in chosen:
        refused.append("epsilon goes with loss='huber'")
    if name in ("GradientDescentRegressor", "Perceptron"):
        if "alpha" in chosen and "penalty" not in chosen:
            unused.append("alpha=0.1 has no effect without a penalty")
        if "l1_ratio" in chosen:
            unused.append("l1_ratio=0.9 has no effect unless penalty='elasticnet'")
    if "validation_fraction" in chosen and "early_stopping" not in chosen:
        unused.append("validation_fraction=0.3 has no effect without early_stopping")
    if "n_iter_no_change" in chosen and not {"tol", "early_stopping"} & set(chosen):
        unused.append("n_iter_no_change=2 has no effect without tol")
    return ("refused", refused) if refused else ("unused", unused)


@cache
def outcome(name, chosen):
    """What a user could see of the fit, or the word for what happened in its place."""
    r = np.random.default_rng(0)
    X = r.normal(size=(90, 3)) * [1, 2, 0.5] + 0.5
    y = 3 + X @ [2, -2, 1] + X[:, 0] ** 2 + r.standard_t(3, 90)
    model = getattr(fitline, name)(**{key: CHANGES[name][key] for key in chosen})
    if is_classifier(model):
        y = np.digitize(y, [2, 6])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            model.fit(X, np.c_[y, X[:, 1] ** 3] if name == "RidgeCV" else y)
        except OptionError as error:
            return f"refused: {error}"
    unused = [str(w.message) for w in caught if w.category is UnusedParameterWarning]
    if unused:
        return f"unused: {unused}"
    seen = [getattr(model, key) for key in sorted(vars(model)) if key.endswith("_")]
    return repr([*seen, getattr(model, "predict_proba", model.predict)(X + 0.1).tolist()])


@pytest.mark.parametrize("name", CHANGES)
def test_no_parameter_is_ignored(name):
    assert set(inspect.signature(getattr(fitline, name)).parameters) <= {*CHANGES[name], *NEUTRAL}
    for chosen in (*combinations(CHANGES[name], 1), *combinations(CHANGES[name], 2)):
        seen = outcome(name, chosen)
        word, causes = complaints(name, chosen)
        if causes:
            assert seen.startswith(word) and all(cause in seen for cause in causes), (chosen, seen)
            continue
        assert not seen.startswith(("refused", "unused")), chosen
        if set(chosen) not in OVERRULED:
            for key in chosen:
                assert seen != outcome(name, tuple(k for k in chosen if k != key)), (key, chosen)


@pytest.mark.parametrize("name", CHANGES)
def test_a_word_is_no_flag(name):
    estimator = getattr(fitline, name)
    for key, default in estimator().get_params().items():
        if isinstance(default, bool):
            with pytest.raises(OptionError, match=f"{key} must be True or False"):
                estimator(**{key: "no"}).fit(np.eye(6), [0, 1] * 3)
