"""Aliased columns: from the fit that gives them 0 to the same fit with the least norm."""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from fitline.core.arrays import Array
from fitline.core.solvers.cholesky import DATA_ERROR
from fitline.core.solvers.minimum_norm import in_basis_of_fit, shortest_solution
from fitline.core.solvers.solution import Solution
from fitline.core.summary.summary import Summary

_MOST_INFLATION = 1e3  # bounds what dropping a term of a recipe can do to the fitted values


def least_norm(coef: Array, summary: Summary, solution: Solution) -> Array:
    """`coef` is for [1, x], with a column for each fit, and is 0 where `solution` is aliased.

    If the aliased columns are X[kept] R plus constants, every b with b[kept] + R b[aliased] =
    coef[kept] has the same fitted values. Each group of columns that R ties together is solved
    alone, so the coefficients outside it keep every digit, whatever their units.
    """
    kept = solution.columns
    aliased = np.setdiff1d(np.arange(summary.width), kept)
    if not (len(kept) and len(aliased)):
        return coef
    recipes = _recipes(summary, solution, aliased)
    ties = sparse.csr_array(recipes != 0)
    _, groups = connected_components(sparse.block_array([[None, ties], [ties.T, None]]))
    shortest = coef.copy()
    for group in np.intersect1d(groups[: len(kept)], groups[len(kept) :]):
        sources, copies = np.split(groups == group, [len(kept)])
        equations = np.hstack((np.eye(sources.sum()), recipes[np.ix_(sources, copies)]))
        places = 1 + np.concatenate((kept[sources], aliased[copies]))
        shortest[places] = shortest_solution(equations, coef[1 + kept[sources]])
    means, _ = summary.moments(centred=0 in solution.kept)
    shortest[0] += means[: summary.width] @ (coef - shortest)[1:]
    return shortest


def _recipes(summary: Summary, solution: Solution, aliased: Array) -> Array:
    """R, without the terms that the rounding of the data could account for.

    Such a term would tie in an unrelated column, and if that had a small unit, the least norm
    would trade its large coefficient away.
    """
    kept, root = solution.columns, solution.inverse_cholesky
    coordinates = in_basis_of_fit(summary, solution, aliased)
    recipes = (root @ coordinates).hi[1 + kept]
    sizes = summary.uncentred_norms()
    rounding = DATA_ERROR * (sizes[aliased] + sizes[kept] @ np.abs(recipes))
    lengths = np.sqrt(summary.moments(centred=0 in solution.kept)[1].diagonal()[kept])
    reach = np.minimum(np.linalg.norm(root.hi[1 + kept], axis=1), _MOST_INFLATION / lengths)
    return np.where(np.abs(recipes) > np.outer(reach, rounding), recipes, 0.0)


def singular_values(summary: Summary, solution: Solution) -> Array:
    """Of the weighted columns, centred if there is an intercept. Only `rank` are above 0."""
    coordinates = in_basis_of_fit(summary, solution, np.arange(summary.width)).hi
    values = np.zeros(min(summary.width, int(summary.count)))
    found = linalg.svdvals(coordinates[int(0 in solution.kept) :])[: len(values)]
    values[: len(found)] = found
    return values
