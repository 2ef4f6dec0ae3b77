"""Formulas, commands and first calls, beside the script that a user would write in their place."""

import json
import os
import pickle
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
import statsmodels.formula.api as smf
from sklearn import linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fitline
from benchmarks import data
from benchmarks.harness import FITLINE, Peer, Race, case, near, process, scratch, script
from benchmarks.regression import command_line


def formula_option(n: int, name: str) -> Race:
    frame, formula = data.table(n)
    frame["w"], frame["c"] = 1 + np.arange(n) % 3, np.arange(n) % 50

    def ols(**options: Any) -> Any:
        return smf.ols(formula, frame).fit(**options)

    options, peer = {
        "weights": ({"weights": "w"}, lambda: smf.wls(formula, frame, weights=frame.w).fit()),
        "HC3": ({"se": "HC3"}, lambda: ols(cov_type="HC3")),
        "cluster": (
            {"cluster": "c"},
            lambda: ols(cov_type="cluster", cov_kwds={"groups": frame.c}),
        ),
        "Newey-West": ({"lag": 4}, lambda: ols(cov_type="HAC", cov_kwds={"maxlags": 4})),
        "Huber": ({"loss": "huber"}, lambda: smf.rlm(formula, frame).fit()),
        "AR(1)": ({"errors": "ar1"}, lambda: smf.glsar(formula, frame, rho=1).iterative_fit()),
    }[name]
    return Race(
        lambda: fitline.fit(formula, frame, **options).coefficients["se"][1],
        [Peer("statsmodels", lambda: peer().bse["x0"], 1, lambda a, b: near(a, b, 0.02))],
    )


def formula_penalty(n: int, penalty: str) -> Race:
    frame, formula = data.table(n)

    def theirs() -> float:
        X = pl.from_pandas(frame).drop("y").to_dummies("g", drop_first=True).to_numpy()
        ridge = linear_model.RidgeCV(n * np.geomspace(1e3, 1e-7, 100))
        model = ridge if penalty == "ridge" else linear_model.LassoCV(cv=10, eps=1e-4)
        return make_pipeline(StandardScaler(), model).fit(X, frame.y).score(X, frame.y)

    return Race(
        lambda: fitline.fit(formula, frame, penalty=penalty).stats.r2,
        [Peer("scikit-learn", theirs, 1, lambda a, b: near(a, b, 0.01))],
    )


def formula_predict(n: int, interval: str | None) -> Race:
    frame, formula = data.table(max(n, 1000))
    ours, theirs = fitline.fit(formula, frame), smf.ols(formula, frame).fit()
    new = frame[:n]
    if interval is None:
        return Race(
            lambda: ours.predict(new)["fit"], [Peer("statsmodels", lambda: theirs.predict(new))]
        )
    peer = Peer("statsmodels", lambda: theirs.get_prediction(new).conf_int(obs=True)[:, 0])
    return Race(lambda: ours.predict(new, interval)["low"], [peer])


def group_predictions(count: int, size: int) -> Race:
    import polars_ols  # noqa: F401

    frame, _ = data.table(count * size, 3)
    frame["g"] = np.random.default_rng(0).permutation(np.arange(count * size) % count)
    table = pl.from_pandas(frame)
    fitted = pl.col("y").least_squares.ols(*map(pl.col, ("x0", "x1", "x2")), add_intercept=True)
    return Race(
        lambda: fitline.fit("y ~ x0 + x1 + x2", table, by="g").predict(table)["fit"],
        [Peer("polars-ols", lambda: table.select(fitted.over("g"))["y"], 2)],
    )


def predict_command(n: int) -> Race:
    frame, _ = data.table(n)
    pl.from_pandas(frame).write_csv(path := scratch("new.csv"), float_precision=5)
    names = [f"x{j}" for j in range(10)]
    model = fitline.fit("y ~ " + " + ".join(names), path)
    model.save(saved := scratch("model.json"))
    X, ours, theirs = frame[names].to_numpy(), scratch("ours.csv"), scratch("theirs.csv")
    with open(pickled := scratch("model.pickle"), "wb") as stream:
        pickle.dump(linear_model.LinearRegression(tol=1e-12).fit(X, frame.y), stream)
    code = (
        f"import pickle, polars as pl; t = pl.read_csv({path!r})\n"
        f"m = pickle.load(open({pickled!r}, 'rb'))\n"
        f"t.with_columns(fit=m.predict(t.select({names}).to_numpy())).write_csv({theirs!r})"
    )

    def first_rows(output: str, _: str) -> Any:
        return pl.read_csv(output, n_rows=100)["fit"]

    peer = Peer(
        "polars and scikit-learn",
        lambda: first_rows(theirs, script(code)),
        1,
        lambda a, b: near(a, b, 1e-3),
    )
    command = FITLINE, "predict", saved, path, "-o", ours
    return Race(lambda: first_rows(ours, process(*command)), [peer])


