"""`KNeighborsClassifier` and `KNeighborsRegressor`."""

from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from fitline.core.arrays import Array, slices
from fitline.core.classify.neighbours.index import Index
from fitline.core.classify.neighbours.metrics import Metric
from fitline.core.classify.neighbours.votes import NeighbourVoter
from fitline.core.runtime.threads import ordered_map
from fitline.errors import DataError, OptionError, listed, require_choice, require_number
from fitline.estimators import inputs
from fitline.estimators.alerts import warn_if_set
from fitline.estimators.classes import encoded
from fitline.estimators.inputs import all_or_nothing, with_constructor
from fitline.estimators.linear_base import SparseEstimator
from fitline.estimators.shuffled import Classifier, Regressor, keeping_order
from fitline.passes.dask.pairing import computed_together
from fitline.tables.block import places_of

_METRIC_PARAMS = {"mahalanobis": ("V", "VI"), "gower": ("categorical",), "minkowski": ("p",)}
_DENSE_CELLS = 1 << 28
_SHARED_DOC = """Rows tied at the k-th distance share the places that are left. Distances are those
    of direct differences, and columns are not scaled.

    Parameters
    ----------
    n_neighbors : int or "auto", default 5
        "auto" chooses by leave-one-out.
    weights : "uniform", "distance" or callable, default "uniform"
    metric : str, default "minkowski"
        "euclidean", "manhattan", "chebyshev", "minkowski" (with `p`), "cosine", "hamming",
        "mahalanobis" or "gower". The last takes a pandas table with text columns.
    p : float, default 2
        For "minkowski" only.
    metric_params : dict, optional
        `V` or `VI` for Mahalanobis, by default from the data; `categorical` columns for Gower.
    algorithm : "auto", "kd_tree" or "brute", default "auto"
    leaf_size : int, default 30
        These two change the speed only. "ball_tree" gives the k-d tree.
    n_jobs
        Accepted for scikit-learn's sake. All cores are used.

    Attributes
    ----------
    n_samples_fit_, n_neighbors_ : int
    effective_metric_ : str
    scores_ : dict
        With "auto", the leave-one-out score of each k."""


