"""Methods in combination, against their definitions written out. The data are simulated."""

import numpy as np
import pytest
from helpers import close, same_fit, simulated
from scipy import optimize, stats
from sklearn import linear_model

import fitline

FORMULA = "y ~ x + z + g"


@pytest.fixture(scope="module")
def table():
    table, random = simulated(240), np.random.default_rng(5)
    table["firm"] = np.arange(240) // 8
    table["y"] += random.normal(size=30).repeat(8) + 2 * random.standard_t(2, 240)
    return table


def matrix(table):
    return np.column_stack(
        (np.ones(len(table)), table.x, table.z - 2000, table.g == "b", table.g == "c")
    )


def errors_of(covariance):
    """For the intercept at z = 0."""
    back = np.eye(5)
    back[0, 2] = -2000
    return np.sqrt(np.diag(back @ covariance @ back.T))


def meat_of(scores, table, options):
    if "cluster" in options:
        sums = np.array([scores[table.firm == firm].sum(axis=0) for firm in range(30)])
        return sums.T @ sums
    meat = scores.T @ scores
    for lag in range(1, options.get("lag", 0) + 1):
        lagged = scores[lag:].T @ scores[:-lag]
        meat += (1 - lag / (options["lag"] + 1)) * (lagged + lagged.T)
    return meat


SANDWICHES = [{"se": "HC0"}, {"cluster": "firm"}, {"lag": 3}]


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("options", SANDWICHES, ids=str)
def test_huber_has_the_sandwich_of_an_m_estimator(options, weights, table):
    model = fitline.fit(FORMULA, table, loss="huber", weights=weights, **options)
    roots = np.sqrt(table.w.to_numpy()) if weights else np.ones(240)
    x = matrix(table) * roots[:, None]
    residuals = (table.y - model.predict(table)["fit"]).to_numpy() * roots
    bend = 1.345 * np.median(np.abs(residuals)) / 0.6745
    scores = x * np.clip(residuals, -bend, bend)[:, None]
    close(scores.sum(axis=0), np.zeros(5), 0, 1e-6)

    inside = x[np.abs(residuals) <= bend]
    bread = np.linalg.inv(inside.T @ inside)
    correction = 30 / 29 if "cluster" in options else 1
    close(
        model.coefficients["se"],
        errors_of(correction * bread @ meat_of(scores, table, options) @ bread),
    )


def test_a_level_whose_rows_are_all_far_from_the_fit_gets_no_test(table):
    far = table.copy()
    far.loc[[0, 100], ["g", "y"]] = [["d", 500.0], ["d", -500.0]]
    model = fitline.fit(FORMULA, far, loss="huber", se="HC1")
    assert np.isnan(model.coefficients["p"]).tolist() == [False] * 5 + [True]
    assert "all far from the fit" in " ".join(model.notes)


def test_the_remedy_for_outliers_keeps_the_clusters(table):
    model = fitline.fit(FORMULA, table, cluster="firm")
    assert model.check()["outliers"].remedy == {"loss": "huber"}
    mended = model.refit(loss="huber")
    assert mended.details["clusters"] == 30 and mended.check()["outliers"].status == "handled"


