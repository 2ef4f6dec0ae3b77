"""A recursive-descent parser for formulas. Nothing in a formula is ever run as Python."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TypeVar

from fitline.core import MAX_DEGREE
from fitline.errors import FormulaError, quoted, suggestion
from fitline.formula.bases import TERM_FUNCTIONS
from fitline.formula.bases.basis import Basis
from fitline.formula.bases.levels import Category
from fitline.formula.expressions import (
    FUNCTIONS,
    Call,
    Chain,
    Expression,
    Name,
    Number,
    Power,
    names_in,
    text_of,
)
from fitline.formula.terms import (
    Combination,
    Constant,
    Crossing,
    Dot,
    Formula,
    Node,
    Offset,
    Variable,
)
from fitline.formula.tokens import Cursor, Token
from fitline.tables.block import Field
from fitline.tables.parse.numbers import number_label

MAX_LENGTH = 1_000_000
MAX_NESTING = 50

_TRUTHS = {"True": True, "TRUE": True, "T": True, "False": False, "FALSE": False, "F": False}
Operand = TypeVar("Operand")


def parse(text: str) -> Formula:
    if not isinstance(text, str):
        raise FormulaError(
            f"The formula must be text such as 'y ~ x', not {type(text).__name__}. It comes "
            "before the data."
        )
    if len(text) > MAX_LENGTH:
        raise FormulaError(
            f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}."
        )
    if "~" not in text:
        raise FormulaError(
            f"{quoted(text)} is not a formula: it has no ~. Write it like 'y ~ a + b'."
        )
    return _parsed(text)


@lru_cache(maxsize=8)
def _parsed(text: str) -> Formula:
    return _Parser(text).formula()


class _Parser(Cursor):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.names, self.offsets, self.depth = dict[str, None](), list[Expression](), 0

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.depth += 1
        if self.depth > MAX_NESTING:
            self.fail(f"The formula is nested more than {MAX_NESTING} deep.")
        yield
        self.depth -= 1

    def steps(self, signs: str, operand: Callable[[], Operand]) -> tuple[tuple[str, Operand], ...]:
        steps = []
        while sign := self.accept(signs):
            steps.append((sign, operand()))
        return tuple(steps)

    def formula(self) -> Formula:
        if self.at("~"):
            self.fail("Name the column to predict on the left of the ~.")
        first = self.token
        response = self.product()
        if self.at("+-"):
            self.fail("A model has one response. For a sum or a difference, write I(a + b).")
        self.expect("~")
        self.require_column(response, first)
        right = self.terms()
        if self.token.kind != "end":
            self.unexpected("an operator such as +")
        return Formula(self.text, response, right, tuple(self.names), tuple(self.offsets))

    def require_column(self, expression: Expression, token: Token) -> Expression:
        if not list(names_in(expression)):
            self.fail("This names no column.", token)
        return expression

    # The right of the tilde, from the loosest operator to the tightest.

    def terms(self) -> Node:
        first = Constant(True) if self.at("+-") else self.crossed()
        steps = self.steps("+-", self.crossed)
        return Combination(first, steps) if steps else first

    def crossed(self) -> Node:
        first, steps = self.interaction(), self.steps("*", self.interaction)
        return Combination(first, steps) if steps else first

    def interaction(self) -> Node:
        first, steps = self.powered(), self.steps(":", self.powered)
        return Combination(first, steps) if steps else first

    def powered(self) -> Node:
        node = self.factor()
        if not self.accept("^"):
            return node
        order = self.whole_number("A power here")
        if isinstance(node, Variable):
            power = Power(node.expression, Number(order))
            return node if order == 1 else Variable(Call("I", power))
        if isinstance(node, Basis | Constant | Offset):
            self.fail("Only a number column or a sum of terms can be raised to a power.")
        return Crossing(node, order)

    def whole_number(self, what: str) -> int:
        token = self.take()
        if token.kind != "number" or float(token.text) not in range(1, MAX_DEGREE + 1):
            self.fail(
                f"{what} must be a whole number from 1 to {MAX_DEGREE}. Other powers go "
                "inside I(...).",
                token,
            )
        return int(float(token.text))

    def factor(self) -> Node:
        token = self.token
        if self.accept("("):
            with self.nested():
                inner = self.terms()
            self.expect(")")
            return inner
        if self.accept("."):
            return Dot()
        if token.kind == "number":
            if self.take().text not in ("0", "1") or self.token.kind == "name":
                self.fail(
                    "Only 0 and 1 can stand as terms. Arithmetic goes inside I(...), and a "
                    "name that starts with a digit in backticks.",
                    token,
                )
            return Constant(token.text == "1")
        if self.calls("C", "factor"):
            return self.category()
        if self.calls("offset"):
            self.take()
            self.offsets.append(self.require_column(self.atom(), token))
            return Offset(self.offsets[-1])
        if self.calls(*TERM_FUNCTIONS):
            return self.term_call()
        return Variable(self.require_column(self.atom(), token))

    def keyword(self, *keywords: str) -> str:
        if not self.at_name_before("="):
            return ""
        if self.token.text not in keywords:
            self.fail(f"The options here are: {', '.join(keywords)}.")
        name, _ = self.take(), self.take()
        return name.text

    def category(self) -> Category:
        function, _, start = self.take().text, self.take(), self.token
        column, base = self.atom(), None
        if not isinstance(column, Name):
            self.fail(f"{function}() takes the name of a column.", start)
        if self.accept(","):
            if not self.keyword("base"):
                self.unexpected("base=")
            sign = self.accept("-")
            if self.token.kind not in ("string", "number", "name"):
                self.unexpected("a level")
            level = self.take()
            label = number_label(self.number(level)) if level.kind == "number" else level.text
            base = sign + label
        self.expect(")")
        setting = "" if base is None else ', base = "' + base.replace('"', '""') + '"'
        text = f"{function}({text_of(column)}{setting})"
        return Category(text, (), Field(column.name, "category"), base)

    def term_call(self) -> Basis:
        start, _ = self.take(), self.take()
        kind = TERM_FUNCTIONS[start.text]
        arguments: list[Expression] = []
        settings: dict[str, int] = {}
        while True:
            keyword, token = self.keyword(*kind.SETTINGS), self.token
            bare_number = token.kind == "number" and self.following.text in (",", ")")
            if arguments and bare_number and not keyword:
                keyword = next(iter(kind.SETTINGS), "")
            if keyword in settings:
                self.fail(f"The {keyword} is given twice.")
            if not keyword:
                with self.nested():
                    arguments.append(self.require_column(self.sum(), token))
            elif kind.SETTINGS[keyword] is int:
                settings[keyword] = self.whole_number(f"The {keyword}")
            elif token.text in _TRUTHS:
                settings[keyword] = _TRUTHS[self.take().text]
            else:
                self.unexpected("True or False")
            if not self.accept(","):
                break
        self.expect(")")
        if not arguments or len(set(arguments)) < len(arguments):
            self.fail(f"{start.text}() needs one or more different columns.", start)
        return kind.of_call(tuple(arguments), settings)

    # Arithmetic.

    def sum(self) -> Expression:
        first, steps = self.product(), self.steps("+-", self.product)
        return Chain(first, steps) if steps else first

    def product(self) -> Expression:
        first, steps = self.signed(), self.steps("*/", self.signed)
        return Chain(first, steps) if steps else first

    def signed(self) -> Expression:
        if sign := self.accept("+-"):
            with self.nested():
                return Call("-", self.signed()) if sign == "-" else self.signed()
        base = self.atom()
        if not self.accept("^"):
            return base
        with self.nested():
            return Power(base, self.signed())

    def number(self, token: Token) -> float:
        if float(token.text) == float("inf"):
            self.fail("This number is too large.", token)
        return float(token.text)

    def atom(self) -> Expression:
        token = self.token
        if token.kind == "number":
            return Number(self.number(self.take()))
        called = self.at_name_before("(")
        if called and token.text != "I" and token.text not in FUNCTIONS:
            known = [*FUNCTIONS, *TERM_FUNCTIONS, "factor", "offset"]
            hint = suggestion(token.text.removeprefix("np."), known)
            self.fail(
                f"{quoted(token.text)} is not a function that can be used here.{hint} The "
                f"functions are I, {', '.join(FUNCTIONS)}."
            )
        if called or self.at("("):
            function = self.take().text if called else ""
            self.expect("(")
            with self.nested():
                inner = self.sum()
            self.expect(")")
            return Call(function, inner) if function else inner
        if token.kind not in ("name", "column"):
            self.unexpected("a column")
        self.names[token.text] = None
        return Name(self.take().text)
