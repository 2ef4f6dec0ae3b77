"""Does a combination of the terms fit some rows exactly, so that no finite estimate is best?"""

from fitline.checks.finding import DoesNotApply, Finding, verdict
from fitline.checks.subject import Subject
from fitline.errors import counted
from fitline.formula.bases.basis import term_text


def check(subject: Subject) -> Finding:
    fit, likelihood = subject.fit, subject.likelihood
    assert fit is not None and likelihood is not None
    if not likelihood.family.discrete:
        raise DoesNotApply("A gamma response has no value at the end of its range.")
    if likelihood.firth:
        return Finding("separation", "handled", subject.handled["separation"])
    rows = likelihood.separation.rows
    if not rows:
        return Finding("separation", "ok", "Every estimate is finite.", {"separated_rows": 0})

    places = fit.design.term_rows(fit.design.reported[fit.unbounded])
    terms = [term_text(fit.design.terms[place]) for place in places]
    names = ", ".join(terms[:6]) + (" and more" if terms[6:] else "")
    names = names or "the absorbed effects"
    which = "every row" if rows == fit.tally.used else counted(rows, "row")
    message = (
        f"The response of {which} follows exactly from {names}: a level or a range has one outcome "
        "only. Such effects have no finite estimates."
    )
    message += subject.handled.get("separation", "")
    status = verdict(True, "separation" in subject.handled)
    return Finding("separation", status, message, {"separated_rows": rows}, terms=terms)
