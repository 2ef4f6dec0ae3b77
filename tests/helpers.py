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
