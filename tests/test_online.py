import json
import pickle

import numpy as np
import pytest
from helpers import close, same_fit, simulated
from scipy import sparse

import fitline
from fitline.core import online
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
    for bad_x, bad_y in (
        (X[:1] * np.nan, X[:1, 0]),
        (X, X[:, 0] * np.inf),
        (X[:, :2], X[:, 0]),
        (X, X),
        (X[:1] * 1e200, X[:1, 0]),
    ):
        with pytest.raises(ValueError):
            model.partial_fit(bad_x, bad_y)
            pytest.fail(str(bad_x[0]))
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
    assert len(model.with_data(table).check()) == 7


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
    assert run("update", model, tmp_path / "bad.csv")[0] == 1
    assert model.read_bytes() == before
    assert json.loads(run("update", model, tmp_path / "b.csv", "--json")[1])["stats"]["n"] == 300
    same_fit(fitline.load(model), fitline.fit("y ~ x + g", table))
