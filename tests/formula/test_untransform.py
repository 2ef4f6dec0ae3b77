"""A transform of the response is undone exactly, or left as it is."""

import numpy as np
import pytest
from helpers import close

import fitline

Y = np.linspace(1, 5, 20)


@pytest.mark.parametrize(
    ("left", "y", "transformed", "expected"),
    [
        ("I(y^2)", Y, Y**2, Y),
        ("I(3 - 2/y)", Y, 3 - 2 / Y, Y),
        ("I(2 + 3 * y)", Y, 2 + 3 * Y, Y),
        ("I(1/(y - 10))", Y, 1 / (Y - 10), Y),
        ("I(1/log(y))", Y / 10, 1 / np.log(Y / 10), Y / 10),
        ("I((y + 10)^0.5)", Y - 3, (Y + 7) ** 0.5, Y - 3),
        ("I((y + 10)^2)", Y - 3, (Y + 7) ** 2, Y - 3),
        ("I((y - 3)^2)", Y, (Y - 3) ** 2, (Y - 3) ** 2),
        ("I((y - 10)^3)", Y, (Y - 10) ** 3, (Y - 10) ** 3),
    ],
)
def test_a_perfect_fit_gives_back_the_response(left, y, transformed, expected):
    table = {"x": transformed, "y": y}
    close(fitline.fit(f"{left} ~ x", table).predict(table, scale="original")["fit"], expected)
