"""Binomial, Poisson, negative binomial and gamma models, against R and other solvers."""

import json
import pickle

import formulaic
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import close, matches_r, same_fit, with_outcomes
from scipy import optimize, stats

import fitline
from fitline.errors import DataError, OptionError

TERMS = "x + z + g"
MODELS = {
    "logit": ("event", {"family": "binomial"}),
    "probit": ("event", {"family": "binomial", "link": "probit"}),
    "cloglog": ("share", {"family": "binomial", "link": "cloglog", "weights": "trials"}),
    "poisson": ("count", {"family": "poisson"}),
    "negative-binomial": ("spread", {"family": "negative-binomial"}),
    "gamma": ("amount", {"family": "gamma"}),
    "inverse": ("amount", {"family": "gamma", "link": "inverse"}),
}
each_model = pytest.mark.parametrize("name", MODELS)


@pytest.fixture(scope="module")
def table():
    return with_outcomes()


def fitted(name, table, terms=TERMS, **more):
    response, options = MODELS[name]
    return fitline.fit(f"{response} ~ {terms}", table, **options | more)


def by_statsmodels(name, table, model, terms=TERMS, **options):
    families, links = sm.families, sm.families.links
    family = {
        "logit": families.Binomial(),
        "probit": families.Binomial(links.Probit()),
        "cloglog": families.Binomial(links.CLogLog()),
        "poisson": families.Poisson(),
        "negative-binomial": families.NegativeBinomial(alpha=1 / model.details.get("theta", 1)),
        "gamma": families.Gamma(links.Log()),
        "inverse": families.Gamma(),
    }[name]
    y = table[MODELS[name][0]].replace({"yes": 1, "no": 0}).astype(float)
    weights = table.trials if name == "cloglog" else None
    problem = sm.GLM(y, formulaic.model_matrix(terms, table), family, var_weights=weights)
    if name == "inverse":  # from its own start it ends at negative means
        own = fitted(name, table, terms).coefficients["estimate"]
        options["start_params"] = np.append(own[0] + 0.02, own[1:])
    return problem.fit(tol=1e-13, tol_criterion="params", **options)


@pytest.mark.parametrize(
    "name",
    [
        "birthwt_logit",
        "epil_cluster",
        "insurance_offset",
        "menarche_trials",
        "mroz_probit",
        "quine_negative_binomial",
        "sex2_firth",
        "trees_gamma",
    ],
)
def test_r_cases(name, r_model):
    matches_r(r_model(name))


@each_model
@pytest.mark.filterwarnings("ignore:The InversePower link")
def test_estimates_intervals_and_likelihood_ratios_match_statsmodels(name, table):
    model = fitted(name, table)
    peer = by_statsmodels(name, table, model)
    close(model.coefficients["estimate"], peer.params)
    close(model.coefficients["se"], peer.bse)
    close([model.stats.deviance, model.stats.null_deviance], [peer.deviance, peer.null_deviance])
    close(model.influence()["cooks_d"], peer.get_influence(observed=False).cooks_distance[0], 1e-6)
    fall = by_statsmodels(name, table, model, "x + z").deviance - peer.deviance
    close(model.anova()["chi2"][-1], fall / peer.scale, 1e-7)
    if name in ("logit", "poisson"):
        band = model.predict(table, "confidence")
        close(np.c_[band["low"], band["high"]], peer.get_prediction().conf_int())
        close(fitline.compare(fitted(name, table, "x + z"), model)["chi2"][1], fall)
        robust = by_statsmodels(name, table, model, cov_type="HC0")
        close(model.refit(se="HC0").coefficients["se"], robust.bse)


