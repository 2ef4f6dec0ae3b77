"""From the user's data to a surveyed dataset: the first pass of every fit."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from operator import add, or_
from typing import Any

from fitline.errors import DataError, OptionError, listed, quoted
from fitline.formula.bases.basis import Sample
from fitline.formula.bases.levels import case_error, case_twins, refuse_identifier, sorted_levels
from fitline.formula.expressions import names_in
from fitline.formula.parser import parse
from fitline.formula.specification import Specification
from fitline.formula.survey import Survey, Tally
from fitline.formula.terms import Formula
from fitline.passes.clock import Clock, Timeline, rises_in_units, series_clock
from fitline.passes.dask.cluster import dataset_for
from fitline.passes.dataset import Dataset
from fitline.passes.derived import DerivedSource, repeated_times, with_derived
from fitline.passes.keys import Numbering, are_exact_keys
from fitline.passes.pile import Pile
from fitline.passes.quantiles import quantiles
from fitline.passes.read_settings import ReadSettings
from fitline.tables.block import Block, Field
from fitline.tables.names import twin_key
from fitline.tables.read.opening import open_source
from fitline.tables.reading import USUALLY_MISSING, Reading
from fitline.tables.source import Source, tasks_by_name

_UNITS = {"days": "days since 1970-01-01", "seconds": "seconds since 1970-01-01 00:00 UTC"}


def _surveyed(spec: Specification, block: Block) -> Pile[Survey]:
    return Pile((Survey.of(spec, block),), partial(Survey.joined, spec), Survey.level_count)


def survey_of(
    spec: Specification, dataset: Dataset, prepare: Callable[[Block], Block] = lambda block: block
) -> Survey:
    return dataset.reduce(lambda block: _surveyed(spec, prepare(block))).total()


def _number_keys(spec: Specification) -> list[Field]:
    return [key for key in spec.keys if key.kind == "number"]


def _with_text_keys(spec: Specification, keys: Iterable[Field]) -> Specification:
    return replace(spec, text_keys=sorted({*spec.text_keys, *(key.name for key in keys)}))


def _inexact_keys(spec: Specification, dataset: Dataset) -> set[Field]:
    if not (numbers := _number_keys(spec)):
        return set()
    return dataset.reduce(lambda b: {key for key in numbers if not are_exact_keys(b[key])}, or_)


def _with_padded_keys(spec: Specification, source: Source) -> Specification:
    """Codes such as 011 and 11 are one number. The first block shows whether there are any."""

    def is_padded(key: Field) -> bool:
        if source.is_remote or not source.holds_text(source.resolve(key.name)):
            return False
        text = Field(key.name, "category")
        blocks = (task() for task in islice(tasks_by_name(source, [text]), 1))
        return any(level != "0" and level[:1] == "0" for b in blocks for level in b[text].levels)

    padded = list(filter(is_padded, _number_keys(spec)))
    return _with_text_keys(spec, padded) if padded else spec


@dataclass(frozen=True)
class ModelFrame:
    """The usable rows of the columns that a formula names, with their survey.

    If absorbed levels that fit perfectly were dropped, `whole` is the frame that had them.
    """

    source: Source
    reading: Reading
    spec: Specification
    dataset: Dataset
    survey: Survey
    whole: ModelFrame | None = None
    numberings: dict[Field, Numbering] = field(default_factory=dict, init=False)

    @staticmethod
    def of_formula(
        formula: str,
        data: Any,
        roles: Mapping[str, str],
        reading: Reading | None,
        *,
        labelled: bool | None = False,
        adapted: Callable[[Specification, Source], Specification] = lambda spec, _: spec,
    ) -> ModelFrame:
        """`adapted` may refuse or change the specification before the rows are read."""
        parsed = parse(formula)
        wanted = [name for name in parsed.names if name != "pi"]
        table = open_source(data, reading, [*wanted, *roles.values()])
        parsed = parse(formula, table.has("pi"))
        source = with_derived(table, parsed.derived, roles)
        bind = partial(Specification.bind, parsed, source, roles, labelled=labelled)
        frame = source.settling(
            lambda: ModelFrame.of_spec(
                _with_padded_keys(adapted(bind(), source), source), source, reading
            )
        )
        frame.refuse_identifiers()
        return frame if labelled else frame.with_outcomes()

    def with_outcomes(self) -> ModelFrame:
        """A response of text has to have two levels, of which the second is the event."""
        if not self.spec.labelled:
            return self
        name = self.spec.response_fields[0].name
        levels = sorted_levels(list(self.survey.levels[name]), self.declared_orders()[name])
        if len(levels) != 2:
            advice = "For more than two classes, use classify." if levels[1:] else "Add other rows."
            raise DataError(
                f"A binomial response needs two levels, and {quoted(name)} has {len(levels):,}: "
                f"{listed(levels)}. {advice}"
            )
        return replace(self, spec=replace(self.spec, outcomes=levels))

    def refuse_identifiers(self) -> None:
        for name in {category.column.name for category in self.spec.categories}:
            refuse_identifier(name, self.survey.levels[name])

    @staticmethod
    def of_spec(spec: Specification, source: Source, reading: Reading | None) -> ModelFrame:
        dataset = dataset_for(source)
        try:
            fields = list(dict.fromkeys((*spec.fields, *spec.source_fields)))
            pile = dataset.scan(source, fields, spec.usable_rows, partial(_surveyed, spec), add)
        except DataError:  # an ID may be a number in most rows only
            if not (numbers := _number_keys(spec)):
                raise
            return ModelFrame.of_spec(_with_text_keys(spec, numbers), source, reading)
        survey = Survey(Tally(), {}, {}, {}) if pile is None else pile.total()
        survey.tally.require_rows(source.title)

        if isinstance(source, DerivedSource):
            spec = replace(spec, learned=dict(source.learned) or None)
        if inexact := _inexact_keys(spec, dataset):
            return ModelFrame.of_spec(_with_text_keys(spec, inexact), source, reading)
        frame = ModelFrame(source, reading or Reading(), spec, dataset, survey)
        if source.is_text and (found := next(frame._case_twins(), None)):
            name, twins = found
            raise case_error(name, twins, frame.first_place(name, twins[1]))
        return frame

    def revised(self, formula: str, roles: Mapping[str, str], labelled: bool | None) -> ModelFrame:
        """The same data for another formula. Rows that are already parsed are not read again."""
        parsed = parse(formula, self.source.has("pi"))
        frame = self.whole or self
        # A group's rows keep the columns that were derived for the whole table.
        learned = frame.spec.learned if frame.dataset.is_subset else None
        source = with_derived(frame.source, parsed.derived, roles, learned)
        return source.settling(
            partial(replace(frame, source=source)._revised, parsed, roles, labelled)
        )

    def _revised(
        self, parsed: Formula, roles: Mapping[str, str], labelled: bool | None
    ) -> ModelFrame:
        old = self.spec  # its dot keeps its meaning, whatever the new options name
        had_dot = set(old.table_columns) - {*parse(old.formula).names, *old.roles.values()}
        same_dot = had_dot and set(names_in(parsed.response)) == set(names_in(old.response))
        dot = old.dot if same_dot else None
        spec = Specification.bind(parsed, self.source, roles, labelled=labelled, dot=dot)
        spec = _with_padded_keys(replace(spec, text_keys=old.text_keys), self.source)
        fields, old_fields = set(spec.fields), set(old.fields)
        same_rows = fields == old_fields or (fields < old_fields and not self.survey.tally.dropped)
        same_roles = all(roles.get(r) == old.roles.get(r) for r in ("weights", "order", "panel"))
        same_roles &= set(spec.keys) <= set(old.keys)
        if self.dataset.is_subset and not fields <= old_fields:
            raise OptionError("A group's model can be refitted only with the columns that it has.")
        if not self.dataset.is_subset and not (same_rows and same_roles):
            frame = ModelFrame.of_spec(spec, self.source, self.reading)
            frame.refuse_identifiers()
        else:
            spec = replace(spec, learned=old.learned)
            frame = self.resurveyed(spec, self.dataset, self.survey.tally)
        return frame.with_outcomes()

    def resurveyed(self, spec: Specification, dataset: Dataset, tally: Tally) -> ModelFrame:
        """For rows that are already parsed and sifted, whose `tally` is therefore known."""
        survey = replace(survey_of(spec, dataset), tally=tally)
        return replace(self, spec=spec, dataset=dataset, survey=survey)

    def numbering(self, column: Field) -> Numbering:
        if column not in self.numberings:
            self.numberings[column] = Numbering.of(self.dataset, column)
        return self.numberings[column]

    @cached_property
    def _raw_timeline(self) -> Timeline:
        order, panel = map(self.spec.role_field, ("order", "panel"))
        return Timeline(order and Clock(order), panel and self.numbering(panel))

    @cached_property
    def ordered(self) -> Dataset:
        """By time, within the units of any panel."""
        clock, units = self._raw_timeline.clock, self._raw_timeline.units
        if clock is None or rises_in_units(self.dataset, self._raw_timeline, strictly=False):
            return self.dataset
        by_time = self.dataset.sorted_by(lambda block: block[clock.column])
        return by_time if units is None else by_time.sorted_by(units.codes)

    @cached_property
    def repeats_times(self) -> bool:
        timeline = self._raw_timeline
        return bool(timeline.clock) and not rises_in_units(self.ordered, timeline, strictly=True)

    def series(self, purpose: str) -> Dataset:
        """The rows in order of time, for a method that takes each to follow the one before."""
        if self.repeats_times:
            raise repeated_times(purpose, self.spec.roles)
        return self.ordered

    @cached_property
    def timeline(self) -> Timeline:
        """Of rows whose times do not repeat."""
        units = self._raw_timeline.units
        return self.timeline_by(series_clock(self.ordered, self.spec, units))

    def timeline_by(self, clock: Clock | None) -> Timeline:
        dropped = None if clock or not self.dataset.dropped_rows else self.dataset.dropped_rows()
        return Timeline(clock, self._raw_timeline.units, dropped)

    @cached_property
    def read_settings(self) -> ReadSettings:
        return ReadSettings.of(self.source, self.reading, self.spec)

    def sample(self, max_degree: int = 20, penalised: bool = False) -> Sample:
        orders, total = self.declared_orders(), self._total_with_dropped
        return Sample(
            self.spec,
            self.survey,
            orders,
            total,
            max_degree,
            penalised,
            partial(quantiles, total, self.survey.tally.total),
        )

    def _total_with_dropped(self, work: Callable[[Block], Any]) -> Any:
        """A pass that meets the dropped rows too, even in blocks of nothing else."""
        if not self.dataset.lost_blocks or self.dataset.is_subset:
            return self.dataset.reduce(work)
        spec, source = self.spec, self.source
        return dataset_for(source).scan(source, spec.fields, spec.usable_rows, work, add)

    def declared_orders(self) -> dict[str, Sequence[str] | None]:
        def order(name: str) -> Sequence[str] | None:
            declared = self.source.level_order(self.source.resolve(name))
            if declared is None or self.reading.level_case != "merge":
                return declared
            # Merging respells the levels of a table, but not those of a derived column.
            return list(dict.fromkeys(text for own in declared for text in (own, twin_key(own))))

        return {name: order(name) for name in self.survey.levels}

    def _case_twins(self) -> Iterator[tuple[str, tuple[str, str]]]:
        if self.reading.level_case is not None:
            return
        for name, counts in self.survey.levels.items():
            if "".join(counts).encode(errors="replace").isdigit():
                continue  # whole numbers have no twins, and may be thousands
            codes = self.read_settings.meanings[name].codes
            if twins := case_twins(sorted(counts, key=counts.__getitem__, reverse=True), codes):
                yield name, twins

    def first_place(self, name: str, level: str) -> str:
        column = Field(name, "category")
        rows = self.dataset.reduce(
            lambda b: b.row_numbers()[b[column].codes_in([level]) == 0][:1].tolist()
        )
        return self.dataset.place(rows[0])

    def notes(self) -> list[str]:
        """How the data were read, where the user could not take it for granted."""
        notes = list(self.source.notes)
        for name, kind in self.spec.kinds.items():
            if kind in _UNITS and Field(name, kind) in self.spec.fields:
                notes.append(
                    f"{quoted(name)} is counted in {_UNITS[kind]} (a time with no date, from zero)."
                )
            elif self.read_settings.meanings[name].unit == "%":
                notes.append(f"{quoted(name)} is in percentage points: 12% is read as 12.")
        for name, (first, second) in self._case_twins():
            notes.append(
                f"{quoted(name)} has levels that differ only in case or form: "
                f"{quoted(first)} and {quoted(second)}."
            )
        if self.reading.missing is not None and self.source.is_text:
            for name, counts in self.survey.levels.items():
                if usual := sorted(USUALLY_MISSING.intersection(counts)):
                    notes.append(
                        f"{listed(usual)} is a level of {quoted(name)}, and not a missing value, "
                        "because the option missing replaces the usual spellings."
                    )
        return notes
