import shlex
from itertools import product

import numpy as np
import pytest
import statsmodels.formula.api as smf
from helpers import close, simulated
from statsmodels.stats.anova import anova_lm

import fitline
from benchmarks import false_alarms
from fitline.errors import DataError, OptionError
from fitline.model.diagnosis import subject_of
from fitline.passes import quantiles
from fitline.tables.read import typed


def test_clean_data_are_seldom_flagged():
    assert false_alarms.false_alarms(40, 200) <= 0.05
    assert false_alarms.false_alarms(2000, 40) <= 0.05


@pytest.mark.parametrize("problem", false_alarms.MEASURES)
def test_planted_problems_are_found_and_mended(problem):
    found, before, after = false_alarms.planted(problem, 200, 40)
    assert found >= 0.95
    if problem in ("autocorrelation", "heteroscedasticity"):
        assert after > before
    else:
        assert after == 1 if problem == "leverage" else after < 0.7 * before


def test_a_harmless_departure_in_many_rows_is_not_flagged():
    r = np.random.default_rng(0)
    x, noise = r.uniform(-1, 1, 1_000_000), r.standard_t(30, 1_000_000)
    noise[1:] += 0.02 * noise[:-1]
    findings = fitline.fit("y ~ x", {"x": x, "y": x + 0.05 * x**2 + noise * (1 + 0.03 * x)}).check()
    assert findings["nonlinearity"].statistics["reset_p"] < 1e-9
    assert findings["heteroscedasticity"].statistics["breusch_pagan_p"] < 1e-9
    assert not findings.flagged


AWKWARD = {
    "perfect": ("y ~ x + z", simulated(30).assign(y=lambda t: 0.1 * t.x + t.z)),
    "constant": ("y ~ x + g", simulated(30).assign(y=0.3)),
    "one level": ("y ~ x + g", simulated(30).assign(g="a")),
    "leverage 1": ("y ~ x + g", simulated(30).assign(g=["a"] * 29 + ["b"])),
    "one stray": ("y ~ x", simulated(30).assign(y=lambda t: t.x + (t.index == 4))),
    "mean only": ("y ~ 1", simulated(30)),
    "constant x": ("y ~ poly(x)", simulated(30).assign(x=2.0)),
    "binary": ("y ~ h", simulated(30).assign(y=np.arange(30) % 2)),
    **{f"{n} rows": ("y ~ x", simulated(n)) for n in (2, 3, 4, 5, 6)},
}


METHODS = {
    "plain": {},
    "HC3": {"se": "HC3"},
    "huber": {"loss": "huber"},
    "ar1": {"errors": "ar1"},
    "weights": {"weights": "w"},
    "ridge": {"penalty": "ridge"},
    "lasso": {"penalty": "lasso"},
}
REFUSED = {
    ("perfect", "ar1"): "fit is perfect",
    ("constant", "ar1"): "fit is perfect",
    ("mean only", "ridge"): "needs a predictor that varies",
    ("mean only", "lasso"): "needs a predictor that varies",
    ("constant x", "ridge"): "too few different values",
    ("constant x", "lasso"): "too few different values",
    ("2 rows", "HC3"): "more rows than coefficients",
    ("2 rows", "huber"): "more rows than coefficients",
    ("2 rows", "ar1"): "fit is perfect",
    ("3 rows", "ar1"): "at least 5 rows",
    ("4 rows", "ar1"): "at least 5 rows",
}
CHECKS = {
    "response",
    "nonlinearity",
    "autocorrelation",
    "heteroscedasticity",
    "outliers",
    "leverage",
    "collinearity",
    "normality",
}
# The terms that can be tested, and the checks that cannot be run.
EXPECTED = {
    "perfect": (["x", "z"], CHECKS - {"leverage", "collinearity"}),
    "constant": (["x", "g"], CHECKS - {"leverage", "collinearity"}),
    "one level": (["x"], {"collinearity"}),
    "leverage 1": (["x", "g"], set()),
    "one stray": (["x"], {"collinearity"}),
    "mean only": ([], {"nonlinearity", "heteroscedasticity", "collinearity"}),
    "constant x": ([], {"nonlinearity", "heteroscedasticity"}),
    "binary": (["h"], {"nonlinearity", "collinearity"}),
    "2 rows": (["x"], CHECKS),
    "3 rows": (["x"], CHECKS - {"leverage"}),
    "4 rows": (["x"], CHECKS - {"leverage", "outliers"}),
    "5 rows": (["x"], {"collinearity"}),
    "6 rows": (["x"], {"collinearity"}),
}
PLANTED = {
    "binary": "response",
    "leverage 1": "leverage",
    "one stray": "outliers",
    "constant x": "collinearity",
}


