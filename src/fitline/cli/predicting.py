"""`fitline predict`."""

import inspect
import os
import sys
import zlib
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator

import fitline
from fitline.cli.common import given, guard_outputs, json_text, note, number_by_class, reading_of
from fitline.cli.earlier_output import predictions_of
from fitline.errors import DataError, OptionError, counted
from fitline.model.predict.answering import answers_as_table, beside_input
from fitline.tables.result import plain
from fitline.tables.write.atomic import OutputKind, atomic
from fitline.tables.write.exporting import (
    Columns,
    csv_pieces,
    spreadsheet_safe,
    terminal_safe,
    write_parquet,
)


def predict(arguments: Namespace) -> None:
    output, model, reading = arguments.output, fitline.load(arguments.model), reading_of(arguments)
    ending = os.path.splitext(output or "")[1].lower()
    if output and (arguments.json or ending not in ("", ".csv", ".parquet")):
        raise OptionError("-o takes a .csv or .parquet file, and does not go with --json.")
    options = given(arguments, ("interval", "level", "scale", "neighbors"))
    if arguments.threshold is not None:
        shares = number_by_class("--threshold", [arguments.threshold])
        options["threshold"] = shares.get("", shares)
    if unknown := options.keys() - inspect.signature(model._predictor).parameters.keys():
        raise OptionError(f"--{min(unknown)} does not apply to this kind of model.")
    asked, source = model._predictor(**options), model._new_rows(arguments.files, reading)
    kind = predictions_of(source.names)
    guard_outputs(arguments, output=kind)
    predictor = model._suited(asked, source)
    if arguments.json:
        print(json_text({"predictions": plain(answers_as_table(source, predictor))}))
    else:
        printed: list[int] = []
        source.settling(lambda: _write(beside_input(source, predictor), output, kind, printed))
    for text in source.notes:
        note(text)


def _write(
    parts: Iterable[Columns], output: str | None, kind: OutputKind, printed: list[int]
) -> None:
    counts: Counter[str] = Counter()
    parts = _counting(parts, counts)
    if output is None:
        _print(parts, printed)
    else:
        with atomic(output, kind) as stream:
            if output.lower().endswith(".parquet"):
                write_parquet(parts, stream)
            else:
                stream.writelines(csv_pieces(parts))
        note(f"Wrote {counted(counts['rows'], 'row')} to {output}.")
    if counts["noted"]:
        note(f"See the note column for {counts['noted']:,} of {counted(counts['rows'], 'row')}.")


def _print(parts: Iterable[Columns], printed: list[int]) -> None:
    """A file or a pipe gets UTF-8, whatever the code page of the terminal is.

    `printed` has a checksum for each piece, so that a pass that starts again can go on after them.
    """
    terminal = sys.stdout.isatty()
    pieces = csv_pieces(parts, terminal_safe if terminal else spreadsheet_safe)
    for place, piece in enumerate(pieces):
        if place < len(printed):
            if zlib.crc32(piece) != printed[place]:
                raise DataError(
                    "A later row shows that the rows above were misread. With -o, nothing is "
                    "written until the meaning of each column is settled."
                )
            continue
        printed.append(zlib.crc32(piece))
        if terminal or not hasattr(sys.stdout, "buffer"):
            sys.stdout.write(piece.decode())
        else:
            sys.stdout.buffer.write(piece)


def _counting(parts: Iterable[Columns], counts: Counter[str]) -> Iterator[Columns]:
    for part in parts:
        counts.update(rows=len(part["note"]), noted=int((part["note"] != "").sum()))
        yield part
