import json

import numpy as np
import pandas as pd
import pytest
from helpers import close
from scipy import sparse
from sklearn import datasets, linear_model, neighbors
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_class_weight

import fitline
from fitline import LeastSquaresClassifier, Perceptron
from fitline.errors import ConvergenceWarning, DataError, OptionError
from fitline.model.classification import examples

METHODS = ["logistic", "least-squares", "perceptron", "neighbors"]


def three_in_a_row(n=300, spread=0.5):
    r = np.random.default_rng(0)
    y = np.arange(n) % 3
    return np.c_[4 * y + spread * r.normal(size=n), r.normal(size=n)] * [1000, 0.01] + 2000, y


@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_breast_cancer])
def test_the_default_rule_is_linear_discriminant_analysis(load):
    X, y = load(return_X_y=True)
    expected = (
        LinearDiscriminantAnalysis(solver="eigen")
        .fit(X / X.std(axis=0), y)
        .predict_proba(X / X.std(axis=0))
    )
    close(LeastSquaresClassifier().fit(X, y).predict_proba(X), expected, atol=1e-7)
    online = LeastSquaresClassifier()
    for start in range(0, len(y), 40):
        online.partial_fit(X[start : start + 40], y[start : start + 40], classes=np.unique(y))
    close(online.predict_proba(X), expected, atol=1e-7)


def test_the_textbook_rules_and_their_trap():
    X, y = three_in_a_row()
    assert LeastSquaresClassifier().fit(X, y).score(X, y) == 1
    design = np.c_[np.ones(len(y)), X - X.mean(axis=0)]
    argmax = LeastSquaresClassifier("argmax").fit(X, y).predict(X)
    assert (argmax == (design @ np.linalg.lstsq(design, np.eye(3)[y])[0]).argmax(axis=1)).all()
    assert (argmax[y == 1] == 1).mean() < 0.5
    rounded = np.clip(np.rint(design @ np.linalg.lstsq(design, y)[0]), 0, 2)
    assert (LeastSquaresClassifier("round").fit(X, y).predict(X) == rounded).all()


@pytest.mark.filterwarnings("error")
def test_the_perceptron_separates_what_can_be_separated():
    X = np.arange(100.0, 120.0)[:, None]
    model = Perceptron().fit(X, X[:, 0] >= 110)
    assert (model.score(X, X[:, 0] >= 110), model.converged_, model.mistakes_[-1]) == (1, True, 0)
    X, y = three_in_a_row()
    assert Perceptron().fit(X, y).score(X, y) == 1
    thin = sparse.csr_array(np.eye(3)[y] * X[:, :1])
    assert Perceptron().fit(thin, y).score(thin, y) == 1


def test_the_perceptron_unscaled_is_the_textbook():
    X, y = datasets.load_iris(return_X_y=True)
    ours = Perceptron(scale=False, shuffle=False).fit(X, y == 0)
    theirs = linear_model.Perceptron(shuffle=False, tol=None, max_iter=20).fit(X, y == 0)
    close(np.c_[ours.intercept_, ours.coef_], np.c_[theirs.intercept_, theirs.coef_])


def test_a_balanced_perceptron_unscaled_is_scikit_learns():
    X, y = datasets.load_iris(return_X_y=True)
    X, y = X[38:], y[38:] == 0
    ours = Perceptron(scale=False, shuffle=False, class_weight="balanced").fit(X, y)
    theirs = linear_model.Perceptron(shuffle=False, tol=None, class_weight="balanced").fit(X, y)
    close(np.c_[ours.intercept_, ours.coef_], np.c_[theirs.intercept_, theirs.coef_])


