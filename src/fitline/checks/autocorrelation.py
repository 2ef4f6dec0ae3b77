"""Do the residuals of some rows lean on each other: in time, by season, or within a group?"""

from typing import Any

import numpy as np

from fitline.checks.finding import ALARM, CannotRun, Cause, Finding, verdict
from fitline.checks.structure import FEW_LEVELS, Grouping, Structure, correlation_at, season_of
from fitline.checks.subject import Subject
from fitline.core.arrays import Array
from fitline.errors import quoted
from fitline.passes.keys import LevelSums
from fitline.passes.other_columns import HEAD_ROWS
from fitline.passes.regression import Regression, ResidualBlock
from fitline.stats.distributions import chi2_upper, normal_lower, quadratic_form_below_zero
from fitline.stats.lagged import Lagged, Pairs
from fitline.tables.display import p_text

_CORRELATION_THAT_MATTERS = 0.1
_EXACT_ROWS = 700
_MOMENT_COLUMNS, _MOMENT_ROWS = 200, 100_000  # beyond these, exact moments are not worth a pass


def check(subject: Subject) -> Finding:
    subject.require_residuals(3)
    series, order = subject.ordered, subject.regression.design.spec.roles.get("order")
    if series is not None and series.panel:
        return _in_panel(subject, series)
    is_one_series = series is not None and not series.absorbed and (order or not subject.likelihood)
    if subject.is_trial and not (order or subject.differenced):
        is_one_series = False  # the file's order would give a remark at most
    statistics = _statistics(series) if series is not None and is_one_series else {}
    if series is not None and statistics and (order or subject.differenced):
        residuals = np.concatenate(series.reduce(_first_residuals, _up_to_head))
        return _in_time(subject, order or "", residuals, statistics)
    structure = Structure(subject)
    in_time = None
    if time := structure.time():
        field, residuals = time
        correlation = correlation_at(residuals, 1)
        z = (correlation + 1 / len(residuals)) * len(residuals) ** 0.5
        in_time = _in_time(subject, field.name, residuals, statistics, float(normal_lower(-z)))
        if in_time.status != "ok":
            return in_time
    if groupings := structure.groupings():
        return _in_groups(subject, structure, groupings[0], statistics)
    if in_time is not None:
        return in_time
    if order and series is None:
        raise CannotRun(
            f"{quoted(order)} has repeated values, as in a panel, so the rows are not one series. "
            "Give panel, the column that tells the series apart."
        )
    return _in_file_order(subject, statistics)


def _first_residuals(part: ResidualBlock) -> list[Array]:
    return [part.weighted_residuals]


def _up_to_head(earlier: list[Array], later: list[Array]) -> list[Array]:
    return earlier if sum(map(len, earlier)) >= HEAD_ROWS else earlier + later


def _is_clear(correlation: float, lower_p: float) -> tuple[bool, float]:
    either_way = min(2 * min(lower_p, 1 - lower_p), 1.0)
    return either_way < ALARM and abs(correlation) >= _CORRELATION_THAT_MATTERS, either_way


def _in_time(
    subject: Subject,
    time: str,
    residuals: Array,
    statistics: dict[str, Any],
    p: float | None = None,
) -> Finding:
    """`p` is for a column that was found in the table, whose order may not be the file's."""
    where = f"In order of {time}" if time else "In file order"
    if p is None:
        correlation, p = statistics["lag1_correlation"], statistics["durbin_watson_p"]
    else:
        correlation = correlation_at(residuals, 1)
    present, p = _is_clear(correlation, p)
    statistics = statistics | {"time_correlation": correlation}
    if time and not subject.differenced and (season := season_of(residuals)):
        message = (
            f"{where}, the residuals come back every {season[0]} rows (correlation "
            f"{season[1]:.2f}), as with a season that the model lacks."
        )
        cause = Cause("season", time, season[0])
        status = verdict(True, "autocorrelation" in subject.handled)
        return Finding("autocorrelation", status, message, statistics, cause=cause)
    evidence = f"(correlation {correlation:.2f}, {p_text(p)})."
    message = (
        f"{where}, neighbouring residuals show no link that is both clear and large {evidence}"
    )
    handled = "autocorrelation" in subject.handled
    if present:
        link, size = ("resembles", "small") if correlation > 0 else ("opposes", "large")
        message = f"{where}, each residual {link} the one before {evidence}"
        advice = f" The standard errors are likely too {size}."
        message += subject.handled.get("autocorrelation", advice)
    cause = Cause("time", time)
    return Finding("autocorrelation", verdict(present, handled), message, statistics, cause=cause)


