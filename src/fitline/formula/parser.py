"""A recursive-descent parser for formulas. Nothing in a formula is ever run as Python."""

import math
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TypeVar

from fitline.core import MAX_DEGREE
from fitline.errors import FormulaError, quoted, suggestion
from fitline.formula.bases import TERM_FUNCTIONS
from fitline.formula.bases.basis import Basis
from fitline.formula.bases.levels import Category
from fitline.formula.expressions import (
    DATE_PARTS,
    DERIVED,
    FUNCTIONS,
    Call,
    Chain,
    Derived,
    Expression,
    Name,
    Number,
    Power,
    names_behind,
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
from fitline.formula.tokens import COMPARISONS, Cursor, Token
from fitline.tables.block import Field
from fitline.tables.parse.numbers import number_label

MAX_LENGTH = 1_000_000
MAX_NESTING = 50

_TRUTHS = {"True": True, "TRUE": True, "T": True, "False": False, "FALSE": False, "F": False}
Operand = TypeVar("Operand")


_ALIKE = {
    **dict.fromkeys(("bs", "cr", "rcs", "spline"), "ns"),
    **dict.fromkeys(("te", "ti", "lo", "loess", "smooth", "pspline"), "s"),
    **dict.fromkeys(("standardize", "standardise", "zscore", "center", "centre"), "scale"),
    **dict.fromkeys(("shift", "l", "L"), "lag"),
    **dict.fromkeys(("as.factor", "Treatment", "relevel"), "C"),
    **dict.fromkeys(("wday", "weekdays", "dayofweek"), "weekday"),
    **dict.fromkeys(("ifelse", "as.numeric", "cut", "pow"), "I"),
    "ln": "log",
}


def parse(text: str, pi_is_column: bool = True) -> Formula:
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
    return _parsed(text, pi_is_column)


def parse_equation(text: str) -> list[Expression]:
    """The sides of a = b, or of a = b = c."""
    parser = _Parser(text[:MAX_LENGTH], True)
    first, steps = parser.sum(), parser.steps(("=", "=="), parser.sum)
    if parser.token.kind != "end":
        parser.unexpected("an operator such as + or =")
    return [first, *(side for _, side in steps)]


@lru_cache(maxsize=8)
def _parsed(text: str, pi_is_column: bool) -> Formula:
    return _Parser(text, pi_is_column).formula()


class _Parser(Cursor):
    def __init__(self, text: str, pi_is_column: bool) -> None:
        super().__init__(text)
        self.pi_is_column, self.depth = pi_is_column, 0
        self.offsets: list[Expression] = []
        self.names: dict[str, None] = {}  # dicts serve as sets that keep their order
        self.derived: dict[Derived, None] = {}

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.depth += 1
        if self.depth > MAX_NESTING:
            self.fail(f"The formula is nested more than {MAX_NESTING} deep.")
        yield
        self.depth -= 1

    def steps(
        self, signs: Container[str], operand: Callable[[], Operand]
    ) -> tuple[tuple[str, Operand], ...]:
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
        absorbed = self.absorbed() if self.accept("|") else ()
        if self.token.kind != "end":
            self.unexpected("an operator such as +")
        names, offsets, derived = tuple(self.names), tuple(self.offsets), tuple(self.derived)
        return Formula(self.text, response, right, names, offsets, absorbed, derived)

    def absorbed(self) -> tuple[Name, ...]:
        first, steps = self.cell(), self.steps("+", self.cell)
        return tuple(dict.fromkeys((first, *(name for _, name in steps))))

    def cell(self) -> Name:
        """firm, or industry:year for each pair of their levels."""
        first, steps = self.grouping(), self.steps(":^", self.grouping)
        names = first, *(name for _, name in steps)
        return self.derive(":".join(map(text_of, names)), ":", *names) if steps else first

    def grouping(self) -> Name:
        start, called = self.token, self.calls("C", "factor")
        if called:
            self.take()
        column = self.atom()
        if not isinstance(column, Name):
            self.fail("After the | come the columns whose levels are absorbed.", start)
        return column

    def derive(self, text: str, function: str, *arguments: Expression | str) -> Derived:
        column = Derived(text, function, arguments)
        self.derived[column] = None
        return column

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
        first, steps = self.interaction(), self.steps("*/", self.interaction)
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
        field = Field(column.name, "category")
        return Category(text, (), field, base, is_derived=isinstance(column, Derived))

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
        if not kind.IS_MULTIVARIATE and len(arguments) > 1:
            self.fail(f"{start.text}() takes one column. For two, cross them with *.", start)
        return kind.of_call(tuple(arguments), settings)

    # Arithmetic.

    def either(self) -> Expression:
        return self.joined("|", lambda: self.joined("&", self.comparison))

    def joined(self, sign: str, operand: Callable[[], Expression]) -> Expression:
        first = operand()
        if not self.accept(sign):
            return first
        with self.nested():
            rest = self.joined(sign, operand)
        return self.derive(f"I({_bare(first, sign)} {sign} {_bare(rest, sign)})", sign, first, rest)

    def comparison(self) -> Expression:
        start, left = self.token, self.sum()
        if not (sign := self.accept(COMPARISONS)):
            return left
        right: Expression | str
        if self.token.kind == "string":
            if not isinstance(left, Name):
                self.fail("Only a column can be compared with text.", start)
            right = self.take().text
            text = '"' + right.replace('"', '""') + '"'
        elif self.token.kind == "name" and self.token.text.upper() in ("TRUE", "FALSE"):
            text = self.take().text.upper()
            right = Number(float(text == "TRUE"))
        else:
            text = text_of(right := self.sum())
        if not any(names_behind(left)) and not any(names_behind(right)):
            self.fail("This names no column.", start)
        return self.derive(f"I({text_of(left)} {sign} {text})", sign, left, right)

    def derived_call(self) -> Derived:
        function, _, start = self.take().text, self.take(), self.token
        with self.nested():
            arguments = [self.require_column(self.sum(), start)]
        if function in DATE_PARTS and not isinstance(arguments[0], Name):
            self.fail(f"{function}() takes the name of a column of dates.", start)
        if function == "lag" and self.accept(","):
            arguments.append(Number(self.whole_number("The lag")))
        self.expect(")")
        return self.derive(
            f"{function}({', '.join(map(text_of, arguments))})", function, *arguments
        )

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
        if self.calls(*DERIVED):
            return self.derived_call()
        called = self.at_name_before("(")
        if called and token.text != "I" and token.text not in FUNCTIONS:
            self.fail(_unknown_function(token.text))
        if called or self.at("("):
            function = self.take().text if called else ""
            self.expect("(")
            with self.nested():
                inner = self.either()
            self.expect(")")
            is_bare = not function or (function == "I" and _is_condition(inner))
            return inner if is_bare else Call(function, inner)
        if token[:2] == ("name", "pi") and not self.pi_is_column:
            self.take()
            return Number(math.pi)
        if token.kind not in ("name", "column"):
            self.unexpected("a column")
        self.names[token.text] = None
        return Name(self.take().text)


def _is_condition(node: Expression) -> bool:
    return isinstance(node, Derived) and node.function in (*COMPARISONS, "&", "|")


def _bare(node: Expression, sign: str) -> str:
    """An operand of & or |, without the I() that a condition has when it stands alone."""
    if not isinstance(node, Derived) or not _is_condition(node):
        return text_of(node)
    return node.name[1:] if (node.function, sign) == ("|", "&") else node.name[2:-1]


def _unknown_function(name: str) -> str:
    terms, inner = [*TERM_FUNCTIONS, "C", "factor", "offset"], ["I", *FUNCTIONS, *DERIVED]
    if name in terms:
        return f"{name}() makes a term of its own, and cannot be used in arithmetic."
    plain = name.removeprefix("np.")
    hint = suggestion(_ALIKE.get(plain, plain), [*terms, *inner])
    return (
        f"{quoted(name)} is not a function that can be used here.{hint} The functions are "
        f"{', '.join((*inner, *terms))}."
    )
