"""Random formulas on awkward simulated columns, by every route, against exact arithmetic."""

import os

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import fitline
from benchmarks.exact import random_formula, rss_error, worst_error

SEEDS = range(int(os.environ.get("FORMULA_SEEDS", 30)))
PROMISE = 1e-10


def awkward_case(seed):
    r = np.random.default_rng(seed)
    n = int(r.choice([120, 260]))
    group = r.choice(3, n, p=[0.45, 0.2, 0.35])
    shapes = [
        r.normal(size=n),
        r.lognormal(1, r.uniform(0.5, 2), n),
        np.round(np.array([190, 196, 217])[group] + r.normal(0, 6.5, n)),
        r.integers(1990, 2026, n) * 1.0,
        1.8e9 + np.sort(r.uniform(0, 1e5, n)),
        r.exponential(1e-6, n),
        1e4 + r.normal(size=n),
    ]
    table = pd.DataFrame({f"x{j}": shapes[k] for j, k in enumerate(r.permutation(7)[:3])})
    unit = (table - table.mean()) / table.std()
    signal = unit.x0 + 0.5 * unit.x1**2 + np.sin(unit.x2) + group * unit.x0
    noise = r.normal(size=n) * 10.0 ** r.choice([0, 0, -2, -5])
    table["y"] = r.choice([0, 1e3, 1e7]) + signal + noise
    table["g0"], table["g1"] = np.array(["_a", "_b", "_c"])[group], r.choice(["_u", "_v"], n)
    table["w"], table["site"] = 10 ** r.uniform(-2, 2, n), r.integers(0, 25, n)
    formula = random_formula(r, ["x0", "x1", "x2"], ["g0", "g1"])
    return r, table, formula, {"weights": "w"} if r.random() < 0.4 else {}


def assert_exact(model, table, **options):
    assert rss_error(model, table, options.get("weights")) < 1e-9
    assert worst_error(model.coefficients, table, **options) < PROMISE


@pytest.mark.parametrize("seed", SEEDS)
def test_fit(seed):
    r, table, formula, options = awkward_case(seed)
    assert_exact(fitline.fit(formula, table, **options), table, **options)
    options |= r.choice([{"se": "HC0"}, {"se": "HC1"}, {"se": "HC3"}, {"cluster": "site"}])
    assert_exact(fitline.fit(formula, table, **options), table, **options)


@pytest.mark.parametrize("seed", SEEDS)
def test_update(seed):
    _, table, formula, options = awkward_case(seed)
    first = fitline.fit(formula, table[:90], **options)
    assert_exact(first.update(table[90:91]).update(table[91:]), table, **options)


@pytest.mark.parametrize("seed", SEEDS)
def test_by(seed):
    r, table, formula, options = awkward_case(seed)
    table["half"] = r.choice(["left", "right"], len(table))
    groups = fitline.fit(formula, table, by="half", **options)
    fitted = groups.predict(table)["fit"]
    for name, rss in zip(groups.stats["group"], groups.stats["rss"], strict=True):
        own, rows = table.half == name, groups.coefficients["group"] == name
        assert worst_error(groups.coefficients.take(rows), table[own], **options) < PROMISE
        assert rss_error(groups[name], table[own], options.get("weights")) < 1e-9
        assert rss == pytest.approx(groups[name].stats.rss, rel=1e-9)
        np.testing.assert_allclose(fitted[own], groups[name].predict(table[own])["fit"], 1e-9, 1e-9)


@pytest.mark.parametrize("seed", SEEDS)
def test_dask(seed):
    r, table, formula, options = awkward_case(seed)
    table = table.sort_values(r.choice(["x0", "x1", "g0"]), ignore_index=True)
    options |= r.choice([{}, {}, {"se": "HC2"}, {"cluster": "site"}])
    parts = [dask.delayed(part) for part in (table[:3], table[3:70], table[70:])]
    with dask.config.set(scheduler="synchronous"):
        model = fitline.fit(formula, dd.from_delayed(parts, meta=table[:0]), **options)
    assert_exact(model, table, **options)
