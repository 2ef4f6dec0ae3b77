"""ns(x, df), which is R's natural spline, and s(x), whose roughness the fit penalises."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from fitline.core import splines
from fitline.core.arrays import Array
from fitline.core.summary.double_double import rounded
from fitline.errors import DataError, FormulaError, quoted
from fitline.formula.bases.basis import Basis, Sample
from fitline.formula.expressions import Expression, text_of
from fitline.tables.block import Block

_KNOTS = 12  # of a smooth, unless the rows or the values are too few
_OUTLINE = 400  # quantiles, whose distinct values stand for those of the data


@dataclass(frozen=True, eq=False)
class Spline(Basis):
    """`values` are those of each column at the `knots`. `size` is the number that was asked for."""

    size: int | None = None
    knots: Array = field(default_factory=lambda: np.empty(0))
    values: Array = field(default_factory=lambda: np.empty(0))

    needs_all_rows: ClassVar[bool] = True

    @property
    def labels(self) -> list[str]:
        return [str(number) for number in range(1, len(self.knots))]

    def columns(self, arguments: Sequence[Any], centred: bool, exact: bool) -> list[Any]:
        return list(splines.evaluate(self.knots, self.values, rounded(arguments[0])))

    def save(self, record: dict[str, Any]) -> None:
        record.setdefault("splines", {})[self.text] = {"knots": self.knots, "values": self.values}

    def restored(self, record: Mapping[str, Any]) -> Self:
        return replace(self, **record["splines"][self.text])


class NaturalSpline(Spline):
    SETTINGS: ClassVar[Mapping[str, type]] = {"df": int}

    @classmethod
    def of_call(cls, arguments: tuple[Expression, ...], settings: Mapping[str, Any]) -> Self:
        x = text_of(arguments[0])
        if "df" not in settings:
            raise FormulaError(
                f"ns needs its degrees of freedom: ns({x}, 4). s({x}) finds its own."
            )
        return cls(f"ns({x}, {settings['df']})", arguments, settings["df"])

    def learned(self, sample: Sample) -> Self:
        assert sample.quantiles is not None and self.size is not None
        spec, argument = sample.spec, self.arguments[0]

        def values(block: Block) -> Array:
            """As in R, rows that were dropped for the sake of other columns count."""
            parts = [spec.values(argument, rows) for rows in (block, block.rest) if rows]
            own = np.concatenate(parts)
            return own[np.isfinite(own)]

        knots = sample.quantiles(values, np.arange(self.size + 1) / self.size)
        if not np.diff(knots).all():
            x = self.argument_texts[0]
            raise DataError(
                f"{quoted(x)} has so many equal values that the knots of {self.text} coincide. "
                f"Lower the degrees of freedom, or use s({x})."
            )
        return replace(self, knots=knots, values=splines.basis_of_r(knots))


@dataclass(frozen=True, eq=False)
class Smooth(Spline):
    """The penalty is the sum of each column's `roughness` times its squared coefficient."""

    roughness: Array = field(default_factory=lambda: np.empty(0))

    SETTINGS: ClassVar[Mapping[str, type]] = {"k": int}

    @classmethod
    def of_call(cls, arguments: tuple[Expression, ...], settings: Mapping[str, Any]) -> Self:
        size = settings.get("k")
        if size is not None and size < 3:
            raise FormulaError("A smooth needs k = 3 knots or more.")
        return cls(f"s({text_of(arguments[0])}{f', k = {size}' if size else ''})", arguments, size)

    def learned(self, sample: Sample) -> Self:
        assert sample.quantiles is not None
        spec, argument = sample.spec, self.arguments[0]
        # Whole ranks give values of the data, so that no knot falls between two ties.
        last = sample.survey.tally.used - 1
        shares = np.unique(np.rint(np.linspace(0, last, _OUTLINE))) / max(last, 1)
        outline = sample.quantiles(lambda block: spec.values(argument, block), shares)
        distinct = np.unique(outline)
        if len(distinct) < 3:  # a rare value may fall between the quantiles
            distinct = sample.survey.outlines[self.argument_texts[0]]
            outline = np.append(outline, distinct)
        if len(distinct) < 3:
            raise DataError(
                f"{self.text} needs three different values of {quoted(self.argument_texts[0])} or "
                "more. Use the column as it is."
            )
        count = min(self.size or self._default_size(sample), len(distinct))
        knots = distinct[np.rint(np.linspace(0, len(distinct) - 1, count)).astype(int)]
        values, roughness = splines.basis_by_roughness(knots, outline)
        return replace(self, knots=knots, values=values, roughness=roughness)

    def _default_size(self, sample: Sample) -> int:
        """All the smooths together take at most half as many columns as there are rows."""
        smooths = [sum(isinstance(f, Smooth) for f in term) for term in sample.spec.terms]
        room = sample.survey.tally.used / 2 / np.count_nonzero(smooths)
        return int(np.clip(1 + room ** (1 / max(smooths)), 3, _KNOTS))

    def save(self, record: dict[str, Any]) -> None:
        super().save(record)
        record["splines"][self.text]["roughness"] = self.roughness
