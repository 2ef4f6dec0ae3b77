"""The kinds of standard errors. Each sandwich knows its meat: the covariance of the scores."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from fitline.core.arrays import Array, long_dot, scatter
from fitline.core.summary.double_double import DoubleDouble
from fitline.core.summary.rows import Rows
from fitline.errors import DataError, OptionError, quoted
from fitline.methods.method import Method
from fitline.methods.options import Options
from fitline.passes.clock import Timeline
from fitline.passes.dataset import Dataset
from fitline.passes.keys import LevelSums, Numbering, added, distinct_values
from fitline.passes.model_frame import ModelFrame
from fitline.passes.regression import Regression, ResidualBlock
from fitline.tables.block import Block

if TYPE_CHECKING:
    from fitline.methods.state import Fit

Scores = Callable[[ResidualBlock], Array]


@dataclass(frozen=True)
class Covariance(Method):
    """Classic errors: those that the objective itself implies."""

    @property
    def divides_by_leverage(self) -> bool:
        """Then a row of leverage 1 has zero over zero for its variance."""
        return False

    def restored(self, record: Mapping[str, Any]) -> Self:
        return self


@dataclass(frozen=True)
class Sandwich(Covariance):
    kind: str

    needs_all_rows: ClassVar[bool] = True

    def prepared(self, fit: Fit, frame: ModelFrame) -> tuple[Self, Dataset]:
        """With what it has to know of the rows; and those, in the order that it needs."""
        return self, frame.dataset

    def finished(self) -> Self:
        """Without what grows with the rows."""
        return self

    def notes(self) -> list[str]:
        return []

    def words(self, fit: Fit) -> str:
        return f"{self.kind} standard errors"

    def handled(self) -> dict[str, str]:
        return dict.fromkeys(("heteroscedasticity", "overdispersion"), self._allowing_for("this"))

    def _allowing_for(self, what: str) -> str:
        return f" The {self.kind} standard errors allow for {what}; prediction intervals do not."

    def df(self, classic: float) -> float:
        return classic

    def most_rank(self) -> float:
        return np.inf

    def of_scores(self, regression: Regression, scores: Scores) -> Array:
        raise NotImplementedError

    def quickly(self, regression: Regression, exact: bool) -> Array:
        """The meat in the fit's orthonormal basis."""
        return self.of_scores(regression, _scores)

    def in_basis(self, regression: Regression, basis: DoubleDouble) -> Array:
        """The meat of the scores (x @ basis) e, each of which is rounded only once."""

        def scores(part: ResidualBlock) -> Array:
            return part.solution.apply(part.rows, basis) * (part.weights * part.residuals)[:, None]

        return self.of_scores(regression, scores)

    def blind_directions(self, regression: Regression, exact: bool) -> Array:
        """An orthonormal basis of the fitted directions whose variance no residual shows.

        These are the rows of leverage 1, which the fit passes through whatever their errors.
        """
        projector = weighted_gram(regression, lambda part: part.hat == 1, exact)
        values, vectors = np.linalg.eigh(projector)
        return vectors[:, values > 0.5]


def _scores(part: ResidualBlock) -> Array:
    return part.basis() * part.weighted_residuals[:, None]


def weighted_gram(regression: Regression, factors: Scores, exact: bool) -> Array:
    """Q' diag(factors) Q, as a rule without forming Q, so that many levels stay cheap."""

    def reweighted(part: ResidualBlock) -> Rows:
        return part.rows.with_targets(np.zeros(len(part.rows)), part.weights * factors(part))

    def products(part: ResidualBlock) -> Array:
        basis = part.basis()
        return long_dot(basis.T, basis * factors(part)[:, None])

    solution = regression.solution
    # Sums of x itself would square its condition.
    if solution.needs_extended_precision and solution.rank <= 300:
        return regression.reduce(products, width=solution.rank)
    summary = regression.derived(reweighted).gram(solution.shift, exact)
    root = solution.inverse_cholesky
    if root.lo.any():
        return summary.in_basis(root).hi
    return root.hi.T @ summary.gram.hi[: len(root), : len(root)] @ root.hi


