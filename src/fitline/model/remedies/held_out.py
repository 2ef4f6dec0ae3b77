"""How well a fit predicts rows that it has not seen, in the response's own units."""

from dataclasses import replace
from typing import Any

import numpy as np

from fitline.core.arrays import Array, scatter
from fitline.formula.expressions import text_of
from fitline.formula.survey import Tally
from fitline.methods.smearing import own_units, smeared
from fitline.methods.state import Fit
from fitline.model.predict.linear import Predictor
from fitline.passes.folds import fold_keys
from fitline.passes.local import LocalDataset
from fitline.passes.model_frame import ModelFrame
from fitline.passes.regression import ResidualBlock
from fitline.tables.block import Block, Field, Labels

FOLDS = 10
_SAMPLE_ROWS = 10_000
_GRID = 41


def sampled(fit: Fit, frame: ModelFrame) -> ModelFrame:
    """At most some thousands of rows, on this machine. Where they can, their values pick them."""
    design, count = fit.design, fit.tally.used
    share = max(_SAMPLE_ROWS, 30 * len(design.reported)) / count
    if share > 0.8 and not frame.dataset.is_remote:
        return frame
    fields = [*design.spec.response_fields, *design.spec.number_fields]
    differ = frame.dataset.on_sample(
        lambda b: len(np.unique(fold_keys(design, b, fields))) / b.size
    )

    def chosen(block: Block) -> Block:
        if share > 0.8:
            return block
        if differ > 0.8:
            draws = fold_keys(design, block, fields) / 2.0**44
        else:
            draws = scatter(block.row_numbers())
        return block.take(np.flatnonzero(draws < share))

    rows = Block.joined(frame.dataset.collect(chosen))
    tally = Tally(rows.size, rows.size)
    dataset = LocalDataset.of_block(rows, like=frame.dataset)
    return replace(frame.resurveyed(frame.spec, dataset, tally), whole=None)


def folds_of(fit: Fit, block: Block, time: str) -> Array:
    """Whole clusters, or runs of `time`, or else rows dealt out in an order set by their values."""
    spec = fit.design.spec
    units = [*spec.clusters, *filter(None, [spec.role_field("panel")])]
    # A unit that has an effect of its own could not be predicted if it were left out whole.
    if units and not fit.absorbed and units[0].name not in fit.design.levels:
        values = block[units[0]]
        own = values.texts().astype(str) if isinstance(values, Labels) else values
        levels, codes = np.unique(own, return_inverse=True)
        if len(levels) >= 5:
            return codes % FOLDS
    if time and time in spec.kinds and spec.number_field(time) in block.columns:
        ranks = np.argsort(np.argsort(block[spec.number_field(time)], kind="stable"))
        return ranks * FOLDS // block.size
    keys = fold_keys(fit.design, block, sorted({*spec.response_fields, *spec.number_fields}))
    categories = fold_keys(fit.design, block, sorted(own.column for own in spec.categories))
    return np.argsort(np.lexsort((categories, keys))) % FOLDS


def held_out_means(fit: Fit, frame: ModelFrame, block: Block, folds: Array) -> Array:
    """Each fold is taken out by one Newton step from the fit, which for least squares is exact.

    Knots, strengths of penalties and absorbed effects stay as all the rows chose them. With AR(1)
    errors the rows are not independent, and none is taken out.
    """
    solution, root = fit.solution, fit.solution.inverse_cholesky
    rows = fit.regression(frame.dataset).rows_of(block, solution.needs_extended_precision)
    part = ResidualBlock(block, rows, solution)
    working, basis = fit.objective.working_rows(part), solution.apply(rows, root)
    weights = np.ones(block.size) if working.weights is None else working.weights
    hessian = basis.T @ (basis * weights[:, None]) + 1e-10 * np.eye(solution.rank)
    if fit.smoothing:
        hessian += root.hi.T @ (root.hi * fit.smoothing.strengths[:, None])
    spec = fit.design.spec
    if fit.likelihood:
        linear = fit.likelihood.observed(part).eta.copy()
    else:
        linear = spec.response_values(block) - part.residuals
    for fold in [] if fit.ar1 else np.unique(folds):
        own = folds == fold
        weighted = basis[own].T * weights[own]
        step = np.linalg.solve(hessian - weighted @ basis[own], weighted @ working.targets[own, 0])
        linear[own] -= basis[own] @ step
    with np.errstate(all="ignore"):
        mean, inverse = fit.objective.inverse_link(linear), own_units(fit.design)[1]
        if fit.smearing is not None:
            return smeared(inverse, fit.smearing, mean)
        return inverse(mean)


def own_response(fit: Fit, block: Block) -> Array:
    return own_units(fit.design)[1](fit.design.spec.response_values(block))


def overshoot(fit: Fit, whole: Fit, block: Block) -> float:
    """How far the fit leaves the response's range, as a share of it, along any one predictor.

    The ranges are those of the `whole` table, and the other predictors are typical.
    """
    fields = fit.design.spec.number_fields
    if not fields:
        return 0.0
    columns: dict[Field, Any] = {
        key: typical(own, _GRID * len(fields)) for key, own in block.columns.items()
    }
    for place, field in enumerate(fields):
        known = whole if field in whole.design.spec.number_fields else fit
        grid = np.linspace(*known.design.range_of(field), _GRID)
        columns[field][place * _GRID : (place + 1) * _GRID] = grid
    predictor = Predictor(fit, scale="original", forecast=False, mean_effect=True)
    means = predictor(Block.of_columns(columns))["fit"]
    low, high = response_range(whole)
    beyond = np.maximum(means - high, low - means)
    return float(np.nan_to_num(beyond, nan=np.inf).max() / (high - low or 1.0))


def response_range(fit: Fit) -> tuple[float, float]:
    ends = fit.design.ranges.get(text_of(fit.design.spec.response), (0.0, 1.0))
    low, high = np.sort(own_units(fit.design)[1](np.array(ends))).tolist()
    return low, high


def typical(column: Array | Labels, size: int) -> Array | Labels:
    if isinstance(column, Labels):
        counts = column.counts()
        level = min(counts, key=lambda name: (-counts[name], name))
        return Labels(np.zeros(size, np.int32), [level])
    return np.full(size, np.sort(column)[len(column) // 2])
