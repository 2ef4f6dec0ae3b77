"""Set up a gradient descent from its settings, and run it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from fitline.core.arrays import Array, Sparse
from fitline.core.solvers.descent.batch import (
    Epochs,
    accelerated_epochs,
    steepest_curvature,
    textbook_epochs,
)
from fitline.core.solvers.descent.losses import HUBER_BEND, Loss, RowLoss, SummaryLoss
from fitline.core.solvers.penalty import Penalty
from fitline.core.solvers.quadratic import Quadratic
from fitline.core.solvers.scaling import Moments, Scaling
from fitline.errors import DataError, DivergenceError

Start = tuple[float, Array] | None  # an intercept and coefficients
_SCALE_ROUNDS = 60


@dataclass(frozen=True)
class Descent:
    """`losses` has the mean loss plus twice the penalty after each epoch.

    `optimality` is the largest entry of the gradient, less what the penalty excuses, with the
    columns and the target scaled to 1. No unit changes it, and it is 0 at the minimum.
    """

    theta: Array
    losses: list[float]
    optimality: float
    converged: bool


@dataclass(frozen=True)
class Plan:
    """The settings of a descent.

    `batch` is the rows to a step, None for all. `learning_rate` is None to take it from the data.

    `bend` is where Huber's loss turns straight: infinite for the squared loss, and None to follow
    the residuals. `random` shuffles the rows.
    """

    intercept: bool
    penalty: Penalty
    tolerance: float = 1e-12
    most_epochs: int = 100_000
    learning_rate: float | None = None
    scale: bool = True
    batch: int | None = None
    bend: float | None = np.inf
    random: np.random.Generator | None = None
    tick: Callable[[int], None] = field(default=lambda _: None)

    def scaling(self, moments: Moments, centre: bool = True) -> Scaling:
        if not self.scale:
            return Scaling.none(len(moments.x_mean), self.intercept)
        return moments.standardising(self.intercept, centre, float(self.penalty.l2))


def descend_summary(
    quadratic: Quadratic, plan: Plan, start: Start = None
) -> tuple[Descent, Scaling]:
    moments = Moments.of(quadratic)
    loss = SummaryLoss(quadratic, plan.scaling(moments))
    return _run(loss, moments, plan, _first_point(loss.scaling, start)), loss.scaling


def row_loss(
    x: Array | Sparse, y: Array, weights: Array | None, moments: Moments, plan: Plan
) -> RowLoss:
    # Centring would make a sparse row's step touch every column.
    scaling = plan.scaling(moments, centre=plan.batch is None or isinstance(x, np.ndarray))
    return RowLoss(scaling.ready(x), y, weights, scaling)


def resisting_outliers(moments: Moments, y: Array, intercept: bool) -> Moments:
    """With the target's centre and spread from medians, so that one wild value sets no scale."""
    centre = float(np.median(y)) if intercept else 0.0
    variance = float(np.median(np.abs(y - centre))) ** 2 or moments.y_variance
    return replace(moments, y_mean=centre, y_variance=variance)


def descend_rows(loss: RowLoss, moments: Moments, plan: Plan) -> Descent:
    theta = _first_point(loss.scaling, None)
    if plan.bend is not None:
        loss.bend = plan.bend
        return _run(loss, moments, plan, theta)
    # Huber's bend and the fit depend on each other, so they are found in turn.
    losses: list[float] = []
    change, floor = 1.0, 1e-9 * moments.y_variance**0.5 + 1e-300
    for _ in range(_SCALE_ROUNDS):
        loss.at(theta)
        bend = max(HUBER_BEND * loss.robust_scale(), floor)
        change, loss.bend = min(abs(loss.bend - bend) / bend, 1.0), bend
        settled = change <= max(plan.tolerance, 1e-7)
        rough = 0.0 if settled else 1e-3 * change * bend / (moments.y_variance**0.5 + bend)
        tolerance, left = max(plan.tolerance, rough), plan.most_epochs - len(losses)
        stage = _run(loss, moments, replace(plan, tolerance=tolerance, most_epochs=left), theta)
        theta, losses = stage.theta, losses + stage.losses
        if settled or len(losses) >= plan.most_epochs:
            break
    if bend <= 10 * floor or not settled:
        _refuse_ties(loss)
    return replace(stage, losses=losses, converged=stage.converged and settled)


