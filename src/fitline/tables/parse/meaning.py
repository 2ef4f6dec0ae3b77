"""What a column means. One rule holds for every table.

A meaning is settled once, from all the evidence, and every later cell is held to it: in other
files and partitions, in `update` and in `predict`. Where two readings remain, the cell is refused.

Reading everything twice would be slow, so the head of a column stands in for the whole. A cell that
the head does not account for raises `Unsettled`; the whole column is then weighed, and the work
starts again. The outcome is that of weighing it first.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import reduce

from fitline.errors import DataError, OptionError, quoted
from fitline.tables.block import Kind
from fitline.tables.names import loosely
from fitline.tables.parse.evidence import Evidence
from fitline.tables.reading import Reading


@dataclass(frozen=True)
class Meaning:
    """None stands where nothing has shown it. See `Evidence` for the values.

    `largest` is the size of the largest percentage, by which fractions can be told from them.
    `zone_name` is that of a typed column; for text, it is the offset nearest to UTC, as in +01:00.
    """

    kind: Kind
    unit: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    zone: str | None = None
    clock: str | None = None
    codes: str | None = None
    largest: float | None = None
    zone_name: str | None = None

    def completed_by(self, other: Meaning | None) -> Meaning:
        if other is None:
            return self
        return replace(other, **{name: v for name, v in asdict(self).items() if v is not None})

    def overturns(self, earlier: Meaning) -> bool:
        """Whether knowing this could have changed how the earlier cells were read."""
        pairs = (self.kind, earlier.kind), (self.clock, earlier.clock), (self.codes, earlier.codes)
        differs = any(own and other and own != other for own, other in pairs)
        return differs or (self.decimal == "," and earlier.decimal != ",")

    def require_alike(self, earlier: Meaning, column: str, largest: float) -> None:
        """Refuse values that cannot stand beside earlier ones. `largest` is the size of these."""
        if self.unit is not None and earlier.unit is not None and self.unit != earlier.unit:
            self._require_same_unit(earlier, column, largest)
        if zones_clash(self.zone, earlier.zone, earlier.kind):
            own, other = ("no", "one") if self.zone == "none" else ("a", "none")
            raise DataError(
                f"{column} has times with {own} time zone, and the earlier data had {other}, so "
                "they could be hours apart. Write them all with their zone, or all without."
            )

    def _require_same_unit(self, earlier: Meaning, column: str, largest: float) -> None:
        if self.unit == "%":
            raise DataError(
                f"{column} has percent signs, and the earlier data had other unit signs or none, "
                "so 20% could be 20 or 0.2. Write it as they were written."
            )
        if earlier.unit == "%" and not self.unit and earlier.largest is not None:
            if 0 < largest <= max(min(1, earlier.largest / 4), earlier.largest / 50):
                raise DataError(
                    f"{column} was in percent, and now has plain numbers up to {largest:g}, which "
                    f"could be {largest:g}% or {100 * largest:g}%. Write them with a percent sign."
                )
        elif units_clash(self.unit or "", earlier.unit or ""):
            own = quoted(self.unit) if self.unit else "none"
            raise DataError(
                f"{column} has other unit signs ({own}) than the earlier data "
                f"({quoted(earlier.unit)}). Use one unit."
            )


def joint_meaning(files: Sequence[tuple[Meaning, Evidence]], plan: Reading) -> Meaning | None:
    """Of a column in several files. Where their notations differ, none is a precedent."""
    if not files:
        return None
    meanings = [meaning for meaning, _ in files]
    joint = reduce(Meaning.completed_by, meanings)
    whole = Evidence.of_all((evidence.cells for _, evidence in files), plan)
    if all(evidence.present for _, evidence in files):  # all are text, and can be weighed as one
        joint = replace(joint, kind=whole.kind, clock=plan.clock or whole.clock)
    elif joint.kind == "days" and any(meaning.kind == "seconds" for meaning in meanings):
        joint = replace(joint, kind="seconds")
    joint = replace(joint, codes=_joint_codes(files, whole) or joint.codes)
    for notation in ("decimal", "date_order"):
        if len({getattr(meaning, notation) for meaning in meanings} - {None}) > 1:
            joint = replace(joint, **{notation: None})  # type: ignore[arg-type]
    shown = {evidence.decimal for _, evidence in files} - {None}  # and not only borrowed
    return replace(joint, decimal=shown.pop()) if len(shown) == 1 and not plan.decimal else joint


def _joint_codes(files: Sequence[tuple[Meaning, Evidence]], whole: Evidence) -> str | None:
    """1.1 in one file and 1.10 in another may be one code or two. They are twins, to be asked."""
    if any(meaning.codes == "exact" for meaning, _ in files):
        return "exact"
    if whole.codes == "exact":
        return "as written"
    return whole.codes if all(evidence.present for _, evidence in files) else "by value"


def units_clash(one: str, other: str) -> bool:
    """A bare 12 among dollars is 12 dollars, but among percentages it could be 12% or 1200%."""
    return one != other and ("%" in (one, other) or "" not in (one, other))


def zones_clash(one: str | None, other: str | None, kind: Kind) -> bool:
    """Midnight UTC is how some programs write a plain date."""
    zones = {one, other}
    return zones == {"none", "offset"} or (zones == {"none", "utc"} and kind != "days")


class Unsettled(DataError):
    """The head of a column was not enough to go by. The message is for when nothing else is."""

    def __init__(self, column: str, message: str) -> None:
        super().__init__(column, message)
        self.column = column

    def __str__(self) -> str:
        return str(self.args[1])


@dataclass(frozen=True)
class ReadPlan(Reading):
    """The user's options, with all that has been settled. It goes wherever rows are read.

    `precedents` are the meanings that a model or the other files have, by loose name. `evidence`
    takes the place of a column's head, by source and name. With `every_row`, a row of empty cells
    is a row, so that predictions line up. `as_in_format_1` is for models that were saved so: their
    levels are not normalised, and a workbook's percentages are fractions.
    """

    precedents: Mapping[str, Meaning] = field(default_factory=dict)
    evidence: Mapping[tuple[str, str], Evidence] = field(default_factory=dict)
    every_row: bool = False
    as_in_format_1: bool = False
    several_files: bool = False

    @staticmethod
    def of(reading: object) -> ReadPlan:
        if isinstance(reading, ReadPlan):
            return reading
        if not isinstance(reading, Reading | None):
            raise OptionError("reading must be a fitline.Reading, such as Reading(decimal=',').")
        return ReadPlan(**asdict(reading or Reading()))

    @property
    def options(self) -> Reading:
        return Reading(**{option.name: getattr(self, option.name) for option in fields(Reading)})

    def precedent(self, name: str) -> Meaning | None:
        return self.precedents.get(loosely(name))

    def following(self, meanings: Mapping[str, Meaning]) -> ReadPlan:
        """With more precedents, where there are none yet."""
        precedents = dict(self.precedents)
        for name, meaning in meanings.items():
            precedents[loosely(name)] = (self.precedent(name) or meaning).completed_by(meaning)
        return replace(self, precedents=precedents)

    def with_evidence(self, evidence: Mapping[tuple[str, str], Evidence]) -> ReadPlan:
        return replace(self, evidence={**self.evidence, **evidence})
