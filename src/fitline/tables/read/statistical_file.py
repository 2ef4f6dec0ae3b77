"""A Stata, SPSS or SAS file as a source. It is read whole."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fitline.errors import DataError, listed, quoted
from fitline.tables.block import Field, Places
from fitline.tables.parse.meaning import ReadPlan
from fitline.tables.parse.numbers import label, level_label
from fitline.tables.read import arrow
from fitline.tables.read.in_memory import InMemory
from fitline.tables.source import Task

_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d*[1-9]|\.0)?")


class StatisticalFile(InMemory):
    """A column whose values all have labels is a category, in the order of its codes.

    In arithmetic, or as the response, it is its codes. So it is if the earlier data had codes.
    """

    may_change = False

    def __init__(self, title: str, path: str, program: str, reader: str, plan: ReadPlan) -> None:
        self.title = title
        columns, value_labels = _read(title, path, program, reader, plan)
        self._labels: dict[str, dict[str, str]] = {}
        self._partly_labelled: dict[str, list[str]] = {}
        for name, labels in value_labels.items():
            ordered = sorted(labels, key=lambda code: (isinstance(code, str), code))
            by_code = {label(code): level_label(labels[code]) for code in ordered}
            codes, earlier = arrow.labels_of(columns[name]), plan.precedent(name)
            present = set(codes.levels) - {""}
            if not present <= by_code.keys():
                used = [f"{code} = {text}" for code, text in by_code.items() if code in present]
                if used:
                    self._partly_labelled[name] = used
            elif all(map(_NUMBER.fullmatch, by_code.values())):  # then those are the values
                values = [float(by_code.get(code, "nan")) for code in (*codes.levels, "")]
                columns[name] = pa.array(np.array(values)[codes.codes], from_pandas=True)
                self._labels[name] = {label(float(t)): label(float(t)) for t in by_code.values()}
            elif earlier is None or earlier.kind not in ("number", "boolean"):
                self._labels[name] = by_code
        super().__init__(columns, plan, title)
        self.labelled = set(self._labels)
        self.notes = plan.unused(["keep_totals", "header"], f"{title}, a {program} file")

    def level_order(self, name: str) -> Sequence[str] | None:
        return list(self._labels[name].values()) if name in self._labels else None

    def tasks(self, fields: Sequence[Field]) -> Iterator[Task]:
        used = (field.name for field in fields if field.kind != "verbatim")
        for name in filter(self._partly_labelled.__contains__, used):
            labels = listed(self._partly_labelled[name], 4)
            self.notes = [
                *self.notes,
                f"Only some values of {quoted(name)} have labels ({labels}), so it is read by its "
                "values. If those stand for no answer, use --missing.",
            ]
        return super().tasks(fields)

    @property
    def copies(self) -> Mapping[str, Any]:
        types = {name: self._column(name).type for name in self.names}
        return types | dict.fromkeys(self._labels, pa.string())

    def _convert(self, column: Any, field: Field, places: Places) -> Any:
        labels = self._labels.get(field.name)
        if labels is None or field.kind not in ("category", "verbatim"):
            return super()._convert(column, field, places)
        missing = self.parser.plan.missing_levels if field.kind == "category" else {""}
        codes = arrow.labels_of(column)
        named = codes.renamed(lambda code: None if code in missing else labels[code])
        return named if field.kind == "verbatim" else self.parser.convert(field, named, places)


def _read(
    title: str, path: str, program: str, reader: str, plan: ReadPlan
) -> tuple[dict[str, Any], dict[str, dict[Any, str]]]:
    try:
        import pyreadstat
    except ImportError:
        raise DataError(
            f"{title} is a {program} file. To read Stata, SPSS and SAS files, install fitline with "
            'its stats extra: in its folder, pip install ".[stats]"'
        ) from None
    try:
        read = getattr(pyreadstat, reader)
        columns, about = read(path, output_format="dict", encoding=plan.encoding)
        labels = dict(about.variable_value_labels)
        # SAS keeps its labels in a catalogue beside the data.
        beside = Path(path).with_suffix(".sas7bcat"), Path(path).with_name("formats.sas7bcat")
        if reader == "read_sas7bdat" and (catalogue := next(filter(Path.is_file, beside), None)):
            formats = pyreadstat.read_sas7bcat(str(catalogue), output_format="dict")[1].value_labels
            used = about.variable_to_label.items()
            labels = {name: formats[form] for name, form in used if form in formats}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise DataError(f"Cannot read {title} as a {program} file: {error}.") from None
    return {name: pa.array(values, from_pandas=True) for name, values in columns.items()}, labels