@with_constructor
class _Neighbours(SparseEstimator):
    n_neighbors: int | str = 5
    _: KW_ONLY
    weights: Any = "uniform"
    metric: str = "minkowski"
    p: float = 2
    metric_params: dict[str, Any] | None = None
    algorithm: str = "auto"
    leaf_size: int = 30
    n_jobs: int | None = None

    def _points(self, X: Any, *, reset: bool) -> Array:
        if self.metric in ("gower", "hamming") and hasattr(X, "select_dtypes"):
            if reset:
                self._levels = levels_of(X)
                self._text_columns = [X.columns.get_loc(name) for name in self._levels]
            X = with_codes(X, self._levels)
        X = inputs.features(self, X, reset=reset)
        if isinstance(X, np.ndarray):
            return self._finite_copy(X)
        inputs.require_finite(self, X)
        if X.shape[0] * X.shape[1] > _DENSE_CELLS:
            raise DataError(
                f"The search is dense, and sparse X may have at most {_DENSE_CELLS:,} cells."
            )
        return X.toarray(order="C")

    def _finite_copy(self, X: Array) -> Array:
        copy = np.empty(X.shape)

        def fill(span: slice) -> bool:
            copy[span] = X[span]
            return bool(np.isfinite(copy[span]).all())

        if not all(list(ordered_map(fill, slices(len(X), 200_000 // X.shape[1])))):
            inputs.require_finite(self, X)
        return copy

    def _metric(self, x: Array) -> Metric:
        options = dict(self.metric_params or {})
        allowed = _METRIC_PARAMS.get(self.metric, ())
        if options.keys() - set(allowed):
            raise OptionError(
                f"metric_params for {self.metric!r} can hold {listed(allowed) or 'nothing'}."
            )
        precision = np.linalg.inv(options["V"]) if "V" in options else options.get("VI")
        names = list(getattr(self, "feature_names_in_", ()))
        picked = options.get("categorical", [])
        try:
            places = [names.index(c) if isinstance(c, str) else c for c in picked]
            categorical = [*np.arange(x.shape[1])[places], *self._text_columns]
        except (IndexError, ValueError):
            raise OptionError(
                "categorical must hold names, positions or a mask of columns of X."
            ) from None
        power = options.get("p", self.p)
        metric = Metric.named(self.metric, x, power, categorical, precision)
        if "p" in options:
            warn_if_set(self, "p", "beside the p of metric_params")
        elif self.metric != "minkowski" and self.p != metric.power:
            warn_if_set(self, "p", "unless metric='minkowski'")
        names_by_power = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
        self.effective_metric_ = self.metric
        if self.metric == "minkowski":
            self.effective_metric_ = names_by_power.get(power, "minkowski")
        return metric

    def _start(self, X: Any) -> Array:
        require_choice("algorithm", self.algorithm, ("auto", "kd_tree", "ball_tree", "brute"))
        require_number("leaf_size", self.leaf_size, 1, whole=True)
        if self.algorithm == "brute":
            warn_if_set(self, "leaf_size", "with algorithm='brute'")
        if not callable(self.weights):
            require_choice("weights", self.weights, ("uniform", "distance", None))
        if self.n_neighbors != "auto":
            require_number("n_neighbors, unless it is 'auto',", self.n_neighbors, 1, whole=True)
        self._levels = {}
        self._text_columns = []
        return self._points(X, reset=True)

    def _finish(self, x: Array, outcomes: Array, classes: int) -> None:
        index = Index(x, self._metric(x), self.algorithm, self.leaf_size)
        self._voter = NeighbourVoter(index, outcomes, classes, self.weights)
        self.n_samples_fit_ = len(x)
        self.n_neighbors_, self.scores_ = (
            self._voter.choose_k() if isinstance(self.n_neighbors, str) else (self.n_neighbors, {})
        )

    def _k(self) -> int:
        return self.n_neighbors_ if isinstance(self.n_neighbors, str) else self.n_neighbors

    def _answers(self, X: Any) -> Array:
        inputs.require_fitted(self)
        points = None if X is None else self._points(X, reset=False)
        voter = self._voter
        if self.weights is not voter.weighting:
            voter = replace(voter, weighting=self.weights)
        return voter.answers(points, self._k())

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Distances and row numbers, nearest first. Of rows equally far, the earlier comes first.

        Without X, the neighbours of each fitted row, leaving itself out.
        """
        inputs.require_fitted(self)
        k = self._k() if n_neighbors is None else n_neighbors
        require_number("n_neighbors", k, 1, whole=True)
        points = None if X is None else self._points(X, reset=False)
        distances, rows = self._voter.index.nearest(points, k)
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as a sparse matrix, queries x fitted rows, of ones or of distances."""
        require_choice("mode", mode, ("connectivity", "distance"))
        distances, rows = self.kneighbors(X, n_neighbors)
        values = distances.ravel() if mode == "distance" else np.ones(rows.size)
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        return sparse.csr_matrix((values, rows.ravel(), starts), (len(rows), self.n_samples_fit_))


class KNeighborsClassifier(Classifier, _Neighbours):
    __doc__ = f"""The class that most of the nearest rows have.

    A drawn vote goes to the class whose voters are nearer, and then to the larger class.
    {_SHARED_DOC}
    classes_ : array of shape (classes,)

    Examples
    --------
    >>> KNeighborsClassifier(1).fit([[0.0], [1.0]], ["a", "b"]).predict([[0.9]]).tolist()
    ['b']
    """

    def fit(self, X: Any, y: Any) -> Self:
        """X is rows x columns; y holds the classes."""
        with all_or_nothing(self):
            X, y = computed_together(X, y)
            x = self._start(X)
            self.classes_, codes = encoded(self, y, len(x))
            self._finish(x, codes, len(self.classes_))
        return self

    @keeping_order
    def predict_proba(self, X: Any) -> Array:
        """Each class's share of the vote, of shape (rows, classes)."""
        return self._answers(X)

    @keeping_order
    def predict(self, X: Any) -> Array:
        """The class that wins the vote. With X None, for each fitted row without itself."""
        codes = self._answers(X).argmax(axis=1)
        return self.classes_[codes]


class KNeighborsRegressor(Regressor, _Neighbours):
    __doc__ = f"""The mean target of the nearest rows.

    {_SHARED_DOC}

    Examples
    --------
    >>> KNeighborsRegressor(2).fit([[0.0], [1.0], [9.0]], [2.0, 4.0, 50.0]).predict([[0.2]])
    array([3.])
    """

    _several_targets = True

    def fit(self, X: Any, y: Any) -> Self:
        """X is rows x columns; y is (rows,) or (rows, targets)."""
        with all_or_nothing(self):
            X, y = computed_together(X, y)
            x = self._start(X)
            y = inputs.targets(self, y, len(x))
            inputs.require_finite(self, None, y)
            self._target_shape = y.shape[1:]
            self._finish(x, y.reshape(len(x), -1).copy(), 0)
        return self

    @keeping_order
    def predict(self, X: Any) -> Array:
        """The neighbours' weighted mean. With X None, for each fitted row without itself."""
        return self._answers(X).reshape(-1, *self._target_shape)


Levels = dict[Any, list[Any]]


def levels_of(frame: Any) -> Levels:
    texts = frame.select_dtypes(exclude=["number", "datetime", "datetimetz"])
    return {name: frame[name].dropna().drop_duplicates().tolist() for name in texts}


def with_codes(frame: Any, levels: Levels) -> Any:
    """Each level gets its number. An unseen level differs from all."""
    frame = frame.copy()
    for name in frame.select_dtypes(["datetime", "datetimetz"]):
        frame[name] = _mapped(frame[name], lambda moment: moment.timestamp())
    for name in levels.keys() & set(frame.columns):
        codes = places_of(levels[name])
        frame[name] = _mapped(frame[name], lambda level, codes=codes: codes.get(level, -1))
    return frame


def _mapped(column: Any, number: Any) -> Any:
    return column.astype(object).map(number, na_action="ignore").astype(float)
