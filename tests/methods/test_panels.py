"""Absorbed effects equal dummies, and errors for panels equal R's."""

import numpy as np
import pandas as pd
import pytest
from helpers import close, matches_r

import fitline
from fitline.core.solvers import effects
from fitline.errors import OptionError
from fitline.tables.read import typed


@pytest.mark.parametrize(
    "name",
    [
        "petersen_absorbed",
        "petersen_ar1",
        "petersen_newey_west",
        "petersen_two_way",
        "epil_absorbed",
    ],
)
def test_r_cases_in_any_order_and_blocks(name, r_model, monkeypatch):
    case = r_model(name)
    model = matches_r(case)
    monkeypatch.setattr(typed, "BLOCK_ROWS", 333)
    rows = pd.read_csv(case["path"]).sample(frac=1, random_state=0)
    if "firm" in rows:
        rows = pd.concat([rows.assign(firm="f" + rows.firm.astype(str)), rows.assign(y=np.nan)])
        rows = rows.astype({"firm": str})
    other = fitline.fit(case["formula"], rows, **case["options"])
    close(other.coefficients["se"], model.coefficients["se"], 1e-7)


def panel(seed=0, workers=60, firms=12, reach=None):
    """Simulated. The firms fall into two halves between which nobody moves."""
    r = np.random.default_rng(seed)
    worker, year = np.divmod(np.arange(6 * workers), 6)
    half = firms // 2
    firm = r.integers(half, size=len(year))
    if reach:
        firm = np.clip(
            worker // 2 * firms // workers + r.integers(reach, size=len(year)), 0, half - 1
        )
    table = pd.DataFrame(
        {"worker": 7 * worker, "year": 2000 + year, "firm": firm + half * (worker % 2)}
    )
    table["x"] = r.normal(size=len(table)) + np.sin(worker) + table.firm / firms
    table["when"] = 1.7e9 + r.integers(1000, size=len(table))
    table["g"], table["w"] = r.choice(list("abc"), len(table)), r.uniform(0.5, 2, len(table))
    table["y"] = table.x + np.cos(worker) + np.sin(table.firm) + r.normal(size=len(table))
    table["count"] = r.poisson(np.exp(1.5 + table.y / 3))
    return table if reach else table.sample(frac=0.8, random_state=seed)


@pytest.mark.parametrize("direct", [500, 0], ids=["direct", "iterative"])
@pytest.mark.parametrize("absorbed", ["worker", "worker + firm", "firm + worker + year"])
@pytest.mark.parametrize(
    ("response", "options"),
    [("y", {}), ("y", {"weights": "w", "se": "HC1"}), ("count", {"family": "poisson"})],
    ids=["plain", "weighted", "poisson"],
)
def test_effects_equal_dummies(response, options, absorbed, direct, monkeypatch, tmp_path):
    monkeypatch.setattr(effects, "_DIRECT_LEVELS", direct)
    table = panel().groupby("worker").filter(lambda rows: len(rows) > 1)
    model = fitline.fit(f"{response} ~ poly(x, 2) + when + g | {absorbed}", table, **options)
    dummies = " + ".join(f"C({name})" for name in absorbed.split(" + "))
    expected = model.refit(f"{response} ~ poly(x, 2) + when + g + {dummies}")
    estimate, se = (expected.coefficients[name][1:6] for name in ("estimate", "se"))
    size = np.maximum(np.abs(estimate), se)
    close(model.coefficients["estimate"] / size, estimate / size, 0, 1e-9)
    close(model.coefficients["se"], se, 1e-9)
    for name in ("df_resid", "rank", "r2", "adj_r2", "sigma", "aic", "deviance"):
        close(getattr(model.stats, name), getattr(expected.stats, name), 1e-9)
    model.save(tmp_path / "m.json")
    loaded = fitline.load(tmp_path / "m.json")
    close(loaded.predict(table)["fit"], expected.predict(table)["fit"], 1e-8, 1e-8)
    close(loaded.with_data(table).anova()["p"][:3], expected.anova()["p"][:3], 1e-6)
    if direct:
        close(model.influence()["rstudent"], expected.influence()["rstudent"], 1e-7)
        close(
            model.refit(se="HC3").coefficients["se"],
            expected.refit(se="HC3").coefficients["se"][1:6],
        )
    bends = [own.check(remedies=False)["nonlinearity"].statistics for own in (model, expected)]
    close(*(own["curvature_p"]["x"] for own in bends), 1e-5)


def test_a_badly_connected_panel_keeps_nine_digits():
    table = panel(workers=1400, firms=700, reach=2)
    x, y = (table[name].to_numpy() for name in "xy")
    by_worker = pd.get_dummies(table.firm).assign(x=x, y=y).astype(float)
    within = (by_worker - by_worker.groupby(table.worker).transform("mean")).to_numpy()
    expected = np.linalg.lstsq(within[:, :-1], within[:, -1], rcond=1e-10)[0][-1]
    close(fitline.fit("y ~ x | worker + firm", table).coefficients["estimate"], expected, 1e-9)


