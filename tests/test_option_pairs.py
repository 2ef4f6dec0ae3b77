"""Each option of `fit`, alone and in pairs, changes the result or is refused, through both
doors.
"""

import json
from itertools import combinations

import pytest
from helpers import simulated

import fitline
from fitline.errors import OptionError

FORMULA = "y ~ poly(x) + z + g"
OPTIONS = [
    {"weights": "w"},
    {"se": "HC2"},
    {"cluster": "g"},
    {"lag": 2},
    {"order": "t"},
    {"errors": "ar1"},
    {"loss": "huber"},
    {"penalty": "elasticnet"},
    {"alpha": 0.1},
    {"l1_ratio": 0.9},
    {"solver": "gd"},
    {"by": "h"},
    {"criterion": "cv"},
    {"max_degree": 1},
]
PAIRS = [(a, b) for a, b in combinations([{}, *OPTIONS], 2)]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    simulated(120).to_csv(path := tmp_path_factory.mktemp("pairs") / "t.csv", index=False)
    return path


def outcome(path, options):
    """Everything that a user could see of a fit, or None if it is refused."""
    try:
        model = fitline.fit(FORMULA, path, **options)
    except OptionError:
        return None
    single = model["u"] if "by" in options else model
    return model.to_dict(), single.to_dict(), single.check(remedies=False).to_dict()


@pytest.mark.parametrize(("first", "second"), PAIRS, ids=lambda options: "".join(options))
def test_no_option_is_ignored(first, second, path, run, tmp_path):
    both = outcome(path, first | second)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in (first | second).items()]
    status, out, _ = run(
        "fit", path, FORMULA, *flags, "--json", "--no-check", "--save", tmp_path / "m.json"
    )
    assert status == (both is None)
    if both is not None:
        assert both != outcome(path, first) and (not first or both != outcome(path, second))
        assert json.loads(out) == both[0]
        assert str(fitline.load(tmp_path / "m.json")).count("\n") > 5
