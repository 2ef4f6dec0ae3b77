"""What each command does. Results go to standard output, and notes to standard error."""

import inspect
import io
import json
import os
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from typing import Any

import fitline
from fitline.errors import OptionError, counted, quoted
from fitline.model.options import Options
from fitline.tables.display import printable
from fitline.tables.opening import expand
from fitline.tables.reading import Reading
from fitline.tables.result import plain
from fitline.tables.writing import (
    atomic,
    refuse_overwrite,
    spreadsheet_safe,
    write_csv,
    write_parquet,
)


def _given(arguments: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def _reading(arguments: Namespace) -> Reading:
    return Reading(**_given(arguments, (field.name for field in fields(Reading))))


def _note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _guard_outputs(arguments: Namespace, *inputs: str) -> None:
    """Refuse a bad output before the work, and not after it."""
    if hasattr(arguments, "formula") and "~" not in arguments.formula:
        raise OptionError(
            f'The last argument must be a formula in quotes, such as "y ~ x", not {quoted(arguments.formula)}.'
        )
    outputs = list(_given(arguments, ("save", "report", "output")).values())
    if len({os.path.realpath(output) for output in outputs}) < len(outputs):
        raise OptionError("--save and --report name the same file.")
    for output in outputs:
        refuse_overwrite(output, [*expand(arguments.files), *inputs])


def _print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def _save(model: Any, path: str | None) -> None:
    if path:
        model.save(path)
        _note(f"Saved the model to {path}.")


def fit(arguments: Namespace) -> None:
    _guard_outputs(arguments)
    options = _given(arguments, (field.name for field in fields(Options)))
    model = fitline.fit(arguments.formula, arguments.files, reading=_reading(arguments), **options)
    _save(model, arguments.save)
    if arguments.json:
        _print_json(model.to_dict())
    else:
        print(model)


def predict(arguments: Namespace) -> None:
    _guard_outputs(arguments, arguments.model)
    output, model = arguments.output, fitline.load(arguments.model)
    if output and (
        arguments.json or os.path.splitext(output)[1].lower() not in ("", ".csv", ".parquet")
    ):
        raise OptionError("-o takes a .csv or .parquet file, and does not go with --json.")
    options = _given(arguments, ("interval", "level", "neighbors"))
    for name in options.keys() - inspect.signature(model.predictor).parameters.keys():
        raise OptionError(f"--{name} does not apply to this kind of model.")
    if arguments.json:
        _print_json(
            {
                "predictions": plain(
                    model.predict(arguments.files, reading=_reading(arguments), **options)
                )
            }
        )
        return
    counts: Counter[str] = Counter()
    parts = _counting(
        model.annotate(arguments.files, model.predictor(**options), _reading(arguments)), counts
    )
    if output is None:
        write_csv(parts, sys.stdout, printable if sys.stdout.isatty() else spreadsheet_safe)
    else:
        with atomic(output) as stream:
            if output.lower().endswith(".parquet"):
                write_parquet(parts, stream)
            else:
                text = io.TextIOWrapper(stream, "utf-8", newline="")
                write_csv(parts, text)
                text.detach()
        _note(f"Wrote {counted(counts['rows'], 'row')} to {output}.")
    if counts["noted"]:
        _note(f"See the note column for {counts['noted']:,} of {counted(counts['rows'], 'row')}.")


def _counting(
    parts: Iterable[Mapping[str, Any]], counts: Counter[str]
) -> Iterator[Mapping[str, Any]]:
    for part in parts:
        counts.update(rows=len(part["note"]), noted=int((part["note"] != "").sum()))
        yield part
