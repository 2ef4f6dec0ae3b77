"""Influence, tests and remedies against R."""

import json

import numpy as np
import pytest
from helpers import close, fit_case

from fitline.checks import serial_correlation


def load(reference, name):
    case = json.loads((reference / "r" / f"{name}.json").read_text())
    return case | {"path": reference / "r" / case["csv"]}


def test_influence(r_case):
    table = fit_case(r_case).influence()
    assert list(table["row"]) == r_case["rows"]["used"] == list(table["line"] - 2)
    for name, expected in r_case["influence"].items():
        close(table[name], expected, r_case["tolerance"], atol=1e-12)


def test_statistics(r_case):
    found = {
        k: v
        for f in fit_case(r_case).check(remedies=False).values()
        for k, v in f.statistics.items()
    }
    tests, tolerance = r_case["tests"], r_case["tolerance"]
    for name in ("breusch_godfrey", "breusch_pagan"):
        close(
            [found[name], found[f"{name}_p"]],
            [tests[name]["statistic"], tests[name]["p"]],
            tolerance,
        )
    close(
        [found["durbin_watson"], found["durbin_watson_p"]],
        [tests["durbin_watson"][k] for k in ("statistic", "p_integral")],
        tolerance,
    )
    close(
        [found["shapiro_wilk"], found["shapiro_wilk_p"]], list(tests["shapiro_wilk"].values()), 1e-6
    )
    reset = tests["reset"] or {"statistic": None, "p": None}
    close([found["reset_f"], found["reset_p"]], [reset["statistic"], reset["p"]], tolerance)
    close(
        [found[key] for key in r_case["outlier_test"]],
        list(r_case["outlier_test"].values()),
        tolerance,
    )
    close(found["max_hat"], max(r_case["influence"]["hat"]), tolerance)
    if r_case["vif"]:
        close(list(found["gvif"].values()), r_case["vif"]["gvif"], tolerance)
        close(list(found["gvif_adjusted"].values()), r_case["vif"]["gvif_adjusted"], tolerance)


def test_durbin_watson_on_large_data_is_the_normal_approximation(r_case, monkeypatch):
    monkeypatch.setattr(serial_correlation, "_EXACT_ROWS", 0)
    found = fit_case(r_case).check(remedies=False)["autocorrelation"].statistics
    close(
        found["durbin_watson_p"], r_case["tests"]["durbin_watson"]["p_normal"], r_case["tolerance"]
    )


def test_every_remedy_runs_and_clears_its_flag(r_case):
    model = fit_case(r_case)
    for name, finding in model.check().items():
        assert "nan" not in finding.message.lower()
        if finding.remedy and "problem remains" not in finding.tried.outcome:
            assert not model.refit(**finding.remedy).check(remedies=False)[name].flagged


@pytest.mark.parametrize("name", ["prestige_interaction", "stackloss_outliers"])
def test_huber(reference, name):
    case = load(reference, name)
    model, expected = fit_case(case, loss="huber"), case["huber"]
    close(model.coefficients["estimate"], expected["estimate"])
    close(model.coefficients["se"], expected["se"])
    close(model.stats.sigma, expected["scale"])
    close(model.influence()["weight"], expected["weights"])


@pytest.mark.parametrize("name", ["warpbreaks_factorial", "stackloss_outliers"])
def test_box_cox(reference, name):
    case = load(reference, name)
    close(fit_case(case).box_cox().power, case["box_cox"]["lambda"], 0, 1e-5)


def test_ar1_and_its_forecasts(reference):
    case = load(reference, "lakehuron_ar1")
    model, expected = fit_case(case, errors="ar1"), case["gls_ar1"]
    close(model.details["phi"], expected["phi"], 0, 1e-5)
    for name in ("estimate", "se"):
        close(model.coefficients[name], expected[name], 1e-4)
    for name in ("sigma", "loglik", "aic", "bic"):
        close(getattr(model.stats, name), expected[name], 1e-4)
    years = np.array([1973, 1980, 1950])
    line = np.polyval(expected["estimate"][::-1], years)
    carried = model.influence()["residual"][-1] * expected["phi"] ** np.array([1, 8, np.inf])
    table = model.predict({"year": years}, "prediction")
    close(table["fit"], line + carried, 1e-6)
    assert np.diff(table["high"] - table["low"])[0] > 0
