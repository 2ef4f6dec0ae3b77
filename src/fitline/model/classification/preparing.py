"""From a formula and a table to the rows and the columns that a classifier may use."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fitline.core.arrays import Array, spread_sample
from fitline.errors import DataError, FormulaError, listed, quoted
from fitline.formula.bases.levels import sorted_levels
from fitline.formula.parser import parse
from fitline.formula.specification import Specification
from fitline.methods.fitting import learn_design
from fitline.model.classification.examples import Encoding
from fitline.model.classification.imputing import Imputer, KeepingGaps, as_kind
from fitline.model.one_series import require_one_series
from fitline.passes.dask.tasks import first_result
from fitline.passes.model_frame import ModelFrame
from fitline.tables.block import Block, Labels, is_missing
from fitline.tables.reading import Reading
from fitline.tables.source import Source, tasks_by_name

_MOST_CLASSES = 1000
_FEWEST_IDS = 20  # different values; fewer may well be a measurement or a category
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid)$|^(rownames|row|index|unnamed: 0)$)|[a-z]I[Dd]$")


def prepare(
    formula: str, data: Any, roles: Mapping[str, str], reading: Reading | None, impute: bool
) -> tuple[ModelFrame, Encoding, list[str]]:
    """The rows, their encoding, and notes on both."""
    left_out: list[str] = []

    def adapted(spec: Specification, source: Source) -> Specification:
        _require_terms(spec)
        left_out[:] = _identifiers(spec, source)
        if left_out:
            dot = [name for name in spec.dot if name not in left_out]
            parsed = parse(formula, "pi" in spec.kinds)
            spec = Specification.bind(parsed, source, roles, labelled=True, dot=dot)
            if not spec.terms:
                raise FormulaError(
                    f"The dot stands only for row numbers or IDs: {listed(left_out)}. To use such "
                    "a column, name it in the formula."
                )
        return as_kind(KeepingGaps, spec) if impute else spec

    frame = ModelFrame.of_formula(formula, data, roles, reading, labelled=True, adapted=adapted)
    require_one_series(frame)
    name = frame.spec.response_fields[0].name
    counts = frame.survey.levels[name]
    _require_classes(name, counts, frame.spec.kinds[name] == "number")
    notes, imputer = frame.notes() + frame.survey.tally.notes(), None
    if left_out:
        notes.append(
            f"Left out of the dot as a row number or ID: {listed(left_out)}. To use one, name it "
            "in the formula. If rows that share an ID belong together, give it as groups."
        )
    if impute:
        imputer = Imputer.learn(frame)
        frame = imputer.surveyed(frame)
        if imputer.had_gaps:
            notes.append(f"Imputed the gaps in {listed(imputer.had_gaps)}.")
    elif frame.survey.tally.dropped > frame.survey.tally.total / 20:
        notes.append("To keep rows that lack a predictor, use missing='impute' (--impute).")
    design = replace(learn_design(frame.sample()), centred=frozenset())
    classes = sorted_levels(list(counts), frame.declared_orders()[name])
    return frame, Encoding(design, classes, imputer), notes


def _require_terms(spec: Specification) -> None:
    if spec.absorbed:
        raise FormulaError(
            "A classifier absorbs no effects. Write + C(column) for an effect of each level, or "
            "give the column as groups to score on levels that it has not seen."
        )
    if not spec.terms or not spec.intercept or spec.chooses_degrees:
        raise FormulaError(
            "A classifier needs a predictor and the intercept, and each poly() needs its degree."
        )
    if spec.offsets:
        raise FormulaError("A classifier takes no offset. Use fit with family='binomial'.")
    if spec.has_smooths:
        raise FormulaError(
            "A classifier does not choose the smoothness of s(). Write ns(x, 4) for a curve, or "
            "use fit with family='binomial'."
        )


def _identifiers(spec: Specification, source: Source) -> list[str]:
    """The columns that only the dot names, and whose first block looks like row numbers or IDs."""
    unnamed = set(spec.dot) - set(parse(spec.formula).names)
    columns = [f for f in spec.predictor_fields if f.name in unnamed]
    columns = [f for f in columns if f.kind in ("number", "category")]
    if not columns:
        return []

    def in_first(blocks: Iterator[Block]) -> list[str] | None:
        block = next((block for block in blocks if block.size), None)
        if block is None:
            return None
        return [f.name for f in columns if _is_identifier(f.name, block[f])]

    try:
        if source.is_remote:
            read, shares = source.shares(columns)
            found = first_result(lambda share: in_first(read(share)), [(own,) for own in shares])
        else:
            found = in_first(task() for task in tasks_by_name(source, columns))
    except DataError:  # the first pass meets it again, and says where it is
        return []
    return [name for name in spec.dot if name in (found or ())]


def _is_identifier(name: str, column: Array | Labels) -> bool:
    column = column[~is_missing(column)]
    if isinstance(column, Labels):
        distinct = len(column.counts())
        is_unique = distinct > 0.8 * len(column)
    else:
        some = column[spread_sample(len(column), 100)]  # most columns fail on a few values
        if len(column) < _FEWEST_IDS or (some != np.rint(some)).any():
            return False
        distinct = len(np.unique(column))
        # Measurements that crowd so closely would have ties.
        is_unique = distinct == len(column) and np.ptp(column) < 2 * distinct
    return distinct >= _FEWEST_IDS and (is_unique or bool(_ID_NAME.search(name)))


def _require_classes(column: str, counts: Mapping[str, int], numeric: bool) -> None:
    if len(counts) < 2:
        raise DataError(
            f"Every usable row of {quoted(column)} is {listed(counts)}. A classifier needs "
            "two classes or more."
        )
    rows = sum(counts.values())
    fractional = numeric and any("." in level for level in counts)
    if len(counts) > min(max(rows / 3, 5), 10 if fractional else _MOST_CLASSES):
        limit = f"The limit is {_MOST_CLASSES:,}, with three rows to a class on average."
        advice = "To predict a number, use fit." if numeric else limit
        raise DataError(
            f"{quoted(column)} has {len(counts):,} different values in {rows:,} rows, too "
            f"many to be classes. {advice}"
        )
