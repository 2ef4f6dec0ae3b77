"""Models saved by earlier releases open whole. Add files to `saved_models`; never change one."""

import json

import numpy as np
import openpyxl
import pytest
from conftest import ROOT
from helpers import close, save_lines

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


def test_a_format_1_model_of_a_workbook_still_reads_percentages_as_fractions(tmp_path):
    """It was fitted on these very rows."""
    x = np.arange(1, 25)
    table, book = {"y": 2 * x + x % 3, "x": x / 100}, openpyxl.Workbook()
    for row in [["y", "x"], *zip(*table.values(), strict=True)]:
        book.active.append(row)
    for cell in book.active["B"][1:]:
        cell.number_format = "0%"
    book.save(path := tmp_path / "t.xlsx")
    model = fitline.load(FOLDER / "v1-workbook-percent.json")
    model.update(path).save(tmp_path / "m.json")
    for own in (model, fitline.load(tmp_path / "m.json")):
        close(own.predict(path)["fit"], fitline.fit("y ~ x", table).predict(table)["fit"])


def test_a_format_1_model_keeps_the_spelling_of_its_codes(tmp_path):
    """It was fitted on made-up rows in which y is about 0, 1 and 2 for these codes."""
    path = save_lines(tmp_path / "t.csv", "y,c", "0,1.1", "1,1.10", "2,2.0")
    model = fitline.load(FOLDER / "v1-codes.json")
    close(model.predict(path)["fit"], [0, 1, 2], 0, 0.01)
    assert model.update(path).stats.rank == 3


def key_paths(value, path=()):
    if isinstance(value, dict):
        return {path} | {p for key in value for p in key_paths(value[key], (*path, key))}
    items = value if isinstance(value, list) else []
    return {p for item in items for p in key_paths(item, path)}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("v2-*.model.json")), ids=lambda path: path.name)
def test_no_key_of_the_format_is_renamed_or_lost(path, tmp_path):
    fitline.load(path).save(again := tmp_path / "m.json")
    released, written = (key_paths(json.loads(file.read_text())) for file in (path, again))
    assert released <= written
