"""Plans on real tables, and one finding for one cause."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import close, simulated

import fitline
from benchmarks import advice
from fitline.model.remedies import held_out
from fitline.model.remedies.trial import Trial

QUICK = {
    "HousePrices": "log(price)",
    "mammals": "log(brain) ~ log(body)",
    "mcycle": "s(times)",
    "penguins": "+ species",
    "GaltonFamilies": "'cluster': 'family'",
    "bioChemists": "negative-binomial",
    "mroz": "binomial",
    "UKgas": "sin(2 * pi * time)",
    "swiss": "None",
}


@pytest.mark.parametrize("item", QUICK)
def test_real_tables(item, reference):
    case = next(own for own in advice.cases() if own["item"] == item)
    table = advice.table_of(case)
    first = fitline.fit(case["formula"], table, order=case["order"] or None)
    plan = first.check().plan
    assert QUICK[item] in str(plan) and advice.faults(case, table, first) == []
    assert advice.error_ratio(table, first, plan or {}) < 1.05


@pytest.mark.parametrize("formula", ["y ~ x + g", "log(y) ~ ns(x, 3) + z"])
def test_held_out_means_are_those_of_fits_without_the_fold(formula):
    table, folds = simulated(100), np.arange(100) % 4
    model = fitline.fit(formula, table, weights="w")
    trial = Trial(model._fit, model._frame)
    means = held_out.held_out_means(trial.fit, trial.frame, trial.block, folds)
    rest = fitline.fit(formula, table[folds != 1], weights="w")
    expected = rest.predict(table[folds == 1], scale="original")["fit"]
    close(means[folds == 1], expected, 1e-8 if "log" not in formula else 3e-3)


@pytest.mark.parametrize(
    ("response", "inverse"),
    [
        ("log(y)", np.exp),
        ("sqrt(y)", np.square),
        ("log10(y/2 + 1)", lambda value: 2 * (10**value - 1)),
        ("I(1/y)", np.reciprocal),
        ("I(100 - y)", lambda value: 100 - value),
    ],
)
def test_the_original_scale_is_duans_mean(response, inverse, tmp_path):
    table = simulated().assign(y=lambda t: t.y + 4 * t.w**3)
    fitline.fit(f"{response} ~ x", table).save(tmp_path / "m.json")
    model = fitline.load(tmp_path / "m.json").with_data(table)
    own, plain = (model.predict(table, "prediction", scale=s) for s in ("original", "response"))
    residuals = model.influence()["residual"]
    close(own["fit"], inverse(plain["fit"][:, None] + residuals).mean(axis=1), 1e-4)
    ends = np.sort([inverse(plain["low"]), inverse(plain["high"])], axis=0)
    close([own["low"], own["high"]], ends)
    close(model.invert(own["fit"][0], scale="original")["x"], table.x[0])
    if response != "I(1/y)":  # which has no mean under normal errors
        close(model.update(table).predict(table, scale="original")["fit"], own["fit"], 0.03)


def test_one_miskeyed_row_is_one_finding_and_no_parabola():
    r = np.random.default_rng(0)
    x = np.sort(r.uniform(10, 20, 60))
    y = np.where(np.arange(60) == 59, 10, 1) * (5 + x + r.normal(size=60))
    findings = fitline.fit("y ~ x", {"x": x, "y": y}).check()
    assert findings.flagged == ["outliers"] and findings.plan == {"loss": "huber"}
    assert "Only because of row 59" in findings["normality"].message


@pytest.mark.parametrize(("column", "code"), [("y", -99.99), ("x", -200), ("y", 9999)])
def test_a_code_for_missing_values_is_named_and_not_fitted(column, code, tmp_path):
    table = simulated().assign(y=lambda t: t.y - t.x**2 + t.x)
    table.loc[[4, 40, 90], column] = code
    table.to_csv(path := tmp_path / "t.csv", index=False)
    findings = fitline.fit("y ~ x + z + g", path).check()
    assert findings.flagged == ["outliers"] and findings.plan is None
    assert f"missing=['{code}']" in findings["outliers"].message
    mended = fitline.fit("y ~ x + z + g", path, reading=fitline.Reading(missing=[str(code)]))
    assert mended.rows.dropped == 3 and not mended.check().flagged


def test_order_is_time_only_with_a_column_of_time():
    r = np.random.default_rng(0)
    table = pd.DataFrame({"id": np.arange(200), "x": r.normal(size=200)})
    table["y"] = table.x + pd.Series(r.normal(size=200)).ewm(alpha=0.3).mean()
    findings = fitline.fit("y ~ x", table).check()
    assert findings["autocorrelation"].status == "remark" and findings.plan is None
    dated = table.assign(when=pd.date_range("2024-01-01", periods=200)).sample(
        frac=1, random_state=0
    )
    assert fitline.fit("y ~ x", dated).check().plan == {"order": "when", "errors": "ar1"}


def test_a_plan_keeps_the_users_options_and_the_command_follows_it(run, tmp_path):
    simulated().assign(site=np.arange(300) // 5).to_csv(path := tmp_path / "t.csv", index=False)
    mended = fitline.fit("y ~ x + z + g", path, cluster="site", weights="w").mend()
    assert (mended.options.cluster, mended.options.weights) == ("site", "w")
    assert "I(x^2)" in mended.formula and mended.mend() is mended
    words = "fit", path, "y ~ x + z + g", "--cluster=site", "--weights=w"
    assert run(*words)[1].startswith("Plan, for non-linearity")
    out = json.loads(run(*words, "--mend", "--json", "--save", tmp_path / "m.json")[1])
    assert out["mended"] == {"formula": mended.formula} and out["plan"] is None
    assert fitline.load(tmp_path / "m.json").formula == mended.formula


def test_a_large_table_is_searched_on_a_sample():
    model = fitline.fit("y ~ x + z + g", simulated(80_000))
    findings = model.check()
    assert not findings.is_planned and findings.plan == {"formula": "y ~ x + I(x^2) + z + g"}


def test_a_group_is_checked_whole_wherever_its_rows_lie():
    r = np.random.default_rng(0)
    table = pd.DataFrame({"g": "early", "day": np.arange(60_200), "y": r.normal(size=60_200)})
    table.loc[59_999:, "g"], table["x"] = "late", r.normal(size=60_200)
    table.loc[59_999:, "y"] = table.y[59_999:].cumsum()
    finding = fitline.fit("y ~ x + day", table, by="g")["late"].check()["autocorrelation"]
    assert finding.flagged and "In order of day" in finding.message


def test_a_wave_is_not_bent():
    r = np.random.default_rng(0)
    t = r.uniform(0, 20, 240)
    y = np.tanh(4 * np.sin(2 * np.pi * t)) + r.normal(0, 0.1, len(t))
    findings = fitline.fit("y ~ sin(2 * pi * t)", {"t": t, "y": y}).check()
    assert findings["nonlinearity"].flagged
    assert "s(sin" not in str(findings.plan)
