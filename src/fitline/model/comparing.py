"""Compare models of the same rows."""

import numpy as np
from scipy import linalg

from fitline.core.arrays import Array, row_norms
from fitline.errors import OptionError
from fitline.formula.expressions import text_of
from fitline.formula.matrix import design_rows
from fitline.methods.state import Fit, is_blind
from fitline.model.linear import Model
from fitline.model.predict.screening import screen
from fitline.passes.dask.cluster import dataset_for
from fitline.passes.regression import ResidualBlock
from fitline.stats.distributions import chi2_upper, f_upper
from fitline.stats.fit_stats import ratio
from fitline.stats.inference import wald
from fitline.tables.result import Table


def compare(*models: Model) -> Table:
    """formula, rank, df_resid, rss, aic, bic, f, p, note: one row for each model, as given.

    Lower AIC or BIC is better. Each row has the test of what its model adds to the next smaller
    one that lies within it: F, or Wald's under robust errors. For a family the test is the
    likelihood ratio or Wald's, and deviance and chi2 take the place of rss and f. A test depends
    on its two models alone, whereas R's `anova` scales every F by the largest model's variance.

    >>> data = {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]}
    >>> compare(fitline.fit("y ~ 1", data), fitline.fit("y ~ x", data))["f"].round(1)
    array([nan, 4.5])
    """
    if len(models) < 2 or not all(isinstance(model, Model) for model in models):
        raise OptionError("compare takes two models or more from fitline.fit: compare(a, b, c).")
    fits = [model._fit for model in models]
    for fit in fits[1:]:
        _require_comparable(fits[0], fit)
    by_size = sorted(range(len(models)), key=lambda place: _parameters(fits[place]))

    misfit, test = ("deviance", "chi2") if any(fit.likelihood for fit in fits) else ("rss", "f")
    names = "rank", "df_resid", misfit, "aic", "bic"
    rows = []
    for place, model in enumerate(models):
        smaller = [models[other] for other in reversed(by_size[: by_size.index(place)])]
        own = _test_against_next(smaller, model, name_it=len(models) > 2)
        rows.append((model.formula, *(getattr(model.stats, name) for name in names), *own))
    return Table.of_rows(("formula", *names, test, "p", "note"), rows)


def _test_against_next(
    smaller: list[Model], large: Model, *, name_it: bool
) -> tuple[float, float, str]:
    """Against the first of `smaller` that allows a test; or else why the first allows none."""
    reason = ""
    for small in smaller:
        statistic, p, note = _test(small, large)
        if not np.isnan(p):
            return statistic, p, f"{note}, against {small.formula}" if name_it else note
        reason = reason or note
    return np.nan, np.nan, reason


def _parameters(fit: Fit) -> tuple[int, bool]:
    return fit.stats.rank, fit.options.family == "negative-binomial"


def _test(small: Model, large: Model) -> tuple[float, float, str]:
    inner, outer = small._fit, large._fit
    name = "test" if inner.likelihood or outer.likelihood else "F test"
    extra, kinds = outer.stats.rank - inner.stats.rank, (_kind(inner), _kind(outer))
    if inner.ar1 or outer.ar1 or inner.covariance != outer.covariance:
        return np.nan, np.nan, f"no {name}: it needs the same errors in both, and not AR(1)"
    if inner.smoothing or outer.smoothing:
        return np.nan, np.nan, f"no {name}: a smooth's df are chosen from the data"
    if set(inner.design.spec.absorbed) != set(outer.design.spec.absorbed):
        return np.nan, np.nan, f"no {name}: the absorbed effects differ"
    adds_theta = kinds == (("poisson", "log"), ("negative-binomial", "log")) and not extra
    if kinds[0] != kinds[1] and not (adds_theta and outer.own_cov_factor is None):
        return np.nan, np.nan, f"no {name}: the families or links differ"
    span = _span_within(small, large) if extra or adds_theta else None
    if span is None:
        return np.nan, np.nan, f"no {name}: neither model is a special case of the other"

    if outer.own_cov_factor is not None:
        statistic, note = _wald(outer, span), "Wald test"
    elif outer.likelihood is None:
        fall = max(inner.stats.rss - outer.stats.rss, 0.0)
        statistic, note = ratio(fall, outer.stats.sigma**2), name
    elif outer.likelihood.family.discrete:
        rise = max(outer.stats.loglik - inner.stats.loglik, 0.0)
        statistic, note = 2 * rise, "likelihood ratio"
    else:
        fall = max(inner.stats.deviance - outer.stats.deviance, 0.0)
        statistic, note = ratio(fall, outer.stats.sigma**2), "likelihood ratio over the dispersion"
    if adds_theta:  # an infinite theta is on the edge of its range, which halves the p-value
        return statistic, chi2_upper(statistic, 1) / 2, "likelihood ratio for theta"
    note += f" on {extra} df" if outer.df == np.inf else f" on {extra} and {outer.df:.0f} df"
    p = float(f_upper(statistic / extra, extra, outer.df))
    return statistic if outer.likelihood else statistic / extra, p, note


