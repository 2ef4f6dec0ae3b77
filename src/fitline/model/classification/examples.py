"""Labelled rows, in an order and in folds that follow from their values alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fitline.core.arrays import Array, scatter
from fitline.core.classify.discriminant import one_hot
from fitline.core.summary.rows import Rows
from fitline.errors import OptionError, listed, quoted
from fitline.formula.design import Design
from fitline.formula.matrix import design_rows
from fitline.model.classification.imputing import Imputer
from fitline.passes.dataset import Dataset
from fitline.passes.folds import fold_keys
from fitline.passes.local import LocalDataset
from fitline.tables.block import Block, Field, row_hashes

SAMPLE_ROWS = 20_000
_SAMPLE_SHARES = 5_000_000  # rows x classes, which are kept for each setting


@dataclass(frozen=True)
class Encoding:
    """How a block becomes numbers.

    Every level of a category has a column, so that none is special. The 0/1 columns that mark
    imputed numbers come before those of the design.
    """

    design: Design
    classes: Sequence[str]
    imputer: Imputer | None = None

    @cached_property
    def marked(self) -> list[Field]:
        return self.imputer.marked(self.design.spec) if self.imputer else []

    @property
    def width(self) -> int:
        return len(self.marked) + len(self.design.columns)

    @property
    def selected(self) -> Array:
        """The columns without each category's base level."""
        return np.append(np.arange(len(self.marked)), len(self.marked) + self.design.selected)

    @cached_property
    def names(self) -> list[str]:
        own = [self.design.name(1 + j) for j in range(len(self.design.columns))]
        return [*(f"missing({column.name})" for column in self.marked), *own]

    def labels(self) -> list[Any]:
        """The classes in the type that the user's column had."""
        spec, classes = self.design.spec, self.classes
        kind = spec.kinds[spec.response_fields[0].name]
        if kind == "boolean" and set(classes) <= {"TRUE", "FALSE"}:
            return [name == "TRUE" for name in classes]
        for convert in (int, float) if kind in ("number", "labelled") else ():
            try:
                if len(set(map(convert, classes))) == len(classes):
                    return list(map(convert, classes))
            except ValueError:
                continue
        return list(classes)

    def code_of(self, label: Any, option: str) -> int:
        """Of a class that an option names, by its value or as it is printed."""
        for names in (self.labels(), self.classes):
            if label in names:
                return names.index(label)
        raise OptionError(
            f"{option} names {quoted(str(label))}, but the classes are {listed(self.classes)}."
        )

    def relearned(self, block: Block) -> Encoding:
        """Imputing from these rows alone."""
        if self.imputer is None:
            return self
        return replace(self, imputer=self.imputer.relearned(self.design.spec, block))

    def filled(self, block: Block) -> Block:
        if self.imputer is None:
            return block
        return self.imputer.filled(self.design.spec, block, self.design.levels)

    def rows(self, block: Block, exact: bool = False) -> Rows:
        rows = design_rows(self.design, self.filled(block), exact=exact, response=False)
        if not self.marked:
            return rows
        marks = [np.isnan(block[column])[:, None] * 1.0 for column in self.marked]
        computed = np.append(np.zeros(len(marks), bool), np.asarray(rows.computed))
        return replace(rows, dense=[*marks, *rows.dense], computed=computed)

    def codes(self, block: Block) -> Array:
        return block[self.design.spec.response_fields[0]].codes_in(self.classes).astype(np.intp)

    def labelled_rows(self, block: Block, exact: bool) -> Rows:
        return self.rows(block, exact).with_targets(
            one_hot(self.codes(block), len(self.classes)), None
        )

    def keys(self, block: Block) -> Array:
        return fold_keys(self.design, self.filled(block), self.design.spec.predictor_fields)

    def shuffled(self, block: Block) -> Block:
        spec = self.design.spec
        roles = [block[column] for column in filter(None, map(spec.role_field, spec.roles))]
        ties = row_hashes(roles, block.size)
        return block.take(np.lexsort((ties, self.codes(block), self.keys(block))))


def sample_of(dataset: Dataset, encoding: Encoding, count: int) -> Block:
    """All the rows, or about `SAMPLE_ROWS` of them."""
    size = min(SAMPLE_ROWS, _SAMPLE_SHARES // len(encoding.classes))
    share = size / count

    def chosen(block: Block) -> Block:
        draws = (encoding.keys(block) % np.uint64(1 << 30)) / (1 << 30)
        return block.take(np.flatnonzero(draws < share))

    def evenly(block: Block) -> Block:
        return block.take(slice(None, None, max(round(1 / share), 1)))

    sample = Block.joined(dataset.collect(chosen))
    if share < 1 and not size * 0.9 < sample.size < size * 1.1:  # few distinct rows
        sample = Block.joined(dataset.collect(evenly))
    return encoding.shuffled(sample)


@dataclass(frozen=True)
class Examples:
    """Rows to learn from: one block in memory, or a whole dataset."""

    encoding: Encoding
    rows: Block | Dataset

    @property
    def dataset(self) -> Dataset:
        return LocalDataset.of_block(self.rows) if isinstance(self.rows, Block) else self.rows

    def total(self, work: Callable[[Block], Any]) -> Any:
        return work(self.rows) if isinstance(self.rows, Block) else self.rows.reduce(work)

    def held(self) -> Examples:
        """As one block in memory, unless the rows lie on a cluster."""
        if isinstance(self.rows, Block) or self.rows.is_remote:
            return self
        return Examples(self.encoding, Block.joined(list(self.rows.blocks())))

    def shuffled(self) -> Examples:
        encoding = self.encoding
        if isinstance(self.rows, Block):
            return self
        # Equal rows have equal keys; their row numbers spread them out.
        mixed = self.rows.sorted_by(
            lambda block: (encoding.keys(block) / 2**44 + scatter(block.row_numbers())) % 1
        )
        return Examples(encoding, mixed)
