"""ns(x) and s(x), against R, against REML written out, and in seeded simulations."""

import numpy as np
import pandas as pd
import pytest
from helpers import close, matches_r, with_outcomes
from scipy import interpolate, optimize

import fitline
from fitline.errors import OptionError
from fitline.passes import quantiles
from fitline.tables.read import typed


def test_r_cases(r_model):
    matches_r(r_model("mcycle_natural"))
    case = r_model("mcycle_smooth")
    gaps = matches_r(case).predict(case["path"])["fit"] - case["fitted"]
    assert np.sqrt(np.mean(gaps**2)) < 0.15 * case["sigma"]


def test_a_smooth_is_the_spline_that_reml_picks():
    r = np.random.default_rng(0)
    x = np.repeat(np.sort(r.uniform(0, 5, 9)), 6)
    y, knots = np.sin(x) + r.normal(0, 0.3, 54), np.unique(x)
    cardinal = interpolate.CubicSpline(knots, np.eye(9), bc_type="natural")
    grid = np.linspace(knots[0], knots[-1], 200_001)
    bends, basis = cardinal((grid[1:] + grid[:-1]) / 2, 2), cardinal(x)
    penalty = bends.T @ bends * (grid[1] - grid[0])

    def solved(rho):
        normal = basis.T @ basis + np.exp(rho) * penalty
        coef = np.linalg.solve(normal, basis.T @ y)
        reml = 52 * np.log(y @ (y - basis @ coef)) + np.linalg.slogdet(normal)[1] - 7 * rho
        return reml, basis @ coef, np.linalg.solve(normal, basis.T @ basis).trace() - 1

    _, fitted, edf = solved(optimize.minimize_scalar(lambda rho: solved(rho)[0], (-5, 0)).x)
    model = fitline.fit("y ~ s(x)", {"x": x, "y": y})
    close(model.predict({"x": x})["fit"], fitted, 0, 1e-6)
    close(model.smooths["edf"], edf, 1e-5)
    assert len(model.coefficients) == 1 and str(model).count("\ns(x) ") == 1


def test_the_band_covers_and_a_line_stays_straight():
    r, x = np.random.default_rng(1), np.linspace(0, 1, 150)
    truth, covered, edf, p = np.sin(6 * x) + x, [], [], []
    for _ in range(100):
        noise = r.normal(0, 0.5, 150)
        band = fitline.fit("y ~ s(x)", {"x": x, "y": truth + noise}).predict({"x": x}, "confidence")
        covered.append(np.mean((band["low"] < truth) & (truth < band["high"])))
        level = fitline.fit("y ~ s(x)", {"x": x, "y": noise}).smooths
        edf.append(level["edf"][0])
        p.append(level["p"][0])
    assert 0.93 < np.mean(covered) < 0.98
    assert np.median(edf) < 1.01 and np.mean(edf) < 1.5 and np.mean(np.array(p) < 0.05) < 0.1


@pytest.mark.parametrize("term", ["s(x)", "ns(x, 3)", "s(x) * h", "s(x):w"])
@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("y", {"weights": "w", "cluster": "trials"}),
        ("y", {"loss": "huber"}),
        ("event", {"family": "binomial"}),
        ("spread", {"family": "negative-binomial"}),
        ("amount", {"family": "gamma", "se": "HC1"}),
    ],
    ids=["weights", "huber", "binomial", "negative-binomial", "gamma"],
)
def test_units_order_blocks_and_saving_change_nothing(
    term, response, options, monkeypatch, tmp_path
):
    table = with_outcomes(1200).round({"x": 3})
    model = fitline.fit(f"{response} ~ {term} + z + g", table, **options)
    monkeypatch.setattr(typed, "BLOCK_ROWS", 500)
    monkeypatch.setattr(quantiles, "GATHERED_VALUES", 1000)
    dated = table.assign(
        x=pd.Timestamp("2020-01-01") + pd.to_timedelta((1000 * table.x).round(), "h")
    )
    other = fitline.fit(model.formula, dated.sample(frac=1, random_state=0), **options)
    other.save(tmp_path / "m.json")
    got = fitline.load(tmp_path / "m.json").predict(dated, "confidence")
    for name, values in model.predict(table, "confidence").to_dict().items():
        assert name == "note" or np.allclose(got[name], values, 1e-6, 0)
    assert not any("short" in note for note in model.notes) and len(model.anova()) >= 3
    beyond = model.predict(table[:1].loc[[0] * 3].assign(x=[6, 7, 8]), scale="link")["fit"]
    close(beyond[2] - beyond[1], beyond[1] - beyond[0], 1e-8, 1e-10)


def test_what_a_smooth_does_not_go_with():
    for options in ({"penalty": "ridge"}, {"errors": "ar1"}, {"solver": "gd"}):
        with pytest.raises(OptionError, match=r"s\(x\) does not go with.*ns\(x, 4\)"):
            fitline.fit("y ~ s(x)", with_outcomes(), **options)


@pytest.mark.parametrize("decimals", [0, 2, 9])
def test_quantiles_in_passes_are_those_of_numpy(decimals, monkeypatch):
    monkeypatch.setattr(quantiles, "GATHERED_VALUES", 2000)
    values, shares = (
        np.random.default_rng(0).normal(size=(7, 999)).round(decimals),
        np.arange(12) / 11,
    )

    def reduce(work):
        first, *others = map(work, values)
        return sum(others, first)

    close(
        quantiles.quantiles(reduce, values.size, np.copy, shares),
        np.quantile(values, shares),
        0,
        1e-8,
    )
