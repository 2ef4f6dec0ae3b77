"""Derived columns, such as scale(age) and I(age > 40), go where their sources go.

A lag does not: it is the value of another row.
"""

from collections.abc import Collection, Iterator

from fitline.formula.expressions import DATE_PARTS, Derived, names_in
from fitline.formula.specification import Specification


def sources_of(column: Derived) -> list[str]:
    if column.function in ("lag", ":"):
        return []
    nodes = (node for node in column.arguments if not isinstance(node, str))
    return [name for node in nodes for name in names_in(node)]


def behind(spec: Specification, name: str) -> Iterator[str]:
    """The name, and all that its column is made from."""
    yield name
    if isinstance(column := spec.node(name), Derived):
        for source in sources_of(column):
            yield from behind(spec, source)


def own_names(spec: Specification) -> set[str]:
    """The predictors that stand in the formula by themselves, or inside scale()."""
    names = {field.name for field in spec.predictor_fields if field not in spec.absorbed}
    names |= {field.name for field in spec.number_fields}
    names |= {category.column.name for category in spec.categories}
    for column in reversed(spec.parts.derived):
        if column.function == "scale" and column.name in names:
            names = names - {column.name} | set(sources_of(column))
    return names


def followers(
    spec: Specification, moved: Collection[str], held: Collection[str] = ()
) -> list[Derived]:
    """The derived predictors that move with some columns, each after its own sources."""
    if not spec.parts.derived:
        return []
    used = {field.name for field in (*spec.averaged_fields, *(c.column for c in spec.categories))}
    moving, found = set(moved), []
    for column in spec.parts.derived:
        is_free = column.name in used and column.name not in held
        if is_free and not moving.isdisjoint(sources_of(column)):
            moving.add(column.name)
            found.append(column)
    return found


def date_parts(spec: Specification) -> set[str]:
    return {column.name for column in spec.parts.derived if column.function in DATE_PARTS}


def steps(spec: Specification, name: str) -> list[str]:
    """The followers of a column that jump, and so have no part in a derivative."""
    return [own.name for own in followers(spec, [name]) if own.function != "scale"]
