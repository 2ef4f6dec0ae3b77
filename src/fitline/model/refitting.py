"""Fit the same data again, with another formula or other options."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from fitline.errors import OptionError, quoted, suggestion
from fitline.model.fitting import fit_intake
from fitline.model.intake import Intake
from fitline.model.options import Options, with_changes
from fitline.model.state import Fit


def refit(fit: Fit, intake: Intake, changes: Mapping[str, Any]) -> tuple[Fit, Intake]:
    """The fit of the same data after changes to its formula or options, and its rows."""
    changes, current = dict(changes), asdict(fit.options)
    formula = changes.pop("formula", None)
    for name in changes.keys() - current.keys():
        raise OptionError(f"{quoted(name)} is not an option of refit.{suggestion(name, current)}")
    options = Options(**with_changes(current, changes))
    if formula is not None or options.roles != fit.options.roles:
        intake = intake.revised(
            fit.design.spec.formula if formula is None else formula, options.roles
        )
    if all(factor.degree for factor in intake.spec.numerics):
        unasked = {"criterion", "max_degree"} - changes.keys()
        options = replace(options, **{name: getattr(Options, name) for name in unasked})
    return fit_intake(intake, options), intake
