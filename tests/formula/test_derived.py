"""Conditions, parts of dates, lags and scales equal the same columns made beforehand."""

import numpy as np
import pandas as pd
import pytest
from helpers import close, simulated

import fitline
from fitline.errors import DataError, FormulaError, OptionError


@pytest.fixture(scope="module")
def table():
    table = simulated(400)
    table["date"] = pd.Timestamp("2021-11-03 05:00") + pd.to_timedelta(table.t * 53, "h")
    table.loc[[3, 9], "x"], table.loc[5, "g"] = np.nan, None
    return table


def known(values, source):
    return values.astype(float).where(source.notna())


MADE = {
    "I(x > 3)": lambda t: known(t.x > 3, t.x),
    'I(g == "b")': lambda t: known(t.g == "b", t.g),
    'I(g != "b" & (x <= 2 | w > 1.5))': lambda t: known(
        (t.g != "b") & ((t.x <= 2) | (t.w > 1.5)), t.g.where(t.x.notna())
    ),
    'I(date >= "2022-06-01")': lambda t: t.date >= "2022-06-01",
    "I((x > 3) * (x - 3))": lambda t: (t.x - 3).clip(lower=0),
    "scale(log(x))": lambda t: (np.log(t.x) - np.log(t.x).mean()) / np.log(t.x).std(),
    "lag(x, 2)": lambda t: t.x.shift(2),
    "lag(y)": lambda t: t.y.shift(),
    "year(date)": lambda t: t.date.dt.year,
    "month(date)": lambda t: t.date.dt.month.astype("category"),
    "quarter(date)": lambda t: t.date.dt.quarter.astype("category"),
    "weekday(date)": lambda t: t.date.dt.day_of_week.astype("category"),
    "sin(2 * pi * hour(date)/24)": lambda t: np.sin(2 * np.pi * t.date.dt.hour / 24),
}


@pytest.mark.parametrize("term", MADE)
def test_a_derived_column_in_a_table_a_file_and_a_saved_model(term, table, tmp_path):
    made = table.assign(made=MADE[term](table))
    expected = fitline.fit("y ~ z + made", made)
    table.to_csv(path := tmp_path / "t.csv", index=False)
    for data in (table, path):
        model = fitline.fit(f"y ~ z + {term}", data)
        close(model.coefficients["estimate"], expected.coefficients["estimate"], 1e-9)
        model.save(tmp_path / "m.json")
        predicted = fitline.load(tmp_path / "m.json").predict(data)
        close(predicted["fit"], expected.predict(made)["fit"], 1e-9)
    assert model.check().keys() == expected.check().keys()


def test_names_a_response_and_nesting(table):
    model = fitline.fit('I(g == "b") ~ I(x > 3) + h/w', table, family="binomial")
    terms = ["(Intercept)", "I(x > 3)TRUE", "hv", "hu:w", "hv:w"]
    assert model.coefficients["term"].tolist() == terms
    plain = fitline.fit("b ~ I(x > 3) + h + h:w", table.assign(b=known(table.g == "b", table.g)))
    close(model.refit(family="gaussian").coefficients["se"], plain.coefficients["se"])


def test_new_rows_keep_the_scale_and_a_column_may_be_called_pi(table):
    model = fitline.fit("y ~ scale(z)", table)
    close(model.predict(table[:3])["fit"], model.predict(table)["fit"][:3])
    assert fitline.fit("y ~ log(pi)", table.assign(pi=table.w)).stats.rank == 2
    with pytest.raises(OptionError, match=r"scale\(z\) cannot be updated"):
        model.update(table)


