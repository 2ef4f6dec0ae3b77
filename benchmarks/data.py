"""Simulated data with what real columns have: offsets, different units and correlations."""

import numpy as np
import pandas as pd

from fitline.core.arrays import Array


def columns(n: int, p: int, seed: int = 0) -> tuple[Array, Array]:
    """Half of the columns have no effect."""
    r = np.random.default_rng(seed)
    X = r.standard_normal((n, p))
    X += r.standard_normal((n, 1))
    y = X @ (r.normal(size=p) * (np.arange(p) % 2 == 0)) + r.standard_normal(n)
    X += r.uniform(-20, 20, p)
    X *= 10.0 ** r.uniform(-1, 1, p)
    return X, y


def standard_columns(n: int, p: int, seed: int = 0) -> tuple[Array, Array]:
    """For peers that need their columns scaled."""
    X, y = columns(n, p, seed)
    X -= X.mean(axis=0)
    X /= X.std(axis=0)
    return X, y


def table(n: int, numbers: int = 10, levels: int = 20, seed: int = 0) -> tuple[pd.DataFrame, str]:
    X, y = columns(n, numbers, seed)
    codes = np.random.default_rng(seed + 1).integers(levels, size=n)
    frame = pd.DataFrame(X, columns=[f"x{j}" for j in range(numbers)])
    frame["g"] = np.array([f"g{level:04}" for level in range(levels)])[codes]
    formula = "y ~ " + " + ".join(frame.columns)
    frame["y"] = y + np.sin(codes)
    return frame, formula