_PEER_CLASSIFIERS = {
    "least-squares": "linear_model.RidgeClassifier()",
    "perceptron": "linear_model.Perceptron()",
    "neighbors": "neighbors.KNeighborsClassifier(n_jobs=-1)",
}


def uncached(run: Callable[[], Any]) -> Callable[[], Any]:
    """As on the first use after installing: no compiled code is on disk."""

    def cold() -> Any:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["NUMBA_CACHE_DIR"] = folder
            try:
                return run()
            finally:
                del os.environ["NUMBA_CACHE_DIR"]

    return cold


def classify_command(n: int, method: str, cached: bool = True) -> Race:
    """The peer scales, cross-validates in five folds, and fits the best. It does not choose k."""
    frame, _ = data.table(n, 6, 3)
    frame["y"] = np.where(frame.y > frame.y.median(), "high", "low")
    frame.to_csv(path := scratch("classes.csv"), index=False)
    models = ", ".join(v for name, v in _PEER_CLASSIFIERS.items() if method in ("auto", name))
    code = (
        "import pandas as pd\n"
        "from sklearn import linear_model, neighbors, pipeline, preprocessing, model_selection\n"
        f"t = pd.read_csv({path!r}); y = t.pop('y'); X = pd.get_dummies(t).to_numpy(float)\n"
        f"ms = [pipeline.make_pipeline(preprocessing.StandardScaler(), m) for m in [{models}]]\n"
        "s = [model_selection.cross_val_score(m, X, y).mean() for m in ms]\n"
        "ms[s.index(max(s))].fit(X, y); print(max(s))"
    )

    def ours() -> float:
        printed = process(FITLINE, "classify", path, "y ~ .", "--method", method, "--json")
        return json.loads(printed)["stats"]["accuracy"]

    peer = Peer(
        "pandas and scikit-learn", lambda: float(script(code)), 1, lambda a, b: a > b - 0.04
    )
    return Race(ours if cached else uncached(ours), [peer])


def cold_fit_command(n: int) -> Race:
    race = command_line(n)
    return Race(uncached(race.ours), race.peers)


def first_call(name: str, n: int, p: int, cached: bool = True, flipped: int = 0) -> Race:
    """With labels `flipped` the classes overlap, and the perceptrons keep their defaults."""
    home = "sklearn.neighbors" if "Neighbors" in name else "sklearn.linear_model"
    options = {"Lasso": "0.01", "Perceptron": "" if flipped else "max_iter=5"}.get(name, "")

    def run(module: str) -> Callable[[], float]:
        code = (
            f"import numpy as np; from {module} import {name} as Model\n"
            f"X = np.random.default_rng(0).random(({n}, {p})); y = X[:, 0].round()\n"
            f"y[:{flipped}] = 1 - y[:{flipped}]\n"
            f"print(Model({options}).fit(X, y).score(X[:1000], y[:1000]))"
        )
        return lambda: float(script(code))

    peer = Peer("scikit-learn", run(home), 1, lambda a, b: a > b - 0.02)
    return Race(run("fitline") if cached else uncached(run("fitline")), [peer])


for _name in ("weights", "HC3", "cluster", "Newey-West", "Huber", "AR(1)", "ridge", "lasso"):
    for _n in (500, 200_000):
        _build = formula_penalty if _name in ("ridge", "lasso") else formula_option
        case(f"formula, {_name}, {_n:,} rows", _build, _n, _name)
case("formula, predict, 1 row", formula_predict, 1, None)
case("formula, predict, 200,000 rows", formula_predict, 200_000, None)
case("formula, predict with intervals, 200,000 rows", formula_predict, 200_000, "prediction")
case("formula, fit and predict 10,000 groups of 100 rows", group_predictions, 10_000, 100)
for _n in (200, 1_000_000):
    case(f"command: predict, {_n:,} rows", predict_command, _n)
for _name in ("auto", *_PEER_CLASSIFIERS):
    for _n in (300, 50_000):
        case(f"command: classify, {_name}, {_n:,} rows", classify_command, _n, _name)
case("command: classify, auto, 300 rows, nothing cached", classify_command, 300, "auto", False)
case("command: fit with checks, 200 rows, nothing cached", cold_fit_command, 200)
for _name in ("LinearRegression", "Lasso", "Perceptron", "KNeighborsRegressor"):
    case(f"first call: {_name}, 300 x 10", first_call, _name, 300, 10)
    case(f"first call: {_name}, 300 x 10, nothing cached", first_call, _name, 300, 10, False)
    case(f"first call: {_name}, 1M x 10", first_call, _name, 1_000_000, 10)
_name = "first call: Perceptron, 300 x 10, overlapping classes, nothing cached"
case(_name, first_call, "Perceptron", 300, 10, False, 50)
