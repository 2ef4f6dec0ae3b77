"""The meat of each kind of sandwich: the covariance of the scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np
from scipy import sparse

from fitline.core.arrays import Array, scatter
from fitline.core.summary.double_double import DoubleDouble
from fitline.core.summary.rows import Rows
from fitline.errors import DataError, OptionError, quoted
from fitline.passes.pile import Pile
from fitline.passes.regression import Regression, ResidualBlock
from fitline.tables.block import Field, places_of

Scores = Callable[[ResidualBlock], Array]


class Meat(ABC):
    details: dict[str, int]

    def df(self, regression: Regression) -> int:
        return regression.df_resid

    @abstractmethod
    def of_scores(self, regression: Regression, scores: Scores) -> Array: ...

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
        projector = _weighted_gram(regression, lambda part: part.hat == 1, exact)
        values, vectors = np.linalg.eigh(projector)
        return vectors[:, values > 0.5]


def _scores(part: ResidualBlock) -> Array:
    return part.basis() * part.weighted_residuals[:, None]


def _weighted_gram(regression: Regression, factors: Scores, exact: bool) -> Array:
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


class Heteroscedastic(Meat):
    """HC0 to HC3 (MacKinnon and White, 1985)."""

    def __init__(self, kind: str) -> None:
        self.kind, self.power, self.details = kind, {"HC2": 1, "HC3": 2}.get(kind, 0), {}

    def _inflation(self, regression: Regression) -> Callable[[ResidualBlock], Array | float]:
        """What each squared residual is multiplied by."""
        power = self.power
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

        return _weighted_gram(regression, factors, exact) * unit

    def of_scores(self, regression: Regression, scores: Scores) -> Array:
        inflation = self._inflation(regression)

        def products(part: ResidualBlock) -> Array:
            own = scores(part).T * np.sqrt(inflation(part))
            return own @ own.T

        return regression.reduce(products, width=regression.solution.rank)


class NeweyWest(Meat):
    def __init__(self, lag: int | None, count: int) -> None:
        self.lag = int(4 * (count / 100) ** (2 / 9)) if lag is None else lag
        self.details = {"lag": self.lag}
        if self.lag >= count:
            raise OptionError(f"lag must be less than the number of rows, {count:,}.")

    def of_scores(self, regression: Regression, scores: Scores) -> Array:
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


class Clustered(Meat):
    def __init__(self, column: Field, clusters: Collection[str]) -> None:
        self.column, self.places = column, places_of(clusters)
        self.details = {"clusters": len(clusters)}
        if len(clusters) < 2:
            raise DataError(
                f"Cluster errors need at least 2 clusters, and {quoted(column.name)} has 1."
            )

    def df(self, regression: Regression) -> int:
        return len(self.places) - 1

    def of_scores(self, regression: Regression, scores: Scores) -> Array:
        column, places = self.column, self.places

        def totals(part: ResidualBlock) -> Pile[_Totals]:
            own = _totalled([(part.block[column].codes_by(places), scores(part))])
            return Pile((own,), _totalled, lambda item: len(item[0]))

        _, sums = regression.reduce(totals, width=regression.solution.rank // 8 + 1).total()
        correction = len(sums) / (len(sums) - 1) * (regression.count - 1) / regression.df_resid
        return sums.T @ sums * correction

    def blind_directions(self, regression: Regression, exact: bool) -> Array:
        """The fitted directions that lie within one cluster, whose residuals sum to zero there.

        Give each cluster its own number, and let D hold each row's. A direction Qv within one
        cluster is an eigenvector of D, so v is one of Q'DQ, along which D has no variance.
        """
        column, places = self.column, places_of(sorted(self.places))

        def marks(part: ResidualBlock, power: int) -> Array:
            return scatter(part.block[column].codes_by(places) + 1) ** power

        first, second = (_weighted_gram(regression, partial(marks, power=p), exact) for p in (1, 2))
        means, vectors = np.linalg.eigh(first)
        variances = np.einsum("ij,ij->j", vectors, second @ vectors) - means**2
        return vectors[:, variances < 1e-10]