class Heteroscedastic(Sandwich):
    """HC0 to HC3 (MacKinnon and White, 1985)."""

    @property
    def divides_by_leverage(self) -> bool:
        return self.kind in ("HC2", "HC3")

    def prepared(self, fit: Fit, frame: ModelFrame) -> tuple[Self, Dataset]:
        if self.divides_by_leverage and fit.absorbed:
            fit.absorbed.require_leverages(f"se={self.kind!r}")
        return self, frame.dataset

    def _inflation(self, regression: Regression) -> Callable[[ResidualBlock], Array | float]:
        """What each squared residual is multiplied by."""
        power = {"HC2": 1, "HC3": 2}.get(self.kind, 0)
        constant = regression.count / regression.df_resid if self.kind == "HC1" else 1.0

        def inflation(part: ResidualBlock) -> Array | float:
            if not power:
                return constant
            slack = part.slack()
            return np.divide(1, slack**power, out=np.zeros(len(slack)), where=slack > 0)

        return inflation

    def quickly(self, regression: Regression, exact: bool) -> Array:
        inflation, unit = self._inflation(regression), regression.rss / regression.count or 1.0

        def factors(part: ResidualBlock) -> Array:
            return part.weighted_residuals**2 / unit * inflation(part)

        return weighted_gram(regression, factors, exact) * unit

    def of_scores(self, regression: Regression, scores: Scores) -> Array:
        inflation = self._inflation(regression)

        def products(part: ResidualBlock) -> Array:
            own = scores(part).T * np.sqrt(inflation(part))
            return own @ own.T

        return regression.reduce(products, width=regression.solution.rank)


@dataclass(frozen=True)
class NeweyWest(Sandwich):
    lag: int | None
    panel: Timeline | None = None

    def prepared(self, fit: Fit, frame: ModelFrame) -> tuple[Self, Dataset]:
        series, count = frame.series("se='newey-west'"), frame.survey.tally.used
        panel = frame.timeline if fit.options.panel else None
        length = count if panel is None or panel.units is None else count / len(panel.units)
        lag = int(4 * (length / 100) ** (2 / 9)) if self.lag is None else self.lag
        if lag >= count:
            raise OptionError(f"lag must be less than the number of rows, {count:,}.")
        return replace(self, lag=lag, panel=panel), series

    def finished(self) -> Self:
        return replace(self, panel=None)

    def words(self, fit: Fit) -> str:
        return f"Newey-West standard errors to lag {self.lag}"

    def handled(self) -> dict[str, str]:
        return super().handled() | {"autocorrelation": self._allowing_for("this")}

    def details(self) -> dict[str, Any]:
        return {"lag": self.lag}

    def restored(self, record: Mapping[str, Any]) -> Self:
        return replace(self, lag=record["lag"])

    def of_scores(self, regression: Regression, scores: Scores) -> Array:
        assert self.lag is not None
        bartlett = 1 - np.arange(self.lag + 1) / (self.lag + 1)
        bartlett[0] = 0.5
        regression = replace(regression, panel=self.panel)
        half = regression.lagged(scores, bartlett[None], regression.solution.rank).sums[0]
        return half + half.T


_FEW_CLUSTERS = 30


