"""`Perceptron`."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from functools import partial
from typing import Any, Self

import numpy as np

from fitline.core.arrays import Array
from fitline.core.classify.discriminant import decided
from fitline.core.classify.perceptron import Batch, Weights
from fitline.core.runtime.shuffling import shuffle
from fitline.core.solvers.penalty import Penalty
from fitline.core.solvers.scaling import Scaling
from fitline.errors import ConvergenceWarning, OptionError, require_choice, require_number
from fitline.estimators import inputs
from fitline.estimators.alerts import warn, warn_if_set
from fitline.estimators.classes import LinearClassifier, class_factors
from fitline.estimators.inputs import all_or_nothing, with_constructor
from fitline.estimators.linear_base import dense, measured
from fitline.passes.progress import progress

_HELD_OUT_TOLERANCE = 1e-3


@with_constructor
class Perceptron(LinearClassifier):
    """The mistake-driven perceptron, for two classes or more.

    With more than two, a mistake raises the right class's weights and lowers the winning rival's.
    If the classes are not separated at the end, it returns the averaged or the last weights,
    whichever makes fewer mistakes, and warns.

    Parameters
    ----------
    penalty : "l2", "l1" or "elasticnet", optional
        Shrinks the weights as they are learned, on the standardised columns if `scale`. Learning
        then goes on after the classes are separated. With an L1 part the last weights are
        returned, since an average would lose their zeros.
    alpha : float, default 1e-4
        The strength of the penalty for each row.
    l1_ratio : float, default 0.15
        The share of L1 in "elasticnet".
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
    early_stopping : bool, default False
        Judge that on held-out rows, with `tol` 1e-3 unless given, and keep the best epoch.
    validation_fraction : float, default 0.1
        The share of each class that `early_stopping` holds out.
    warm_start : bool, default False
        Start from the coefficients of the last fit.
    n_jobs, verbose
        Accepted for scikit-learn's sake.

    Attributes
    ----------
    classes_, n_iter_
    t_ : int
        One more than the number of rows visited.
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
    penalty: str | None = None
    alpha: float = 1e-4
    l1_ratio: float = 0.15
    max_iter: int = 1000
    scale: bool = True
    eta0: float = 1.0
    fit_intercept: bool = True
    shuffle: bool = True
    random_state: Any = 0
    class_weight: Any = None
    tol: float | None = None
    n_iter_no_change: int = 5
    early_stopping: bool = False
    validation_fraction: float = 0.1
    warm_start: bool = False
    n_jobs: int | None = None
    verbose: int = 0

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        coef_init: Any = None,
        intercept_init: Any = None,
    ) -> Self:
        """X is dense or sparse; y holds the classes. The `_init` values are where to start."""
        with all_or_nothing(self):
            if self.warm_start and "coef_" in vars(self):
                coef_init = self.coef_ if coef_init is None else coef_init
                intercept_init = self.intercept_ if intercept_init is None else intercept_init
            start = coef_init, intercept_init
            self._learn(X, y, sample_weight, None, self.max_iter, start, reset=True)
            if not (self.converged_ or self.early_stopping or self._penalty()):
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
        if self.early_stopping:
            raise OptionError("early_stopping needs all the rows at once, so it goes with fit.")
        with all_or_nothing(self):
            new = "_weights" not in vars(self)
            self._learn(X, y, sample_weight, classes, 1, (None, None), reset=new)
        return self

    def _penalty(self) -> Penalty | None:
        require_choice("penalty", self.penalty, (None, "l2", "l1", "elasticnet"))
        require_number("alpha", self.alpha, 0)
        require_number("l1_ratio", self.l1_ratio, 0, 1)
        if self.penalty is None or not self.alpha:
            return None
        ratio = {"l2": 0.0, "l1": 1.0}.get(self.penalty, self.l1_ratio)
        return Penalty.of(self.eta0 * self.alpha, ratio)

    def _check_parameters(self) -> None:
        require_number("max_iter", self.max_iter, 1, whole=True)
        require_number("eta0", self.eta0, 0, strict=True)
        require_number("tol", self.tol or 0, 0)
        require_number("n_iter_no_change", self.n_iter_no_change, 1, whole=True)
        require_number("validation_fraction", self.validation_fraction, 0, 1, strict=True)
        if self.tol is None and not self.early_stopping:
            warn_if_set(self, "n_iter_no_change", "without tol")
        if not self.early_stopping:
            warn_if_set(self, "validation_fraction", "without early_stopping")
        if self.penalty is None:
            warn_if_set(self, "alpha", "without a penalty")
        if self.penalty != "elasticnet":
            warn_if_set(self, "l1_ratio", "unless penalty='elasticnet'")

    def _learn(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        classes: Any,
        epochs: int,
        start: tuple[Any, Any],
        *,
        reset: bool,
    ) -> None:
        self._check_parameters()
        penalty = self._penalty()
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
        if any(part is not None for part in start):
            self._weights = self._weights.started_at(*self._checked_start(*start), scaling)
        order = np.arange(len(codes)) if weights is None else np.flatnonzero(weights)
        random, numbers = inputs.generator(self.random_state), self._weights.numbers[codes]
        if self.early_stopping:
            order, held = _held_out(order, numbers, self.validation_fraction, random)
        steps = np.ones(1) if weights is None else weights
        batches = [(scaling.ready(X), numbers, self.eta0 * steps)]
        with progress("Learning", "epochs", epochs) as advance:
            train = partial(
                Weights.trained,
                batches=lambda: batches,
                order_of=lambda _: shuffle(order, random) if self.shuffle else order,
                scaling=scaling,
                tick=advance,
                least_gain=None if self.tol is None else self.tol * len(order),
                patience=self.n_iter_no_change,
                penalty=penalty,
            )
            if self.early_stopping:
                test = X[held], codes[held], np.broadcast_to(steps, len(codes))[held]
                scores = self._stop_early(train, scaling, test)
            else:
                self._weights = train(self._weights, epochs=epochs)
                # A small batch of a stream cannot show that the last weights are better.
                tests = [(X, numbers, steps)] if reset or len(codes) >= 50 else []
                scores = self._chosen_scores(tests, scaling)
        self.mistakes_, self.t_ = np.array(self._weights.mistakes), self._weights.seen + 1
        self.n_iter_, self.converged_ = len(self.mistakes_), not self.mistakes_[-1]
        self._set_scores(scores)

    def _chosen_scores(self, tests: list[Batch], scaling: Scaling) -> Array:
        penalty = self._penalty()
        separated = bool(tests) and not self._weights.mistakes[-1]
        keep_last = separated or (penalty is not None and bool(penalty.l1))
        return self._weights.scores(tests, scaling, keep_last=keep_last)

    def _stop_early(self, train: Callable[..., Weights], scaling: Scaling, test: Batch) -> Array:
        """The scores of the epoch that does best on the held-out rows."""
        x, codes, weights = test
        tolerance = _HELD_OUT_TOLERANCE if self.tol is None else self.tol
        least, stalled = np.inf, 0
        for _ in range(self.max_iter):
            self._weights = train(self._weights, epochs=1)
            scores = self._chosen_scores([], scaling)
            error = np.average(decided(x @ scores[1:] + scores[0]) != codes, weights=weights)
            stalled = 0 if error < least - tolerance else stalled + 1
            if error <= least:
                least, best = error, scores
            if stalled >= self.n_iter_no_change:
                break
        return best

    def _checked_start(self, coef: Any, intercepts: Any) -> tuple[Array, Array]:
        shape = len(self._weights.last), self.n_features_in_
        coef = np.zeros(shape) if coef is None else np.atleast_2d(dense(coef))
        intercepts = np.zeros(shape[0]) if intercepts is None else np.atleast_1d(intercepts)
        if coef.shape != shape or intercepts.shape != shape[:1]:
            raise OptionError(
                f"coef_init and intercept_init must have shapes {shape} and {shape[:1]}, not "
                f"{coef.shape} and {intercepts.shape}."
            )
        return coef, intercepts

    def _with_class_weights(self, codes: Array, weights: Array | None) -> Array | None:
        if self.class_weight is None:
            return weights
        totals = np.bincount(codes, weights, len(self.classes_))
        own = class_factors(self.class_weight, self.classes_, totals)[codes]
        return inputs.weights(own if weights is None else own * weights, len(codes))


def _held_out(
    rows: Array, codes: Array, share: float, random: np.random.Generator
) -> tuple[Array, Array]:
    """The rows to learn from, and those to stop by."""
    from sklearn.model_selection import StratifiedShuffleSplit  # slow to import

    splitter = StratifiedShuffleSplit(1, test_size=share, random_state=random.integers(2**31))
    train, test = next(splitter.split(rows, codes[rows]))
    return rows[np.sort(train)], rows[test]
