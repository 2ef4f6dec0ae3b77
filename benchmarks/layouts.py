"""Every estimator beside the one that it replaces, on each shape and layout of X."""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import linear_model, neighbors
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import fitline
from benchmarks import data
from benchmarks.harness import Peer, Race, run_race

Maker = Callable[[], Any]


def namesakes(name: str, **options: Any) -> tuple[Maker, Maker]:
    theirs = getattr(linear_model, name, None) or partial(getattr(neighbors, name), n_jobs=-1)
    return partial(getattr(fitline, name), **options), partial(theirs, **options)


RIVALS: dict[str, tuple[Maker, Maker]] = {
    "LinearRegression": namesakes("LinearRegression"),
    "PolynomialRegression": (
        lambda: fitline.PolynomialRegression(2),
        lambda: make_pipeline(PolynomialFeatures(2), linear_model.LinearRegression()),
    ),
    "Ridge": namesakes("Ridge"),
    "RidgeCV": namesakes("RidgeCV"),
    "Lasso": namesakes("Lasso", alpha=0.05),
    "LassoCV": namesakes("LassoCV"),
    "ElasticNet": namesakes("ElasticNet", alpha=0.05),
    "ElasticNetCV": namesakes("ElasticNetCV"),
    "GradientDescentRegressor": (
        fitline.GradientDescentRegressor,
        lambda: linear_model.SGDRegressor(penalty=None, random_state=0),
    ),
    "LeastSquaresClassifier": (fitline.LeastSquaresClassifier, linear_model.RidgeClassifier),
    "LeastSquaresClassifier(alpha=1)": (
        lambda: fitline.LeastSquaresClassifier(alpha=1),
        linear_model.RidgeClassifier,
    ),
    "Perceptron": namesakes("Perceptron", max_iter=5, tol=None),
    "KNeighborsClassifier": namesakes("KNeighborsClassifier"),
    "KNeighborsRegressor": namesakes("KNeighborsRegressor"),
}
SHAPES = {"tiny": (60, 3), "wide": (200, 1500), "ten times": (1_000_000, 20)}
USUAL = 100_000, 20
LAYOUTS = (*SHAPES, "usual", "Fortran", "float32", "pandas", "weights", "collinear", "predict")
_QUERIES = 1000


def on_layout(name: str, layout: str) -> Race:
    """Answers agree if our score on the training rows is as high, to within 0.01."""
    n, p = SHAPES.get(layout, USUAL)
    X: Any
    X, y = data.standard_columns(n, min(p, 5) if name == "PolynomialRegression" else p)
    ours, theirs = RIVALS[name]
    if is_classifier(ours()):
        y = (y > np.median(y)).astype(int)
    if layout == "collinear":
        X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
    convert = {"Fortran": np.asfortranarray, "float32": np.float32, "pandas": pd.DataFrame}
    X = convert.get(layout, np.asarray)(X)
    weights = np.random.default_rng(1).uniform(0.5, 2, n) if layout == "weights" else None
    some = slice(_QUERIES if "Neighbors" in name else None)

    def runner(make: Maker) -> Callable[[], Any]:
        def fit() -> Any:
            model = make()
            step = "linearregression__" if hasattr(model, "steps") else ""
            return model.fit(X, y, **{} if weights is None else {step + "sample_weight": weights})

        def predict(model: Any) -> Any:
            model.predict(X[some])
            return model

        if layout == "predict":
            return partial(predict, fit())
        return (lambda: predict(fit())) if "Neighbors" in name else fit  # whose work is in predict

    def as_good(a: Any, b: Any) -> bool:
        return bool(a.score(X[some], y[some]) >= b.score(X[some], y[some]) - 0.01)

    return Race(runner(ours), [Peer("scikit-learn", runner(theirs), 1, as_good)])


def cell(name: str, layout: str) -> str:
    """The peer's time over ours, in bold where that is below 1."""
    if (name.startswith("KNeighbors") and layout == "weights") or (name, layout) == (
        "PolynomialRegression",
        "wide",
    ):
        return ""
    (outcome,) = run_race(on_layout(name, layout))
    if not outcome.agreed:
        return "ANSWERS DIFFER"
    return f"{outcome.ratio:.1f}" if outcome.ratio >= 1 else f"**{outcome.ratio:.2f}**"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(f"| Estimator | {' | '.join(LAYOUTS)} |\n|---|{'--:|' * len(LAYOUTS)}")
    for chosen in sys.argv[1:] or RIVALS:
        print(
            f"| {chosen} | {' | '.join(cell(chosen, layout) for layout in LAYOUTS)} |", flush=True
        )
