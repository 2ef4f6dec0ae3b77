"""After a fork, in threads, under joblib, with no writable cache, and at the stated limits."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import close, simulated
from sklearn.base import is_classifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from test_estimators import ESTIMATORS

import fitline
from fitline.core.runtime import threads

pytestmark = pytest.mark.filterwarnings("ignore::fitline.errors.FitlineWarning")


def work(path):
    X = np.random.default_rng(0).normal(size=(70_000, 4))
    nearest = fitline.KNeighborsRegressor().fit(X, X[:, 0]).predict(X[:3000]).sum()
    return (
        fitline.fit("y ~ x + g", path).stats.rss,
        fitline.LinearRegression().fit(X, X[:, 0] ** 3).coef_[0],
        nearest,
    )


def test_after_a_fork_and_in_threads(tmp_path):
    simulated(70_000).to_csv(path := tmp_path / "t.csv")
    expected = work(path)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        close(pool.apply_async(work, [path]).get(60), expected, 1e-12)
    with ThreadPoolExecutor(3) as threads:
        close(list(threads.map(work, [path] * 3)), [expected] * 3, 1e-12)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_pipelines_and_searches_under_joblib(estimator):
    X = np.random.default_rng(0).normal(size=(150, 2))
    y = X[:, 0] > 0 if is_classifier(estimator) else 20 * X[:, 0] + X[:, 1]
    if isinstance(estimator, fitline.PoissonRegressor | fitline.GammaRegressor):
        y, estimator = np.exp(y / 40), type(estimator)(alpha=0.01)
    pipeline = make_pipeline(StandardScaler(), estimator)
    search = GridSearchCV(
        pipeline, {"standardscaler__with_mean": [True, False]}, n_jobs=2, error_score="raise"
    )
    assert search.fit(X, y).best_score_ >= cross_val_score(pipeline, X, y).mean() - 1e-9 > 0.8


def python(code, **variables):
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 0, done.stderr


def test_with_nowhere_to_cache_compiled_code():
    python(
        "import numba.core.caching as c; c.CacheImpl._locator_classes = []\n"
        "import fitline; assert fitline.Perceptron().fit([[1], [2], [4]], [0, 0, 1]).converged_"
    )


def test_a_first_small_fit_does_not_wait_for_numba():
    python(
        "import sys, numpy as np, fitline as f\n"
        "X = np.random.default_rng(0).normal(size=(300, 10))\n"
        "for model in (f.LinearRegression(), f.LassoCV(), f.KNeighborsRegressor()):\n"
        "    assert model.fit(X, X[:, 0]).score(X, X[:, 0]) > 0.5\n"
        "assert 'numba' not in sys.modules"
    )


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_limits_are_refused_within_a_gigabyte():
    python(
        """
import resource, numpy as np, pytest, fitline as f
from scipy import sparse
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
rows = np.arange(60_000)
y, wide = rows % 7.0, sparse.eye_array(len(rows), format="csr")
data = {"y": y, "a": rows % 3000, "b": rows % 2999, "c": rows // 2}
many = "(" + "+".join(f"I(a+{i})" for i in range(5000)) + ")^9"
def refused(cause, call, *arguments):
    with pytest.raises(f.FitlineError, match=cause):
        call(*arguments)
for terms, cause in {
    "C(a) * C(b)": "8,996,999 columns",
    "C(c)": "more than 10,000 levels",
    "poly(a, b, c, degree=100)": "176,850 columns",
    "poly(a, 101)": "from 1 to 100",
    many: "too many terms",
    "-(" * 400_000: "more than 50 deep",
    "a" + " + a" * 300_000: "characters; the limit is 1,000,000",
}.items():
    refused(cause, f.fit, "y ~ " + terms, data)
refused("exact solver takes 10,000", f.LinearRegression().fit, wide, y)
refused("exact solver takes 10,000", f.LeastSquaresClassifier().fit, wide, y)
assert f.KNeighborsRegressor(1).fit(wide, y).predict(wide[:9]).tolist() == y[:9].tolist()
refused("at most 10,000 rows", f.RidgeCV().fit, wide, y)
refused("too many to be classes", f.classify, "a ~ b", data)
refused("exact solver takes 10,000", f.PolynomialRegression(60).fit, np.ones((9, 40)), y[:9])
""",
        OPENBLAS_NUM_THREADS="1",
        OMP_NUM_THREADS="2",
    )


KERNELS = """
import numpy as np, fitline
X = np.random.default_rng(0).normal(size=(700, 20))
model = fitline.KNeighborsRegressor(1, algorithm="brute").fit(X[:600], X[:600, 0])
found = model.kneighbors(X[600:])
assert (found[1][:, 0] == np.square(X[600:, None] - X[:600]).sum(axis=2).argmin(axis=1)).all()
"""


def test_kernels_run_with_the_jit_disabled():
    fresh = "import numba.core.caching as c; c.CacheImpl._locator_classes = []\n"
    python(
        fresh + "import fitline; assert fitline.Perceptron().fit([[1], [2]], [0, 1]).converged_",
        NUMBA_DISABLE_JIT="1",
    )
    python(KERNELS, NUMBA_DISABLE_JIT="1")


def test_a_generic_cache_serves_processors_of_any_width(tmp_path):
    for wide in (True, False):
        pretend = (
            "from llvmlite import binding as b; real = b.get_host_cpu_features\n"
            f"b.get_host_cpu_features = lambda: type(real())(real(), avx512f={wide})\n"
        )
        python(pretend + KERNELS, NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=str(tmp_path))


def test_threads_keep_to_a_container_quota(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("joblib.externals.loky.backend.context._cpu_count_cgroup", lambda _: 1)
    threads._usable_cores.cache_clear()
    try:
        assert threads.thread_count() == 1
        with threads.blas_for(1e12):
            assert {pool["num_threads"] for pool in threads._blas().info()} == {1}
    finally:
        threads._usable_cores.cache_clear()
