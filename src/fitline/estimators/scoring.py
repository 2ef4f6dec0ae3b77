"""Score each alpha of a ridge path on held-out rows."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer

from fitline.core.arrays import Array, Sparse
from fitline.core.solvers.quadratic import Quadratic
from fitline.core.solvers.ridge.tall import TallPath
from fitline.core.summary.rows import Rows
from fitline.core.summary.summary import Summary


class _Echo(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def predict(self, X: Array) -> Array:
        return X


def scores_of_fitted(scoring: Any, rows: Rows, fitted: Array) -> Array:
    """The scorer's value for each alpha, from fitted values of targets x alphas x rows."""
    scorer = get_scorer(scoring or "r2")
    weights = _weights_for(scorer, rows)
    return np.array(
        [scorer(_Echo(), own.T, rows.targets, **weights) for own in fitted.swapaxes(0, 1)]
    )


def scores_of_models(scoring: Any, models: Sequence[Any], X: Array | Sparse, rows: Rows) -> Array:
    if not callable(scoring):
        fitted = np.stack([np.atleast_2d(model.predict(X).T) for model in models], axis=1)
        return scores_of_fitted(scoring, rows, fitted)
    y = rows.targets[:, 0] if rows.targets.shape[1] == 1 else rows.targets
    return np.array([scoring(model, X, y, **_weights_for(scoring, rows)) for model in models])


def held_out_r2(path: TallPath, test: Summary) -> Array:
    """R2 for each alpha, averaged over the targets, from the summary of the test rows."""
    losses = zip(
        path.losses,
        Quadratic.each_of(test, path.intercept),
        Quadratic.each_of(test, True),
        strict=True,
    )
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
