"""Exponential families and their links, as functions of the linear predictor `eta`.

Nothing goes by way of the mean where that would round a probability to 0 or 1. The notation is that
of McCullagh and Nelder, Generalized Linear Models (1989). A row's `size` is its number of trials,
its exposure or its gamma shape: its variance is that of a row of size 1, divided by the size.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from fitline.core.arrays import Array

_LARGEST_EXPONENT = 200.0  # a trial step may go far, and its weights must still be squared
POISSON_THETA = 1e12  # a negative binomial of this theta is the Poisson


def _exp(eta: Any) -> Any:
    return np.exp(np.clip(eta, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))


@dataclass(frozen=True)
class Family:
    """The defaults are for a positive mean with the log link."""

    link: str = "log"

    name: ClassVar[str]
    discrete: ClassVar[bool] = True  # then the dispersion is 1, and is not estimated

    @property
    def is_canonical(self) -> bool:
        """Whether the observed information is the expected."""
        return False

    def mean(self, eta: Any) -> Any:
        return np.exp(eta)

    def linear(self, mean: Any) -> Any:
        return np.log(mean)

    def mean_interval(self, eta: Array, margin: Array) -> list[Array]:
        return [self.mean(eta - margin), self.mean(eta + margin)]

    def start(self, y: Array, size: Any, overall: float) -> Array:
        """A mean near each response and inside the range, given the mean of them all."""
        return y + min(overall, 1.0) / 2

    def bound(self, y: Array) -> Array:
        """-1 or 1 for a row that is fitted best at eta = -inf or inf, and 0 for the others."""
        return -1.0 * (y == 0)

    def variance(self, mean: Any) -> Any:
        raise NotImplementedError

    def derivatives(self, y: Array, eta: Array, observed: bool) -> tuple[Array, Array]:
        """Of the log-likelihood in eta: the score, and the observed or expected information."""
        raise NotImplementedError

    def deviances(self, y: Array, eta: Array) -> Array:
        raise NotImplementedError

    def saturated(self, y: Array, size: Any) -> Array:
        """The log density of each row, were its mean its own value."""
        raise NotImplementedError

    def tails(self, y: Array, mean: Array, size: Any) -> tuple[Array, Array]:
        """The chances of less than y, and of more."""
        raise NotImplementedError

    def interval(self, mean: Array, size: Any, mean_variance: Array, tail: float) -> list[Array]:
        """Quantiles of a new row, with the variance of its fitted mean added to its own."""
        inverse_theta = (self.variance(mean) - mean + mean_variance) / np.maximum(mean**2, 1e-300)
        family = NegativeBinomial(theta=1 / np.maximum(inverse_theta, 1 / POISSON_THETA))
        return [count / size for count in _count_quantiles(family, mean * size, 1.0, tail)]


def _count_quantiles(family: Family, mean: Array, size: Any, tail: float) -> list[Array]:
    """By bisection on the whole numbers, from Chebyshev's bound."""
    top = np.ceil(size * (mean + np.sqrt(family.variance(mean) / size / tail)))
    quantiles = []
    for above in (1 - tail, tail):
        low, high = np.full(len(mean), -1.0), top
        for _ in range(int(np.log2(np.max(top[np.isfinite(top)], initial=0.0) + 1)) + 1):
            middle = np.ceil((low + high) / 2)
            enough = family.tails(middle / size, mean, size)[1] <= above
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        quantiles.append(high)
    return quantiles


