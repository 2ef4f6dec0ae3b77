"""Made-up rows along which a polynomial's curve can be traced, between the rows of the data."""

from collections.abc import Mapping
from itertools import product
from math import prod

import numpy as np

from fitline.core.arrays import Array, spread_sample
from fitline.core.summary import double_double
from fitline.core.summary.double_double import DoubleDouble
from fitline.core.summary.rows import Rows
from fitline.core.summary.summary import Summary
from fitline.formula.bases.basis import Basis
from fitline.formula.bases.levels import Category
from fitline.formula.bases.polynomial import Polynomial
from fitline.formula.design import Design

# Chebyshev's points crowd towards the ends, as the swings of a polynomial do.
_GRID = (1 - np.cos(np.linspace(0, np.pi, 65))) / 2
_MOST_CELLS = 2_000_000


def curve_rows(design: Design, summary: Summary, factor: Polynomial) -> Rows:
    """Working columns with each argument of the factor running across its range in turn.

    The other numbers follow their regression on it, so that the rows stay among the data. There
    is one curve for each level of the categories that the factor is crossed with.
    """
    values = _paths(design, summary, factor)
    size = len(values[factor.argument_texts[0]])
    cells = _cells(design, factor, _MOST_CELLS // (size * len(design.columns)) + 1)
    count = len(next(iter(cells.values()), [0]))
    values = {text: np.tile(path, count) for text, path in values.items()}
    cells = {category: codes.repeat(size) for category, codes in cells.items()}

    # Only plain powers cancel so much that they need double-double precision.
    exact = not all(design.is_centred(term) for term in design.terms if factor in term)
    pieces = []
    with np.errstate(all="ignore"):
        for term in (design.terms[place] for place in design.working_order):
            first, *others = (
                _shares(own, cells, count * size)
                if isinstance(own, Category)
                else _columns(own, values, design.is_centred(term), exact)
                for own in term
            )
            for other in others:  # the first factor varies fastest
                crossed = other[:, None] * first[None]
                shape = -1, count * size
                first = DoubleDouble(crossed.hi.reshape(shape), crossed.lo.reshape(shape))
            pieces.append(first.T)
    return Rows(pieces, np.empty((count * size, 0)))


def _columns(
    factor: Basis, values: Mapping[str, Array], centred: bool, exact: bool
) -> DoubleDouble:
    columns = factor.columns([values[text] for text in factor.argument_texts], centred, exact)
    if exact:
        return double_double.stacked([DoubleDouble.of(column) for column in columns])
    return DoubleDouble.of(np.array(columns))


def _shares(category: Category, cells: Mapping[Category, Array], size: int) -> DoubleDouble:
    """Levels x rows. A category that has no curves of its own is an even mixture of its levels."""
    levels = category.width
    if category in cells:
        return DoubleDouble.of(np.arange(levels)[:, None] == cells[category])
    return DoubleDouble.of(np.full((levels, size), 1 / levels))


def _cells(design: Design, factor: Polynomial, most: int) -> dict[Category, Array]:
    """The level of each crossed category in each curve."""
    partners = {other for term in design.terms if factor in term for other in term}
    crossed = [category for category in design.categories if category in partners]
    if not crossed:
        return {}
    shape = [category.width for category in crossed]
    codes = np.unravel_index(spread_sample(prod(shape), most), shape)
    return dict(zip(crossed, codes, strict=True))


def _paths(design: Design, summary: Summary, factor: Polynomial) -> dict[str, Array]:
    """The values of every numeric argument of the design along the curves."""
    texts, means, sums = _moments(design, summary)
    paths: dict[str, list[Array]] = {text: [] for text in design.spec.arguments}
    for moving, text in product(factor.argument_texts, paths):
        (start, stop), (low, high) = design.ranges[moving], design.ranges[text]
        grid = start + (stop - start) * _GRID
        if text == moving:
            path = grid
        elif text not in texts:
            path = np.full(len(grid), max(low, high, key=abs))
        else:
            own = texts.index(text)
            path = np.full(len(grid), means[own])
            if moving in texts and stop > start and sums[(texts.index(moving),) * 2] > 0:
                other = texts.index(moving)
                path += sums[own, other] / sums[other, other] * (grid - means[other])
        paths[text].append(np.clip(path, low, high))
    return {text: np.concatenate(pieces) for text, pieces in paths.items()}


def _moments(design: Design, summary: Summary) -> tuple[list[str], Array, Array]:
    """The arguments that have a column to themselves, their means and their sums of products."""
    found: dict[str, tuple[int, float, float]] = {}  # a column, which is (x - origin) / scale
    for place, column in enumerate(design.columns):
        term = design.terms[column.term]
        factor, part = term[0], column.labels[0]
        if len(term) > 1 or not isinstance(factor, Polynomial) or sum(map(int, part)) != 1:
            continue
        which = list(part).index(1)
        text = factor.argument_texts[which]
        if design.is_centred(term):
            found[text] = place, factor.newton[which].nodes[0], factor.newton[which].scales[0]
        elif not factor.orthonormal:
            found[text] = place, 0.0, 1.0
    places, origins, scales = np.array(list(found.values())).reshape(-1, 3).T
    index = np.append(0, 1 + places.astype(int))
    gram = summary.gram[index[:, None], index]
    offsets = gram[0, 1:] / gram[0, 0]
    sums = (gram[1:, 1:] - offsets[:, None] * gram[None, 0, 1:]).hi
    means = origins + scales * (offsets.hi + summary.centring.shift[index[1:] - 1])
    return list(found), means, sums * np.outer(scales, scales)