def newton_in_long_doubles(columns, y, family):
    """On standardised columns, with the score in extended precision."""
    x = np.column_stack(columns).astype(np.longdouble)
    centre, scale = x.mean(axis=0), x.std(axis=0)
    x = np.column_stack((np.ones(len(y)), (x - centre) / scale))
    rough, coef = x.astype(float), np.zeros(x.shape[1], np.longdouble)
    coef[0] = np.log(y.mean())
    for _ in range(60):
        mean = np.exp(x @ coef) if family == "poisson" else 1 / (1 + np.exp(-(x @ coef)))
        weights = (mean if family == "poisson" else mean * (1 - mean)).astype(float)
        covariance = np.linalg.inv(rough.T @ (rough * weights[:, None]))
        step = covariance @ ((y - mean) @ x)
        coef += step / max(1, np.abs(rough @ step.astype(float)).max() / 2)
        if np.abs(step).max() < 1e-14:
            break
    back = np.diag(np.append(1, 1 / scale))
    back[0, 1:] = -centre / scale
    return back @ coef, np.sqrt((back @ covariance @ back.T).diagonal())


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("kind", ["years", "timestamps", "units", "rare event", "rare level"])
def test_eight_digits(kind, family):
    r = np.random.default_rng(1)
    n = {"rare event": 200_000, "rare level": 1_000_000}.get(kind, 3000)
    a, b = r.normal(size=(2, n))
    eta = 0.5 * a - 0.3 * b - (9.4 if kind == "rare event" else 0.5)
    y = r.poisson(np.exp(eta)) if family == "poisson" else 1 * (r.logistic(size=n) < eta)
    if kind == "years":
        a = np.rint(2010 + 5 * a)
        b = a**2
    elif kind == "timestamps":
        a = np.rint(1.7e9 + 600 * a)
    elif kind == "units":
        a, b = 1e-9 * a, 1e12 * (b + 50)
    elif kind == "rare level":
        b, y[1:6] = np.isin(np.arange(n), range(1, 6)) * 1.0, [1, 0, 1, 1, 0]
    model = fitline.fit("y ~ a + b", {"y": y, "a": a, "b": b}, family=family)
    estimate, se = newton_in_long_doubles([a, b], y, family)
    size = np.maximum(np.abs(estimate), se)
    close(model.coefficients["estimate"] / size, estimate / size, 0, 1e-8)
    close(model.coefficients["se"], se)


def separated_by_linear_programming(x, bound):
    """The most rows that one direction can move towards their bounds, while the others stay."""
    free, (n, p) = bound != 0, x.shape
    count = free.sum()
    result = optimize.linprog(
        np.append(np.zeros(p), -np.ones(count)),
        np.hstack((-bound[free, None] * x[free], np.eye(count))),
        np.zeros(count),
        np.hstack((x[~free], np.zeros((n - count, count)))),
        np.zeros(n - count),
        [(None, None)] * p + [(0, 1)] * count,
    )
    return np.isin(np.arange(n), np.flatnonzero(free)[result.x[p:] > 0.5])


@pytest.mark.parametrize("seed", range(24))
def test_separation_is_that_of_a_linear_programme(seed):
    r, n = np.random.default_rng(seed), 12 + 8 * (seed % 3)
    rows = pd.DataFrame({"a": r.normal(size=n).round(seed % 2), "g": np.resize(list("pqr"), n)})
    eta = 2 * rows.a - 3 * (rows.g == "q")
    family, terms = ("poisson" if seed % 4 == 3 else "binomial"), ("a + g", "a * g")[seed > 11]
    y = r.poisson(np.exp(eta / 2)) if family == "poisson" else 1 * (r.logistic(size=n) < eta)
    rows["y"] = y = np.asarray(y)
    x = np.asarray(formulaic.model_matrix(terms, rows))
    separated = separated_by_linear_programming(
        x, ((y == 1) & (family == "binomial")) * 1 - (y == 0)
    )
    model = fitline.fit(f"y ~ {terms}", rows.assign(a=rows.a * 10.0 ** (seed - 12)), family=family)
    found = model.check(remedies=False)["separation"]
    assert found.statistics["separated_rows"] == separated.sum()
    assert found.flagged == separated.any()
    assert np.array_equal(model.influence()["fitted"][separated], y[separated])
    finite = model.refit(penalty="firth").coefficients
    assert np.isfinite(finite["se"]).sum() == np.linalg.matrix_rank(x)
    assert np.array_equal(
        model.refit(se="HC0").coefficients["estimate"], model.coefficients["estimate"], True
    )


def test_a_level_with_no_events_is_named_and_the_rest_is_kept(table):
    rows = table.assign(count=table["count"] * (table.g != "c"))
    model, rest = fitted("poisson", rows), fitted("poisson", rows[rows.g != "c"])
    for name in ("estimate", "se", "p"):
        close(model.coefficients[name], [*rest.coefficients[name], np.nan])
    assert "no finite estimate for 'gc'" in model.notes[0]
    assert model.check()["separation"].remedy == {"penalty": "firth"}


