"""A real cluster of two processes gives the answers of a fit in memory."""

import json
import os
import pickle
import threading
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
import test_one_table as one_table
from distributed import Client, LocalCluster
from helpers import close, same_fit, simulated, with_outcomes

import fitline
from fitline.errors import DataError, OptionError
from fitline.passes.dask.tasks import Sealed

pytestmark = pytest.mark.xdist_group("dask")
FORMULA = "y ~ poly(x) + z * g"


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def table():
    table = simulated(9000).sort_values("g", ignore_index=True)  # so that partitions lack levels
    table.loc[::100, "x"] = np.nan
    return table


def partitioned(table):
    edges = [0, 0, 10, 4000, 4000, 4001, 7000, len(table)]
    return dd.from_delayed([dask.delayed(table[a:b]) for a, b in pairwise(edges)], meta=table[:0])


@pytest.mark.parametrize(
    "options", [{}, {"weights": "w", "se": "HC3"}, {"cluster": "h"}, {"se": "newey-west"}], ids=str
)
def test_fits_equal_those_in_memory(client, table, options):
    same_fit(
        fitline.fit(FORMULA, partitioned(table), **options), fitline.fit(FORMULA, table, **options)
    )


def test_a_family_equals_the_fit_in_memory(client):
    rows = with_outcomes(9000).sort_values("g", ignore_index=True)
    remote, local = (
        fitline.fit("event ~ x + g", data, family="binomial", cluster="trials")
        for data in (partitioned(rows), rows)
    )
    same_fit(remote, local, 1e-8)


@pytest.mark.parametrize("formula", ["y ~ s(x) + ns(z, 3) + I(w > 1)", "y ~ scale(x) | g + h"])
def test_splines_and_effects_equal_those_in_memory(client, table, formula):
    remote, local = (
        fitline.fit(formula, data, cluster=["t", "g"]) for data in (partitioned(table), table)
    )
    same_fit(remote, local, 1e-7)


def test_checks_and_predictions_stay_on_the_workers(client, table):
    remote, local = (fitline.fit("y ~ x + z + g", data) for data in (partitioned(table), table))
    assert str(remote.check(remedies=False)) == str(local.check(remedies=False))
    predicted = remote.predict(partitioned(table), "prediction")
    assert isinstance(predicted, dd.DataFrame)
    close(predicted.compute()["high"], local.predict(table, "prediction")["high"], 1e-10)


def test_penalties_groups_and_classes(client, table):
    for options in ({"penalty": "ridge"}, {"by": "h"}):
        close(
            *(
                fitline.fit("y ~ x + z", data, **options).coefficients["estimate"]
                for data in (partitioned(table), table)
            ),
            1e-9,
        )
    remote, local = (
        fitline.classify("g ~ y + x + z", data, method="least-squares")
        for data in (partitioned(table), table)
    )
    close(remote.predict(table)["share_b"], local.predict(table)["share_b"], 1e-8)
    with pytest.raises(OptionError, match="only method"):
        fitline.classify("g ~ y", partitioned(table), method="neighbors")
    with pytest.raises(DataError, match="no finite value"):
        fitline.fit("y ~ log(x - 2)", partitioned(table))


