"""What a plan costs: in a small command, and beside the fit and checks of a large table."""

import numpy as np

import fitline
from benchmarks import advice, data
from benchmarks.harness import FITLINE, Peer, Race, case, process, scratch, script


def command(package: str, item: str, formula: str) -> Race:
    advice.table_of({"package": package, "item": item}).to_csv(
        path := scratch("real.csv"), index=False
    )
    code = (
        "import pandas as pd, statsmodels.formula.api as smf; "
        f"print(smf.ols({formula!r}, pd.read_csv({path!r})).fit().summary())"
    )
    peer = Peer("pandas and statsmodels", lambda: script(code), 2.5, lambda ours, _: "Plan" in ours)
    return Race(lambda: process(FITLINE, "fit", path, formula), [peer])


def large(n: int) -> Race:
    frame, formula = data.table(n)
    bend = np.tanh((frame.x0 - frame.x0.mean()) / frame.x0.std())
    frame["y"] = np.exp((frame.y + 8 * bend) / 20)

    def checked() -> object:
        return fitline.fit(formula, frame).check()

    peer = Peer(
        "the fit and its checks alone", checked, 1 / 6, lambda plan, _: "log(y)" in str(plan)
    )
    return Race(lambda: checked().plan, [peer])


HOUSES = "price ~ lotsize + bedrooms + bathrooms + stories + aircon + garage + prefer"
case("plan for house prices, whole process", command, "AER", "HousePrices", HOUSES)
BOSTON = "medv ~ lstat + rm + crim + nox + dis + ptratio"
case("plan for Boston, whole process", command, "MASS", "Boston", BOSTON)
case("plan for 200k rows", large, 200_000)
case("plan for 1M rows", large, 1_000_000)