@pytest.mark.filterwarnings("ignore::fitline.errors.ConvergenceWarning")
@pytest.mark.parametrize("weighted", [False, True])
def test_balanced_gives_each_class_the_same_total_weight(weighted):
    r = np.random.default_rng(0)
    y = r.choice(3, 600, p=[0.75, 0.2, 0.05])
    X, w = r.normal(size=(600, 2)) + y[:, None], r.integers(1, 4, 600) + y if weighted else None
    shares = compute_class_weight("balanced", classes=np.arange(3), y=y, sample_weight=w)
    balanced, written, plain = (
        Perceptron(max_iter=20, class_weight=choice).fit(X, y, w)
        for choice in ("balanced", dict(enumerate(shares)), None)
    )
    close(np.c_[balanced.intercept_, balanced.coef_], np.c_[written.intercept_, written.coef_])
    assert (balanced.predict(X) == 2).sum() > 1.5 * (plain.predict(X) == 2).sum()
    with pytest.raises(OptionError, match="needs all the rows at once"):
        balanced.partial_fit(X, y)


def test_the_perceptron_on_overlapping_classes():
    X, y = three_in_a_row(3000, spread=2)
    with pytest.warns(ConvergenceWarning, match="did not separate"):
        model = Perceptron(max_iter=30).fit(X, y)
        renamed = Perceptron(max_iter=30).fit(X, np.array(["z", "a", "m"])[y])
        weighted = Perceptron(max_iter=30, class_weight={1: 10}).fit(X, y)
    assert (model.converged_, model.n_iter_) == (False, 30)
    best = LeastSquaresClassifier().fit(X, y).score(X, y)
    assert model.score(X, y) > best - 0.01
    assert (np.array(["z", "a", "m"])[model.predict(X)] == renamed.predict(X)).all()
    assert (weighted.predict(X) == 1).sum() > 1.3 * (model.predict(X) == 1).sum()
    online = Perceptron()
    for start in range(0, 3000, 3):
        online.partial_fit(X[start : start + 3], y[start : start + 3])
    assert online.score(X, y) > best - 0.02


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "penguins"])
def test_auto_is_within_a_point_of_the_best_scaled_pipeline(name, penguins):
    if name == "penguins":
        table = pd.read_csv(penguins).dropna().rename(columns={"species": "target"})
    else:
        table = getattr(datasets, f"load_{name}")(as_frame=True).frame
    X, folds = (
        pd.get_dummies(table.drop(columns="target")),
        RepeatedStratifiedKFold(n_repeats=2, random_state=0),
    )
    rivals = (
        linear_model.RidgeClassifier(),
        linear_model.Perceptron(),
        neighbors.KNeighborsClassifier(),
    )
    best = max(
        cross_val_score(make_pipeline(StandardScaler(), rival), X, table.target, cv=folds).mean()
        for rival in rivals
    )
    assert fitline.classify("target ~ .", table).accuracy >= best - 0.01


@pytest.mark.parametrize("method", METHODS)
def test_classify_saves_predicts_and_ignores_row_order(method, penguins, run, tmp_path):
    result = json.loads(
        run(
            "classify",
            penguins,
            "species ~ .",
            "--method",
            method,
            "--json",
            "--save",
            tmp_path / "m.json",
        )[1]
    )
    table = pd.read_csv(penguins)
    model = fitline.classify("species ~ .", table[::-1], method=method)
    assert result["confusion"] == model.confusion.rows()
    predicted = fitline.load(tmp_path / "m.json").predict(penguins)
    assert list(predicted["label"]) == list(model.predict(table)["label"])
    assert (predicted["label"] == table.species).sum() >= 331
    assert predicted["label"][3] is None and "missing" in predicted["note"][3]
    assert 0 < np.nanmin(predicted["share_Adelie"]) < np.nanmax(predicted["share_Adelie"]) < 1
    status, out, error = run("predict", tmp_path / "m.json", penguins, "--neighbors")
    if method == "neighbors":
        assert status == 0 and "line 2 (Adelie, 0)" in out
    else:
        assert status == 1 and "Only method='neighbors' has neighbours" in error
    assert {"regions", "confusion"} <= {chart.key for chart in model._charts()}


@pytest.mark.parametrize("method", METHODS)
def test_more_rows_than_the_sample(method, monkeypatch):
    X, y = three_in_a_row(3000)
    monkeypatch.setattr(examples, "SAMPLE_ROWS", 1000)
    data = {"a": X[np.argsort(y), 0], "b": X[np.argsort(y), 1], "y": np.sort(y)}
    model = fitline.classify("y ~ .", data, method=method)
    assert model.accuracy > 0.99
    assert (model.predict(data)["label"] == data["y"]).mean() > 0.995


