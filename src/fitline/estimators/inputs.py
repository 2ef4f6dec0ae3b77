"""The estimators' parameters and input. Plain arrays take a short way round sklearn's checks."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, TypeVar, cast, dataclass_transform

import numpy as np
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    column_or_1d,
    validate_data,
)

from fitline.core.arrays import Array, Sparse
from fitline.core.summary.limits import OutOfRange
from fitline.core.summary.rows import Rows
from fitline.errors import DataError, OptionError, listed, quoted
from fitline.passes.dask.arrays import RemoteRows, by_rows, is_dask
from fitline.passes.dask.pairing import paired_arrays

Estimator = TypeVar("Estimator")
_FLOATS = (np.float64, np.float32)


def _is_plain(array: Any, dimensions: tuple[int, ...]) -> bool:
    return (
        type(array) is np.ndarray
        and array.dtype in _FLOATS
        and array.ndim in dimensions
        and array.size > 0
    )


def _is_plain_frame(X: Any, dtypes: list[Any]) -> bool:
    """A pandas table of float64 alone."""
    is_float = (isinstance(dtype, np.dtype) and dtype == np.float64 for dtype in dtypes)
    return hasattr(X, "iloc") and X.ndim == 2 and X.size > 0 and all(is_float)


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def with_constructor(kind: type[Estimator]) -> type[Estimator]:
    """Write the constructor that stores the class's own annotated parameters, as a dataclass's.

    The class must not stay a dataclass. Dask hashes and rebuilds those from their fields alone, so
    it would take two fits for the same, and drop what they have learned.
    """
    generated: Any = dataclass(eq=False, repr=False)(kind)
    for parameter in fields(generated):
        if parameter.init:
            delattr(kind, parameter.name)
    del generated.__dataclass_fields__
    return kind


@cache
def defaults_of(kind: type) -> dict[str, Any]:
    return {name: p.default for name, p in inspect.signature(kind).parameters.items()}


def _require_flags(estimator: Any) -> None:
    """Any text would count as true, "no" included."""
    for name, default in defaults_of(estimator.__class__).items():
        value = getattr(estimator, name, default)
        if name == "precompute" and (np.ndim(value) or value == "auto"):  # more than a flag
            continue
        if isinstance(default, bool) and not (np.ndim(value) == 0 and value in (True, False)):
            raise OptionError(f"{name} must be True or False, not {quoted(value)}.")


def require_unmasked(values: Any, name: str) -> None:
    """scikit-learn's checks would drop a mask, and use the numbers under it."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        place = np.argwhere(np.atleast_1d(values.mask))[0]
        where = f"column {place[1]}, " if len(place) > 1 else ""
        raise _unusable(f"{name} has a masked value in {where}row {place[0]}")


def _unusable(problem: str) -> DataError:
    return DataError(
        f"{problem}. Drop or fill such rows first; fitline.fit drops rows with missing values by "
        "itself."
    )


def require_fitted(estimator: Any) -> None:
    """Coefficients that were set by hand count as a fit."""
    if "n_features_in_" not in vars(estimator) and "coef_" not in vars(estimator):
        raise NotFittedError(f"This {type(estimator).__name__} is not fitted yet. Call fit first.")


def features(
    estimator: Any, X: Any, *, reset: bool, allow_sparse: bool = True, allow_dask: bool = False
) -> Array | Sparse:
    """X as a float array or a float64 CSR array. Whether it is finite is checked separately."""
    if reset:
        _require_flags(estimator)
    else:
        require_fitted(estimator)
    if allow_dask and is_dask(X):
        _check_remote(estimator, X, reset)
        return by_rows(X)

    if _is_plain(X, (2,)) and "feature_names_in_" not in vars(estimator):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == vars(estimator).get("n_features_in_"):
            return X
    require_unmasked(X, "X")
    _require_same_order(estimator, X, reset)
    dtypes: Any = getattr(X, "dtypes", None)
    dtypes = list(dtypes) if hasattr(dtypes, "__iter__") else [getattr(X, "dtype", None)]
    if any(getattr(dtype, "kind", "") in ("M", "m") for dtype in dtypes):
        raise DataError(
            "X has dates or durations. Turn them into numbers in one unit, or use "
            "fitline.fit, which does."
        )
    if _is_plain_frame(X, dtypes):
        return validate_data(estimator, X, reset=reset, skip_check_array=True).to_numpy()
    X = validate_data(
        estimator,
        X,
        reset=reset,
        dtype=list(_FLOATS),
        ensure_all_finite=False,
        accept_sparse=["csr", "csc"] if allow_sparse else False,
    )
    if not sparse.issparse(X):
        return X
    X = (sparse.csc_array if X.format == "csc" else sparse.csr_array)(X, dtype=np.float64)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def _check_remote(estimator: Any, X: Any, reset: bool) -> None:
    """One made-up row carries the names and the shape through the usual checks."""
    if hasattr(X, "columns"):
        features(estimator, X._meta_nonempty, reset=reset)
    else:
        X = X if hasattr(X, "chunks") else by_rows(X)
        features(estimator, np.zeros((int(X.shape[0] != 0), *X.shape[1:]), X.dtype), reset=reset)