def _in_groups(
    subject: Subject, structure: Structure, found: Grouping, statistics: dict[str, Any]
) -> Finding:
    evidence = f"(correlation {found.correlation:.2f}, {p_text(found.p)})."
    statistics = statistics | {"group": found.column, "group_correlation": found.correlation}
    if found.levels < FEW_LEVELS and not found.time:
        message = (
            f"The residuals differ between the {found.levels} levels of {found.column}, which the "
            f"model leaves out {evidence} The estimates may owe much to that."
        )
        cause = Cause("category", found.column)
        return Finding("autocorrelation", "flagged", message, statistics, cause=cause)
    which = f" that are next in {found.time}" if found.time else ""
    message = f"Rows of the same {found.column}{which} have like residuals {evidence}"
    handled = structure.is_within_clusters(found)
    advice = " The standard errors are likely too small."
    message += subject.handled["autocorrelation"] if handled else advice
    cause = Cause("clusters", found.column)
    return Finding("autocorrelation", verdict(True, handled), message, statistics, cause=cause)


def _in_file_order(subject: Subject, statistics: dict[str, Any]) -> Finding:
    message = "No column of the table groups the residuals, or orders them in time."
    if statistics:
        correlation = statistics["lag1_correlation"]
        present, p = _is_clear(correlation, statistics["durbin_watson_p"])
        if present and "autocorrelation" in subject.handled:
            return _in_time(subject, "", np.zeros(2), statistics, None)
        if present:
            message = (
                f"Neighbouring rows have linked residuals (correlation {correlation:.2f}, "
                f"{p_text(p)}). The table is probably just sorted. If it is in order of time, give "
                "order."
            )
            return Finding("autocorrelation", "remark", message, statistics)
    return Finding("autocorrelation", "ok", message, statistics)


def _in_panel(subject: Subject, series: Regression) -> Finding:
    """The mean product of neighbours in a unit, with a variance that allows for uneven scatter.

    Absorbing a unit's mean from T rows gives its residuals a correlation of -1 / (T - 1), which is
    taken off first (Wooldridge, 2010, section 10.5.4).
    """
    timeline, spec = series.panel, series.design.spec
    assert timeline is not None and timeline.units is not None
    units, built_in = timeline.units, np.zeros(len(timeline.units))
    if units.column in spec.absorbed:
        rows = series.dataset.reduce(lambda b: LevelSums.of(len(units), units.codes(b), [None]))
        built_in = -1 / np.maximum(rows.whole()[0] - 1, 1)

    def of_pairs(earlier: Array, later: Array) -> Array:
        marks = np.stack((earlier, later), axis=1).reshape(-1, 3)
        found = timeline.lags(marks, 1)[::2] == 1
        a, b, expected = earlier[found, 2], later[found, 2], built_in[later[found, 0].astype(int)]
        squares = (a**2 + b**2) / 2
        excess = a * b - expected * squares
        return np.array([excess.sum(), excess @ excess, squares @ (1 - expected**2)])

    def of_part(part: ResidualBlock) -> Pairs[Array]:
        rows = np.column_stack((timeline.marks(part.block), part.weighted_residuals))
        return Pairs.of(rows, of_pairs)

    excess, variance, squares = series.reduce(of_part).total.tolist()
    if squares <= 1e-9 * series.rss:
        raise CannotRun("Too few rows of a unit follow each other.")
    correlation, p = excess / squares, float(2 * normal_lower(-abs(excess) / variance**0.5))
    present = p < ALARM and abs(correlation) >= _CORRELATION_THAT_MATTERS
    evidence = f"(correlation {correlation:.2f}, {p_text(p)})."
    where = f"Within {units.column.name}, in order of {spec.roles['order']},"
    # Clusters by year leave the rows of one firm as correlated as they were.
    by_time = [key.name for key in spec.clusters] == [spec.roles["order"]]
    handled = "autocorrelation" in subject.handled and not by_time
    message = f"{where} neighbouring residuals show no link that is both clear and large {evidence}"
    if present:
        link, size = ("resembles", "small") if correlation > 0 else ("opposes", "large")
        message = f"{where} each residual {link} the one before {evidence}"
        message += (
            subject.handled["autocorrelation"]
            if handled
            else f" The standard errors are likely too {size}."
        )
    statistics = {"lag1_correlation": correlation, "lag1_p": p}
    cause = Cause("clusters", units.column.name)
    return Finding("autocorrelation", verdict(present, handled), message, statistics, cause=cause)


