import formulaic
import numpy as np
import pytest
from helpers import close, exact_least_squares, simulated

import fitline
from fitline.errors import FormulaError
from fitline.formula.expressions import text_of
from fitline.formula.parser import parse

TERMS = [
    "x * z",
    "x * g",
    "g + x:g",
    "x + x:g",
    "g * h",
    "x * g * h",
    "0 + g + x",
    "g - 1 + h",
    "x:z",
    "(x + z + g)**2",
    "x * z * g - x:z:g",
    "poly(x, 3)",
    "poly(x, 2) * g",
    "g + poly(x, 2):g",
    "0 + poly(x, 2)",
    "0 + g + poly(z, 3, raw=True)",
    "poly(x, 2):z",
    "I(x**2) + x",
    "x + I(x**3)",
    "log(x) * z",
    "I(x * z) + I(1 / x)",
    "poly(x, 2) * poly(z, 2)",
    "g + g:h",
    "1",
]


@pytest.mark.parametrize("terms", TERMS)
def test_columns_are_those_of_formulaic(terms):
    table = simulated(90).assign(z=lambda t: t.z.round())
    matrix = np.asarray(formulaic.model_matrix(terms, table))
    expected, se = exact_least_squares(matrix.T, table.y, table.w)
    model = fitline.fit(f"y ~ {terms}", table, weights="w")
    order = np.argsort(expected), np.argsort(model.coefficients["estimate"])
    close(model.coefficients["estimate"][order[1]], expected[order[0]], 1e-9)
    close(model.coefficients["se"][order[1]], se[order[0]], 1e-9)
    close(model.predict(table)["fit"], matrix @ expected, 1e-7)


def test_base_level_dot_and_backticks():
    table = simulated()[["y", "x", "g"]].rename(columns={"x": "a b"})
    model = fitline.fit("y ~ . - g + C(g, base='b') + `a b`^2", table)
    assert list(model.coefficients["term"]) == [
        "(Intercept)",
        "`a b`",
        'C(g, base = "b")a',
        'C(g, base = "b")c',
        "I(`a b`^2)",
    ]


def test_a_product_whose_margin_is_aliased_keeps_its_meaning():
    table = simulated().assign(copy=lambda t: 2 * t.x)
    model = fitline.fit("y ~ x + copy * z", table)
    close(
        np.delete(model.coefficients["estimate"], 2),
        fitline.fit("y ~ x + z + I(copy * z)", table).coefficients["estimate"],
    )


@pytest.mark.parametrize(
    ("formula", "problem"),
    [
        ("y ~ x +", "end of the formula"),
        ("y ~ (x", r"Expected '\)'"),
        ("y x", "no ~"),
        ("~ x", "left of the ~"),
        ("y ~ lg(x)", "Did you mean 'log'"),
        ("y ~ poly(x, 101)", "1 to 100"),
        ("y ~ 2 * x", "Only 0 and 1"),
        ("y ~ unit price", "backticks"),
        ("y ~ 0", "nothing to fit"),
        ("y ~ y", "both sides"),
        ("y ~ __import__('os')", "not a function"),
        ("y ~ " + "(" * 51 + "x" + ")" * 51, "50 deep"),
        ("y ~ x" + " " * 1_000_000, "limit"),
        ("y ~ " + "*".join(f"I(x+{i})" for i in range(40)), "too many terms"),
    ],
    ids=lambda value: value[:20],
)
def test_formula_errors(formula, problem):
    with pytest.raises(FormulaError, match=problem):
        fitline.fit(formula, simulated(10))


def test_an_error_points_at_its_place():
    with pytest.raises(FormulaError) as error:
        parse("y ~ a + * b")
    assert str(error.value).endswith("\n  y ~ a + * b\n          ^")


def test_printed_expressions_parse_back_to_themselves():
    r = np.random.default_rng(0)

    def expression(depth):
        if depth == 0:
            return r.choice(["a", "`b c`", "2", "0.5", "`d``e`"])
        a, b = expression(depth - 1), expression(r.integers(depth))
        return r.choice(
            [
                f"({a}) - {b}",
                f"{a} / ({b})",
                f"{a} * {b}",
                f"-{a}",
                f"({a})^{b}",
                f"log({a})",
                f"{a} + {b}",
            ]
        )

    for _ in range(300):
        tree = parse(f"I(a + {expression(4)}) ~ 1").response
        assert parse(f"{text_of(tree)} ~ 1").response == tree


def test_the_dot_can_be_subtracted_and_follows_a_new_response():
    table = simulated()[["y", "x", "z"]]
    assert list(fitline.fit("y ~ x - . + z", table).coefficients["term"]) == ["(Intercept)", "z"]
    swapped = fitline.fit("y ~ .", table).refit("x ~ .")
    assert list(swapped.coefficients["term"]) == ["(Intercept)", "y", "z"]