@each_model
def test_rows_order_files_groups_and_saving_change_nothing(name, table, tmp_path, run):
    model = fitted(name, table, "poly(x) + z + g")
    table.sample(frac=1, random_state=0).to_csv(path := tmp_path / "t.csv", index=False)
    same_fit(fitted(name, path, "poly(x) + z + g"), model, 1e-8)
    same_fit(fitted(name, table, by="h")["u"], fitted(name, table[table.h == "u"]), 1e-8)
    flags = [f"--{option}={value}" for option, value in MODELS[name][1].items()]
    out = run("fit", path, model.formula, *flags, "--json", "--save", tmp_path / "m.json")[1]
    close(json.loads(out)["stats"]["deviance"], model.stats.deviance)
    expected = model.predict(table, "prediction")
    for copy in (fitline.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(model))):
        close(copy.predict(table, "prediction")["high"], expected["high"], 1e-7)
        assert copy.with_data(table).check(remedies=False).flagged == model.check().flagged
    assert (expected["low"] >= 0).all()
    if model.options.family == "binomial":
        assert np.nanmax(model.predict(table.assign(z=table.z + 300), "confidence")["high"]) <= 1
    with pytest.raises(OptionError, match="cannot be updated: it has to meet every old row"):
        model.update(table)


def test_shares_with_trials_equal_single_trials_and_rates_equal_offsets(table):
    single = table.loc[table.index.repeat(table.trials)]
    place = single.groupby(level=0).cumcount().to_numpy()
    single = single.assign(share=place < np.rint(single.share * single.trials))
    logistic = [
        fitline.fit(f"share ~ {TERMS}", rows, family="binomial", weights=weights)
        for rows, weights in ((table, "trials"), (single, None))
    ]
    poisson = [
        fitline.fit(formula, table, family="poisson", weights=weights)
        for formula, weights in (("count ~ x + offset(log(w))", None), ("I(count/w) ~ x", "w"))
    ]
    for a, b in (logistic, poisson):
        close(a.coefficients["estimate"], b.coefficients["estimate"])
        close(a.coefficients["se"], b.coefficients["se"])


def test_a_gaussian_offset_comes_off_the_response(table):
    model, moved = fitline.fit("y ~ x + offset(w)", table), fitline.fit("I(y - w) ~ x", table)
    same_fit(model, moved)
    close(model.predict(table)["fit"], moved.predict(table)["fit"] + table.w)


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_a_penalised_fit_meets_its_optimality_conditions(penalty, table):
    alpha = {"ridge": 20.0, "lasso": 0.03}[penalty]
    model = fitted("logit", table, "x + z + w", penalty=penalty, alpha=alpha)
    x = table[["x", "z", "w"]].to_numpy()
    residuals = (table.event == "yes") - model.predict(table)["fit"]
    score, coef = residuals @ stats.zscore(x), model.coefficients["estimate"][1:] * x.std(axis=0)
    if penalty == "ridge":
        close(score, alpha * coef, 1e-6)
    else:
        close(score[:2] / len(x), alpha * np.sign(coef[:2]), 1e-6)
        assert coef[2] == 0 and abs(score[2]) / len(x) < alpha
    chosen, plain = fitted("logit", table, penalty=penalty), fitted("logit", table)
    assert 0.5 < chosen.coefficients["estimate"][1] / plain.coefficients["estimate"][1] < 1


@pytest.mark.parametrize("name", ["poisson", "negative-binomial", "gamma", "cloglog"])
def test_prediction_intervals_cover(name):
    rows, new = with_outcomes(2000), with_outcomes(4000, seed=7)
    terms = TERMS + " + offset(log(w))" * (name == "poisson")
    band, y = fitted(name, rows, terms).predict(new, "prediction", 0.9), new[MODELS[name][0]]
    assert ((band["low"] <= y) & (y <= band["high"])).mean() > 0.885
    assert ((band["low"] < y) & (y < band["high"])).mean() < 0.915


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("g ~ x", "binomial", "needs two levels.*use classify"),
        ("count ~ x", "binomial", "lies between 0 and 1"),
        ("share ~ x", "binomial", "A share needs its number of trials"),
        ("I(count - 1) ~ x", "poisson", "a count cannot be negative"),
        ("amount ~ x", "negative-binomial", "A count is whole"),
        ("count ~ x", "gamma", "is 0 at row .*above zero"),
        ("I(0 * count) ~ x", "poisson", "nothing to explain"),
        ("event ~ x", "gaussian", "family='binomial'"),
    ],
)
def test_a_response_that_does_not_suit_the_family_is_refused(formula, family, message, table):
    with pytest.raises(DataError, match=message):
        fitline.fit(formula, table, family=family)


def test_the_printout_names_the_event_and_gives_ratios(table):
    logistic, poisson = str(fitted("logit", table)), str(fitted("poisson", table))
    assert "The event is event = 'yes'" in logistic and "odds_ratio" in logistic
    assert "rate_ratio" in poisson and "null deviance" in poisson
