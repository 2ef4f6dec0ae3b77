"""`fitline predict`."""

import inspect
import os
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator

import fitline
from fitline.cli.common import given, guard_outputs, note, print_json, reading_of
from fitline.errors import OptionError, counted
from fitline.model.answering import answers_as_table, beside_input
from fitline.tables.exporting import (
    Part,
    csv_pieces,
    spreadsheet_safe,
    terminal_safe,
    write_parquet,
)
from fitline.tables.result import plain
from fitline.tables.writing import atomic


def predict(arguments: Namespace) -> None:
    guard_outputs(arguments, arguments.model)
    output, model, reading = arguments.output, fitline.load(arguments.model), reading_of(arguments)
    ending = os.path.splitext(output or "")[1].lower()
    if output and (arguments.json or ending not in ("", ".csv", ".parquet")):
        raise OptionError("-o takes a .csv or .parquet file, and does not go with --json.")
    options = given(arguments, ("interval", "level", "neighbors"))
    for name in options.keys() - inspect.signature(model.predictor).parameters.keys():
        raise OptionError(f"--{name} does not apply to this kind of model.")
    predictor, source = model.predictor(**options), model.new_rows(arguments.files, reading)
    if arguments.json:
        print_json({"predictions": plain(answers_as_table(source, predictor))})
    else:
        _write(beside_input(source, predictor), output, parquet=ending == ".parquet")
    for text in source.notes:
        note(text)


def _write(parts: Iterable[Part], output: str | None, *, parquet: bool) -> None:
    counts: Counter[str] = Counter()
    parts = _counting(parts, counts)
    if output is None:
        clean = terminal_safe if sys.stdout.isatty() else spreadsheet_safe
        sys.stdout.writelines(piece.decode() for piece in csv_pieces(parts, clean))
    else:
        with atomic(output) as stream:
            if parquet:
                write_parquet(parts, stream)
            else:
                stream.writelines(csv_pieces(parts))
        note(f"Wrote {counted(counts['rows'], 'row')} to {output}.")
    if counts["noted"]:
        note(f"See the note column for {counts['noted']:,} of {counted(counts['rows'], 'row')}.")


def _counting(parts: Iterable[Part], counts: Counter[str]) -> Iterator[Part]:
    for part in parts:
        counts.update(rows=len(part["note"]), noted=int((part["note"] != "").sum()))
        yield part
