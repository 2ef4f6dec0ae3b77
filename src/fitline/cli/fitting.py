"""`fitline fit`, `classify` and `update`: the commands that make a model."""

import shlex
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from functools import partial
from typing import Any

import fitline
from fitline.cli.common import given, guard_outputs, note, print_json, reading_of
from fitline.errors import OptionError, quoted
from fitline.model.options import Options, with_changes
from fitline.render.findings import findings_text
from fitline.tables.reading import Reading


def _save(model: Any, path: str | None) -> None:
    if path:
        model.save(path)
        note(f"Saved the model to {path}.")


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
    guard_outputs(arguments)
    options = given(arguments, (field.name for field in fields(Options)))
    if arguments.by and arguments.remedies:
        raise OptionError("--by runs no checks, so it does not go with --remedies.")
    spell = partial(_as_command, arguments, options)
    with _data(arguments) as data:
        model = fitline.fit(arguments.formula, data, reading=reading_of(arguments), **options)
        _save(model, arguments.save)
        checking = not arguments.no_check and not arguments.by
        findings = model.check(remedies=arguments.remedies or None) if checking else None
        _report(model, arguments.report, findings, spell)
    if arguments.json:
        print_json(model.to_dict() | ({} if findings is None else {"findings": findings.to_dict()}))
        return
    print(model)
    if findings is not None:
        print("\n" + findings_text(findings, spell, "--remedies"))
    elif not arguments.no_check:
        note("The checks are not run with --by. In Python, use groups[name].check().")


def _as_command(arguments: Namespace, options: Mapping[str, Any], remedy: Mapping[str, Any]) -> str:
    """The command that was run, with a remedy applied and without its outputs."""
    changed = with_changes(options, remedy)
    formula = changed.pop("formula", arguments.formula)
    words = ["fitline", "fit", *arguments.files, formula]
    for name, value in (
        changed | given(arguments, ["scheduler", *(field.name for field in fields(Reading))])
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
        note(f"Wrote the report to {path}.")


def classify(arguments: Namespace) -> None:
    guard_outputs(arguments)
    options = given(arguments, ("method", "k", "metric"))
    with _data(arguments) as data:
        model = fitline.classify(arguments.formula, data, reading=reading_of(arguments), **options)
        _save(model, arguments.save)
        _report(model, arguments.report)
    _show(model, arguments.json)


def update(arguments: Namespace) -> None:
    guard_outputs(arguments)
    model = fitline.load(arguments.model)
    if not isinstance(model, fitline.Model):
        raise OptionError("Only a single regression can be updated. Fit all the rows anew.")
    model = model.update(
        arguments.files, forgetting=arguments.forgetting, reading=reading_of(arguments)
    )
    _save(model, arguments.save or arguments.model)
    _show(model, arguments.json)


def _show(model: Any, as_json: bool) -> None:
    if as_json:
        print_json(model.to_dict())
    else:
        print(model)
