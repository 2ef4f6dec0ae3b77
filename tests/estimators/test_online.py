import json
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import close, same_fit, simulated
from scipy import sparse

import fitline
from benchmarks.exact import worst_error
from fitline.core.summary import online
from fitline.errors import OptionError

LEARNERS = [fitline.LinearRegression, fitline.Ridge, fitline.GradientDescentRegressor]


@pytest.mark.parametrize("learner", [fitline.LinearRegression, fitline.GradientDescentRegressor])
@pytest.mark.parametrize("direction", [1, -1])
def test_ordered_chunks_give_the_one_fit(learner, direction):
    r = np.random.RandomState(10)
    x = np.sort(r.normal(size=5000))
    y, model = 1 + 2 * x + x**2 + r.normal(0, 0.1, 5000), learner()
    for chunk in np.split(np.arange(5000), 10)[::direction]:
        model.partial_fit(x[chunk, None], y[chunk])
    close([model.intercept_, *model.coef_], [1.98513259076, 1.91478910238], 1e-10)


@pytest.mark.filterwarnings("ignore::fitline.errors.RankWarning")
@pytest.mark.parametrize("learner", LEARNERS[:2])
@pytest.mark.parametrize("forgetting", [1, 0.99])
def test_any_batches_equal_one_fit(learner, forgetting):
    r = np.random.default_rng(0)
    X, w = r.normal(size=(700, 5)) + [0, 1.8e9, 0, 2000, 0], r.uniform(size=700)  # noqa: RUF005
    y, model, buffer = r.normal(size=(700, 2)), learner(forgetting=forgetting), np.empty((1, 5))
    model.fit(X[:3], y[:3], w[:3])
    for i in range(3, 600):
        buffer[:] = X[i]
        model.partial_fit(buffer, y[i : i + 1], w[i : i + 1])
        if i % 97 == 0:
            model.predict(buffer)
    model = pickle.loads(pickle.dumps(model)).partial_fit(
        sparse.csr_array(X[600:]), y[600:], w[600:]
    )
    close(model.coef_, learner().fit(X, y, w * forgetting ** np.arange(700)[::-1]).coef_, 1e-9)


@pytest.mark.parametrize("learner", [*LEARNERS, lambda: fitline.GradientDescentRegressor("sgd")])
def test_a_rejected_batch_or_an_interrupt_changes_nothing(learner, monkeypatch):
    X = np.random.default_rng(0).normal(size=(300, 3))
    model = learner().partial_fit(X[:20], X[:20, 0])
    before = pickle.dumps(model)
    for bad_x, bad_y, cause in (
        (X[:1] * np.nan, X[:1, 0], "X has NaN in column 0, row 0"),
        (X, X[:, 0] * np.inf, "y has infinity in row 0"),
        (X[:, :2], X[:, 0], "X has 2 features, but .* is expecting 3"),
        (X, X, r"^y .* shape \(300, 3\)"),
        (X[:1] * 1e200, X[:1, 0], "too large.* to square"),
    ):
        with pytest.raises(ValueError, match=cause):
            model.partial_fit(bad_x, bad_y)
    assert pickle.dumps(model) == before

    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    monkeypatch.setattr(online, "summarise", interrupt)
    monkeypatch.setattr("fitline.estimators.gradient_descent.pass_once", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(X, X[:, 0])
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    "formula", ["y ~ x * g + z", "y ~ poly(x) + poly(z, 2) + g", "y ~ 0 + g + x"]
)
def test_update_equals_one_fit_even_with_a_new_base_level(formula, tmp_path):
    table = simulated(900).sort_values("g", ascending=False)
    fitline.fit(formula, table[:200], weights="w").save(tmp_path / "m.json")
    model = fitline.load(tmp_path / "m.json").update(table[200:201]).update(table[201:])
    same_fit(model, fitline.fit(formula, table, weights="w"))
    assert len(model.with_data(table).check()) == 8


def test_update_with_a_penalty_or_forgetting():
    table = simulated()
    first, whole = (
        fitline.fit("y ~ x + z + g", t, penalty="lasso", alpha=0.1) for t in (table[:100], table)
    )
    close(first.update(table[100:]).coefficients["estimate"], whole.coefficients["estimate"])
    faded = table.assign(w=0.98 ** np.minimum(np.arange(300)[::-1], 200))
    model = fitline.fit("y ~ x + z", table[:100]).update(table[100:], forgetting=0.98)
    close(
        model.coefficients["estimate"],
        fitline.fit("y ~ x + z", faded, weights="w").coefficients["estimate"],
    )
    assert model.stats.n == 51
    with pytest.raises(OptionError, match="cannot be updated"):
        fitline.fit("y ~ x", table, se="HC1").update(table)


