import json

import numpy as np
import pandas as pd
import pytest
from helpers import close, same_fit, simulated

import fitline
from fitline.errors import DataError


def grouped():
    table = simulated(1200).assign(shop=lambda t: t.t % 12)
    table.loc[table.shop == 3, "z"] = 1.8e9 + 1e-3 * table.x + 1e-6 * table.w  # nearly aliased
    table.loc[table.shop == 4, "g"] = "c"
    table.loc[table.shop == 5, "y"] = np.nan
    table.loc[table.index[table.shop == 6][2:], "x"] = np.nan
    table.loc[table.index[table.shop == 7][0], "x"] = -1
    return table


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ log(x) + z + g", {}),
        ("y ~ log(x) * w + z", {"weights": "w"}),
        ("y ~ poly(log(x)) + z + w", {"se": "HC1"}),
    ],
)
def test_each_group_equals_its_own_fit(formula, options, tmp_path):
    table = grouped()
    groups = fitline.fit(formula, table, by="shop", **options)
    groups.save(tmp_path / "m.json")
    predicted = fitline.load(tmp_path / "m.json").predict(table, "prediction")
    assert groups.names == [str(shop) for shop in range(12)]
    for shop, stats in enumerate(groups.stats):
        rows = groups.coefficients.take(groups.coefficients["group"] == str(shop))
        if shop in (5, 6, 7):
            cause = {5: "None of its 100 rows", 6: "Too few rows", 7: "no finite value"}[shop]
            assert cause in stats["note"]
            assert not len(rows) and np.isnan(predicted["fit"][table.shop == shop]).all()
            with pytest.raises(DataError, match=f"Group '{shop}' has no model.*{cause}"):
                groups[shop]
            continue
        own = fitline.fit(formula, table[table.shop == shop], **options)
        assert list(rows["term"]) == list(own.coefficients["term"])
        for name in ("estimate", "se", "ci_low"):
            close(rows[name], own.coefficients[name], 1e-9)
        close([stats[name] for name in vars(own.stats)], list(vars(own.stats).values()), 1e-8)
        close(
            predicted["high"][table.shop == shop],
            own.predict(table[table.shop == shop], "prediction")["high"],
        )
    assert list(groups[2].influence()["row"]) == list(table.index[table.shop == 2])


def test_by_on_the_command_line(run, penguins, tmp_path):
    result = json.loads(
        run(
            "fit",
            penguins,
            "body_mass_g ~ bill_length_mm",
            "--by",
            "species",
            "--json",
            "--report",
            tmp_path / "r.html",
        )[1]
    )
    assert (
        [row["group"] for row in result["coefficients"]][::2]
        == list(result["stats"])
        == ["Adelie", "Chinstrap", "Gentoo"]
    )


@pytest.mark.parametrize("formula", ["y ~ log(x) + z + g", "y ~ x * w + z", "y ~ 0 + x", "y ~ g"])
def test_groups_predicted_together_equal_each_on_its_own(formula, tmp_path):
    table, new = grouped(), simulated(300, seed=1).assign(shop=lambda t: t.t % 14)
    new.loc[:3, "x"], new.loc[4:6, "g"], new.loc[7, "shop"] = [-1, np.nan, 9, 0.5], "new", np.nan
    groups = fitline.fit(formula, table, by="shop")
    predicted = groups.predict(new)
    apart = groups.predict(new, "confidence")
    groups.save(tmp_path / "m.json")
    for together in (predicted, fitline.load(tmp_path / "m.json").predict(new)):
        close(together["fit"], apart["fit"], 1e-11)
        assert list(together["note"]) == list(apart["note"])


def test_a_table_changed_after_the_fit_gives_no_wrong_model():
    columns = {name: column.to_numpy(copy=True) for name, column in simulated().items()}
    groups, new = fitline.fit("y ~ x", columns, by="g"), {"x": [2.0], "g": ["a"]}
    expected = groups.predict(new)["fit"]
    columns["x"] *= 2
    close(groups.predict(new)["fit"], expected)
    close(groups["a"].predict(new)["fit"], expected)
    with pytest.raises(DataError, match="they have changed"):
        groups["a"].check()


def test_a_group_is_updated_without_the_column_of_groups():
    old, new = simulated(), simulated(40, 1)
    updated = fitline.fit("y ~ x * h", old, by="g")["a"].update(new[["x", "y", "h"]])
    same_fit(updated, fitline.fit("y ~ x * h", pd.concat([old[old.g == "a"], new])))


