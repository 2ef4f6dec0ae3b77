"""Cross-validation from one summary for each fold."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from operator import add

from fitline.core.summary import Summary


def complements(folds: Sequence[Summary]) -> list[Summary]:
    """For each fold, the summary of all the others. They are added up, never subtracted."""
    before = [None, *accumulate(folds[:-1], add)]
    after = [*list(accumulate(folds[:0:-1], add))[::-1], None]
    return [reduce(add, filter(None, pair)) for pair in zip(before, after, strict=True)]
