"""What the commands share. Results go to standard output, and notes to standard error."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from fitline.errors import OptionError, quoted
from fitline.tables.display import printable
from fitline.tables.read.paths import expand
from fitline.tables.reading import Reading
from fitline.tables.write.atomic import OutputKind, refuse_overwrite


def given(arguments: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def flag_of(option: str) -> str:
    return "--" + option.replace("_", "-")


def number_by_class(option: str, texts: Iterable[str]) -> dict[str, float]:
    """From words such as bad=0.2. A bare number goes under the empty name."""
    numbers = {}
    for text in texts:
        name, _, number = text.rpartition("=")
        try:
            numbers[name] = float(number)
        except ValueError:
            raise OptionError(f"{option} takes CLASS=NUMBER, not {quoted(text)}.") from None
    return numbers


def reading_of(arguments: Namespace) -> Reading:
    return Reading(**given(arguments, (field.name for field in fields(Reading))))


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def guard_outputs(arguments: Namespace, **kinds: OutputKind) -> None:
    """Refuse a bad output before the work, and not after it."""
    outputs = given(arguments, kinds)
    if len({os.path.realpath(output) for output in outputs.values()}) < len(outputs):
        raise OptionError(f"{' and '.join(map(flag_of, outputs))} name the same file.")
    for option, output in outputs.items():
        refuse_overwrite(output, kinds[option], expand(arguments.files))


def json_text(value: Any) -> str:
    return json.dumps(value, indent=2, allow_nan=False)
