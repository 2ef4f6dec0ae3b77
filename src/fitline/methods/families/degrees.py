"""The degrees of polynomials in a family: each that is tried is a fit of its own."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from fitline.core.arrays import Array
from fitline.core.families import Binomial, Poisson
from fitline.core.solvers.degree import DegreeSearch
from fitline.formula.design import Design
from fitline.methods.state import Fit
from fitline.passes.dataset import Dataset
from fitline.passes.regression import ResidualBlock

_PATIENCE = 3  # degrees that bring no gain, after which the search ends
_MOST_ROUNDS = 3
_OVERDISPERSED = 1.5


def best_degrees(first: Fit, dataset: Dataset, fit_of: Callable[[Design], Fit]) -> Fit:
    """`first` is the least-squares start, whose searches say which degrees the data pin down.

    A degree that separates rows has no likelihood to compare, and ends the search.
    """

    @cache
    def trial(degrees: tuple[int, ...]) -> Fit:
        return fit_of(first.design.with_degrees(degrees))

    @cache
    def left_out(degrees: tuple[int, ...]) -> float:
        return _left_out_loss(trial(degrees), dataset)

    current, searches = [1] * len(first.searches), dict(first.searches)
    for _ in range(_MOST_ROUNDS):
        before = list(current)
        for which, (text, eligible) in enumerate(first.searches.items()):
            fits, errors, cut_short = list[Fit](), list[float](), eligible.cut_short
            for degree in eligible.degrees.tolist():
                tried = (*current[:which], degree, *current[which + 1 :])
                if fits and _separated_rows(trial(tried)) > _separated_rows(fits[0]):
                    cut_short = True
                    break
                fits.append(trial(tried))
                if first.options.criterion == "cv":
                    errors.append(left_out(tried))
                scores = errors or _information(fits)
                if len(scores) - np.argmin(scores) > _PATIENCE:
                    cut_short = False
                    break

            degrees = eligible.degrees[: len(fits)]
            deviances = np.array([fit.stats.deviance for fit in fits])
            current[which] = int(degrees[np.argmin(scores)])
            searches[text] = DegreeSearch(
                degrees, deviances, np.array(scores), current[which], cut_short
            )
        if current[1:] == before[1:]:
            break
    return replace(trial(tuple(current)), searches=searches)


def _separated_rows(fit: Fit) -> int:
    assert fit.likelihood is not None
    return fit.likelihood.separation.rows


def _information(fits: list[Fit]) -> list[float]:
    """BIC or AIC; or where the rows are overdispersed, with the deviance over the dispersion.

    Otherwise the excess scatter would pass for bends.
    """
    likelihood, bic = fits[0].likelihood, fits[0].options.criterion == "bic"
    assert likelihood is not None
    dispersion = min(likelihood.scatter(fit) for fit in fits)
    is_given = isinstance(likelihood.family, Binomial | Poisson)
    if np.isfinite(fits[0].stats.aic) and not (is_given and dispersion > _OVERDISPERSED):
        return [fit.stats.bic if bic else fit.stats.aic for fit in fits]
    price = np.log(fits[0].stats.n) if bic else 2.0
    return [fit.stats.deviance / (dispersion or 1.0) + price * fit.stats.rank for fit in fits]


def _left_out_loss(fit: Fit, dataset: Dataset) -> float:
    """One Newton step from the fit takes a row out of it (Pregibon, 1981)."""
    objective = fit.objective

    def losses(part: ResidualBlock) -> Array:
        pull = part.residuals * part.hat / np.where(part.hat < 1, 1 - part.hat, np.inf)
        return objective.losses(part, (part.linear - pull)[:, None])

    total = objective.scores(fit.regression(dataset)).reduce(losses)[0]
    return float(np.nan_to_num(total, nan=np.inf)) / fit.summary.weight
