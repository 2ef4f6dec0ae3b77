"""The warnings that estimators give."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fitline import errors
from fitline.core.arrays import Array
from fitline.estimators.inputs import column_name, defaults_of


class _NotConverged(errors.ConvergenceWarning, ConvergenceWarning):  # type: ignore[misc]
    """Filters for scikit-learn's warning catch ours too."""


_NotConverged.__name__ = "ConvergenceWarning"
_MUTED: ContextVar[type[Warning] | None] = ContextVar("muted", default=None)


@contextmanager
def muting(category: type[Warning]) -> Iterator[None]:
    """In this thread only. Threads that change the filters of `warnings` leave them changed."""
    token = _MUTED.set(category)
    try:
        yield
    finally:
        _MUTED.reset(token)


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the line of the user's code that called fitline."""
    if category is _MUTED.get():
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fitline."):
        frame, level = frame.f_back, level + 1
    category = _NotConverged if category is errors.ConvergenceWarning else category
    warnings.warn(message, category, level)


def warn_of_aliased(estimator: Any, kept: Array) -> None:
    """`kept` are a solution's, which counts the columns from 1."""
    if np.count_nonzero(kept) == estimator.n_features_in_:
        return
    aliased = np.setdiff1d(np.arange(estimator.n_features_in_), kept - 1)
    names = ", ".join(column_name(estimator, column) for column in aliased[:10])
    more = f" and {len(aliased) - 10:,} more" if len(aliased) > 10 else ""
    warn(
        f"Aliased: {names}{more}. Each is constant, or a linear combination of the columns "
        "before it, so many solutions fit equally well. This is the one of least norm.",
        errors.RankWarning,
    )


def warn_of_least_norm(estimator: Any, alternative: str) -> None:
    warn(
        f"There are more columns ({estimator.n_features_in_:,}) than rows, so "
        f"many solutions fit equally well. This is the one of least norm; consider {alternative}.",
        errors.RankWarning,
    )


def warn_if_set(estimator: Any, name: str, reason: str) -> None:
    """Warn of a parameter that was changed from its default, but that nothing will read.

    It is not refused, because a grid search sets it for the sake of its other cells.
    """
    # A subclass's constructor may leave the parameter out.
    defaults = map(defaults_of, type(estimator).__mro__)
    default, value = next(own[name] for own in defaults if name in own), getattr(estimator, name)
    if np.ndim(value) or value != default:
        warn(f"{name}={value!r} has no effect {reason}.", errors.UnusedParameterWarning)
