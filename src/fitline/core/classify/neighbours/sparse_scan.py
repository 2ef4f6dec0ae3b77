"""The nearest rows of a sparse matrix, by the same direct differences as for dense rows."""

import numpy as np

from fitline.core.arrays import EPSILON, Array, Sparse
from fitline.core.classify.neighbours.metrics import LARGEST, SQUARES, Metric
from fitline.core.classify.neighbours.pairwise import blocks_of, least_in_each, starts_of
from fitline.core.runtime.jit import kernel


class SparseScan:
    """A `Searcher` for the Minkowski distances. For the Euclidean, a product screens the rows."""

    def __init__(self, x: Sparse, metric: Metric) -> None:
        self.x, self.metric = x, metric
        if metric.kind == SQUARES:
            self.transposed, self.squares = x.T.tocsr(), x.multiply(x).sum(axis=1)
            self.longest = np.diff(x.indptr).max()

    def order(self, queries: Sparse) -> Array:
        return np.arange(queries.shape[0])

    def nearest(self, queries: Sparse, k: int) -> tuple[Array, Array]:
        sums, rows = zip(
            *(self._of_block(queries[span], k) for span in blocks_of(queries, self.x)), strict=True
        )
        return np.vstack(sums), np.vstack(rows)

    def _of_block(self, queries: Sparse, k: int) -> tuple[Array, Array]:
        if self.metric.kind == SQUARES:
            near = self._screened(queries, k)
        else:
            near = np.ones((queries.shape[0], self.x.shape[0]), bool)
        own, rows = near.nonzero()
        largest = self.metric.kind == LARGEST
        sums = _sums(*_parts(queries), *_parts(self.x), own, rows, self.metric.power, largest)
        if self.metric.kind != SQUARES:  # sorting every pair would cost more than measuring it
            table = sums.reshape(near.shape)
            near = table <= np.partition(table, k - 1, axis=1)[:, k - 1 : k]
            rows, sums = near.nonzero()[1], table[near]
        return least_in_each(starts_of(near), rows, sums, k)

    def _screened(self, queries: Sparse, k: int) -> Array:
        """The pairs that |q|^2 + |x|^2 - 2 q'x, with a bound on its rounding, cannot rule out."""
        sizes = queries.multiply(queries).sum(axis=1)[:, None] + self.squares
        rough = sizes - 2 * (queries @ self.transposed).toarray()
        sizes *= 4 * EPSILON * (self.longest + np.diff(queries.indptr).max() + 2)
        return rough - sizes <= np.partition(rough + sizes, k - 1, axis=1)[:, k - 1 : k]


def _parts(x: Sparse) -> tuple[Array, Array, Array]:
    return x.indptr, x.indices, x.data


@kernel()
def _sums(
    query_starts: Array,
    query_columns: Array,
    query_values: Array,
    starts: Array,
    columns: Array,
    values: Array,
    queries: Array,
    rows: Array,
    power: float,
    largest: bool,
) -> Array:
    """For each pair of a query and a row, merge their sorted columns."""
    sums = np.empty(len(rows))
    for pair in range(len(rows)):
        i, i_end = query_starts[queries[pair]], query_starts[queries[pair] + 1]
        j, j_end = starts[rows[pair]], starts[rows[pair] + 1]
        total = 0.0
        while i < i_end or j < j_end:
            in_query = j == j_end or (i < i_end and query_columns[i] <= columns[j])
            in_row = i == i_end or (j < j_end and columns[j] <= query_columns[i])
            gap = abs((query_values[i] if in_query else 0.0) - (values[j] if in_row else 0.0))
            i, j = i + in_query, j + in_row
            if largest:
                total = max(total, gap)
            else:
                total += gap if power == 1 else gap * gap if power == 2 else gap**power
        sums[pair] = total
    return sums
