"""The errors and warnings that fitline raises on purpose."""

import difflib
import shlex
from collections.abc import Iterable
from numbers import Integral, Real


class FitlineError(ValueError):
    """Bad input. The message names the cause and the way out."""


class FormulaError(FitlineError):
    """A formula cannot be read, or asks for something that has no meaning."""


class DataError(FitlineError):
    """The data cannot be read, or cannot support the model."""


class OptionError(FitlineError):
    """An option has a bad value, or does not go with another."""


class ModelFileError(FitlineError):
    """A saved model is damaged, or was written by a newer fitline."""


class DivergenceError(FitlineError):
    """Gradient descent moved away from the minimum."""


class FitlineWarning(UserWarning):
    """The fit succeeded, with something that the user should know."""


class RankWarning(FitlineWarning):
    """Some columns are linear combinations of others."""


class ConvergenceWarning(FitlineWarning):
    """An iterative method stopped short of its goal."""


class UnusedParameterWarning(FitlineWarning):
    """A parameter was set, but the other parameters leave it nothing to do."""


def quoted(text: object, limit: int = 60) -> str:
    """User text for a message: cut short, with control characters made visible."""
    text = str(text)
    return repr(text if len(text) <= limit else text[:limit] + "...")


def shell_word(text: object) -> str:
    """User text as one word of a command, in which a shell runs and expands nothing."""
    text = str(text)
    if text.isprintable():
        return shlex.quote(text)
    # Control characters cannot be printed as they are, and only $'...' reads their escapes.
    escapes = (sign if sign.isprintable() and sign not in "'\\!" else _octal(sign) for sign in text)
    return f"$'{''.join(escapes)}'"


def _octal(sign: str) -> str:
    return "".join(f"\\{byte:03o}" for byte in sign.encode(errors="surrogateescape"))


def shell_option(flag: str, value: object) -> str:
    """A value that starts with a dash would be taken for another option."""
    return f"{flag}{'=' if str(value).startswith('-') else ' '}{shell_word(value)}"


def listed(items: Iterable[object], limit: int = 8) -> str:
    """The first few items, quoted, and a count of the rest."""
    names = list(items)
    shown = ", ".join(quoted(name) for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def counted(count: int, noun: str) -> str:
    """`1 row`, `2 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing if none is near."""
    by_case = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.casefold()[:200], by_case, n=1, cutoff=0.6)
    return f" Did you mean {quoted(by_case[nearest[0]])}?" if nearest else ""


def require_choice(option: str, value: object, choices: Iterable[object]) -> None:
    """Refuse a value that is not one of the choices."""
    allowed = list(choices)
    if not isinstance(value, str | None) or value not in allowed:
        names = ", ".join(repr(choice) for choice in allowed)
        raise OptionError(f"{option} must be one of {names}, not {quoted(value)}.")


def require_number(
    option: str,
    value: object,
    low: float,
    high: float = float("inf"),
    *,
    whole: bool = False,
    strict: bool = False,
) -> None:
    """Refuse anything but a finite number from `low` (excluded, if `strict`) to `high`."""
    if isinstance(value, Integral if whole else Real) and not isinstance(value, bool):
        number = float(value)
        high_enough = number > low if strict else number >= low
        if high_enough and number <= high and number < float("inf"):
            return
    bounds = f"above {low:g}" if strict else f"of at least {low:g}"
    bounds += f" and at most {high:g}" if high < float("inf") else ""
    kind = "a whole number" if whole else "a number"
    raise OptionError(f"{option} must be {kind} {bounds}, not {quoted(value)}.")
