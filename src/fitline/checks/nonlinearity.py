"""Does the model have the right shape? RESET, a bend in each predictor, and lack of fit."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fitline.checks.finding import ALARM, CannotRun, Finding, percent, verdict
from fitline.checks.subject import Subject
from fitline.core.arrays import Array, long_dot
from fitline.formula.bases.polynomial import polynomials_in
from fitline.formula.design import Design
from fitline.formula.expressions import Expression
from fitline.formula.specification import Specification
from fitline.passes.regression import Regression, ResidualBlock
from fitline.stats.distributions import chi2_upper, f_upper
from fitline.stats.fit_stats import FamilyStats
from fitline.tables.block import Block, row_hashes
from fitline.tables.display import p_text

_SHARE_THAT_MATTERS = 0.02  # of the residual variance
_CURVED = "The residuals curve with the fitted values: the curve"
_LACK_OF_FIT = (
    "Rows with the same predictors agree better with each other than with the model: the gap"
)
_FEW_ROWS = 8  # to spare, below which only a vast bend could be shown
_MOST_GROUPS = 20_000  # of replicates
_Values = Callable[[ResidualBlock], Array]
_Groups = tuple[Array, Array] | None  # keys, and for each the sums of w, w e and w e^2


class Test(NamedTuple):
    """An F test of more columns. `share` is what they explain of the residuals beyond chance."""

    f: float
    df: int
    p: float
    share: float
    gain: float

    @staticmethod
    def of(gain: float, df: int, regression: Regression) -> "Test":
        left = max(regression.rss - gain, 1e-30 * regression.rss)
        df_left = regression.df_resid - df
        f = gain / df / (left / df_left)
        share = 1 - (left / df_left) / (regression.rss / regression.df_resid)
        return Test(f, df, float(f_upper(f, df, df_left)), max(share, 0.0), gain)

    def in_deviance(self, subject: Subject) -> "Test":
        """The score test, with its share of the deviance that the model would then explain.

        Most of the variance of a count or of a yes/no response is bound to stay.
        """
        assert subject.fit is not None and isinstance(subject.fit.stats, FamilyStats)
        stats, dispersion = subject.fit.stats, subject.dispersion
        f, explained = self.gain / self.df / dispersion, stats.null_deviance - stats.deviance
        share = (self.gain - self.df * dispersion) / (max(explained, 0.0) + self.gain + 1e-300)
        return self._replace(f=f, p=chi2_upper(f * self.df, self.df), share=max(share, 0.0))


def check(subject: Subject) -> Finding:
    subject.require_residuals(3)
    regression = subject.regression
    degrees = degrees_in_model(regression.design)
    reset, *bends = _added_powers(regression, list(_ladders(subject, degrees)))
    if subject.likelihood and subject.likelihood.family.discrete:
        reset, *bends = (test and test.in_deviance(subject) for test in (reset, *bends))
    by_predictor = {text: test for text, test in zip(degrees, bends, strict=True) if test}
    is_plain = not (subject.differenced or subject.likelihood or regression.extra_df)
    lack = _lack_of_fit(regression) if is_plain else None
    # The chance of a false alarm is shared equally by the three kinds of test.
    tests = [(test, 3 * len(by_predictor)) for test in by_predictor.values()]
    tests += [(test, 3) for test in (reset, lack) if test]
    if not tests:
        raise CannotRun("The model already gives every combination of the predictors its own mean.")
    significant = [test for test, sharing in tests if test.p * sharing < ALARM]
    failed = [test for test in significant if test.share >= _SHARE_THAT_MATTERS]
    curvature_p = {text: test.p for text, test in by_predictor.items()}
    bent = [text for text, test in by_predictor.items() if test in failed]
    bent.sort(key=lambda text: curvature_p[text])

    statistics: dict[str, Any] = {"curvature_p": curvature_p}
    for name, test in (("reset", reset), ("lack_of_fit", lack)):
        statistics |= {f"{name}_{key}": test and getattr(test, key) for key in ("f", "df", "p")}
    status = verdict(bool(failed))
    if bent:
        worst = by_predictor[bent[0]]
        message = f"The effect of {bent[0]} bends in a way that the model does not follow: a curve"
    elif failed:
        worst = min(failed, key=lambda test: test.p)
        message = _LACK_OF_FIT if worst is lack else _CURVED
    else:
        worst, message = reset or tests[0][0], "No clear bend: a curve"
        largest = max((test for test, _ in tests), key=lambda test: test.share)
        if regression.df_resid < _FEW_ROWS or (largest.share > 0.25 and largest.p < 0.1):
            worst, message, status = largest, "Too few rows to tell: a curve", "remark"
        elif worst in significant:
            message = "No bend that matters: a curve"
    whole = "residual variance"
    if subject.likelihood:
        whole = "explained deviance" if subject.likelihood.family.discrete else whole
        whole += f", on the {subject.likelihood.family.link} scale"
    message += f" accounts for {percent(worst.share)} of the {whole} ({p_text(worst.p)})."
    if len(bent) > 1:
        message += f" Also bent: {', '.join(bent[1:5])}."
    return Finding("nonlinearity", status, message, statistics, terms=bent)


def degrees_in_model(design: Design) -> dict[str, int]:
    """The highest power of each numeric predictor."""
    degrees: dict[str, int] = {}
    for factor in polynomials_in(design.bases):
        for text in factor.argument_texts:
            degrees[text] = max(degrees.get(text, 1), factor.degree or factor.chosen or 1)
    return degrees


class _Ladder(NamedTuple):
    """Values to be centred and scaled, and the power that the model already has."""

    values: _Values
    centre: float
    scale: float
    degree: int


def _values(spec: Specification, expression: Expression, part: ResidualBlock) -> Array:
    return spec.values(expression, part.block)


def _ladders(subject: Subject, degrees: dict[str, int]) -> Iterator[_Ladder]:
    design = subject.regression.design
    spec = design.spec

    def ladder(values: _Values, ends: tuple[float, float], degree: int) -> _Ladder:
        centre = (ends[0] + ends[1]) / 2 * spec.intercept
        reach = max(abs(end - centre) for end in ends)
        return _Ladder(values, centre, 1 / reach if reach > 1e-14 * abs(centre) else 0.0, degree)

    # Within absorbed effects, the fitted values are not those that could bend.
    ends = (0.0, 0.0) if spec.absorbed else subject.overview.fitted_range
    yield ladder(lambda part: part.fitted, ends, 1)
    for text, degree in degrees.items():
        yield ladder(partial(_values, spec, spec.arguments[text]), design.ranges[text], degree)


def _added_powers(regression: Regression, ladders: Sequence[_Ladder]) -> list[Test | None]:
    """For each ladder, the test of its next two powers; None if they add nothing to the model."""

    centres, scales = np.array([(ladder.centre, ladder.scale) for ladder in ladders]).T[:, :, None]

    def powers(part: ResidualBlock) -> Array:
        u = np.array([ladder.values(part) for ladder in ladders])
        u -= centres
        u *= scales
        added = np.empty((len(ladders), 2, len(part.rows)))
        np.square(u, out=added[:, 0])
        for place, ladder in enumerate(ladders):
            if ladder.degree > 1:
                added[place, 0] *= u[place] ** (ladder.degree - 1)
        np.multiply(added[:, 0], u, out=added[:, 1])
        return added.reshape(2 * len(ladders), -1)

    def sums(part: ResidualBlock) -> tuple[Array, ...]:
        added = powers(part)
        weighted = added if part.rows.weights is None else added * part.weights
        pairs = (own.reshape(len(ladders), 2, -1) for own in (weighted, added))
        with_residuals = long_dot(weighted, part.residuals).reshape(-1, 2)
        return np.einsum("aim,ajm->aij", *pairs), with_residuals, part.project(added.T)

    own, with_residuals, along = regression.sums(sums, width=2 * len(ladders))
    between = np.zeros((2 * len(ladders),) * 2)
    if regression.absorbed:
        between = regression.absorbed.squares_between(regression.reduce, powers, len(between))
    tests: list[Test | None] = []
    for place, squares in enumerate(own):
        pair = slice(2 * place, 2 * place + 2)
        inside = along[:, pair]
        values, directions = np.linalg.eigh(squares - inside.T @ inside - between[pair, pair])
        new = values > (1e-8 if regression.absorbed else 1e-11) * squares.trace()
        gain = float(((with_residuals[place] @ directions[:, new]) ** 2 / values[new]).sum())
        tests.append(Test.of(gain, int(new.sum()), regression) if new.any() else None)
    return tests


def _lack_of_fit(regression: Regression) -> Test | None:
    within, groups = _pure_error(regression) or (0.0, 0)
    df, replicates = groups - regression.solution.rank, regression.count - groups
    if df < 1 or replicates < max(5, regression.count / 5) or within <= 1e-12 * regression.rss:
        return None
    return Test.of(regression.rss - within, df, regression)


def _pure_error(regression: Regression) -> tuple[float, int] | None:
    """The sum of squares within groups of replicates, and their number; None if too many."""
    fields = regression.design.spec.predictor_fields

    def keys(block: Block) -> Array:
        return row_hashes([block[field] for field in fields], block.size)

    def of_part(part: ResidualBlock) -> _Groups:
        weighted = part.weights * part.residuals
        sums = np.array([part.weights, weighted, weighted * part.residuals])
        return _grouped(keys(part.block), sums)

    def merge(a: _Groups, b: _Groups) -> _Groups:
        if a is None or b is None:
            return None
        return _grouped(np.concatenate((a[0], b[0])), np.hstack((a[1], b[1])))

    repeats = regression.dataset.on_sample(lambda block: len(np.unique(keys(block))) < block.size)
    groups = regression.reduce(of_part, merge) if repeats else None
    if groups is None:
        return None
    weight, total, squares = groups[1]
    return float((squares - total**2 / weight).sum()), len(weight)


def _grouped(keys: Array, sums: Array) -> _Groups:
    distinct, which = np.unique(keys, return_inverse=True)
    if len(distinct) > _MOST_GROUPS:
        return None
    return distinct, np.array([np.bincount(which, row) for row in sums])
