"""`LogisticRegression` and `LogisticRegressionCV`."""

from dataclasses import KW_ONLY
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse, special
from sklearn import get_config
from sklearn.metrics import brier_score_loss, get_scorer, log_loss
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from fitline.core.arrays import Array
from fitline.core.families import Binomial
from fitline.core.solvers.newton.losses import FamilyLoss, MultinomialLoss
from fitline.core.solvers.newton.problem import Problem, Start
from fitline.core.solvers.penalty import Penalty
from fitline.core.summary.rows import Rows
from fitline.errors import DataError, require_choice, require_number
from fitline.estimators import inputs
from fitline.estimators.alerts import warn_if_set
from fitline.estimators.classes import LinearClassifier, class_factors, encoded
from fitline.estimators.cross_validation import require_routing, splits_of
from fitline.estimators.generalised import STOPPING_PARAMETERS, NewtonEstimator
from fitline.estimators.inputs import all_or_nothing, with_constructor
from fitline.estimators.shuffled import keeping_order
from fitline.passes.dask.arrays import is_dask
from fitline.passes.dask.pairing import computed_together
from fitline.passes.progress import progress

_SOLVERS = ("lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")
_PROBABILITY_LOSSES = {"neg_log_loss": log_loss, "neg_brier_score": brier_score_loss}
_RATIO_OF_PENALTY = {"l2": 0.0, "l1": 1.0}
_SHARED_PARAMETERS = f"""fit_intercept : bool, default True
        The intercept is never penalised.
    class_weight : dict or "balanced", optional
        Multiplies `sample_weight`. "balanced" gives every class the same total weight.
    {STOPPING_PARAMETERS}
    solver, dual, intercept_scaling, random_state, n_jobs, verbose
        Accepted for scikit-learn's sake. Every solver gives the same, exact answer."""


class _Logistic(NewtonEstimator, LinearClassifier):
    """What is the same whether the penalty is given or chosen by cross-validation."""

    fit_intercept: bool
    class_weight: Any
    solver: str
    _separation = (
        "The columns separate the classes, in all the rows or in some, so no finite coefficients "
        "maximise the likelihood, and the size of some of these is arbitrary. Give C a finite "
        "value, or use fitline.fit with family='binomial', which names the terms."
    )

    @keeping_order
    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, of shape (rows, classes), in the order of `classes_`."""
        return self._of_scores(special.softmax, X)

    @keeping_order
    def predict_log_proba(self, X: Any) -> Array:
        """The logs of `predict_proba`, which stay finite where it rounds to 0."""
        return self._of_scores(special.log_softmax, X)

    def _of_scores(self, function: Any, X: Any) -> Array:
        scores: Any = self._scores(X)
        work = partial(_for_each_class, function)
        if is_dask(scores):
            chunks = scores.chunks[0], len(self.classes_)
            return scores.map_blocks(work, chunks=chunks, meta=np.empty((0, 0)))
        return work(scores)

    def _check_shared(self) -> None:
        self._check_stopping()
        require_choice("solver", self.solver, _SOLVERS)
        warn_if_set(self, "intercept_scaling", "because the intercept is never penalised")

    def _weighted_rows(self, X: Any, codes: Any, weights: Any) -> Rows:
        """With the classes' weights in those of the rows."""
        rows = inputs.rows_of(X, codes if is_dask(X) else codes.astype(np.float64), weights)
        if self.class_weight is None:
            return rows
        totals = rows.total(partial(_class_totals, len(self.classes_)))
        factors = class_factors(self.class_weight, self.classes_, totals)
        own = codes.map_blocks(factors.take, dtype=float) if is_dask(X) else factors[codes]
        weights = own if weights is None else own * weights
        return inputs.rows_of(X, rows.targets, weights)

    def _problem(self, rows: Rows) -> Problem:
        count = len(self.classes_)
        loss = FamilyLoss(Binomial()) if count == 2 else MultinomialLoss(count)
        problem = Problem(rows, loss, bool(self.fit_intercept))
        if not 0 < problem.totals[1:].max() < problem.weight:
            raise DataError(
                "Only one class, or none, has rows of positive weight to train on. A classifier "
                "needs two or more."
            )
        return problem


def _for_each_class(function: Any, scores: Array) -> Array:
    if scores.shape[1] == 1:
        scores = np.column_stack((np.zeros(len(scores)), scores))
    return function(scores, axis=1)


def _class_totals(classes: int, rows: Rows) -> Array:
    return np.bincount(rows.targets[:, 0].astype(np.intp), rows.weights, classes)


def _require_inverse_strength(name: str, C: Any) -> None:
    if not (isinstance(C, float | np.floating) and np.isposinf(C)):
        require_number(name, C, 0, strict=True)


