"""Scores of `classify` that can be believed, and the options that keep them so."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import close
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import fitline
from fitline.core.classify.calibration import Calibration
from fitline.errors import DataError, FormulaError, OptionError
from fitline.model.classification import examples, logistic, validation
from fitline.model.classification.folds import Folds


def loans(n=300, seed=0):
    r = np.random.default_rng(seed)
    table = pd.DataFrame({"a": r.normal(size=n), "b": r.normal(size=n), "g": r.choice([*"pqq"], n)})
    odds = 1.5 * table.a + (table.g == "p") - 2
    return table.assign(y=np.where(r.logistic(size=n) < odds, "bad", "good"))


def quick(formula, table, **options):
    return fitline.classify(formula, table, **{"method": "logistic"} | options)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("way", ["held", "streamed", "sparse"])
def test_logistic_is_scikit_learns_at_the_chosen_penalty(way, classes, monkeypatch):
    if way == "streamed":
        monkeypatch.setattr(examples, "SAMPLE_ROWS", 150)
        monkeypatch.setattr(logistic, "_HELD_CELLS", 0)
    if way == "sparse":
        monkeypatch.setattr(logistic, "_MOST_DENSE_LEVELS", 0)
        monkeypatch.setattr(logistic, "_MOST_HESSIAN_PARAMETERS", 0)
    table = loans()
    table.loc[table.b > 1, "y"] = "late" if classes == 3 else "bad"
    model = quick("y ~ .", table.assign(a=1e6 + 1e3 * table.a))
    numbers = table[["a", "b"]].to_numpy()
    X = np.c_[(numbers - numbers.mean(0)) / numbers.std(0), pd.get_dummies(table.g)]
    peer = LogisticRegression(C=1 / model._trained.rule.penalty, solver="newton-cg", tol=1e-12)
    expected = np.log(peer.fit(X, table.y).predict_proba(X))
    own = np.c_[np.ones(300), 1e6 + 1e3 * table.a, table.b, X[:, 2:]]
    close(own @ model.coefficients["log_odds_good"], expected[:, 1] - expected[:, 0], atol=1e-6)


def test_the_scores_are_those_of_the_out_of_fold_shares():
    table = loans()
    model = fitline.classify("y ~ .", table)
    held = model.out_of_fold
    assert model.method == "logistic" and list(held["true"]) == list(table.y[held["row"]])
    close(model.log_loss, metrics.log_loss(table.y, held["share_good"]))
    close(model.auc, metrics.roc_auc_score(table.y, held["share_good"]))
    close(model.accuracy, np.mean(held["label"] == held["true"]))
    assert {"roc", "precision-recall", "calibration", "penalty"} <= {c.key for c in model._charts()}
    with pytest.raises(DataError, match="holds no rows"):
        _ = pickle.loads(pickle.dumps(model)).out_of_fold


def test_calibration_finds_the_slope_and_never_reverses_the_scores():
    r = np.random.default_rng(0)
    x = r.normal(size=20_000)
    codes, scores = (r.logistic(size=len(x)) < 2 * x - 1) * 1, np.vstack((0 * x, x))
    found = Calibration.fitted(scores, codes)
    close([found.slope, np.diff(found.intercepts)[0]], [2, -1], atol=0.06)
    assert Calibration.fitted(-scores, codes).slope == 0


@pytest.mark.parametrize("method", ["least-squares", "perceptron", "neighbors"])
def test_every_method_gives_calibrated_shares(method):
    new = loans(4000, seed=1)
    shares = fitline.classify("y ~ .", loans(), method=method).predict(new)["share_good"]
    best = 1 / (1 + np.exp(1.5 * new.a + (new.g == "p") - 2))
    assert metrics.log_loss(new.y, shares) < 1.12 * metrics.log_loss(new.y, best)


@pytest.mark.parametrize("score", validation.SCORES)
def test_noise_is_said_not_to_beat_the_baseline(score):
    """The test is at 5%, so one table in a few may pass it by luck."""
    tables = [loans(seed=seed).assign(y=loans(seed=1000 + seed).y) for seed in range(4)]
    assert sum("beats the baseline" in str(quick("y ~ .", t, score=score)) for t in tables) >= 3
    weights = "balanced" if score == "balanced-accuracy" else None
    useful = quick("y ~ .", loans(1000), score=score, class_weight=weights)
    assert useful.to_dict()["beats_baseline"]


def test_the_luckiest_of_many_rules_gains_nothing_by_being_chosen():
    model, r = quick("y ~ .", loans()), np.random.default_rng(0)
    encoding = model._trained.encoding
    sample = examples.sample_of(model._frame.dataset, encoding, 300)
    folds = validation.CrossValidation(encoding, sample, "accuracy", None)
    guesses = [np.vstack((own, 1 - own)) for own in r.random((2000, 300))]
    best, honest = folds.winner(
        {j: validation.Trial(*[None] * 3, g) for j, g in enumerate(guesses)}
    )
    chosen, fair = (folds.confusion(own).trace() / 300 for own in (guesses[best], honest))
    assert fair < chosen - 0.02


def test_groups_and_copies_are_held_out_whole():
    r = np.random.default_rng(0)
    patients = loans(60).assign(y=r.choice(["u", "v"], 60), who=np.arange(60))
    copies = pd.concat([patients] * 5, ignore_index=True)
    visits = copies.assign(a=copies.a + r.normal(0, 1e-3, 300))
    assert quick("y ~ a + b", visits, method="neighbors").accuracy > 0.9
    for table, options in ((copies, {}), (visits, {"groups": "who"})):
        held = quick("y ~ a + b", table, method="neighbors", **options).out_of_fold
        assert (held["fold"].reshape(5, 60) == held["fold"][:60]).all()
        assert np.mean(held["label"] == held["true"]) < 0.7


def test_the_rows_of_one_level_are_not_taken_for_copies():
    table = loans()
    assert quick("y ~ g", table.assign(y=table.g)).accuracy == 1


def test_order_learns_from_the_past_alone():
    table = loans().assign(day=np.arange(300) // 7)
    model = quick("y ~ a", table, order="day")
    sample = examples.sample_of(model._frame.dataset, model._trained.encoding, 300)
    days = table.day.to_numpy()[sample.row_numbers()]
    splits = list(Folds.of(model._trained.encoding, sample).splits())
    assert len(splits) == 5 and all(days[past].max() < days[held].min() for past, held in splits)


def test_order_calibrates_on_the_past_too():
    table = loans(120).assign(day=np.arange(120))
    changed = table.assign(y=np.where(table.day >= 100, "bad", table.y))
    before, after = (
        quick("y ~ a", own, order="day", method="least-squares").out_of_fold
        for own in (table, changed)
    )
    close(before["share_bad"][20:], after["share_bad"][20:], 1e-6)


def test_the_dot_leaves_out_ids_unless_they_are_named():
    table = loans().assign(n=np.arange(300), name=[f"n{j}" for j in range(300)])
    table["clientId"] = np.arange(300) // 3 * 17
    model = quick("y ~ .", table)
    assert "row number or ID: 'n', 'name', 'clientId'" in model.notes[0]
    assert model.predict(loans(5))["label"][0] is not None
    assert "n" in quick("y ~ . + n", table).coefficients["term"]


@pytest.mark.parametrize("method", ["logistic", "least-squares", "neighbors"])
def test_imputing_answers_every_row_and_learns_from_gaps(method, tmp_path):
    table = loans()
    table.loc[(table.y == "bad") & (table.index % 3 > 0), "b"] = np.nan
    table.loc[:20, "g"] = None
    model = quick("y ~ a + ns(b, 2) + g", table, method=method, missing="impute")
    model.save(tmp_path / "m.json")
    new = {"a": [0, 0, None, 0, 0], "b": [None, 0, 0, 0, 0], "g": ["q", "q", None, "new", "p"]}
    answers = fitline.load(tmp_path / "m.json").predict(new)
    assert answers.rows() == model.predict(new).rows() and model.rows.used == 300
    assert list(answers["label"][:2]) == ["bad", "good"]
    assert answers["note"][2] == "imputed: missing a; missing g"
    assert answers["share_bad"][3] == answers["share_bad"][1] and "unseen" in answers["note"][3]
    assert model.plot("regions")


def test_a_fold_imputes_from_its_own_rows(monkeypatch):
    table, seen, learn = loans(), [], logistic._scaling
    table.loc[:50, "a"] = np.nan

    def spy(rows):
        column = rows.encoding.marked[0]
        seen.append(rows.encoding.imputer.fills["a"] - np.nanmean(rows.rows[column]))
        return learn(rows)

    monkeypatch.setattr(logistic, "_scaling", spy)
    quick("y ~ a", table, missing="impute")
    close(seen, np.zeros(6), atol=1e-12)


def test_weights_and_thresholds_move_labels_but_not_shares():
    table = loans()
    plain, weighted = quick("y ~ .", table), quick("y ~ .", table, class_weight={"bad": 4})
    shares = plain.predict(table)["share_bad"]
    close(weighted.predict(table)["share_bad"], shares)
    cut = [plain.predict(table, threshold=own) for own in (0.8, {"bad": 0.2})]
    for answers in (weighted.predict(table), *cut):
        assert ((answers["label"] == "bad") == (shares > 0.2)).all()
    assert weighted.per_class["recall"][0] > plain.per_class["recall"][0] + 0.2


def test_derived_columns_work():
    table = loans().assign(day=pd.date_range("2020-01-01", periods=300))
    model = quick("y ~ scale(a) + lag(b, 1) + weekday(day) + I(b > 0)", table, order="day")
    assert model.auc > 0.7 and model.predict(table)["label"][1] is not None


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ s(a)", {}, "Write ns"),
        ("y ~ a | g", {}, "absorbs no effects"),
        ("y ~ a + offset(b)", {}, "no offset"),
        ("y ~ a", {"groups": "g", "order": "b"}, "not both"),
        ("y ~ a", {"class_weight": {"worse": 2}}, "the classes are"),
        ("y ~ a", {"class_weight": {"bad": 0}}, "class_weight of 'bad'"),
    ],
)
def test_refusals(formula, options, words):
    with pytest.raises((FormulaError, OptionError), match=words):
        quick(formula, loans(), **options)


def test_the_command_line_gives_what_python_gives(run, tmp_path):
    table = loans().assign(who=np.arange(300) // 3)
    table.loc[:9, "a"] = np.nan
    table.to_csv(path := tmp_path / "t.csv", index=False)
    saved, held = tmp_path / "m.json", tmp_path / "held.csv"
    flags = "--method=logistic --score=auc --groups=who --impute --class-weight=bad=3 --json"
    out = run("classify", path, "y ~ .", *flags.split(), "--save", saved, "--out-of-fold", held)[1]
    model = quick(
        "y ~ .", path, score="auc", groups="who", missing="impute", class_weight={"bad": 3}
    )
    assert json.loads(out) == model.to_dict() == fitline.load(saved).to_dict()
    close(pd.read_csv(held).share_bad, model.out_of_fold["share_bad"])
    rows = json.loads(run("predict", saved, path, "--threshold=bad=0.1", "--json")[1])[
        "predictions"
    ]
    assert all((row["label"] == "bad") == (row["share_bad"] >= 0.1) for row in rows)
    assert run("classify", path, "y ~ a", "--out-of-fold", path)[0] == 1


def test_a_small_logistic_fit_loads_neither_numba_nor_scikit_learn(penguins):
    code = (
        f"import fitline, sys; fitline.classify('sex ~ .', {str(penguins)!r}, method='logistic')\n"
        "assert not {'numba', 'sklearn'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
