"""Look over new rows before predicting: which have no answer, and which deserve a warning."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from fitline.core.arrays import Array, slices
from fitline.core.summary.rows import Rows
from fitline.errors import quoted
from fitline.formula.design import Design
from fitline.formula.matrix import design_rows, rows_per_block
from fitline.render.text import value_text
from fitline.tables.block import Block, Field, Labels, is_missing


class Notes:
    """A note for each row, and whether the row can still be answered."""

    def __init__(self, size: int) -> None:
        self.texts = np.array([""], object).repeat(size)  # np.full would make each text anew
        self.usable = np.ones(size, bool)

    def add(self, rows: Array, text: str | Array, *, fatal: bool = False) -> None:
        """`rows` is a mask or positions; `text` is one note, or one for each of those rows."""
        earlier = self.texts[rows]
        self.texts[rows] = np.where(earlier == "", "", earlier + "; ") + text
        if fatal:
            self.usable[rows] = False

    def blank_overflows(self, fit: Array) -> None:
        overflowed = self.usable & ~np.isfinite(fit)
        self.add(overflowed, "the prediction is too large for a float")
        fit[overflowed] = np.nan


def usable_rows(
    design: Design, block: Block, notes: Notes, *, exact: bool = False, dense: bool = False
) -> Iterator[tuple[Array, Rows]]:
    """The rows that can be answered, some at a time, with their positions in the block.

    If they are to be made `dense`, they come in smaller parts.
    """
    usable, step = np.flatnonzero(notes.usable), rows_per_block(design)
    step = min(step, 500_000 // (1 + len(design.columns))) if dense else step
    for span in slices(len(usable), step):
        index = usable[span]
        rows = span if len(usable) == block.size else index  # a slice copies nothing
        part = block if len(index) == block.size else block.take(rows)
        yield index, design_rows(design, part, exact=exact, response=False)


def _unseen_note(column: str, level: str) -> str:
    return f"unseen level {quoted(level)} of {column}"


def screen(design: Design, block: Block) -> Notes:
    notes = unanswerable(design, block)
    for column in design.spec.number_fields:
        low, high = design.range_of(column)
        outside = notes.usable & ((block[column] < low) | (block[column] > high))
        notes.add(outside, extrapolation_note(column, low, high))
    return notes


def extrapolation_note(column: Field, low: float, high: float) -> str:
    return f"extrapolation: {column.name} is outside {range_text(column, low, high)}"


def range_text(column: Field, low: float, high: float) -> str:
    return f"{value_text(low, column.kind)} to {value_text(high, column.kind)}"


def unanswerable(design: Design, block: Block) -> Notes:
    spec, notes = design.spec, Notes(block.size)
    for column in {field.name: field for field in spec.predictor_fields}.values():
        notes.add(is_missing(block[column]), f"missing {column.name}", fatal=True)
    complete = notes.usable.copy()
    for name, levels in design.levels.items():
        labels: Labels = block[Field(name, "category")]
        unseen = np.flatnonzero((labels.codes_in(levels) < 0) & (labels.codes >= 0))
        texts = labels[unseen].renamed(partial(_unseen_note, name))
        notes.add(unseen, texts.texts(), fatal=True)
    for text, argument in (spec.arguments | spec.offsets).items():
        undefined = complete & ~np.isfinite(spec.values(argument, block))
        notes.add(undefined, f"{text} has no finite value", fatal=True)
    return notes
