"""`fit`: the way in for a formula."""

from typing import Any

from fitline.methods.fitting import fit_frame
from fitline.methods.options import Options
from fitline.model.groups.groups import Groups
from fitline.model.linear import Model
from fitline.passes.model_frame import ModelFrame
from fitline.tables.reading import Reading


def fit(
    formula: str,
    data: Any,
    *,
    weights: str | None = None,
    se: str = "classic",
    cluster: str | None = None,
    lag: int | None = None,
    order: str | None = None,
    errors: str | None = None,
    loss: str = "squared",
    penalty: str | None = None,
    alpha: float | None = None,
    l1_ratio: float | None = None,
    solver: str = "exact",
    by: str | None = None,
    criterion: str = "bic",
    max_degree: int = 20,
    reading: Reading | None = None,
) -> Any:
    """Fit a linear model. Rows with a missing value are dropped and counted.

    Parameters
    ----------
    formula : str
        Such as ``"log(price) ~ poly(area) + rooms * city"``.
    data
        A path, a glob or a list of paths; a pandas, polars, Arrow or Dask table; or a dict.
    weights : str
        A column of precision weights: a row's error has variance sigma^2 / weight.
    se : "classic", "HC0" to "HC3", "newey-west" or "cluster"
        The kind of standard errors. `lag` goes with Newey-West, and `cluster` names a column.
    order : str
        The column that puts the rows in order of time. Without it, the order is the table's.
    errors : "ar1"
        Let each error lean on the one before it.
    loss : "squared" or "huber"
        Huber's loss limits the pull of outliers.
    penalty : "ridge", "lasso" or "elasticnet"
        Shrink the coefficients of the standardised columns, by `alpha` or as cross-validation
        finds best. `l1_ratio`, 0.5 by default, is the elastic net's share of lasso.
    solver : "exact" or "gd"
        Solve directly, or by gradient descent.
    by : str
        Fit one model for each value of this column.
    criterion : "bic", "aic" or "cv"
        How ``poly(x)`` chooses its degree, up to `max_degree`. "cv" is leave-one-out.
    reading : Reading
        How to read a file that is ambiguous.

    Examples
    --------
    >>> fit("y ~ x", {"x": [1, 2, 3, 4], "y": [3, 5, 7, 9]}).equation
    'y = 1 + 2*x'
    """
    options = Options(
        weights=weights,
        se=se,
        cluster=cluster,
        lag=lag,
        order=order,
        errors=errors,
        loss=loss,
        penalty=penalty,
        alpha=alpha,
        l1_ratio=l1_ratio,
        solver=solver,
        by=by,
        criterion=criterion,
        max_degree=max_degree,
    )
    frame = ModelFrame.of_formula(formula, data, options.roles, reading)
    return Model(fit_frame(frame, options), frame) if by is None else Groups.fit(frame, options)
