"""The regression that is being checked, with the passes that several checks share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

from fitline.checks.finding import CannotRun
from fitline.checks.influence import Overview
from fitline.formula.basis_change import BasisChange
from fitline.methods.state import Fit
from fitline.passes.model_frame import ModelFrame
from fitline.passes.regression import Regression

if TYPE_CHECKING:
    from fitline.methods.families.likelihood import Likelihood


@dataclass(frozen=True)
class Subject:
    """`handled` names the findings that the model allows for, each with how.

    `ordered` is None where times repeat, so that no row has one before it.
    `differenced` rows, those of AR(1) errors, no longer line up with the data's predictors.
    `unclipped` has the residuals as they are, where those of `regression` are clipped.
    `fit` is given for a family, whose checks need more than its working rows.
    """

    regression: Regression
    ordered: Regression | None
    change: BasisChange
    perfect: bool
    differenced: bool
    handled: dict[str, str]
    unclipped: Regression | None = None
    fit: Fit | None = None
    frame: ModelFrame | None = None
    is_trial: bool = False  # of a remedy, for which only what is flagged matters

    @property
    def likelihood(self) -> "Likelihood | None":
        return None if self.fit is None else self.fit.likelihood

    @cached_property
    def dispersion(self) -> float:
        assert self.fit is not None and self.likelihood is not None
        return self.likelihood.scatter(self.fit)

    @cached_property
    def overview(self) -> Overview:
        if self.likelihood is None:
            return Overview.of(self.regression)
        from fitline.checks.families.influence import overview_columns

        extra_df = self.regression.extra_df
        columns = partial(overview_columns, self.likelihood, self.dispersion, extra_df=extra_df)
        return Overview.of(self.regression, columns)

    def require_residuals(self, degrees_of_freedom: int) -> None:
        spare = self.regression.df_resid
        if spare < degrees_of_freedom:
            raise CannotRun(
                f"Too few rows: this check needs {degrees_of_freedom} more rows than coefficients, "
                f"and there are {spare} more."
            )
        if self.perfect:
            raise CannotRun("The fit is perfect, so there are no residuals to examine.")

    def places(self, rows: Sequence[int], shown: int = 4) -> str:
        names = [self.regression.dataset.place(row) for row in rows[:shown]]
        origin = " of " + self.regression.dataset.places[0].origin
        if all(name.endswith(origin) for name in names):
            names = [name.removesuffix(origin) for name in names]
        return ", ".join(names) + (f" and {len(rows) - shown:,} more" if len(rows) > shown else "")
