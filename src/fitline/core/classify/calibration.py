"""Turn a classifier's scores into shares that match how often each class turns up."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fitline.core.arrays import Array
from fitline.core.solvers.newton.losses import softmax

_WIDEST_GAP = 20.0  # below the top score; further out, one odd row would set the slope
_RIDGE = 1e-3  # a shift common to the intercepts changes nothing, so something must settle it


@dataclass(frozen=True)
class Calibration:
    """softmax(slope * scores + intercepts): Platt's scaling, for any number of classes.

    What is learned from so many `rows` cannot vouch for certainty, so a tenth of a row is spread
    over the classes. Scores and shares are classes x rows.
    """

    slope: float
    intercepts: Array
    rows: int

    @staticmethod
    def identity(classes: int, rows: int) -> Calibration:
        return Calibration(1.0, np.zeros(classes), rows)

    @staticmethod
    def fitted(scores: Array, codes: Array, start: Calibration | None = None) -> Calibration:
        """By maximum likelihood, on targets just short of 0 and 1 so that there is a maximum."""
        classes, rows = scores.shape
        targets = (rows * (codes == np.arange(classes)[:, None]) + 1 / classes) / (rows + 1)
        flat = Calibration(0.0, np.log(targets.mean(axis=1)), rows)
        start = start or flat
        theta = _newton(_gaps(scores), targets, np.append(start.slope, start.intercepts))
        # Scores that point the wrong way are an artefact of the folds, and say nothing.
        return Calibration(float(theta[0]), theta[1:], rows) if theta[0] > 0 else flat

    def shares(self, scores: Array) -> Array:
        shares = softmax(self.slope * _gaps(scores) + self.intercepts[:, None])
        doubt = 0.1 / self.rows
        return (1 - doubt) * shares + doubt / len(shares)


def _gaps(scores: Array) -> Array:
    return np.maximum(scores - scores.max(axis=0), -_WIDEST_GAP)


def _newton(gaps: Array, targets: Array, theta: Array) -> Array:
    """theta is the slope and then the intercepts."""

    def at(theta: Array) -> tuple[float, Array]:
        shares = softmax(theta[0] * gaps + theta[1:, None])
        loss = -float(np.vdot(targets, np.log(np.maximum(shares, 1e-300))))
        return loss + _RIDGE / 2 * float(theta @ theta), shares

    value, shares = at(theta)
    for _ in range(50):
        errors, deviations = shares - targets, gaps - (shares * gaps).sum(axis=0)
        gradient = np.append(np.vdot(errors, gaps), errors.sum(axis=1)) + _RIDGE * theta
        weighted = shares * deviations
        hessian = np.diag(np.append(np.vdot(weighted, deviations), shares.sum(axis=1)) + _RIDGE)
        hessian[0, 1:] = hessian[1:, 0] = weighted.sum(axis=1)
        hessian[1:, 1:] -= shares @ shares.T
        step = np.linalg.solve(hessian, -gradient)
        if -gradient @ step < 1e-8:
            return theta + step
        while (trial := at(theta + step))[0] > value:
            step /= 2
        theta, (value, shares) = theta + step, trial
    return theta
