"""What the parts of a fit's method have in common, and what an objective has to know."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from fitline.core.arrays import Array
from fitline.core.summary.rows import Rows
from fitline.passes.regression import Regression, ResidualBlock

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

    def restored(self, record: Mapping[str, Any]) -> Self:
        return self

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

    def concluded(self, fit: Fit, regression: Regression, converged: bool) -> Fit:
        """The fit, which is at its minimum, with its statistics and its classic errors."""
        return fit

    def inverse_link(self, linear: Array) -> Array:
        return linear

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
