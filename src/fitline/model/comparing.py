"""Compare two models of the same rows."""

import numpy as np

from fitline.core.arrays import Array
from fitline.errors import OptionError
from fitline.formula.expressions import text_of
from fitline.formula.matrix import design_rows
from fitline.methods.state import Fit
from fitline.model.linear import Model
from fitline.model.predict.screening import screen
from fitline.passes.model_frame import dataset_for
from fitline.passes.regression import ResidualBlock
from fitline.stats.distributions import f_upper
from fitline.stats.fit_stats import ratio
from fitline.tables.result import Table


def compare(a: Model, b: Model) -> Table:
    """formula, rank, df_resid, rss, aic, bic, f, p, note: one row for each model.

    Lower AIC or BIC is better. If one model lies within the other, the row of the larger has the
    F test of what it adds.

    >>> data = {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]}
    >>> compare(fitline.fit("y ~ 1", data), fitline.fit("y ~ x", data))["f"].round(1)
    array([nan, 4.5])
    """
    if not isinstance(a, Model) or not isinstance(b, Model):
        raise OptionError("compare takes two models from fitline.fit.")
    fits = a._fit, b._fit
    _require_comparable(*fits)
    small, large = sorted((a, b), key=lambda model: model.stats.rank)
    f = p = np.nan
    extra = large.stats.rank - small.stats.rank
    if any(fit.own_cov_factor is not None for fit in fits):
        note = "no F test: it needs classic errors in both"
    elif not extra or not _is_nested(small, large):
        note = "no F test: neither model is a special case of the other"
    else:
        f = ratio(max(small.stats.rss - large.stats.rss, 0.0) / extra, large.stats.sigma**2)
        p = float(f_upper(f, extra, large.stats.df_resid))
        note = f"F test on {extra} and {large.stats.df_resid} df"
    names = "rank", "df_resid", "rss", "aic", "bic"
    rows = []
    for model in (a, b):
        test = (f, p, note) if model is large else (np.nan, np.nan, "")
        rows.append((model.formula, *(getattr(model.stats, name) for name in names), *test))
    return Table.of_rows(("formula", *names, "f", "p", "note"), rows)


def _require_comparable(a: Fit, b: Fit) -> None:
    if any(np.isnan(fit.stats.aic) for fit in (a, b)):
        raise OptionError("Penalised and Huber fits have no likelihood to compare.")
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
    weight, _, squares = marks_a
    if not np.allclose(marks_a, marks_b, rtol=1e-9, atol=1e-9 * (squares / weight) ** 0.5):
        raise OptionError("The models were fitted to different rows, or with different weights.")


def _response_marks(fit: Fit) -> tuple[float, float, float]:
    """The total weight, and the mean and centred sum of squares of the response."""
    means, squares = fit.summary.of_targets().moments(centred=True)
    return fit.summary.weight, means[-1], squares[-1, -1]


def _is_nested(small: Model, large: Model) -> bool:
    """Whether the larger model's columns can make a random mixture of the smaller one's."""
    inner, outer = small._fit, large._fit
    frame = large._training_frame("compare")
    dataset = frame.dataset
    fields = [*outer.design.spec.fields, *inner.design.spec.predictor_fields]
    if not all(frame.source.has(field.name) for field in fields):
        return False
    if len(set(fields)) > len(outer.design.spec.fields):
        dataset = dataset_for(frame.source)
        distinct, usable = list(dict.fromkeys(fields)), outer.design.spec.usable_rows
        dataset.scan(frame.source, distinct, usable, lambda block: block.size, max)
    design, solution = inner.design, inner.solution
    if not dataset.reduce(lambda block: bool(screen(design, block).usable.all()), min):
        return False
    mixture = solution.inverse_cholesky @ np.random.default_rng(0).normal(size=(solution.rank, 1))
    exact = solution.needs_extended_precision

    def sums(part: ResidualBlock) -> tuple[Array, ...]:
        rows = design_rows(design, part.block, exact=exact, response=False)
        values = solution.apply(rows, mixture)
        return part.weights @ values**2, part.project(values)

    squares, along = outer.regression(dataset).sums(sums)
    return bool(1 - np.square(along).sum() / squares[0] < 1e-10)
