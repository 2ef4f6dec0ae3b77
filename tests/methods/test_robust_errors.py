"""Sandwich errors keep their digits, and are withheld where the residuals cannot show them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import close, same_fit, simulated

import fitline
from benchmarks.exact import worst_error
from fitline.passes import pile
from fitline.tables.read import typed

KINDS = [{"se": "HC0"}, {"se": "HC3"}, {"cluster": "site"}]


@pytest.mark.parametrize("options", KINDS, ids=str)
@pytest.mark.parametrize("formula", ["y ~ g0", "y ~ g0 * x0"])
@pytest.mark.parametrize(("ratio", "noisy"), [(1e3, "_a"), (1e8, "_b"), (1e12, "_a"), (1e12, "_b")])
def test_beside_a_much_noisier_group(options, formula, ratio, noisy):
    r, rows = np.random.default_rng(0), np.arange(240)
    table = pd.DataFrame({"g0": np.array(["_a", "_b", "_c"])[rows % 3], "site": rows % 30})
    table["x0"] = r.normal(2000, 10, len(rows))
    sizes = np.select([table.g0 == noisy, table.g0 == "_c"], [ratio, 1], ratio**0.3)
    table["y"] = 5 + r.normal(size=len(rows)) * sizes
    model = fitline.fit(formula, table, **options)
    assert np.isfinite(model.coefficients["se"]).all()
    assert worst_error(model.coefficients, table, **options) < 1e-10


def test_newey_west_and_intervals_beside_a_much_noisier_stretch():
    y = np.random.default_rng(0).normal(size=200) * np.repeat([1e9, 1], 100)
    both = fitline.fit("y ~ g", {"y": y, "g": np.repeat([0, 1], 100)}, se="newey-west", lag=3)
    quiet = fitline.fit("y ~ 1", {"y": y[100:]}, se="newey-west", lag=3)
    band = both.predict({"g": [1]}, "confidence")
    critical = (both.coefficients["ci_high"] - both.coefficients["estimate"]) / both.coefficients[
        "se"
    ]
    close((band["high"] - band["fit"]) / critical[0], quiet.coefficients["se"], 1e-10)


def withheld(model):
    table = model.coefficients
    gone = np.isnan(table["p"])
    for name in ("t", "ci_low", "ci_high"):
        assert (np.isnan(table[name]) == gone).all()
    assert np.isfinite(table["estimate"]).all()
    assert gone.any() == ("No test or interval" in str(model))
    return list(table["term"][gone])


@pytest.mark.parametrize(("sites", "expected"), [(2, ["(Intercept)", "treated"]), (9, ["treated"])])
def test_an_arm_of_one_cluster(sites, expected):
    site = np.arange(30 * sites) % sites
    data = {
        "site": site,
        "treated": site == 0,
        "y": np.random.default_rng(1).normal(size=len(site)),
    }
    model = fitline.fit("y ~ treated", data | {"treated": 1 * data["treated"]}, cluster="site")
    assert withheld(model) == expected
    assert np.isnan([model.stats.f_p, *model.anova()["p"]]).all()


def test_dummies_for_the_clusters_leave_the_slope_its_error(tmp_path):
    table = simulated(240).assign(site=np.repeat(list("abcdefghijkl"), 20))
    fitline.fit("y ~ x + site", table, cluster="site", weights="w").save(tmp_path / "m.json")
    model = fitline.load(tmp_path / "m.json")
    assert withheld(model) == ["(Intercept)", *(f"site{name}" for name in "bcdefghijkl")]
    groups = {"groups": pd.factorize(table.site)[0]}
    theirs = smf.wls("y ~ x + site", table, weights=table.w).fit(
        cov_type="cluster", cov_kwds=groups
    )
    close(model.coefficients["se"][1], theirs.bse["x"])
    assert list(np.isnan(model.anova()["p"][:-1])) == [False, True]
    mean, new = (model.predict(table[:2], kind) for kind in ("confidence", "prediction"))
    assert np.isnan(mean["low"]).all() and "no interval" in mean["note"][0]
    assert (new["high"] - new["fit"] > 2 * model.stats.sigma / table.w[:2] ** 0.5).all()
    assert model.with_data(table)._charts()


@pytest.mark.parametrize("se", ["HC0", "HC1", "HC2", "HC3", "newey-west"])
def test_a_level_of_one_row(se):
    table = simulated(60)
    table.loc[59, "g"] = "lone"
    model = fitline.fit("y ~ x + g", table, se=se)
    assert withheld(model) == ["glone"]
    if se != "HC1":  # which counts the rows
        without = fitline.fit("y ~ x + g", table[:59], se=se)
        close(model.coefficients["se"][:-1], without.coefficients["se"], 1e-10)


def test_a_group_with_no_scatter():
    y = np.r_[np.full(20, 0.3), np.random.default_rng(0).normal(size=20)]
    model = fitline.fit("y ~ g", {"y": y, "g": np.repeat([0, 1], 20)}, se="HC0")
    assert withheld(model) == ["(Intercept)"]
    close(model.coefficients["se"][1], y[20:].std() / 20**0.5, 1e-12)


def test_fewer_clusters_than_coefficients_withhold_nothing():
    table = simulated().assign(site=np.arange(300) % 3)
    assert withheld(fitline.fit("y ~ x * g + z", table, cluster="site")) == []


def test_many_clusters_are_merged_in_linear_time(monkeypatch):
    table = simulated(60_000).assign(site=[f"s{row // 2}" for row in range(60_000)])
    whole = fitline.fit("y ~ x", table, cluster="site")
    joined, total = [], pile.Pile.total

    def counting(self):
        joined.append(sum(map(self.size, self.items)) if len(self.items) > 1 else 0)
        return total(self)

    monkeypatch.setattr(typed, "BLOCK_ROWS", 256)
    monkeypatch.setattr(pile.Pile, "total", counting)
    same_fit(fitline.fit("y ~ x", table, cluster="site"), whole)
    # The survey and the numbering each join them. Doing so at each block would copy 60 times all.
    assert 2 * 30_000 <= sum(joined) < 8 * 30_000


@pytest.mark.parametrize("seed", range(6))
def test_an_arm_of_few_clusters_with_many_coefficients(seed):
    table = simulated(90, seed).rename(columns={"x": "x0"}).assign(site=np.arange(90) // 9)
    table["g0"] = np.where(table.site < 2, "_a", "_b")
    model = fitline.fit("y ~ g0 * poly(x0, 3, raw=True)", table, cluster="site")
    assert withheld(model) == []
    assert worst_error(model.coefficients, table, cluster="site") < 1e-10
