"""What each command does. Results go to standard output, and notes to standard error."""

import inspect
import io
import json
import os
import shlex
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from functools import partial
from typing import Any

import fitline
from fitline.errors import OptionError, counted, quoted
from fitline.model.options import Options, with_changes
from fitline.render.findings import findings_text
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
    findings = None if arguments.no_check else model.check(remedies=arguments.remedies or None)
    spell = partial(_as_command, arguments, options)
    _report(model, arguments.report, findings, spell)
    if arguments.json:
        _print_json(
            model.to_dict() | ({} if findings is None else {"findings": findings.to_dict()})
        )
        return
    print(model)
    if findings is not None:
        print("\n" + findings_text(findings, spell, "--remedies"))


def _as_command(arguments: Namespace, options: Mapping[str, Any], remedy: Mapping[str, Any]) -> str:
    """The command that was run, with a remedy applied and without its outputs."""
    changed = with_changes(options, remedy)
    formula = changed.pop("formula", arguments.formula)
    words = ["fitline", "fit", *arguments.files, formula]
    for name, value in (
        changed | _given(arguments, (field.name for field in fields(Reading)))
    ).items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif value is not False and value != getattr(Options, name, None):
            for item in map(str, value if isinstance(value, list) else [value]):
                words += [f"{flag}={item}"] if item.startswith("-") else [flag, item]
    return shlex.join(words)


def _report(model: Any, path: str | None, findings: Any = None, spell: Any = None) -> None:
    if path:
        model.write_report(path, findings, spell)
        _note(f"Wrote the report to {path}.")


def classify(arguments: Namespace) -> None:
    _guard_outputs(arguments)
    options = _given(arguments, ("method", "k", "metric"))
    model = fitline.classify(
        arguments.formula, arguments.files, reading=_reading(arguments), **options
    )
    _save(model, arguments.save)
    _report(model, arguments.report)
    _show(model, arguments.json)


def update(arguments: Namespace) -> None:
    _guard_outputs(arguments)
    model = fitline.load(arguments.model)
    if not isinstance(model, fitline.Model):
        raise OptionError("Only a single regression can be updated. Fit all the rows anew.")
    model = model.update(
        arguments.files, forgetting=arguments.forgetting, reading=_reading(arguments)
    )
    _save(model, arguments.save or arguments.model)
    _show(model, arguments.json)


def _show(model: Any, as_json: bool) -> None:
    if as_json:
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
