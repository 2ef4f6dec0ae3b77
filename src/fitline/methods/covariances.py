"""The kinds of standard errors. Each sandwich knows its meat: the covariance of the scores."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import sparse

from fitline.core.arrays import Array, scatter
from fitline.core.summary.double_double import DoubleDouble
from fitline.core.summary.rows import Rows
from fitline.errors import DataError, OptionError, quoted
from fitline.methods.method import Method
from fitline.methods.options import Options
from fitline.passes.dataset import Dataset
from fitline.passes.model_frame import ModelFrame
from fitline.passes.pile import Pile
from fitline.passes.regression import Regression, ResidualBlock
from fitline.tables.block import Field, places_of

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

    def prepared(self, frame: ModelFrame) -> tuple[Self, Dataset]:
        """With what it has to know of the rows; and those, in the order that it needs."""
        return self, frame.dataset

    def finished(self) -> Self:
        """Without what grows with the rows."""
        return self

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
        return basis.T @ (basis * factors(part)[:, None])

    solution = regression.solution
    if (
        solution.needs_extended_precision and solution.rank <= 300
    ):  # sums of x itself would square its condition
        return regression.reduce(products, width=solution.rank)
    summary, root = (
        regression.derived(reweighted).gram(solution.shift, exact),
        solution.inverse_cholesky,
    )
    if root.lo.any():
        return summary.in_basis(root).hi
    return root.hi.T @ summary.gram.hi[: len(root), : len(root)] @ root.hi


class Heteroscedastic(Sandwich):
    """HC0 to HC3 (MacKinnon and White, 1985)."""

    @property
    def divides_by_leverage(self) -> bool:
        return self.kind in ("HC2", "HC3")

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

    def prepared(self, frame: ModelFrame) -> tuple[Self, Dataset]:
        series, count = frame.series("se='newey-west'"), frame.survey.tally.used
        lag = int(4 * (count / 100) ** (2 / 9)) if self.lag is None else self.lag
        if lag >= count:
            raise OptionError(f"lag must be less than the number of rows, {count:,}.")
        return replace(self, lag=lag), series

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
        half = regression.lagged(scores, bartlett[None], regression.solution.rank).sums[0]
        return half + half.T


_Totals = tuple[Array, Array]  # the numbers of some clusters, and the sum of each one's scores


def _totalled(parts: Sequence[_Totals]) -> _Totals:
    codes, scores = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    present, places = np.unique(codes, return_inverse=True)
    members = sparse.csc_array((np.ones(len(codes)), places, np.arange(len(codes) + 1)))
    return present, members @ scores


@dataclass(frozen=True)
class Clustered(Sandwich):
    """As in R's sandwich package, only least squares corrects for the coefficients too."""

    column: Field
    least_squares: bool
    clusters: int = 0
    places: Mapping[str, int] = field(default_factory=dict)

    def prepared(self, frame: ModelFrame) -> tuple[Self, Dataset]:
        places = places_of(frame.survey.levels[self.column.name])
        if len(places) < 2:
            raise DataError(
                f"Cluster errors need at least 2 clusters, and {quoted(self.column.name)} has 1."
            )
        return replace(self, clusters=len(places), places=places), frame.dataset

    def finished(self) -> Self:
        return replace(self, places={})

    def words(self, fit: Fit) -> str:
        return f"standard errors clustered by {self.column.name} ({self.clusters:,} clusters)"

    def handled(self) -> dict[str, str]:
        return super().handled() | {"autocorrelation": self._allowing_for("this within clusters")}

    def details(self) -> dict[str, Any]:
        return {"clusters": self.clusters}

    def restored(self, record: Mapping[str, Any]) -> Self:
        return replace(self, clusters=record["clusters"])

    def df(self, classic: float) -> float:
        return self.clusters - 1

    def most_rank(self) -> float:
        return self.clusters - 1

    def of_scores(self, regression: Regression, scores: Scores) -> Array:
        column, places = self.column, self.places

        def totals(part: ResidualBlock) -> Pile[_Totals]:
            own = _totalled([(part.block[column].codes_by(places), scores(part))])
            return Pile((own,), _totalled, lambda item: len(item[0]))

        _, sums = regression.reduce(totals, width=regression.solution.rank // 8 + 1).total()
        correction = len(sums) / (len(sums) - 1)
        if self.least_squares:
            correction *= (regression.count - 1) / regression.df_resid
        return sums.T @ sums * correction

    def blind_directions(self, regression: Regression, exact: bool) -> Array:
        """The fitted directions that lie within one cluster, whose residuals sum to zero there.

        Give each cluster its own number, and let D hold each row's. A direction Qv within one
        cluster is an eigenvector of D, so v is one of Q'DQ, along which D has no variance.
        """
        column, places = self.column, places_of(sorted(self.places))

        def marks(part: ResidualBlock, power: int) -> Array:
            return scatter(part.block[column].codes_by(places) + 1) ** power

        first, second = (weighted_gram(regression, partial(marks, power=p), exact) for p in (1, 2))
        means, vectors = np.linalg.eigh(first)
        variances = np.einsum("ij,ij->j", vectors, second @ vectors) - means**2
        return vectors[:, variances < 1e-10]


def covariance_for(options: Options, least_squares: bool) -> Covariance:
    if options.cluster is not None:
        return Clustered(options.se, Field(options.cluster, "category"), least_squares)
    if options.se == "newey-west":
        return NeweyWest(options.se, options.lag)
    return Covariance() if options.se == "classic" else Heteroscedastic(options.se)