def _refuse_ties(loss: RowLoss) -> None:
    """A level line through a majority of equal targets has a median residual of zero."""
    _, which = np.unique(loss.y, return_inverse=True)
    shares = np.bincount(which, loss.weights) / loss.weights.sum()
    if 0.5 < shares.max() < 1 - 1e-12:
        raise DataError(
            f"{shares.max():.0%} of y is one value, so Huber's scale falls to zero and all the "
            "other rows count as outliers. Give epsilon, or use loss='squared'."
        )


def pass_once(loss: RowLoss, moments: Moments, plan: Plan, start: Start) -> Descent:
    """One pass over a batch of a stream whose `moments` are known.

    Its steps shorten as the stream grows.
    """
    from fitline.core.solvers.descent.stochastic import Stepper

    theta = _first_point(loss.scaling, start)
    loss.at(theta)
    loss.bend = plan.bend or max(HUBER_BEND * loss.robust_scale(), 1e-300)
    if plan.learning_rate:
        return replace(_run(loss, moments, replace(plan, most_epochs=1), theta), converged=False)
    penalty = loss.scaling.penalty(plan.penalty)
    stepper = Stepper(loss, penalty, plan.batch or 1, plan.random)
    typical = 1 + len(theta) / stepper.batch  # the curvature of a batch of standardised rows
    curvature = typical if plan.scale else stepper.curvatures()[1]
    slowing = (1 + moments.weight / stepper.batch / (20 * typical)) ** 0.75
    theta = stepper.plain(theta, 0.5 / curvature / slowing, guarded=True)
    return Descent(theta, [2 * (loss.at(theta)[0] + penalty.value(theta))], np.nan, False)


def _first_point(scaling: Scaling, start: Start) -> Array:
    return np.zeros(1 + len(scaling.centre)) if start is None else scaling.point(*start)


def _run(loss: Loss, moments: Moments, plan: Plan, start: Array) -> Descent:
    """Run until optimal. A loss that ends above the ceiling and is still rising has diverged."""
    penalty = loss.scaling.penalty(plan.penalty)
    penalised = np.any(penalty.l1) or np.any(penalty.l2)
    epochs, safe_rate = _method(loss, penalty, plan, start)
    at_start = 2 * (loss.at(start)[0] + penalty.value(start))
    ceiling = max(at_start, moments.y_variance) * (1.001 if plan.batch is None else 10)
    sizes = moments.sizes(loss.scaling)  # the natural sizes of the gradient's entries
    losses: list[float] = []
    with np.errstate(all="ignore"):
        for theta, value, gradient in epochs:
            losses.append(2 * (value + penalty.value(theta)) if penalised else 2 * value)
            violations = penalty.violations(theta, -gradient) if penalised else np.abs(gradient)
            optimality = float((violations / sizes).max())
            converged = optimality <= plan.tolerance
            finished = converged or len(losses) >= plan.most_epochs
            rising = losses[-1] > ceiling and (len(losses) == 1 or losses[-1] > losses[-2])
            exploded = not losses[-1] <= 1e6 * ceiling + 1e-300
            if exploded or (finished and rising and not converged):
                raise DivergenceError(
                    f"Gradient descent diverged: the loss is {losses[-1]:.3g} after {len(losses)} "
                    f"epochs. Use learning_rate={safe_rate():.2g} or less, or "
                    "learning_rate='auto'."
                )
            if finished:
                break
            plan.tick(1)
    return Descent(theta, losses, optimality, converged)


def _method(
    loss: Loss, penalty: Penalty, plan: Plan, theta: Array
) -> tuple[Epochs, Callable[[], float]]:
    """The epochs that the plan asks for, and a way to find a safe learning rate."""
    rate = plan.learning_rate
    if plan.batch is None:
        if rate:
            epochs = textbook_epochs(loss, penalty, theta, rate)
        else:
            epochs = accelerated_epochs(loss, penalty, theta, quadratic=plan.bend == np.inf)
        return epochs, lambda: 0.5 / steepest_curvature(loss, len(theta))
    from fitline.core.solvers.descent import stochastic  # loads Numba

    assert isinstance(loss, RowLoss)
    stepper = stochastic.Stepper(loss, penalty, plan.batch, plan.random)
    if rate:
        epochs = stochastic.textbook_epochs(stepper, theta, rate)
    else:
        epochs = stochastic.variance_reduced_epochs(stepper, theta)
    return epochs, lambda: 0.1 / stepper.curvatures()[1]
