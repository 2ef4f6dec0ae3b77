"""Stochastic and mini-batch gradient descent."""

import numpy as np

from fitline.core.arrays import Array, spread_sample
from fitline.core.runtime.shuffling import shuffle
from fitline.core.solvers.descent.batch import Epochs, steepest_curvature
from fitline.core.solvers.descent.kernels import dense_epoch, sparse_epoch
from fitline.core.solvers.descent.losses import RowLoss
from fitline.core.solvers.penalty import Penalty


class Stepper:
    """Takes passes of steps over the rows of a loss, `batch` rows to a step."""

    def __init__(
        self, loss: RowLoss, penalty: Penalty, batch: int, random: np.random.Generator | None
    ) -> None:
        self.loss, self.penalty, self.random = loss, penalty, random
        self.count, self.width = loss.x.shape
        self.batch, self.order = min(batch, self.count), np.arange(self.count)
        if not isinstance(loss.x, np.ndarray):
            entries = np.bincount(loss.x.indices, minlength=self.width)
            self.rarity = self.count / np.maximum(entries, 1)

    def curvatures(self) -> tuple[float, float]:
        """Of the whole loss, and of a typical batch, both judged from a sample of the rows."""
        loss, index = self.loss, spread_sample(self.count, 2000)
        scaling, x = loss.scaling, loss.x[index]
        weights = loss.weights[index] + 1e-12
        whole = steepest_curvature(RowLoss(x, loss.y[index], weights, scaling), 1 + self.width)
        centred = x - scaling.centre if isinstance(x, np.ndarray) else x
        squares = (centred * centred) @ scaling.inverse_scale**2 + scaling.intercept
        row = float(np.mean(weights * squares))
        return whole, whole + row / self.batch

    def run(
        self, theta: Array, rate: float, anchors: Array, drift: Array, *, guarded: bool
    ) -> tuple[Array, Array]:
        """The last point of one pass, and its average point."""
        loss, scaling, theta = self.loss, self.loss.scaling, theta.copy()
        if self.random is not None:
            shuffle(self.order, self.random)
        rows = loss.y, loss.weights, self.order, self.batch
        units = scaling.inverse_scale, float(scaling.intercept)
        penalty = self.penalty.l1, self.penalty.l2
        steps = *units, theta, rate, loss.bend, anchors, drift, *penalty, guarded
        if isinstance(loss.x, np.ndarray):
            return theta, dense_epoch(loss.x, *rows, scaling.centre, *steps)
        sparse_epoch(loss.x.indptr, loss.x.indices, loss.x.data, self.rarity, *rows, *steps)
        return theta, theta

    def plain(self, theta: Array, rate: float, *, guarded: bool) -> Array:
        return self.run(theta, rate, np.zeros(self.count), np.zeros(len(theta)), guarded=guarded)[0]


def textbook_epochs(stepper: Stepper, theta: Array, learning_rate: float) -> Epochs:
    """theta <- theta - learning_rate * 2/m X'(prediction - y), for each batch of m rows."""
    while True:
        theta = stepper.plain(theta, 2 * learning_rate, guarded=False)
        yield theta, *stepper.loss.at(theta)


def variance_reduced_epochs(stepper: Stepper, theta: Array) -> Epochs:
    """SVRG (Johnson and Zhang, 2013): the noise of the steps dies away as the minimum nears."""
    loss, penalty = stepper.loss, stepper.penalty
    whole, of_batch = stepper.curvatures()
    # Many small steps average out their noise; few steps must each go as far as is safe.
    rate = min(0.5 / of_batch, max(0.02 / of_batch, 2000 * stepper.batch / stepper.count / whole))
    value, gradient = loss.at(theta)
    while True:
        anchors = np.clip(loss.residuals, -loss.bend, loss.bend)
        new = stepper.run(theta, rate, anchors, gradient, guarded=True)[1]
        new_value, new_gradient = loss.at(new)
        if np.any(penalty.l1):  # an average has no exact zeros, and one full step brings them back
            new = penalty.proximal(new - new_gradient * (0.5 / whole), 0.5 / whole)
            new_value, new_gradient = loss.at(new)
        if not new_value + penalty.value(new) <= (value + penalty.value(theta)) * (1 + 1e-12):
            rate /= 2
            new, (new_value, new_gradient) = theta, loss.at(theta)
        theta, value, gradient = new, new_value, new_gradient
        yield theta, value, gradient