def test_scores_come_from_held_out_rows():
    r = np.random.default_rng(0)
    noise = pd.DataFrame(r.normal(size=(200, 60))).assign(y=r.integers(2, size=200))
    assert fitline.classify("y ~ .", noise).accuracy < 0.62


def test_unsuitable_targets():
    x = np.arange(40.0)
    with pytest.raises(DataError, match="two classes"):
        fitline.classify("y ~ x", {"x": x, "y": ["a"] * 40})
    with pytest.raises(DataError, match="use fit"):
        fitline.classify("y ~ x", {"x": x, "y": np.sin(x)})
    assert "Fewer than 5 rows: 'b'" in str(
        fitline.classify("y ~ x", {"x": x, "y": ["a"] * 39 + ["b"]})
    )
    assert fitline.classify("y ~ x", {"x": [1, 2], "y": [True, False]}).classes == [False, True]


@pytest.mark.filterwarnings("ignore::fitline.errors.RankWarning")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("alpha", "rule"), [(0, "argmax"), (20, "argmax"), (20, "discriminant")])
def test_wide_data_give_what_the_summary_gives(alpha, rule, form):
    r = np.random.default_rng(0)
    X, y, w = r.normal(3, 1, (40, 90)), np.arange(40) % 3, r.uniform(0.5, 2, 40)
    wide = LeastSquaresClassifier(rule, alpha=alpha).fit(form(X), y, w)
    streamed = LeastSquaresClassifier(rule, alpha=alpha).partial_fit(X, y, sample_weight=w)
    close(wide.decision_function(X + 0.1), streamed.decision_function(X + 0.1), 1e-8, 1e-9)
    close(*(model.partial_fit(X[:5] * 2, y[:5]).coef_ for model in (wide, streamed)), 1e-7, 1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_a_huge_value_costs_only_its_own_row(method):
    X, y = three_in_a_row(60)
    model = fitline.classify("y ~ x", {"x": X[:, 0], "y": y}, method=method)
    table = model.predict({"x": [X[0, 0], 1e200]})
    assert table["label"].tolist() == [0, None] and "too large" in table["note"][1]


def test_least_squares_on_wide_data_uses_every_column_in_any_unit():
    r, y = np.random.default_rng(0), np.arange(240) % 3
    X = r.normal(size=(240, 400))
    X[:, 300:] += (y[:, None] == np.arange(100) % 3) * 2
    with pytest.warns(fitline.errors.RankWarning, match="least norm"):
        model = fitline.LeastSquaresClassifier().fit(X[:120], y[:120])
        other = X[:, ::-1] * 10 ** r.uniform(-5, 5, 400)
        rescaled = fitline.LeastSquaresClassifier().fit(other[:120], y[:120])
    assert model.score(X[120:], y[120:]) > 0.95
    assert (rescaled.predict(other) == model.predict(X)).all()
    table = {f"x{j}": X[:60, j] for j in range(240, 400)} | {"y": y[:60]}
    assert fitline.classify("y ~ .", table, method="least-squares").accuracy > 0.9


@pytest.mark.parametrize("seed", range(12))
def test_the_perceptron_learns_alike_compiled_or_not(compiled, seed):
    r = np.random.default_rng(seed)
    X = np.tile(0.1 * np.indices((3, 3, 2)).reshape(3, -1).T, (3, 1))  # scores often draw
    y, weights = r.integers(2 + seed % 2, size=len(X)), r.choice([0.3, 0.3 + seed % 3], len(X))
    X = sparse.csr_array(X) if seed > 7 else X
    fits = []
    for wanted in (True, False):
        compiled(wanted)
        with pytest.warns(ConvergenceWarning):
            fits.append(fitline.Perceptron(max_iter=8, random_state=seed).fit(X, y, weights))
    assert fits[0].mistakes_.tolist() == fits[1].mistakes_.tolist()
    close(fits[0].coef_, fits[1].coef_, 1e-10, 1e-12)
