"""Random-looking keys for dealing rows into folds."""

from collections.abc import Iterable

import numpy as np

from fitline.core.arrays import Array
from fitline.formula.design import Design
from fitline.tables.block import Block, Field, row_hashes


def fold_keys(design: Design, block: Block, fields: Iterable[Field]) -> Array:
    """Keys from a row's values, which no order of rows, unit or offset changes."""
    columns = []
    for field in fields:
        if field.kind == "category":
            columns.append(block[field])
        else:
            low, high = design.range_of(field)
            columns.append(
                np.floor((block[field] - low) / (high - low or 1.0) * 1_000_003 + 0.3183)
            )
    return row_hashes(columns, block.size) >> np.uint64(20)
