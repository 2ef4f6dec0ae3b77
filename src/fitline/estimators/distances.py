"""From the `metric`, `p` and `metric_params` of a neighbours estimator to what is searched by."""

from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from fitline.core.arrays import Array, Sparse
from fitline.core.classify.neighbours import pairwise
from fitline.core.classify.neighbours.metrics import METRICS, SQUARES, Metric
from fitline.core.classify.neighbours.pairwise import Pairwise
from fitline.errors import DataError, OptionError, listed, require_choice

_ALIASES = {"p": "minkowski", "infinity": "chebyshev"}
_OF_BOOLEANS = ("dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
_OF_SCIPY = ("braycurtis", "canberra", "seuclidean", "sqeuclidean", *_OF_BOOLEANS)
_NAMES = (
    *METRICS,
    *("correlation", "haversine", "jaccard", "nan_euclidean", "precomputed"),
    *_OF_SCIPY,
    *_ALIASES,
)
_SPARSE = ("minkowski", "euclidean", "l2", "manhattan", "cityblock", "l1", "chebyshev", "cosine")
_OPTIONS = {
    "mahalanobis": ("V", "VI"),
    "gower": ("categorical",),
    "minkowski": ("p", "w"),
    "seuclidean": ("V",),
    "nan_euclidean": ("squared",),
}


def checked_name(metric: Any, options: dict[str, Any]) -> Any:
    """The metric's usual name, or the function that was given."""
    if callable(metric) or hasattr(metric, "pairwise"):
        return metric
    require_choice("metric", metric, _NAMES)
    name = _ALIASES.get(metric, metric)
    allowed = _OPTIONS.get(name, ())
    if options.keys() - set(allowed):
        raise OptionError(f"metric_params for {metric!r} can hold {listed(allowed) or 'nothing'}.")
    return name


def searches_sparse(name: Any, options: dict[str, Any]) -> bool:
    return name == "jaccard" or (name in _SPARSE and options.get("w") is None)


def metric_of(
    name: Any, x: Array | Sparse, power: float, options: dict[str, Any], categorical: list[int]
) -> Metric | Pairwise:
    if hasattr(name, "pairwise"):  # one of scikit-learn's DistanceMetric objects
        return Pairwise(name.pairwise)
    if callable(name):
        return Pairwise(partial(pairwise.by_function, partial(name, **options)))
    if name == "precomputed":
        if x.shape[0] != x.shape[1]:
            raise DataError(f"A precomputed matrix must be square, and X has shape {x.shape}.")
        return Pairwise()
    if name == "jaccard":
        return Pairwise(pairwise.jaccard)
    if name == "nan_euclidean":
        return Pairwise(partial(pairwise.nan_euclidean, **options))
    if name == "correlation":
        return Metric(SQUARES, unit_rows=True, centred_rows=True)
    if name == "haversine":
        if x.shape[1] != 2:
            raise DataError("haversine takes 2 columns: latitude and longitude, in radians.")
        return Metric(SQUARES, on_sphere=True)
    if name == "seuclidean":  # fixed now, or SciPy would estimate it anew from each block
        options = {"V": options["V"] if "V" in options else _variances(x)}
    if options.get("w") is not None:
        return Pairwise(partial(_by_scipy, name, {**options, "p": power}))
    if name in _OF_SCIPY:
        return Pairwise(partial(_by_scipy, name, options))
    try:
        precision = np.linalg.inv(options["V"]) if "V" in options else options.get("VI")
    except np.linalg.LinAlgError:
        raise OptionError("V in metric_params must be a square matrix with an inverse.") from None
    return Metric.named(name, x, power, categorical, precision)


def _variances(x: Array) -> Array:
    """Infinite for a constant column, which is so left out. 0 would make every distance NaN."""
    if len(x) < 2:
        return np.full(x.shape[1], np.inf)
    return np.where(np.ptp(x, axis=0) > 0, x.var(axis=0, ddof=1), np.inf)


def _by_scipy(name: Any, options: dict[str, Any], queries: Array, x: Array) -> Array:
    if name in _OF_BOOLEANS:
        queries, x = queries != 0, x != 0
    return cdist(queries, x, name, **options)