@dataclass(frozen=True)
class Binomial(Family):
    link: str = "logit"

    name: ClassVar[str] = "binomial"

    @property
    def is_canonical(self) -> bool:
        return self.link == "logit"

    def mean(self, eta: Any) -> Any:
        if self.link == "cloglog":
            return -np.expm1(-np.exp(np.minimum(eta, _LARGEST_EXPONENT)))
        return special.expit(eta) if self.link == "logit" else special.ndtr(eta)

    def linear(self, mean: Any) -> Any:
        if self.link == "cloglog":
            return np.log(-np.log1p(-mean))
        return np.log(mean / (1 - mean)) if self.link == "logit" else special.ndtri(mean)

    def start(self, y: Array, size: Any, overall: float) -> Array:
        return (size * y + overall) / (size + 1)

    def bound(self, y: Array) -> Array:
        return 1.0 * (y == 1) - (y == 0)

    def variance(self, mean: Any) -> Any:
        return mean * (1 - mean)

    def _log_chances(self, eta: Array) -> tuple[Array, Array]:
        """log p and log(1 - p)."""
        if self.link == "logit":
            shared = np.log1p(np.exp(-np.abs(eta)))
            return np.minimum(eta, 0.0) - shared, np.minimum(-eta, 0.0) - shared
        if self.link == "probit":
            return special.log_ndtr(eta), special.log_ndtr(-eta)
        hazard = _exp(eta)
        return np.log(-np.expm1(-hazard)), -hazard

    def derivatives(self, y: Array, eta: Array, observed: bool) -> tuple[Array, Array]:
        # `up` is the slope of log p and `down` that of -log(1 - p); each `bend` is a curvature.
        if self.link == "logit":
            odds = _exp(eta)
            up = 1 / (1 + odds)
            down = odds * up
            return y * up - (1 - y) * down, up * down
        if self.link == "probit":
            up, down = ((2 / np.pi) ** 0.5 / special.erfcx(s * eta / 2**0.5) for s in (-1, 1))
            up_bend, down_bend = up * (up + eta), down * (down - eta)
        else:
            down = down_bend = _exp(eta)
            up = down * np.exp(-down) / -np.expm1(-down)
            up_bend = up * np.maximum(down + up - 1, 0.0)
        information = y * up_bend + (1 - y) * down_bend if observed else up * down
        return y * up - (1 - y) * down, information

    def deviances(self, y: Array, eta: Array) -> Array:
        log_p, log_q = self._log_chances(eta)
        return 2 * (_entropy_terms(y) - y * log_p - (1 - y) * log_q)

    def saturated(self, y: Array, size: Any) -> Array:
        if np.ndim(size) == 0 and size == 1:
            return np.zeros(len(y))
        ways = -np.log1p(size) - special.betaln(size * y + 1, size * (1 - y) + 1)
        return ways + size * _entropy_terms(y)

    def tails(self, y: Array, mean: Array, size: Any) -> tuple[Array, Array]:
        if np.ndim(size) == 0 and size == 1:
            return (1 - mean) * (y > 0), mean * (y < 1)
        events, others = np.rint(size * y), np.rint(size * (1 - y))
        below = np.where(events > 0, special.betaincc(events, others + 1, mean), 0.0)
        return below, np.where(others > 0, special.betainc(events + 1, others, mean), 0.0)

    def interval(self, mean: Array, size: Any, mean_variance: Array, tail: float) -> list[Array]:
        trials = np.rint(1 / (1 / size + mean_variance / np.maximum(self.variance(mean), 1e-300)))
        trials = np.maximum(trials, 1.0)
        return [count / trials for count in _count_quantiles(self, mean, trials, tail)]


def _entropy_terms(y: Array) -> Any:
    if not (y * (1 - y)).any():
        return 0.0
    return special.xlogy(y, y) + special.xlogy(1 - y, 1 - y)


@dataclass(frozen=True)
class Poisson(Family):
    name: ClassVar[str] = "Poisson"

    @property
    def is_canonical(self) -> bool:
        return True

    def variance(self, mean: Any) -> Any:
        return mean

    def derivatives(self, y: Array, eta: Array, observed: bool) -> tuple[Array, Array]:
        mean = _exp(eta)
        return y - mean, mean

    def deviances(self, y: Array, eta: Array) -> Array:
        mean = _exp(eta)
        return 2 * (special.xlogy(y, y / mean) - (y - mean))

    def saturated(self, y: Array, size: Any) -> Array:
        count = size * y
        return special.xlogy(count, count) - count - special.gammaln(count + 1)

    def tails(self, y: Array, mean: Array, size: Any) -> tuple[Array, Array]:
        count, expected = np.rint(size * y), size * mean
        below = np.where(count > 0, special.gammaincc(count, expected), 0.0)
        return below, special.gammainc(count + 1, expected)


