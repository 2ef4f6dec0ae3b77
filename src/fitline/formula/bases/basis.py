"""A basis turns columns of a table into columns of a model. A term is a product of bases."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from fitline.core.arrays import Array
from fitline.core.polynomial import Exponents
from fitline.formula.expressions import Expression, names_in, text_of
from fitline.tables.block import Block

if TYPE_CHECKING:
    from fitline.formula.specification import Specification
    from fitline.formula.survey import Survey

Label = str | Exponents  # of one column of a basis: a level, or the powers of a monomial


class Sample(NamedTuple):
    """The rows that a basis learns from. `total` makes a pass over them and adds up its results.

    `quantiles` takes a function that gives some values of each block, and the shares.
    """

    spec: Specification
    survey: Survey
    declared_orders: Mapping[str, Sequence[str] | None]
    total: Callable[[Callable[[Block], Any]], Any]
    max_degree: int
    penalised: bool
    quantiles: Callable[[Callable[[Block], Array], Array], Array] | None = None


@dataclass(frozen=True, eq=False)
class Basis:
    """As a formula has it, or with what it has `learned`. The two are equal, having one text."""

    text: str
    arguments: tuple[Expression, ...]  # the numbers that it is built on

    SETTINGS: ClassVar[Mapping[str, type]] = {}  # of its call; the first may go without its name

    IS_MULTIVARIATE: ClassVar[bool] = False  # whether its call may name several columns
    needs_all_rows: ClassVar[bool] = False  # so that a fit cannot be updated

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Basis) and other.text == self.text

    def __hash__(self) -> int:
        return hash(self.text)

    @classmethod
    def of_call(cls, arguments: tuple[Expression, ...], settings: Mapping[str, Any]) -> Self:
        raise NotImplementedError

    @cached_property
    def argument_texts(self) -> tuple[str, ...]:
        return tuple(map(text_of, self.arguments))

    @property
    def column_names(self) -> list[str]:
        return [name for argument in self.arguments for name in names_in(argument)]

    @property
    def is_straight(self) -> bool:
        """Whether it is its one argument as it stands. Otherwise the survey outlines that."""
        return False

    def learned(self, sample: Sample) -> Self:
        return self

    def extended(self, sample: Sample, centred: bool) -> Self:
        """With what more rows add. The columns that were summed before must stay as they are."""
        return self

    @property
    def labels(self) -> Sequence[Label]:
        """One for each working column."""
        raise NotImplementedError

    @property
    def width(self) -> int:
        return len(self.labels)

    def in_model(self, label: Label) -> bool:
        return True

    def columns(self, arguments: Sequence[Any], centred: bool, exact: bool) -> list[Any]:
        """The working columns, from the values of the arguments; double-double if `exact`."""
        raise NotImplementedError

    def name(self, label: Label, as_powers: bool) -> str:
        """R's name for a column. `as_powers` is for writing an equation."""
        return f"{self.text}{label}"

    def save(self, record: dict[str, Any]) -> None:
        """Add what it has learned to the record of the design."""

    def restored(self, record: Mapping[str, Any]) -> Self:
        return self


Term = tuple[Basis, ...]


def term_text(term: Term) -> str:
    return ":".join(factor.text for factor in term)
