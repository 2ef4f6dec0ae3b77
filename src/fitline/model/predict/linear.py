"""Predictions of a linear model, with their intervals and notes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline.core.arrays import Array, row_norms
from fitline.core.summary.double_double import DoubleDouble
from fitline.core.summary.rows import Rows
from fitline.errors import OptionError, require_choice, require_number
from fitline.formula.untransform import Inverse
from fitline.methods.covariances import Sandwich
from fitline.methods.smearing import is_curved, is_reversed, normal_points, own_units, smeared
from fitline.methods.state import Fit, is_blind
from fitline.model.predict.screening import Notes, screen, usable_rows
from fitline.stats.distributions import t_critical
from fitline.tables.block import Block, Field, is_missing
from fitline.tables.source import Source

_SEPARATED = "separation: this is a limit, and has no interval"
_NO_INTERVAL = "no interval: the residuals do not show the variance of this mean"


def require_interval(interval: str | None, level: float, scale: str) -> None:
    require_choice("scale", scale, ("response", "link", "original"))
    require_choice("interval", interval, (None, "confidence", "prediction"))
    require_number("level", level, 0, 0.999999, strict=True)
    if interval is None and level != 0.95:
        raise OptionError("level needs an interval: 'confidence' or 'prediction'.")


def smearing_note(fit: Fit) -> str:
    """What keeps a mean in the response's own units from being that of one fit to all the rows."""
    is_exact = fit.smearing is not None and not fit.rough_smearing
    if is_exact or fit.likelihood or not is_curved(fit.design):
        return ""
    if fit.smearing is None:
        return "approximate: this older model takes its residuals to be normal"
    return "approximate: the residuals from before an update are estimated"


