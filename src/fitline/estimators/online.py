"""`partial_fit` for the estimators that learn from a summary."""

from typing import Any, ClassVar

import numpy as np

from fitline.core.arrays import Array, Sparse
from fitline.core.summary.limits import require_width
from fitline.core.summary.online import Stream
from fitline.core.summary.rows import Rows
from fitline.core.summary.summary import Summary
from fitline.errors import OptionError, require_number
from fitline.estimators import inputs
from fitline.estimators.inputs import all_or_nothing
from fitline.passes.dask.arrays import is_dask


class OnlineMixin:
    """Batches only extend the stream. The fitted attributes are solved when one is next read."""

    _solved: ClassVar[tuple[str, ...]]
    _stream: Stream

    def _solve_stream(self) -> None:
        raise NotImplementedError

    def __getattr__(self, name: str) -> Any:
        if name in self._solved and "_stream" in vars(self):
            set_by_hand = {key: vars(self)[key] for key in self._solved if key in vars(self)}
            with all_or_nothing(self):
                self._solve_stream()
            vars(self).update(set_by_hand)
            if name in vars(self):
                return vars(self)[name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no rows: those that wait are summed, and those only held are left out."""
        state: dict[str, Any] = dict(super().__getstate__())  # type: ignore[call-overload]
        if "_stream" in state:
            stream = state.pop("_stream")
            if not stream.held:
                state["_stream"] = stream.settled()
        return state

    def _is_new(self) -> bool:
        return "n_features_in_" not in vars(self)

    def _new_stream(self, intercept: bool, forgetting: float = 1.0) -> Stream:
        require_number("forgetting", forgetting, 0, 1, strict=True)
        return Stream(bool(intercept), forgetting)

    def _settled_summary(self) -> Summary:
        self._stream = self._stream.settled()
        assert self._stream.summary is not None
        return self._stream.summary

    def _extend(self, X: Array | Sparse, y: Array, weights: Array | None) -> None:
        require_width(X.shape[1])
        if is_dask(X):
            raise OptionError("partial_fit takes batches in memory. Give a Dask array to fit.")
        if "_stream" not in vars(self):
            raise OptionError(
                "There is no summary for partial_fit to extend: the last fit kept none, or it was "
                "on wide data and has been pickled since. Use partial_fit from the start."
            )
        ordinary = _ordinary(X if isinstance(X, np.ndarray) else X.data) and _ordinary(y)
        # Values that could be refused are summed at once, while their batch can still be rejected.
        if ordinary:
            self._stream = self._stream.extended(Rows.of(X, y, weights))
        else:
            with inputs.naming_bad_values(self, X, y):
                self._stream = self._stream.extended(Rows.of(X, y, weights), hurry=True)
        for name in self._solved:
            vars(self).pop(name, None)


def _ordinary(values: Array) -> bool:
    if values.size > 10_000:
        return False
    return all(1e-100 < abs(v) < 1e100 or v == 0 for v in values.ravel().tolist())
