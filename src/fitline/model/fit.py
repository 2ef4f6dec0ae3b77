"""`fit`: the way in for a formula."""

import inspect
from dataclasses import fields
from typing import Any, overload

from fitline.methods.fitting import fit_frame, usable_frame
from fitline.methods.options import RULES, Options, described
from fitline.model.groups.groups import Groups
from fitline.model.linear import Model
from fitline.model.one_series import require_one_series
from fitline.passes.model_frame import ModelFrame
from fitline.tables.reading import Reading


@overload
def fit(formula: str, data: Any, *, by: None = None, **options: Any) -> Model: ...
@overload
def fit(formula: str, data: Any, *, by: str, **options: Any) -> Groups: ...
def fit(
    formula: str, data: Any, *, reading: Reading | None = None, **options: Any
) -> Model | Groups:
    """Fit a linear model. Rows with a missing value are dropped and counted.

    Parameters
    ----------
    formula : str
        Such as ``"log(price) ~ poly(area) + rooms * city"``.
    data
        A path, a glob or a list of paths; a pandas, polars, Arrow or Dask table; or a dict.
    {options}
    reading : Reading
        How to read a file that is ambiguous.

    Notes
    -----
    The options combine freely, except that:

    {rules}

    Examples
    --------
    >>> fit("y ~ x", {"x": [1, 2, 3, 4], "y": [3, 5, 7, 9]}).equation
    'y = 1 + 2*x'
    """
    chosen = Options.of(options, "fit")
    frame = ModelFrame.of_formula(formula, data, chosen.roles, reading, labelled=chosen.labelled)
    require_one_series(frame)
    if chosen.by is not None:
        return Groups._of(frame, chosen)
    frame = usable_frame(frame, chosen)
    return Model(fit_frame(frame, chosen), frame)


def _spell_out_options(function: Any) -> None:
    """Show each option in the signature and the docstring, as if it were written there."""
    signature = inspect.signature(function)
    formula, data, reading, _ = signature.parameters.values()
    options = inspect.signature(Options).parameters.values()
    keywords = [option.replace(kind=option.KEYWORD_ONLY) for option in options]
    function.__signature__ = signature.replace(parameters=[formula, data, *keywords, reading])

    entries = (f"{option.name}\n    {described(option)}" for option in fields(Options))
    function.__doc__ = (
        inspect.cleandoc(function.__doc__ or "")
        .replace("{options}", "\n".join(entries))
        .replace("{rules}", "\n".join(f"- {rule}." for rule in RULES))
    )


_spell_out_options(fit)
