"""What the linear regressors share: prediction from `coef_` and `intercept_`."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from fitline.core.arrays import Array, Sparse
from fitline.core.runtime.threads import product
from fitline.core.solvers.scaling import Moments, column_moments
from fitline.core.summary.limits import LARGEST_VALUE, MAX_COLUMNS, require_width
from fitline.errors import ConvergenceWarning, DataError
from fitline.estimators import inputs
from fitline.estimators.alerts import warn
from fitline.estimators.shuffled import Regressor, keeping_order
from fitline.passes.dask.arrays import is_dask
from fitline.passes.dask.pairing import computed_together


def dense(coef: Array | Sparse) -> Array:
    """`sparsify` may have made the coefficients sparse."""
    return coef.toarray() if hasattr(coef, "toarray") else np.asarray(coef)


def linear_values(estimator: Any, X: Any) -> Array:
    """X @ coef_.T + intercept_, in float64."""
    X = inputs.features(estimator, X, reset=False, allow_dask=True)
    coef = dense(estimator.coef_).T.astype(np.float64, copy=False)
    if len(coef) != X.shape[1]:
        raise DataError(f"X has {X.shape[1]:,} columns, but coef_ is for {len(coef):,}.")
    if is_dask(X):
        return X.astype(np.float64) @ coef + estimator.intercept_
    with np.errstate(all="ignore"):
        values = product(X, coef) + estimator.intercept_
        # A NaN in X reaches the result, unless BLAS skips it for a coefficient of zero.
        telling = values if coef.all() else product(X, np.ones(len(coef)))
    if not np.isfinite(telling).all():
        inputs.require_finite(estimator, X)
    return values


def measured(
    estimator: Any, X: Array | Sparse, y: Array, weights: Array | None
) -> tuple[Array | Sparse, Moments]:
    """X laid out for a pass over its rows, and the moments by which to scale it."""
    if is_dask(X):
        raise DataError(
            "This method visits the rows one by one, so it cannot take a Dask array. Call "
            "compute() first."
        )
    X = np.ascontiguousarray(X) if isinstance(X, np.ndarray) else X.tocsr()
    x_mean, x_variance = column_moments(X, weights, estimator.fit_intercept)
    y_mean, y_variance = column_moments(y[:, None], weights, estimator.fit_intercept)
    means, variances = np.abs(np.append(x_mean, y_mean)), np.append(x_variance, y_variance)
    if not (means.max() < LARGEST_VALUE and variances.max() < LARGEST_VALUE**2):
        inputs.require_finite(estimator, X, y)
        raise DataError("Some values are too large to square. Change their unit.")
    if ((means > 0) & (means < 1e-140)).any():
        raise DataError("Some values are too small to square. Change their unit.")
    weight = len(y) if weights is None else weights.sum()
    return X, Moments(x_mean, x_variance, y_mean[0], y_variance[0], weight)


def is_wide(X: Any) -> bool:
    """Whether a columns x columns summary would be the wrong tool."""
    if is_dask(X):
        require_width(X.shape[1])
        return False
    return X.shape[1] > min(max(X.shape[0], 50), MAX_COLUMNS if isinstance(X, np.ndarray) else 1500)


class SparseEstimator(BaseEstimator):  # type: ignore[misc]
    """Tells scikit-learn that X may be sparse, and whether y may have columns."""

    _several_targets = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._several_targets
        return tags


class LinearRegressor(Regressor, SparseEstimator):
    fit_intercept: bool
    _several_targets = True
    _keeps_one_column = False  # as in scikit-learn, where only LinearRegression does

    @keeping_order
    def predict(self, X: Any) -> Array:
        """The fitted values, of shape (rows,) or (rows, targets)."""
        return linear_values(self, X)

    def _training_data(
        self, X: Any, y: Any, sample_weight: Any, *, reset: bool = True
    ) -> tuple[Array | Sparse, Array, Array | None]:
        if is_dask(X):
            return inputs.remote_data(self, X, y, sample_weight, reset=reset)
        X, y, sample_weight = computed_together(X, y, sample_weight)
        X = inputs.features(self, X, reset=reset)
        y = inputs.targets(self, y, X.shape[0], several=self._several_targets)
        extending = "_stream" in vars(self) and not reset
        return X, y, inputs.weights(sample_weight, len(y), may_vanish=extending)

    def _set_coefficients(self, coef: Array, intercept: Array, flat: bool) -> None:
        """`coef` is columns x targets. `flat` says that y was one-dimensional."""
        one_row = flat or (coef.shape[1] == 1 and not self._keeps_one_column)
        self.coef_ = np.ascontiguousarray(coef[:, 0] if one_row else coef.T)
        self.intercept_ = intercept[0] if flat or not self.fit_intercept else intercept

    def _warn_unless_optimal(self, optimality: float, tolerance: float, advice: str) -> None:
        if optimality > tolerance:
            warn(
                f"{type(self).__name__} stopped short of the minimum: optimality is "
                f"{optimality:.1e} and the goal {tolerance:.1e}; {advice}.",
                ConvergenceWarning,
            )
