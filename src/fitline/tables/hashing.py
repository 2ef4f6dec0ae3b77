"""Identify rows by their values, and not by where they stand."""

import zlib

import numpy as np

from fitline.core.arrays import Array
from fitline.tables.block import Labels


def row_hashes(columns: list[Array | Labels], size: int) -> Array:
    """64 well-mixed bits for each row, which depend on its values alone."""
    keys = np.zeros(size, np.uint64)
    for column in columns:
        if isinstance(column, Labels):
            texts = (level.encode(errors="replace") for level in column.levels)
            by_level = [*(zlib.crc32(text) << 32 | zlib.adler32(text) for text in texts), 0]
            keys ^= np.array(by_level, np.uint64)[column.codes]
        else:
            keys ^= (column + 0.0).view(np.uint64)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            keys ^= keys >> np.uint64(31)
            keys *= np.uint64(multiplier)
    return keys
