"""Learn the design of a formula from its surveyed rows."""

from dataclasses import replace
from functools import partial

from fitline.errors import DataError, OptionError, counted
from fitline.formula.basis_change import with_centring
from fitline.formula.design import Design
from fitline.formula.matrix import basis_moments
from fitline.formula.survey import Tally
from fitline.model.intake import Intake
from fitline.model.options import Options


def learn_design(intake: Intake, options: Options) -> Design:
    design = with_centring(
        Design.learn(intake.spec, intake.survey, intake.declared_orders(), options.max_degree)
    )
    search = options.criterion, options.max_degree
    if not design.limits and search != (Options.criterion, Options.max_degree):
        raise OptionError("criterion and max_degree need a poly(x) with no degree in the formula.")
    design = design.without_overflow()
    design.require_size()
    # A penalty on plain powers would depend on the offset of x, so it acts on orthonormal ones.
    orthonormal = [
        f for f in design.spec.numerics if f.orthonormal or (f.degree is None and options.penalty)
    ]
    moments = {
        f.text: intake.dataset.reduce(partial(basis_moments, design, f)) for f in orthonormal
    }
    return replace(design, moments=moments) if moments else design


def require_enough_rows(design: Design, options: Options, tally: Tally) -> None:
    needed = len(
        replace(design, degrees=dict.fromkeys(design.limits, 1)).reported
        if design.limits
        else design.reported
    )
    if tally.used < (2 if options.penalty else needed):
        dropped = f" (dropped: {tally.reasons() or tally.dropped})" if tally.dropped else ""
        raise DataError(
            f"Too few rows: the model has {counted(needed, 'coefficient')} and the data have "
            f"{counted(tally.used, 'usable row')}{dropped}. Add rows, remove terms, or use a "
            "penalty."
        )