@with_constructor
class LogisticRegression(_Logistic):
    __doc__ = f"""Binary or multinomial logistic regression.

    Minimises C (sum of log losses) + l1_ratio |b|_1 + (1 - l1_ratio) |b|^2 / 2.

    Parameters
    ----------
    penalty : "l2", "l1", "elasticnet" or None, optional
        The older way to say it: "l2" and "l1" overrule `l1_ratio`, and None overrules `C`.
    C : float, default 1
        The inverse of the penalty's strength. `np.inf` gives maximum likelihood.
    l1_ratio : float, default 0
    warm_start : bool, default False
        Start from the coefficients of the last fit.
    {_SHARED_PARAMETERS}

    Attributes
    ----------
    classes_ : array of shape (classes,)
    coef_ : array of shape (1, columns) for two classes, and otherwise (classes, columns)
    intercept_ : array of shape (1,) or (classes,)
    n_iter_ : array of shape (1,)

    Examples
    --------
    >>> X, y = [[0.0]] * 4 + [[1.0]] * 4, ["no", "no", "no", "yes", "no", "yes", "yes", "yes"]
    >>> LogisticRegression(C=np.inf).fit(X, y).predict_proba([[1.0]]).round(8)
    array([[0.25, 0.75]])
    """

    penalty: str | None = "deprecated"
    _: KW_ONLY
    C: float = 1.0
    l1_ratio: float | None = 0.0
    dual: bool = False
    tol: float = 1e-4
    fit_intercept: bool = True
    intercept_scaling: float = 1
    class_weight: Any = None
    random_state: Any = None
    solver: str = "lbfgs"
    max_iter: int = 100
    verbose: int = 0
    warm_start: bool = False
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is dense, sparse or Dask, rows x columns; y holds a class for each row."""
        with all_or_nothing(self):
            self._check_shared()
            penalty = self._penalty()
            X, codes, weights = self._training_data(X, y, sample_weight, None, reset=True)
            problem = self._problem(self._weighted_rows(X, codes, weights))
            start = self._last_fit(problem.loss.predictors, X.shape[1])
            with inputs.naming_bad_values(self, X, codes):
                fit = self._solve(problem, penalty, start)
            self.coef_, self.intercept_ = fit.coef, fit.intercepts
            self.n_iter_ = np.array([fit.steps])
        return self

    def _penalty(self) -> Penalty:
        require_choice("penalty", self.penalty, ("deprecated", "l2", "l1", "elasticnet", None))
        _require_inverse_strength("C", self.C)
        if self.l1_ratio is not None or self.penalty == "elasticnet":
            require_number("l1_ratio", self.l1_ratio, 0, 1)
        if self.penalty is None:
            if np.isfinite(self.C):
                warn_if_set(self, "C", "with penalty=None")
            return Penalty()
        ratio = _RATIO_OF_PENALTY.get(self.penalty, self.l1_ratio or 0.0)
        if self.l1_ratio not in (None, ratio):
            warn_if_set(self, "l1_ratio", f"with penalty={self.penalty!r}")
        return Penalty.of(1 / float(self.C), ratio)


@with_constructor
class LogisticRegressionCV(_Logistic):
    __doc__ = f"""`LogisticRegression`, with `C` and `l1_ratio` chosen by cross-validation.

    Of equal scores, the one that comes first in `Cs`, and then in `l1_ratios`, wins.

    Parameters
    ----------
    Cs : int or list, default 10
        The values to try, or how many from 1e-4 to 1e4, evenly spaced in their logs.
    l1_ratios : list, default the L2 penalty alone
    penalty : "l2", "l1" or "elasticnet", optional
        The older way to say it: "l2" and "l1" overrule `l1_ratios`.
    cv : int or splitter, default 5 stratified folds
    scoring : str or callable, default accuracy
        It serves `score` too.
    refit : bool, default True
        Fit all the rows at the best penalty. Otherwise, average the best fit of each fold.
    use_legacy_attributes : bool, default True
        Give `C_` and `l1_ratio_` as arrays, `scores_` and `coefs_paths_` as dicts by class, and
        `n_iter_` a first axis of length 1. Their axes are then folds, Cs and any given ratios.
    {_SHARED_PARAMETERS}

    Attributes
    ----------
    classes_, coef_, intercept_, Cs_, l1_ratios_, C_, l1_ratio_
    scores_, n_iter_ : arrays of shape (folds, ratios, Cs), without legacy attributes
    coefs_paths_ : array of shape (folds, ratios, Cs, classes or 1, columns), likewise
        With an intercept, that is one more column at the end.

    Examples
    --------
    >>> x = np.arange(20.0)[:, None]
    >>> LogisticRegressionCV(scoring="neg_log_loss").fit(x, x[:, 0] > 9).predict([[2.0], [17.0]])
    array([False,  True])
    """

    _: KW_ONLY
    Cs: Any = 10
    l1_ratios: Any = "warn"
    fit_intercept: bool = True
    cv: Any = None
    dual: bool = False
    penalty: str = "deprecated"
    scoring: Any = "warn"
    solver: str = "lbfgs"
    tol: float = 1e-4
    max_iter: int = 100
    class_weight: Any = None
    n_jobs: int | None = None
    verbose: int = 0
    refit: bool = True
    intercept_scaling: float = 1.0
    random_state: Any = None
    use_legacy_attributes: Any = "warn"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """With metadata routing on, `params` such as `groups` go to the splitter and the scorer."""
        with all_or_nothing(self):
            self._check_shared()
            self.Cs_, ratios = self._grid()
            X, codes, weights = self._training_data(X, y, sample_weight, None, reset=True)
            for_splitter, for_scorer = self._routed("fit", weights, params)
            X = X.tocsr() if sparse.issparse(X) else X
            rows = self._weighted_rows(X, codes, weights)
            whole, labels = self._problem(rows), self.classes_[np.asarray(codes)]
            splits = splits_of(self._splitter(labels), X, labels, weights, **for_splitter)

            folds = []
            bar = progress("Cross-validation", "folds", len(splits))
            with inputs.naming_bad_values(self, X, codes), bar as advance:
                for train, test in splits:
                    paths, steps = self._paths(self._problem(rows[train]), ratios)
                    scores = self._held_out_scores(paths, X, labels, test, for_scorer)
                    folds.append((paths, steps, scores))
                    advance(1)
                paths, steps, scores = (np.array(part) for part in zip(*folds, strict=True))
                self._choose(whole, ratios, paths, scores)
            self._set_paths(paths if self.fit_intercept else paths[..., :-1], steps, scores)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, **score_params: Any) -> float:
        """The score that `scoring` names."""
        if _is_unset(self.scoring):
            return super().score(X, y, **self._routed("score", sample_weight, score_params)[1])
        X, y, sample_weight = computed_together(X, y, sample_weight)
        _, for_scorer = self._routed("score", sample_weight, score_params)
        return self._score_of(self, X, y, for_scorer)

    def get_metadata_routing(self) -> Any:
        """Tells scikit-learn that the splitter and the scorer may ask for metadata."""
        splitting = MethodMapping().add(caller="fit", callee="split")
        scoring = MethodMapping()
        for caller in ("fit", "score"):
            scoring.add(caller=caller, callee="score")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(splitter=self.cv, method_mapping=splitting)
        return router.add(scorer=self._scorer(), method_mapping=scoring)

    def _splitter(self, labels: Array) -> Any:
        cv = self.cv
        if cv is None:  # stratified folds cannot outnumber the rows of the largest class
            cv = int(np.clip(np.unique(labels, return_counts=True)[1].max(), 2, 5))
        return check_cv(cv, labels, classifier=True)

    def _scorer(self) -> Any:
        return get_scorer("accuracy" if _is_unset(self.scoring) else self.scoring)

    def _routed(self, method: str, weights: Any, params: dict[str, Any]) -> tuple[Any, Any]:
        """The keywords for the splitter, and those for the scorer."""
        given = {} if weights is None else {"sample_weight": weights}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, method, **given, **params)
            return routed["splitter"].get("split", {}), routed["scorer"]["score"]
        require_routing(method, params)
        return {}, given

    def _grid(self) -> tuple[Array, list[float]]:
        require_choice("penalty", self.penalty, ("deprecated", "l2", "l1", "elasticnet"))
        if np.ndim(self.Cs):
            for C in np.ravel(self.Cs).tolist() or [None]:
                _require_inverse_strength("each of Cs", C)
            Cs = np.ravel(self.Cs).astype(float)
        else:
            require_number("Cs", self.Cs, 1, whole=True)
            Cs = np.logspace(-4, 4, self.Cs)
        if _is_unset(self.l1_ratios) and self.penalty != "elasticnet":
            return Cs, [_RATIO_OF_PENALTY.get(self.penalty, 0.0)]
        ratios = np.ravel(self.l1_ratios).tolist() or [None]
        for ratio in ratios:
            require_number("each of l1_ratios", ratio, 0, 1)
        used = [_RATIO_OF_PENALTY.get(self.penalty, ratio) for ratio in ratios]
        if used != ratios:
            warn_if_set(self, "l1_ratios", f"with penalty={self.penalty!r}")
        return Cs, used

    def _paths(self, problem: Problem, ratios: list[float]) -> tuple[Array, Array]:
        """Coefficients and then intercepts, and the steps taken, by C and ratio."""
        grid = len(self.Cs_), len(ratios)
        paths = np.empty((*grid, problem.loss.predictors, problem.rows.width + 1))
        steps = np.empty(grid, int)
        for j, ratio in enumerate(ratios):
            start = None
            for i in np.argsort(self.Cs_):  # each fit starts from that of a stronger penalty
                fit = self._solve(problem, Penalty.of(1 / self.Cs_[i], ratio), start)
                start = Start(fit.coef, fit.intercepts)
                paths[i, j], steps[i, j] = np.column_stack(start), fit.steps
        return paths, steps

    def _held_out_scores(
        self, paths: Array, X: Any, labels: Array, test: Array, params: dict[str, Any]
    ) -> Array:
        (held,) = computed_together(X[test])
        own = {name: _of_rows(value, len(labels), test) for name, value in params.items()}
        model, y = LogisticRegression(), labels[test]
        model.classes_, model.n_features_in_ = self.classes_, X.shape[1]
        if not callable(self.scoring):  # a named score takes class 1, the second, for the event
            model.classes_, y = np.arange(len(self.classes_)), self.classes_.searchsorted(y)
        scores = np.empty(paths.shape[:2])
        for place in np.ndindex(scores.shape):
            model.coef_, model.intercept_ = paths[place][:, :-1], paths[place][:, -1]
            scores[place] = self._score_of(model, held, y, own)
        return scores

    def _score_of(self, model: Any, X: Any, y: Any, params: dict[str, Any]) -> float:
        if _is_unset(self.scoring):  # on small folds the scorer's checks cost more than the fits
            return float(np.average(model.predict(X) == y, weights=params.get("sample_weight")))
        if isinstance(self.scoring, str) and self.scoring in _PROBABILITY_LOSSES:
            # Their scorers would fail on rows that lack a class.
            loss = _PROBABILITY_LOSSES[self.scoring]
            codes, numbers = encoded(self, y, len(y), model.classes_)[1], range(len(model.classes_))
            return -float(loss(codes, model.predict_proba(X), labels=list(numbers), **params))
        return float(self._scorer()(model, X, y, **params))

    def _choose(self, whole: Problem, ratios: list[float], paths: Array, scores: Array) -> None:
        """`paths` and `scores` are by fold, C and ratio."""
        # A score that is undefined, as AUC is on one class, has no say.
        voting = scores[~np.isnan(scores).all(axis=(1, 2))]
        if not len(voting):
            raise DataError("The score is undefined in every fold. Use fewer folds, or another.")
        if self.refit:
            scores = np.broadcast_to(voting.sum(axis=0), scores.shape)
        folds = np.flatnonzero(~np.isnan(scores).all(axis=(1, 2)))
        best = np.nanargmax(scores[folds].reshape(len(folds), -1), axis=1)
        i, j = np.unravel_index(best, scores.shape[1:])
        mean = paths[folds, i, j].mean(axis=0)
        chosen = Start(mean[:, :-1].copy(), mean[:, -1].copy())
        if self.refit:
            C, ratio = self.Cs_[i[0]], ratios[j[0]]
            fit = self._solve(whole, Penalty.of(1 / C, ratio), chosen)
            chosen = Start(fit.coef, fit.intercepts)
        else:
            C, ratio = self.Cs_[i].mean(), np.take(ratios, j).mean()
        self.coef_, self.intercept_ = chosen
        self.C_: Any = float(C)
        self.l1_ratio_: Any = float(ratio)

    def _set_paths(self, paths: Array, steps: Array, scores: Array) -> None:
        """In either of scikit-learn's layouts, from arrays by fold, C and ratio."""
        has_ratios = not _is_unset(self.l1_ratios)
        self.l1_ratios_ = np.ravel(self.l1_ratios) if has_ratios else np.array([None])
        self.coefs_paths_: Any
        self.scores_: Any
        if not self.use_legacy_attributes:
            swapped = (part.swapaxes(1, 2) for part in (paths, steps, scores))
            self.coefs_paths_, self.n_iter_, self.scores_ = swapped
            return
        if not has_ratios:
            paths, steps, scores = paths[:, :, 0], steps[:, :, 0], scores[:, :, 0]
        labels = self.classes_[-len(self.coef_) :]
        self.coefs_paths_ = dict(zip(labels, np.moveaxis(paths, -2, 0), strict=True))
        self.scores_ = {label: scores.copy() for label in labels}
        self.n_iter_ = steps[None]
        self.C_ = np.full(len(labels), self.C_)
        ratio = None if self.refit and not has_ratios else self.l1_ratio_
        self.l1_ratio_ = np.full(len(labels), ratio)


def _is_unset(value: Any) -> bool:
    """scikit-learn marks a default that it means to change with "warn"."""
    return value is None or (isinstance(value, str) and value == "warn")


def _of_rows(value: Any, rows: int, index: Array) -> Any:
    """Metadata with an entry for each row is cut like the rows."""
    array = np.asarray(value)
    return array[index] if array.shape[:1] == (rows,) else value
