"""A fit that fails leaves the estimator as it was."""

from typing import Any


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
