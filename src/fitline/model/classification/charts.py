"""Gather what the plots of a classifier show."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fitline.core.arrays import Array, scatter, spread_sample
from fitline.core.classify.scores import catches
from fitline.core.summary.rows import Rows
from fitline.model.charts.search import epoch_chart, line_with_choice
from fitline.model.classification.examples import Encoding
from fitline.model.classification.learners import LinearRule
from fitline.model.classification.trained import Trained
from fitline.model.classification.validation import HeldOut
from fitline.render.chart import Chart, Counts, Layer, Line, Points, Regions, Rule
from fitline.tables.block import Block

_GRID = 140
_MOST_CURVES = 10


def rule_charts(trained: Trained, confusion: Array) -> Iterator[Chart]:
    rule, classes = trained.rule, trained.encoding.classes
    if len(classes) <= 40:
        title, reading = "Confusion, held out", "Healthy: a dark diagonal."
        layers: list[Layer] = [Counts(confusion, classes)]
        yield Chart("confusion", title, "predicted", "true", layers, reading, x_ticks=classes)
    if isinstance(rule, LinearRule):
        if rule.mistakes is not None:
            reading = "It reaches zero only if a line separates the classes."
            yield epoch_chart("mistakes", rule.mistakes, reading)
    elif len(rule.scores):
        layers = line_with_choice(rule.scores[:, 0], rule.scores[:, 1], rule.k)
        y_label, reading = "leave-one-out accuracy", "The marked k was chosen."
        yield Chart("k", "Accuracy by k", "neighbours", y_label, layers, reading, whole_x=True)
    if trained.assessment and trained.assessment.search is not None:
        settings, losses = trained.assessment.search[::-1].T
        key, chosen = ("penalty", rule.penalty) if isinstance(rule, LinearRule) else ("k", rule.k)
        layers = line_with_choice(
            np.arange(len(losses)), losses, int(np.argmax(settings == chosen))
        )
        title, reading = f"Log loss by {key}", f"Lower is better. The marked {key} was chosen."
        ticks = [f"{setting:g}" for setting in settings]
        yield Chart(key, title, key, "log loss, held out", layers, reading, x_ticks=ticks)


def share_charts(held_out: HeldOut, classes: Sequence[str]) -> Iterator[Chart]:
    """Each class against the rest: the rarer of two, or else the largest few."""
    sizes = np.bincount(held_out.codes, minlength=len(classes))
    largest = np.argsort(-sizes, kind="stable")
    shown = largest[1:] if len(classes) == 2 else np.sort(largest[:_MOST_CURVES])
    ends = np.array([0.0, 1.0])
    roc: list[Layer] = [Line(ends, ends, dashed=True)]
    precision: list[Layer] = []
    calibration: list[Layer] = []
    top = 0.0
    for code in shown[(sizes[shown] > 0) & (sizes[shown] < sizes.sum())]:
        is_event, shares = held_out.codes == code, held_out.shares[code]
        line = partial(Line, series=int(code), label=classes[code])
        true, false = catches(is_event, shares)
        roc.append(line(np.append(0, false / false[-1]), np.append(0, true / true[-1])))
        precision += [Rule(is_event.mean()), line(true / true[-1], true / (true + false))]
        said, seen = _reliability(is_event, shares)
        calibration.append(line(said, seen, marked=True))
        top = max(top, said.max(), seen.max())
    if not precision:
        return
    reading = "Healthy: far above the diagonal, which is guessing."
    yield Chart("roc", "ROC, held out", "false positive rate", "recall", roc, reading)
    title = "Precision and recall, held out"
    reading = "Healthy: far above the level line, which is how common the class is."
    yield Chart("precision-recall", title, "recall", "precision", precision, reading, y_span=(0, 1))
    layers = [Line(top * ends, top * ends, dashed=True), *calibration]
    title, reading = "Calibration, held out", "Healthy: close to the diagonal."
    yield Chart("calibration", title, "share given", "share observed", layers, reading)


def _reliability(is_event: Array, shares: Array) -> tuple[Array, Array]:
    """The mean share and the rate of events, in bins whose counts of events vary alike."""
    values, places, counts = np.unique(shares, return_inverse=True, return_counts=True)
    variances = counts * values * (1 - values)
    positions = (np.cumsum(variances) - variances / 2) / variances.sum()
    count = np.clip(variances.sum() // 8, 3, 10)
    bins = np.unique((count * positions).astype(int), return_inverse=True)[1][places]
    rows = np.bincount(bins)
    return np.bincount(bins, shares) / rows, np.bincount(bins, is_event) / rows


def region_chart(trained: Trained, block: Block) -> Chart:
    encoding = trained.encoding
    block = encoding.filled(block.take(spread_sample(block.size, 3000)))
    spec, codes = encoding.design.spec, encoding.codes(block)
    flat = len(spec.predictor_fields) <= 2 and not spec.categories
    plane, labels, rows_at, reading = (_own_plane if flat else _best_plane)(encoding, block)
    xs, ys, grid = _grid(plane)
    regions = trained.decide(Rows([rows_at(grid)], np.empty((len(grid), 0))))[0]
    layers: list[Layer] = [Regions(xs, ys, regions.reshape(_GRID, _GRID))]
    for code, name in enumerate(encoding.classes):
        x, y = plane[codes == code].T
        label = name if len(encoding.classes) <= 10 else ""
        layers.append(Points(x, y, solid=True, series=code, label=label))
    return Chart("regions", "Decision regions", labels[0], labels[1], layers, reading)


class _Plane(NamedTuple):
    """Where the rows lie in a plane, and the model's columns at any of its points."""

    points: Array
    labels: Sequence[str]
    rows_at: Callable[[Array], Array]
    reading: str


