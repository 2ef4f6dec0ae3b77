"""The check for groups and series among the rows, on simulated data."""

import numpy as np
import pandas as pd
import pytest
from helpers import close, simulated

import fitline
from fitline.checks import structure
from fitline.tables.read import typed


def autocorrelation(model):
    return model.check(remedies=False)["autocorrelation"]


@pytest.mark.parametrize("batches", [2, 3])
def test_a_few_dates_group_rows_as_their_labels_do(batches):
    table, batch = simulated(), np.arange(300) % batches
    table = table[["x"]].assign(y=table.x + table.z / 10 + 5 * (batch == 1))
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(10 * batch, "D")
    dated, labelled = (
        autocorrelation(fitline.fit("y ~ x", table.assign(batch=column)))
        for column in (days, np.array(list("abc"))[batch])
    )
    assert dated.flagged and dated.message == labelled.message


@pytest.mark.parametrize(
    ("cluster", "status"),
    [
        ("firm", "handled"),
        ("industry", "handled"),
        (["year", "firm"], "handled"),
        ("year", "flagged"),
        ("auditor", "flagged"),
    ],
)
def test_clusters_allow_for_a_series_only_if_they_hold_it_whole(cluster, status):
    r, (firm, year) = np.random.default_rng(0), np.divmod(np.arange(1000), 10)
    table = {"firm": firm, "year": year, "industry": firm // 2, "x": r.normal(size=1000)}
    table |= {"auditor": r.integers(40, size=1000), "y": r.normal(size=(100, 10)).cumsum(1).ravel()}
    model = fitline.fit("y ~ x", table, panel="firm", order="year", cluster=cluster)
    assert autocorrelation(model).status == status


def test_the_first_rows_of_a_group_are_the_same_in_any_blocks(monkeypatch):
    monkeypatch.setattr(structure, "HEAD_ROWS", 250)
    table = simulated(1000).assign(t=np.arange(1000))
    table["y"] = table.z / 10 + np.sin(table.t / 20)

    def correlation():
        group = fitline.fit("y ~ t", table.assign(h="u"), by="h")["u"]
        return autocorrelation(group).statistics["time_correlation"]

    whole = correlation()
    monkeypatch.setattr(typed, "BLOCK_ROWS", 70)
    close(correlation(), whole)


@pytest.mark.parametrize("unit", [1e-105, 1e105])
@pytest.mark.parametrize(
    "options", [{}, {"order": "t"}, {"panel": "firm", "order": "year"}], ids=str
)
def test_the_verdicts_do_not_depend_on_the_unit_of_the_response(unit, options):
    r, (firm, year) = np.random.default_rng(0), np.divmod(np.arange(1000), 20)
    drift = r.normal(size=(50, 20)).cumsum(axis=1)
    table = pd.DataFrame({"firm": firm, "year": 2000 + year, "x": r.normal(size=1000)})
    table["y"] = table.x + (drift - drift.mean(axis=1, keepdims=True)).ravel()
    if options:
        table["t"] = np.arange(1000)
    plain, scaled = (
        fitline.fit("y ~ x", own, **options).check(remedies=False)
        for own in (table, table.assign(y=table.y * unit))
    )
    assert plain["autocorrelation"].flagged
    assert [own.message for own in scaled.values()] == [own.message for own in plain.values()]
