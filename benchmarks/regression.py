"""Least squares and polynomials, through each door."""

import json
import tracemalloc
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy import stats
from sklearn import linear_model
from statsmodels.stats import diagnostic, stattools
from statsmodels.stats.outliers_influence import variance_inflation_factor

import fitline
from benchmarks import data
from benchmarks.harness import FITLINE, Peer, Race, case, near, process, scratch, script


def least_squares(n: int, p: int, target: float = 1, intel: float = 0, layout: str = "") -> Race:
    X: Any
    X, y = data.columns(n, p)
    weights = np.random.default_rng(1).uniform(0.5, 2, n) if layout == "weights" else None
    if layout == "ill-conditioned":
        X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
    convert = {"Fortran order": np.asfortranarray, "float32": np.float32, "pandas": pd.DataFrame}
    X = convert.get(layout, np.asarray)(X)

    def fitter(estimator: Any, **options: Any) -> Any:
        return lambda: estimator(**options).fit(X, y, weights).coef_

    def memory() -> str:
        tracemalloc.start()
        fitter(fitline.LinearRegression)()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return f"allocates {peak / 1e6:.1f} MB for {X.nbytes / 1e6:,.0f} MB of X"

    tolerance = 1e-2 if layout == "float32" else 1e-6  # scikit-learn then works in float32
    rival = fitter(linear_model.LinearRegression, tol=1e-12)  # its default drops real columns
    peers = [Peer("scikit-learn", rival, target, lambda a, b: near(a, b, tolerance))]
    if intel and find_spec("sklearnex"):
        from sklearnex.linear_model import LinearRegression

        peers.append(Peer("scikit-learn-intelex", fitter(LinearRegression), intel))
    if intel:
        ones = np.ones(p)
        peers.append(Peer("one read of X", lambda: X @ ones, 0, lambda *_: True))
    if layout in ("Fortran order", "pandas"):
        by_rows = np.ascontiguousarray(X)
        own = Peer(
            "fitline, C order", lambda: fitline.LinearRegression().fit(by_rows, y).coef_, 0.8
        )
        peers.append(own)
    return Race(fitter(fitline.LinearRegression), peers, memory if intel else str)


def predict(n: int, p: int) -> Race:
    X, y = data.columns(max(n, 1000), p)
    ours, theirs = (
        m().fit(X[:1000], y[:1000])
        for m in (fitline.LinearRegression, linear_model.LinearRegression)
    )
    return Race(lambda: ours.predict(X[:n]), [Peer("scikit-learn", lambda: theirs.predict(X[:n]))])


def degree_search(n: int) -> Race:
    r = np.random.default_rng(0)
    x = r.uniform(1990, 2026, n)
    y = np.sin((x - 2008) / 6) + r.normal(0, 0.4, n)

    def loop() -> int:
        fits = (np.polynomial.Polynomial.fit(x, y, d, full=True) for d in range(1, 21))
        return 1 + int(
            np.argmin([n * np.log(f[1][0][0]) + d * np.log(n) for d, f in enumerate(fits)])
        )

    ours = fitline.PolynomialRegression()
    return Race(lambda: ours.fit(x[:, None], y).degree_, [Peer("numpy.polynomial loop", loop, 20)])


def formula_fit(n: int, target: float) -> Race:
    frame, formula = data.table(n)
    peer = Peer("statsmodels", lambda: smf.ols(formula, frame).fit().bse["x0"], target)
    return Race(lambda: fitline.fit(formula, frame).coefficients["se"][1], [peer])


def command_line(n: int, *options: str) -> Race:
    frame, formula = data.table(n, 4, 3)
    frame.to_csv(path := scratch("small.csv"), index=False)
    code = (
        "import pandas as pd, statsmodels.formula.api as smf\n"
        f"m = smf.ols({formula!r}, pd.read_csv({path!r})).fit(); str(m.summary()); "
        "print(m.rsquared)"
    )
    return Race(
        lambda: json.loads(process(FITLINE, "fit", path, formula, "--json", *options))["stats"][
            "r2"
        ],
        [Peer("pandas and statsmodels", lambda: float(script(code)), 2.5)],
    )


case("LinearRegression, 2M x 10", least_squares, 2_000_000, 10, 15, 3)
case("LinearRegression, 1M x 50", least_squares, 1_000_000, 50, 15, 3)
case("LinearRegression, 200k x 300", least_squares, 200_000, 300, 8, 1.4)
case("LinearRegression, 100 x 2", least_squares, 100, 2)
case("LinearRegression, 1,000 x 10", least_squares, 1000, 10)
case("LinearRegression, 20k x 20", least_squares, 20_000, 20)
case("LinearRegression, 300 x 3,000", least_squares, 300, 3000)
case("LinearRegression, 20M x 10", least_squares, 20_000_000, 10)
for _layout in ("Fortran order", "float32", "pandas", "weights", "ill-conditioned"):
    case(f"LinearRegression, 500k x 30, {_layout}", least_squares, 500_000, 30, layout=_layout)
case("predict, 1 x 10", predict, 1, 10)
case("predict, 1M x 50", predict, 1_000_000, 50)
case("BIC over degrees 1 to 20, 200k rows", degree_search, 200_000)
case("fitline.fit, pandas, 1M rows, 10 numbers, 20 levels", formula_fit, 1_000_000, 25)
case("fitline.fit, pandas, 500 rows", formula_fit, 500, 1)
case("fitline fit with checks, 200 rows, whole process", command_line, 200)


def with_checks(n: int) -> Race:
    frame, formula = data.table(n)

    def ours() -> list[float]:
        found = fitline.fit(formula, frame).check()
        return [
            found["heteroscedasticity"].statistics["breusch_pagan"],
            found["autocorrelation"].statistics["breusch_godfrey"],
        ]

    def theirs() -> list[float]:
        fit = smf.ols(formula, frame).fit()
        influence, X = fit.get_influence(), fit.model.exog
        diagnostic.linear_reset(fit, use_f=True), stattools.durbin_watson(fit.resid)
        influence.hat_matrix_diag, influence.cooks_distance, influence.dffits_internal  # noqa: B018
        [variance_inflation_factor(X, j) for j in range(1, X.shape[1])]
        stats.shapiro(fit.resid[:5000])
        return [
            diagnostic.het_breuschpagan(fit.resid, X)[0],
            diagnostic.acorr_breusch_godfrey(fit, 1)[0],
        ]

    return Race(ours, [Peer("statsmodels", theirs, 20)])


case("fit and all checks, 200k rows, 30 columns", with_checks, 200_000)
