"""Coefficients, statistics, ANOVA and predictions against R."""

import numpy as np
import pandas as pd
import pytest
from helpers import close, fit_case, same_fit

import fitline


def test_coefficients(r_case):
    table, expected = fit_case(r_case).coefficients, r_case["coefficients"]
    for name in ("estimate", "se", "t", "p", "ci_low", "ci_high"):
        close(table[name], expected[name], r_case["tolerance"])


def test_r_spelling_gives_r_names(r_case):
    model = fitline.fit(r_case["r_formula"], r_case["path"], weights=r_case["weights"])
    assert list(model.coefficients["term"]) == r_case["coefficients"]["names"]
    assert list(model.anova()["term"]) == [*r_case["anova2"]["terms"], "Residuals"]


def test_statistics_and_rows(r_case):
    model = fit_case(r_case)
    for name, value in vars(model.stats).items():
        close(value, r_case["fit"][name], r_case["tolerance"])
    rows = r_case["rows"]
    assert (model.rows.total, model.rows.used) == (rows["total"], len(rows["used"]))
    assert model.rows.zero_weight == len(rows["zero_weight"])


def test_anova(r_case):
    model = fit_case(r_case)
    table, last = model.anova().take(slice(-1)), model.anova().row("Residuals")
    assert (last["sum_sq"], last["df"]) == (model.stats.rss, model.stats.df_resid)
    for name in ("sum_sq", "df", "f", "p"):
        close(table[name], r_case["anova2"][name], r_case["tolerance"])


@pytest.mark.parametrize(("interval", "key"), [("confidence", "conf"), ("prediction", "pred")])
def test_predictions_after_saving(r_case, interval, key, tmp_path):
    fit_case(r_case).save(tmp_path / "model.json")
    expected = r_case["predict"]
    table = (
        fitline.load(tmp_path / "model.json")
        .predict(r_case["path"], interval)
        .take(expected["rows"])
    )
    close(table["fit"], expected["fit"], r_case["tolerance"])
    close(table["low"], expected[f"{key}_low"], r_case["tolerance"])
    close(table["high"], expected[f"{key}_high"], r_case["tolerance"])
    assert not any(table["note"])


def test_data_frame_gives_the_same_fit_as_the_file(r_case):
    frame = pd.read_csv(r_case["path"], keep_default_na=False, na_values=[""])
    same_fit(fitline.fit(r_case["formula"], frame, weights=r_case["weights"]), fit_case(r_case))


def test_robust_errors(r_case):
    expected, tolerance = r_case["robust_se"], r_case["tolerance"]
    for kind in ("HC0", "HC1", "HC2", "HC3"):
        close(fit_case(r_case, se=kind).coefficients["se"], expected[kind], tolerance)
    model = fit_case(r_case, se="newey-west")
    assert model.details["lag"] == expected["newey_west"]["lag"]
    close(model.coefficients["se"], expected["newey_west"]["se"], tolerance)
    if r_case["cluster"]:
        model = fit_case(r_case, se="cluster", cluster=r_case["cluster"])
        assert model.details["clusters"] == expected["cluster"]["n_clusters"]
        close(model.coefficients["se"], expected["cluster"]["se"], tolerance)
    # With dummies for the clusters, only the slopes have a variance that the clusters can show.
    dummies = f"C({r_case['cluster']})" in r_case["formula"]
    tested = model.stats.rank - (model.details["clusters"] if dummies else 0)
    assert np.isfinite(model.coefficients["p"]).sum() == tested
