"""Does each residual lean on the one before it? Durbin-Watson and Breusch-Godfrey."""

import numpy as np

from fitline.checks.finding import ALARM, CannotRun, Finding, verdict
from fitline.checks.subject import Subject
from fitline.core.arrays import Array
from fitline.errors import quoted
from fitline.passes.keys import LevelSums
from fitline.passes.regression import Regression, ResidualBlock
from fitline.stats.distributions import chi2_upper, normal_lower, quadratic_form_below_zero
from fitline.stats.lagged import Lagged, Pairs
from fitline.tables.display import p_text

_CORRELATION_THAT_MATTERS = 0.1
_EXACT_ROWS = 700
_MOMENT_COLUMNS = 200


def check(subject: Subject) -> Finding:
    subject.require_residuals(3)
    order = subject.regression.design.spec.roles.get("order")
    if subject.ordered is None:
        raise CannotRun(
            f"{quoted(order)} has repeated values, as in a panel, so the rows are not one series. "
            "Give panel, the column that tells the series apart."
        )
    if subject.ordered.panel or subject.ordered.absorbed:
        return _in_panel(subject, subject.ordered)
    statistics = _statistics(subject.ordered)
    correlation, p = statistics["lag1_correlation"], statistics["durbin_watson_p"]
    either_way = min(2 * min(p, 1 - p), 1.0)
    present = either_way < ALARM and abs(correlation) >= _CORRELATION_THAT_MATTERS
    where = f"In order of {order}" if order else "In file order"
    evidence = (
        f"correlation {correlation:.2f}; Durbin-Watson {statistics['durbin_watson']:.2f}, "
        f"{p_text(either_way)}"
    )
    if present:
        link, size = ("resembles", "small") if correlation > 0 else ("opposes", "large")
        advice = f" The standard errors are likely too {size}."
        if not order:
            advice += " If the rows are merely sorted, and not in time, look for a missing term."
        message = f"{where}, each residual {link} the one before ({evidence})."
        message += subject.handled.get("autocorrelation", advice)
    else:
        message = (
            f"{where}, neighbouring residuals show no link that is both clear and large "
            f"({evidence})."
        )
    status = verdict(present, "autocorrelation" in subject.handled)
    return Finding("autocorrelation", status, message, statistics)


def _in_panel(subject: Subject, series: Regression) -> Finding:
    """The mean product of neighbours in a unit, with a variance that allows for uneven scatter.

    Absorbing a unit's mean from T rows gives its residuals a correlation of -1 / (T - 1), which is
    taken off first (Wooldridge, 2010, section 10.5.4).
    """
    timeline, spec = series.panel, series.design.spec
    if timeline is None or timeline.units is None:
        raise CannotRun("With absorbed effects, this check needs panel and order.")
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
    handled = "autocorrelation" in subject.handled and spec.clusters != [
        spec.key_field(spec.roles["order"])
    ]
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
    return Finding("autocorrelation", verdict(present, handled), message, statistics)


def _statistics(regression: Regression) -> dict[str, float]:
    n, rss, rank = regression.count, regression.rss, regression.solution.rank
    narrow = rank <= _MOMENT_COLUMNS or n <= _EXACT_ROWS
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
    """Q' (the residuals one row earlier), without forming Q.

    The few pairs across blocks are left out.
    """

    def project(part: ResidualBlock) -> Array:
        earlier = np.append(0.0, part.weighted_residuals[:-1]) / np.sqrt(part.weights)
        return part.project(earlier[:, None])[:, 0]

    return regression.reduce(project)


def _moments_by_rows(regression: Regression) -> tuple[float, float]:
    """For very many columns: the mean of d from a run in each block, and its limiting variance."""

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
