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
from contextlib import contextmanager
from dataclasses import fields
from functools import partial
from typing import Any

import fitline
from fitline.errors import OptionError, counted, quoted
from fitline.model.options import Options, with_changes
from fitline.render.findings import findings_text
from fitline.tables.display import printable
from fitline.tables.paths import expand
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
            'The last argument must be a formula in quotes, such as "y ~ x", not '
            f"{quoted(arguments.formula)}."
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


@contextmanager
def _data(arguments: Namespace) -> Iterator[Any]:
    if arguments.scheduler is None:
        yield arguments.files
        return
    try:
        from distributed import Client

        client = Client(arguments.scheduler, timeout=10)
    except ImportError:
        raise OptionError("--scheduler needs Dask. Install fitline with its dask extra.") from None
    except (OSError, ValueError, TypeError):
        raise OptionError(f"No Dask scheduler answers at {quoted(arguments.scheduler)}.") from None
    with client:
        yield fitline.on_cluster(arguments.files)


def fit(arguments: Namespace) -> None:
    _guard_outputs(arguments)
    options = _given(arguments, (field.name for field in fields(Options)))
    if arguments.by and arguments.remedies:
        raise OptionError("--by runs no checks, so it does not go with --remedies.")
    spell = partial(_as_command, arguments, options)
    with _data(arguments) as data:
        model = fitline.fit(arguments.formula, data, reading=_reading(arguments), **options)
        _save(model, arguments.save)
        checking = not arguments.no_check and not arguments.by
        findings = model.check(remedies=arguments.remedies or None) if checking else None
        _report(model, arguments.report, findings, spell)
    if arguments.json:
        _print_json(
            model.to_dict() | ({} if findings is None else {"findings": findings.to_dict()})
        )
        return
    print(model)
    if findings is not None:
        print("\n" + findings_text(findings, spell, "--remedies"))
    elif not arguments.no_check:
        _note("The checks are not run with --by. In Python, use groups[name].check().")


def _as_command(arguments: Namespace, options: Mapping[str, Any], remedy: Mapping[str, Any]) -> str:
    """The command that was run, with a remedy applied and without its outputs."""
    changed = with_changes(options, remedy)
    formula = changed.pop("formula", arguments.formula)
    words = ["fitline", "fit", *arguments.files, formula]
    for name, value in (
        changed | _given(arguments, ["scheduler", *(field.name for field in fields(Reading))])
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
    with _data(arguments) as data:
        model = fitline.classify(arguments.formula, data, reading=_reading(arguments), **options)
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
