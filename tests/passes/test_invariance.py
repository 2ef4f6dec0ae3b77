"""The answer depends on the data, and not on their units, order, chunks, container or threads."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import threadpoolctl
from helpers import close, same_fit, simulated

import fitline
from fitline.passes import local
from fitline.tables.read import text_file, typed

FORMULA = "y ~ poly(x) + z * g + h"


@pytest.mark.parametrize("n", [200, 30_000])
def test_units_and_offsets(n):
    table = simulated(n)
    plain = fitline.fit("y ~ x + t + g", table).coefficients
    moved = fitline.fit(
        "y ~ x + t + g",
        table.assign(x=table.x * 2.0**-200, t=table.t + 2**45, y=table.y * 2.0**100),
    ).coefficients
    close(moved["estimate"][1:] / 2.0**100, plain["estimate"][1:] * [2.0**200, 1, 1, 1], 1e-10)
    close(moved["t"][1:], plain["t"][1:], 1e-10)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"se": "HC3"},
        {"se": "newey-west", "order": "t"},
        {"errors": "ar1", "order": "t"},
        {"cluster": "h"},
        {"loss": "huber"},
    ],
    ids=str,
)
def test_row_order_chunks_and_threads(options, monkeypatch):
    table = simulated(5000)
    whole = fitline.fit(FORMULA, table, **options)
    monkeypatch.setattr(typed, "BLOCK_ROWS", 1100)
    monkeypatch.setattr(local, "_SORTED_ROWS", 900)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    same_fit(
        fitline.fit(FORMULA, table.sort_values(["g", "x"]), **options),
        whole,
        1e-8 if options else 1e-10,
    )


def test_every_container(tmp_path, monkeypatch):
    table = simulated(3000)
    table.loc[::50, "x"] = np.nan
    table.loc[::70, "g"] = None
    table.to_csv(tmp_path / "t.csv", index=False)
    table.to_parquet(tmp_path / "t.parquet")
    monkeypatch.setattr(text_file, "CHUNK_BYTES", 60_000)
    monkeypatch.setattr(local, "MEMORY_BYTES", 50_000)
    expected = fitline.fit(FORMULA, table)
    for data in (
        tmp_path / "t.csv",
        str(tmp_path / "*.parquet"),
        pl.from_pandas(table),
        pl.from_pandas(table).lazy(),
        pa.Table.from_pandas(table),
        table.to_dict("list"),
        table.convert_dtypes(),
        table.astype({"g": "category", "h": object}),
    ):
        model = fitline.fit(FORMULA, data)
        same_fit(model, expected)
        assert model.rows.missing == expected.rows.missing


def test_input_is_not_changed_and_models_pickle():
    table = simulated()
    before = table.copy()
    model = pickle.loads(pickle.dumps(fitline.fit(FORMULA, table, weights="w")))
    assert len(model.predict(table)) == len(table)
    assert table.equals(before)


def test_concurrent_fits_restore_the_blas_threads():
    X = np.random.default_rng(0).normal(size=(100_000, 8))
    y = X.sum(axis=1) + X[:, 0] ** 2
    expected = fitline.LinearRegression().fit(X, y).coef_
    before = threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for coef in pool.map(lambda _: fitline.LinearRegression().fit(X, y).coef_, range(12)):
            close(coef, expected, 1e-12)
    assert threadpoolctl.threadpool_info() == before
