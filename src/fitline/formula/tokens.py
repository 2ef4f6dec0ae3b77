"""Cut a formula into tokens, and point at the one that is wrong."""

import re
from collections.abc import Container, Iterator
from typing import NamedTuple, NoReturn

from fitline.errors import FormulaError, quoted
from fitline.tables.display import printable
from fitline.tables.names import IDENTIFIER

_TOKEN = re.compile(
    rf"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?) | (?P<name>{IDENTIFIER})
    | `(?P<column>(?:[^`]|``)+)` | "(?P<string>(?:[^"]|"")*)" | '(?P<single>[^']*)'
    | (?P<sign>\*\*|[<>=!]=|\S) | (?P<end>\Z))""",
    re.VERBOSE,
)

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_USUAL_HINT = "Put a name with spaces or signs in backticks: `unit price`."
_HINTS = {
    "|": "Absorbed effects come last, as in y ~ x | firm + year.",
    "`": "A name in backticks must be closed, and cannot be empty.",
    **dict.fromkeys((*COMPARISONS, "&"), "A comparison goes inside I(...), as in I(age > 60)."),
    **dict.fromkeys("=!", 'To compare, write I(status == "yes") or I(status != "yes").'),
    ",": "This function takes one argument.",
    "~": "A formula has one ~.",
}


class Token(NamedTuple):
    kind: str
    text: str
    start: int


def _tokens(text: str) -> Iterator[Token]:
    for match in _TOKEN.finditer(text):
        kind = str(match.lastgroup)
        value = match[kind]
        if kind == "column":
            value = value.replace("``", "`")
        elif kind == "string":
            value = value.replace('""', '"')
        elif kind == "single":
            kind = "string"
        elif value == "**":
            value = "^"
        yield Token(kind, value, match.end() - len(match[0].lstrip()))


class Cursor:
    """Stands at one token, and sees the one that follows."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._stream = _tokens(text)
        self.token = self._read()
        self.following = self._read()

    def _read(self) -> Token:
        return next(self._stream, Token("end", "", len(self.text)))

    def take(self) -> Token:
        token, self.token, self.following = self.token, self.following, self._read()
        return token

    def at(self, signs: Container[str]) -> bool:
        return self.token.kind == "sign" and self.token.text in signs

    def accept(self, signs: Container[str]) -> str:
        return self.take().text if self.at(signs) else ""

    def fail(self, problem: str, token: Token | None = None) -> NoReturn:
        start = (token or self.token).start
        before = ("..." if start > 50 else "") + printable(self.text[max(0, start - 50) : start])
        after = printable(self.text[start : start + 30])
        raise FormulaError(f"{problem}\n  {before}{after}\n  {' ' * len(before)}^")

    def unexpected(self, wanted: str) -> NoReturn:
        if self.token.kind == "end":
            self.fail(f"Expected {wanted}, but found the end of the formula.")
        hint = _HINTS.get(self.token.text, _USUAL_HINT)
        self.fail(f"Expected {wanted}, but found {quoted(self.token.text)}. {hint}")

    def expect(self, sign: str) -> None:
        if not self.accept(sign):
            self.unexpected(repr(sign))

    def calls(self, *functions: str) -> bool:
        return self.at_name_before("(") and self.token.text in functions

    def at_name_before(self, sign: str) -> bool:
        return self.token.kind == "name" and self.following[:2] == ("sign", sign)


def right_side(formula: str) -> str:
    """What stands between the ~ and any absorbed effects."""
    start, stop, depth = 0, len(formula), 0
    for kind, text, place in _tokens(formula):
        if kind == "sign":
            depth += (text == "(") - (text == ")")
            start = place + 1 if text == "~" else start
            stop = place if text == "|" and not depth else stop
    return formula[start:stop].strip()
