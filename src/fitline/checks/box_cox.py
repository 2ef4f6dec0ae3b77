"""The power of the response that makes the errors most nearly normal and even (Box and Cox)."""

from typing import NamedTuple

import numpy as np

from fitline.checks.finding import CannotRun
from fitline.core.arrays import Array
from fitline.core.search import minimise
from fitline.formula.expressions import text_of
from fitline.passes.regression import Regression, ResidualBlock

_WIDEST = 4.0
_HALF_CHI2 = 1.9207294103470620  # half the 95% point of chi-square with one degree of freedom


class BoxCox(NamedTuple):
    """The power of most likelihood, 0 standing for the logarithm, and its 95% interval."""

    power: float
    low: float
    high: float


def box_cox(regression: Regression) -> BoxCox:
    design, n = regression.design, regression.count
    if design.spec.offsets or design.spec.absorbed:
        raise CannotRun("Box-Cox does not go with an offset or with absorbed effects.")
    if design.ranges[text_of(design.spec.response)][0] <= 0:
        raise CannotRun("Box-Cox needs a response that is above zero in every row.")
    if not design.spec.intercept or regression.df_resid < 2:
        raise CannotRun("Box-Cox needs an intercept, and two more rows than coefficients.")
    mean_log = regression.reduce(lambda part: np.log(part.rows.targets).sum()) / n

    def deviance(powers: Array) -> Array:
        """Minus the log-likelihood. Dividing y by its geometric mean takes care of the Jacobian."""

        def sums(part: ResidualBlock) -> tuple[Array, ...]:
            logs = np.log(part.rows.targets) - mean_log
            powered = np.expm1(np.minimum(logs * powers, 300)) / np.where(powers == 0, 1, powers)
            values = np.where(powers == 0, logs, powered)
            return part.weights @ values**2, part.project(values)

        squares, along = regression.sums(sums, width=len(powers))
        rss = np.maximum(squares - (along**2).sum(axis=0), 1e-15 * squares + 1e-300)
        return n / 2 * np.log(rss)

    power, step = minimise(deviance, -_WIDEST, _WIDEST, rounds=4), 0.05
    left, middle, right = deviance(power + step * np.arange(-1, 2))
    reach = step * (2 * _HALF_CHI2 / max(left - 2 * middle + right, 1e-12)) ** 0.5
    return BoxCox(power, power - reach, power + reach)