@pytest.mark.parametrize(("name", "method"), REFUSED)
def test_impossible_fits_are_refused_with_their_cause(name, method):
    with pytest.raises(DataError, match=REFUSED[name, method]):
        fitline.fit(*AWKWARD[name], **METHODS[method])


@pytest.mark.parametrize(
    ("name", "method"), [case for case in product(AWKWARD, METHODS) if case not in REFUSED]
)
def test_awkward_fits_get_reasons(name, method):
    (formula, table), (terms, not_run) = AWKWARD[name], EXPECTED[name]
    model = fitline.fit(formula, table, **METHODS[method])
    findings = model.check()
    assert model.stats.n == len(table)
    assert set(findings) == CHECKS
    if (name, method) == ("one stray", "huber"):  # the scale is zero
        not_run = CHECKS
    elif name in PLANTED:
        assert findings[PLANTED[name]].flagged
    assert {key for key, finding in findings.items() if finding.status == "not run"} == not_run
    assert "nan" not in (str(findings) + str(model)).lower()
    assert all(finding.message.endswith(".") for finding in findings.values())
    charts = {chart.key for chart in model._charts()}
    assert ("path" in charts) == ("penalty" in METHODS[method])
    assert ("qq" in charts) == ("normality" not in not_run)
    if "penalty" in METHODS[method]:
        with pytest.raises(OptionError, match="penalised fit has no tests"):
            model.anova()
    else:
        assert list(model.anova()["term"]) == [*terms, "Residuals"]


@pytest.mark.parametrize(
    "options", [{"weights": "w", "order": "t"}, {"errors": "ar1"}, {"loss": "huber"}], ids=str
)
def test_checks_do_not_depend_on_the_blocks(options, monkeypatch):
    table = simulated(4000).round({"x": 0})
    whole = fitline.fit("y ~ x + g", table, **options).check(remedies=False)
    monkeypatch.setattr(typed, "BLOCK_ROWS", 1100)
    monkeypatch.setattr(quantiles, "GATHERED_VALUES", 50)
    for name, finding in fitline.fit("y ~ x + g", table, **options).check(remedies=False).items():
        assert finding.status == whole[name].status != "not run"
        assert finding.statistics.keys() == whole[name].statistics.keys()
        for key, value in finding.statistics.items():
            if isinstance(value, float):
                close(value, whole[name].statistics[key], 1e-6, 1e-12)


def test_lack_of_fit_and_compare_agree_with_statsmodels():
    table = simulated().round({"x": 0})
    expected = anova_lm(smf.ols("y ~ x", table).fit(), smf.ols("y ~ C(x)", table).fit())
    line = fitline.fit("y ~ x", table)
    close(line.check()["nonlinearity"].statistics["lack_of_fit_f"], expected.F[1])
    close(fitline.compare(line, line.refit("y ~ C(x)"))["f"][1], expected.F[1])
    close(fitline.compare(line.refit("y ~ poly(x, 4)"), line)["p"][0], expected["Pr(>F)"][1])
    assert "no F test" in fitline.compare(line, line.refit("y ~ log(x) + z"))["note"][1]
    for other in (
        line.refit("log(y) ~ x"),
        fitline.fit("y ~ x", table[1:]),
        line.refit(weights="w"),
    ):
        with pytest.raises(OptionError, match="different"):
            fitline.compare(line, other)


def test_invert_is_fiellers_interval():
    table = simulated(20).assign(y=lambda t: 3 * t.x + t.w)
    model = fitline.fit("y ~ x", table)
    (row,) = model.invert(10.0)
    bands = model.predict({"x": [row["x"], row["low"], row["high"]]}, "prediction")
    close([bands["fit"][0], bands["high"][1], bands["low"][2]], [10, 10, 10], 1e-12)
    parabola = fitline.fit("y ~ poly(x, 2)", table.assign(y=lambda t: (t.x - 3) ** 2 + t.w / 100))
    assert list(parabola.invert([1, -5])["note"]) == ["one of 2 solutions"] * 2 + [
        "the curve does not reach this value"
    ]


def test_printed_remedies_run_as_they_stand(run, tmp_path):
    path = tmp_path / "my data.csv"
    table = simulated().assign(y=lambda t: t.y + 30 * (t.index == 7), copy=lambda t: t.z + t.w / 10)
    table.rename(columns={"x": "it's $x"}).to_csv(path, index=False, sep=";", decimal=",")
    out = run("fit", path, "y ~ `it's $x` + z + copy + g", "--weights", "w", "--decimal", ",")[1]
    assert "line 9" in out
    commands = [line for line in out.splitlines() if line.strip().startswith("fitline fit")]
    assert len(commands) >= 2
    assert all(run(*shlex.split(command)[1:])[0] == 0 for command in commands)


