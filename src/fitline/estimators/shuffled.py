"""Predictions and scores on Dask frames, whose rows may come in a new order each time."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from fitline.estimators.inputs import require_unmasked
from fitline.passes.dask.pairing import computed_together, is_dask_frame
from fitline.tables.read.shuffles import shuffles_in

Method = TypeVar("Method", bound=Callable[..., Any])


def keeping_order(method: Method) -> Method:
    """An array could not be matched with the rows of a shuffled frame, so that gets a column."""

    @wraps(method)
    def answer(estimator: Any, X: Any) -> Any:
        if is_dask_frame(X) and shuffles_in(X):
            return _by_partition(partial(method, estimator), X)
        return method(estimator, X)

    return cast(Method, answer)


def _by_partition(predict: Callable[[Any], Any], frame: Any) -> Any:
    import pandas

    def labelled(values: Any, index: Any) -> Any:
        return (pandas.Series if values.ndim == 1 else pandas.DataFrame)(values, index)

    def of_target(place: int, partition: Any) -> Any:
        return predict(partition)[place]

    example = predict(frame._meta_nonempty[:1])
    if isinstance(example, list):  # an answer for each target
        return [_by_partition(partial(of_target, place), frame) for place in range(len(example))]
    nothing = example[:0]

    def on_partition(partition: Any) -> Any:
        return labelled(predict(partition) if len(partition) else nothing, partition.index)

    return frame.map_partitions(on_partition, meta=on_partition(frame._meta))


def scored(metric: Any, estimator: Any, X: Any, y: Any, weights: Any) -> float:
    both_frames = is_dask_frame(X) and is_dask_frame(y)
    predicted = _by_partition(estimator.predict, X) if both_frames else estimator.predict(X)
    require_unmasked(y, "y")
    predicted, y, weights = computed_together(predicted, y, weights)
    return float(metric(y, predicted, sample_weight=weights))


class Regressor(RegressorMixin):  # type: ignore[misc]
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R2 of the predictions for X."""
        return scored(r2_score, self, X, y, sample_weight)


class Classifier(ClassifierMixin):  # type: ignore[misc]
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows of X whose class is predicted rightly."""
        return scored(accuracy_score, self, X, y, sample_weight)
