"""Class labels, and what the linear classifiers share."""

from collections.abc import Mapping
from typing import Any, Self, cast

import numpy as np
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from fitline.core.arrays import Array, Sparse
from fitline.core.classify.discriminant import decided
from fitline.errors import DataError, OptionError, listed, quoted, require_number
from fitline.estimators import inputs
from fitline.estimators.linear_base import SparseEstimator, dense, linear_values
from fitline.estimators.shuffled import Classifier, keeping_order
from fitline.passes.dask.arrays import is_dask
from fitline.passes.dask.pairing import computed_together


def encoded(estimator: Any, y: Any, rows: int, classes: Any = None) -> tuple[Array, Array]:
    """The sorted classes, and each row's number among them."""
    inputs.require_y(estimator, y)
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "iubU"):
        try:
            y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
            check_classification_targets(y)
        except TypeError:
            raise DataError("y has a missing class, or classes of mixed types.") from None
    if len(y) != rows:
        check_consistent_length(np.empty(rows), y)
    if classes is None and y.dtype.kind == "i" and y.min() >= 0 and y.max() < 1000:
        present = np.bincount(y) > 0
        return np.flatnonzero(present).astype(y.dtype), (present.cumsum() - 1)[y]
    if classes is None:
        return np.unique(y, return_inverse=True)
    classes = np.unique(classes)
    if not np.isin(y, classes).all():
        raise DataError(
            f"y has {listed(np.setdiff1d(y, classes).tolist())}, but the classes are "
            f"{listed(classes.tolist())}. Give every class in the first call, as partial_fit(X, "
            "y, classes=...)."
        )
    return classes, np.searchsorted(classes, y)


def class_factors(given: Any, classes: Array, totals: Array) -> Array:
    """Each class's weight under `class_weight`. "balanced" evens out their `totals`."""
    labels = classes.tolist()
    if isinstance(given, str) and given == "balanced":
        return totals.mean() / np.where(totals > 0, totals, np.inf)
    if not isinstance(given, Mapping):
        raise OptionError(f"class_weight must be a dict, 'balanced' or None, not {quoted(given)}.")
    # A class that these rows lack is no mistake, unless another has been left out for it.
    unknown = [label for label in given if label not in labels]
    if unknown and any(label not in given for label in labels):
        raise OptionError(
            f"class_weight names {listed(unknown)}, but the classes are {listed(labels)}."
        )
    for factor in given.values():
        require_number("each class_weight", factor, 0)
    return np.array([given.get(label, 1.0) for label in labels], float)


def class_columns(y: Any) -> Array | None:
    """y as an array, if it has several targets."""
    inputs.require_unmasked(y, "y")
    if sparse.issparse(y):
        y = y.toarray()
    shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    return np.asarray(y) if len(shape) == 2 and shape[1] > 1 else None


class LinearClassifier(Classifier, SparseEstimator):
    classes_: Array
    coef_: Any
    intercept_: Any

    @keeping_order
    def decision_function(self, X: Any) -> Array:
        """Scores of shape (rows, classes); for two classes (rows,), above 0 for the second."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def _scores(self, X: Any) -> Array:
        scores = linear_values(self, X)
        return scores[:, None] if scores.ndim == 1 else scores

    @keeping_order
    def predict(self, X: Any) -> Array:
        """The class of highest score."""
        codes: Any = decided(self._scores(X))
        if is_dask(codes):
            return codes.map_blocks(self.classes_.take, dtype=self.classes_.dtype)
        return np.asarray(self.classes_)[codes]

    def sparsify(self) -> Self:
        """Keep `coef_` as a sparse matrix."""
        inputs.require_fitted(self)
        self.coef_ = sparse.csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        """Keep `coef_` as an array, as after `fit`."""
        inputs.require_fitted(self)
        self.coef_ = dense(self.coef_)
        return self

    def _training_data(
        self, X: Any, y: Any, sample_weight: Any, classes: Any, *, reset: bool
    ) -> tuple[Array | Sparse, Array, Array | None]:
        if is_dask(X):
            X, y, weights = inputs.remote_data(self, X, y, sample_weight, reset=reset)
            labels = cast(Any, np.unique(y)).compute()
            self.classes_, _ = self._classes(labels, len(labels), None)
            return X, y.map_blocks(self.classes_.searchsorted, dtype=np.intp), weights
        X, y, sample_weight = computed_together(X, y, sample_weight)
        X = inputs.features(self, X, reset=reset)
        named_again = not reset and classes is not None
        if named_again and not np.array_equal(np.unique(classes), self.classes_):
            raise DataError(
                f"classes must stay as in the first call: {listed(self.classes_.tolist())}."
            )
        self.classes_, codes = self._classes(y, X.shape[0], classes if reset else self.classes_)
        return X, codes, inputs.weights(sample_weight, len(codes))

    def _classes(self, y: Any, rows: int, known: Any) -> tuple[Array, Array]:
        classes, codes = encoded(self, y, rows, known)
        if len(classes) < 2:
            raise DataError(
                f"y has only one class, {listed(classes.tolist())}. A classifier needs two or more."
            )
        return classes, codes

    def _set_scores(self, scores: Array) -> None:
        """`scores` holds coefficients of [1, x], one column for each class or one for both."""
        scores = scores[:, 1:] - scores[:, :1] if scores.shape[1] == 2 else scores
        self.intercept_ = scores[0].copy()
        self.coef_ = np.ascontiguousarray(scores[1:].T)
