"""The elastic net on wide or sparse data: solve on a few columns, then check the rest."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from fitline.core.arrays import EPSILON, Array
from fitline.core.runtime.threads import single_threaded_blas
from fitline.core.solvers.lasso.dual_newton import descend_dual
from fitline.core.solvers.lasso.gram import Path, descend_gram
from fitline.core.solvers.lasso.sweeps import compiled, sweep_columns
from fitline.core.solvers.penalty import Penalty
from fitline.core.summary.centred_rows import CentredRows

_GRAM_COLUMNS = 2000  # the largest working set that gets a Gram matrix of its own
_HISTORY = 6
_SWEEPS_PER_ROUND = 120


def working_set_path(
    data: CentredRows,
    target: Array,
    penalties: Sequence[Penalty],
    tolerance: float,
    most_rounds: int,
    start: Array | None = None,
) -> Path:
    """As `gram_path`, for a target from `data.centred_targets`."""
    sizes = np.sqrt(data.variances * (target @ target))
    scale = np.divide(1.0, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
    coef = np.zeros(len(sizes)) if start is None else start * (scale > 0)
    if penalties[0].positive:  # the conditions of optimality take this for granted
        coef = np.maximum(coef, 0.0)
    path = Path.blank(len(sizes), len(penalties))
    negative_gradient = data.transpose_times(target - data.times(coef))
    top = float(np.abs(negative_gradient).max())
    lead = _leading_up_to(penalties[0], top) if start is None else []
    steps = [(0, penalty, max(tolerance, 0.02 * penalty.l1 * scale.max())) for penalty in lead]
    steps += [(place, penalty, tolerance) for place, penalty in enumerate(penalties)]
    for place, penalty, enough in steps:
        while True:
            violations = penalty.violations(coef, negative_gradient) * scale
            path.optimality[place] = worst = violations.max()
            if worst <= enough or path.rounds[place] >= most_rounds:
                break
            path.rounds[place] += 1
            nearness = (np.abs(negative_gradient) - penalty.l1) * scale
            chosen, complete = _working_set(coef, nearness, violations > 0, scale > 0)
            # Until the set holds every violator, a rough solution is enough to choose the next.
            goal = 0.3 * (enough if complete else max(enough, worst / 3))
            residuals = _solve_on(chosen, data, target, coef, penalty, goal)
            negative_gradient = data.transpose_times(residuals)
        path.coef[:, place] = coef
    return path


def _leading_up_to(penalty: Penalty, top: float) -> list[Penalty]:
    """Stronger penalties to start from. Without them far more columns would enter than stay."""
    if not 0 < 3 * penalty.l1 < top:
        return []
    strengths = np.geomspace(top, penalty.l1, int(3 * np.log(top / penalty.l1)) + 2)
    return [replace(penalty, l1=l1) for l1 in strengths[1:-1]]


def _solve_on(
    chosen: Array, data: CentredRows, target: Array, coef: Array, penalty: Penalty, goal: float
) -> Array:
    """Minimise in place over the chosen columns, and give the residuals."""
    part, columns, means = coef[chosen], data.matrix[:, chosen], data.implied_mean[chosen]
    square = float(target @ target)
    with single_threaded_blas():  # the matrices are too small to share out
        dual = _suits_dual(data, chosen, penalty, goal)
        solved = dual and descend_dual(columns, target, part, penalty)
        if not solved and _suits_gram(data, columns):
            gram = columns.T @ columns
            if data.is_sparse:
                gram = gram.toarray() - np.outer(means, means)
            moment = columns.T @ target
            descend_gram(np.ascontiguousarray(gram), moment, square, part, penalty, goal, 50)
        elif not solved:
            _descend_columns(data, chosen, columns, target, part, penalty, goal * square**0.5)
    coef[chosen] = part
    return target - columns @ part + data.root * (means @ part)


def _suits_dual(data: CentredRows, chosen: Array, penalty: Penalty, goal: float) -> bool:
    """Dividing by l2 magnifies rounding, which must stay below the goal."""
    wide = not data.is_sparse and len(data.root) < min(len(chosen), _GRAM_COLUMNS)
    return wide and EPSILON * data.variances[chosen].sum() < min(goal, 1e-9) * penalty.l2


def _suits_gram(data: CentredRows, columns: Array) -> bool:
    width = columns.shape[1]
    well_filled = not data.is_sparse or width <= 100 or 30 * columns.size >= width**2
    return width <= _GRAM_COLUMNS and well_filled


def _working_set(
    coef: Array, nearness: Array, violating: Array, varying: Array
) -> tuple[Array, bool]:
    """The support and the columns nearest to joining it; and whether that is all violators."""
    support = coef != 0
    outside = int((violating & ~support).sum())
    extra = min(max(40, int(support.sum())), 2 * outside + 20)
    merit = np.where(support, np.inf, np.where(violating, nearness + 1, nearness))
    merit[~varying] = -np.inf
    size = min(int(support.sum()) + extra, int(varying.sum()))
    return np.sort(np.argpartition(-merit, size - 1)[:size]), extra >= outside


def _descend_columns(
    data: CentredRows,
    chosen: Array,
    columns: Array,
    target: Array,
    coef: Array,
    penalty: Penalty,
    goal: float,
) -> None:
    """Coordinate descent in place, with Anderson's extrapolation from the last few sweeps."""
    matrix = sparse.csc_array(columns)
    means = data.implied_mean[chosen]
    variances = data.variances[chosen]
    starts, rows = matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32)
    layout = starts, rows, matrix.data, means, variances
    terms = float(penalty.l1), float(penalty.l2), penalty.positive
    residual = target - matrix @ coef
    history = np.empty((_HISTORY, len(coef)))

    def objective(values: Array, left: Array) -> float:
        centred = left + data.root * (means @ values)
        return float(centred @ centred) / 2 + penalty.value(values)

    for sweep in range(_SWEEPS_PER_ROUND):
        step = compiled(sweep_columns)(*layout, residual, coef, *terms)
        if step <= goal:
            return
        history[sweep % _HISTORY] = coef
        if sweep % _HISTORY == _HISTORY - 1:
            moves = np.diff(history, axis=0)
            mix = np.linalg.lstsq(moves @ moves.T, np.ones(_HISTORY - 1), rcond=1e-14)[0]
            guess = (mix / (mix.sum() or 1.0)) @ history[1:]
            guess[guess * coef <= 0] = 0.0
            left = target - matrix @ guess
            if objective(guess, left) < objective(coef, residual):
                coef[:], residual = guess, left