@dataclass(frozen=True)
class Clustered(Sandwich):
    """Two columns add their meats, less that of their cells (Cameron, Gelbach and Miller, 2011).

    The correction for the `coefficients` is that of R's sandwich package, in which only least
    squares has one; or with two columns or absorbed effects, that of fixest.
    """

    columns: Sequence[str]
    counts: Sequence[int] = ()
    numberings: Sequence[Numbering] = ()
    coefficients: float = field(default=1.0, compare=False)

    def prepared(self, fit: Fit, frame: ModelFrame) -> tuple[Self, Dataset]:
        numberings = [frame.numbering(column) for column in frame.spec.clusters]
        for own in numberings:
            if len(own) < 2:
                raise DataError(
                    f"Cluster errors need at least 2 clusters, and {quoted(own.column.name)} has 1."
                )
        coefficients = 1.0
        if fit.absorbed:
            coefficients = fit.solution.rank + fit.absorbed.unnested_df(frame.dataset, numberings)
        elif len(numberings) > 1 or not fit.objective.iterates:
            coefficients = fit.tally.used - fit.stats.df_resid
        counts = [len(own) for own in numberings]
        found = replace(self, counts=counts, numberings=numberings, coefficients=coefficients)
        return found, frame.dataset

    def finished(self) -> Self:
        return replace(self, numberings=())

    def notes(self) -> list[str]:
        if (count := min(self.counts)) >= _FEW_CLUSTERS:
            return []
        name = quoted(self.columns[self.counts.index(count)])
        return [
            f"{name} has only {count} clusters. Below about {_FEW_CLUSTERS}, cluster errors tend "
            "to be too small, and so do the p-values."
        ]

    def words(self, fit: Fit) -> str:
        pairs = zip(self.columns, self.counts, strict=True)
        return "standard errors clustered by " + " and ".join(
            f"{name} ({count:,} clusters)" for name, count in pairs
        )

    def handled(self) -> dict[str, str]:
        return super().handled() | {"autocorrelation": self._allowing_for("this within clusters")}

    def details(self) -> dict[str, Any]:
        each = {"cluster_counts": list(self.counts)} if self.counts[1:] else {}
        return {"clusters": min(self.counts), **each}

    def restored(self, record: Mapping[str, Any]) -> Self:
        return replace(self, counts=record.get("cluster_counts", [record["clusters"]]))

    def df(self, classic: float) -> float:
        return min(self.counts) - 1

    def most_rank(self) -> float:
        return min(self.counts) - 1

    def _groupings(self, dataset: Dataset) -> Sequence[tuple[int, Callable[[Block], Array]]]:
        """The number of groups and each row's, for each column and then for their cells."""
        groupings = [(len(own), own.codes) for own in self.numberings]
        if len(groupings) == 1:
            return groupings
        first, second = self.numberings

        def cell(block: Block) -> Array:
            return first.codes(block) * len(second) + second.codes(block)

        cells = distinct_values(dataset, cell)
        return [*groupings, (len(cells), lambda block: np.searchsorted(cells, cell(block)))]

    def of_scores(self, regression: Regression, scores: Scores) -> Array:
        groupings = self._groupings(regression.dataset)

        def totals(part: ResidualBlock) -> list[LevelSums]:
            own = scores(part).T
            return [LevelSums.of(count, codes(part.block), own) for count, codes in groupings]

        sums = regression.reduce(totals, added, width=regression.solution.rank // 8 + 1)
        meats = [own @ own.T for own in map(LevelSums.whole, sums)]
        clusters, n = min(self.counts), regression.count
        correction = clusters / (clusters - 1) * (n - 1) / max(n - self.coefficients, 1)
        return (meats[0] if len(meats) == 1 else meats[0] + meats[1] - meats[2]) * correction

    def blind_directions(self, regression: Regression, exact: bool) -> Array:
        """The fitted directions that lie within one cluster, whose residuals sum to zero there.

        Give each cluster its own number, and let D hold each row's. A direction Qv within one
        cluster is an eigenvector of D, so v is one of Q'DQ, along which D has no variance.
        """

        def marks(part: ResidualBlock, numbering: Numbering, power: int) -> Array:
            return scatter(numbering.codes(part.block) + 1) ** power

        directions = []
        for numbering in self.numberings:
            first, second = (
                weighted_gram(regression, partial(marks, numbering=numbering, power=power), exact)
                for power in (1, 2)
            )
            means, vectors = np.linalg.eigh(first)
            variances = np.einsum("ij,ij->j", vectors, second @ vectors) - means**2
            directions.append(vectors[:, variances < 1e-10])
        return np.hstack(directions)


def is_nested(dataset: Dataset, inner: Numbering, outer: Numbering) -> bool:
    """Whether each inner level lies in one outer level, whose marks then do not vary in it."""
    if inner.column == outer.column or len(inner) < len(outer):
        return inner.column == outer.column

    def sums(block: Block) -> LevelSums:
        marks = scatter(outer.codes(block) + 1.0)
        return LevelSums.of(len(inner), inner.codes(block), [None, marks, marks**2])

    count, total, squares = dataset.reduce(sums).whole()
    return bool((squares / count - (total / count) ** 2 < 1e-13).all())


def covariance_for(options: Options) -> Covariance:
    if options.cluster is not None:
        names = [options.cluster] if isinstance(options.cluster, str) else options.cluster
        return Clustered(options.se, names)
    if options.se == "newey-west":
        return NeweyWest(options.se, options.lag)
    return Covariance() if options.se == "classic" else Heteroscedastic(options.se)
