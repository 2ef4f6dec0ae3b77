import mpmath
import numpy as np
import pandas as pd

import fitline


def close(got, expected, rtol=1e-8, atol=0.0):
    np.testing.assert_allclose(np.asarray(got, float), np.asarray(expected, float), rtol, atol)


def fit_case(case, **options):
    return fitline.fit(case["formula"], case["path"], weights=case["weights"], **options)


def same_fit(a, b, rtol=1e-10):
    assert list(a.coefficients["term"]) == list(b.coefficients["term"])
    close(a.coefficients["se"], b.coefficients["se"], rtol)
    size = np.fmax(np.abs(b.coefficients["estimate"]), b.coefficients["se"]) + 1e-300
    close(a.coefficients["estimate"] / size, b.coefficients["estimate"] / size, 0, rtol)
    close([a.stats.n, a.stats.rss, a.stats.r2], [b.stats.n, b.stats.rss, b.stats.r2], rtol)


def exact_least_squares(columns, y, weights=None):
    """Coefficients and standard errors in 120-digit arithmetic. Columns may hold mpmath numbers."""
    with mpmath.workdps(120):
        w = [1] * len(y) if weights is None else list(map(mpmath.mpf, weights))
        columns = [[mpmath.mpf(v) for v in column] for column in (*columns, y)]
        weighted = [[a * b for a, b in zip(w, column, strict=True)] for column in columns]
        gram = mpmath.matrix([[mpmath.fdot(a, b) for a in weighted] for b in columns])
        k = len(columns) - 1
        inverse = gram[:k, :k] ** -1
        coef = inverse * gram[:k, k]
        variance = (gram[k, k] - (coef.T * gram[:k, k])[0]) / (len(y) - k)
        se = [float(mpmath.sqrt(abs(variance) * inverse[j, j])) for j in range(k)]
        return np.array([float(v) for v in coef]), np.array(se)


def simulated(n=300, seed=0):
    """A simulated table with offsets, categories, weights and a bend."""
    r = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "x": r.uniform(1, 5, n),
            "z": r.normal(2000, 10, n),
            "w": r.uniform(0.5, 2, n),
            "g": r.choice(list("abc"), n),
            "h": r.choice(["u", "v"], n),
            "t": r.permutation(n),
        }
    )
    table["y"] = 30 + table.x**2 + 0.3 * (table.z - 2000) + 2 * (table.g == "b") + r.normal(size=n)
    return table


def save_lines(path, *lines):
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def slope(model):
    return model.coefficients["estimate"][1]


def matches_r(case):
    """Fit a case of `r-models`, and hold it to all that R gave."""
    model = fitline.fit(case["formula"], case["path"], **case["options"] or {})
    rtol = 1e-4 if case["details"] else 1e-6
    for name in ("estimate", "se") if case["coefficients"] else ():
        close(model.coefficients[name], case["coefficients"][name], rtol)
    for name, value in (case["stats"] or {}).items():
        close(getattr(model.stats, name), value, rtol)
    for name, value in (case["details"] or {}).items():
        close(model.details[name], value, rtol)
    if case["fitted"] and not case["sigma"]:
        close(model.predict(case["path"])["fit"], case["fitted"], rtol, 1e-9)
    if case["hat"]:
        close(model.influence()["hat"], case["hat"], rtol)
    return model


def with_outcomes(n=300, seed=0):
    """`simulated`, with a yes/no, a count, an overdispersed count, an amount and a share."""
    table, r = simulated(n, seed), np.random.default_rng(seed + 1)
    eta = 0.6 * (table.x - 3) + 0.03 * (table.z - 2000) + 0.5 * (table.g == "b")
    chance, trials = 1 / (1 + np.exp(-eta)), r.integers(2, 12, n)
    return table.assign(
        event=np.where(r.random(n) < chance, "yes", "no"),
        count=r.poisson(table.w * np.exp(eta)),
        spread=r.poisson(np.exp(1 + eta) * r.gamma(2, 0.5, n)),
        amount=np.exp(eta) * r.gamma(5, 0.2, n),
        trials=trials,
        share=r.binomial(trials, chance) / trials,
    )
