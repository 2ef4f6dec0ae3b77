"""`RANSACRegressor`."""

import math
from dataclasses import KW_ONLY
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.random import sample_without_replacement
from sklearn.utils.validation import has_fit_parameter

from fitline.core.arrays import Array
from fitline.errors import (
    ConvergenceWarning,
    DataError,
    OptionError,
    RankWarning,
    require_choice,
    require_number,
)
from fitline.estimators import inputs
from fitline.estimators.alerts import muting, warn
from fitline.estimators.inputs import all_or_nothing, with_constructor
from fitline.estimators.least_squares import LinearRegression
from fitline.estimators.linear_base import SparseEstimator
from fitline.estimators.shuffled import Regressor, keeping_order
from fitline.passes.dask.arrays import is_dask
from fitline.passes.dask.pairing import computed_together

_LEAST_SQUARES = (LinearRegression, linear_model.LinearRegression)
_LOSSES = {"absolute_error": np.abs, "squared_error": np.square}


class _Consensus(NamedTuple):
    size: int
    score: float
    inliers: Array


@with_constructor
class RANSACRegressor(MetaEstimatorMixin, Regressor, SparseEstimator):  # type: ignore[misc]
    """Fit small random samples, and refit on the rows that agree with the best of those fits.

    This is the random sample consensus of Fischler and Bolles (1981). The fit with most inliers
    is the best, and of those with as many, the one that scores highest on them.

    Parameters
    ----------
    estimator : regressor, default `LinearRegression()`
    min_samples : int or float, optional
        The rows in a sample, or their share if below 1. For `LinearRegression` the default is
        one more than the columns; other estimators need a value.
    residual_threshold : float, default the median absolute deviation of y
        The largest loss of an inlier.
    is_data_valid, is_model_valid : callable, optional
        A sample is skipped unless `is_data_valid(X, y)` and `is_model_valid(model, X, y)`.
    max_trials : int, default 100
        The most samples to draw.
    max_skips : int, default no limit
        Stop after more samples than this were invalid, or had fewer inliers than the best.
    stop_n_inliers, stop_score : float, default no limit
        Stop at a fit with so many inliers, or so high a score.
    stop_probability : float, default 0.99
        Stop when a sample with no outlier has been drawn with this probability.
    loss : "absolute_error", "squared_error" or callable, default "absolute_error"
        A function takes y and the predictions, and gives each row's loss.
    random_state : int, optional
        A seed draws the same samples as in scikit-learn.

    Attributes
    ----------
    estimator_ : the fit on the inliers
    inlier_mask_ : array of shape (rows,)
    n_trials_, n_skips_no_inliers_, n_skips_invalid_data_, n_skips_invalid_model_ : int

    Examples
    --------
    >>> x, y = np.arange(8.0)[:, None], [0, 2, 4, 6, 99, 10, 12, 14]
    >>> RANSACRegressor().fit(x, y).estimator_.coef_
    array([2.])
    """

    _several_targets = True

    estimator: Any = None
    _: KW_ONLY
    min_samples: float | None = None
    residual_threshold: float | None = None
    is_data_valid: Any = None
    is_model_valid: Any = None
    max_trials: int = 100
    max_skips: float = np.inf
    stop_n_inliers: float = np.inf
    stop_score: float = np.inf
    stop_probability: float = 0.99
    loss: Any = "absolute_error"
    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is dense or sparse, rows x columns; y is (rows,) or (rows, targets)."""
        with all_or_nothing(self):
            self._check_parameters()
            X, y, sample_weight = computed_together(X, y, sample_weight)
            X = inputs.features(self, X, reset=True)
            X = X.tocsr() if sparse.issparse(X) else X
            y = inputs.targets(self, y, X.shape[0])
            inputs.require_finite(self, X, y)
            weights = inputs.weights(sample_weight, len(y))
            model = LinearRegression() if self.estimator is None else clone(self.estimator)
            if weights is not None and not has_fit_parameter(model, "sample_weight"):
                raise OptionError(f"{type(model).__name__} does not support sample_weight.")
            with muting(RankWarning):  # a small sample often has aliased columns by chance
                best = self._search(model, X, y, weights)
            self._check_outcome(best)
            self.inlier_mask_ = best.inliers
            self.estimator_ = _fitted(model, X, y, weights, np.flatnonzero(best.inliers))
        return self

    @keeping_order
    def predict(self, X: Any) -> Array:
        """The predictions of `estimator_`."""
        X = inputs.features(self, X, reset=False, allow_dask=True)
        return self.estimator_.predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The score of `estimator_`."""
        if is_dask(X):
            X, y, sample_weight = inputs.remote_data(self, X, y, sample_weight, reset=False)
        else:
            X = inputs.features(self, X, reset=False)
        return self.estimator_.score(X, y, **_weighted(sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self.estimator is not None:
            tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse
        return tags

    def _check_parameters(self) -> None:
        require_number("max_trials", self.max_trials, 0, whole=True)
        require_number("stop_probability", self.stop_probability, 0, 1)
        if self.residual_threshold not in (None, np.inf):
            require_number("residual_threshold", self.residual_threshold, 0)
        for name in ("max_skips", "stop_n_inliers"):
            if getattr(self, name) != np.inf:
                require_number(name, getattr(self, name), 0)
        if not callable(self.loss):
            require_choice("loss", self.loss, _LOSSES)

    def _sample_size(self, model: Any, rows: int, columns: int) -> int:
        size = self.min_samples
        if size is None:
            if not isinstance(model, _LEAST_SQUARES):
                raise OptionError("Give min_samples, since the estimator is not LinearRegression.")
            size = columns + 1
        require_number("min_samples", size, 0, strict=True)
        size = math.ceil(size * rows if size < 1 else size)
        if size > rows:
            raise DataError(f"min_samples is {size:,}, but n_samples = {rows}.")
        return size

    def _search(self, model: Any, X: Any, y: Array, weights: Array | None) -> _Consensus:
        size = self._sample_size(model, *X.shape)
        threshold = self.residual_threshold
        if threshold is None:
            threshold = float(np.median(np.abs(y - np.median(y))))
        random = check_random_state(0 if self.random_state is None else self.random_state)
        if "random_state" in model.get_params(deep=False):
            model.set_params(random_state=random)
        self.n_trials_ = self.n_skips_no_inliers_ = 0
        self.n_skips_invalid_data_ = self.n_skips_invalid_model_ = 0
        best, trials = _Consensus(1, -np.inf, np.zeros(len(y), bool)), float(self.max_trials)
        while self.n_trials_ < trials and self._skips() <= self.max_skips:
            self.n_trials_ += 1
            sample = sample_without_replacement(len(y), size, random_state=random)
            if not self._fit_sample(model, X, y, weights, sample):
                continue
            inliers = self._losses(y, model.predict(X)) <= threshold
            count = int(inliers.sum())
            if count < best.size:
                self.n_skips_no_inliers_ += 1
                continue
            score = model.score(X[inliers], y[inliers])
            if count == best.size and score < best.score:
                continue
            best = _Consensus(count, score, inliers)
            trials = min(trials, _trials_needed((count / len(y)) ** size, self.stop_probability))
            if count >= self.stop_n_inliers or score >= self.stop_score:
                break
        return best

    def _fit_sample(
        self, model: Any, X: Any, y: Array, weights: Array | None, sample: Array
    ) -> bool:
        """Fit the model, and say whether the sample and the fit are valid."""
        weightless = weights is not None and not weights[sample].any()
        if weightless or (self.is_data_valid and not self.is_data_valid(X[sample], y[sample])):
            self.n_skips_invalid_data_ += 1
            return False
        _fitted(model, X, y, weights, sample)
        if self.is_model_valid and not self.is_model_valid(model, X[sample], y[sample]):
            self.n_skips_invalid_model_ += 1
            return False
        return True

    def _losses(self, y: Array, predicted: Array) -> Array:
        if callable(self.loss):
            return self.loss(y, predicted)
        residuals = y.reshape(len(y), -1) - predicted.reshape(len(y), -1)
        return _LOSSES[self.loss](residuals).sum(axis=1)

    def _skips(self) -> int:
        return self.n_skips_no_inliers_ + self.n_skips_invalid_data_ + self.n_skips_invalid_model_

    def _check_outcome(self, best: _Consensus) -> None:
        if not best.inliers.any():
            raise DataError(
                f"None of {self.n_trials_:,} samples gave a fit with inliers: "
                f"{self.n_skips_invalid_data_:,} had invalid data and "
                f"{self.n_skips_invalid_model_:,} an invalid model. Raise residual_threshold, "
                "max_trials or max_skips."
            )
        if self._skips() > self.max_skips:
            warn(
                f"The search stopped after {self.n_trials_:,} samples, having skipped more than "
                "max_skips. A better fit may exist.",
                ConvergenceWarning,
            )


def _weighted(weights: Any) -> dict[str, Any]:
    return {} if weights is None else {"sample_weight": weights}


def _fitted(model: Any, X: Any, y: Array, weights: Array | None, rows: Array) -> Any:
    model.fit(X[rows], y[rows], **_weighted(None if weights is None else weights[rows]))
    return model


def _trials_needed(clean: float, probability: float) -> float:
    """The least t with 1 - (1 - clean)^t >= probability. `clean` is the chance of no outlier."""
    if clean == 1 or probability == 0:
        return 0
    if clean == 0 or probability == 1:
        return math.inf
    return math.log1p(-probability) / math.log1p(-clean)
