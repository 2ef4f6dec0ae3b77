"""Large files, timed as whole processes."""

import os
import shutil
from functools import cache

import numpy as np
import polars as pl

from benchmarks import data
from benchmarks.harness import (
    FITLINE,
    Peer,
    Race,
    case,
    near,
    peak_megabytes,
    process,
    scratch,
    script,
)


@cache
def large_csv(n: int, levels: int) -> tuple[str, str]:
    frame, formula = data.table(n, 10, levels)
    pl.from_pandas(frame).write_csv(path := scratch(f"{n}-{levels}.csv"), float_precision=5)
    return path, formula


def first_slope(*arguments: str) -> float:
    lines = process(FITLINE, "fit", *arguments).splitlines()
    return next(
        float(words[words.index("x0") + 1])
        for words in map(str.split, lines)
        if "x0" in words[:2] and "~" not in words
    )


def rough(a: float, b: float) -> bool:
    return near(a, b, 1e-4)


def one_file(n: int) -> Race:
    path, formula = large_csv(n, 20)
    by_polars = (
        f"import polars as pl, polars_ols as pls; t = pl.read_csv({path!r}).to_dummies('g', "
        "drop_first=True)\n"
        "c = pl.col('y').least_squares.ols(*[pl.col(n) for n in t.columns if n != 'y'], "
        "add_intercept=True, solve_method='chol', mode='coefficients')\n"
        "print(t.select(c).item()['x0'])"
    )
    by_pandas = (
        f"import pandas as pd, statsmodels.formula.api as smf; print(smf.ols({formula!r}, "
        f"pd.read_csv({path!r})).fit().params['x0'])"
    )
    peers = [
        Peer("polars and polars-ols", lambda: float(script(by_polars)), 2.5, rough),
        Peer("pandas and statsmodels", lambda: float(script(by_pandas)), 10, rough),
    ]
    return Race(
        lambda: first_slope(path, formula, "--no-check"),
        peers,
        lambda: f"{os.path.getsize(path) / 1e6:.0f} MB",
    )


def with_checks(n: int) -> Race:
    path, formula = large_csv(n, 20)
    alone = Peer("the same with --no-check", lambda: first_slope(path, formula, "--no-check"), 0.5)
    return Race(lambda: first_slope(path, formula), [alone])


def groups(count: int, size: int) -> Race:
    frame, _ = data.table(count * size, 3)
    frame["g"] = np.random.default_rng(0).permutation(np.arange(count * size) % count)
    pl.from_pandas(frame).write_csv(path := scratch("groups.csv"), float_precision=5)
    code = (
        f"import polars as pl, polars_ols as pls; t = pl.read_csv({path!r})\n"
        "c = pl.col('y').least_squares.ols(pl.col('x0'), pl.col('x1'), pl.col('x2'), "
        "add_intercept=True, mode='coefficients')\n"
        "print(t.group_by('g').agg(c).filter(pl.col('g') == 0).unnest('coefficients')['x0'].item())"
    )
    return Race(
        lambda: first_slope(path, "y ~ x0 + x1 + x2", "--by", "g", "--no-check"),
        [Peer("polars-ols", lambda: float(script(code)), 2, rough)],
    )


def many_levels(n: int, levels: int) -> Race:
    path, formula = large_csv(n, levels)
    code = (
        f"import pandas as pd, glum; t = pd.read_csv({path!r}, "
        f"engine='pyarrow').astype({{'g': 'category'}})\n"
        "print(glum.GeneralizedLinearRegressor(alpha=0, "
        "drop_first=True).fit(t.drop(columns='y'), t.y).coef_[0])"
    )
    arguments = path, formula, "--no-check"
    peer = Peer("glum", lambda: float(script(code)), 1, rough)
    return Race(
        lambda: first_slope(*arguments),
        [peer],
        lambda: f"peak {peak_megabytes(FITLINE, 'fit', *arguments):.0f} MB",
    )


case("file of 3M rows, --no-check", one_file, 3_000_000)
case("file of 3M rows, with checks", with_checks, 3_000_000)
case("file of 10,000 groups of 100 rows, --no-check", groups, 10_000, 100)
case("file of 1M rows with 2,000 levels", many_levels, 1_000_000, 2000)

if __name__ == "__main__":  # memory with the checks on, at the usual size and at ten times it
    import time

    source, model = large_csv(3_000_000, 20)
    print("| Rows | Seconds | Peak, MB |\n|--:|--:|--:|")
    for times in (1, 10):
        with open(scratch("long.csv"), "wb") as long, open(source, "rb") as one:
            long.write(header := one.readline())
            for _ in range(times):
                one.seek(len(header))
                shutil.copyfileobj(one, long)
        start = time.perf_counter()
        peak = peak_megabytes(FITLINE, "fit", long.name, model)
        print(f"| {3 * times}M | {time.perf_counter() - start:.1f} | {peak:.0f} |", flush=True)
