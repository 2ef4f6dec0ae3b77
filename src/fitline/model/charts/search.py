"""Charts of how a fit was found: the degree, the descent and the penalty."""

from collections.abc import Iterator

import numpy as np

from fitline.core.arrays import Array
from fitline.core.solvers.degree import CRITERIA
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
    if "losses" in fit.details:
        yield _loss_chart(fit.details["losses"])
    if "path" in fit.details:
        yield from _penalty_charts(fit)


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


def _penalty_charts(fit: Fit) -> Iterator[Chart]:
    details = fit.details
    alphas, path = details["alphas"], details["path"]
    chosen: list[Layer] = [Rule(details["alpha"], upright=True)] if details["alpha"] > 0 else []
    layers = [Rule(0.0), *chosen]
    for rank, j in enumerate(np.argsort(-np.abs(path).max(axis=1))[:60]):
        name = fit.design.name(1 + details["path_columns"][j])
        layers.append(
            Line(alphas, path[j], series=rank, label=name)
            if rank < 8
            else Line(alphas, path[j], dashed=True)
        )
    reading = "A stronger penalty, to the right, shrinks more. The upright line is this model."
    yield Chart(
        "path", "Coefficient path", "alpha", "standardised coefficient", layers, reading, log_x=True
    )
    if "cv_errors" in details:
        layers = [*chosen, Line(alphas, details["cv_errors"])]
        reading = "The upright line is the alpha of least error."
        yield Chart(
            "cv",
            "Cross-validation",
            "alpha",
            "mean squared error, held out",
            layers,
            reading,
            log_x=True,
        )