def test_repeated_values_in_a_large_group_cost_no_digit():
    r = np.random.default_rng(1)
    x = r.integers(0, 2, 130_000) * 0.1
    data = {
        "x": x + 2000,
        "y": r.integers(0, 2, len(x)) * 0.1,
        "w": np.full(len(x), 0.1),
        "g": 0 * x,
    }
    batch, alone = (
        fitline.fit("y ~ x", data, weights="w", by=by).coefficients for by in ("g", None)
    )
    close(batch["estimate"] / alone["se"], alone["t"], 0, 1e-11)


def spread_over_blocks(n):
    """Two groups run throughout, one ends early, one starts late, and one has only both ends."""
    table, place = simulated(n), np.arange(n) / n
    table["shop"] = np.where(table.t % 2, "odd", "even")
    table.loc[(place < 0.4) & (table.t % 3 == 0), "shop"] = "early"
    table.loc[(place > 0.95) & (table.t % 3 == 0), "shop"] = "late"
    table.loc[np.r_[:3, n - 20 : n], "shop"] = "ends"
    table.loc[(place < 0.96) & (table.g == "a"), "g"] = "b"  # the base level comes last
    table["z"] += 1e4 * place
    table["y"] += table.x * table.shop.str.len()
    table.loc[50::97, "x"] = np.nan
    return table


@pytest.mark.parametrize(
    ("source", "formula", "options"),
    [
        ("file", "y ~ x + z", {}),
        ("file", "y ~ log(x) + z + g", {"weights": "w"}),
        ("file", "y ~ x + z", {"se": "HC1"}),
        ("frame", "y ~ x + z + g", {"weights": "w"}),
    ],
    ids=str,
)
def test_groups_that_span_blocks_equal_separate_fits(
    source, formula, options, small_chunks, tmp_path
):
    data = table = spread_over_blocks(4000 if source == "file" else 70_000)
    if source == "file":
        table.to_csv(data := tmp_path / "t.csv", index=False)
    groups, new = fitline.fit(formula, data, by="shop", **options), simulated(40, seed=1)
    assert groups.names == ["early", "ends", "even", "late", "odd"]
    fitted = groups.predict(data)["fit"]
    groups.save(tmp_path / "m.json")
    loaded = fitline.load(tmp_path / "m.json")
    for place, name in enumerate(groups.names):
        rows = table[table.shop == name]
        own = fitline.fit(formula, rows, **options)
        close(fitted[rows.index], own.predict(rows)["fit"], 1e-10)
        assert list(groups[name].influence()["row"]) == list(rows.dropna().index)
        for model in (groups, loaded):
            coefficients = model.coefficients.take(model.coefficients["group"] == name)
            assert list(coefficients["term"]) == list(own.coefficients["term"])
            for column in ("estimate", "se", "ci_low", "ci_high"):
                close(coefficients[column], own.coefficients[column], 1e-9)
            for column in ("n", "rss", "r2"):
                close(model.stats[column][place], getattr(own.stats, column), 1e-10)
            same_fit(model[name], own)
            for interval in ("confidence", "prediction"):
                got = model.predict(new.assign(shop=name), interval, 0.9)
                expected = own.predict(new, interval, 0.9)
                close([got["low"], got["high"]], [expected["low"], expected["high"]], 1e-9)
        if "se" not in options:
            longer = fitline.fit(formula, pd.concat([rows, new]), **options)
            same_fit(groups[name].update(new.assign(shop=name)), longer)
            same_fit(loaded[name].update(new.assign(shop=name)), longer)


@pytest.mark.parametrize("formula", ["y ~ log(x) + z + g", "y ~ scale(x) + I(z > 0) + g"])
def test_a_loaded_group_gives_the_means_of_its_own_fit(formula, tmp_path):
    table = simulated(600).assign(shop=lambda t: t.t % 3, z=lambda t: t.z - t.z.median())
    groups = fitline.fit(formula, table, by="shop", weights="w")
    groups.save(tmp_path / "groups.json")
    loaded = fitline.load(tmp_path / "groups.json")[1]
    alone = fitline.fit(formula, table[table.shop == 1], weights="w")
    close(loaded.means("g")["estimate"], alone.means("g")["estimate"], 1e-10)
    close(groups.predict(table[table.shop == 1])["fit"], alone.fitted, 1e-10)
