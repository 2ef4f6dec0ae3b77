"""`KNeighborsClassifier` and `KNeighborsRegressor`."""

from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from fitline.core.arrays import Array, Sparse, slices
from fitline.core.classify.neighbours.index import Index
from fitline.core.classify.neighbours.metrics import Metric
from fitline.core.classify.neighbours.pairwise import UNKNOWN, Pairwise
from fitline.core.classify.neighbours.votes import NeighbourVoter
from fitline.core.runtime.threads import ordered_map
from fitline.errors import DataError, OptionError, require_choice, require_number
from fitline.estimators import inputs
from fitline.estimators.alerts import warn_if_set
from fitline.estimators.classes import class_columns, encoded
from fitline.estimators.distances import checked_name, metric_of, searches_sparse
from fitline.estimators.inputs import all_or_nothing, with_constructor
from fitline.estimators.linear_base import SparseEstimator
from fitline.estimators.shuffled import Classifier, Regressor, keeping_order
from fitline.passes.dask.pairing import computed_together
from fitline.tables.block import places_of

_SMALL_CELLS = 1 << 20
_DENSE_CELLS = 1 << 28
_SHARED_DOC = """Rows tied at the k-th distance share the places that are left. Distances are those
    of direct differences, and columns are not scaled.

    Parameters
    ----------
    n_neighbors : int or "auto", default 5
        "auto" chooses by leave-one-out.
    weights : "uniform", "distance" or callable, default "uniform"
    metric : str or callable, default "minkowski"
        "euclidean", "manhattan", "chebyshev", "minkowski" (with `p`), "cosine", "jaccard" and a
        function of two rows keep a large sparse X sparse. The others are "hamming", "correlation",
        "mahalanobis", "haversine" (latitude and longitude in radians), "nan_euclidean" (X may
        have NaN), "gower" (a pandas table may have text columns), and SciPy's "braycurtis",
        "canberra", "seuclidean", "sqeuclidean", "dice", "rogerstanimoto", "russellrao",
        "sokalsneath" and "yule". With "precomputed", X holds the distances to the fitted rows,
        and if it is sparse, only those that it stores count.
    p : float, default 2
        For "minkowski" only.
    metric_params : dict, optional
        `V` or `VI` for Mahalanobis, by default from the data; `categorical` columns for Gower;
        `w` for Minkowski; `V` for "seuclidean"; or the keywords of a function.
    algorithm : "auto", "kd_tree" or "brute", default "auto"
    leaf_size : int, default 30
        These two change the speed only. "ball_tree" gives the k-d tree, which serves up to 31
        columns.
    n_jobs
        Accepted for scikit-learn's sake. All cores are used.

    Attributes
    ----------
    n_samples_fit_, n_neighbors_ : int
    effective_metric_, effective_metric_params_
    scores_ : dict
        With "auto", the leave-one-out score of each k."""