def _require_same_order(estimator: Any, X: Any, reset: bool) -> None:
    fitted = list(getattr(estimator, "feature_names_in_", ()))
    given = list(getattr(X, "columns", ()))
    if not reset and fitted != given and sorted(fitted) == sorted(map(str, given)):
        raise DataError(
            "The feature names should match those that were passed during fit.\nFeature names must "
            f"be in the same order as they were in fit.\nExpected {listed(fitted)}, got "
            f"{listed(given)}."
        )


def require_y(estimator: Any, y: Any) -> None:
    if y is None:
        raise DataError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    require_unmasked(y, "y")


def targets(estimator: Any, y: Any, rows: int, *, several: bool = True) -> Array:
    require_y(estimator, y)
    if not _is_plain(y, (1, 2) if several else (1,)):
        y = check_array(
            y, ensure_2d=False, dtype=np.float64, ensure_all_finite=False, input_name="y"
        )
        y = y if several else column_or_1d(y, warn=True)
    if len(y) != rows:
        check_consistent_length(np.empty(rows), y)
    return y.astype(np.float64, copy=False)


def weights(sample_weight: Any, rows: int, *, may_vanish: bool = False) -> Array | None:
    if sample_weight is None:
        return None
    require_unmasked(sample_weight, "sample_weight")
    values = np.asarray(sample_weight, dtype=np.float64)
    values = np.full(rows, values) if values.ndim == 0 else values
    if values.shape != (rows,):
        raise DataError(f"sample_weight has shape {values.shape}, but there are {rows:,} rows.")
    if not (values.min() >= 0 and values.max() < np.inf):
        row = int(np.flatnonzero(~(values >= 0) | np.isinf(values))[0])
        raise DataError(
            f"sample_weight is {values[row]} in row {row}. Weights must be finite and not negative."
        )
    if not may_vanish and not values.any():
        raise DataError("Every sample_weight is zero: at least one weight must be above zero.")
    return values


def remote_data(
    estimator: Any, X: Any, y: Any, sample_weight: Any, *, reset: bool
) -> tuple[Any, Any, Any]:
    """X, y and the weights as Dask arrays. Their values are checked on the workers."""
    _check_remote(estimator, X, reset)
    require_y(estimator, y)
    require_unmasked(sample_weight, "sample_weight")
    X, y, weights = paired_arrays(X, y, sample_weight)
    if len(y) != len(X) or (weights is not None and weights.shape != (len(X),)):
        raise DataError(f"X has {len(X):,} rows, and y and the weights must have as many.")
    return X, y, weights


def rows_of(X: Any, y: Any, weights: Any) -> Rows:
    return cast(Rows, RemoteRows.of(X, y, weights)) if is_dask(X) else Rows.of(X, y, weights)


def column_name(estimator: Any, column: int) -> str:
    names = getattr(estimator, "feature_names_in_", None)
    return f"column {column if names is None else quoted(names[column])}"


def require_finite(estimator: Any, X: Array | Sparse, y: Array | None = None) -> None:
    for name, values in (("X", X), ("y", y)):
        if values is None or _surely_finite(values.data if sparse.issparse(values) else values):
            continue
        if sparse.issparse(values):
            entries = sparse.coo_array(values)
            places = np.column_stack(entries.coords)[~np.isfinite(entries.data)]
        else:
            places = np.argwhere(~np.isfinite(values))
        if len(places):
            place = tuple(places[0])
            where = f"{column_name(estimator, place[1])}, " if name == "X" else ""
            problem = "NaN" if np.isnan(values[place]) else "infinity"
            raise _unusable(f"{name} has {problem} in {where}row {place[0]}")


def _surely_finite(values: Any) -> bool:
    """True if the values are finite, or nearly always: a large sum may overflow."""
    if values.size < 1000:
        return bool(np.isfinite(values).all())
    with np.errstate(all="ignore"):  # not a product: BLAS's threads would spin on after it
        return bool(np.isfinite(values.sum()))


@contextmanager
def naming_bad_values(estimator: Any, X: Array | Sparse, y: Array) -> Iterator[None]:
    """Sums of products show up a NaN for free, so the search for it waits until they do."""
    try:
        yield
    except OutOfRange as error:
        name = column_name(estimator, error.column) if error.column < X.shape[1] else "y"
        if is_dask(X):
            raise DataError(
                f"There is NaN, infinity or a value too large to square in {name}."
            ) from None
        require_finite(estimator, X, y)
        raise error.about(name) from None


def generator(random_state: Any) -> np.random.Generator:
    """Randomised methods are seeded unless told otherwise: None, too, stands for a fixed seed."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    return np.random.default_rng(0 if random_state is None else random_state)


class all_or_nothing:
    """Put the estimator back as it was if the block fails or is interrupted.

    The block must replace attributes, and not change arrays in place.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator, self.before = estimator, vars(estimator).copy()

    def __enter__(self) -> None:
        pass

    def __exit__(self, failure: Any, *_: Any) -> None:
        if failure is not None:
            self.estimator.__dict__ = self.before
