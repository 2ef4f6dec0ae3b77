"""What the user has to be told of a family's fit."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fitline.core.families import POISSON_THETA, Binomial, NegativeBinomial
from fitline.errors import counted, listed
from fitline.methods.reweighting import MOST_ITERATIONS
from fitline.methods.state import Fit

if TYPE_CHECKING:
    from fitline.methods.families.likelihood import Likelihood


def family_notes(likelihood: Likelihood, fit: Fit, converged: bool) -> Iterator[str]:
    if not converged:
        yield f"The fit stopped short of convergence after {MOST_ITERATIONS} iterations."
    if rows := likelihood.separation.rows:
        names = listed(map(fit.design.name, fit.design.reported[fit.unbounded]))
        yield (
            f"Separation: there is no finite estimate for {names or 'some absorbed effects'}, "
            f"because ever larger ones fit {counted(rows, 'row')} ever more exactly. "
            f"{_separation_advice(likelihood)}"
        )
    if isinstance(likelihood.family, NegativeBinomial) and likelihood.family.theta == POISSON_THETA:
        yield "The counts vary no more than Poisson counts, so theta is infinite."


def _separation_advice(likelihood: Likelihood) -> str:
    if likelihood.absorbed or likelihood.spec.has_smooths:
        return "The other estimates hold."
    if likelihood.family.is_canonical:
        return "penalty='firth' gives finite estimates."
    default = "the default link" if isinstance(likelihood.family, Binomial) else "family='poisson'"
    return f"penalty='ridge' gives finite estimates, and so does penalty='firth' with {default}."