@with_constructor
class _Neighbours(SparseEstimator):
    n_neighbors: int | str = 5
    _: KW_ONLY
    weights: Any = "uniform"
    metric: Any = "minkowski"
    p: float = 2
    metric_params: dict[str, Any] | None = None
    algorithm: str = "auto"
    leaf_size: int = 30
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def _points(self, X: Any, *, reset: bool) -> Array | Sparse:
        if self.metric in ("gower", "hamming") and hasattr(X, "select_dtypes"):
            if reset:
                self._levels = levels_of(X)
                self._text_columns = [X.columns.get_loc(name) for name in self._levels]
            X = with_codes(X, self._levels)
        X = inputs.features(self, X, reset=reset)
        if reset:
            self._is_sparse = sparse.issparse(X) and self._stays_sparse(X)
        if self._name == "precomputed":
            return self._given_distances(X)
        if self._is_sparse:
            inputs.require_finite(self, X)
            return sparse.csr_array(X, dtype=np.float64, copy=True)
        if sparse.issparse(X):
            if X.shape[0] * X.shape[1] > _DENSE_CELLS:
                raise DataError(
                    "With this metric, or after a fit on dense or few rows, sparse X is made "
                    f"dense, so it may have at most {_DENSE_CELLS:,} cells."
                )
            X = X.toarray(order="C")
        if self._name == "nan_euclidean":
            inputs.require_finite(self, np.where(np.isnan(X), 0.0, X))
            return X.astype(np.float64)
        return self._finite_copy(X)

    def _stays_sparse(self, X: Sparse) -> bool:
        """The dense searches are quicker, so they get an X that is small or mostly filled."""
        if callable(self._name):
            return True
        is_large = X.shape[0] * X.shape[1] > min(max(_SMALL_CELLS, 8 * X.nnz), _DENSE_CELLS)
        return is_large and searches_sparse(self._name, self.metric_params or {})

    def _given_distances(self, X: Array | Sparse) -> Array | Sparse:
        inputs.require_finite(self, X)
        if X.min() < 0:
            raise DataError("Negative values in data passed as precomputed distances.")
        return sparse.csr_array(X, copy=True) if sparse.issparse(X) else X.astype(np.float64)

    def _queries(self, X: Any, k: int) -> Array | Sparse | None:
        points = None if X is None else self._points(X, reset=False)
        graph: Any = self._voter.index.x if points is None else points
        if self._name == "precomputed" and sparse.issparse(graph):
            needed, stored = k + (X is None), np.diff(graph.indptr).min()
            if stored < needed:
                raise DataError(
                    f"{needed:,} neighbors per samples are required, but a row of the precomputed "
                    f"matrix stores only {stored:,}."
                )
        return points

    def _finite_copy(self, X: Array) -> Array:
        copy = np.empty(X.shape)

        def fill(span: slice) -> bool:
            copy[span] = X[span]
            return bool(np.isfinite(copy[span]).all())

        if not all(list(ordered_map(fill, slices(len(X), 200_000 // X.shape[1])))):
            inputs.require_finite(self, X)
        return copy

    def _metric(self, x: Array | Sparse) -> Metric | Pairwise:
        options = dict(self.metric_params or {})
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
        metric = metric_of(self._name, x, power, options, categorical)
        if "p" in options:
            warn_if_set(self, "p", "beside the p of metric_params")
        elif self._name != "minkowski" and self.p != getattr(metric, "power", None):
            warn_if_set(self, "p", "unless metric='minkowski'")
        names_by_power = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
        self.effective_metric_, self.effective_metric_params_ = self.metric, options
        if self._name == "minkowski":
            options.pop("p", None)
            if power in names_by_power and options.get("w") is None:
                self.effective_metric_ = names_by_power[power]
            else:
                self.effective_metric_params_ = {"w": None, **options, "p": power}
        return metric

    def _start(self, X: Any) -> Array | Sparse:
        require_choice("algorithm", self.algorithm, ("auto", "kd_tree", "ball_tree", "brute"))
        require_number("leaf_size", self.leaf_size, 1, whole=True)
        if self.algorithm == "brute":
            warn_if_set(self, "leaf_size", "with algorithm='brute'")
        if not callable(self.weights):
            require_choice("weights", self.weights, ("uniform", "distance", None))
        if self.n_neighbors != "auto":
            require_number("n_neighbors, unless it is 'auto',", self.n_neighbors, 1, whole=True)
        self._name = checked_name(self.metric, self.metric_params or {})
        self._levels = {}
        self._text_columns = []
        return self._points(X, reset=True)

    def _finish(self, x: Array | Sparse, outcomes: Array, classes: int) -> None:
        index = Index(x, self._metric(x), self.algorithm, self.leaf_size)
        self._voter = NeighbourVoter(index, outcomes, classes, self.weights)
        self.n_samples_fit_ = x.shape[0]
        self.n_neighbors_, self.scores_ = (
            self._voter.choose_k() if isinstance(self.n_neighbors, str) else (self.n_neighbors, {})
        )

    def _k(self) -> int:
        return self.n_neighbors_ if isinstance(self.n_neighbors, str) else self.n_neighbors

    def _answers(self, X: Any, voters: list[NeighbourVoter]) -> list[Array]:
        points, answers = self._queries(X, self._k()), []
        for voter in voters:
            if self.weights is not voter.weighting:
                voter = replace(voter, weighting=self.weights)
            answers.append(voter.answers(points, self._k()))
        return answers

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Distances and row numbers, nearest first. Of rows equally far, the earlier comes first.

        Without X, the neighbours of each fitted row, leaving itself out.
        """
        inputs.require_fitted(self)
        k = self._k() if n_neighbors is None else n_neighbors
        require_number("n_neighbors", k, 1, whole=True)
        distances, rows = self._voter.index.nearest(self._queries(X, k), k)
        if isinstance(self._voter.index.metric, Pairwise):
            distances[distances == UNKNOWN] = np.nan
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
    classes_ : array of shape (classes,), or a list of those for several targets
    outputs_2d_ : bool
        Whether there are several targets.

    Examples
    --------
    >>> KNeighborsClassifier(1).fit([[0.0], [1.0]], ["a", "b"]).predict([[0.9]]).tolist()
    ['b']
    """

    _several_targets = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """X is rows x columns; y holds the classes, with a column for each target if several."""
        with all_or_nothing(self):
            X, y = computed_together(X, y)
            x, columns = self._start(X), class_columns(y)
            self.outputs_2d_ = columns is not None
            if self.outputs_2d_ and self.n_neighbors == "auto":
                raise OptionError("n_neighbors='auto' needs a y with one column.")
            targets = [y] if columns is None else columns.T
            classes, codes = zip(*(encoded(self, own, x.shape[0]) for own in targets), strict=True)
            self.classes_: Any = list(classes) if self.outputs_2d_ else classes[0]
            self._finish(x, codes[0], len(classes[0]))
            self._voters = [
                replace(self._voter, outcomes=own, classes=len(names))
                for names, own in zip(classes, codes, strict=True)
            ]
        return self

    @keeping_order
    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, of shape (rows, classes); a list for several targets."""
        inputs.require_fitted(self)
        shares = self._answers(X, self._voters)
        return shares if self.outputs_2d_ else shares[0]

    @keeping_order
    def predict(self, X: Any) -> Array:
        """The class that wins the vote. With X None, for each fitted row without itself."""
        inputs.require_fitted(self)
        codes = [shares.argmax(axis=1) for shares in self._answers(X, self._voters)]
        if self.outputs_2d_:
            return np.column_stack(list(map(np.take, self.classes_, codes)))
        return self.classes_[codes[0]]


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
            y = inputs.targets(self, y, x.shape[0])
            inputs.require_finite(self, None, y)
            self._target_shape = y.shape[1:]
            self._finish(x, y.reshape(x.shape[0], -1).copy(), 0)
        return self

    @keeping_order
    def predict(self, X: Any) -> Array:
        """The neighbours' weighted mean. With X None, for each fitted row without itself."""
        inputs.require_fitted(self)
        return self._answers(X, [self._voter])[0].reshape(-1, *self._target_shape)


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
