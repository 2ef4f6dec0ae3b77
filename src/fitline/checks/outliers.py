"""Are some rows much too far from the fit? Studentised residuals, with Bonferroni's correction."""

import numpy as np

from fitline.checks.finding import ALARM, CannotRun, Finding, percent, verdict
from fitline.checks.influence import EXTREMES
from fitline.checks.subject import Subject
from fitline.core.arrays import Array
from fitline.core.solvers.descent.losses import NORMAL_MEDIAN
from fitline.errors import counted
from fitline.stats.distributions import t_critical, t_two_sided
from fitline.tables.display import p_text

_SHARE_THAT_MATTERS = 0.005  # of the residual sum of squares
_MEDIAN_EFFICIENCY = 0.35  # a scale from the median is as sure as one from this share of the rows


def check(subject: Subject) -> Finding:
    subject.require_residuals(2)
    if "outliers" in subject.handled:
        return Finding("outliers", "handled", subject.handled["outliers"].strip())
    n, df = subject.regression.count, subject.regression.df_resid - 1
    extremes = subject.overview.extremes
    sizes = np.fmax(np.abs(extremes["rstudent"]), -1.0)
    order = np.argsort(-sizes, kind="stable")
    if sizes[order[0]] < 0:
        raise CannotRun("Every row decides its own fit.")
    largest, p = sizes[order[0]], float(t_two_sided(sizes[order[0]], df))
    hidden = _masked(subject, np.fmax(np.abs(extremes["rstandard"][order]), 0.0))
    far = order[: max(int((sizes > t_critical(ALARM / n, df)).sum()), hidden)]
    share = float((extremes["scaled"][far] ** 2).sum() / n)
    rows = extremes["row"][far].tolist()
    worst = subject.places([extremes["row"][order[0]]])
    distance = f"{largest:.1f} standard deviations"
    if largest >= 1e6:
        distance = "off a fit that is otherwise perfect"
    evidence = f"{distance}, Bonferroni {p_text(min(n * p, 1.0))}"
    present = share >= _SHARE_THAT_MATTERS
    status = verdict(present)
    if present:
        many = ("At least " if len(rows) >= EXTREMES else "") + counted(len(rows), "row")
        if len(rows) > 1:
            evidence = f"the worst is {evidence}"
        message = (
            f"{many} far from the fit, with {percent(share)} of the residual sum of squares: "
            f"{subject.places(rows)} ({evidence})."
        )
    elif rows:
        status = "remark"
        message = (
            f"Too few rows are far from the fit to move it. The furthest is {worst} ({evidence})."
        )
    elif largest > 4 and df < 30:
        status = "remark"
        message = f"Too few rows to tell whether {worst} is an outlier ({evidence})."
    else:
        message = f"No row is too far from the fit. The furthest is {worst} ({evidence})."
    statistics = {
        "row": int(extremes["row"][order[0]]),
        "rstudent": float(extremes["rstudent"][order[0]]),
        "p": p,
        "p_bonferroni": min(n * p, 1.0),
        "share": share,
    }
    return Finding("outliers", status, message, statistics, rows=rows if present else ())


def _masked(subject: Subject, descending: Array) -> int:
    """How many rows stand apart from the rest, as judged by the median residual.

    Several outliers inflate sigma and so hide each other. They cannot inflate the median.
    """
    n, df = subject.regression.count, subject.regression.df_resid - 1
    median = float(np.nanmedian(np.abs(subject.overview.sample["rstandard"])))
    scale = max(median / NORMAL_MEDIAN, 0.1)
    beyond = descending[:-1] > scale * t_critical(ALARM / 2 / n, _MEDIAN_EFFICIENCY * df)
    beyond = beyond[: EXTREMES - 1]  # further down, the overview has not kept every row
    if len(beyond) == EXTREMES - 1 and beyond.all():
        return EXTREMES
    is_gap = descending[:-1] > 1.3 * descending[1:]
    apart = np.flatnonzero(beyond & is_gap[: len(beyond)])
    return int(apart.max(initial=-1)) + 1
