"""Rows with no order: lags stay out of panels, and fitted rows are not forecasts."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import close, same_fit, simulated

import fitline
from fitline.errors import DataError


@pytest.fixture(scope="module")
def panel():
    table = simulated(120)[["x", "y", "h"]]
    return table.assign(firm=np.repeat(list("abcd"), 30), year=np.tile(np.arange(1990, 2020), 4))


@pytest.mark.parametrize(
    ("formula", "options", "change", "sign"),
    [
        ("y ~ lag(x) | firm", {}, lambda t: t, "grouped by 'firm'"),
        ("y ~ lag(x)", {"cluster": "firm"}, lambda t: t, "grouped by 'firm'"),
        ("y ~ lag(x) | firm", {"by": "h"}, lambda t: t, "grouped by 'firm'"),
        ("y ~ lag(x) + firm", {}, lambda t: t.drop(columns="year"), "runs of 'firm'"),
        ("y ~ lag(x)", {}, lambda t: t, "'year' starts again"),
        ("y ~ lag(x)", {}, lambda t: t.rename(columns={"year": "Time"}), "'Time' starts again"),
        ("y ~ lag(x)", {}, lambda t: t.sort_values("year"), "'year' has repeated"),
    ],
)
def test_a_lag_across_units_is_refused(formula, options, change, sign, panel):
    with pytest.raises(DataError, match=f"{sign}.*order=.*panel="):
        fitline.fit(formula, change(panel), **options)


def test_refit_and_classify_refuse_it_too(panel):
    with pytest.raises(DataError, match="grouped by 'firm'"):
        fitline.fit("y ~ x | firm", panel).refit("y ~ lag(x) | firm")
    with pytest.raises(DataError, match="starts again"):
        fitline.classify("h ~ lag(x)", panel, method="logistic")


def test_one_series_needs_no_order(panel):
    dates = pd.date_range("2000-01-01", periods=120, freq="MS")
    monthly = panel.assign(year=dates.year, month=dates.month, made=panel.x.shift())
    for rest, rows in (("C(month)", monthly), ("firm", monthly.assign(date=dates))):
        got, expected = (fitline.fit(f"y ~ {x} + {rest}", rows) for x in ("lag(x)", "made"))
        close(got.fitted, expected.fitted)


@pytest.mark.parametrize("options", [{}, {"order": "year"}])
def test_by_lags_within_groups(options, panel):
    groups = fitline.fit("y ~ lag(x)", panel.sort_values("year"), by="firm", **options)
    same_fit(groups["c"], fitline.fit("y ~ lag(x)", panel[panel.firm == "c"]))


def test_by_cuts_the_series_of_a_panel(panel):
    rows, options = panel.assign(late=panel.year > 2004), {"order": "year", "panel": "firm"}
    groups = fitline.fit("y ~ lag(x)", rows, by="late", **options)
    same_fit(groups["TRUE"], fitline.fit("y ~ lag(x)", rows[rows.late], **options))


def test_the_fitted_rows_are_no_forecasts(run, tmp_path):
    table = simulated(110)[["x", "y"]]
    table["y"] += 9 * np.sin(np.arange(110) / 5)
    old, new = table[:100], table[100:]
    fitted = fitline.fit("y ~ x", old, errors="ar1")
    fitted.save(saved := tmp_path / "m.json")
    model = fitline.load(saved)
    for rows in (old, old[["x"]], old[:5]):
        close(model.predict(rows)["fit"], fitted.fitted[: len(rows)])
    spread = fitline.fit("y ~ x", dd.from_pandas(old, npartitions=3), errors="ar1")
    close(spread.predict(old)["fit"], fitted.fitted, 1e-6)
    assert model.predict(new)["note"][0].startswith("forecast, step 1")
    close(model.predict(table)["fit"], np.append(fitted.fitted, model.predict(new)["fit"]))
    old.to_csv(tmp_path / "t.csv", index=False)
    assert "forecast" not in run("predict", saved, tmp_path / "t.csv")[1]


def test_seasons_that_recur_are_forecasts():
    table = simulated(48).assign(q=np.tile([1, 2, 3, 4], 12))
    model = fitline.fit("y ~ q", table, errors="ar1")
    assert model.predict(table[["q"]])["note"][0].startswith("forecast")


def test_a_long_series_needs_no_order():
    when = pd.date_range("2000-01-01", periods=70_000, freq="h")
    y = np.random.default_rng(0).normal(size=len(when))
    table = pd.DataFrame({"when": when, "year": when.year, "late": when.year > 2003, "y": y})
    assert fitline.fit("y ~ lag(y) + late", table).rows.used == len(table) - 1
    with pytest.raises(DataError, match="starts again"):
        fitline.fit("y ~ lag(y)", pd.concat([table, table])[["when", "y"]])


def test_fitted_rows_are_known_though_the_fit_dropped_some():
    table = simulated(100)[["x", "y", "w"]]
    table["y"] += 9 * np.sin(np.arange(100) / 5)
    table.loc[1, "w"], table.loc[2, "w"], table.loc[50, "y"] = 0.0, np.nan, np.nan
    model = fitline.fit("y ~ x", table, errors="ar1", weights="w")
    for rows in (table, table[["x"]]):
        assert not any("forecast" in note for note in model.predict(rows)["note"])


def test_a_series_is_refitted_after_its_file_has_gone(tmp_path):
    table = simulated(50)[["x", "y"]]
    table.loc[3, "y"] = np.nan
    table.to_csv(path := tmp_path / "t.csv", index=False)
    model = fitline.fit("y ~ x", path, errors="ar1")
    path.unlink()
    close(model.refit().fitted, model.fitted)