def _own_plane(encoding: Encoding, block: Block) -> _Plane:
    fields = encoding.design.spec.predictor_fields

    def rows_at(grid: Array) -> Array:
        columns = dict(zip(fields, grid.T, strict=False))
        with np.errstate(all="ignore"):
            rows = encoding.rows(Block.of_columns(columns))
        return np.nan_to_num(rows.matrix(), posinf=0, neginf=0)

    coordinates = [*(block[field] for field in fields), scatter(np.arange(block.size))]
    labels = [*(field.name for field in fields), "(spread out at random)"]
    reading = "Each point should lie on its own colour."
    return _Plane(np.column_stack(coordinates[:2]), labels, rows_at, reading)


def _best_plane(encoding: Encoding, block: Block) -> _Plane:
    x = encoding.rows(block).matrix()
    centre, scale = x.mean(axis=0), np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1.0)
    axes = _separating_axes((x - centre) / scale, encoding.codes(block))
    return _Plane(
        (x - centre) / scale @ axes.T,
        ["first direction", "second direction"],
        lambda grid: centre + grid @ axes * scale,
        "The rows are projected on the plane that best shows the classes, and the regions are a "
        "slice through it, so a point on another colour may still be right.",
    )


def _grid(plane: Array) -> tuple[Array, Array, Array]:
    margins = np.where(np.ptp(plane, axis=0) > 0, 0.05 * np.ptp(plane, axis=0), 1.0)
    xs, ys = np.linspace(plane.min(axis=0) - margins, plane.max(axis=0) + margins, _GRID).T
    return xs, ys, np.column_stack([values.ravel() for values in np.meshgrid(xs, ys)])


def _separating_axes(x: Array, codes: Array) -> Array:
    """Two orthonormal directions: where the class means differ, then those of most spread."""
    means = np.array([x[codes == code].mean(axis=0) for code in np.unique(codes)])
    axes = np.linalg.svd(np.vstack((means, 1e-3 * x / len(x) ** 0.5)), full_matrices=False)[2][:2]
    return np.pad(axes, ((0, 2 - len(axes)), (0, 0)))
