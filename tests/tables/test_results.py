"""Result tables as polars frames."""

import numpy as np
import polars as pl
import statsmodels.formula.api as smf
from helpers import close, simulated

import fitline


def test_to_polars_keeps_the_names_types_and_values():
    table = simulated(50)
    frame = fitline.fit("y ~ x + z", table).coefficients.to_polars()
    expected = smf.ols("y ~ x + z", table).fit()
    numbers = ["estimate", "se", "t", "p", "ci_low", "ci_high"]
    assert frame.schema == pl.Schema({"term": pl.String} | dict.fromkeys(numbers, pl.Float64))
    assert frame["term"].to_list()[1:] == ["x", "z"]
    close(
        frame.select(numbers).to_numpy(),
        np.c_[
            expected.params, expected.bse, expected.tvalues, expected.pvalues, expected.conf_int()
        ],
    )


def test_to_polars_keeps_rows_that_have_no_prediction():
    table, new = simulated(50), {"x": [np.nan, 2.0]}
    numbers = fitline.fit("y ~ x", table).predict(new).to_polars()
    assert numbers["fit"].is_nan().to_list() == [True, False]
    assert "missing" in numbers["note"][0] and numbers["note"][1] == ""
    table["size"] = np.where(table.x > 3, "large", "small")
    labels = fitline.classify("size ~ x", table, method="least-squares").predict(new).to_polars()
    assert labels["label"].dtype == pl.String
    assert labels["label"].to_list() == [None, "small"]


def test_to_polars_keeps_whole_numbers_and_the_columns_of_an_empty_table():
    influence = fitline.fit("y ~ x", simulated(20)).influence()
    rows = influence.to_polars()["row"]
    assert rows.dtype.is_integer() and rows.to_list() == list(range(20))
    empty = influence.take(slice(0)).to_polars()
    assert (empty.height, empty.columns) == (0, influence.columns)