def _statistics(regression: Regression) -> dict[str, float]:
    n, rss, rank = regression.count, regression.rss, regression.solution.rank
    narrow = n <= _EXACT_ROWS or (rank <= _MOMENT_COLUMNS and n <= _MOMENT_ROWS)
    if narrow:
        lagged = regression.lagged(
            lambda part: np.column_stack((part.basis(), part.weighted_residuals)),
            np.eye(3)[1:],
            rank + 1,
        )
        along = lagged.sums[0][:-1, -1]
    else:
        lagged = _lagged_residuals(regression, 1)
        along = _lag_along_columns(regression)
    product, first, last = lagged.sums[0][-1, -1], lagged.head[0, -1], lagged.tail[-1, -1]
    durbin_watson = float((2 * rss - first**2 - last**2 - 2 * product) / rss)
    # Breusch and Godfrey regress the residuals on the columns and the residual before.
    beyond = max(rss - last**2 - along @ along, 1e-15 * rss)
    godfrey = float(n * product**2 / beyond / rss)
    if n <= _EXACT_ROWS:
        p = _exact_p(regression, durbin_watson)
    else:
        mean, variance = _moments(lagged, n) if narrow else _moments_by_rows(regression)
        p = float(normal_lower((durbin_watson - mean) / variance**0.5))
    return {
        "lag1_correlation": float(product / rss),
        "durbin_watson": durbin_watson,
        "durbin_watson_p": p,
        "breusch_godfrey": godfrey,
        "breusch_godfrey_p": chi2_upper(godfrey, 1),
    }


def _exact_p(regression: Regression, statistic: float) -> float:
    """P(d <= statistic), from the eigenvalues of the differencing form on the residual space."""
    basis = np.concatenate(regression.collect(ResidualBlock.basis))
    differences = np.diff(np.linalg.qr(basis, mode="complete")[0][:, basis.shape[1] :], axis=0)
    return quadratic_form_below_zero(np.linalg.eigvalsh(differences.T @ differences) - statistic)


def _moments(lagged: Lagged, n: int) -> tuple[float, float]:
    """The exact mean and variance of d, from traces of Q'AQ and Q'AAQ. A is d's own form."""
    one, two = lagged.sums[:, :-1, :-1]
    head, tail, rank = lagged.head[:, :-1], lagged.tail[:, :-1], len(one)
    ends = np.outer(head[0], head[0]) + np.outer(tail[-1], tail[-1])
    form = 2 * np.eye(rank) - ends - one - one.T
    second_lag = head[0] @ head[1] + tail[0] @ tail[1] + two.trace()
    squared = 6 * rank - 4 * ends.trace() - 8 * one.trace() + 2 * second_lag
    first = 2 * (n - 1) - form.trace()
    second = 2 * (3 * n - 4) - 2 * squared + (form * form).sum()
    mean = first / (n - rank)
    return mean, 2 * (second - first * mean) / ((n - rank) * (n - rank + 2))


def _lag_along_columns(regression: Regression) -> Array:
    """Q' (the residuals one row earlier), without forming Q."""

    def project(part: ResidualBlock) -> tuple[Array, Array, float]:
        """With the first row of Q and the last residual, which meet those of the neighbours."""
        earlier = np.append(0.0, part.weighted_residuals[:-1]) / np.sqrt(part.weights)
        return (
            part.project(earlier[:, None])[:, 0],
            part[:1].basis()[0],
            part.weighted_residuals[-1],
        )

    return regression.reduce(project, lambda a, b: (a[0] + b[0] + a[2] * b[1], a[1], b[2]))[0]


def _moments_by_rows(regression: Regression) -> tuple[float, float]:
    """For a large fit: the mean of d from a run in each block, and its limiting variance."""

    def differences(part: ResidualBlock) -> Array:
        run = part[:1000].basis()
        return np.array([np.square(np.diff(run, axis=0)).sum(), np.square(run[1:]).sum()])

    changes, leverage = regression.reduce(differences)
    n, rank, df = regression.count, regression.solution.rank, regression.df_resid
    return (2 * (n - 1) - rank * changes / leverage) / df, 4 / df


def _lagged_residuals(regression: Regression, lags: int) -> Lagged:
    each_lag = np.eye(lags + 1)[1:]
    return regression.lagged(lambda part: part.weighted_residuals[:, None], each_lag, 1)


def correlations(regression: Regression, lags: int) -> Array:
    """The autocorrelations of the residuals at lags 1 to `lags`."""
    return _lagged_residuals(regression, lags).sums[:, 0, 0] / regression.rss
