"""From the user's data to a surveyed dataset: the first pass of every fit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import add
from typing import Any

from fitline.errors import DataError, OptionError, listed, quoted
from fitline.formula.bases.basis import Sample
from fitline.formula.bases.levels import case_error, case_twins, refuse_identifier, sorted_levels
from fitline.formula.expressions import names_in
from fitline.formula.parser import parse
from fitline.formula.specification import Specification
from fitline.formula.survey import Survey, Tally
from fitline.passes.dask.cluster import ClusterDataset
from fitline.passes.dataset import Dataset
from fitline.passes.local import LocalDataset
from fitline.passes.pile import Pile
from fitline.passes.read_settings import ReadSettings
from fitline.tables.block import Block, Field
from fitline.tables.read.opening import open_source
from fitline.tables.reading import USUALLY_MISSING, Reading
from fitline.tables.source import Source

_UNITS = {"days": "days since 1970-01-01", "seconds": "seconds since 1970-01-01 00:00 UTC"}


def dataset_for(source: Source) -> Dataset:
    return ClusterDataset() if source.is_remote else LocalDataset(source.in_memory)


def _surveyed(spec: Specification, block: Block) -> Pile[Survey]:
    return Pile((Survey.of(spec, block),), partial(Survey.joined, spec), Survey.level_count)


def survey_of(spec: Specification, dataset: Dataset) -> Survey:
    return dataset.reduce(partial(_surveyed, spec)).total()


@dataclass(frozen=True)
class ModelFrame:
    """The usable rows of the columns that a formula names, with their survey."""

    source: Source
    reading: Reading
    spec: Specification
    dataset: Dataset
    survey: Survey

    @staticmethod
    def of_formula(
        formula: str,
        data: Any,
        roles: Mapping[str, str],
        reading: Reading | None,
        *,
        labelled: bool | None = False,
    ) -> ModelFrame:
        parsed = parse(formula)
        source = open_source(data, reading, [*parsed.names, *roles.values()])
        bind = partial(Specification.bind, parsed, source, roles, labelled=labelled)
        frame = source.settling(lambda: ModelFrame.of_spec(bind(), source, reading))
        return (
            frame.without_identifiers() if labelled else frame.without_identifiers().with_outcomes()
        )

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

    def without_identifiers(self) -> ModelFrame:
        for name in {category.column.name for category in self.spec.categories}:
            refuse_identifier(name, self.survey.levels[name])
        return self

    @staticmethod
    def of_spec(spec: Specification, source: Source, reading: Reading | None) -> ModelFrame:
        dataset = dataset_for(source)
        pile = dataset.scan(source, spec.fields, spec.usable_rows, partial(_surveyed, spec), add)
        survey = Survey(Tally(), {}, {}, {}) if pile is None else pile.total()
        survey.tally.require_rows(source.title)

        frame = ModelFrame(source, reading or Reading(), spec, dataset, survey)
        if source.is_text and (found := next(frame._case_twins(), None)):
            name, twins = found
            raise case_error(name, twins, frame.first_place(name, twins[1]))
        return frame

    def revised(self, formula: str, roles: Mapping[str, str], labelled: bool | None) -> ModelFrame:
        """The same data for another formula. Rows that are already parsed are not read again."""
        return self.source.settling(partial(self._revised, formula, roles, labelled))

    def _revised(self, formula: str, roles: Mapping[str, str], labelled: bool | None) -> ModelFrame:
        old = self.spec  # its dot keeps its meaning, whatever the new options name
        had_dot = set(old.kinds) - {*parse(old.formula).names, *old.roles.values()}
        parsed = parse(formula)
        same_dot = had_dot and set(names_in(parsed.response)) == set(names_in(old.response))
        dot = old.dot if same_dot else None
        spec = Specification.bind(parsed, self.source, roles, labelled=labelled, dot=dot)
        fields, old_fields = set(spec.fields), set(old.fields)
        same_rows = fields == old_fields or (fields < old_fields and not self.survey.tally.dropped)
        same_weights = roles.get("weights") == old.roles.get("weights")
        if self.dataset.is_subset and not fields <= old_fields:
            raise OptionError("A group's model can be refitted only with the columns that it has.")
        if not self.dataset.is_subset and not (same_rows and same_weights):
            return (
                ModelFrame.of_spec(spec, self.source, self.reading)
                .without_identifiers()
                .with_outcomes()
            )
        frame = self.resurveyed(spec, self.dataset, self.survey.tally)
        return frame.with_outcomes()

    def resurveyed(self, spec: Specification, dataset: Dataset, tally: Tally) -> ModelFrame:
        """For rows that are already parsed and sifted, whose `tally` is therefore known."""
        survey = replace(survey_of(spec, dataset), tally=tally)
        return replace(self, spec=spec, dataset=dataset, survey=survey)

    @cached_property
    def ordered(self) -> Dataset:
        key = self.spec.role_field("order")
        return self.dataset if key is None else self.dataset.sorted_by(lambda block: block[key])

    @cached_property
    def repeats_times(self) -> bool:
        key = self.spec.role_field("order")
        return key is not None and not self.ordered.is_sorted_by(lambda b: b[key], strictly=True)

    def series(self, purpose: str) -> Dataset:
        """The rows in order of time, for a method that takes each to follow the one before."""
        if self.repeats_times:
            raise DataError(
                f"{purpose} follows one series, but {quoted(self.spec.roles['order'])} has "
                "repeated values, as in a panel. For several series, use by or cluster."
            )
        return self.ordered

    @cached_property
    def read_settings(self) -> ReadSettings:
        return ReadSettings.of(self.source, self.reading, self.spec)

    def sample(self, max_degree: int = 20, penalised: bool = False) -> Sample:
        orders, total = self.declared_orders(), self.dataset.reduce
        return Sample(self.spec, self.survey, orders, total, max_degree, penalised)

    def declared_orders(self) -> dict[str, Sequence[str] | None]:
        source = self.source
        return {name: source.level_order(source.resolve(name)) for name in self.survey.levels}

    def _case_twins(self) -> Iterator[tuple[str, tuple[str, str]]]:
        if self.reading.level_case is not None:
            return
        for name, counts in self.survey.levels.items():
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
