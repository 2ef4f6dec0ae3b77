"""Do the residuals of some rows lean on each other: in time, by season, or within a group?"""

from typing import Any, NamedTuple

import numpy as np

from fitline.checks.finding import ALARM, CannotRun, Cause, Finding, verdict
from fitline.checks.serial_correlation import serial_statistics
from fitline.checks.structure import (
    FEW_LEVELS,
    Grouping,
    Structure,
    correlation_at,
    first_residuals,
    season_of,
)
from fitline.checks.subject import Subject
from fitline.core.arrays import Array
from fitline.errors import quoted
from fitline.methods.covariances import is_nested
from fitline.passes.keys import LevelSums, Numbering
from fitline.passes.regression import Regression, ResidualBlock
from fitline.stats.distributions import normal_lower
from fitline.stats.lagged import Pairs
from fitline.tables.display import p_text

_CORRELATION_THAT_MATTERS = 0.1


class _Link(NamedTuple):
    """A correlation of residuals, with its two-sided p-value."""

    correlation: float
    p: float

    @staticmethod
    def of_one_tail(correlation: float, p: float) -> "_Link":
        return _Link(correlation, 2 * min(p, 1 - p))

    @property
    def matters(self) -> bool:
        return self.p < ALARM and abs(self.correlation) >= _CORRELATION_THAT_MATTERS

    @property
    def evidence(self) -> str:
        return f"(correlation {self.correlation:.2f}, {p_text(self.p)})."

    def of_neighbours(self, where: str, how_handled: str | None) -> str:
        if not self.matters:
            return (
                f"{where}, neighbouring residuals show no link that is both clear and large "
                f"{self.evidence}"
            )
        verb, size = ("resembles", "small") if self.correlation > 0 else ("opposes", "large")
        advice = how_handled or f" The standard errors are likely too {size}."
        return f"{where}, each residual {verb} the one before {self.evidence}{advice}"


def check(subject: Subject) -> Finding:
    subject.require_residuals(3)
    series, order = subject.ordered, subject.regression.design.spec.roles.get("order")
    if series is not None and series.panel:
        return _in_panel(subject, series)
    is_timed = bool(order) or subject.differenced
    # The file's order gives a remark at most, which is not worth a pass in a trial or a family.
    is_wanted = is_timed or not (subject.is_trial or subject.likelihood)
    statistics: dict[str, Any] = {}
    if series is not None and not series.absorbed and is_wanted:
        statistics = serial_statistics(series)
        if order and not subject.differenced:
            return _in_time(
                subject, order, first_residuals(series)[1], _lag_1(statistics), statistics
            )
        if subject.differenced:
            return _in_sequence(subject, order or "", _lag_1(statistics), statistics)

    structure = Structure(subject)
    in_time = None
    if time := structure.time():
        field, residuals = time
        correlation = correlation_at(residuals, 1)
        z = (correlation + 1 / len(residuals)) * len(residuals) ** 0.5
        link = _Link.of_one_tail(correlation, float(normal_lower(-z)))
        in_time = _in_time(subject, field.name, residuals, link, statistics)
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


def _lag_1(statistics: dict[str, Any]) -> _Link:
    return _Link.of_one_tail(statistics["lag1_correlation"], statistics["durbin_watson_p"])


def _in_time(
    subject: Subject, time: str, residuals: Array, link: _Link, statistics: dict[str, Any]
) -> Finding:
    """A season comes first, since it links neighbours too. `residuals` are in order of time."""
    season = season_of(residuals)
    if season is None:
        return _in_sequence(subject, time, link, statistics)
    steps, correlation = season
    message = (
        f"In order of {time}, the residuals come back every {steps} rows (correlation "
        f"{correlation:.2f}), as with a season that the model lacks."
    )
    status = verdict(True, "autocorrelation" in subject.handled)
    statistics = statistics | {"time_correlation": link.correlation}
    return Finding(
        "autocorrelation", status, message, statistics, cause=Cause("season", time, steps)
    )


def _in_sequence(subject: Subject, time: str, link: _Link, statistics: dict[str, Any]) -> Finding:
    how_handled = subject.handled.get("autocorrelation")
    message = link.of_neighbours(f"In order of {time}" if time else "In file order", how_handled)
    status = verdict(link.matters, how_handled is not None)
    statistics = statistics | {"time_correlation": link.correlation}
    return Finding("autocorrelation", status, message, statistics, cause=Cause("time", time))


def _in_groups(
    subject: Subject, structure: Structure, found: Grouping, statistics: dict[str, Any]
) -> Finding:
    evidence = _Link(found.correlation, found.p).evidence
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
    if not statistics or not (link := _lag_1(statistics)).matters:
        message = "No column of the table groups the residuals, or orders them in time."
        return Finding("autocorrelation", "ok", message, statistics)
    if "autocorrelation" in subject.handled:
        return _in_sequence(subject, "", link, statistics)
    message = (
        f"Neighbouring rows have linked residuals {link.evidence} The table is probably just "
        "sorted. If it is in order of time, give order."
    )
    return Finding("autocorrelation", "remark", message, statistics)


def _is_within_clusters(subject: Subject, units: Numbering) -> bool:
    frame = subject.frame
    assert frame is not None
    return any(is_nested(frame.dataset, units, frame.numbering(key)) for key in frame.spec.clusters)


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

    unit = (series.rss / series.count) ** 0.5  # so that fourth powers stay in range

    def of_part(part: ResidualBlock) -> Pairs[Array]:
        rows = np.column_stack((timeline.marks(part.block), part.weighted_residuals / unit))
        return Pairs.of(rows, of_pairs)

    excess, variance, squares = series.reduce(of_part).total.tolist()
    if squares <= 1e-9 * series.count:
        raise CannotRun("Too few rows of a unit follow each other.")
    link = _Link(excess / squares, float(2 * normal_lower(-abs(excess) / variance**0.5)))
    how_handled = subject.handled.get("autocorrelation")
    # Clusters that cut across firms, as years do, leave a firm's rows as correlated as they were.
    if link.matters and spec.clusters and not _is_within_clusters(subject, units):
        how_handled = None
    where = f"Within {units.column.name}, in order of {spec.roles['order']}"
    message = link.of_neighbours(where, how_handled)
    status = verdict(link.matters, how_handled is not None)
    statistics = {"lag1_correlation": link.correlation, "lag1_p": link.p}
    cause = Cause("clusters", units.column.name)
    return Finding("autocorrelation", status, message, statistics, cause=cause)
