"""Means, contrasts, slopes and tests, against R, SciPy, statsmodels and predictions."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import close, matches_r, simulated, with_outcomes
from scipy import stats

import fitline
from fitline.errors import DataError, FormulaError, OptionError
from fitline.stats.multiple import studentised_range_upper


@pytest.mark.parametrize("name", ["mroz_slopes", "prestige_slopes", "warpbreaks_means"])
def test_r_cases(name, r_model, tmp_path):
    case = r_model(name)
    model = matches_r(case)
    model.save(tmp_path / "m.json")
    for answer in case["answers"]:
        asked = model if answer["call"] == "slopes" else fitline.load(tmp_path / "m.json")
        table = getattr(asked, answer["call"])(*answer["args"], **answer.get("options") or {})
        if (name, answer["args"]) == ("prestige_slopes", ["income"]):
            # marginaleffects takes a column called "type" for one of its own, and weighs its three
            # levels equally. With that column renamed it gives this mean over the rows.
            close(table["estimate"], 0.002019319063, 1e-6)
            table = {
                k: [v.mean()]
                for k, v in asked.slopes("income", by="type").to_dict().items()
                if k in ("estimate", "se")
            }
        for column, values in answer["result"].items():
            assert values is None or np.allclose(table[column][: len(values)], values, 1e-4, 0)


@pytest.mark.parametrize("df", [1, 4, 30, 5000, np.inf])
@pytest.mark.parametrize(("q", "count"), [(0.5, 3), (3.5, 4), (6, 20)])
def test_the_studentised_range(q, count, df):
    close(studentised_range_upper(q, count, df), stats.studentized_range.sf(q, count, df), 1e-6)
    close(studentised_range_upper(4 * q, 2, df), 2 * stats.t.sf(4 * q / 2**0.5, df), 1e-6)


def test_tukeys_intervals_and_a_control():
    table = simulated()
    model = fitline.fit("y ~ g", table)
    expected = stats.tukey_hsd(*(rows.y for _, rows in table.groupby("g"))).confidence_interval()
    close(model.contrasts("g")["ci_low"], expected.low[np.triu_indices(3, 1)], 1e-7)
    control = model.contrasts("g", versus="a", adjust="bonferroni")
    assert control["contrast"].tolist() == ["b - a", "c - a"]
    close(control["p"], np.minimum(2 * model.coefficients["p"][1:], 1))


@pytest.mark.parametrize("scale", ["response", "link", "original"])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("log(y) ~ poly(x, 2) * g + z", {"cluster": "trials"}),
        ("count ~ s(x) + log(z) * g + offset(log(w))", {"family": "poisson"}),
        ("event ~ ns(x, 3) * h + g + z", {"family": "binomial", "link": "probit"}),
        ("count ~ x + I(x^2) + g + z | trials", {"family": "poisson"}),
    ],
)
def test_slopes_are_those_of_the_predictions(formula, options, scale):
    table = with_outcomes()
    model = fitline.fit(formula, table, **options)

    def change(a, b):
        return np.subtract(
            *(model.predict(table.assign(**own), scale=scale)["fit"] for own in (a, b))
        )

    slopes = change({"x": table.x + 1e-5}, {"x": table.x - 1e-5}) / 2e-5
    close(
        model.slopes("x", by="g", scale=scale)["estimate"],
        [slopes[table.g == g].mean() for g in "abc"],
        1e-6,
    )
    at = model.slopes("g", by={"x": 2}, scale=scale)["estimate"]
    close(at, [change({"g": g, "x": 2}, {"g": "a", "x": 2}).mean() for g in "bc"], 1e-8)
    means = model.means("g", by={"x": [2, 4]}, scale=scale)["estimate"].reshape(2, 3)
    contrasts = model.contrasts("g", by={"x": [2, 4]}, versus="a", scale=scale)
    close(contrasts["estimate"], (means[:, 1:] - means[:, :1]).ravel())


def test_a_joint_test_and_the_covariance_match_statsmodels():
    table = simulated()
    model, peer = (
        fitline.fit("y ~ x + z + w", table, se="HC1"),
        smf.ols("y ~ x + z + w", table).fit("pinv", "HC1", use_t=True),
    )
    close(model.vcov, peer.cov_params(), 1e-7)
    close([model.fitted, model.residuals], [peer.fittedvalues, peer.resid], 1e-7)
    joint = model.test("x / 2 = 3 + w", "z = 0.3", "2 * z = 0.6")
    close([joint["p"][0], joint["df"][0]], [peer.f_test("x / 2 = 3 + w, z = 0.3").pvalue, 2], 1e-7)
    close(model.test("w")["p"], model.coefficients.row("w")["p"])
    for text, message in (
        ("x * z = 0", "linear"),
        ("xx = 0", "Did you mean 'x'"),
        ("x = 1 = 2", "contradict"),
    ):
        with pytest.raises(FormulaError, match=message):
            model.test(text)


def test_an_empty_cell_leaves_only_what_needs_it_unanswered(tmp_path):
    table = simulated()
    model = fitline.fit("y ~ g * h + x", table[(table.g != "c") | (table.h != "v")])
    means = model.means("g")
    assert (
        np.isnan(means["estimate"]).tolist() == [False, False, True]
        and "no rows" in means["note"][2]
    )
    assert np.isnan(model.contrasts("g", by="h")["p"]).tolist() == [False] * 4 + [True] * 2
    assert np.isnan(model.test("`gc:hv` = 0")["p"]).all()
    model.save(tmp_path / "m.json")
    loaded = fitline.load(tmp_path / "m.json")
    close(loaded.slopes("x")["se"], model.coefficients.row("x")["se"])
    with pytest.raises(DataError, match="with_data"):
        loaded.slopes("g")
    with pytest.raises(OptionError, match="not a predictor"):
        model.means("z")
    assert len(model.contrasts("g", by="h").plot().axes) == 2


def test_an_update_keeps_the_means_of_the_numbers():
    table = simulated()
    whole, parts = fitline.fit("y ~ g + log(x)", table), fitline.fit("y ~ g + log(x)", table[:50])
    close(parts.update(table[50:]).means("g")["estimate"], whole.means("g")["estimate"])


def test_the_command_asks_the_same(run, tmp_path):
    simulated().to_csv(path := tmp_path / "t.csv", index=False)
    words = [
        "fit",
        path,
        "y ~ g * x + h",
        "--means",
        "g | x=2,4",
        "--contrasts",
        "g | h",
        "--versus",
        "b",
    ]
    words += ["--slopes", "x | g", "--test", "x = 6", "--test", "hv = 0", "--anova"]
    out, model = json.loads(run(*words, "--json")[1]), fitline.fit("y ~ g * x + h", path)
    assert out["means"] == model.means("g", by={"x": [2, 4]}).rows()
    assert out["contrasts"] == model.contrasts("g", by="h", versus="b").rows()
    assert out["slopes"] == model.slopes("x", by="g").rows()
    assert out["test"][0]["df"] == 2 and out["anova"][-1]["term"] == "Residuals"
    assert "Slopes: x | g" in run(*words)[1]


def dated(n=300):
    table = with_outcomes(n)
    return table.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(table.t, "D"))


@pytest.mark.parametrize(
    "day",
    ["2024-02-01", "20240201", "2024-02", "2024-02-01T02:00+02:00", pd.Timestamp("2024-02-01")],
)
def test_a_date_means_the_same_in_a_question_and_in_a_condition(day):
    table = dated()
    model = fitline.fit("y ~ day", table)
    (mean,) = model.means({"day": day})
    assert mean["day"] == "2024-02-01"
    close(mean["estimate"], model.predict(table[table.t == 31])["fit"][0])
    before = fitline.fit(f'y ~ I(day >= "{day}")', table).coefficients["estimate"][0]
    close(before, table.y[table.t < 31].mean())


@pytest.mark.parametrize("day", ["", "NaT", "today", 19800])
def test_what_is_no_date_is_refused(day):
    with pytest.raises(OptionError, match="is no value"):
        fitline.fit("y ~ day", dated()).means({"day": day})
    with pytest.raises(FormulaError, match="Only a date"):
        fitline.fit(f'y ~ I(day > "{day}")', dated())


@pytest.mark.parametrize(
    "levels", [[4, 6, 8], [False, True], pd.to_datetime(["1970-01-03", "1970-01-09"])]
)
def test_a_column_that_is_a_category_and_a_number_moves_as_both(levels):
    table = simulated().assign(k=np.resize(levels, 300))
    model = fitline.fit("y ~ C(k) + I(k * x)", table)
    each = model.predict({"k": levels, "x": [2] * len(levels)})["fit"]
    close(model.means("k", by={"x": 2})["estimate"], each)
    close(model.means({"x": 2})["estimate"], each.mean())
    chart = next(chart for chart in model._charts() if chart.title == "Effect of x, by k")
    for line, level in zip(chart.layers[2::3], levels, strict=True):
        close(line.y, model.predict({"k": [level] * len(line.x), "x": line.x})["fit"])


def test_notes_tell_of_both_sides_of_a_contrast_and_of_absorbed_effects():
    model = fitline.fit("y ~ x:g | g", simulated())
    assert model.contrasts({"x": [2, 100]})["note"].tolist() == ["extrapolation in x"]
    assert "absorbed effect of g is held fixed" in model.contrasts("g")["note"][0]


@pytest.mark.parametrize("options", [{}, {"family": "poisson"}])
def test_the_slope_of_a_constant_is_its_coefficient(options):
    table = with_outcomes().assign(c=3.0)
    (aliased,) = fitline.fit("count ~ x + c", table, **options).slopes("c")
    assert np.isnan(aliased["estimate"]) and "not estimable" in aliased["note"]
    alone = fitline.fit("count ~ 0 + c", table, **options)
    close(alone.slopes("c", scale="link")["estimate"], alone.coefficients["estimate"])


def test_names_are_taken_from_any_list_and_have_to_be_clear():
    table = simulated().rename(columns={"x": "gb"})
    model = fitline.fit("y ~ g + h + gb", table)
    assert model.means(pd.Index(["g", "h"])).rows() == model.means(["g", "h"]).rows()
    with pytest.raises(OptionError, match="not a predictor"):
        model.means(3)
    with pytest.raises(FormulaError, match="Several coefficients"):
        model.test("gb = 0")


@pytest.mark.parametrize(
    ("formula", "lead"),
    [
        ("e ~ b", "With b 1 and not 0"),
        ("I((coded - 2)/2) ~ b", "With b 1 and not 0"),
        ("e ~ band", "Where band is 26 - 40 and not 18 - 25"),
    ],
)
def test_a_sentence_gives_the_difference_of_two_shares(formula, lead):
    b, e = np.repeat([0, 1], 10), np.repeat([1, 0, 1, 0], [1, 9, 9, 1])
    table = {"b": b, "e": e, "coded": 2 + 2 * e, "band": np.where(b, "26 - 40", "18 - 25")}
    (sentence,) = fitline.fit(formula, table, family="binomial")._describe_for_report().effects
    assert sentence.startswith(lead) and "80.0 percentage points higher" in sentence


@pytest.mark.parametrize(
    ("words", "asked"),
    [
        ("scale(z)=-1,1", {"scale(z)": [-1, 1]}),
        ("I(x < 2 | x + w > 5)", "I(x < 2 | x + w > 5)"),
        ("`a|b=c`=(0, 5],`x, y` + h", {"a|b=c": ["(0, 5]", "x, y"], "h": None}),
    ],
)
def test_the_command_keeps_signs_inside_brackets_and_backticks(run, tmp_path, words, asked):
    table = simulated()
    table["a|b=c"] = table.g.map({"a": "(0, 5]", "b": "x, y", "c": "other"})
    table.to_csv(path := tmp_path / "t.csv", index=False)
    formula = "y ~ scale(z) + I(x < 2 | x + w > 5) + `a|b=c` + h"
    out = json.loads(run("fit", path, formula, "--no-check", "--json", "--means", words)[1])
    assert out["means"] == fitline.fit(formula, path).means(asked).rows()
