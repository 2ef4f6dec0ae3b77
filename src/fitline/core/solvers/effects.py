"""The normal equations of absorbed effects, which need the levels and their links but no rows.

The effect with the most levels has a diagonal block, and is eliminated exactly. That leaves the
Schur complement S of the others. A small S is solved directly, and a large one by conjugate
gradients. Those crawl where levels are linked only to their neighbours; but then S has a narrow
band, and its factors are cheap.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from fitline.core.arrays import Array, Sparse, scatter

_DIRECT_LEVELS = 500
_TOLERANCE = 1e-10  # of the residual; the slopes are off by its square
_TRIAL_STEPS, _MOST_STEPS = 25, 20_000
_AFFORDABLE = 3e10  # multiplications of a factorisation


class EffectEquations:
    """`totals[k]` is the weight of each level of effect k, and `links[k, l]`, for k < l, that of
    each pair of levels. Effect 0 has the most levels.
    """

    def __init__(
        self, totals: Sequence[Array], links: Mapping[tuple[int, int], Array | Sparse]
    ) -> None:
        self.totals, self.links, self.converged = totals, links, True
        self.others = range(1, len(totals))
        self.edges = np.cumsum([0, *(len(totals[k]) for k in self.others)])
        self.shares = {k: self._over_totals(links[0, k]) for k in self.others}
        self.is_direct = self.edges[-1] <= _DIRECT_LEVELS

    def _over_totals(self, link: Array | Sparse) -> Array | Sparse:
        if isinstance(link, np.ndarray):
            return link / self.totals[0][:, None]
        data = link.data / self.totals[0].repeat(np.diff(link.indptr))
        return sparse.csr_array((data, link.indices, link.indptr), link.shape)

    def _span(self, k: int) -> slice:
        return slice(self.edges[k - 1], self.edges[k])

    def _block(self, k: int, j: int) -> Array | Sparse:
        """Of the complement, for k <= j."""
        through_first = self.links[0, k].T @ self.shares[j]
        return (sparse.diags_array(self.totals[k]) if k == j else self.links[k, j]) - through_first

    def _is_costly(self, k: int, j: int) -> bool:
        """Whether forming the block takes longer than some steps that apply it from its factors."""
        a, b = self.links[0, k], self.links[0, j]
        if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
            return False
        return bool(np.diff(a.indptr).astype(float) @ np.diff(b.indptr) > 3 * (a.nnz + b.nnz))

    @cached_property
    def _pairs(self) -> list[tuple[int, int]]:
        return [(k, j) for k in self.others for j in self.others if k <= j]

    @cached_property
    def _cheap_blocks(self) -> dict[tuple[int, int], Array | Sparse]:
        return {pair: self._block(*pair) for pair in self._pairs if not self._is_costly(*pair)}

    @cached_property
    def _complement(self) -> Sparse:
        blocks = self._cheap_blocks | {
            pair: self._block(*pair) for pair in self._pairs if pair not in self._cheap_blocks
        }
        rows = [
            [sparse.coo_array(blocks[k, j] if k <= j else blocks[j, k].T) for j in self.others]
            for k in self.others
        ]
        return sparse.block_array(rows, format="csc")

    def _times(self, x: Array) -> Array:
        result = np.zeros_like(x)
        for k, j in self._pairs:
            own, other = self._span(k), self._span(j)
            if (block := self._cheap_blocks.get((k, j))) is not None:
                result[own] += block @ x[other]
                if k != j:
                    result[other] += block.T @ x[own]
                continue
            result[own] -= self.links[0, k].T @ (self.shares[j] @ x[other])
            if k == j:
                result[own] += self.totals[k][:, None] * x[own]
            else:
                result[own] += self.links[k, j] @ x[other]
                result[other] += self.links[k, j].T @ x[own]
                result[other] -= self.links[0, j].T @ (self.shares[k] @ x[own])
        return result

    @cached_property
    def _other_totals(self) -> Array:
        return np.concatenate([np.empty(0), *self.totals[1:]])

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        """For a small complement: R, with R R' a generalised inverse, and the null space."""
        if not self.others:
            return np.empty((0, 0)), np.empty((0, 0))
        scale = self._other_totals[:, None] ** -0.5
        values, vectors = np.linalg.eigh(self._complement.toarray() * scale * scale.T)
        seen = values > 1e-12
        return scale * vectors[:, seen] / np.sqrt(values[seen]), scale * vectors[:, ~seen]

    def _jacobi(self) -> Callable[[Array], Array]:
        def diagonal(k: int) -> Array:
            link, share = self.links[0, k], self.shares[k]
            if isinstance(link, np.ndarray):
                return self.totals[k] - np.einsum("ij,ij->j", link, share)
            return self.totals[k] - np.bincount(link.indices, link.data * share.data, link.shape[1])

        own = np.concatenate([diagonal(k) for k in self.others])
        inverse = 1 / np.where(own > 1e-12 * self._other_totals, own, np.inf)[:, None]
        return lambda residual: inverse * residual

    @cached_property
    def _factors(self) -> Any:
        """Of the complement with a slight ridge; None if they would fill in too much."""
        from scipy.sparse.linalg import splu

        whole = self._complement + sparse.diags_array(1e-10 * self._other_totals)
        degrees = np.diff(whole.indptr)
        thin = np.flatnonzero(degrees <= 10 * np.median(degrees) + 100)  # the others come last
        band = whole[np.ix_(thin, thin)].tocsr()
        places = np.argsort(csgraph.reverse_cuthill_mckee(band, symmetric_mode=True))
        widths = places - np.minimum.reduceat(places[band.indices], band.indptr[:-1])
        if np.square(widths + float(len(degrees) - len(thin))).sum() > _AFFORDABLE:
            return None
        options = {"SymmetricMode": True}
        return splu(whole.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options=options)

    def _conjugate_gradients(self, right: Array, sizes: Array) -> Array:
        """For all the columns at once. `sizes` are the squares that the tolerance is a share of."""
        precondition = jacobi = self._jacobi()
        x, residual = np.zeros_like(right), right.copy()
        direction, last, first = np.zeros_like(right), np.full(len(sizes), np.inf), None
        for step in range(_MOST_STEPS):
            left = np.einsum("ij,ij->j", residual, scaled := jacobi(residual))
            active, first = left > _TOLERANCE**2 * sizes, left if first is None else first
            if not active.any():
                return x
            is_slow = step and step % _TRIAL_STEPS == 0 and (left > 1e-6 * first)[active].any()
            if is_slow and precondition is jacobi and self._factors is not None:
                precondition, last = self._factors.solve, np.full(len(sizes), np.inf)
            if precondition is not jacobi:
                left = np.einsum("ij,ij->j", residual, scaled := precondition(residual))
            direction = scaled + direction * (left / last)
            image = self._times(direction)
            bend = np.einsum("ij,ij->j", direction, image)
            length = np.divide(left, bend, out=np.zeros(len(left)), where=active & (bend > 0))
            x += direction * length
            residual -= image * length
            last = np.where(active, left, np.inf)
        self.converged = False
        return x

    def solve(self, sums: Sequence[Array]) -> list[Array]:
        """From weighted sums to effects. Each is columns x levels."""
        if not self.others:
            return [sums[0] / self.totals[0]]
        right = np.vstack([sums[k].T - self.shares[k].T @ sums[0].T for k in self.others])
        if self.is_direct:
            root = self._spectrum[0]
            rest = root @ (root.T @ right)
        else:
            sizes = sum(own**2 @ (1 / total) for own, total in zip(sums, self.totals, strict=True))
            rest = self._conjugate_gradients(right, np.asarray(sizes))
        effects = self._completed(rest)
        effects[0] += sums[0] / self.totals[0]
        return effects

    def _completed(self, rest: Array) -> list[Array]:
        """Effects of the others, and those of the first that offset them."""
        first: Any = -sum(self.shares[k] @ rest[self._span(k)] for k in self.others)
        return [np.ascontiguousarray(own.T) for own in (first, *np.split(rest, self.edges[1:-1]))]

    def redundancy(self) -> tuple[int, list[Array]]:
        """How many levels the others make needless, and some effects that add up to 0 in each row.

        For many levels of three effects or more, only the groups that a pair of effects leaves
        unconnected are found. The count may then be too low, and so errs towards larger errors.
        """
        if not self.others:
            return 0, [np.zeros(len(self.totals[0]))]
        if self.is_direct:
            null = self._spectrum[1]
            mixture = null @ np.random.default_rng(0).normal(size=(null.shape[1], 1))
            mixture /= np.abs(mixture).max()
            return null.shape[1], [own[0] for own in self._completed(mixture)]
        counts = np.ones(len(self.totals), int)
        effects = [np.zeros(len(own)) for own in self.totals]
        for k, j in combinations(range(len(self.totals)), 2):
            link, size = self.links[k, j], len(self.totals[k])
            if isinstance(link, np.ndarray) and link[link.sum(axis=1).argmax()].all():
                continue
            link = sparse.csr_array(link)
            starts = np.pad(link.indptr, (0, link.shape[1]), mode="edge")
            graph = sparse.csr_array(
                (link.data, link.indices + size, starts), (sum(link.shape),) * 2
            )
            count, groups = csgraph.connected_components(graph, connection="weak")
            counts[j], marks = max(counts[j], count), scatter((groups + 1.0) * (1 + k + 7 * j))
            effects[k] += marks[:size]
            effects[j] -= marks[size:]
        return int(counts[1:].sum()), effects

    @cached_property
    def has_leverages(self) -> bool:
        return bool(self.is_direct and len(self.totals[0]) * self.edges[-1] <= 30_000_000)

    @cached_property
    def _roots(self) -> list[Array]:
        root = self._spectrum[0]
        return [np.ascontiguousarray(own.T) for own in self._completed(root)]

    def variances(self, codes: Sequence[Array]) -> Array:
        """Of each row's sum of effects, beyond that of the mean. A weight makes it a leverage.

        Unless it `has_leverages`, each is the largest that one effect alone would give.
        """
        of_mean = 1 / self.totals[0].sum()
        alone = [1 / total[own] - of_mean for total, own in zip(self.totals, codes, strict=True)]
        if not self.others or not self.has_leverages:
            return np.max(alone, axis=0)
        rest = sum(root[own] for root, own in zip(self._roots, codes, strict=True))
        return alone[0] + np.einsum("ij,ij->i", rest, rest)
