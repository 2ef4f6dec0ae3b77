"""`GradientDescentRegressor`."""

from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np

from fitline.core.solvers.descent.plan import (
    Descent,
    Plan,
    Start,
    descend_rows,
    descend_summary,
    pass_once,
    resisting_outliers,
    row_loss,
)
from fitline.core.solvers.penalty import Penalty
from fitline.core.solvers.quadratic import Quadratic
from fitline.core.solvers.refinement import summary_of
from fitline.core.solvers.scaling import Moments, Scaling
from fitline.core.summary.summary import Summary
from fitline.errors import OptionError, require_choice, require_number
from fitline.estimators import inputs
from fitline.estimators.alerts import warn_if_set
from fitline.estimators.inputs import all_or_nothing, with_constructor
from fitline.estimators.linear_base import LinearRegressor, measured
from fitline.estimators.online import OnlineMixin
from fitline.passes.progress import progress

_L1_SHARES = {"l2": 0.0, "ridge": 0.0, "l1": 1.0, "lasso": 1.0, "elasticnet": None, None: None}
_SUMMARY_COLUMNS = 1000

_LOOSEST_TOLERANCE = 1e-3


@with_constructor
class GradientDescentRegressor(OnlineMixin, LinearRegressor):
    """Linear regression by gradient descent, which converges without tuning.

    Parameters
    ----------
    method : "auto", "batch", "minibatch" or "sgd", default "auto"
        How many rows make a step: all, `batch_size` or one. "auto" is "batch".
    learning_rate : "auto" or float, default "auto"
        "auto" takes the step from the data, and adds momentum to the batch method and variance
        reduction to the others. A number gives the textbook update: subtract that many times
        2/n X'(prediction - y).
    scale : bool, default True
        Descend on standardised columns. The minimum, penalty included, is the same either way.
    max_iter : int, optional
        Epochs. By default 100,000 for the batch method and 1,000 for the others.
    batch_size : int, optional
        Rows to a step for "minibatch", 32 by default.
    tol : float, optional
        Stop when no entry of the gradient exceeds this, with the columns and the target scaled
        to 1. By default 1e-12 for the batch method and 1e-6 for the others. A value above 1e-3
        counts as 1e-3, since one meant for SGDRegressor would stop far too soon.
    penalty : None, "l2", "l1" or "elasticnet", default None
        "ridge" and "lasso" are other names for the first two.
    alpha : float, default 1e-4
    l1_ratio : float, default 0.15
        Half the mean loss is penalised by alpha (l1_ratio |b|_1 + (1 - l1_ratio) |b|^2 / 2).
        "l1" takes l1_ratio as 1, and "l2" as 0.
    loss : "squared" or "huber", default "squared"
    epsilon : float, optional
        The residual at which Huber's loss turns straight. By default, 1.345 robust deviations.
    fit_intercept, shuffle : bool, default True
    random_state : int, default 0

    Attributes
    ----------
    coef_ : array of shape (columns,)
    intercept_ : float
    n_iter_, converged_
        The number of epochs, and whether `tol` was met.
    loss_history_ : array of shape (n_iter_,)
        The mean squared error, or Huber's version of it, plus twice the penalty.

    Examples
    --------
    >>> GradientDescentRegressor().fit([[100.0], [200.0], [300.0]], [3.0, 5.0, 7.0]).coef_
    array([0.02])
    """

    _several_targets = False
    _solved = ("coef_", "intercept_", "n_iter_", "converged_", "loss_history_")

    method: str = "auto"
    _: KW_ONLY
    learning_rate: str | float = "auto"
    scale: bool = True
    max_iter: int | None = None
    batch_size: int | None = None
    tol: float | None = None
    penalty: str | None = None
    alpha: float = 1e-4
    l1_ratio: float = 0.15
    loss: str = "squared"
    epsilon: float | None = None
    fit_intercept: bool = True
    shuffle: bool = True
    random_state: Any = 0

    def _check_parameters(self) -> None:
        require_choice("method", self.method, ("auto", "batch", "minibatch", "sgd"))
        require_choice("penalty", self.penalty, _L1_SHARES)
        require_choice("loss", self.loss, ("squared", "huber"))
        require_number("alpha", self.alpha, 0)
        require_number("l1_ratio", self.l1_ratio, 0, 1)
        if self.learning_rate != "auto":
            name = "learning_rate, unless it is 'auto',"
            require_number(name, self.learning_rate, 0, strict=True)
        for name in ("max_iter", "batch_size", "tol", "epsilon"):
            value, whole = getattr(self, name), name in ("max_iter", "batch_size")
            if value is not None:
                require_number(name, value, 0, whole=whole, strict=name != "tol")
        if self.batch_size is not None and self.method in ("batch", "sgd"):
            raise OptionError(f"batch_size goes with method='minibatch', not {self.method!r}.")
        if self.epsilon is not None and self.loss != "huber":
            raise OptionError("epsilon goes with loss='huber'.")
        if self.penalty is None:
            warn_if_set(self, "alpha", "without a penalty")
        if self.penalty != "elasticnet":
            warn_if_set(self, "l1_ratio", "unless penalty='elasticnet'")

    def _plan(self) -> Plan:
        self._check_parameters()
        batch = self.batch_size or {"sgd": 1, "minibatch": 32}.get(self.method)
        alpha = 0.0 if self.penalty is None else self.alpha
        share = _L1_SHARES[self.penalty]
        default = 1e-6 if batch else Plan.tolerance
        tolerance = default if self.tol is None else self.tol
        return Plan(
            intercept=bool(self.fit_intercept),
            penalty=Penalty.of(alpha, self.l1_ratio if share is None else share),
            tolerance=min(tolerance, _LOOSEST_TOLERANCE),
            most_epochs=self.max_iter or (1000 if batch else Plan.most_epochs),
            learning_rate=None if self.learning_rate == "auto" else float(self.learning_rate),
            scale=self.scale,
            batch=batch,
            bend=self.epsilon if self.loss == "huber" else np.inf,
            random=inputs.generator(self.random_state) if self.shuffle else None,
        )

    def _uses_summary(self, plan: Plan) -> bool:
        narrow = self.n_features_in_ <= _SUMMARY_COLUMNS
        return plan.batch is None and self.loss == "squared" and narrow

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is dense or sparse, rows x columns; y is (rows,)."""
        with all_or_nothing(self), progress("Descending", "epochs") as advance:
            plan = replace(self._plan(), tick=advance)
            X, y, weights = self._training_data(X, y, sample_weight)
            self.__dict__.pop("_stream", None)
            if self._uses_summary(plan):
                with inputs.naming_bad_values(self, X, y):
                    summary = summary_of(inputs.rows_of(X, y, weights), plan.intercept)
                if plan.learning_rate is None:
                    self._stream = replace(self._new_stream(plan.intercept), summary=summary)
                self._descend_summary(summary, plan, None)
            else:
                X, self._moments = measured(self, X, y, weights)
                moments = self._moments
                if self.loss == "huber":
                    moments = resisting_outliers(moments, y, plan.intercept)
                loss = row_loss(X, y, weights, moments, plan)
                self._adopt(descend_rows(loss, moments, plan), loss.scaling, plan)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from more rows.

        With the default method, learning rate and loss, the descent goes on to the minimum over
        all the rows so far. Otherwise this is one pass over the new rows.
        """
        with all_or_nothing(self):
            new = self._is_new()
            X, y, weights = self._training_data(X, y, sample_weight, reset=new)
            if new:
                plan = self._plan()
                self._last: Start = None
                if plan.learning_rate is None and self._uses_summary(plan):
                    self._stream = self._new_stream(plan.intercept)
            if "_stream" in vars(self):
                by_default = self.loss == "squared" and self.learning_rate == "auto"
                if not by_default or self.method not in ("auto", "batch"):
                    raise OptionError(
                        "method, loss and learning_rate cannot change between calls of partial_fit."
                    )
                self._extend(X, y, weights)
                return self
            X, moments = measured(self, X, y, weights)
            self._moments = moments if new else self._moments + moments
            plan = self._plan()
            loss = row_loss(X, y, weights, self._moments, plan)
            step = pass_once(loss, self._moments, plan, self._last)
            earlier = list(vars(self).get("loss_history_", ()))
            self._adopt(replace(step, losses=earlier + step.losses), loss.scaling, None)
        return self

    def _solve_stream(self) -> None:
        self._descend_summary(self._settled_summary(), self._plan(), self._last)

    def _descend_summary(self, summary: Summary, plan: Plan, start: Start) -> None:
        (quadratic,) = Quadratic.each_of(summary, plan.intercept)
        self._moments = Moments.of(quadratic)
        self._adopt(*descend_summary(quadratic, plan, start), plan)

    def _adopt(self, descent: Descent, scaling: Scaling, plan: Plan | None) -> None:
        self._last = scaling.coefficients(descent.theta)
        self.intercept_, self.coef_ = self._last
        self.loss_history_ = np.array(descent.losses)
        self.n_iter_ = len(descent.losses)
        self.converged_ = descent.converged
        if plan is not None and not descent.converged:
            advice = "raise max_iter"
            if plan.learning_rate:
                advice += " or use learning_rate='auto'"
            optimality = max(descent.optimality, 1.01 * plan.tolerance)
            self._warn_unless_optimal(optimality, plan.tolerance, advice)
