"""One set of options for all the findings."""

from collections.abc import Callable
from typing import Any

from fitline.checks.finding import Plan
from fitline.model.remedies.outcomes import change_in_error, change_in_estimates
from fitline.model.remedies.stages import Stages, Step
from fitline.model.remedies.trial import Trial

_MOST_STEPS = 12
# In the order in which they are told. Clusters are settled early, since the folds go by them.
_TOLD: list[Callable[[Stages], Step | None]] = [
    Stages.family,
    Stages.dispersion,
    Stages.omitted,
    Stages.shape,
    Stages.separation,
    Stages.outliers,
    Stages.clusters,
    Stages.series,
    Stages.variance,
]
_TRIED = list(dict.fromkeys((Stages.family, Stages.clusters, *_TOLD)))


def plan_for(first: Trial) -> tuple[Plan | None, Trial]:
    """After each step the stages start again, so that the mended fit has no plan of its own."""
    trial, taken = first, list[tuple[Callable[..., Step | None], Step]]()
    if first.checked("outliers").cause or not any(own.flagged for own in first.findings):
        return None, first  # a code for missing values has to go before anything else is judged
    searched: set[Any] = set()
    for _ in range(_MOST_STEPS):
        stages = Stages(trial, searched)
        for stage in _TRIED:
            step = stage(stages)
            mended = step and trial.changed(step.changes)
            if step and mended and _differ(mended, trial):
                trial = mended
                taken.append((stage, step))
                break
        else:
            break
    if not taken:
        return None, first
    taken.sort(key=lambda pair: _TOLD.index(pair[0]))
    left = [own.name for own in trial.findings if own.flagged]
    formula_first = sorted(trial.changes, key=lambda name: name != "formula")
    options = {name: trial.changes[name] for name in formula_first}
    actions = [action for _, step in taken for action in step.actions]
    outcomes = change_in_error(first, trial), change_in_estimates(first.fit, trial.fit)
    return Plan(options, actions, list(filter(None, outcomes)), left), trial


def _differ(a: Trial, b: Trial) -> bool:
    return (a.fit.options, a.fit.design.spec.formula) != (b.fit.options, b.fit.design.spec.formula)
