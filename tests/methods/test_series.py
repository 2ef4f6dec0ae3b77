"""AR(1) errors count real steps of time, and nothing lags across the series of a panel."""

import numpy as np
import pandas as pd
import pytest
from helpers import close, same_fit
from scipy import optimize

import fitline
from fitline.errors import DataError
from fitline.tables.read import typed

N = 160


def series(seed=0, phi=0.7):
    r = np.random.default_rng(seed)
    errors = r.normal(size=N)
    for t in range(1, N):
        errors[t] += phi * errors[t - 1]
    x = r.normal(size=N)
    table = pd.DataFrame({"step": np.arange(N), "x": x, "y": 1 + 2 * x + errors})
    return table, (r.random(N) > 0.35) | np.isin(table.step, [0, N - 1])


def by_the_textbook(table, steps, lowest=-0.99):
    """Generalised least squares with the whole correlation matrix."""
    X, y, gaps = np.c_[np.ones(len(table)), table.x], table.y, np.abs(steps[:, None] - steps)

    def at(phi):
        root = np.linalg.cholesky(phi**gaps)
        white = np.linalg.solve(root, X)
        coef, (rss,), *_ = np.linalg.lstsq(white, np.linalg.solve(root, y))
        loglik = (
            -len(y) / 2 * (np.log(2 * np.pi * rss / len(y)) + 1) - np.log(root.diagonal()).sum()
        )
        return loglik, coef, np.sqrt(np.linalg.inv(white.T @ white).diagonal() * rss / (len(y) - 2))

    search = {"bounds": (lowest, 0.99), "options": {"xatol": 1e-10}}
    phi = optimize.minimize_scalar(lambda phi: -at(phi)[0], **search).x
    return phi, *at(phi)


def assert_textbook(model, table, steps, **options):
    phi, loglik, coef, se = by_the_textbook(table, np.asarray(steps), **options)
    close([model.details["phi"], model.stats.loglik], [phi, loglik], 1e-6)
    close(model.coefficients["estimate"], coef, 1e-6)
    close(model.coefficients["se"], se, 1e-6)


def dates(frequency, **options):
    return pd.date_range("2001-01-01", periods=N + 40, freq=frequency, **options)


CLOCKS = {
    "count": np.arange(N + 40) * 5.0,
    "decimal years": np.round(1990 + np.arange(N + 40) / 12, 2),
    "month starts": dates("MS"),
    "month ends": dates("ME"),
    "last working day": dates("BME"),
    "quarters": dates("QS"),
    "years": dates("YS"),
    "weeks": dates("W"),
    "days": dates("D"),
    "working days": dates("B"),
    "Sunday to Thursday": dates(pd.offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu")),
    "market closes": (dates("B") + pd.Timedelta("16h")).tz_localize("America/New_York"),
    "local months": dates("MS", tz="Europe/Paris"),
    "hours": dates("h"),
    "202501": dates("MS").strftime("%Y%m").astype(int),
    "730131": (dates("B") - pd.DateOffset(years=28)).strftime("%y%m%d").astype(int),
    "20250131": dates("B").strftime("%Y%m%d").astype(int),
}


@pytest.mark.parametrize("clock", CLOCKS)
def test_gaps_and_forecasts_count_real_steps(clock, tmp_path):
    table, kept = series()
    table = table.assign(t=CLOCKS[clock][:N])[kept]
    fitline.fit("y ~ x", table[::-1], errors="ar1", order="t").save(tmp_path / "m.json")
    model = fitline.load(tmp_path / "m.json")
    assert_textbook(model, table, table.step)
    assert f"{N - len(table)} steps with no usable row" in str(model.notes)

    ahead = np.array([1, 2, 3, 7, 14])
    forecast = model.predict({"x": np.zeros(5), "t": CLOCKS[clock][N - 1 + ahead]})["fit"]
    intercept, slope = model.coefficients["estimate"]
    last = table.y.iloc[-1] - intercept - slope * table.x.iloc[-1]
    close(forecast, intercept + model.details["phi"] ** ahead * last, 1e-10)


@pytest.mark.parametrize("phi", [0.7, -0.6])
def test_dropped_rows_are_gaps_in_any_blocks(phi, monkeypatch):
    table, kept = series(phi=phi)
    holed = table.assign(y=table.y.where(kept))
    whole = fitline.fit("y ~ x", holed, errors="ar1")
    assert_textbook(whole, table[kept], table.step[kept])
    monkeypatch.setattr(typed.TypedSource, "block_rows", lambda *_: 7)
    monkeypatch.setattr("fitline.passes.summaries.rows_per_block", lambda _: 7)
    pieces = fitline.fit("y ~ x", holed, errors="ar1")
    same_fit(pieces, whole, 1e-7)
    close(pieces.influence()["rstudent"], whole.influence()["rstudent"], 1e-5)
    assert not whole.check()["autocorrelation"].flagged


def test_each_group_counts_its_own_rows():
    (first, kept), (second, _) = series(0), series(1)
    first = first.assign(y=first.y.where(kept), g="a")
    both = pd.concat([first, second.assign(g="b")]).sort_values("step", kind="stable")
    groups = fitline.fit("y ~ x", both, errors="ar1", by="g")
    assert_textbook(groups["a"], first[kept], first.step[kept])
    assert_textbook(groups["b"], second, second.step)


def test_uneven_times_are_fractions_of_a_step():
    table, _ = series()
    table["t"] = np.random.default_rng(0).gamma(2, size=N).cumsum()
    model = fitline.fit("y ~ x", table, errors="ar1", order="t")
    assert_textbook(model, table, table.t / model.details["time_step"], lowest=0)


def test_nothing_lags_across_the_firms_of_a_panel():
    panel = series()[0].assign(year=np.arange(N) % 20, firm=np.arange(N) // 20)
    for options in ({"se": "newey-west"}, {"errors": "ar1"}):
        with pytest.raises(DataError, match="'year' has repeated values"):
            fitline.fit("y ~ x", panel, order="year", **options)
    model = fitline.fit("y ~ x", panel, order="year")
    finding = model.check()["autocorrelation"]
    assert finding.status == "not run" and "repeated values" in finding.message
    assert "autocorrelation" not in [chart.key for chart in model._charts()]
    assert len(fitline.fit("y ~ x", panel, order="year", by="firm", se="newey-west")) == 8
