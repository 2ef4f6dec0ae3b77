"""Maximum likelihood for a family, by Newton's method as reweighted least squares."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from fitline.core.arrays import Array
from fitline.core.families import FAMILIES, POISSON_THETA, Binomial, Family, NegativeBinomial
from fitline.core.summary.double_double import DoubleDouble
from fitline.core.summary.rows import Rows
from fitline.errors import OptionError, quoted
from fitline.formula.expressions import Name, text_of
from fitline.formula.specification import Specification
from fitline.methods.families.notes import family_notes
from fitline.methods.families.response import Response
from fitline.methods.families.separation import Separation, separated
from fitline.methods.families.statistics import Totals, family_stats
from fitline.methods.families.theta import with_best_theta
from fitline.methods.method import Objective
from fitline.methods.options import Options
from fitline.methods.reweighting import DirectStep
from fitline.methods.state import Fit
from fitline.passes.model_frame import ModelFrame
from fitline.passes.regression import Regression, ResidualBlock
from fitline.passes.summaries import Summariser
from fitline.tables.block import Block

if TYPE_CHECKING:
    from fitline.methods.absorbed import Absorbed

_LARGEST_RESIDUAL = 1e10  # a working residual is held to this by a floor on its weight
_NO_SPEC = Specification("", (), {})


class Observed(NamedTuple):
    """A separated row has weight 0 here, so that its `eta` does not matter."""

    y: Array
    weights: Array
    eta: Array


@dataclass(frozen=True)
class Likelihood(Objective):
    """With `firth`, the likelihood is multiplied by Jeffreys's prior (Firth, 1993).

    That is the likelihood of rows to which each one's leverage h is added: for the binomial as h
    more trials, half of them events, and for the Poisson as h / 2 more events. `leverage_factor`
    gives h.
    """

    family: Family
    firth: bool = False
    allows_quasi: bool = False
    holds_theta: bool = False
    spec: Specification = _NO_SPEC
    response: Response = field(default_factory=Response)
    separation: Separation = field(default_factory=Separation)
    dispersion: float = 1.0
    leverage_factor: DoubleDouble | None = None
    absorbed: Absorbed | None = None  # whose effects act as an offset

    iterates: ClassVar[bool] = True
    reweights_information: ClassVar[bool] = True
    needs_all_rows: ClassVar[bool] = True
    loss_name: ClassVar[str] = "deviance"

    @staticmethod
    def of(options: Options) -> Likelihood:
        kind = FAMILIES[options.family]
        family = kind() if options.link is None else kind(options.link)
        # Only classic errors rest on more of the family than its mean.
        allows_quasi = options.se != "classic" or options.shrinks
        return Likelihood(family, options.penalty == "firth", allows_quasi)

    def prepared(self, frame: ModelFrame) -> Self:
        if not self._is_unitless and (frame.spec.offsets or not frame.spec.intercept):
            raise OptionError(
                f"link={self.family.link!r} needs the intercept, and takes no offset."
            )
        response = Response.of(frame, self.family, self.allows_quasi)
        return replace(self, spec=frame.spec, response=response)

    def for_submodels(self) -> Self:
        return replace(self, holds_theta=True, separation=Separation(), absorbed=None)

    @property
    def _is_unitless(self) -> bool:
        return self.family.link not in ("inverse", "identity")

    @property
    def link_unit(self) -> float:
        return 1.0 if self._is_unitless else self.family.linear(self.response.mean)

    @property
    def is_binary(self) -> bool:
        return isinstance(self.family, Binomial) and self.response.whole

    @property
    def has_unit_dispersion(self) -> bool:
        return self.family.discrete and (self.is_binary or not self.allows_quasi)

    # The rows.

    def sizes(self, weights: Any) -> Any:
        """Of rows of these weights: see `core.families`."""
        if not self.family.discrete:
            return weights / self.dispersion
        return 1.0 if self.response.whole or isinstance(self.family, NegativeBinomial) else weights

    def scatter(self, fit: Fit) -> float:
        """The dispersion that the rows show. Where the family says 1, it is no less than that."""
        rows, pearson = fit.tally.used - self.separation.rows, fit.solution.rss[0]
        # Under robust errors the weights may be a survey's, and not counts of rows.
        mean_weight = self.response.weight / fit.tally.used if self.response.whole else 1.0
        repeats = 1.0 if self.allows_quasi else mean_weight
        if self.is_binary:
            return mean_weight / repeats
        estimate = float(pearson / max(rows * repeats - fit.solution.rank - fit.extra_df, 1))
        if self.response.quasi or not self.family.discrete:
            return estimate
        return max(estimate, mean_weight / repeats)

    def observed(self, part: ResidualBlock, linear: Array | None = None) -> Observed:
        """`linear`, by default the part's own, is rows x any number and leaves out the offset."""
        y, weights = self.spec.response_values(part.block), self.spec.weights(part.block)
        weights = np.ones(len(y)) if weights is None else weights
        if self.separation.directions:
            weights = weights * (self.separation.sides(part.solution, part.rows) == 0)
        eta = part.linear if linear is None else linear.T
        if self.absorbed is not None:
            eta = eta + self.absorbed.of(part.block)
        if self.spec.offsets:
            eta = eta + self.spec.offset(part.block)
        return Observed(y, weights, eta)

    def _adjusted(self, part: ResidualBlock, linear: Array | None = None) -> Observed:
        """With the trials and events that Firth's penalty adds."""
        y, weights, eta = self.observed(part, linear)
        if self.leverage_factor is None:
            return Observed(y, weights, eta)
        _, information = self.family.derivatives(y, self.observed(part).eta, False)
        hat = weights * information * part.solution.variances(part.rows, self.leverage_factor)
        trials = weights + hat if isinstance(self.family, Binomial) else weights
        return Observed((weights * y + hat / 2) / trials, trials, eta)

    def first_rows(self, rows: Summariser) -> Summariser:
        rows_of, spec, family = rows.rows_of, self.spec, self.family

        def transformed(block: Block, exact: bool) -> Rows:
            own, y = rows_of(block, exact), spec.response_values(block)
            if not self._is_unitless:  # the one start at which every mean is surely positive
                y = np.full(len(y), self.response.mean)
            size = 1.0 if own.weights is None else self.sizes(own.weights)
            eta = family.linear(family.start(y, size, self.response.mean))
            return own.with_targets(eta - spec.offset(block), own.weights)

        return replace(rows, rows_of=transformed)

    def _working(self, part: ResidualBlock, own: Observed, observed: bool) -> Rows:
        score, weights = self.family.derivatives(own.y, own.eta, observed)
        if self._is_unitless:
            weights = np.maximum(weights, np.abs(score) / _LARGEST_RESIDUAL + 1e-200)
        return part.rows.with_targets(score / weights, own.weights * weights)

    def working_rows(self, part: ResidualBlock) -> Rows:
        # REML takes a row's weight for its precision, which only the expected information is.
        return self._working(part, self._adjusted(part), observed=not self.spec.has_smooths)

    def _expected_rows(self, part: ResidualBlock) -> Rows:
        return self._working(part, self.observed(part), observed=False)

    def losses(self, part: ResidualBlock, fitted: Array) -> Array:
        y, weights, eta = self._adjusted(part, fitted)
        with np.errstate(all="ignore"):  # a trial step may leave the link's domain
            deviances = self.family.deviances(y, eta)
        if isinstance(self.family, NegativeBinomial):  # fits of different theta are compared
            deviances = deviances - 2 * self.family.saturated(y, 1.0)
        return deviances @ weights

    # The loop.

    def _unit(self, fit: Fit) -> float:
        """The movement of a step that changes one row's linear predictor by about 1."""
        return self.link_unit * self.response.weight**0.5 / fit.tally.used

    def tolerance(self, fit: Fit) -> float:
        return 3e-9 * self._unit(fit)

    def safe_movement(self, fit: Fit) -> float:
        if not self._is_unitless:
            return 0.0
        return 0.3 * self._unit(fit) * (1 if fit.options.weights is None else 1e-3)

    def typical_weight(self) -> float:
        mean = np.array([self.response.mean])
        return float(self.family.derivatives(mean, self.family.linear(mean), False)[1][0])

    def at(self, fit: Fit, regression: Regression) -> Self:
        if self.firth:
            return replace(self, leverage_factor=self._expected_factor(fit, regression))
        if isinstance(self.family, NegativeBinomial) and not self.holds_theta:
            return replace(self, family=with_best_theta(self.family, self, regression))
        return self

    def _expected_factor(self, fit: Fit, regression: Regression) -> DoubleDouble:
        """The inverse Cholesky factor of the expected information."""
        expected = regression.derived(self._expected_rows)
        return DirectStep(fit)(expected, fit.solution).inverse_cholesky

    def without_runaways(self, fit: Fit, regression: Regression, step: DoubleDouble) -> Fit | None:
        if self.firth or not self.family.discrete:
            return None
        return separated(fit, self, regression, step)

    # The result.

    def misfit(self, regression: Regression) -> float:
        def deviance(part: ResidualBlock) -> float:
            y, weights, eta = self.observed(part)
            return float(self.family.deviances(y, eta) @ weights)

        return regression.reduce(deviance)

    def concluded(self, fit: Fit, regression: Regression, converged: bool) -> Fit:
        totals = Totals.of(self, regression)
        solution = replace(fit.solution, rss=np.array([totals.pearson]))
        is_expected = (self.family.is_canonical and not self.firth) or fit.smoothing
        if fit.has_errors and solution.rank and not is_expected:
            solution = replace(solution, inverse_cholesky=self._expected_factor(fit, regression))
        stats = family_stats(self, fit, totals)
        df = np.inf if self.family.discrete else stats.df_resid
        return replace(
            fit,
            objective=replace(self, dispersion=stats.sigma**2, leverage_factor=None),
            solution=solution,
            stats=stats,
            df=df if fit.has_errors else np.nan,
            notes=(*fit.notes, *family_notes(self, fit, converged)),
        )

    def inverse_link(self, linear: Array) -> Array:
        return self.family.mean(linear)

    def scores(self, regression: Regression) -> Regression:
        def working(part: ResidualBlock) -> Rows:
            rows = self._expected_rows(part)
            return rows.with_targets(part.linear + rows.targets[:, 0], rows.weights)

        count = regression.count - self.separation.rows
        return replace(regression, rows_of=regression.derived(working).rows_of, count=count)

    # In words.

    @property
    def event(self) -> str:
        """Of a binomial response of two values."""
        if self.spec.outcomes:
            return self.spec.outcomes[1]
        response = self.spec.response
        is_boolean = isinstance(response, Name) and self.spec.kinds[response.name] == "boolean"
        return "TRUE" if is_boolean else "1"

    @property
    def mean_name(self) -> str:
        response = text_of(self.spec.response)
        return f"P({response} = {self.event})" if self.is_binary else f"mean({response})"

    @property
    def ratio_name(self) -> str | None:
        """What exp(coefficient) is."""
        if self.family.link == "log":
            return "rate_ratio" if self.family.discrete else "mean_ratio"
        return "odds_ratio" if self.family.link == "logit" else None

    def words(self, fit: Fit) -> str:
        name = "logistic" if self.family.link == "logit" else self.family.name
        link = "" if self.family.link == "logit" else f" with the {self.family.link} link"
        return f"{name} regression{link}" + (", Firth's penalty" if self.firth else "")

    def lead(self) -> list[str]:
        if not self.is_binary:
            return []
        name = text_of(self.spec.response)
        event = quoted(self.event) if self.spec.outcomes else self.event
        events, total = self.response.mean * self.response.weight, self.response.weight
        return [f"The event is {name} = {event}: {events:,.8g} of {total:,.8g}."]

    def handled(self) -> dict[str, str]:
        return {"separation": "Firth's penalty keeps every estimate finite."} if self.firth else {}

    def details(self) -> dict[str, Any]:
        own: dict[str, Any] = {"link": self.family.link, "dispersion": self.dispersion}
        if self.is_binary:
            own["event"] = self.event
        if isinstance(self.family, NegativeBinomial):
            own["theta"] = np.inf if self.family.theta == POISSON_THETA else self.family.theta
        return own

    def record(self) -> dict[str, Any]:
        own, separation = self.response, self.separation
        return self.details() | {
            "response": [own.weight, own.mean, own.mean_square, own.whole, own.quasi],
            "separation": [separation.directions, separation.unbounded, separation.rows],
        }

    def restored(self, record: Mapping[str, Any], spec: Specification) -> Self:
        family, (directions, unbounded, rows) = self.family, record["separation"]
        if isinstance(family, NegativeBinomial):
            family = replace(family, theta=min(record["theta"], POISSON_THETA))
        own = replace(self, family=family, spec=spec, dispersion=record["dispersion"])
        separation = Separation(tuple(directions), unbounded, rows)
        return replace(own, response=Response(*record["response"]), separation=separation)