@pytest.mark.parametrize(
    "name",
    [
        "LinearRegression",
        "Ridge",
        "RidgeCV",
        "ElasticNet",
        "LassoCV",
        "GradientDescentRegressor",
        "LeastSquaresClassifier",
    ],
)
def test_estimators_take_dask_arrays(client, table, name):
    X, y, w = table[["z", "t", "w"]].to_numpy(), table.y.to_numpy(), table.w.to_numpy()
    y = (y // 10).astype(int) if "Classifier" in name else y
    chunked = da.from_array(X, ((0, 5000, 4000), (2, 1)))
    remote, local = (
        getattr(fitline, name)().fit(chunked, da.from_array(y, 2500), w),
        getattr(fitline, name)().fit(X, y, w),
    )
    close(remote.coef_, local.coef_, 1e-8 if "Gradient" in name else 1e-10)
    close(remote.predict(chunked).compute(), local.predict(X), 1e-10)


def test_the_command_line_lets_workers_read_files(client, table, run, tmp_path):
    table[:5000].to_csv(tmp_path / "a.csv", index=False)
    table[5000:].to_parquet(tmp_path / "b.parquet", row_group_size=1500)
    arguments = "fit", tmp_path / "a.csv", tmp_path / "b.parquet", FORMULA, "--json"
    remote, local = (
        json.loads(run(*arguments, *more)[1])
        for more in (["--scheduler", client.scheduler.address], [])
    )
    close(
        *([row["estimate"] for row in result["coefficients"]] for result in (remote, local)), 1e-10
    )
    assert remote["rows"] == local["rows"]
    assert remote["findings"]["leverage"]["message"] == local["findings"]["leverage"]["message"]


def test_the_dot_leaves_out_an_id(client, table):
    rows = table[["g", "z"]].assign(number=np.arange(len(table)))  # which gives the class away
    frame = dd.from_delayed([dask.delayed(rows[:0]), dask.delayed(rows)], meta=rows[:0])
    remote, local = (
        fitline.classify("g ~ .", data, method="least-squares") for data in (frame, rows)
    )
    close(remote.predict(rows[["z"]])["share_b"], local.predict(rows[["z"]])["share_b"], 1e-8)


def test_a_function_can_be_passed_on_whatever_its_tasks_have_done_to_it():
    caches = {}

    def work():
        return caches.setdefault("lock", threading.Lock()).locked()

    on_worker = pickle.loads(pickle.dumps(Sealed(work)))
    before = pickle.dumps(on_worker)
    assert on_worker.function() is False
    assert pickle.dumps(on_worker) == before
    assert pickle.loads(before).function() is False


def test_a_worker_killed_midway(client, table, tmp_path):
    def dies_on_the_second_pass(partition):
        if len(partition) == 2999:
            with open(tmp_path / "visits", "a") as visits:
                visits.write("x")
            if (tmp_path / "visits").read_text() == "xx":
                os._exit(1)
        return partition

    frame = partitioned(table).map_partitions(dies_on_the_second_pass, meta=table[:0])
    same_fit(fitline.fit(FORMULA, frame), fitline.fit(FORMULA, table))
    assert len((tmp_path / "visits").read_text()) > 2


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("locale", ["en_GB", "fr_FR", "de_DE"])
def test_workers_settle_meanings_as_one_process_does(client, tmp_path, locale, seed):
    random = np.random.default_rng(seed)
    table = one_table.made_up_table(random, 3000)
    expected = fitline.fit(one_table.FORMULA, table)
    paths = [tmp_path / "a.txt", tmp_path / "b.txt"]
    for path, part in zip(paths, (table[:1500], table[1500:]), strict=True):
        path.write_bytes(one_table.as_text(part, locale, random))
    for source in (paths, fitline.on_cluster(paths), partitioned(table)):
        same_fit(fitline.fit(one_table.FORMULA, source), expected)


def test_text_in_partitions_has_one_meaning(client):
    x = np.arange(1000.0, 10_000)
    cells = [f"{v:,.0f}".replace(",", ".") for v in x[:-1]] + ["9999,0"]
    table = simulated(9000)[["y"]].assign(x=cells, g=[None] * 4500 + ["a", "b"] * 2250)
    model = fitline.fit("y ~ x + g", partitioned(table))
    same_fit(model, fitline.fit("y ~ x + g", table.assign(x=x)))
    close(
        model.predict(partitioned(table)).compute()["fit"], model.predict(table.assign(x=x))["fit"]
    )
    with pytest.raises(DataError, match="unit"):
        fitline.fit("y ~ x", partitioned(table.assign(x=["$1", "$2"] * 3500 + ["£1"] * 2000)))
