"""Natural cubic splines, each given by its values at the knots.

The notation is that of Green and Silverman, Nonparametric Regression and Generalized Linear Models
(1994), section 2.1: values g and second derivatives gamma satisfy Q'g = R gamma, and the roughness,
the integral of the squared second derivative, is gamma' R gamma.
"""

import numpy as np

from fitline.core.arrays import Array, slices, triangle_of

_CACHED_ROWS = 4096


def _bands(knots: Array) -> tuple[Array, Array]:
    """Q' and R, for knots scaled to a range of 1."""
    h = np.diff(knots) / np.ptp(knots)
    slopes = np.diff(np.eye(len(knots)), axis=0) / h[:, None]
    beside = np.diag(h[1:-1] / 6, 1)[: len(h) - 1, : len(h) - 1]
    return np.diff(slopes, axis=0), np.diag((h[:-1] + h[1:]) / 3) + beside + beside.T


def evaluate(knots: Array, values: Array, x: Array) -> Array:
    """Splines x points, from `values`, knots x splines. Beyond the knots each is straight."""
    (q, r), count, widths = _bands(knots), len(knots), np.diff(knots)
    gamma = np.pad(np.linalg.solve(r, q @ values), ((1, 1), (0, 0)))
    table, bends = np.vstack((values, gamma)).T.copy(), (widths / np.ptp(knots)) ** 2 / 6
    result = np.empty((values.shape[1], len(x)))
    for span in slices(len(x), _CACHED_ROWS):
        own = x[span]
        # Counting is several times as quick as a binary search among so few.
        interval = (own >= knots[1:-1, None]).sum(axis=0, dtype=np.uint8).astype(np.intp)
        ahead, bend = (own - knots[interval]) / widths[interval], bends[interval]
        weights, left = np.zeros(2 * count * len(own)), interval * len(own) + np.arange(len(own))
        for place, share in ((left, 1 - ahead), (left + len(own), ahead)):
            inside = np.maximum(share, 0.0)  # beyond the last knot this leaves the tangent
            weights[place] = share
            weights[place + count * len(own)] = (inside * inside * inside - share) * bend
        np.matmul(table, weights.reshape(2 * count, -1), out=result[:, span])
    return result


def _b_splines(padded: Array, x: Array, derivatives: int = 0) -> Array:
    """Points x cubic B-splines, or a derivative of them, by de Boor's recursion."""
    interval = np.minimum(np.searchsorted(padded, x, side="right"), len(padded) - 4) - 1
    basis = np.eye(len(padded) - 1)[interval]
    for degree in (1, 2, 3):
        spans = padded[degree:] - padded[:-degree]
        scaled = basis / np.where(spans > 0, spans, np.inf)
        if degree > 3 - derivatives:
            basis = degree * (scaled[:, :-1] - scaled[:, 1:])
        else:
            rising, falling = x[:, None] - padded[: -degree - 1], padded[degree + 1 :] - x[:, None]
            basis = rising * scaled[:, :-1] + falling * scaled[:, 1:]
    return basis


def basis_of_r(knots: Array) -> Array:
    """The values of R's ns(): the B-splines but the first, turned to have no bend at the ends."""
    unit = (knots - knots[0]) / np.ptp(knots)
    padded = np.pad(unit, 3, mode="edge")
    bends = _b_splines(padded, unit[[0, -1]], derivatives=2)[:, 1:]
    return _b_splines(padded, unit)[:, 1:] @ np.linalg.qr(bends.T, mode="complete")[0][:, 2:]


def basis_by_roughness(knots: Array, sample: Array) -> tuple[Array, Array]:
    """The values of splines that are orthonormal and centred on the sample, and their roughness.

    The first is a line, and that of a sum is the sum of theirs (Demmler and Reinsch, 1975).
    """
    (q, r), unit = _bands(knots), (knots - knots[0]) / np.ptp(knots)
    of_unit_roughness = np.linalg.solve(q[:, 2:], np.linalg.cholesky(r))
    values = np.column_stack(
        (np.ones(len(knots)), unit, np.pad(of_unit_roughness, ((2, 0), (0, 0))))
    )
    triangle = triangle_of(evaluate(knots, values, sample).T / len(sample) ** 0.5)
    orthonormal = values @ np.linalg.inv(triangle)
    turn, sizes, _ = np.linalg.svd(triangle[2:, 2:])
    roughness = np.append(0, sizes**-2.0)
    return np.column_stack((orthonormal[:, 1], orthonormal[:, 2:] @ turn)), roughness
