"""docs/reference.md, made from the docstrings. `make reference` writes it."""

import dataclasses
import inspect
from functools import cached_property
from pathlib import Path

import fitline

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
HEAD = """# Reference

The public calls, with the first lines of their docstrings. `help(fitline.fit)` and the like give
the rest, with examples.
"""


def summary(thing):
    return " ".join(inspect.getdoc(thing).split("\n\n")[0].split()).replace("|", "\\|")


def call(name, function):
    parameters = inspect.signature(function).parameters.values()
    bare = [own.replace(annotation=own.empty) for own in parameters if own.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def members(kind):
    ours = [own for own in kind.__mro__ if own.__module__.startswith("fitline")]
    for name in sorted({name for own in ours for name in vars(own) if not name.startswith("_")}):
        member = inspect.getattr_static(kind, name)
        is_value = isinstance(member, property | cached_property)
        member = member if is_value else getattr(kind, name)
        yield f"| `{name if is_value else call(name, member)}` | {summary(member)} |"


def text():
    calls, results, estimators = [], [], []
    for name in fitline.__all__[2:]:
        thing = getattr(fitline, name)
        if hasattr(thing, "get_params"):
            estimators.append(f"| `{call(name, thing)}` | {summary(thing)} |")
        elif inspect.isclass(thing) and not dataclasses.is_dataclass(thing):
            results += [
                f"\n## {name}\n\n{summary(thing)}\n\n| Member | Is |\n|---|---|",
                *members(thing),
            ]
        else:
            calls.append(f"| `{call(name, thing)}` | {summary(thing)} |")
    calls.insert(0, "## Calls\n\n| Call | Does |\n|---|---|")
    estimators.insert(0, "\n## Estimators\n\n| Estimator | Is |\n|---|---|")
    return "\n".join((HEAD, *calls, *results, *estimators)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
