"""What "similar" means. Each metric is a map of the rows and then a sum over their differences."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fitline.core.arrays import Array, Sparse, row_norms, slices
from fitline.core.runtime.threads import map_spans
from fitline.errors import DataError, OptionError, require_choice, require_number

SQUARES, ABSOLUTES, LARGEST, POWERS, MIXED = range(5)
_POWERS = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1, "chebyshev": np.inf}
METRICS = (*_POWERS, "minkowski", "cosine", "hamming", "mahalanobis", "gower")


@dataclass(frozen=True)
class Metric:
    """For MIXED, a column adds `factor * |difference|`; with factor -1, 1 for any difference."""

    kind: int
    power: float = 2.0
    factors: Array = field(default_factory=lambda: np.empty(0))
    unit_rows: bool = False
    whitening: tuple[Array, Array] | None = None
    centred_rows: bool = False  # with `unit_rows`, the correlation distance
    on_sphere: bool = False  # the angle between two pairs of latitude and longitude

    @staticmethod
    def named(
        name: str,
        x: Array | Sparse,
        power: float = 2,
        categorical: Sequence[int] = (),
        precision: Array | None = None,
    ) -> Metric:
        """`categorical` is for Gower; `precision` is Mahalanobis's inverse covariance."""
        require_choice("metric", name, METRICS)
        if name in ("hamming", "gower"):
            spans = np.ptp(x, axis=0)
            factors = np.divide(1.0, spans, out=np.zeros(len(spans)), where=spans > 0)
            factors[slice(None) if name == "hamming" else list(categorical)] = -1.0
            return Metric(MIXED, factors=factors)
        if name == "cosine":
            return Metric(SQUARES, unit_rows=True)
        if name == "mahalanobis":
            return Metric(SQUARES, whitening=(np.median(x, axis=0), _whitener(x, precision)))
        power = _POWERS.get(name, power)
        if power != np.inf:
            require_number("p", power, 0, strict=True)
        if 1 < power < np.inf and 0 < _spread(x[:1000]) < 10 ** (-200 / power):
            raise DataError(
                "The values are so small that their distances underflow. Change their unit."
            )
        return Metric({2: SQUARES, 1: ABSOLUTES, np.inf: LARGEST}.get(power, POWERS), float(power))

    @property
    def terms(self) -> tuple[int, float, Array]:
        """What the kernels need to know of the sum."""
        return self.kind, self.power, self.factors

    def mapped(self, x: Array | Sparse) -> Array | Sparse:
        if self.centred_rows:  # taking off the first value makes a constant row exactly zero
            x = x - x[:, :1]
            x -= x.mean(axis=1, keepdims=True)
        if self.unit_rows:
            x = _directions(x)
        elif self.on_sphere:  # chords rank the rows as arcs do, and a tree can search them
            cosines, sines = np.cos(x.T), np.sin(x.T)
            x = np.column_stack((cosines[0] * cosines[1], cosines[0] * sines[1], sines[0]))
        elif self.whitening is not None:  # unlike BLAS, einsum rounds equal rows equally
            x = np.einsum("ij,jk->ik", x - self.whitening[0], self.whitening[1])
        limit = 10 ** (290 / max(self.power, 1))
        if self.kind in (SQUARES, POWERS) and _exceeds(x, limit):
            raise DataError(
                "Some values are so large that their distances overflow. Change their unit."
            )
        return np.ascontiguousarray(x) if isinstance(x, np.ndarray) else x

    def distances(self, sums: Array) -> Array:
        if self.unit_rows:
            return sums / 2
        if self.on_sphere:
            return 2 * np.arcsin(np.minimum(np.sqrt(sums) / 2, 1.0))
        if self.kind == MIXED:
            return sums / len(self.factors)
        if self.kind == SQUARES:
            return np.sqrt(sums)
        return sums ** (1 / self.power) if self.kind == POWERS else sums


def _spread(x: Array | Sparse) -> float:
    return float(np.ptp(x, axis=0).max() if isinstance(x, np.ndarray) else abs(x).max())


def _directions(x: Array | Sparse) -> Array | Sparse:
    """Rows of length 1. A row of zeros gets a direction of its own, 1 away from all others."""
    if isinstance(x, np.ndarray):
        lengths = row_norms(x)[:, None]
        return np.hstack((x / np.where(lengths > 0, lengths, 1.0), lengths == 0))
    from scipy import sparse

    rows, lengths = np.repeat(np.arange(x.shape[0]), np.diff(x.indptr)), np.zeros(x.shape[0])
    np.hypot.at(lengths, rows, x.data)
    values = x.data / np.where(lengths > 0, lengths, 1.0)[rows]
    units = sparse.csr_array((values, x.indices, x.indptr), x.shape)
    return sparse.hstack((units, sparse.csr_array((lengths == 0)[:, None] * 1.0)), format="csr")


def _exceeds(x: Array | Sparse, limit: float) -> bool:
    if not isinstance(x, np.ndarray):
        return bool(np.abs(x.data).max(initial=0.0) > limit)

    def largest(span: slice) -> float:
        pieces = (x[span][piece] for piece in slices(span.stop - span.start, 50_000 // x.shape[1]))
        return max(max(piece.max(), -piece.min()) for piece in pieces)

    return max(map_spans(largest, len(x), 500_000 // x.shape[1])) > limit


def _whitener(x: Array, precision: Array | None) -> Array:
    p = x.shape[1]
    if precision is not None and np.shape(precision) != (p, p):
        raise OptionError(f"The matrix of metric_params must be {p} x {p}.")
    if precision is None:
        matrix = np.atleast_2d(np.cov(x.T)) if len(x) > 1 else np.zeros((p, p))
    else:
        matrix = np.asarray(precision, float)
    scale = np.sqrt(np.abs(matrix.diagonal()))
    scale[scale == 0] = 1.0
    values, vectors = np.linalg.eigh(matrix / np.outer(scale, scale))
    if precision is None:  # directions in which the rows do not vary are left out
        variances = np.where(values > 1e-12 * values.max(), values, np.inf)
        return vectors / scale[:, None] / np.sqrt(variances)
    if values.min() < -1e-10 * values.max():
        raise OptionError("The matrix of metric_params must be positive semi-definite.")
    return vectors * scale[:, None] * np.sqrt(np.maximum(values, 0.0))
