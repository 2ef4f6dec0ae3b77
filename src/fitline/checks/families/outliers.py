"""Are some responses much too unlikely under the family? With Bonferroni's correction."""

import numpy as np

from fitline.checks.finding import ALARM, CannotRun, DoesNotApply, Finding, verdict
from fitline.checks.subject import Subject
from fitline.errors import counted
from fitline.stats.distributions import normal_lower
from fitline.tables.display import p_text


def check(subject: Subject) -> Finding:
    likelihood, n = subject.likelihood, subject.regression.count
    assert likelihood is not None
    if likelihood.response.quasi:
        raise DoesNotApply("Only the mean of this response is modelled, and not its tails.")
    subject.require_residuals(2)
    extremes = subject.overview.extremes
    # Where all the rows are overdispersed, no single one is to blame.
    excess = subject.dispersion if likelihood.family.discrete else 1.0
    sizes = np.fmax(np.abs(extremes["least_quantile"]), -1.0) / excess**0.5
    order = np.lexsort((-np.abs(extremes["residual"]), -sizes))
    if sizes[order[0]] < 0:
        raise CannotRun("Every row decides its own fit.")

    chances = np.minimum(2 * n * normal_lower(-sizes[order]), 1.0)
    rows, worst = extremes["row"][order[chances < ALARM]].tolist(), order[0]
    mean = extremes["fitted"][worst]
    found, chance = mean + extremes["residual"][worst], p_text(chances[0])
    evidence = f"{found:.4g} where {mean:.4g} is expected, Bonferroni {chance}"

    if rows:
        first = "the first is " if len(rows) > 1 else ""
        places = subject.places(rows)
        message = f"{counted(len(rows), 'row')} far from the fit: {places} ({first}{evidence})."
    else:
        place = subject.places([extremes["row"][worst]])
        message = f"No row is too far from the fit. The furthest is {place} ({evidence})."
    statistics = {"row": int(extremes["row"][worst]), "p_bonferroni": float(chances[0])}
    return Finding("outliers", verdict(bool(rows)), message, statistics, rows=rows)
