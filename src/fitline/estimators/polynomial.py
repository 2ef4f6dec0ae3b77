"""`PolynomialRegression`: the polynomial basis, behind scikit-learn's interface."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from fitline.core import MAX_DEGREE
from fitline.core.arrays import Array, slices
from fitline.core.runtime.threads import blas_for, ordered_map
from fitline.core.solvers.degree import CRITERIA
from fitline.errors import RankWarning, require_choice, require_number
from fitline.estimators import inputs
from fitline.estimators.alerts import warn, warn_if_set
from fitline.estimators.inputs import all_or_nothing, with_constructor
from fitline.estimators.shuffled import Regressor, keeping_order
from fitline.formula.bases.basis import Sample, Term
from fitline.formula.bases.polynomial import Polynomial
from fitline.formula.expressions import Name
from fitline.formula.matrix import design_rows
from fitline.formula.specification import Parts, Specification
from fitline.methods.fitting import learn_design
from fitline.methods.least_squares import fit_least_squares
from fitline.methods.options import Options
from fitline.passes.dask.pairing import computed_together
from fitline.passes.local import LocalDataset
from fitline.passes.model_frame import survey_of
from fitline.tables.block import Block, Field, Kind
from fitline.tables.read.typed import BLOCK_ROWS


def _columns(X: Array) -> dict[Field, Array]:
    return {Field(f"x{j}", "number"): X[:, j].astype(float, copy=False) for j in range(X.shape[1])}


@with_constructor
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

    degree: int | str = "bic"
    _: KW_ONLY
    max_degree: int = 20
    fit_intercept: bool = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is rows x columns; y is (rows,)."""
        with all_or_nothing(self):
            X, y, sample_weight = computed_together(X, y, sample_weight)
            X = inputs.features(self, X, reset=True, allow_sparse=False)
            y = inputs.targets(self, y, len(X), several=False)
            weights = inputs.weights(sample_weight, len(X))
            inputs.require_finite(self, X, y)
            options = self._options()
            spec = self._specification(weights is not None)
            columns = _columns(X) | {Field("y", "number"): y}
            if weights is not None:
                columns[Field("w", "number")] = weights

            block = spec.usable_rows(Block.of_columns(columns))
            dataset = LocalDataset.of_block(block, piece_rows=BLOCK_ROWS)
            survey = survey_of(spec, dataset)
            sample = Sample(spec, survey, {}, dataset.reduce, options.max_degree, False)
            design = learn_design(sample)
            with blas_for(len(X) * len(design.columns) ** 2):
                self._fit = fit_least_squares(
                    dataset, design, options, survey.tally, statistics=False
                )
            self._report(spec.intercept)
        return self

    def _options(self) -> Options:
        if isinstance(self.degree, str):
            require_choice("degree", self.degree, CRITERIA)
            return Options(criterion=self.degree, max_degree=self.max_degree)
        require_number("degree", self.degree, 1, MAX_DEGREE, whole=True)
        warn_if_set(self, "max_degree", "with a fixed degree")
        return Options()

    def _specification(self, weighted: bool) -> Specification:
        names = [f"x{j}" for j in range(self.n_features_in_)]
        settings = {} if isinstance(self.degree, str) else {"degree": self.degree, "raw": True}
        term: Term = (Polynomial.of_call(tuple(map(Name, names)), settings),)
        kinds: dict[str, Kind] = dict.fromkeys((*names, "y", "w"), "number")
        roles, intercept = {"weights": "w"} if weighted else {}, bool(self.fit_intercept)
        return Specification("", (), kinds, roles, built=Parts(Name("y"), [term], intercept))

    def _report(self, intercept: bool) -> None:
        fit, design = self._fit, self._fit.design
        estimates = np.where(fit.aliased, 0.0, fit.estimates)
        self.intercept_ = estimates[0] * intercept
        self.coef_ = estimates[int(intercept) :]
        self.powers_ = np.array([design.columns[place].labels[0] for place in design.selected])
        self.degree_ = int(self.powers_.sum(axis=1).max())
        self.scores_ = {
            int(d): float(s)
            for search in fit.searches.values()
            for d, s in zip(search.degrees, search.scores, strict=True)
        }
        if fit.aliased.any():
            aliased = design.reported[fit.aliased][:10]
            names = ", ".join(design.name(row, as_powers=True) for row in aliased)
            warn(f"Aliased, and given coefficient 0: {names}.", RankWarning)

    @keeping_order
    def predict(self, X: Any) -> Array:
        """The fitted values, of shape (rows,)."""
        X = inputs.features(self, X, reset=False, allow_sparse=False)
        inputs.require_finite(self, X)
        design, solution = self._fit.design, self._fit.solution

        def fitted(span: slice) -> Array:
            block, exact = Block.of_columns(_columns(X[span])), solution.needs_extended_precision
            return solution.fitted(design_rows(design, block, exact=exact, response=False))[:, 0]

        spans = slices(len(X), max(256, 400_000 // len(design.columns)))
        return np.concatenate(list(ordered_map(fitted, spans)))