def test_the_update_command(run, tmp_path):
    table, model = simulated(), tmp_path / "m.json"
    for name, part in (("a", table[:100]), ("b", table[100:]), ("bad", table.drop(columns="x"))):
        part.to_csv(tmp_path / f"{name}.csv", index=False)
    run("fit", tmp_path / "a.csv", "y ~ x + g", "--save", model)
    before = model.read_bytes()
    status, _, error = run("update", model, tmp_path / "bad.csv")
    assert status == 1 and "no column 'x'" in error
    assert model.read_bytes() == before
    assert json.loads(run("update", model, tmp_path / "b.csv", "--json")[1])["stats"]["n"] == 300
    same_fit(fitline.load(model), fitline.fit("y ~ x + g", table))


@pytest.mark.parametrize("large", [99999999, 1e12, 1e15])
@pytest.mark.parametrize("columns", [["x0"], ["y"], ["x0", "y"]], ids=str)
@pytest.mark.parametrize("rows", [300, 7000])  # the first fit has exact sums, or float64 ones
def test_a_large_value_in_a_new_batch_costs_no_digit(large, columns, rows):
    r = np.random.default_rng(0)
    table = pd.DataFrame(r.normal(size=(rows, 2)), columns=["x0", "x1"])
    table["y"] = 3 + table.x0 - 2 * table.x1 + r.normal(size=rows)
    table.loc[rows - 5, columns] = large
    model = fitline.fit("y ~ x0 + x1", table[:-100]).update(table[-100:-2]).update(table[-2:])
    assert worst_error(model.coefficients, table) < 1e-10 and "may be off" not in str(model)

    X, y, whole = table[["x0", "x1"]], table.y, model.coefficients
    for start in ("fit", "partial_fit"):
        learner = getattr(fitline.LinearRegression(), start)(X[:-100], y[:-100])
        learner.partial_fit(X[-100:], y[-100:])
        gaps = np.abs([learner.intercept_, *learner.coef_] - whole["estimate"])
        assert (gaps < 1e-10 * np.maximum(np.abs(whole["estimate"]), whole["se"])).all()


@pytest.mark.filterwarnings("ignore::fitline.errors.RankWarning")
@pytest.mark.parametrize("learner", [*LEARNERS[:2], fitline.LeastSquaresClassifier])
def test_a_pickle_holds_no_rows(learner):
    X, y = np.random.default_rng(0).normal(size=(40, 60)), np.arange(40) % 2
    wide, begun = learner().fit(X, y), learner().partial_fit(X[:30], y[:30])
    for model in (wide, begun):
        assert not any(row.tobytes() in pickle.dumps(model) for row in X)
    loaded = pickle.loads(pickle.dumps(wide))
    close(loaded.coef_, wide.coef_, 0)
    with pytest.raises(OptionError, match="pickled"):
        loaded.partial_fit(X, y)
    resumed = pickle.loads(pickle.dumps(begun)).partial_fit(X[30:], y[30:])
    close(resumed.coef_, wide.coef_, 0, 1e-5 * np.abs(wide.coef_).max())
    assert wide.partial_fit(X, y).coef_.shape == resumed.coef_.shape


@pytest.mark.parametrize("seed", range(24))
def test_coefficients_read_after_each_batch_are_those_of_one_fit(seed):
    r = np.random.default_rng(seed)
    n, p, targets = 330, r.integers(1, 7), r.choice([1, 2])
    X = r.normal(size=(n, p)) + r.choice([0, 10]) * r.normal(size=(n, 1))
    X *= np.geomspace(1, r.choice([1, 1e4]), n)[:, None]
    X[r.integers(50, n)] *= r.choice([1, 1e6])
    y = X @ r.normal(size=(p, targets)) + r.choice([1, 1e-2, 1e-9]) * r.normal(size=(n, targets))
    X, y = (X + r.choice([0, 1e6], p)) * 10.0 ** r.uniform(-6, 6, p), y + r.choice([0, 1e8])
    weights = r.choice([0, 0.5, 1, 3], n) if seed % 2 else np.ones(n)
    kind = fitline.Ridge if seed % 3 == 0 else fitline.LinearRegression
    options = {"fit_intercept": seed % 5 > 0, "forgetting": 0.97 if seed % 4 == 0 else 1.0}
    online, stop = kind(**options).fit(X[:30], y[:30], weights[:30]), 30
    while stop < n:
        batch = slice(stop, stop := stop + r.choice([1, 1, 3]))
        coef = online.partial_fit(X[batch], y[batch], weights[batch]).coef_
        if r.random() < 0.1:
            whole = kind(**options).fit(X[:stop], y[:stop], weights[:stop])
            close(coef, whole.coef_, 1e-10)
            close(online.intercept_, whole.intercept_, 1e-10)


def test_a_new_alpha_counts_at_the_next_batch():
    r = np.random.default_rng(0)
    X, y, online = r.normal(size=(60, 3)), r.normal(size=60), fitline.Ridge()
    for row in range(60):
        online.set_params(alpha=1 + row // 59).partial_fit(X[row : row + 1], y[row : row + 1])
        online.predict(X[:1])
    close(online.coef_, fitline.Ridge(2).fit(X, y).coef_, 1e-12)
