import json

import numpy as np
import pytest
from helpers import simulated

import fitline
from fitline.errors import DataError, ModelFileError, OptionError


def changed(column, row, value):
    table = simulated(40).astype({column: object if isinstance(value, str) else float})
    table.loc[row, column] = value
    return table


@pytest.mark.parametrize(
    ("formula", "table", "message"),
    [
        ("y ~ xx", simulated(), "no column 'xx'.*Did you mean 'x'"),
        ("y ~ x", simulated()[:0], "no rows"),
        ("y ~ x + z + w", simulated(3), "Too few rows.*4 coefficients.*3 usable rows"),
        ("y ~ x", changed("x", 7, np.inf), "'x', row 7.*infinite"),
        ("y ~ x", changed("w", 5, -1), "'w', row 5.*negative"),
        ("log(y) ~ x", changed("y", 9, -2), "log.y. has no finite value at row 9.*y = -2"),
        ("y ~ x", changed("x", 3, "oops"), "'x', row 3: 'oops' is not a number"),
        (
            "y ~ x + id",
            simulated(40).assign(id=[f"p{i}" for i in range(40)]),
            "'id' looks like an ID",
        ),
        ("g ~ x", simulated(), "use classify"),
        ("y ~ 0 + x", simulated().assign(x=0.0), "Every column of the model is zero"),
        ("y ~ x", simulated().assign(x=np.nan), "None of the 300 rows.*x in 300"),
        ("y ~ x", simulated().assign(x=lambda t: t.x * 1e200), "'x' are too large"),
        ("y ~ x", simulated().assign(x=lambda t: t.x * 1e-200), "'x' are too large or too small"),
        ("y ~ x", {"x": [1, 2], "y": [1, 2, 3], "w": [1, 1]}, "differ in length"),
        ("y ~ C(g, base='d')", simulated(), "base level 'd'"),
        ("y ~ poly(x, z, w, t, degree=50)", simulated(), "316,250 columns"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_message_names_the_cause(formula, table, message):
    with pytest.raises(DataError, match=message):
        fitline.fit(formula, table, weights="w")


def test_predict_answers_every_row():
    model = fitline.fit("y ~ log(x) + g", simulated(), weights="w")
    new = {
        "x": [2, None, 2, 9, -1, 2],
        "g": ["a", "a", "new", "b", "a", "c"],
        "w": [1, 1, 1, 1, 1, 0],
    }
    table = model.predict(new, "prediction")
    assert list(np.isnan(table["fit"])) == [False, True, True, False, True, False]
    starts = [
        "",
        "missing x",
        "unseen level 'new' of g",
        "extrapolation: x",
        "log(x) has no",
        "no interval",
    ]
    assert all(note.startswith(start) for note, start in zip(table["note"], starts, strict=True))
    assert table["note"][0] == ""
    assert len(model.predict({"x": [], "g": []})) == 0


def test_a_cell_that_was_never_seen_is_noted():
    table = simulated().query("g != 'c' or h != 'v'")
    notes = fitline.fit("y ~ g * h", table).predict({"g": ["c", "c"], "h": ["u", "v"]})["note"]
    assert list(notes) == ["", "extrapolation: the effect of gc:hv was not estimable"]


def test_damaged_and_newer_model_files(tmp_path):
    path = tmp_path / "model.json"
    fitline.fit("y ~ x", simulated()).save(path)
    text = path.read_text()
    for content, message in (
        (text[:-200], "cut short"),
        (text.replace('"n": 300', '"n": 301'), "checksum"),
        (json.dumps(json.loads(text) | {"version": 99}), "newer fitline"),
        ("x,y\n1,2\n", "not a fitline model"),
    ):
        path.write_text(content)
        with pytest.raises(ModelFileError, match=message):
            fitline.load(path)


def test_an_output_never_replaces_an_input(tmp_path):
    path = tmp_path / "data.csv"
    simulated().to_csv(path)
    (tmp_path / "link.csv").symlink_to(path)
    before = path.read_bytes()
    with pytest.raises(OptionError, match="is an input"):
        fitline.fit("y ~ x", path).save(tmp_path / "link.csv")
    assert path.read_bytes() == before
