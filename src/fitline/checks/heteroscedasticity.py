"""Is the scatter the same everywhere? Breusch-Pagan, in Koenker's studentised form."""

from dataclasses import replace

import numpy as np

from fitline.checks.finding import ALARM, CannotRun, Finding, verdict
from fitline.checks.subject import Subject
from fitline.core.arrays import Array
from fitline.core.solvers.least_squares import Goal
from fitline.core.solvers.solution import Solution
from fitline.core.summary.double_double import DoubleDouble
from fitline.passes.regression import Regression, ResidualBlock
from fitline.stats.distributions import chi2_upper
from fitline.tables.display import p_text

_RATIO_THAT_MATTERS = 1.2  # of the residuals' size, between the noisier rows and the others


def check(subject: Subject) -> Finding:
    subject.require_residuals(3)
    regression = subject.regression
    n, unit = regression.count, regression.rss / regression.count
    variation = subject.overview.powers[3] - n  # of the squared residuals, whose mean is 1
    trend, explained = _variance_model(regression, unit)
    if trend.rank < 2:
        raise CannotRun("The model has no predictor along which the scatter could change.")
    if variation < 1e-10 * n:
        raise CannotRun("All the residuals have the same size.")
    statistic, df = float(n * explained / variation), trend.rank - 1
    p = chi2_upper(statistic, df)
    ratio, slope_p, rising = _contrast(subject, trend, unit, variation)
    # The test along the fitted values has one degree of freedom, so more power where it applies.
    least_p = min(p, slope_p)
    present = 2 * least_p < ALARM and ratio >= _RATIO_THAT_MATTERS
    in_doubt = not present and (regression.df_resid < 8 or (ratio >= 2 and least_p < 0.1))
    evidence = f"Breusch-Pagan {p_text(p)}"
    if present and slope_p < p:
        evidence += f"; along the fitted values {p_text(slope_p)}"
    if present:
        along_fit = f"{'grows' if rising else 'shrinks'} with the fitted value"
        how = along_fit if 2 * slope_p < ALARM else "changes with the predictors"
        message = (
            f"The scatter {how}: residuals are {ratio:.1f} times as large in the noisier rows as "
            f"in the rest ({evidence})."
        )
        warning = " Standard errors and intervals cannot be trusted."
        message += subject.handled.get("heteroscedasticity", warning)
    else:
        lead = "Too few rows to tell" if in_doubt else "No clear change in scatter"
        if 2 * least_p < ALARM and not in_doubt:
            lead = "No change in scatter that matters"
        message = (
            f"{lead}: {ratio:.2f} times as large in the noisier rows as in the rest ({evidence})."
        )
    statistics = {
        "breusch_pagan": statistic,
        "breusch_pagan_df": df,
        "breusch_pagan_p": p,
        "spread_ratio": ratio,
    }
    status = "remark" if in_doubt else verdict(present, "heteroscedasticity" in subject.handled)
    return Finding("heteroscedasticity", status, message, statistics)


def _variance_model(regression: Regression, unit: float) -> tuple[Solution, float]:
    """Regress the squared residuals, less their mean, on a constant and the columns, unweighted."""

    def excess(part: ResidualBlock) -> Array:
        return part.weighted_residuals**2 / unit - 1

    solution, rows_of = regression.solution, regression.rows_of
    weighted = regression.dataset.on_sample(lambda block: rows_of(block, False).weights is not None)
    if regression.design.spec.intercept and not weighted:  # the fit's own factorisation serves
        effects = regression.reduce(lambda part: part.project(excess(part)[:, None]))
        root, exact = solution.inverse_cholesky, solution.needs_extended_precision
        coef = root @ effects if exact else DoubleDouble.of(root.hi @ effects)
        return replace(solution, coef=coef), float(np.square(effects[1:]).sum())
    summariser = regression.derived(lambda part: part.rows.with_targets(excess(part), None))
    goal = Goal(True, solution.columns, statistics=False, tolerance=1e-9)
    _, attempt = summariser.refine(summariser.first_summary(regression.count, intercept=True), goal)
    return attempt.solution, float(np.square(attempt.effects()[1:]).sum())


def _contrast(
    subject: Subject, trend: Solution, unit: float, variation: float
) -> tuple[float, float, bool]:
    """How much larger residuals are where more variance is predicted; the test along the fit."""
    n, (low, high) = subject.regression.count, subject.overview.fitted_range

    def sums(part: ResidualBlock) -> Array:
        squares = part.weighted_residuals**2 / unit
        noisy = trend.fitted(part.rows)[:, 0] > 0
        fitted = (part.fitted - (low + high) / 2) / (high - low or 1.0)
        along = fitted.sum(), fitted @ fitted, fitted @ (squares - 1)
        return np.array([noisy.sum(), squares @ noisy, *along])

    count, squares, total, fitted_squares, product = subject.regression.reduce(sums).tolist()
    ratio = (
        (squares / count / max((n - squares) / (n - count), 1e-6)) ** 0.5 if 0 < count < n else 1.0
    )
    spread = fitted_squares - total**2 / n
    slope_p = chi2_upper(n * product**2 / spread / variation, 1) if spread > 1e-12 else 1.0
    return ratio, slope_p, product > 0
