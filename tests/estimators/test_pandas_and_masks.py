"""Indexes say which rows belong together, and a masked value is never used."""

import numpy as np
import pandas as pd
import pytest
from helpers import close, same_fit, simulated
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter
from test_estimators import ESTIMATORS

import fitline
from fitline.errors import DataError


def test_a_dict_of_series_is_matched_by_index():
    table = simulated().set_index("t")
    mixed = {
        "y": table.y,
        "x": table.x.sort_values(),
        "g": table.g[::-1],
        "unused": pd.Series([1, 2]),
    }
    model = fitline.fit("y ~ x + g", mixed)
    same_fit(model, fitline.fit("y ~ x + g", table))
    close(model.predict(mixed).to_pandas()["fit"][table.index], model.predict(table)["fit"])
    shorter = fitline.fit("y ~ x", {"y": table.y[table.x > 2], "x": table.x})
    same_fit(shorter, fitline.fit("y ~ x", table[table.x > 2]))


def test_indexes_that_do_not_match_are_refused():
    table = simulated()
    for columns in (
        {"y": table.y[1:], "x": table.x[:-1], "z": table.z[1:]},
        {"y": table.y, "x": table.x[::-1], "z": table.z.to_numpy()},
        {"y": table.y.set_axis(table.g), "x": table.x.set_axis(table.h), "z": table.z},
    ):
        with pytest.raises(DataError, match="which rows belong together"):
            fitline.fit("y ~ x + z", columns)


@pytest.mark.parametrize("index", [None, "t", ["g", "t"]], ids=str)
def test_results_keep_the_index(index):
    table = simulated().sort_values("x")
    table = table if index is None else table.set_index(index, drop=False)
    table.loc[table.x > 4.9, "y"] = np.nan
    model = fitline.fit("y ~ x", table, order="t")
    for fitted in (model, fitline.fit("y ~ x", table, by="h"), fitline.classify("h ~ x", table)):
        assert fitted.predict(table).to_pandas().index.equals(table.index)
    assert model.predict(table).take(slice(3, 9)).to_pandas().index.equals(table.index[3:9])
    residuals = table.assign(e=model.influence().to_pandas()["residual"]).e
    close(residuals, table.y - model.predict(table)["fit"], 1e-9)


@pytest.mark.filterwarnings("ignore::fitline.errors.FitlineWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_estimators_refuse_masked_values(estimator):
    X = np.random.default_rng(0).normal(size=(40, 2))
    given = {"X": X, "y": (X[:, 0] > 0) * 1 if is_classifier(estimator) else np.exp(X[:, 0])}
    if has_fit_parameter(estimator, "sample_weight"):
        given["sample_weight"] = np.ones(40)
    model = clone(estimator).fit(**{name: np.ma.array(value) for name, value in given.items()})
    for name, value in given.items():
        masked = np.ma.array(value)
        masked[7] = np.ma.masked
        with pytest.raises(DataError, match=f"{name} has a masked value in .*row 7"):
            clone(estimator).fit(**given | {name: masked})
    with pytest.raises(DataError, match="masked"):
        model.predict(np.ma.masked_less(X, 0))
