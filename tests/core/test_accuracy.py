"""The ten-digit promise, against exact arithmetic, on every path of the solver."""

import numpy as np
import pytest
from helpers import close, exact_least_squares
from scipy import sparse

from fitline.core.solvers.least_squares import Goal, solve
from fitline.core.solvers.refinement import fit_rows
from fitline.core.summary.centring import choose_centring
from fitline.core.summary.rows import Rows
from fitline.core.summary.summarise import summarise


def hard_problem(seed, n=120, p=5):
    r = np.random.default_rng(seed)
    X = r.normal(size=(n, 1)) + 10.0 ** -r.uniform(0, 7) * r.normal(size=(n, p))
    X = (X + 10.0 ** r.uniform(-1, 4, p)) * 10.0 ** r.uniform(-30, 30, p)
    signal = X @ (r.normal(size=p) * r.integers(0, 2, p) / X.std(axis=0))
    return (
        X,
        signal + 10.0 ** -r.uniform(0, 9) * r.normal(size=n),
        r.uniform(0.1, 3, n) if seed % 2 else None,
    )


def coefficients(attempt):
    return attempt.solution.unshifted(attempt.solution.coef).hi[:, 0]


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("times", [1, 1500])
def test_ten_digits_whatever_the_conditioning(seed, times, compiled):
    X, y, w = hard_problem(seed)
    expected, se = exact_least_squares([np.ones(len(y)), *X.T], y, w)
    compiled(seed % 3 > 0)
    index = np.arange(len(y)).repeat(times) if seed % 4 < 2 else np.tile(np.arange(len(y)), times)
    _, attempt = fit_rows(Rows.of(X[index], y[index], None if w is None else w[index]), Goal(True))
    assert (
        np.abs(coefficients(attempt) - expected)
        <= 1e-10 * np.maximum(np.abs(expected), se / times**0.5)
    ).all()


def test_offsets_units_and_correlations_stay_on_the_fast_path():
    r = np.random.default_rng(0)
    X = (
        r.normal(size=(400_000, 1)) + 0.1 * r.normal(size=(400_000, 10)) + 10.0 ** np.arange(10)
    ) * 3.0 ** np.arange(10)
    y = X[:, :5] @ (1 / X[:, :5].std(axis=0)) + 0.01 * r.normal(size=len(X))
    summary, attempt = fit_rows(Rows.of(X, y), Goal(True))
    assert not summary.exact
    rows = Rows.of(X, y)
    exact = solve(summarise(rows, attempt.solution.centring(), exact=True), Goal(True))
    close(coefficients(attempt), coefficients(exact), 1e-10)


@pytest.mark.parametrize("seed", range(6))
def test_summaries_in_different_frames_merge(seed):
    X, y, w = hard_problem(seed)
    rows, total = Rows.of(X, np.c_[y, -y], w), None
    for part in (rows[:1], rows[1:50], rows[50:50], rows[50:]):
        piece = summarise(part, choose_centring(part, True, exact=False), exact=True)
        total = piece if total is None else total + piece
    expected, se = exact_least_squares([np.ones(len(y)), *X.T], y, w)
    assert (
        np.abs(coefficients(solve(total, Goal(True))) - expected)
        <= 1e-10 * np.maximum(np.abs(expected), se)
    ).all()


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("width", [5, 60])
def test_sparse_sums_equal_dense_sums(exact, width):
    r = np.random.default_rng(1)
    dense, thin = (
        r.normal(5, 1, (3000, 2)),
        sparse.random_array((3000, width), density=0.1, rng=r, format="csr"),
    )
    y, w = r.normal(size=(3000, 1)), r.uniform(0, 2, 3000)
    rows = Rows([dense], y, w, thin)
    frame = choose_centring(rows, True, exact=False)
    got, expected = (
        summarise(rows, frame, exact=exact),
        summarise(Rows([rows.matrix()], y, w), frame, exact=True),
    )
    close((got.gram - expected.gram).hi, np.zeros(got.gram.shape), atol=1e-23 if exact else 1e-11)


@pytest.mark.parametrize("n", [50, 50_000])
def test_a_sum_written_with_fifteen_digits_is_aliased(n):
    r = np.random.default_rng(2)
    a, b = r.normal(1000, 1, n), r.normal(0, 50, n)
    total = np.array([float(f"{v:.15g}") for v in 0.1 * a + 0.3 * b])
    _, attempt = fit_rows(
        Rows.of(np.c_[a, np.full(n, 0.1), b, total, a * b], r.normal(size=n)), Goal(True)
    )
    assert list(attempt.solution.kept) == [0, 1, 3, 5]


@pytest.mark.parametrize("seed", range(4))
def test_compiled_double_double_sums_are_within_their_stated_error(seed, compiled):
    X, y, w = hard_problem(seed, n=40_003)
    X = np.asfortranarray(X) if seed < 2 else X
    rows = Rows.of(X, np.c_[y, X[:, 0]], w)
    frame = choose_centring(rows, True, exact=False)
    got = summarise(rows, frame, exact=True)
    compiled(False)
    expected = summarise(rows, frame, exact=True)
    blurred = np.outer(got.input_error, np.sqrt(got.gram.hi.diagonal()))
    bound = np.outer(got.sum_error, got.sum_error) + blurred + blurred.T
    assert (np.abs((got.gram - expected.gram).hi) <= bound).all()
    assert not np.array_equal(got.gram.lo, expected.gram.lo)


def test_centred_data_stay_on_the_fast_path():
    X, y, _ = hard_problem(0, n=50_000)
    X = np.random.default_rng(0).normal(size=X.shape)
    y = X.sum(axis=1) + y / y.std()
    assert not fit_rows(Rows.of(X - X.mean(axis=0), y - y.mean()), Goal(True))[0].exact