def test_changed_or_absent_rows_are_refused(tmp_path):
    data = {name: column.to_numpy(copy=True) for name, column in simulated().items()}
    model = fitline.fit("y ~ x", data)
    model.save(tmp_path / "m.json")
    with pytest.raises(DataError, match="with_data"):
        fitline.load(tmp_path / "m.json").check()
    assert str(fitline.load(tmp_path / "m.json").with_data(data).check()) == str(model.check())
    data["y"][5] += 1
    with pytest.raises(DataError, match="changed"):
        model.check()


def test_a_refit_keeps_the_meaning_of_the_dot():
    model = fitline.fit("y ~ .", simulated()[["y", "x", "g", "h"]], cluster="h")
    assert list(model.refit(se="HC3").coefficients["term"]) == list(model.coefficients["term"])
    with pytest.raises(DataError, match="repeated values"):
        fitline.fit("y ~ x", simulated().round({"z": 0}), errors="ar1", order="z")


def test_invert_takes_the_weight_of_a_reading_without_weights_in_the_fit():
    table = simulated(20).assign(y=lambda t: 3 * t.x + t.w, one=1.0)
    plain, weighted = (fitline.fit("y ~ x", table, weights=w) for w in (None, "one"))
    (row,) = plain.invert(10.0, weight=4)
    band = weighted.predict({"x": [row["low"]], "one": [4.0]}, "prediction")
    close(band["high"], [10], 1e-12)


@pytest.mark.parametrize("usual", [0, -7.5])
def test_huber_refuses_a_response_that_is_mostly_one_value(usual):
    table = simulated(100).assign(y=lambda t: np.where(t.index % 10 < 8, usual, t.y))
    with pytest.raises(DataError, match=f"80 of its 100 values are {usual:g}"):
        fitline.fit("y ~ x", table, loss="huber")
    with pytest.raises(DataError, match="80% of y is one value"):
        fitline.GradientDescentRegressor(loss="huber").fit(table[["x"]], table.y)
    assert all(
        (f.remedy or {}).get("loss") is None for f in fitline.fit("y ~ x", table).check().values()
    )


def test_huber_on_an_exact_line_with_strays_claims_no_certainty():
    model = fitline.fit(
        "y ~ x", simulated(40).assign(y=lambda t: 2 * t.x + 9 * (t.index < 3)), loss="huber"
    )
    close(model.coefficients["estimate"], [0, 2], atol=1e-10)
    assert np.isnan(model.coefficients["p"]).all()
    assert "scale is zero" in str(model) and "perfect" not in str(model) + str(model.check())


def test_a_constant_response_is_not_taken_for_a_yes_or_no():
    assert not fitline.fit("y ~ 0 + x", simulated().assign(y=3)).check()["response"].flagged


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_cooks_distance_counts_absorbed_effects_as_it_does_dummies(family):
    table = simulated(120).assign(firm=np.arange(120) // 4, y=lambda t: t.y.round())
    absorbed, dummies = (
        subject_of(model._fit, model._frame).overview.sample["cooks_d"]
        for model in (
            fitline.fit(f, table, family=family) for f in ("y ~ x | firm", "y ~ x + C(firm)")
        )
    )
    close(absorbed, dummies, 1e-6)


@pytest.mark.parametrize("weights", [None, "w"])
def test_large_fits_have_the_leverages_and_serial_statistics_of_small_ones(weights, monkeypatch):
    table = simulated(12_000).assign(shop=lambda t: (t.t * 7 % 11).astype(str) + "s")
    formula, root = "y ~ x + z + shop", np.sqrt(table.w.to_numpy() if weights else 1.0)
    small = fitline.fit(formula, table, weights=weights).check(remedies=False)["autocorrelation"]
    monkeypatch.setattr("fitline.checks.serial_correlation._MOMENT_ROWS", 0)
    monkeypatch.setattr(typed, "BLOCK_ROWS", 5500)
    model = fitline.fit(formula, table, weights=weights)
    large = model.check(remedies=False)["autocorrelation"]
    for name in ("durbin_watson", "breusch_godfrey", "lag1_correlation"):
        close(large.statistics[name], small.statistics[name], 1e-9)
    X = smf.ols(formula, table.assign(z=table.z - table.z.mean())).exog
    close(model.influence()["hat"], np.square(np.linalg.qr((X.T * root).T)[0]).sum(axis=1), 1e-9)
