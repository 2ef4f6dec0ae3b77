"""Charts of how a fit was found: the degree, the descent and the penalty."""

from collections.abc import Iterator

import numpy as np

from fitline.core.arrays import Array
from fitline.core.solvers.degree import CRITERIA
from fitline.methods.penalised import PenaltyPath
from fitline.methods.state import Fit
from fitline.render.chart import Chart, Layer, Line, Points, Rule


def search_charts(fit: Fit) -> Iterator[Chart]:
    name = CRITERIA[fit.options.criterion]
    for text, search in fit.searches.items():
        best = search.degrees == search.chosen
        layers: list[Layer] = [
            Line(search.degrees, search.scores, marked=True),
            Points(search.degrees[best], search.scores[best], accent=True),
        ]
        yield Chart(
            "degree",
            f"{name} by degree",
            f"degree of {text}",
            name,
            layers,
            "Lower is better. The marked degree was chosen.",
            whole_x=True,
        )


def solver_charts(fit: Fit) -> Iterator[Chart]:
    if fit.descent:
        yield _loss_chart(fit.descent.losses)
    if fit.penalty and len(fit.penalty.alphas) > 1:
        yield from _penalty_charts(fit, fit.penalty)


def _loss_chart(losses: Array) -> Chart:
    line = Line(np.arange(1, len(losses) + 1), losses, marked=len(losses) < 40)
    reading = "Healthy: it falls, and then lies level."
    return Chart(
        "loss",
        "Loss by epoch",
        "epoch",
        "loss",
        [line],
        reading,
        log_x=len(losses) > 200,
        whole_x=True,
    )


def _penalty_charts(fit: Fit, penalty: PenaltyPath) -> Iterator[Chart]:
    alphas, path = penalty.alphas, penalty.path
    chosen: list[Layer] = [Rule(penalty.alpha, upright=True)] if penalty.alpha > 0 else []

    layers = [Rule(0.0), *chosen]
    for rank, j in enumerate(np.argsort(-np.abs(path).max(axis=1))[:60]):
        name = fit.design.name(1 + penalty.columns[j])
        layers.append(
            Line(alphas, path[j], series=rank, label=name)
            if rank < 8
            else Line(alphas, path[j], dashed=True)
        )
    reading = "A stronger penalty, to the right, shrinks more. The upright line is this model."
    yield Chart(
        "path", "Coefficient path", "alpha", "standardised coefficient", layers, reading, log_x=True
    )
    if penalty.cv_errors is not None:
        layers = [*chosen, Line(alphas, penalty.cv_errors)]
        reading = "The upright line is the alpha of least error."
        yield Chart(
            "cv",
            "Cross-validation",
            "alpha",
            f"mean {fit.objective.loss_name}, held out",
            layers,
            reading,
            log_x=True,
        )
