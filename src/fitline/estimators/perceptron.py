"""`Perceptron`."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np

from fitline.core.arrays import Array
from fitline.core.classify.perceptron import Weights
from fitline.core.runtime.shuffling import shuffle
from fitline.core.solvers.scaling import Scaling
from fitline.errors import ConvergenceWarning, OptionError, require_number
from fitline.estimators import inputs
from fitline.estimators.alerts import warn, warn_if_set
from fitline.estimators.classes import LinearClassifier
from fitline.estimators.inputs import all_or_nothing, with_constructor
from fitline.estimators.linear_base import measured
from fitline.passes.progress import progress


@with_constructor
class Perceptron(LinearClassifier):
    """The mistake-driven perceptron, for two classes or more.

    With more than two, a mistake raises the right class's weights and lowers the winning rival's.
    If the classes are not separated at the end, it returns the averaged or the last weights,
    whichever makes fewer mistakes, and warns.

    Parameters
    ----------
    max_iter : int, default 1000
        Epochs.
    scale : bool, default True
        Learn on standardised columns. The coefficients are still in the units of X.
    eta0 : float, default 1
        The size of a step.
    fit_intercept, shuffle : bool, default True
    random_state : int, default 0
    class_weight : dict or "balanced", optional
    tol : float, optional
    n_iter_no_change : int, default 5
        With `tol`, also stop when the share of mistakes has not fallen by that much for so many
        epochs.
    n_jobs
        Accepted for scikit-learn's sake.

    Attributes
    ----------
    classes_, n_iter_
    coef_, intercept_
        Of the scores: one row for each class, or a single row for two classes.
    converged_ : bool
        Whether the last epoch made no mistake.
    mistakes_ : array of shape (n_iter_,)

    Examples
    --------
    >>> Perceptron().fit([[1], [2], [3], [4]], [0, 0, 1, 1]).converged_
    True
    """

    _: KW_ONLY
    max_iter: int = 1000
    scale: bool = True
    eta0: float = 1.0
    fit_intercept: bool = True
    shuffle: bool = True
    random_state: Any = 0
    class_weight: Any = None
    tol: float | None = None
    n_iter_no_change: int = 5
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is dense or sparse, rows x columns; y holds the classes."""
        with all_or_nothing(self):
            self._learn(X, y, sample_weight, None, self.max_iter, reset=True)
            if not self.converged_:
                warn(
                    f"The perceptron did not separate the classes in {self.n_iter_:,} epochs: the "
                    f"last made {self.mistakes_[-1]:,} mistakes. Either they overlap, or max_iter "
                    "is too low.",
                    ConvergenceWarning,
                )
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One pass over more rows. The first call must show or name every class."""
        if self.class_weight == "balanced":
            raise OptionError(
                "class_weight='balanced' needs all the rows at once. Give partial_fit a dict."
            )
        with all_or_nothing(self):
            self._learn(X, y, sample_weight, classes, 1, reset="_weights" not in vars(self))
        return self

    def _learn(
        self, X: Any, y: Any, sample_weight: Any, classes: Any, epochs: int, *, reset: bool
    ) -> None:
        require_number("max_iter", self.max_iter, 1, whole=True)
        require_number("eta0", self.eta0, 0, strict=True)
        require_number("tol", self.tol or 0, 0)
        require_number("n_iter_no_change", self.n_iter_no_change, 1, whole=True)
        if self.tol is None:
            warn_if_set(self, "n_iter_no_change", "without tol")
        X, codes, weights = self._training_data(X, y, sample_weight, classes, reset=reset)
        X, moments = measured(self, X, np.zeros(len(codes)), weights)
        weights = self._with_class_weights(codes, weights)
        if reset:
            self._weights = Weights.zero(codes, len(self.classes_), X.shape[1])
            self._moments, self._centred = moments, isinstance(X, np.ndarray)
        else:
            self._moments += moments
        if self._centred and not isinstance(X, np.ndarray):
            X = X.toarray()
        if self.scale:
            scaling = self._moments.standardising(self.fit_intercept, self._centred)
        else:
            scaling = Scaling.none(X.shape[1], self.fit_intercept)
        order = np.arange(len(codes)) if weights is None else np.flatnonzero(weights)
        random, numbers = inputs.generator(self.random_state), self._weights.numbers[codes]
        weights = np.ones(1) if weights is None else weights
        batches = [(scaling.ready(X), numbers, self.eta0 * weights)]
        with progress("Learning", "epochs", epochs) as advance:
            self._weights = self._weights.trained(
                lambda: batches,
                lambda _: shuffle(order, random) if self.shuffle else order,
                scaling,
                epochs,
                advance,
                least_gain=None if self.tol is None else self.tol * len(order),
                patience=self.n_iter_no_change,
            )
        self.mistakes_ = np.array(self._weights.mistakes)
        self.n_iter_, self.converged_ = len(self.mistakes_), not self.mistakes_[-1]
        # A small batch of a stream cannot show that the last weights are better.
        tests = [(X, numbers, weights)] if reset or len(codes) >= 50 else []
        keep_last = self.converged_ and bool(tests)
        self._set_scores(self._weights.scores(tests, scaling, keep_last=keep_last))

    def _with_class_weights(self, codes: Array, weights: Array | None) -> Array | None:
        if self.class_weight is None:
            return weights
        given, labels = self.class_weight, self.classes_.tolist()
        if isinstance(given, dict) and (given.keys() <= set(labels) or set(labels) <= given.keys()):
            by_class = np.array([given.get(label, 1.0) for label in labels], float)
        elif given == "balanced":
            totals = np.bincount(codes, weights, len(self.classes_))
            by_class = totals.mean() / np.where(totals > 0, totals, np.inf)
        else:
            raise OptionError(
                "class_weight must be None, 'balanced', or a dict whose keys are classes of y."
            )
        return inputs.weights(by_class[codes] * (1.0 if weights is None else weights), len(codes))
