"""`fitline fit`, `classify` and `update`: the commands that make a model."""

from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import fields
from functools import partial
from typing import Any

import fitline
from fitline.cli import questions
from fitline.cli.common import (
    flag_of,
    given,
    guard_outputs,
    json_text,
    note,
    number_by_class,
    reading_of,
)
from fitline.cli.process import discard_output, ignore_stops
from fitline.errors import OptionError, quoted, shell_option, shell_word
from fitline.methods.options import Options, with_changes
from fitline.model.saving.archive import write_archive
from fitline.render.findings import group_verdicts_text, plan_text, verdicts_text
from fitline.tables.display import printable
from fitline.tables.reading import Reading
from fitline.tables.result import plain
from fitline.tables.write.atomic import MODEL, REPORT, OutputKind, atomic, locked, starts_with

_OUT_OF_FOLD = OutputKind("a file of out-of-fold shares", starts_with(b"row,fold,true,label,"))


def _finish(model: Any, path: str | None, results: str) -> None:
    """Save and print. Once the model is saved the run has succeeded, whatever happens after.

    A script that saw a failure would run an update again, and count its rows twice.
    """
    if not path:
        print(results)
        return
    draft = model._to_record()  # the slow part can still be interrupted
    ignore_stops()
    write_archive(path, model._KIND, draft)
    with suppress(OSError):
        note(f"Saved the model to {path}.")
    try:
        print(results, flush=True)
    except OSError as error:
        discard_output()
        with suppress(OSError):
            note(f"The results could not be printed: {error.strerror}.")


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


def _require_formula(arguments: Namespace) -> None:
    if "~" not in arguments.formula:
        raise OptionError(
            'The last argument must be a formula in quotes, such as "y ~ x", not '
            f"{quoted(arguments.formula)}."
        )


def fit(arguments: Namespace) -> None:
    _require_formula(arguments)
    guard_outputs(arguments, save=MODEL, report=REPORT)
    options = given(arguments, (field.name for field in fields(Options)))
    if arguments.by and (arguments.remedies or arguments.mend):
        raise OptionError("--by gives no plan, so it does not go with --remedies or --mend.")
    questions.require_sense(arguments)
    spell = partial(_as_command, arguments, options)
    with _data(arguments) as data:
        model = fitline.fit(arguments.formula, data, reading=reading_of(arguments), **options)
        if arguments.by and not arguments.no_check:
            _finish(model, arguments.save, _checked_groups(model, arguments))
            return
        applied, lead = None, ""
        if arguments.mend:
            first = model.check(remedies=True)
            applied, lead, model = first.plan, plan_text(first, spell, "Mended"), model.mend()
            spell = partial(_as_command, arguments, with_changes(options, applied or {}))
        checking = not arguments.no_check
        findings = model.check(remedies=arguments.remedies or None) if checking else None
        answers = questions.answers(model, arguments)
        _report(model, arguments.report, findings, spell)
        if arguments.json:
            checks: dict[str, Any] = {"mended": applied} if arguments.mend else {}
            if findings is not None:
                plan = findings.plan if findings.is_planned else None
                checks |= {"findings": findings.to_dict(), "plan": plan}
            asked = {key: plain(table) for key, (_, table) in answers.items()}
            results = json_text(model.to_dict() | asked | checks)
        else:
            parts = [
                str(model),
                *(f"{printable(title)}\n{table}" for title, table in answers.values()),
            ]
            if findings is not None:
                verdicts = verdicts_text(findings, spell, "--remedies")
                parts = [lead, plan_text(findings, spell), *parts, verdicts]
            results = "\n\n".join(filter(None, parts))
        _finish(model, arguments.save, results)


def _checked_groups(groups: Any, arguments: Namespace) -> str:
    """Write any report, and give the results with the groups that are flagged."""
    from fitline.model.groups.checks import checks_by_group, verdicts_of

    checks = groups.check()
    verdicts = verdicts_of(checks)
    _report(groups, arguments.report, verdicts)
    if arguments.json:
        return json_text(groups.to_dict() | {"checks": checks_by_group(checks)})
    return f"{groups}\n\n{group_verdicts_text(verdicts)}"


def _as_command(arguments: Namespace, options: Mapping[str, Any], remedy: Mapping[str, Any]) -> str:
    """The command that was run, with a remedy applied and without its outputs."""
    changed = with_changes(options, remedy)
    formula = changed.pop("formula", arguments.formula)
    files = [
        f"./{path}" if path.startswith("-") and path != "-" else path for path in arguments.files
    ]
    words = ["fitline", "fit", *map(shell_word, (*files, formula))]
    reading = given(arguments, ["scheduler", *(field.name for field in fields(Reading))])
    for name, value in (changed | reading).items():
        flag = flag_of(name)
        if value is True:
            words.append(flag)
        elif value is False and name == "header":
            words.append("--no-header")
        elif value is not False and value != getattr(Options, name, None):
            items = value if isinstance(value, list) else [value]
            words += [shell_option(flag, item) for item in items]
    return " ".join(words)


def _report(model: Any, path: str | None, findings: Any = None, spell: Any = None) -> None:
    if path:
        model._write_report(path, findings, spell)
        note(f"Wrote the report to {path}.")


def classify(arguments: Namespace) -> None:
    _require_formula(arguments)
    guard_outputs(arguments, save=MODEL, report=REPORT, out_of_fold=_OUT_OF_FOLD)
    options = given(arguments, ("method", "score", "groups", "order", "k", "metric"))
    options["missing"] = "impute" if arguments.impute else "drop"
    if arguments.class_weight == ["balanced"]:
        options["class_weight"] = "balanced"
    elif arguments.class_weight:
        options["class_weight"] = number_by_class("--class-weight", arguments.class_weight)
    with _data(arguments) as data:
        model = fitline.classify(arguments.formula, data, reading=reading_of(arguments), **options)
        _report(model, arguments.report)
        results = _results(model, arguments.json)
        if arguments.coefficients and model.method == "neighbors":
            note("Nearest neighbours have no coefficients.")
        elif arguments.coefficients and not arguments.json:
            results += f"\n\nCoefficients\n{model.coefficients}"
        if arguments.out_of_fold:
            from fitline.tables.write.exporting import csv_pieces  # Arrow is slow to import

            with atomic(arguments.out_of_fold, _OUT_OF_FOLD) as stream:
                stream.writelines(csv_pieces([model.out_of_fold.to_dict()]))
            note(f"Wrote the out-of-fold shares to {arguments.out_of_fold}.")
        _finish(model, arguments.save, results)


def update(arguments: Namespace) -> None:
    guard_outputs(arguments, save=MODEL)
    target = arguments.save or arguments.model
    with locked(target):  # another update waits, and then reads what this one saved
        model = fitline.load(arguments.model)
        if not isinstance(model, fitline.Model):
            raise OptionError("Only a single regression can be updated. Fit all the rows anew.")
        model = model.update(
            arguments.files, forgetting=arguments.forgetting, reading=reading_of(arguments)
        )
        _finish(model, target, _results(model, arguments.json))


def _results(model: Any, as_json: bool) -> str:
    return json_text(model.to_dict()) if as_json else str(model)
