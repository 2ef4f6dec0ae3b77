"""What the parts of a fit's method have in common, and what an objective has to know."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from fitline.core.arrays import Array
from fitline.core.summary.double_double import DoubleDouble
from fitline.core.summary.rows import Rows
from fitline.formula.specification import Specification
from fitline.passes.model_frame import ModelFrame
from fitline.passes.regression import Regression, ResidualBlock
from fitline.passes.summaries import Summariser

if TYPE_CHECKING:
    from fitline.methods.state import Fit


class Method:
    """One choice in the making of a fit, such as its loss or its errors, with what that found."""

    needs_all_rows: ClassVar[bool] = False  # so that the fit cannot be updated

    def words(self, fit: Fit) -> str:
        """Its part of the line that names the method."""
        return ""

    def handled(self) -> dict[str, str]:
        """The findings that it allows for, each with a sentence that says how."""
        return {}

    def details(self) -> dict[str, Any]:
        """What the user sees of it in `model.details`."""
        return {}

    def record(self) -> dict[str, Any]:
        """What a saved model holds of it, under `details`. These keys are part of the format."""
        return self.details()


@dataclass(frozen=True)
class Objective(Method):
    """What a fit minimises. The defaults are those of a loss that is already a sum of squares.

    One that `iterates` goes round the loop in `reweighting`: each round solves the least-squares
    problem of its `working_rows`, directly or with a penalty.
    """

    iterates: ClassVar[bool] = False
    loss_name: ClassVar[str] = "squared error"  # of what `losses` adds up

    reweights_information: ClassVar[bool] = False  # so that each round has a new inverse_cholesky

    def prepared(self, frame: ModelFrame) -> Self:
        """With what it has to know of the response."""
        return self

    def restored(self, record: Mapping[str, Any], spec: Specification) -> Self:
        return self

    def first_rows(self, rows: Summariser) -> Summariser:
        """Rows whose least-squares fit is the place to start."""
        return rows

    def at(self, fit: Fit, regression: Regression) -> Self:
        """With what it estimates besides the coefficients, given the regression's."""
        return self

    def working_rows(self, part: ResidualBlock) -> Rows:
        """Rows whose least-squares fit is the next step of the coefficients."""
        return part.rows.with_targets(part.residuals, part.rows.weights)

    def tolerance(self, fit: Fit) -> float:
        """The loop ends when a step moves the weighted fitted values by less than this."""
        return 1e-10

    def losses(self, part: ResidualBlock, fitted: Array) -> Array:
        """How far the rows are, in all, from each column of linear predictors."""
        return part.weights @ (part.rows.targets - fitted) ** 2

    def safe_movement(self, fit: Fit) -> float:
        """A step that moves the weighted fitted values by more than this may overshoot.

        Zero says that any step may leave the domain of the loss.
        """
        return float("inf")

    def typical_weight(self) -> float:
        """Of a working row whose own weight is 1."""
        return 1.0

    def without_runaways(self, fit: Fit, regression: Regression, step: DoubleDouble) -> Fit | None:
        """If the loss falls for ever along the step: the fit with that direction set aside."""
        return None

    def misfit(self, regression: Regression) -> float:
        """What `stats.deviance` should be for these rows."""
        return regression.squared_residuals()

    def concluded(self, fit: Fit, regression: Regression, converged: bool) -> Fit:
        """The fit, which is at its minimum, with its statistics and its classic errors."""
        return fit

    def inverse_link(self, linear: Array) -> Array:
        return linear

    def lead(self) -> list[str]:
        """Lines that the printout gives before the coefficients."""
        return []

    def scores(self, regression: Regression) -> Regression:
        """The least-squares problem that has the fit as its answer, and the same scores.

        Sandwich errors and the checks work from that.
        """
        return regression

    def hessian(self, regression: Regression) -> Array | None:
        """In the orthonormal basis of `scores`. None stands for the identity."""
        return None

    def robust_scale(self) -> float | None:
        """A standard deviation of the errors that no outlier inflates, if it has one."""
        return None
