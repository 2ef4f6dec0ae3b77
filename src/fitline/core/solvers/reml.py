"""The strengths of ridge penalties, by restricted maximum likelihood (Wood, 2011).

The problem is min |y - X b|^2 + b' L b, with the unpenalised columns already taken out of X and y.
L is diagonal, the sum of exp(rho[j]) times row j of `penalties`. With H = X'X + L, and D the
minimum, minus twice the restricted log-likelihood is

    D + log|H| - log|L|,   or if the variance is unknown,   df log(D) + log|H| - log|L|.
"""

from dataclasses import dataclass

import numpy as np

from fitline.core.arrays import Array

_MOST_STEPS, _LONGEST_STEP = 200, 4.0


@dataclass(frozen=True)
class Reml:
    """`gram` holds the sums of products of [X, y]. `df` is None if the variance is 1."""

    gram: Array
    penalties: Array
    df: float | None

    def _criterion(self, rho: Array) -> tuple[float, Array, Array]:
        """With its gradient and Hessian."""
        parts = np.exp(rho)[:, None] * self.penalties
        total, squares = parts.sum(axis=0), self.gram[-1, -1]
        normal = self.gram[:-1, :-1] + np.diag(total)
        units = normal.diagonal() ** -0.5
        scale = np.outer(units, units)
        inverse = np.linalg.inv(normal * scale) * scale
        coef = inverse @ self.gram[:-1, -1]
        minimum = max(squares - coef @ self.gram[:-1, -1], 1e-13 * squares, 1e-300)
        slopes = parts @ coef**2
        bends = np.diag(slopes) - 2 * (parts * coef) @ inverse @ (parts * coef).T
        if self.df is not None:
            bends = self.df * (bends / minimum - np.outer(slopes / minimum, slopes / minimum))
            minimum, slopes = self.df * np.log(minimum), self.df * slopes / minimum
        shares = parts / total
        traces = parts @ inverse.diagonal() - shares.sum(axis=1)
        value = (
            minimum + np.linalg.slogdet(normal * scale)[1] - np.log(total * scale.diagonal()).sum()
        )
        hessian = bends + np.diag(traces) - parts @ inverse**2 @ parts.T + shares @ shares.T
        return float(value), slopes + traces, hessian

    def _limits(self) -> tuple[Array, Array]:
        """Beyond these, the penalty does nothing or leaves nothing."""
        squares = self.gram.diagonal()[:-1]
        squares = np.maximum(squares, 1e-9 * squares.max() + 1e-150)
        ratios = [squares[own > 0] / own[own > 0] for own in self.penalties]
        low, high = [own.min() * 1e-7 for own in ratios], [own.max() * 1e9 for own in ratios]
        return np.log(low), np.log(high)

    def best(self, start: Array | None = None) -> Array:
        """rho, by Newton's method. There may be several minima, so it starts from a grid."""
        low, high = self._limits()
        if start is None:
            grid = np.linspace(low + 7, high - 14, 13)
            start = min(grid, key=lambda rho: self._criterion(rho)[0])
        rho = np.clip(start, low, high)
        value, gradient, hessian = self._criterion(rho)
        for _ in range(_MOST_STEPS):
            free = ~((rho >= high) & (gradient < 1e-7) | (rho <= low) & (gradient > 0))
            values, vectors = np.linalg.eigh(hessian[np.ix_(free, free)])
            step = np.zeros(len(rho))
            step[free] = -vectors @ (gradient[free] @ vectors / np.maximum(np.abs(values), 1e-12))
            # Towards a straight line Newton's steps are each 1 long, and never end.
            step[(np.abs(step - 1) < 0.01) & (np.abs(gradient) < 1e-3)] = _LONGEST_STEP
            step /= max(1.0, np.abs(step).max() / _LONGEST_STEP)
            while np.abs(step).max() > 1e-9:
                trial = self._criterion(moved := np.clip(rho + step, low, high))
                if trial[0] <= value + 1e-12 * abs(value):
                    break
                step /= 2
            else:
                break
            rho, (value, gradient, hessian) = moved, trial
            if np.abs(step).max() < 1e-6:  # the next would be its square
                break
        return rho
