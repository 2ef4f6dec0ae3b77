"""`LinearRegression`."""

from typing import Any, Self

import numpy as np

from fitline.core.least_squares import Goal, fit_rows
from fitline.core.minimum_norm import minimum_norm
from fitline.core.rows import Rows
from fitline.core.solution import Solution
from fitline.core.summarise import require_width
from fitline.errors import RankWarning
from fitline.estimators import inputs
from fitline.estimators.linear_base import LinearRegressor


class LinearRegression(LinearRegressor):
    """Least squares, to ten digits or more whatever the units and offsets of the columns.

    Parameters
    ----------
    fit_intercept : bool, default True
    copy_X, n_jobs
        Accepted for scikit-learn's sake. X is never changed, and all cores are used.

    Attributes
    ----------
    coef_ : array of shape (columns,) or (targets, columns)
        A column that is a linear combination of those before it gets 0, with a warning. With
        more columns than rows, this is the solution of least norm.
    intercept_ : float or array of shape (targets,)
    rank_ : int
        The number of independent columns, not counting the intercept.

    Examples
    --------
    >>> LinearRegression().fit([[1.0], [2.0], [3.0]], [3.0, 5.0, 7.0]).coef_
    array([2.])
    """

    def __init__(
        self, *, fit_intercept: bool = True, copy_X: bool = True, n_jobs: int | None = None
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is dense or sparse, rows x columns; y is (rows,) or (rows, targets)."""
        with inputs.all_or_nothing(self):
            X, y, weights = self._training_data(X, y, sample_weight)
            rows = Rows.of(X, y, weights)
            require_width(rows.width)
            if rows.width > (len(rows) if weights is None else np.count_nonzero(weights)):
                inputs.require_finite(self, X, y)
                self._fit_wide(rows, y.ndim == 1)
                return self
            with inputs.naming_bad_values(self, X, y):
                _, attempt = fit_rows(rows, Goal(self.fit_intercept, statistics=False))
            self._adopt(attempt.solution, y.ndim == 1)
        return self

    def _fit_wide(self, rows: Rows, flat: bool) -> None:
        coef, intercept, self.rank_ = minimum_norm(rows, self.fit_intercept)
        self._set_coefficients(coef, intercept, flat)
        inputs.warn(
            f"There are more columns ({rows.width:,}) than rows, so many solutions fit equally well. "
            "This is the one of least norm; consider Ridge or Lasso.",
            RankWarning,
        )

    def _adopt(self, solution: Solution, flat: bool) -> None:
        coef = solution.unshifted(solution.coef).hi
        self._set_coefficients(coef[1:], coef[0], flat)
        self.rank_ = solution.rank - bool(self.fit_intercept)
        if self.rank_ < len(coef) - 1:
            aliased = np.setdiff1d(np.arange(1, len(coef)), solution.kept) - 1
            names = ", ".join(inputs.column_name(self, column) for column in aliased[:10])
            more = f" and {len(aliased) - 10:,} more" if len(aliased) > 10 else ""
            inputs.warn(
                f"Aliased, and given coefficient 0: {names}{more}. Each is constant, or a linear "
                "combination of the columns before it.",
                RankWarning,
            )
