"""Predictions of a linear model, with their intervals and notes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline.core.arrays import Array, row_norms
from fitline.core.summary.double_double import DoubleDouble
from fitline.core.summary.rows import Rows
from fitline.errors import OptionError, require_choice, require_number
from fitline.formula.matrix import design_rows, rows_per_block
from fitline.methods.ar1 import forecast_decay
from fitline.methods.state import Fit, is_blind
from fitline.model.predict.screening import Notes, screen
from fitline.stats.distributions import t_critical
from fitline.tables.block import Block, Field
from fitline.tables.source import Source

_NO_INTERVAL = "no interval: the residuals do not show the variance of this mean"


def require_interval(interval: str | None, level: float) -> None:
    require_choice("interval", interval, (None, "confidence", "prediction"))
    require_number("level", level, 0, 0.999999, strict=True)
    if interval is None and level != 0.95:
        raise OptionError("level needs an interval: 'confidence' or 'prediction'.")


@dataclass(frozen=True)
class Predictor:
    """With `forecast`, a model of AR(1) errors carries its last residual forward."""

    fit: Fit
    interval: str | None = None
    level: float = 0.95
    forecast: bool = True
    weight: float | None = None  # of every new row, in the place of a column of weights

    def __post_init__(self) -> None:
        require_interval(self.interval, self.level)
        if self.interval and not self.fit.has_errors:
            raise OptionError(
                "A penalised fit has no intervals. Leave out interval, or the penalty."
            )

    @property
    def counts_rows(self) -> bool:
        return "phi" in self.fit.details and "clock" not in self.fit.details

    def fields(self, source: Source) -> list[Field]:
        spec = self.fit.design.spec
        optional = [spec.role_field("weights") if self.interval == "prediction" else None]
        if "clock" in self.fit.details:
            optional.append(spec.number_field(str(self.fit.details["clock"])))
        present = (field for field in optional if field and source.has(field.name))
        return list(dict.fromkeys((*spec.predictor_fields, *present)))

    def __call__(self, block: Block) -> dict[str, Array]:
        notes = screen(self.fit.design, block)
        fit, margin = np.full(block.size, np.nan), np.full(block.size, np.nan)
        usable, step = np.flatnonzero(notes.usable), rows_per_block(self.fit.design)
        decay = forecast_decay(self.fit, block, notes) if self.forecast else np.zeros(block.size)
        noise = (
            self._noise(block, notes) * (1 - decay**2)
            if self.interval == "prediction"
            else np.zeros(block.size)
        )
        with np.errstate(all="ignore"):
            for index in (usable[start : start + step] for start in range(0, len(usable), step)):
                part = block if len(index) == block.size else block.take(index)
                rows = design_rows(
                    self.fit.design,
                    part,
                    exact=self.fit.solution.needs_extended_precision,
                    response=False,
                )
                fit[index] = self.fit.solution.fitted(rows)[:, 0]
                if self.interval:
                    variances = self._variances(rows, decay[index])
                    unseen = self._unseen_variances(rows, variances)
                    notes.add(index[np.isnan(unseen)], _NO_INTERVAL)
                    margin[index] = np.sqrt(variances + unseen + noise[index])
                for name, broken in self._broken_aliases(rows):
                    notes.add(
                        index[broken], f"extrapolation: the effect of {name} was not estimable"
                    )
        if decay.any():
            fit += decay * self.fit.number("last_residual")
        notes.blank_overflows(fit)
        if not self.interval:
            return {"fit": fit, "note": notes.texts}
        if not self.fit.df > 0:
            notes.add(notes.usable, "no interval: the fit has no residual degrees of freedom")
        margin *= t_critical(1 - self.level, self.fit.df)
        return {"fit": fit, "low": fit - margin, "high": fit + margin, "note": notes.texts}

    def _variances(self, rows: Rows, decay: Array) -> Array:
        if not decay.any():
            return self.fit.solution.variances(rows, self.fit.cov_factor)
        # The last residual was itself measured from the fitted line.
        own = self.fit.solution.apply(rows, self.fit.cov_factor)
        return row_norms(own - np.outer(decay, self.fit.details["last_spread"])) ** 2

    def _unseen_variances(self, rows: Rows, variances: Array) -> Array:
        """What a sandwich leaves out of the variance of each fitted value; NaN if it is unknown.

        A prediction interval assumes that all rows have one variance, so it can fill this in.
        """
        fit, unseen = self.fit, np.zeros(len(rows))
        if fit.options.se == "classic" or fit.is_perfect:
            return unseen
        if fit.blind is not None:
            unseen = fit.solution.variances(rows, DoubleDouble.of(fit.blind))
        if self.interval == "prediction":
            return unseen * fit.stats.sigma**2
        unit_errors = np.sqrt(fit.solution.variances(rows, fit.solution.inverse_cholesky))
        unknown = is_blind(np.sqrt(np.abs(unseen)), unit_errors)
        unknown |= fit.is_flat(np.sqrt(np.abs(variances)), unit_errors) & (unit_errors > 0)
        return np.where(unknown, np.nan, 0.0)

    def _noise(self, block: Block, notes: Notes) -> Array:
        spec, variance = self.fit.design.spec, self.fit.stats.sigma**2
        if self.weight is not None:
            return np.full(block.size, variance / self.weight)
        weights = spec.weights(block)
        if weights is None:
            if "weights" in spec.roles:
                notes.add(
                    notes.usable, f"no {spec.roles['weights']} given: the interval is for weight 1"
                )
            return np.full(block.size, variance)
        valid = (weights > 0) & np.isfinite(weights)
        notes.add(
            notes.usable & ~valid, f"no interval: {spec.roles['weights']} is not a positive weight"
        )
        return variance / np.where(valid, weights, np.nan)

    @cached_property
    def _aliases(self) -> tuple[Array, DoubleDouble, Array]:
        """The aliased rows, the combinations that were zero in the data, and their tolerances."""
        fit = self.fit
        rows, size = fit.design.reported[fit.aliased], len(fit.solution.inverse_cholesky)
        summary = fit.summary.seen_from(fit.solution.centring())
        root = fit.solution.inverse_cholesky
        if not fit.has_errors:
            root = DoubleDouble.zeros(size, 1)
            root[0] = fit.design.spec.intercept / summary.weight**0.5
        relations = -(root @ (root.T @ summary.gram[:size, rows]))
        relations[rows, np.arange(len(rows))] = 1.0
        typical = np.append(1.0, summary.uncentred_norms() / summary.weight**0.5)
        own = np.sqrt(summary.gram.hi.diagonal()[rows] / summary.weight)
        return rows, relations, 1e-6 * own + 1e-11 * (typical @ np.abs(relations.hi))

    def _broken_aliases(self, rows: Rows) -> list[tuple[str, Array]]:
        if not self.fit.aliased.any():
            return []
        aliased, relations, tolerance = self._aliases
        broken = np.abs(self.fit.solution.apply(rows, relations)) > tolerance
        return [
            (self.fit.design.name(aliased[j]), broken[:, j])
            for j in np.flatnonzero(broken.any(axis=0))
        ]
