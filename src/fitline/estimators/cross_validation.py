"""Cross-validation: the splits, as summaries, and each alpha's score on the held-out rows."""

import inspect
from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)

from fitline.core.arrays import Array, Sparse
from fitline.core.solvers.quadratic import Quadratic
from fitline.core.solvers.refinement import summary_of
from fitline.core.solvers.ridge.tall import TallPath
from fitline.core.summary.centring import choose_centring
from fitline.core.summary.rows import Rows
from fitline.core.summary.summary import Summary, complements
from fitline.errors import DataError, OptionError, listed

Split = tuple[Array, Array]


def require_routing(method: str, params: dict[str, Any]) -> None:
    if params and not get_config()["enable_metadata_routing"]:
        raise OptionError(
            f"{method} takes {listed(params)} only with metadata routing. Call "
            "sklearn.set_config(enable_metadata_routing=True) first."
        )


class RoutesToSplitter:
    """With metadata routing on, `fit` hands keywords such as `groups` to `cv`."""

    cv: Any

    def get_metadata_routing(self) -> Any:
        """Tells scikit-learn that the splitter may ask for metadata."""
        splitting = MethodMapping().add(caller="fit", callee="split")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(splitter=self.cv, method_mapping=splitting)

    def _for_splitter(self, weights: Any, params: dict[str, Any]) -> dict[str, Any]:
        require_routing("fit", params)
        if not get_config()["enable_metadata_routing"]:
            return {}
        wants_weights = get_routing_for_object(self.cv).consumes("split", ["sample_weight"])
        if weights is not None and wants_weights:
            params = {**params, "sample_weight": weights}
        return dict(process_routing(self, "fit", **params)["splitter"].get("split", {}))


def _positions(index: Any) -> Array:
    index = np.asarray(index)
    return np.flatnonzero(index) if index.dtype == bool else index


def splits_of(
    cv: Any, X: Array | Sparse, y: Array, weights: Array | None, **metadata: Any
) -> list[Split]:
    given = check_cv(cv).split(X, y, **metadata)
    splits = [(_positions(train), _positions(test)) for train, test in given]
    splits = [split for split in splits if all(map(len, split))]
    if weights is not None:
        counts = np.asarray(weights != 0)  # this computes a Dask array
        splits = [split for split in splits if all(counts[part].any() for part in split)]
    if not splits:
        raise DataError("No cross-validation split has rows of positive weight on both sides.")
    return splits


def summarised_splits(
    rows: Rows, splits: Sequence[Split], intercept: bool
) -> tuple[Summary, list[tuple[Summary, Summary]]]:
    """The summary of all the rows, and those of each split's training and test rows."""
    centring = rows.on_some(lambda some: choose_centring(some, intercept, exact=False))

    def summary(part: Rows) -> Summary:
        return summary_of(part, intercept, centring)

    trains, tests = ([_as_slice(index) for index in side] for side in zip(*splits, strict=True))
    if _is_partition(splits, len(rows)):  # then each row is summed only once
        held = rows.totals(summary, tests)
        return reduce(add, held), list(zip(complements(held), held, strict=True))
    whole, *parts = rows.totals(summary, [slice(0, len(rows)), *trains, *tests])
    return whole, list(zip(parts[: len(splits)], parts[len(splits) :], strict=True))


def _as_slice(index: Array) -> Array | slice:
    """Consecutive rows need no copy. Positions that count from the end make no such slice."""
    first, last = index[0], index[-1]
    consecutive = first >= 0 and last - first == len(index) - 1 and (np.diff(index) == 1).all()
    return slice(first, last + 1) if consecutive else index


def _is_partition(splits: Sequence[Split], count: int) -> bool:
    def covers(parts: Sequence[Array]) -> bool:
        seen = np.zeros(count, bool)
        for part in parts:
            seen[part] = True
        return sum(map(len, parts)) == count and bool(seen.all())

    return len(splits) > 1 and covers([test for _, test in splits]) and all(map(covers, splits))


class _Echo(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def predict(self, X: Array) -> Array:
        return X


def scores_of_fitted(scoring: Any, rows: Rows, fitted: Array) -> Array:
    """The scorer's value for each alpha, from fitted values of targets x alphas x rows."""
    scorer = get_scorer(scoring or "r2")
    weights = _weights_for(scorer, rows)
    by_alpha = fitted.swapaxes(0, 1)
    return np.array([scorer(_Echo(), own.T, rows.targets, **weights) for own in by_alpha])


def scores_of_models(scoring: Any, models: Sequence[Any], X: Array | Sparse, rows: Rows) -> Array:
    if not callable(scoring):
        fitted = np.stack([np.atleast_2d(model.predict(X).T) for model in models], axis=1)
        return scores_of_fitted(scoring, rows, fitted)
    y = rows.targets[:, 0] if rows.targets.shape[1] == 1 else rows.targets
    return np.array([scoring(model, X, y, **_weights_for(scoring, rows)) for model in models])


def held_out_r2(path: TallPath, test: Summary) -> Array:
    """R2 for each alpha, averaged over the targets, from the summary of the test rows."""
    tested = Quadratic.each_of(test, path.intercept)
    losses = zip(path.losses, tested, Quadratic.each_of(test, True), strict=True)
    r2 = np.zeros((len(path.losses), len(path.strengths)))  # a constant fold scores 0
    for target, (trained, held, centred) in enumerate(losses):
        if centred.square > 1e-14 * trained.square:
            errors = held.mean_squared_errors(path.coefficients(target), trained)
            r2[target] = 1 - errors / centred.square
    return r2.mean(axis=0)


def _weights_for(scorer: Any, rows: Rows) -> dict[str, Array]:
    takes = (
        hasattr(scorer, "_score_func") or "sample_weight" in inspect.signature(scorer).parameters
    )
    return {"sample_weight": rows.weights} if takes and rows.weights is not None else {}
