"""No result rests on two computations of a Dask frame giving the same rows in one order."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import close, same_fit, simulated
from sklearn.base import clone
from sklearn.model_selection import KFold

import fitline
from fitline.errors import DataError

TABLE = simulated(3000).assign(k=lambda t: t.t % 700, big=lambda t: 1 * (t.y > 40))
COLUMNS = ["x", "z"]


@pytest.fixture(autouse=True)
def threaded():
    with dask.config.set(scheduler="threads"):
        yield


def merged():
    return dd.from_pandas(TABLE, 6).merge(
        dd.from_pandas(pd.DataFrame({"k": range(700)}), 6), on="k"
    )


def reordered_at_random():
    return dd.from_pandas(TABLE, 4).map_partitions(lambda part: part.sample(frac=1), meta=TABLE[:0])


FRAMES = [
    merged,
    reordered_at_random,
    lambda: dd.from_pandas(TABLE, 3).shuffle("k").repartition(npartitions=7),
]


@pytest.mark.parametrize("make", FRAMES, ids=["merged", "random", "cut again"])
@pytest.mark.parametrize(
    "name",
    [
        "LinearRegression",
        "RidgeCV",
        "PolynomialRegression",
        "KNeighborsRegressor",
        "LeastSquaresClassifier",
    ],
)
def test_x_stays_with_its_y(make, name):
    frame, target = make(), "big" if "Classifier" in name else "y"
    remote, local = (
        getattr(fitline, name)().fit(
            data[COLUMNS], data[target], *([] if "KN" in name else [data.w])
        )
        for data in (frame, TABLE)
    )
    close(remote.predict(TABLE[COLUMNS]), local.predict(TABLE[COLUMNS]), 1e-9)
    close(remote.score(frame[COLUMNS], frame[target]), local.score(TABLE[COLUMNS], TABLE[target]))


def test_folds_hold_each_row_once():
    frame = reordered_at_random()
    remote = fitline.LassoCV(alphas=[0.1], cv=7).fit(frame[COLUMNS], frame.y)
    close(remote.coef_, fitline.Lasso(0.1).fit(TABLE[COLUMNS], TABLE.y).coef_, 1e-9)


def test_predictions_join_a_merged_frame():
    frame, model = merged(), fitline.LinearRegression().fit(TABLE[COLUMNS], TABLE.y)
    both = frame.assign(fit=model.predict(frame[COLUMNS])).compute()
    close(both.fit, model.predict(both[COLUMNS]), 1e-12)


def test_what_was_computed_apart_is_refused():
    frame = merged()
    for X, y in (
        (frame[COLUMNS].to_dask_array(True), frame.y.to_dask_array(True)),
        (frame[COLUMNS], frame.y.compute()),
        (frame[COLUMNS].compute(), frame.y),
        (frame[COLUMNS], dd.from_pandas(TABLE, 6).shuffle("t").y),
    ):
        with pytest.raises(DataError, match="computed apart"):
            fitline.LinearRegression().fit(X, y)
    array = frame[["x", "y"]].to_dask_array(True)
    close(
        fitline.LinearRegression().fit(array[:, :1], array[:, 1]).coef_,
        np.polyfit(TABLE.x, TABLE.y, 1)[:1],
    )


@pytest.mark.parametrize("make", FRAMES, ids=["merged", "random", "cut again"])
def test_formulas_and_their_residuals(make):
    remote, local = (fitline.fit("y ~ x + g", data, cluster="k") for data in (make(), TABLE))
    same_fit(remote, local)
    for model in (remote, remote.refit(se="classic", penalty="ridge", alpha=1e-9)):
        rows = model.influence()
        close(
            rows["rstandard"] * np.sqrt(1 - rows["hat"]), rows["residual"] / local.stats.sigma, 1e-6
        )


def test_a_file_that_changes_between_passes_is_refused(tmp_path):
    TABLE.to_csv(path := tmp_path / "t.csv", index=False)
    models = [
        fitline.fit("y ~ x + g", data) for data in (fitline.on_cluster(path), dd.read_csv(path))
    ]
    TABLE.assign(g=TABLE.g.replace("a", "q")).to_csv(path, index=False)
    for model in models:
        with pytest.raises(DataError, match="have changed"):
            model.check()

    def drifting(part):
        return part.assign(y=part.y + np.random.default_rng().normal())

    frame = dd.from_pandas(TABLE, 2).map_partitions(drifting, meta=TABLE[:0])
    with pytest.raises(DataError, match="have changed"):
        fitline.RidgeCV().fit(frame[COLUMNS], frame.y)


def test_dask_tells_two_fits_of_one_estimator_apart():
    x = TABLE[["x"]].to_numpy()
    models = [fitline.Ridge().fit(x, sign * x[:, 0]) for sign in (1, -1)]
    rows = dd.from_pandas(TABLE[["x"]], 2).to_dask_array(True)
    up, down = dask.compute(*(rows.map_blocks(m.predict, drop_axis=1, dtype=float) for m in models))
    close(up, -down)


def test_ransac_follows_a_merged_frame():
    frame, model = merged(), fitline.RANSACRegressor().fit(TABLE[COLUMNS], TABLE.y)
    both = frame.assign(fit=model.predict(frame[COLUMNS])).compute()
    close(both.fit, model.predict(both[COLUMNS]), 1e-12)
    close(model.score(frame[COLUMNS], frame.y), model.score(TABLE[COLUMNS], TABLE.y))


def test_shares_of_several_targets_join_a_merged_frame():
    frame = merged()
    model = fitline.KNeighborsClassifier().fit(TABLE[COLUMNS], np.c_[TABLE.t % 3, TABLE.big])
    both = frame.assign(share=model.predict_proba(frame[COLUMNS])[1][1]).compute()
    close(both.share, model.predict_proba(both[COLUMNS])[1][:, 1])


def test_a_named_score_keeps_its_weights_with_their_rows():
    frame = merged()
    model = fitline.LogisticRegressionCV(Cs=1, cv=2, scoring="neg_log_loss")
    model.fit(TABLE[COLUMNS], TABLE.big)
    remote, local = (model.score(own[COLUMNS], own.big, own.w) for own in (frame, TABLE))
    close(remote, local)


@pytest.mark.parametrize(
    "model",
    [fitline.LassoCV(), fitline.LogisticRegressionCV(Cs=2, cv=KFold(3))],
    ids=["mse", "acc"],
)
def test_a_fold_of_no_weight_has_no_say(model):
    table = TABLE.assign(w=TABLE.w * (np.arange(3000) >= 1000))
    remote, local = (
        clone(model).fit(own[COLUMNS], own.big, own.w) for own in (dd.from_pandas(table, 3), table)
    )
    close(remote.coef_, local.coef_)


@pytest.mark.parametrize("model", [fitline.LinearRegression(), fitline.Lasso()], ids=repr)
def test_no_weight_and_missing_values_are_refused(model):
    frame = dd.from_pandas(TABLE, 3)
    with pytest.raises(DataError, match="Every sample_weight is zero"):
        model.fit(frame[COLUMNS], frame.y, 0 * frame.w)
    frame = dd.from_pandas(TABLE.assign(x=TABLE.x.astype("Float64").shift()), 3)
    with pytest.raises(DataError, match="missing value"):
        model.fit(frame[COLUMNS], frame.y)
