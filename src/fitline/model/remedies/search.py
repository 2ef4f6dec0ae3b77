"""The remedy for one finding alone."""

from collections.abc import Iterator

from fitline.checks.finding import Finding, Remedy
from fitline.formula.bases.basis import term_text
from fitline.model.remedies.outcomes import change_in_error, change_in_estimates
from fitline.model.remedies.shape import Path
from fitline.model.remedies.stages import Stages, Step
from fitline.model.remedies.trial import Trial

_MOST_DROPPED = 6


def remedy_for(stages: Stages, finding: Finding) -> Remedy:
    """The first step that clears the flag; or for a bend, one that helps."""
    first = stages.trial
    if finding.cause and finding.cause.kind == "code":
        return Remedy(None, "Nothing else can be judged until then.")
    for step in filter(None, _steps(stages, finding)):
        if (trial := first.changed(step.changes)) is None:
            continue
        remains = trial.is_flagged(finding.name)
        if not remains or finding.name in ("nonlinearity", "autocorrelation"):
            outcomes = change_in_error(first, trial), change_in_estimates(first.fit, trial.fit)
            words = [*step.actions, *outcomes, "Some of the problem remains." if remains else ""]
            return Remedy(dict(step.changes), " ".join(filter(None, words)))
    advice = _ADVICE | _FAMILY_ADVICE if first.fit.likelihood else _ADVICE
    return Remedy(None, advice[finding.name])


def _steps(stages: Stages, finding: Finding) -> Iterator[Step | None]:
    match finding.name:
        case "response":
            yield stages.family()
        case "nonlinearity" | "calibration":
            yield stages.shape()
        case "autocorrelation":
            yield from (stage() for stage in (stages.omitted, stages.clusters, stages.series))
        case "heteroscedasticity":
            yield from (stage() for stage in (stages.variance, stages.shape))
        case "overdispersion" | "excess_zeros":
            yield from (stage() for stage in (stages.dispersion, stages.variance))
        case "outliers" if stages.fit.likelihood:
            yield stages.dispersion()
        case "outliers":
            yield stages.outliers(must_matter=False)
        case "leverage":
            path = stages.search.unlevered(Path(stages.trial.sample))
            yield path and Step(path.trial.changes, path.actions)
        case "collinearity":
            yield from _less_collinear(stages, finding)
        case "normality":
            yield stages.shape()
            yield stages.outliers(must_matter=False)
        case "separation":
            yield stages.separation()
            yield Step({"penalty": "ridge"}, ["Use a ridge penalty, which gives no p-values."])


def _less_collinear(stages: Stages, finding: Finding) -> Iterator[Step]:
    spec, sample = stages.fit.design.spec, stages.trial.sample
    by_text = {term_text(term): set(term) for term in spec.terms}

    def without(dropped: list[str]) -> dict[str, str]:
        gone = [by_text[text] for text in dropped]
        kept = [text for text, term in by_text.items() if not any(own <= term for own in gone)]
        return {"formula": spec.rewritten(terms=kept)}

    def score(trial: Trial | None) -> float:
        return float("inf") if trial is None else round(trial.bic, 6)

    suspects, dropped = list(finding.terms[:8]), list[str]()
    while suspects and len(dropped) < _MOST_DROPPED:
        dropped.append(
            min(suspects, key=lambda own: score(sample.changed(without([*dropped, own]))))
        )
        suspects.remove(dropped[-1])
        changes = without(dropped)
        if score(sample.changed(changes)) <= sample.bic + 2 and stages.proven(changes):
            yield Step(changes, [f"Drop {', '.join(dropped)}, which the other terms stand in for."])
    if not finding.statistics["aliased"]:  # cross-validation chooses its strength
        yield Step({"penalty": "ridge"}, ["Use a ridge penalty. It gives no p-values."])


_ADVICE = {
    "response": "The family that suits it does not go with this model, or predicts worse.",
    "nonlinearity": (
        "No curve, interaction or transform that was tried holds up on held-out rows. Look at "
        "the residual plots for a step or a missing predictor."
    ),
    "autocorrelation": "No remedy that was tried goes with this model.",
    "heteroscedasticity": (
        "No remedy that was tried goes with this model. If you know each row's variance, give "
        "weights."
    ),
    "outliers": "Check those rows. Huber regression does not suit this model, or predicts worse.",
    "leverage": (
        "Check that those rows are right and belong here; more data near them would steady the "
        "fit. No refit mends this."
    ),
    "collinearity": (
        "No term can go without loss. Merge or remove the levels or columns that repeat others."
    ),
    "normality": "No transform that was tried removes it. A missing category can cause this.",
}


_FAMILY_ADVICE = {
    "separation": "Merge the levels that have one outcome only, or drop the term.",
    "calibration": "No curve or link that was tried removes it. A predictor may be missing.",
    "overdispersion": "No remedy that was tried goes with this model.",
    "excess_zeros": (
        "Some rows may be unable to have an event at all. Model whether the count is above zero "
        "with family='binomial'. For the mean alone, se='HC3' keeps the tests valid."
    ),
    "outliers": "Check those rows. If they are right, se='HC3' keeps the tests valid.",
}
