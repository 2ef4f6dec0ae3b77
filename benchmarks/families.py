"""Logistic regression from a formula, in Python and as a command."""

import shutil
import time

import numpy as np
import pandas as pd
import polars as pl
import statsmodels.formula.api as smf

import fitline
from benchmarks import data
from benchmarks.files import first_slope, rough
from benchmarks.harness import FITLINE, Peer, Race, case, peak_megabytes, scratch, script


def yes_no(n: int, numbers: int = 10, levels: int = 20) -> tuple[pd.DataFrame, str]:
    frame, formula = data.table(n, numbers, levels)
    score = 1.5 * (frame.y - frame.y.mean()) / frame.y.std() - 1
    return frame.assign(y=1 * (np.random.default_rng(5).logistic(size=n) < score)), formula


def in_memory(n: int, target: float) -> Race:
    frame, formula = yes_no(n)
    peer = Peer("statsmodels", lambda: smf.logit(formula, frame).fit(disp=0).bse["x0"], target)
    return Race(
        lambda: fitline.fit(formula, frame, family="binomial").coefficients["se"][1], [peer]
    )


def slopes(family: str) -> Race:
    frame, formula = yes_no(1_000_000)
    formula += " + x0:x1" * (family == "gaussian")  # or no rows would be needed
    model = fitline.fit(formula, frame, family=family)
    peers = [
        Peer("one fit", lambda: fitline.fit(formula, frame, family=family), 0.5, lambda *_: True)
    ]
    if family == "binomial":
        fitted = smf.logit(formula, frame).fit(disp=0)
        place = list(fitted.params.index).index("x0") - 1
        peers.append(Peer("get_margeff", lambda: fitted.get_margeff().margeff_se[place], 10, rough))
    return Race(lambda: model.slopes("x0")["se"][0], peers)


def command() -> Race:
    frame, formula = yes_no(200, 3, 3)
    frame.to_csv(path := scratch("yes-no.csv"), index=False)
    code = (
        f"import pandas as pd, statsmodels.formula.api as smf; m = smf.logit({formula!r}, "
        f"pd.read_csv({path!r})).fit(disp=0); str(m.summary()); print(m.params['x0'])"
    )
    peer = Peer("pandas and statsmodels", lambda: float(script(code)), 2.5, rough)
    return Race(lambda: first_slope(path, formula, "--family", "binomial"), [peer])


case("logistic formula, 1M rows, 10 numbers, 20 levels", in_memory, 1_000_000, 25)
case("slopes, logistic, 1M rows", slopes, "binomial")
case("slopes, least squares, 1M rows", slopes, "gaussian")
case("logistic formula, 500 rows", in_memory, 500, 1)
case("logistic command with checks, 200 rows, whole process", command)

if __name__ == "__main__":  # memory with the checks on, for 30M rows
    frame, formula = yes_no(3_000_000)
    pl.from_pandas(frame).write_csv(path := scratch("part-0.csv"), float_precision=5)
    paths = [path, *(shutil.copy(path, scratch(f"part-{part}.csv")) for part in range(1, 10))]
    start = time.perf_counter()
    peak = peak_megabytes(FITLINE, "fit", *paths, formula, "--family", "binomial")
    print(f"{time.perf_counter() - start:.0f} s, peak {peak:.0f} MB")
