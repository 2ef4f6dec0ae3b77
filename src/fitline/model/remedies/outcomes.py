"""What a remedy does to the held-out error and to the estimates, in words."""

import numpy as np

from fitline.formula.expressions import text_of
from fitline.methods.smearing import own_units
from fitline.methods.state import Fit
from fitline.model.remedies.stages import Stages
from fitline.model.remedies.trial import Trial
from fitline.render.text import rounded_text

_CHANGE_THE_FIT = {"formula", "family", "link", "loss"}


def change_in_error(old: Trial, new: Trial) -> str:
    if _CHANGE_THE_FIT.isdisjoint(new.changes):
        return ""
    if old.fit.unbounded.any() or new.fit.unbounded.any():
        return ""
    before: Trial | None = old
    if (after := new.sample) is not new:  # the old model has to be fitted to the same sample
        undone = {
            key: getattr(old.fit.options, key) for key in ("family", "link", "loss", "penalty")
        }
        before = after.changed(undone | {"formula": old.fit.design.spec.rewritten()})
    if before is None or before.block.size != after.block.size:
        return ""
    folds = Stages(new).folds(after)
    first, last = before.held_out_error(folds), after.held_out_error(folds)
    if not np.isfinite(first + last):
        return ""
    name, change = text_of(own_units(old.fit.design)[0]), last / (first or 1.0) - 1
    size = f"{abs(change):.0%} {'less' if change < 0 else 'more'}"
    if abs(change) < 0.005:
        size = "about the same"
    numbers = f"from {rounded_text(first)} to {rounded_text(last)}"
    return f"On held-out rows, the mean error in {name} goes {numbers}: {size}."


def change_in_estimates(old: Fit, new: Fit) -> str:
    response = text_of(new.design.spec.response)
    if new.likelihood and not old.likelihood:
        ratio = (new.likelihood.ratio_name or "effect").replace("_", " ")
        return f"The coefficients then give {ratio}s."
    if response != text_of(old.design.spec.response):
        return (
            f"Coefficients are then for {response}. Predictions are of the mean of "
            f"{text_of(own_units(new.design)[0])} after mend, and otherwise with scale='original'."
        )
    before, after = _by_name(old), _by_name(new)
    common = [name for name in after if name in before]
    shared = [name for name in common if name != "(Intercept)"] or common
    found = [name for name in shared if np.isnan(before[name][0]) and np.isfinite(after[name][0])]
    if found:
        example = f"{rounded_text(after[found[-1]][0])} for {found[-1]}"
        return f"Every estimate is then finite, such as {example}."
    # A term that has gained a square or a product no longer means what it did.
    shared = [name for name in shared if _uses(new, name) <= _uses(old, name)]
    if not shared:
        return ""
    (a, a_se), (b, b_se) = (np.array([own[name] for name in shared]).T for own in (before, after))
    with np.errstate(all="ignore"):
        moves = np.nan_to_num(np.abs(b - a) / np.where(np.isnan(b_se), np.abs(a), b_se))
        widths = np.nan_to_num(np.abs(np.log(b_se / a_se)))
    parts = []
    if moves.max() > 1e-6:
        j = moves.argmax()
        parts.append(
            f"estimate of {shared[j]} changes most, from {rounded_text(a[j])} to "
            f"{rounded_text(b[j])}"
        )
    if widths.max() > (0.2 if parts else 0.0):
        j = widths.argmax()
        verb = "goes" if parts else "changes most,"
        parts.append(
            f"standard error of {shared[j]} {verb} from {rounded_text(a_se[j])} to "
            f"{rounded_text(b_se[j])}"
        )
    stay = "" if moves.max() > 1e-6 else "The estimates stay. "
    return f"{stay}The {'; the '.join(parts)}." if parts else stay.strip()


def _by_name(fit: Fit) -> dict[str, tuple[float, float]]:
    rows = zip(fit.design.reported, fit.estimates, fit.standard_errors, fit.listed, strict=True)
    return {fit.design.name(row): (estimate, se) for row, estimate, se, listed in rows if listed}


def _uses(fit: Fit, name: str) -> int:
    """In how many terms the columns behind a coefficient stand."""
    design = fit.design
    row = next(row for row in design.reported if design.name(row) == name)
    if row == 0:
        return 0
    own = {n for factor in design.terms[design.columns[row - 1].term] for n in factor.column_names}
    return sum(any(own & set(factor.column_names) for factor in term) for term in design.terms)