@dataclass(frozen=True)
class NegativeBinomial(Family):
    theta: Any = 1.0

    name: ClassVar[str] = "negative binomial"

    def variance(self, mean: Any) -> Any:
        return mean + mean**2 / self.theta

    def derivatives(self, y: Array, eta: Array, observed: bool) -> tuple[Array, Array]:
        mean = _exp(eta)
        share = self.theta / (self.theta + mean)
        expected = mean * share
        information = expected * (self.theta + y) / (self.theta + mean) if observed else expected
        return (y - mean) * share, information

    def _log_ratio(self, y: Array, mean: Array) -> Array:
        """log((theta + y) / (theta + mean))."""
        change = (y - mean) / (self.theta + mean)
        far = np.log((self.theta + y) / (self.theta + mean))
        return np.where(change > -0.5, np.log1p(np.maximum(change, -0.5)), far)

    def deviances(self, y: Array, eta: Array) -> Array:
        mean = _exp(eta)
        return 2 * (special.xlogy(y, y / mean) - (y + self.theta) * self._log_ratio(y, mean))

    def saturated(self, y: Array, size: Any) -> Array:
        theta = self.theta
        ways = -np.log(theta + y) - special.betaln(theta, y + 1)
        return ways - theta * np.log1p(y / theta) + special.xlogy(y, y / (theta + y))

    def theta_scores(self, y: Array, eta: Array) -> Array:
        """The slope of the log-likelihood in theta, arranged so that a large theta loses little."""
        mean = _exp(eta)
        of_gammas = _digamma_less_log(self.theta + y) - _digamma_less_log(np.array([self.theta]))
        return of_gammas + self._log_ratio(y, mean) - (y - mean) / (self.theta + mean)

    def tails(self, y: Array, mean: Array, size: Any) -> tuple[Array, Array]:
        chance = mean / (self.theta + mean)
        below = np.where(y > 0, special.betaincc(y, self.theta, chance), 0.0)
        return below, special.betainc(y + 1, self.theta, chance)


def _digamma_less_log(x: Array) -> Array:
    square = x**-2.0
    series = -0.5 / x - square * (1 / 12 - square * (1 / 120 - square / 252))
    small = x < 100
    series[small] = special.digamma(x[small]) - np.log(x[small])
    return series


@dataclass(frozen=True)
class Gamma(Family):
    """With the inverse or identity link, a negative eta has no mean."""

    name: ClassVar[str] = "gamma"
    discrete: ClassVar[bool] = False

    def mean(self, eta: Any) -> Any:
        if self.link == "log":
            return np.exp(eta)
        with np.errstate(divide="ignore"):
            return self.linear(np.where(eta < 0, np.nan, eta))

    def linear(self, mean: Any) -> Any:
        if self.link == "log":
            return np.log(mean)
        return 1 / mean if self.link == "inverse" else mean

    def start(self, y: Array, size: Any, overall: float) -> Array:
        return y

    def mean_interval(self, eta: Array, margin: Array) -> list[Array]:
        if self.link == "log":
            return super().mean_interval(eta, margin)
        ends = self.mean(np.maximum(eta - margin, 0.0)), self.mean(eta + margin)
        return [np.where(eta > 0, end, np.nan) for end in (np.minimum(*ends), np.maximum(*ends))]

    def variance(self, mean: Any) -> Any:
        return mean**2

    def derivatives(self, y: Array, eta: Array, observed: bool) -> tuple[Array, Array]:
        if self.link == "log":
            ratio = y / _exp(eta)
            return ratio - 1, ratio if observed else np.ones(len(y))
        mean = self.mean(eta)
        return (mean - y, mean**2) if self.link == "inverse" else ((y - mean) / mean**2, mean**-2)

    def deviances(self, y: Array, eta: Array) -> Array:
        ratio = y / (_exp(eta) if self.link == "log" else self.mean(eta))
        return 2 * (ratio - 1 - np.log(ratio))

    def saturated(self, y: Array, size: Any) -> Array:
        return size * np.log(size) - size - special.gammaln(size) - np.log(y)

    def tails(self, y: Array, mean: Array, size: Any) -> tuple[Array, Array]:
        return special.gammainc(size, size * y / mean), special.gammaincc(size, size * y / mean)

    def interval(self, mean: Array, size: Any, mean_variance: Array, tail: float) -> list[Array]:
        shape = 1 / (1 / size + mean_variance / mean**2)
        return [mean * special.gammaincinv(shape, below) / shape for below in (tail, 1 - tail)]


FAMILIES: dict[str, type[Family]] = {
    "binomial": Binomial,
    "poisson": Poisson,
    "negative-binomial": NegativeBinomial,
    "gamma": Gamma,
}