@dataclass(frozen=True)
class Predictor:
    """With `forecast`, a model of AR(1) errors carries its last residual forward.

    With `mean_effect`, the mean of the absorbed effects stands for each row's own.
    """

    fit: Fit
    interval: str | None = None
    level: float = 0.95
    scale: str = "response"
    forecast: bool = True
    weight: float | None = None  # of every new row, in the place of a column of weights
    mean_effect: bool = False

    def __post_init__(self) -> None:
        require_interval(self.interval, self.level, self.scale)
        likelihood = self.fit.likelihood
        if likelihood and self.interval == "prediction":
            refusal = "There is no prediction interval {}. Use interval='confidence'."
            if self.scale == "link":
                raise OptionError(refusal.format("on the link scale"))
            if likelihood.response.quasi:
                raise OptionError(refusal.format("for a response that is no count"))
        if self.scale == "original" and likelihood and is_curved(self.fit.design):
            raise OptionError("A family gives no mean for the inside of a transformed response.")
        if self.interval and self.fit.absorbed and not self.mean_effect:
            raise OptionError(
                "Absorbed effects have no standard errors, so their predictions have no intervals. "
                "For those, write the effect as C(name)."
            )
        if self.interval and not self.fit.has_errors:
            raise OptionError(
                "A penalised fit has no intervals. Leave out interval, or the penalty."
            )

    @property
    def counts_rows(self) -> bool:
        return self.fit.ar1 is not None and self.fit.ar1.clock is None

    def fields(self, source: Source) -> list[Field]:
        spec, ar1 = self.fit.design.spec, self.fit.ar1
        optional = [spec.role_field("weights") if self.interval == "prediction" or ar1 else None]
        if ar1 and ar1.clock:
            optional.append(ar1.clock.column)

        present = (field for field in optional if field and source.has(field.name))
        return list(dict.fromkeys((*spec.predictor_fields, *present)))

    def __call__(self, block: Block) -> dict[str, Array]:
        design, solution, likelihood = self.fit.design, self.fit.solution, self.fit.likelihood
        notes = screen(design, block)
        effects = self._effects(block, notes)
        linear, variances = np.full(block.size, np.nan), np.full(block.size, np.nan)
        decay, carried = self._forecast(block, notes)
        weights = self._weights(block, notes) if self.interval == "prediction" else None

        with np.errstate(all="ignore"):
            exact = solution.needs_extended_precision
            for index, rows in usable_rows(design, block, notes, exact=exact):
                linear[index] = solution.fitted(rows)[:, 0]
                if self.interval:
                    own = self._variances(rows, carried[index])
                    variances[index] = own + self._unseen_variances(rows, own, notes, index)
                for name, broken in self._broken_aliases(rows):
                    text = f"extrapolation: the effect of {name} was not estimable"
                    notes.add(index[broken], text)
                if likelihood and (sides := likelihood.separation.sides(solution, rows)).any():
                    limits = index[sides != 0]
                    linear[limits], variances[limits] = np.inf * sides[sides != 0], np.nan
                    notes.add(limits, _SEPARATED, fatal=True)
            linear += design.spec.offset(block) + effects
            if self.fit.ar1:
                linear += carried * self.fit.ar1.last_residual

            answers = {"fit": self.on_scale(linear).copy()}
            if likelihood or self.scale == "original":
                impossible = notes.usable & np.isfinite(linear) & np.isnan(answers["fit"])
                cause = "link" if likelihood else "transform"
                notes.add(impossible, f"the {cause} gives no positive mean here", fatal=True)
            if self.scale == "original" and (remark := smearing_note(self.fit)):
                notes.add(notes.usable, remark)
            notes.blank_overflows(answers["fit"])
            answers["fit"][np.isinf(answers["fit"])] = np.nan
            if self.interval:
                if not self.fit.df > 0:
                    notes.add(
                        notes.usable, "no interval: the fit has no residual degrees of freedom"
                    )
                bounds = self._bounds(linear, variances, weights, decay)
                if self.scale == "original":
                    bounds = self._bounds_in_own_units(bounds)
                answers["low"], answers["high"] = bounds
        return answers | {"note": notes.texts}

    def _effects(self, block: Block, notes: Notes) -> Array | float:
        absorbed = self.fit.absorbed
        if absorbed is None:
            return 0.0
        if self.mean_effect:
            return absorbed.mean
        effects, probe = np.zeros((2, block.size))
        for numbering, values, marks in zip(
            absorbed.numberings, absorbed.effects, absorbed.probes, strict=True
        ):
            codes, column = numbering.codes_of_new(block), numbering.column
            unseen = (codes < 0) & ~is_missing(block[column])
            notes.add(unseen, f"unseen level of {column.name}", fatal=True)
            effects += values[codes]
            probe += marks[codes]
        apart = notes.usable & (np.abs(probe) > 1e-7)
        notes.add(apart, "the data do not connect these absorbed levels", fatal=True)
        return effects

    def on_scale(self, linear: Array) -> Array:
        mean = linear if self.scale == "link" else self.fit.objective.inverse_link(linear)
        return self._in_own_units(mean) if self.scale == "original" else mean

    @cached_property
    def _untransform(self) -> Inverse:
        return own_units(self.fit.design)[1]

    @cached_property
    def _smearing(self) -> Array | None:
        """None where the inverse of the mean is the mean already."""
        fit = self.fit
        if not is_curved(fit.design):
            return None
        return normal_points(fit.stats.sigma) if fit.smearing is None else fit.smearing

    @cached_property
    def _is_reversed(self) -> bool:
        return is_reversed(self.fit.design)

    def _in_own_units(self, mean: Array) -> Array:
        if self._smearing is None:
            return self._untransform(mean)
        return smeared(self._untransform, self._smearing, mean)

    def _bounds_in_own_units(self, bounds: list[Array]) -> list[Array]:
        """The ends for a new row are quantiles, which need no smearing."""
        undo = self._in_own_units if self.interval == "confidence" else self._untransform
        low, high = map(undo, bounds)
        return [high, low] if self._is_reversed else [low, high]

    def _bounds(
        self, linear: Array, variances: Array, weights: Array | None, decay: Array
    ) -> list[Array]:
        """`weights` are those of the new rows, for a prediction interval."""
        likelihood, critical = self.fit.likelihood, t_critical(1 - self.level, self.fit.df)
        if weights is not None and likelihood is None:
            variances = variances + self.fit.stats.sigma**2 / weights * (1 - decay**2)
        if likelihood is None or self.scale == "link":
            return [linear + side * critical * np.sqrt(variances) for side in (-1, 1)]
        if weights is None:
            return likelihood.family.mean_interval(linear, critical * np.sqrt(variances))

        family, tail = likelihood.family, (1 - self.level) / 2
        low, high = family.mean_interval(linear, np.sqrt(variances))
        bounds = family.interval(
            family.mean(linear), likelihood.sizes(weights), (high - low) ** 2 / 4, tail
        )
        return [np.where(np.isfinite(high + weights), bound, np.nan) for bound in bounds]

    def _forecast(self, block: Block, notes: Notes) -> tuple[Array, Array]:
        """Phi to the number of steps ahead; and how much of the last residual reaches each row."""
        ar1, spec = self.fit.ar1, self.fit.design.spec
        if ar1 is None or not self.forecast or self.fit.options.panel:
            return np.zeros(block.size), np.zeros(block.size)
        steps = ar1.steps_ahead(block)
        if ar1.clock:
            unknown = f"no forecast: {ar1.clock.column.name} does not tell the time"
            notes.add(notes.usable & np.isnan(steps), unknown)
        ahead = notes.usable & (steps > 0)
        decay = np.where(ahead, ar1.phi ** np.where(ahead, steps, 1), 0.0)
        felt = np.flatnonzero(np.abs(decay) > 1e-3)
        texts = [f"forecast, step {step:g} after the last row" for step in steps[felt]]
        notes.add(felt, np.array(texts, object))
        if "weights" not in spec.roles:
            return decay, decay

        weights = spec.weights(block)
        weights = np.full(block.size, np.nan) if weights is None else weights
        known = (weights > 0) & np.isfinite(weights)
        notes.add(felt[~known[felt]], "the forecast assumes the last row's weight")
        return decay, decay * np.sqrt(ar1.last_weight / np.where(known, weights, ar1.last_weight))

    def _variances(self, rows: Rows, carried: Array) -> Array:
        if self.fit.ar1 is None or not carried.any():
            return self.fit.solution.variances(rows, self.fit.cov_factor)
        # The last residual was itself measured from the fitted line.
        own = self.fit.solution.apply(rows, self.fit.cov_factor)
        return row_norms(own - np.outer(carried, self.fit.ar1.last_cov_factor)) ** 2

    def _unseen_variances(self, rows: Rows, variances: Array, notes: Notes, index: Array) -> Array:
        """What a sandwich leaves out of the variance of each fitted value; NaN if it is unknown.

        A prediction interval assumes that all rows have one variance, so it can fill this in.
        """
        fit, unseen = self.fit, np.zeros(len(rows))
        if not isinstance(fit.covariance, Sandwich) or fit.is_perfect:
            return unseen
        if fit.blind is not None:
            unseen = fit.solution.variances(rows, DoubleDouble.of(fit.blind))
        if self.interval == "prediction":
            return unseen * fit.stats.sigma**2
        unit_errors = np.sqrt(fit.solution.variances(rows, fit.solution.inverse_cholesky))
        unknown = is_blind(np.sqrt(np.abs(unseen)), unit_errors)
        unknown |= fit.is_flat(np.sqrt(np.abs(variances)), unit_errors) & (unit_errors > 0)
        notes.add(index[unknown], _NO_INTERVAL)
        return np.where(unknown, np.nan, 0.0)

    def _weights(self, block: Block, notes: Notes) -> Array:
        spec, likelihood = self.fit.design.spec, self.fit.likelihood
        weights, column = spec.weights(block), spec.roles.get("weights")
        if self.weight is not None or (likelihood and likelihood.response.whole):
            return np.full(block.size, self.weight or 1.0)
        if weights is None:
            if column is not None:
                notes.add(notes.usable, f"no {column} given: the interval is for weight 1")
            return np.ones(block.size)
        valid = (weights > 0) & np.isfinite(weights)
        notes.add(notes.usable & ~valid, f"no interval: {column} is not a positive weight")
        return np.where(valid, weights, np.nan)

    @cached_property
    def _aliases(self) -> tuple[Array, DoubleDouble, Array]:
        """The aliased rows, the combinations that were zero in the data, and their tolerances."""
        fit = self.fit
        rows = fit.design.reported[fit.aliased]
        summary = fit.recentred_summary
        relations = fit.unseen_directions(rows)
        typical = np.append(1.0, summary.uncentred_norms() / summary.weight**0.5)
        own = np.sqrt(summary.gram.hi.diagonal()[rows] / summary.weight)
        return rows, relations, 1e-6 * own + 1e-11 * (typical @ np.abs(relations.hi))

    def _broken_aliases(self, rows: Rows) -> Iterator[tuple[str, Array]]:
        if self.fit.aliased.any() and self.fit.summary.count and not self.fit.absorbed:
            aliased, relations, tolerance = self._aliases
            broken = np.abs(self.fit.solution.apply(rows, relations)) > tolerance
            for j in np.flatnonzero(broken.any(axis=0)):
                yield self.fit.design.name(aliased[j]), broken[:, j]
