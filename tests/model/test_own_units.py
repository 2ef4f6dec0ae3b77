"""Means in the response's own units: by group, after an update, and after `mend`."""

import numpy as np
import pytest
from helpers import close, simulated

import fitline


@pytest.fixture(scope="module")
def skewed():
    table = simulated(1500)
    noise = np.random.default_rng(1).exponential(size=len(table))
    return table.assign(y=np.exp(0.3 * table.x - 2 * noise), size=(9 + table.x - noise) ** 2)


def original(model, rows):
    return model.predict(rows, scale="original")


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "formula", ["log(y) ~ x + h", "y ~ z + log(x) + h", "log(y) ~ scale(x) + h"]
)
def test_groups_answer_as_the_separate_fits(formula, weights, skewed, tmp_path):
    table = skewed.copy()
    groups = fitline.fit(formula, table, by="g", weights=weights)
    table.loc[:, ["x", "y"]] = 1.0
    groups.save(tmp_path / "m.json")
    loaded, rows = fitline.load(tmp_path / "m.json"), skewed[skewed.g == "b"]
    alone = fitline.fit(formula, rows, weights=weights)
    close(original(loaded, rows)["fit"], original(alone, rows)["fit"])
    assert not original(loaded, rows)["note"].any()
    if "scale" not in formula:
        close(loaded["b"].means("h")["estimate"], alone.means("h")["estimate"])
        close(*(m.update(rows[:9]).means("h")["estimate"] for m in (groups["b"], alone)))


@pytest.mark.parametrize(
    ("formula", "rtol"),
    [("log(y) ~ 1", 1e-4), ("sqrt(size) ~ x + g", 1e-10), ("log(y) ~ x + g", 0.01)],
)
def test_an_update_smears_as_one_fit(formula, rtol, skewed, tmp_path):
    model = fitline.fit(formula, skewed[:300]).update(skewed[300:700])
    model.update(skewed[700:]).save(tmp_path / "m.json")
    model, whole = fitline.load(tmp_path / "m.json"), fitline.fit(formula, skewed)
    found, expected = original(model, skewed), original(whole, skewed)
    close(found["fit"], expected["fit"], rtol)
    assert found["note"][0].startswith("approximate") == ("x" in formula)
    if "x" in formula:
        assert "approximate" in model.means("g", scale="original")["note"][0]
        again = original(model.with_data(skewed), skewed)
        close(again["fit"], expected["fit"])
        assert not again["note"].any()


def test_faded_rows_count_less_in_the_smearing(skewed):
    model = fitline.fit("log(y) ~ 1", skewed[:500]).update(skewed[500:], forgetting=0.995)
    weights = 0.995 ** np.minimum(np.arange(1500)[::-1], 1000)
    close(original(model, skewed[:1])["fit"], np.average(skewed.y, weights=weights), 1e-4)


def test_a_mended_model_keeps_the_units_of_the_response(run, tmp_path):
    table = simulated()
    table["y"] = np.exp(table.x + np.random.default_rng(1).normal(0, 0.5, len(table)))
    mended, written = fitline.fit("y ~ x", table).mend(), fitline.fit("log(y) ~ x", table)
    assert mended.formula == written.formula and "in units of y" in str(mended)
    mended.save(saved := tmp_path / "m.json")
    expected = original(written, table)["fit"]
    for model in (mended, fitline.load(saved).with_data(table), mended.refit(se="HC3").mend()):
        close(model.predict(table)["fit"], expected)
        close(model.predict(table, scale="response")["fit"], written.predict(table)["fit"])
        close(model.slopes("x")["estimate"], written.slopes("x", scale="original")["estimate"])
    close(mended.invert(expected[0])["x"], table.x[0], 1e-6)
    close(mended.refit("log(y) ~ x").predict(table)["fit"], written.fitted)
    table[["x"]].to_csv(tmp_path / "t.csv", index=False)
    first = run("predict", saved, tmp_path / "t.csv")[1].splitlines()[1]
    close(float(first.split(",")[1]), expected[0])


def test_uneven_weights_leave_the_smearing_exact(skewed):
    table = skewed.assign(w=np.exp(3 * np.random.default_rng(2).normal(size=len(skewed))))
    model = fitline.fit("log(y) ~ x", table, weights="w")
    expected = np.exp(model.fitted) * np.exp(model.residuals).mean()
    close(original(model, table)["fit"], expected, 1e-4)