def _kind(fit: Fit) -> tuple[str, str]:
    return fit.options.family, fit.likelihood.family.link if fit.likelihood else "identity"


def _wald(fit: Fit, span: Array) -> float:
    """Of the coordinates of the fit, in its orthonormal basis, that lie outside the span."""
    kept = fit.solution.kept
    if fit.unbounded.any():
        return np.nan
    outside = np.linalg.svd(span)[0][:, span.shape[1] :]
    tested = linalg.solve_triangular(fit.solution.inverse_cholesky.hi[kept], outside, trans="T").T
    if fit.blind is not None and is_blind(row_norms(tested @ fit.blind[kept]), np.ones(1)).any():
        return np.nan
    return wald(tested @ fit.solution.coef.hi[kept, 0], tested @ fit.cov_factor.hi[kept])


def _require_comparable(a: Fit, b: Fit) -> None:
    if any(
        fit.options.penalty or (np.isnan(fit.stats.aic) and not fit.likelihood) for fit in (a, b)
    ):
        raise OptionError("Penalised and Huber fits have no likelihood to compare.")
    if len({bool(fit.likelihood and fit.likelihood.family.discrete) for fit in (a, b)}) > 1:
        raise OptionError("The likelihoods of a count and of a measurement cannot be compared.")
    responses = [text_of(fit.design.spec.response) for fit in (a, b)]
    if responses[0] != responses[1]:
        raise OptionError(
            f"The models have different responses, {' and '.join(responses)}, so their AIC "
            "and BIC cannot be compared."
        )
    if a.stats.n != b.stats.n:
        raise OptionError(
            f"The models use different rows ({a.stats.n:,} and {b.stats.n:,}), perhaps because of "
            "missing values. Fit both to the rows that are complete."
        )
    marks_a, marks_b = _response_marks(a), _response_marks(b)
    if any((fit.design.spec.offsets or fit.absorbed) and not fit.likelihood for fit in (a, b)):
        marks_b = marks_b[0], *marks_a[1:]  # their sums are of the response less some part
    weight, _, squares = marks_a
    if not np.allclose(marks_a, marks_b, rtol=1e-9, atol=1e-9 * (squares / weight) ** 0.5):
        raise OptionError("The models were fitted to different rows, or with different weights.")


def _response_marks(fit: Fit) -> tuple[float, float, float]:
    """The total weight, and the mean and centred sum of squares of the response."""
    if fit.likelihood:
        own = fit.likelihood.response
        return own.weight, own.mean, max(own.mean_square - own.mean**2, 0.0) * own.weight
    means, squares = fit.summary.of_targets().moments(centred=True)
    return fit.summary.weight, means[-1], squares[-1, -1]


def _span_within(small: Model, large: Model) -> Array | None:
    """Random mixtures of the smaller model's columns, in the orthonormal basis of the larger.

    None if the larger cannot make them. Only Wald's test needs more than one.
    """
    inner, outer = small._fit, large._fit
    if inner.design.spec.offsets.keys() != outer.design.spec.offsets.keys():
        return None
    if outer.absorbed:  # whose columns can be matched only by name
        names = [list(map(fit.design.name, fit.solution.kept)) for fit in (inner, outer)]
        if not set(names[0]) <= set(names[1]) or inner.design.centred or outer.design.centred:
            return None
        columns = np.linalg.inv(outer.solution.inverse_cholesky.hi[outer.solution.kept])
        return columns[:, np.isin(names[1], names[0])]
    frame = large._training_frame("compare")
    dataset = frame.dataset
    fields = [*outer.design.spec.fields, *inner.design.spec.predictor_fields]
    if not all(frame.source.has(field.name) for field in fields):
        return None
    if len(set(fields)) > len(outer.design.spec.fields):
        dataset = dataset_for(frame.source)
        distinct, usable = list(dict.fromkeys(fields)), outer.design.spec.usable_rows
        dataset.scan(frame.source, distinct, usable, lambda block: block.size, max)
    design, solution = inner.design, inner.solution
    if not dataset.reduce(lambda block: bool(screen(design, block).usable.all()), min):
        return None
    count = solution.rank if outer.own_cov_factor is not None else 1
    mixture = solution.inverse_cholesky @ np.random.default_rng(0).normal(
        size=(solution.rank, count)
    )

    exact = solution.needs_extended_precision

    def sums(part: ResidualBlock) -> tuple[Array, ...]:
        rows = design_rows(design, part.block, exact=exact, response=False)
        values = solution.apply(rows, mixture)
        return part.weights @ values**2, part.project(values)

    squares, along = outer.objective.scores(outer.regression(dataset)).sums(sums, width=count)
    return along if (squares - np.square(along).sum(axis=0) <= 1e-10 * squares).all() else None
