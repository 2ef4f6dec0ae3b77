"""`PolynomialRegression`: the formula door's poly(), behind scikit-learn's interface."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from fitline.core.arrays import Array, slices
from fitline.core.polynomial import MAX_DEGREE
from fitline.core.runtime.threads import ordered_map
from fitline.core.solvers.degree import CRITERIA
from fitline.errors import RankWarning, require_choice, require_number
from fitline.estimators import inputs
from fitline.estimators.alerts import warn, warn_if_set
from fitline.estimators.inputs import all_or_nothing
from fitline.estimators.shuffled import Regressor, keeping_order
from fitline.formula.matrix import design_rows
from fitline.methods.fitting import learn_design
from fitline.methods.least_squares import fit_least_squares
from fitline.methods.options import Options
from fitline.passes.dask.pairing import computed_together
from fitline.passes.model_frame import ModelFrame
from fitline.tables.block import Block, Field


class PolynomialRegression(Regressor, BaseEstimator):  # type: ignore[misc]
    """A polynomial in one or several columns, with cross terms.

    Parameters
    ----------
    degree : int, "bic", "aic" or "cv", default "bic"
        The degree, or how to choose it. "cv" is leave-one-out cross-validation.
    max_degree : int, default 20
        The highest degree that is tried. The search also stops short of 300 columns, and of
        half as many columns as rows.
    fit_intercept : bool, default True

    Attributes
    ----------
    degree_ : int
    intercept_ : float
    coef_ : array of shape (monomials,)
        In ascending powers: x, x^2, ...; or a, b, a^2, ab, b^2, ... `predict` does not use these
        but a stable basis, so it stays accurate where they cancel.
    powers_ : array of shape (monomials, columns)
        The exponents that go with each coefficient.
    scores_ : dict
        The criterion's score for each degree that was tried.

    Examples
    --------
    >>> x = np.arange(10.0)[:, None]
    >>> PolynomialRegression().fit(x, 1 + x[:, 0] ** 3).degree_
    3
    """

    def __init__(
        self, degree: int | str = "bic", *, max_degree: int = 20, fit_intercept: bool = True
    ) -> None:
        self.degree = degree
        self.max_degree = max_degree
        self.fit_intercept = fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is rows x columns; y is (rows,)."""
        with all_or_nothing(self):
            X, y, sample_weight = computed_together(X, y, sample_weight)
            X = inputs.features(self, X, reset=True, allow_sparse=False)
            y = inputs.targets(self, y, len(X), several=False)
            weights = inputs.weights(sample_weight, len(X))
            inputs.require_finite(self, X, y)
            columns = {f"x{j}": X[:, j] for j in range(X.shape[1])}
            formula, options = self._model(list(columns), weights is not None)
            data = columns | {"y": y} | ({} if weights is None else {"w": weights})
            frame = ModelFrame.of_formula(formula, data, options.roles, None)
            self._fit = fit = fit_least_squares(
                frame.dataset, learn_design(frame, options), options, frame.survey.tally
            )
            self._report(fit.design.spec.intercept)
        return self

    def _model(self, names: list[str], weighted: bool) -> tuple[str, Options]:
        weights = "w" if weighted else None
        if isinstance(self.degree, str):
            require_choice("degree", self.degree, CRITERIA)
            options = Options(weights, criterion=self.degree, max_degree=self.max_degree)
        else:
            require_number("degree", self.degree, 1, MAX_DEGREE, whole=True)
            warn_if_set(self, "max_degree", "with a fixed degree")
            names, options = [*names, f"degree={self.degree}", "raw=True"], Options(weights)
        return f"y ~ {int(self.fit_intercept)} + poly({', '.join(names)})", options

    def _report(self, intercept: bool) -> None:
        fit = self._fit
        estimates = np.where(fit.aliased, 0.0, fit.estimates)
        self.intercept_ = estimates[0] * intercept
        self.coef_ = estimates[int(intercept) :]
        self.powers_ = np.array(
            [fit.design.columns[place].parts[0] for place in fit.design.selected]
        )
        self.degree_ = int(self.powers_.sum(axis=1).max())
        self.scores_ = {
            int(d): float(s)
            for search in fit.searches.values()
            for d, s in zip(search.degrees, search.scores, strict=True)
        }
        if fit.aliased.any():
            names = ", ".join(
                fit.design.name(row, as_powers=True)
                for row in fit.design.reported[fit.aliased][:10]
            )
            warn(f"Aliased, and given coefficient 0: {names}.", RankWarning)

    @keeping_order
    def predict(self, X: Any) -> Array:
        """The fitted values, of shape (rows,)."""
        X = inputs.features(self, X, reset=False, allow_sparse=False)
        inputs.require_finite(self, X)
        fit = self._fit

        def fitted(span: slice) -> Array:
            part = X[span].astype(np.float64, copy=False)
            columns = {Field(f"x{j}", "number"): part[:, j] for j in range(part.shape[1])}
            block = Block.of_columns(columns)
            rows = design_rows(
                fit.design, block, exact=fit.solution.needs_extended_precision, response=False
            )
            return fit.solution.fitted(rows)[:, 0]

        return np.concatenate(
            list(ordered_map(fitted, slices(len(X), max(256, 400_000 // len(fit.design.columns)))))
        )
