"""Is a number such as -99 standing in for a missing value?"""

import re

import numpy as np

from fitline.checks.finding import Cause, Finding
from fitline.checks.subject import Subject
from fitline.core.arrays import Array
from fitline.errors import counted
from fitline.tables.block import Block, Field
from fitline.tables.parse.numbers import number_label
from fitline.tables.reading import how_to_set

_NINES = re.compile(r"-?9+[789](\.9+)?|-9(\.9+)?|9\.99+|-?8{3,}|-?7{3,}")
_LEAST_GAP = 0.25  # from the other values, against their range


def find(subject: Subject) -> Finding | None:
    """A finding of outliers for the first column that has such a code."""
    design = subject.regression.design
    spec, derived = design.spec, {own.name for own in design.spec.parts.derived}
    for field in (*spec.response_fields, *spec.number_fields):
        if field.kind == "number" and field.name not in derived:
            for code in design.range_of(field):
                is_round = code < 0 and code == round(code)
                if (is_round or _NINES.fullmatch(number_label(code))) and (
                    finding := _examined(subject, field, code)
                ):
                    return finding
    return None


def _examined(subject: Subject, field: Field, code: float) -> Finding | None:
    def outline(block: Block) -> Array:
        others = block[field][block[field] != code]
        return np.array([others.min(initial=np.inf), -others.max(initial=-np.inf)])

    dataset, label = subject.regression.dataset, number_label(code)
    low, minus_high = dataset.reduce(outline, lambda a, b: np.minimum(a, b))
    span, gap = -minus_high - low, max(low - code, code + minus_high)
    # Any negative number may be a code among positive ones, unless it is the next on their scale.
    is_code = _NINES.fullmatch(label) or code % 100 == 0 or (low >= 0 and gap > 2)
    if not (is_code and 0 < _LEAST_GAP * span < gap):
        return None
    found = dataset.collect(lambda block: block.row_numbers()[block[field] == code])
    rows = np.concatenate(found).tolist()
    if not 2 <= len(rows) < subject.regression.count / 2:
        return None
    message = (
        f"{field.name} is {label} in {counted(len(rows), 'row')} ({subject.places(rows)}), and "
        f"otherwise lies from {low:g} to {-minus_high:g}. If that is a code for a missing value, "
        f"fit again with {how_to_set('missing', [label])}."
    )
    return Finding("outliers", "flagged", message, rows=rows, cause=Cause("code", field.name, code))
