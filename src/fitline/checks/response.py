"""Is the response a yes or no, or a count, which a family suits better than least squares?"""

import numpy as np

from fitline.checks.finding import Cause, DoesNotApply, Finding
from fitline.checks.subject import Subject
from fitline.core.arrays import Array, power_of_two_above
from fitline.formula.expressions import Name, text_of
from fitline.tables.block import Block

_LEAST_SKEW = 0.3


def check(subject: Subject) -> Finding:
    design = subject.regression.design
    spec, name = design.spec, text_of(design.spec.response)
    if subject.likelihood or not isinstance(spec.response, Name):
        raise DoesNotApply("The response already has a family or a transform.")
    subject.require_residuals(3)
    low, high = design.ranges[name]
    span = float(power_of_two_above(np.array(high - low)))  # so that dividing by it is exact

    def sums(block: Block) -> Array:
        y = spec.response_values(block)
        inside, above = (low < y) & (y < high), (y - low) / span  # whose cube cannot overflow
        squares = above * above
        counts = np.count_nonzero(inside), np.count_nonzero(y != np.rint(y))
        return np.array([*counts, above.sum(), squares.sum(), squares @ above])

    if low < high and low == round(low) and high == round(high):
        moments = subject.regression.dataset.reduce(sums) / subject.regression.count
        inside, broken, first, second, third = moments
        if not inside:
            message = (
                f"{name} is {low:g} or {high:g}. Least squares can give chances below 0 or above "
                "1, and takes their scatter to be even."
            )
            return Finding("response", "flagged", message, cause=Cause("yes/no"))
        skew = (third - 3 * first * second + 2 * first**3) / (second - first**2) ** 1.5
        mean, variance = low + span * first, span**2 * (second - first**2)
        # Prices and lengths may be whole too, but they lie far from zero.
        unexplained = subject.regression.rss / subject.regression.df_resid
        is_small = 0 < low <= mean / 2.5 and mean <= 35
        near_zero = low == 0 or (is_small and (low <= 2 or unexplained > 0.8 * mean))
        is_rating = low == 1 and high <= 10 and variance < mean / 2
        if not broken and near_zero and skew > _LEAST_SKEW and not is_rating:
            message = (
                f"{name} looks like a count: whole numbers from {low:g} to {high:,.0f}, bunched at "
                "the low end. Least squares can give negative means, and takes the scatter to be "
                "even."
            )
            return Finding("response", "flagged", message, cause=Cause("count", value=mean))
    return Finding("response", "ok", f"{name} is neither a yes or no nor a count.")