def test_a_lag_counts_gaps_within_each_unit():
    r = np.random.default_rng(0)
    full = pd.DataFrame({"firm": np.arange(200) // 10, "year": 2000 + np.arange(200) % 10})
    full = full.assign(x=r.normal(size=200), y=r.normal(size=200)).sample(frac=0.7, random_state=1)
    earlier = full.assign(year=full.year + 2)[["firm", "year", "x"]].rename(columns={"x": "made"})
    expected = fitline.fit("y ~ made", full.merge(earlier, how="left"))
    for options in ({"panel": "firm"}, {"panel": "name"}):
        rows = full.assign(name="f" + full.firm.astype(str))
        model = fitline.fit("y ~ lag(x, 2)", rows, order="year", **options)
        close(model.coefficients["estimate"], expected.coefficients["estimate"])
    with pytest.raises(DataError, match="Give panel"):
        fitline.fit("y ~ lag(x)", full, order="year")


@pytest.mark.parametrize(
    ("formula", "error", "message"),
    [
        ("y ~ bs(x, 4)", FormulaError, "Did you mean 'ns'"),
        ("y ~ np.ln(x)", FormulaError, "Did you mean 'log'"),
        ("y ~ x > 3", FormulaError, r"inside I\("),
        ("y ~ I(g == b)", DataError, "no column 'b'"),
        ("y ~ I(g > 1)", DataError, "put the level in quotes"),
        ("y ~ month(x)", DataError, "needs dates"),
        ("y ~ ns(x)", FormulaError, "needs its degrees of freedom"),
        ("y ~ s(x, z)", FormulaError, "takes one column"),
        ("y ~ log(s(x))", FormulaError, "term of its own"),
    ],
)
def test_mistakes_are_named(formula, error, message, table):
    with pytest.raises(error, match=message):
        fitline.fit(formula, table)


ZONED = 'y ~ weekday(t) + I(hour(t)^2) + I(t >= "2024-04-01")'


def zoned(zone):
    """Across the start of summer time, with the same clock times in a table that has no zone."""
    times = pd.Series(pd.date_range("2024-03-10", periods=200, freq="5h", tz=zone)).drop(7)
    table = simulated(200)[["y"]].assign(t=times)
    return table, table.assign(t=table.t.dt.tz_localize(None))


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Europe/London", "America/St_Johns"])
@pytest.mark.parametrize("form", ["frame", "parquet", "csv", "text"])
def test_zoned_times_go_by_their_own_clock(zone, form, tmp_path):
    table, local = zoned(zone)
    table.to_csv(tmp_path / "csv", index=False)
    table.to_parquet(tmp_path / "parquet")
    forms = {name: tmp_path / name for name in ("csv", "parquet")}
    forms |= {"frame": table, "text": pd.read_csv(tmp_path / "csv")}
    fitline.fit(ZONED, forms[form]).save(tmp_path / "m.json")
    model, expected = fitline.load(tmp_path / "m.json"), fitline.fit(ZONED, local)
    close(model.coefficients["estimate"], expected.coefficients["estimate"])
    for data in forms.values():
        close(model.predict(data)["fit"], expected.predict(local)["fit"])
    with pytest.raises(DataError, match="no time zone"):
        model.predict(local)


def test_later_times_in_utc_take_the_fitted_zone():
    table, _ = zoned("Europe/Berlin")
    in_utc = table.assign(t=table.t.dt.tz_convert("UTC"))
    for fitted in (table, in_utc):
        model = fitline.fit(ZONED, fitted)
        close(model.predict(in_utc)["fit"], model.predict(table)["fit"])
    with pytest.raises(DataError, match="local offset"):
        fitline.fit(ZONED, table.dropna().astype({"t": str})).predict(in_utc)


def test_a_question_about_a_zoned_time():
    table, _ = zoned("Europe/Berlin")
    model = fitline.fit(f"{ZONED} + t", table)
    close(model.means({"t": table.t[100:110]})["estimate"], model.predict(table[100:110])["fit"])
    with pytest.raises(OptionError, match="needs its offset"):
        model.means({"t": "2024-04-01"})


def test_a_condition_names_a_level_whose_case_was_merged():
    table = {"y": [1, 5, 2, 6, 3, 7], "g": ["No", "Yes", "no", "YES", "No", "yes"]}
    model = fitline.fit('y ~ I(g == "Yes")', table, reading=fitline.Reading(level_case="merge"))
    close(model.coefficients["estimate"], [2, 4])
    close(model.predict({"g": ["yEs"]})["fit"], [6])
    table["x"] = [1, 2, 4, 3, 5, 9]
    by_condition, by_level = (
        fitline.fit(formula, table, reading=fitline.Reading(level_case="merge")).means("g")
        for formula in ('y ~ g + x:I(g == "Yes")', "y ~ g * x")
    )
    close(by_condition["estimate"], by_level["estimate"])