@pytest.fixture(scope="module")
def series():
    table, random = simulated(240), np.random.default_rng(6)
    errors = np.zeros(240)
    for t in range(1, 240):
        errors[t] = 0.6 * errors[t - 1] + random.normal()
    table["w"] = random.lognormal(size=240)
    return table.assign(y=table.x + errors / np.sqrt(table.w), firm=np.arange(240) // 8)


def error_covariance(phi, table):
    lags = np.abs(np.subtract.outer(table.index.to_numpy(), table.index.to_numpy()))
    return phi**lags / np.sqrt(np.outer(table.w, table.w))


def test_weighted_ar1_is_generalised_least_squares_at_the_best_phi(series):
    gappy = series.assign(y=series.y.where(series.index % 7 != 3))
    model, used = fitline.fit(FORMULA, gappy, errors="ar1", weights="w"), gappy.dropna()
    x, y, n = matrix(used), used.y.to_numpy(), len(used)

    def gls(phi):
        covariance = error_covariance(phi, used)
        precision = np.linalg.inv(covariance)
        unit = np.linalg.inv(x.T @ precision @ x)
        coef = unit @ x.T @ precision @ y
        rss = (y - x @ coef) @ precision @ (y - x @ coef)
        loglik = stats.multivariate_normal(x @ coef, covariance * rss / n).logpdf(y)
        return loglik, coef, unit * rss / (n - 5)

    best = optimize.minimize_scalar(lambda phi: -gls(phi)[0], bounds=(0, 0.9)).x
    close(model.details["phi"], best, 1e-4)
    loglik, coef, covariance = gls(model.details["phi"])
    close(model.stats.loglik, loglik)
    close(model.coefficients["estimate"][1:], coef[1:])
    close(model.coefficients["se"], errors_of(covariance))
    assert set(model.check(remedies=False).flagged) <= {"leverage"}  # of the heaviest row

    new = series[:1].assign(w=4.0)
    carried = model.details["phi"] * np.sqrt(used.w.iloc[-1] / 4) * (y - x @ coef)[-1]
    close(model.predict(new)["fit"], matrix(new) @ coef + carried)


@pytest.mark.parametrize("options", SANDWICHES, ids=str)
def test_ar1_has_the_sandwich_of_its_whitened_rows(options, series):
    model = fitline.fit(FORMULA, series, errors="ar1", weights="w", **options)
    whiten = np.linalg.inv(np.linalg.cholesky(error_covariance(model.details["phi"], series)))
    x, y = whiten @ matrix(series), whiten @ series.y.to_numpy()
    bread = np.linalg.inv(x.T @ x)
    scores = x * (y - x @ bread @ x.T @ y)[:, None]
    correction = 30 / 29 * 239 / 235 if "cluster" in options else 1
    close(
        model.coefficients["se"],
        errors_of(correction * bread @ meat_of(scores, series, options) @ bread),
    )


def test_even_weights_leave_ar1_as_it_was(series):
    weighted = fitline.fit(FORMULA, series.assign(w=1.0), errors="ar1", weights="w")
    same_fit(weighted, fitline.fit(FORMULA, series, errors="ar1"), 1e-8)


def wide_table(rows, columns):
    random = np.random.default_rng(1)
    x = random.normal(size=(rows, columns)) * random.lognormal(size=columns) + 50
    y = (x[:, :4] - 50) @ (1 / x[:, :4].std(axis=0)) + random.normal(size=rows) / 2
    return x, y, {f"x{j}": x[:, j] for j in range(columns)} | {"y": y}


@pytest.mark.parametrize("columns", [8, 90], ids=["tall", "wide"])
@pytest.mark.parametrize(("penalty", "alpha"), [("ridge", 60), ("lasso", 0.2), ("elasticnet", 0.3)])
def test_huber_with_a_penalty_meets_its_optimality_conditions(penalty, alpha, columns):
    x, y, table = wide_table(60, columns)
    y[:4] += 40
    model = fitline.fit("y ~ .", table, loss="huber", penalty=penalty, alpha=alpha)
    residuals = y - model.predict(table)["fit"]
    close(model.details["scale"], np.median(np.abs(residuals)) / 0.6745, 1e-7)
    close(model.stats.rss, residuals @ residuals)

    bend, coef = 1.345 * model.details["scale"], model.coefficients["estimate"][1:] * x.std(axis=0)
    psi = np.clip(residuals, -bend, bend)
    l1, l2 = {"ridge": (0, alpha / 60), "lasso": (alpha, 0)}.get(penalty, (alpha / 2, alpha / 2))
    pull = psi @ stats.zscore(x) / 60 - l2 * coef
    close(psi.mean(), 0, 0, 1e-8)
    close(pull[coef != 0], l1 * np.sign(coef[coef != 0]), 0, 1e-8)
    assert (np.abs(pull[coef == 0]) <= l1 + 1e-8).all()


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_outliers_do_not_move_the_alpha_of_huber_far(penalty):
    _, y, table = wide_table(150, 30)
    clean = fitline.fit("y ~ .", table, penalty=penalty).predict(table)["fit"]
    y[:5] += 1e5
    model = fitline.fit("y ~ .", table, loss="huber", penalty=penalty)
    assert np.std(model.predict(table)["fit"] - clean) < 0.25


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_a_wide_formula_agrees_with_scikit_learn_and_can_be_updated(penalty, intercept):
    x, y, table = wide_table(40, 120)
    formula = "y ~ ." if intercept else "y ~ 0 + ."
    model = fitline.fit(formula, table, penalty=penalty, alpha=None if intercept else 0.01)
    scale = x.std(axis=0) if intercept else np.sqrt(np.mean(x**2, axis=0))
    peer = {"ridge": linear_model.Ridge, "lasso": linear_model.LassoLars}[penalty]
    peer = peer(model.details["alpha"], fit_intercept=intercept).fit(x / scale, y)
    close(model.predict(table)["fit"], peer.predict(x / scale), 0, 1e-6)

    options = {"penalty": penalty, "alpha": model.details["alpha"]}
    first, rest = ({k: v[part] for k, v in table.items()} for part in (slice(30), slice(30, 40)))
    updated = fitline.fit(formula, first, **options).update(rest)
    close(updated.predict(table)["fit"], peer.predict(x / scale), 0, 1e-6)
