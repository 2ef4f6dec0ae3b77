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


def _split(text: str, separator: str) -> list[str]:
    """At each separator that is outside brackets and backticks."""
    parts, start, depth, is_quoted = [], 0, 0, False
    for place, sign in enumerate(text):
        if sign == "`":
            is_quoted = not is_quoted
        elif is_quoted or place < start:
            continue
        elif sign in "([":
            depth += 1
        elif sign in ")]":
            depth = max(depth - 1, 0)
        elif depth == 0 and text.startswith(separator, place):
            parts.append(text[start:place])
            start = place + len(separator)
    return [*parts, text[start:]]


def _partition(text: str, separator: str) -> tuple[str, str]:
    first, *others = _split(text, separator)
    return first, separator.join(others)


def _unquoted(text: str) -> str:
    return text.strip().strip("`")


def _asked(text: str) -> dict[str, list[str] | None]:
    """From "a + b=1,2" to {"a": None, "b": ["1", "2"]}."""
    asked = {}
    for part in filter(str.strip, _split(text, " + ")):
        name, values = _partition(part, "=")
        asked[_unquoted(name)] = list(map(_unquoted, _split(values, ","))) if values else None
    return asked


def answers(model: Any, arguments: Namespace) -> dict[str, tuple[str, Table]]:
    """Each question that was asked, with a heading and its table."""
    found = {"anova": ("ANOVA", model.anova())} if arguments.anova else {}
    for call, text in given(arguments, ("means", "contrasts", "slopes")).items():
        of, by = _partition(text, "|")
        names = ["scale", "adjust", "versus"] if call == "contrasts" else ["scale"]
        first = _unquoted(of) if call == "slopes" else _asked(of)
        table = getattr(model, call)(first, _asked(by), **given(arguments, names))
        found[call] = f"{call.capitalize()}: {text}", table
    if arguments.test:
        found["test"] = "Test", model.test(arguments.test)
    return found