def test_what_the_effects_explain_is_named_dropped_or_left_unanswered():
    table = panel()
    table = table.assign(trait=np.sin(table.worker), age=table.year - table.worker / 7)
    table.loc[table.index[0], "worker"] = -1
    model = fitline.fit("y ~ trait + x + age | worker + firm + year", table, cluster="worker")
    assert np.isnan(model.coefficients["estimate"]).tolist() == [True, False, True]
    assert "'trait', 'age'. The absorbed effects explain" in model.notes[0]
    assert model.rows.perfect >= 1 and "fit perfectly" in str(model) and "within R2" in str(model)
    row = table.iloc[[1] * 3].reset_index(drop=True)
    row.loc[1, "worker"], row.loc[2, "firm"] = 3, (row.firm[0] + 6) % 12
    predicted = model.predict(row)
    assert np.isnan(predicted["fit"]).tolist() == [False, True, True]
    assert "unseen level of worker" in predicted["note"][1] and "connect" in predicted["note"][2]
    values = {(own["effect"], own["level"]): own["estimate"] for own in model.absorbed}
    total = sum(values[name, str(row[name][0])] for name in ("worker", "firm", "year"))
    close(total + row.x[0] * model.coefficients["estimate"][1], predicted["fit"][0])
    with pytest.raises(OptionError, match="absorbed only in least squares and Poisson"):
        model.refit(loss="huber")


def test_a_predictor_that_separates_zero_counts_has_no_estimate():
    table = panel()
    table["count"] *= table.g != "c"
    model = fitline.fit("count ~ x + g | firm", table, family="poisson")
    rest = fitline.fit("count ~ x + g | firm", table[table.g != "c"], family="poisson")
    for name in ("estimate", "se"):
        close(model.coefficients[name], [*rest.coefficients[name], np.nan], 1e-7)


def test_a_smooth_within_effects_equals_one_beside_dummies():
    table = panel().assign(y=lambda t: t.y + np.sin(2 * t.x))
    a, b = (fitline.fit(f"y ~ s(x) + w {rest}", table) for rest in ("| firm", "+ C(firm)"))
    close([a.smooths["edf"][0], a.stats.sigma], [b.smooths["edf"][0], b.stats.sigma], 1e-6)
    close(a.predict(table)["fit"], b.predict(table)["fit"], 0, 1e-6)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x | firm"])
def test_the_check_finds_correlation_within_units_and_no_other(formula):
    r = np.random.default_rng(0)
    firm, year = np.divmod(np.arange(2000), 5)
    table = pd.DataFrame(
        {"firm": firm, "year": year, "x": r.normal(size=2000), "y": r.normal(size=2000)}
    )

    def finding(rows, **options):
        model = fitline.fit(formula, rows, panel="firm", order="year", **options)
        return model.check(remedies=False)["autocorrelation"]

    assert finding(table).status == "ok"
    table["y"] = table.groupby("firm").y.cumsum()
    assert finding(table).flagged and finding(table, cluster="year").flagged
    assert finding(table, cluster="firm").status == "handled"
    assert "only 5 clusters" in fitline.fit(formula, table, cluster="year").notes[0]


@pytest.mark.parametrize("names", [["011", "11", "0011"], ["1.1", "1.10", "2"], ["1", "2", "A3"]])
def test_codes_that_look_like_numbers_stay_apart(names, tmp_path):
    table = panel()
    table["code"] = [str(100 + firm) if firm > 2 else names[firm] for firm in table.firm]
    table.to_csv(path := tmp_path / "t.csv", index=False)
    expected = fitline.fit("y ~ x | firm", table, cluster="firm").coefficients["se"]
    for data in (table, path):
        close(fitline.fit("y ~ x | code", data, cluster="code").coefficients["se"], expected)


@pytest.mark.parametrize(("rows", "levels"), [(400, 4), (20_000, 4), (30_000, 600)])
def test_zeros_that_two_effects_separate_together_are_found(rows, levels):
    """Lowering the high levels of a and raising those of b moves only the rows that are zero."""
    r = np.random.default_rng(0)
    table = pd.DataFrame(r.integers(levels, size=(rows, 2)), columns=["a", "b"])
    table = table[(table.a >= levels / 2) | (table.b < levels / 2)]
    zero = (table.a >= levels / 2) & (table.b < levels / 2)
    table = table.assign(x=r.normal(size=len(table)), y=(1 + r.poisson(2, len(table))) * ~zero)
    model, rest = (fitline.fit("y ~ x | a + b", t, family="poisson") for t in (table, table[~zero]))
    found = model.check(remedies=False)["separation"]
    assert found.statistics["separated_rows"] == zero.sum() and "absorbed effects" in found.message
    for name in ("estimate", "se"):
        close(model.coefficients[name], rest.coefficients[name])
