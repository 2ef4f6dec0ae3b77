"""Charts of how a fit was found: the degree, the descent and the penalty."""

from collections.abc import Iterator

import numpy as np

from fitline.core.arrays import Array
from fitline.core.solvers.degree import CRITERIA
from fitline.methods.penalised import PenaltyPath
from fitline.methods.state import Fit
from fitline.render.chart import Chart, Layer, Line, Points, Rule


def line_with_choice(x: Array, y: Array, chosen: int) -> list[Layer]:
    return [Line(x, y, marked=True), Points(x[x == chosen], y[x == chosen], accent=True)]


def epoch_chart(key: str, values: Array, reading: str, *, log_x: bool = False) -> Chart:
    line = Line(np.arange(1, len(values) + 1), values, marked=len(values) < 40)
    title = f"{key.capitalize()} by epoch"
    return Chart(key, title, "epoch", key, [line], reading, whole_x=True, log_x=log_x)


def search_charts(fit: Fit) -> Iterator[Chart]:
    name = CRITERIA[fit.options.criterion]
    for text, search in fit.searches.items():
        layers = line_with_choice(search.degrees, search.scores, search.chosen)
        title, reading = f"{name} by degree", "Lower is better. The marked degree was chosen."
        yield Chart("degree", title, f"degree of {text}", name, layers, reading, whole_x=True)
    if fit.descent:
        losses, reading = fit.descent.losses, "Healthy: it falls, and then lies level."
        yield epoch_chart("loss", losses, reading, log_x=len(losses) > 200)
    if fit.penalty and len(fit.penalty.alphas) > 1:
        yield from _penalty_charts(fit, fit.penalty)


def _penalty_charts(fit: Fit, penalty: PenaltyPath) -> Iterator[Chart]:
    alphas, path = penalty.alphas, penalty.path
    chosen: list[Layer] = [Rule(penalty.alpha, upright=True)] if penalty.alpha > 0 else []
    layers = [Rule(0.0), *chosen]
    for rank, j in enumerate(np.argsort(-np.abs(path).max(axis=1))[:60]):
        if rank < 8:
            name = fit.design.name(1 + penalty.columns[j])
            layers.append(Line(alphas, path[j], series=rank, label=name))
        else:
            layers.append(Line(alphas, path[j], dashed=True))
    y_label = "standardised coefficient"
    reading = "A stronger penalty, to the right, shrinks more. The upright line is this model."
    yield Chart("path", "Coefficient path", "alpha", y_label, layers, reading, log_x=True)
    if penalty.cv_errors is not None:
        layers = [*chosen, Line(alphas, penalty.cv_errors)]
        y_label = f"mean {fit.objective.loss_name}, held out"
        reading = "The upright line is the alpha of least error."
        yield Chart("cv", "Cross-validation", "alpha", y_label, layers, reading, log_x=True)
