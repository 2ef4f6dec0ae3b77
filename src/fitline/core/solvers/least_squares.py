"""Least squares from the summary, with estimates of its own rounding errors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fitline.core.arrays import EPSILON, Array
from fitline.core.solvers.cholesky import careful_inverse_cholesky, inverse_cholesky
from fitline.core.solvers.solution import Solution
from fitline.core.summary.double_double import DoubleDouble, two_sum
from fitline.core.summary.summarise import FAST_ERROR
from fitline.core.summary.summary import Centring, Summary

PROMISED_ERROR = 1e-10
# Largest variance inflation at which a float64 factor keeps 13 digits, and at which it is of use.
_WELL_CONDITIONED, _HOPELESS = 1e3, 1e11
_REFINABLE = 1e6  # ridge reports only coefficients, and one step of refinement squares their error


@dataclass(frozen=True)
class Attempt:
    """A solution with estimates of its relative errors.

    `error` is that of the worst coefficient, against the larger of itself and its standard error.
    `error_if_repeated` is what another float64 pass would leave, with this solution as its pilot.
    `effects` are the coordinates of the targets along each kept column, given those before it
    (the constant's is not meaningful). `root_error` is that of the covariances.
    """

    solution: Solution
    error: float
    error_if_repeated: float
    rss_error: float
    effects: Callable[[], Array]
    root_error: float = 0.0

    def within(self, tolerance: float, statistics: bool = True) -> bool:
        return max(self.error, self.rss_error * statistics) <= tolerance


@dataclass(frozen=True)
class Goal:
    """What to solve for: the targets on `columns` (by default all), in that order.

    `report` maps coefficients of [1, x] to those the user sees, whose errors are the ones that
    count. Without `statistics`, only the coefficients must be right, and not the RSS. `ridge`
    times the squared length of the coefficients is added to what is minimised.
    `needs_extended_precision` asks for a solution that is double-double throughout,
    from exact sums.
    """

    intercept: bool
    columns: Array | None = None
    report: Callable[[Array], Array] | None = None
    statistics: bool = True
    tolerance: float = PROMISED_ERROR
    ridge: float = 0.0
    needs_extended_precision: bool = False


def solve(summary: Summary, goal: Goal) -> Attempt:
    """Least squares from whatever precision the summary has."""
    attempt = try_solve(summary, goal, insist=True)
    assert attempt is not None
    return attempt


def try_solve(summary: Summary, goal: Goal, *, insist: bool = False) -> Attempt | None:
    """Like `solve`, but None where float64 sums cannot tell whether a column is aliased."""
    p, intercept, columns = summary.width, goal.intercept, goal.columns
    if not intercept and summary.centring.shift.any():
        summary = summary.seen_from(summary.centring.without_shift())
    if goal.ridge:
        summary = summary.with_ridge(goal.ridge)
    sizes = np.concatenate(([0.0], summary.uncentred_norms()))
    kept = _varying(summary, intercept, np.arange(p) if columns is None else columns, sizes)
    # Low parts that would never be used are left as untouched zeros, which take no memory.
    square = kept[:, None], kept
    needs_low = summary.exact or insist
    gram = summary.gram[square] if needs_low else DoubleDouble.of(summary.gram.hi[square])
    quick = inverse_cholesky(gram.hi)
    inflation = np.inf if quick is None else largest_inflation(quick, np.sqrt(gram.hi.diagonal()))
    enough = _REFINABLE if goal.ridge else _WELL_CONDITIONED
    limit = enough if summary.exact else _HOPELESS
    careful = goal.needs_extended_precision or not inflation <= limit
    if quick is not None and not careful:
        root = DoubleDouble.of(quick)
    elif summary.exact or insist:
        root = careful_inverse_cholesky(gram, sizes[kept], summary.sum_error[kept])
        independent = np.flatnonzero(root.hi.diagonal())
        square = independent[:, None], independent
        kept, gram, root = kept[independent], gram[square], root[square]
        inflation = largest_inflation(root.hi, np.sqrt(gram.hi.diagonal()))
    else:
        return None
    return _attempt(_piloted_on(summary, kept), goal, kept, gram, root, careful, inflation)


def largest_inflation(root: Array, lengths: Array) -> float:
    """The largest variance inflation factor, which stands in for the condition number."""
    scaled = root * lengths[:, None]
    return float(np.einsum("ij,ij->i", scaled, scaled).max(initial=1.0))


def _varying(summary: Summary, intercept: bool, columns: Array, sizes: Array) -> Array:
    """Positions in the summary of the constant and the columns that vary by more than rounding."""
    index, gram = 1 + columns, summary.gram.hi
    if not intercept:
        return index[sizes[index] > 0]
    squares = gram.diagonal()[index] - gram[0, index] ** 2 / gram[0, 0]
    # A spread lost to cancellation here is not judged: the careful factorisation will see it.
    judged = gram.diagonal()[index] <= (16 * EPSILON * sizes[index]) ** 2
    return np.concatenate(([0], index[~judged | (squares > (2 * EPSILON * sizes[index]) ** 2)]))


def _piloted_on(summary: Summary, kept: Array) -> Summary:
    """Give back to the targets what the pilot took out by way of columns that are not kept."""
    if not summary.centring.pilot.any():
        return summary
    used = np.zeros((1 + summary.width, 1))
    used[kept] = 1.0
    return summary.seen_from(Centring(summary.centring.shift, summary.centring.pilot * used[1:]))


def _attempt(
    summary: Summary,
    goal: Goal,
    kept: Array,
    gram: DoubleDouble,
    root: DoubleDouble,
    careful: bool,
    inflation: float,
) -> Attempt:
    p, centring = summary.width, summary.centring
    targets = np.arange(1 + p, len(summary.sum_error))
    moment, squares = summary.gram[kept, 1 + p :], summary.gram[targets, targets]
    # Solve the normal equations, then once more for what the first answer leaves of them.
    first = (root @ (root.T @ moment)).hi if careful else root.hi @ (root.hi.T @ moment.hi)
    if summary.exact:
        both = summary.gram[np.concatenate((kept, targets))[:, None], kept] @ first
        left = moment - both[: len(kept)]
        second = (root @ (root.T @ left)).hi if careful else root.hi @ (root.hi.T @ left.hi)
        explained = both[targets - 1 - p + len(kept), targets - 1 - p]
        rss = (squares - explained).hi - (second * moment.hi).sum(axis=0)
        step = two_sum(first, second)
    else:
        rss, step = squares.hi - (first * moment.hi).sum(axis=0), DoubleDouble.of(first)
    rss = np.maximum(rss, 0.0)

    coef = DoubleDouble.of(np.concatenate((centring.shift[None, p:], centring.pilot)))
    coef[kept] = step + coef.hi[kept]
    whole_root = DoubleDouble.zeros(1 + p, len(kept))
    whole_root.hi[kept] = root.hi
    if careful:
        whole_root.lo[kept] = root.lo
    signal = np.sqrt(gram.hi.diagonal() @ np.square(coef.hi[kept] * (kept > 0)[:, None]))
    near_exact_fit = bool((rss < 1e-12 * signal**2).any())
    needs_extended_precision = goal.needs_extended_precision or inflation > 1e8 or near_exact_fit
    solution = Solution(centring.shift[:p], coef, whole_root, kept, rss, needs_extended_precision)

    def effects() -> Array:
        slopes = coef[kept].scaled((kept > 0)[:, None])  # the constant would only add rounding
        return (root.T @ (gram @ slopes)).hi if careful else root.hi.T @ (gram.hi @ slopes.hi)

    # Exact sums of well-conditioned columns leave an error far below the last digit, and on a small
    # table estimating it would be a quarter of the work.
    if summary.exact and not careful and not needs_extended_precision:
        lengths = summary.lengths
        exact_sums = (summary.sum_error <= 1e-13 * lengths).all()
        if exact_sums and (summary.input_error <= 1e-22 * lengths).all():
            return Attempt(solution, 0.0, 0.0, 0.0, effects)
    errors = _errors(summary, goal, solution, step.hi, signal, inflation)
    of_root = root_errors(summary.sum_error[kept], root.hi).max(initial=0.0)
    return Attempt(solution, *errors, effects, float(of_root))


def root_errors(sum_error: Array, root: Array) -> Array:
    """How far each column of root' G root may be from the identity's, given the sum_error of G."""
    return np.square(sum_error[: len(root), None] * root).sum(axis=0)


def _errors(
    summary: Summary, goal: Goal, solution: Solution, step: Array, signal: Array, inflation: float
) -> tuple[float, float, float]:
    """First-order estimates: of the coefficients' error, of that after another pass, of the RSS's.

    The solver finds the `step` d from the pilot by G d = m, with G = X'X and m = X'y in the
    summary's centring. The user sees c'b for some vectors c. Errors of independent origin add in
    squares, and those of two kinds reach c'b:

    1. Entry (i, j) of the sums is off by about s[i] s[j], for s = `sum_error`. To first order d
       moves by inv(G) (dm - dG d), and entry i of the bracket is s[i] times
           from_sums = |(s[j] d[j] for all j, s[y])|.
       So c'b moves by `reach` * from_sums, where reach = |c' inv(G) diag(s)|. Only the step
       appears, and not b: that is why a good pilot, or a second pass, gains digits.
    2. The values were rounded before they were summed, to X + E and y + f, whose columns have the
       lengths `input_error`. Then b moves by inv(G) X'(f - E b) + inv(G) E'r, for residuals r.
       The first part moves c'b by at most `unit_se` * from_values, where unit_se = |c' inv(G) X'|
       and from_values = |f - E b|. Entry i of E'r is at most s[i] * from_columns, so it joins (1).

    The RSS is at its minimum, so the step's error does not move it. What does is the sums
    themselves, from_sums^2, and the rounded values, 2 |r| from_values. A float64 factorisation
    adds its own relative error, about `FAST_ERROR` times the variance `inflation`. After another
    pass the step would be near zero and the target would be r, so from_sums = |r| sqrt(FAST_ERROR).
    """
    p, kept = summary.width, solution.kept
    root, residual = solution.inverse_cholesky.hi[kept], np.sqrt(solution.rss)
    sum_error, input_error = summary.sum_error[kept], summary.input_error[kept]
    slopes = solution.coef.hi[kept] * (kept > 0)[:, None]
    both = np.concatenate((solution.inverse_cholesky.hi, solution.coef.hi), axis=1)
    both[0] -= solution.shift @ both[1:]  # the intercept is reported at x = 0
    both = (both if goal.report is None else goal.report(both))[kept]
    both /= np.abs(both[:, : len(kept)]).max(axis=1, keepdims=True, initial=1e-300)  # no overflow
    reported, coef = both[:, : len(kept)], both[:, len(kept) :]
    unit_se = np.sqrt(np.einsum("ij,ij->i", reported, reported))[:, None]
    # With many columns, a few random errors show as much as all of them would, at less cost.
    few = len(kept) <= 400
    probes = np.eye(len(kept)) if few else np.random.default_rng(0).normal(0, 0.15, (len(kept), 64))
    moves = reported @ (root.T @ (sum_error[:, None] * probes))
    reach = np.sqrt(np.square(moves).sum(axis=1))[:, None]

    from_sums = np.sqrt(sum_error**2 @ step**2 + summary.sum_error[1 + p :] ** 2)
    from_values = np.sqrt(input_error**2 @ slopes**2 + summary.input_error[1 + p :] ** 2)
    from_columns = (input_error / (sum_error + 1e-300)).max(initial=0.0) * residual
    # Below the floor, an error is far beneath the rounding of the targets themselves.
    target_size = signal + np.abs(solution.coef.hi[0]) * summary.weight**0.5
    floor = 1e-12 * target_size * summary.exact + 1e-140
    sigma = residual / np.sqrt(max(summary.count - len(kept), 1))
    se = unit_se * np.maximum(sigma, floor)
    # A coefficient too far below its standard error for chance has come out of cancellation in
    # designed data. It is held to its own size, so that its digits can be trusted too.
    # An intercept of zero is only a sign of centred data, and a ridge makes small ones on purpose.
    cancelled = (np.abs(coef) < 0.02 / max(len(kept), 1) * se) & (kept > 0)[:, None]
    cancelled &= not (summary.exact or goal.ridge)
    size = np.maximum(np.abs(coef), np.where(cancelled, 1e-8 * se, se))

    def worst(sums: Array) -> float:
        errors = reach * (sums + from_columns) + unit_se * from_values
        return float((errors / size).max(initial=0.0))

    rss_errors = from_sums**2 + 2 * from_values * residual
    of_rss = float((rss_errors / np.maximum(residual, floor) ** 2).max())
    if summary.exact:
        return worst(from_sums), 0.0, of_rss
    repeated = max(worst(residual * FAST_ERROR**0.5), FAST_ERROR * inflation)
    return max(worst(from_sums), FAST_ERROR * inflation), repeated, of_rss
