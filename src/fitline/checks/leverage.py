"""Do a few rows decide the fit? Hat values, Cook's distance and DFFITS."""

import numpy as np

from fitline.checks.finding import CannotRun, DoesNotApply, Finding, percent, verdict
from fitline.checks.subject import Subject
from fitline.errors import counted


def check(subject: Subject) -> Finding:
    regression = subject.regression
    if regression.df_resid < 1:
        raise CannotRun("There are as many coefficients as rows, so every row decides its own fit.")
    if regression.absorbed:
        raise DoesNotApply("Each absorbed level rests on its own few rows, by design.")
    extremes, average = subject.overview.extremes, 1 - regression.df_resid / regression.count
    hat = extremes["hat"]
    cook, dffits = (
        np.zeros(len(hat)) if subject.perfect else np.fmax(np.abs(extremes[name]), 0.0)
        for name in ("cooks_d", "dffits")
    )
    remote = (hat == 1) | (hat > max(0.5, 3 * average))
    if not subject.likelihood:  # in a good yes/no model only the few doubtful rows have any weight
        remote |= hat > max(0.2, 10 * average)
    pulling = (cook > 1) & (hat > 2 * average)
    order = np.lexsort((-hat, ~(remote | pulling)))
    worst, rows = order[0], extremes["row"][order[(remote | pulling)[order]]].tolist()
    if hat[worst] == 1:
        evidence = (
            "has leverage 1: the fit passes through it whatever its value, as it does through "
            "the only row of a level"
        )
    else:
        evidence = (
            f"decides {percent(hat[worst])} of its own fitted value, against {percent(average)} "
            "on average"
        )
        if not subject.perfect:
            evidence += f" (Cook's distance {cook[worst]:.2g})"
    if rows:
        subject_of = "The first" if len(rows) > 1 else "It"
        message = (
            f"The fit leans on {counted(len(rows), 'row')} with unusual predictors: "
            f"{subject.places(rows)}. {subject_of} {evidence}."
        )
    else:
        place = subject.places([extremes["row"][worst]])
        message = f"No row dominates. The most remote, {place}, {evidence}."
    statistics = {
        "max_hat": float(hat.max()),
        "mean_hat": average,
        "max_cooks_d": float(cook.max()),
        "max_dffits": float(dffits.max()),
    }
    return Finding("leverage", verdict(bool(rows)), message, statistics, rows=rows)
