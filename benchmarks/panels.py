"""Absorbed effects and smooths, on a million simulated rows.

The peers in R need fixest, mgcv and data.table, and `Rscript` on the path or in `RSCRIPT`. One R
process holds the table, so that only its fit is timed. A peer that is not installed is left out.
"""

import os
import shutil
import subprocess
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
import pandas as pd
import polars as pl

import fitline
from benchmarks.harness import Peer, Race, case, near, scratch

_RSCRIPT = os.environ.get("RSCRIPT") or shutil.which("Rscript")
_WORKERS, _YEARS, _FIRMS = 100_000, 10, 5000
_SLOPES = "y ~ x0 + x1 + x2 + x3 + x4"


def in_r(frame: pd.DataFrame, package: str, call: str) -> Callable[[], float]:
    assert _RSCRIPT is not None
    pl.from_pandas(frame).write_csv(path := scratch("for-r.csv"))
    code = (
        f"suppressMessages(library({package})); d <- data.table::fread('{path}'); "
        "input <- file('stdin', 'r'); cat('ready\\n'); "
        f"while (length(readLines(input, 1))) cat(sprintf('%.15g\\n', suppressWarnings({call})))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    r = subprocess.Popen([_RSCRIPT, "-e", code], text=True, bufsize=1, **pipes)
    r.stdout.readline()

    def run() -> float:
        r.stdin.write("\n")
        return float(r.stdout.readline())

    return run


def workers(moving: float, reach: int | None = None) -> pd.DataFrame:
    """Each year a share of the workers moves: to any firm, or to one within `reach`."""
    r = np.random.default_rng(0)
    firms = np.empty((_WORKERS, _YEARS), int)
    firms[:, 0] = r.integers(_FIRMS, size=_WORKERS)
    for year in range(1, _YEARS):
        last, moves = firms[:, year - 1], r.random(_WORKERS) < moving
        if reach is None:
            offers = r.integers(_FIRMS, size=_WORKERS)
        else:
            offers = np.clip(last + r.integers(-reach, reach + 1, _WORKERS), 0, _FIRMS - 1)
        firms[:, year] = np.where(moves, offers, last)
    worker, year = np.divmod(np.arange(firms.size), _YEARS)
    frame = pd.DataFrame({"worker": worker + 1, "year": 2000 + year, "firm": firms.ravel() + 1})
    effects = r.normal(size=_WORKERS)[worker] + r.normal(size=_FIRMS)[firms.ravel()] + year / 10
    columns = {f"x{j}": r.normal(size=len(frame)) + effects / (1 + j) for j in range(5)}
    return frame.assign(**columns, y=sum(columns.values()) + effects + r.normal(size=len(frame)))


def absorbed(effects: str, target: float, moving: float = 0.05, reach: int | None = None) -> Race:
    frame, formula, peers = workers(moving, reach), f"{_SLOPES} | {effects}", []

    def agrees(a: float, b: float) -> bool:
        return near(a, b, 1e-3)

    if _RSCRIPT:
        call = f"se(feols({formula}, d, cluster = ~worker, nthreads = 2, notes = FALSE))[1]"
        peers.append(Peer("fixest", in_r(frame, "fixest", call), target, agrees))
    if find_spec("pyfixest") and reach is None:  # it does not converge on the nearby moves
        import pyfixest

        def by_pyfixest() -> float:
            options = {"vcov": {"CRV1": "worker"}, "lean": True, "copy_data": False}
            return pyfixest.feols(formula, frame, **options).se().iloc[0]

        peers.append(Peer("pyfixest", by_pyfixest, target, agrees))
    if find_spec("within") and reach is not None:
        import within

        codes = np.asfortranarray(frame[["worker", "firm", "year"]] - [1, 1, 2000], np.uint32)
        columns = frame.iloc[:, 3:].to_numpy()
        solver = Peer("within, the solver alone", lambda: within.solve_batch(codes, columns))
        solver.agrees = lambda ours, theirs: True  # it gives no standard error
        peers.append(solver)
    return Race(lambda: fitline.fit(formula, frame, cluster="worker").coefficients["se"][0], peers)


def smooths() -> Race:
    r = np.random.default_rng(0)
    a, b, c, noise = r.uniform(size=10**6), r.normal(size=10**6), *r.gamma(3, size=(2, 10**6))
    frame = pd.DataFrame({"a": a, "b": b, "c": c, "y": np.sin(6 * a) + np.tanh(b) + c**0.5 + noise})
    formula, peers = "y ~ s(a) + s(b) + s(c)", []
    if _RSCRIPT:
        cubic = "y ~ s(a, bs = 'cr') + s(b, bs = 'cr') + s(c, bs = 'cr')"
        run = in_r(frame, "mgcv", f"bam({cubic}, data = d, discrete = TRUE)$sig2^0.5")
        peers.append(Peer("mgcv bam, discrete", run, 3, lambda x, y: near(x, y, 1e-3)))
    return Race(lambda: fitline.fit(formula, frame).stats.sigma, peers)


case("absorbed: 100k workers, 10 years", absorbed, "worker + year", 2)
case("absorbed: with 5,000 firms, 5% move", absorbed, "worker + firm + year", 2)
case("absorbed: with 5,000 firms, all move", absorbed, "worker + firm + year", 1.5, 1.0)
case("absorbed: with 5,000 firms, nearby moves", absorbed, "worker + firm + year", 10, 0.05, 3)
case("three smooths, 1M rows", smooths)
