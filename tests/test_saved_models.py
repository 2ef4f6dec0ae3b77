"""Models saved by earlier releases open whole. Add files to `saved_models`; never change one."""

import json

import pytest
from conftest import ROOT

import fitline
from fitline.tables.result import plain

FOLDER = ROOT / "tests" / "saved_models"


def assert_same(got, expected):
    if isinstance(expected, dict):
        for key in expected:
            assert_same(got[key], expected[key])
    elif isinstance(expected, list):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    else:
        assert got == (
            pytest.approx(expected, rel=1e-9) if isinstance(expected, float) else expected
        )


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.model.json")), ids=lambda path: path.name)
def test_results_and_predictions_are_unchanged(path, penguins):
    model = fitline.load(path)
    expected = json.loads(path.with_name(path.name.replace("model", "expected")).read_text())
    assert_same(model.to_dict(), expected["results"])
    predicted = model.predict(penguins, **expected["options"]).take(slice(None, None, 57))
    assert_same(plain(predicted), expected["predictions"])
