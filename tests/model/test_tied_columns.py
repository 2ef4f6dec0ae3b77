"""Derived columns follow their sources, so that equivalent formulas give equal answers."""

import numpy as np
import pandas as pd
import pytest
from helpers import close, simulated

import fitline
from fitline.errors import OptionError
from fitline.render.chart import Line


@pytest.fixture(scope="module")
def table():
    table = simulated()
    return table.assign(day=pd.Timestamp("2022-01-01") + pd.to_timedelta(table.t * 3, "D"))


def curves(model, title):
    chart = next(chart for chart in model._charts() if chart.title == title)
    return [layer for layer in chart.layers if isinstance(layer, Line)]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("scale(x) + I(x^2) + g", "x + I(x^2) + g"),
        ("scale(x) * g", "x * g"),
        ("scale(log(x)) + g", "log(x) + g"),
        ('x + g + I((g == "b") * x)', 'x + g + I((g != "b") * x)'),
        ("x + I((x > 3) * (x - 3)) + g", "x + abs(x - 3) + g"),
    ],
)
def test_equivalent_formulas(one, other, table, tmp_path):
    a, b = (fitline.fit(f"y ~ {right}", table) for right in (one, other))
    a.save(tmp_path / "m.json")
    for call, *words in (("means", "g"), ("means", {"x": [2, 4]}), ("contrasts", "x", "g")):
        got, expected = (getattr(m, call)(*words) for m in (fitline.load(tmp_path / "m.json"), b))
        close([got["estimate"], got["se"]], [expected["estimate"], expected["se"]])
    for words in (("x",), ("x", "g"), ("g",), ("g", {"x": [2, 4]})):
        got, expected = a.slopes(*words), b.slopes(*words)
        close([got["estimate"], got["se"]], [expected["estimate"], expected["se"]], 1e-6)
    if "abs" not in other and "==" not in one:
        assert a._describe_for_report().effects == b._describe_for_report().effects
    title = b._charts()[0].title
    close(*([line.y for line in curves(m, title)] for m in (a, b)))


def test_a_condition_jumps_in_means_plots_and_sentences_but_not_in_a_slope(table, tmp_path):
    rows = table.assign(x=table.x.round(), y=table.y + 50 * (table.x.round() > 3))
    model = fitline.fit("y ~ x + I(x > 3)", rows)
    model.save(tmp_path / "m.json")
    loaded = fitline.load(tmp_path / "m.json")
    close(loaded.means({"x": [3, 4]})["estimate"], model.predict({"x": [3, 4]})["fit"])
    close(loaded.slopes("x")["estimate"], model.coefficients.row("x")["estimate"])
    assert loaded.slopes("x")["note"][0] == "between the steps of I(x > 3)"
    close(-loaded.contrasts("I(x > 3)")["estimate"], model.coefficients["estimate"][2])
    (line,) = curves(model, "Effect of x")
    close(line.y, model.predict({"x": line.x})["fit"])
    rise = (model.predict({"x": rows.x + 1})["fit"] - model.fitted).mean()
    assert f"on average {rise:.1f} higher" in model._describe_for_report().effects[0]


def test_a_source_that_stands_only_in_conditions(table):
    rows = table.assign(never=np.where(table.g == "a", np.inf, table.w))
    model = fitline.fit("y ~ I(x > 2) + I(x > 4) + I(x >= never)", rows)
    new = {"x": [1.5, 3, 5], "never": [2, 2, 2]}
    close(model.means({"x": new["x"], "never": 2})["estimate"], model.predict(new)["fit"])
    with pytest.raises(OptionError, match="has no slope"):
        model.slopes("x")


def test_what_is_unknown_in_a_condition_is_balanced(table):
    model = fitline.fit('y ~ x + I(h == "u" & x > 3)', table)
    both = model.predict({"x": [4, 4], "h": ["u", "v"]})["fit"]
    close(model.means({"x": 4})["estimate"], both.mean())


def test_parts_of_a_date_follow_it(table):
    model = fitline.fit("y ~ day + month(day) + weekday(day)", table)
    days = ["2022-03-07", "2023-08-13"]
    close(model.means({"day": days})["estimate"], model.predict({"day": days})["fit"])
    close(model.slopes("day")["estimate"], model.coefficients.row("day")["estimate"])
    (line,) = curves(model, "Effect of day")
    close(line.y, model.fitted[np.argsort(table.t)])
    spring = fitline.fit("y ~ day + month(day)", table[table.t < 40])
    with pytest.raises(OptionError, match=r"month\(day\) is '12'"):
        spring.means({"day": "2022-12-01"})


def test_a_scale_cannot_leave_its_source_behind(table):
    with pytest.raises(OptionError, match="Ask for 'x'"):
        fitline.fit("y ~ scale(x) + I(x^2)", table).slopes("scale(x)")
    alone = fitline.fit("y ~ scale(x)", table)
    close(alone.slopes("scale(x)")["estimate"], alone.slopes("x")["estimate"] * table.x.std())


def test_a_long_plot_says_what_it_leaves_out(table):
    model = fitline.fit("y ~ x + z", table)
    figure = model.means({"x": range(41)}, by={"z": range(13)}).plot()
    assert figure.get_suptitle() == "The first 12 of 13 panels"
    assert figure.axes[0].get_xlabel() == "First 40 of 41: x"
