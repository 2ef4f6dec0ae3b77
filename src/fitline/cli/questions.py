"""--anova, --means, --contrasts, --slopes and --test."""

from argparse import Namespace
from typing import Any

from fitline.cli.common import given
from fitline.errors import OptionError
from fitline.tables.result import Table

QUESTIONS = ("anova", "means", "contrasts", "slopes", "test")


def require_sense(arguments: Namespace) -> None:
    if arguments.by and given(arguments, QUESTIONS):
        raise OptionError("--by gives many models. For means by a column, write --means 'a | b'.")
    if given(arguments, ("adjust", "versus")) and not arguments.contrasts:
        raise OptionError("--adjust and --versus go with --contrasts.")
    if arguments.scale and not given(arguments, ("means", "contrasts", "slopes")):
        raise OptionError("--scale goes with --means, --contrasts or --slopes.")


def _asked(text: str) -> dict[str, list[str] | None]:
    """From "a + b=1,2" to {"a": None, "b": ["1", "2"]}."""
    asked: dict[str, list[str] | None] = {}
    for part in filter(str.strip, text.split(" + ")):
        name, _, values = part.partition("=") if "(" not in part else (part, "", "")
        asked[name.strip().strip("`")] = (
            [own.strip() for own in values.split(",")] if values else None
        )
    return asked


def answers(model: Any, arguments: Namespace) -> dict[str, tuple[str, Table]]:
    """Each question that was asked, with a heading and its table."""
    found = {"anova": ("ANOVA", model.anova())} if arguments.anova else {}
    for call, text in given(arguments, ("means", "contrasts", "slopes")).items():
        of, _, by = text.partition("|")
        options = given(
            arguments, ("scale", "adjust", "versus") if call == "contrasts" else ["scale"]
        )
        first = of.strip().strip("`") if call == "slopes" else _asked(of)
        found[call] = (
            f"{call.capitalize()}: {text}",
            getattr(model, call)(first, _asked(by), **options),
        )
    if arguments.test:
        found["test"] = "Test", model.test(arguments.test)
    return found
