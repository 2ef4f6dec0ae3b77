"""Headers, quotes and lines that are not data."""

import os
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest
from helpers import close, same_fit, save_lines, slope

import fitline
from fitline import Reading
from fitline.errors import DataError, OptionError

pytestmark = pytest.mark.usefixtures("small_chunks")
SIZES = pytest.mark.parametrize("n", [60, 12_000])


def pairs(n):
    return [(2 * (i % 97) + i % 3 + 0.5, i % 97 + 0.25) for i in range(n)]


def rows(n, sep=","):
    return [f"{y}{sep}{x}" for y, x in pairs(n)]


def clean_fit(n, y="y", x="x"):
    return fitline.fit(f"{y} ~ {x}", dict(zip((y, x), np.array(pairs(n)).T, strict=True)))


def advice(message):
    return shlex.split(re.search(r"--skip-lines \S+", message)[0])


@SIZES
@pytest.mark.parametrize("strays", [('"Best buy', '12" pipe'), ('"', '"')])
@pytest.mark.parametrize("gap", [1, 40])
def test_stray_quotes_swallow_no_rows(tmp_path, n, strays, gap):
    notes = {n - 50: strays[0], n - 50 + gap: strays[1]}
    lines = (f"{row},{notes.get(i, 'ok')}" for i, row in enumerate(rows(n)))
    with pytest.raises(DataError, match=f"Line {n - 48} .*stray quote"):
        fitline.fit("y ~ x", save_lines(tmp_path / "t.csv", "y,x,note", *lines))


@SIZES
@pytest.mark.parametrize("first", ["id", '"Sample\nID"'])
def test_wrapped_cells_among_inch_marks(tmp_path, n, first):
    notes = ['"two\nlines, here"', '12" pipe', "ok", '"said ""no"""', "ok", "ok", "ok"]
    lines = (f"{i},{row},{notes[i % 7]}" for i, row in enumerate(rows(n)))
    path = save_lines(tmp_path / "t.csv", f"{first},y,x,note", *lines)
    same_fit(fitline.fit("y ~ x", path), clean_fit(n))


@pytest.mark.parametrize("padding", range(0, 30, 3))
def test_a_quote_near_the_end_of_a_chunk(tmp_path, padding):
    lines = (f'{row},"a\nb"' for row in rows(4000))
    path = save_lines(tmp_path / "t.csv", "y,x,n" + "e" * padding, *lines)
    same_fit(fitline.fit("y ~ x", path), clean_fit(4000))


@SIZES
@pytest.mark.parametrize("sep", [" ", "\t", ",", ";"])
@pytest.mark.parametrize(
    "top", ["# y{0}x", "#y{0}x", '# A 12" dish\n#\n# y{0}x', "# y{0}x\n# m{0}s"]
)
def test_names_in_a_comment(tmp_path, n, sep, top):
    path = save_lines(tmp_path / "t.txt", top.format(sep), *rows(n, sep))
    same_fit(fitline.fit("y ~ x", path), clean_fit(n))


def test_a_column_may_be_called_by_a_hash(tmp_path):
    for sep in (",", " "):
        lines = (f"{i}{sep}{row}" for i, row in enumerate(rows(30, sep), 1))
        path = save_lines(tmp_path / "t.txt", sep.join("#yx"), *lines)
        same_fit(fitline.fit("y ~ x", path), clean_fit(30))


@SIZES
@pytest.mark.parametrize("sep", [" ", "\t", ","])
@pytest.mark.parametrize("top", [[], ["# measured in 2020"]])
def test_no_header(tmp_path, n, sep, top):
    path = save_lines(tmp_path / "t.data", *top, *rows(n, sep))
    model = fitline.fit("V1 ~ V2", path)
    same_fit(model, clean_fit(n, "V1", "V2"))
    assert "has no header" in str(model)
    assert len(model.predict(path)) == n


def test_a_first_line_that_could_be_either(tmp_path, run):
    path = save_lines(tmp_path / "t.csv", "0,1", *rows(20))
    with pytest.raises(DataError, match="--no-header"):
        fitline.fit("V1 ~ V2", path)
    assert "21 rows" in run("fit", path, "V1 ~ V2", "--no-header", "--no-check")[1]
    assert fitline.fit("`0` ~ `1`", path).rows.used == 20


def test_remarks_at_the_end_of_aligned_rows(tmp_path):
    remarks = [""] * 25 + ["  Provisional"] * 4 + ["  new site"]
    lines = (f"{y:8}{x:8}{remark}" for (y, x), remark in zip(pairs(30), remarks, strict=True))
    path = save_lines(tmp_path / "t.txt", "       y       x", *lines)
    same_fit(fitline.fit("y ~ x", path), clean_fit(30))


@SIZES
@pytest.mark.parametrize("label", ["Subtotal", "North Total", "Total"])
def test_one_message_names_all_the_totals(tmp_path, run, n, label):
    lines = []
    for block in np.array_split(pairs(n), 6):
        lines += [f"a,{y},{x}" for y, x in block] + ["{},{},{}".format(label, *block.sum(axis=0))]
    path = save_lines(tmp_path / "t.csv", "item,y,x", *lines)
    status, _, message = run("fit", path, "y ~ x")
    assert status == 1
    assert "totals" in message
    same_fit(
        fitline.fit("y ~ x", path, reading=Reading(skip_lines=advice(message)[1:])), clean_fit(n)
    )
    assert fitline.fit("y ~ x", path, reading=Reading(keep_totals=True)).rows.used == n + 6


@SIZES
def test_a_name_with_total_in_it_is_data(tmp_path, n):
    lines = (f"{'Total Recall' if i % 20 == 9 else 'Up'},{row}" for i, row in enumerate(rows(n)))
    same_fit(fitline.fit("y ~ x", save_lines(tmp_path / "t.csv", "film,y,x", *lines)), clean_fit(n))


@SIZES
@pytest.mark.parametrize(
    "between", [["", "Annual figures", "y,x"], ["", "y,x"], [",", "Annual,", "y,x"]]
)
def test_a_second_table_is_left_out_whole(tmp_path, run, n, between):
    path = save_lines(tmp_path / "t.csv", "y,x", *rows(n), *between, "900,1", "800,2", "", "Notes")
    message = run("fit", path, "y ~ x")[2]
    assert "another table" in message
    same_fit(
        fitline.fit("y ~ x", path, reading=Reading(skip_lines=advice(message)[1:])), clean_fit(n)
    )


def test_advice_on_one_file_leaves_the_others_whole(tmp_path, run):
    a = save_lines(tmp_path / "a.csv", "y,x", *rows(30))
    b = save_lines(tmp_path / "b.csv", "y,x", "kg,m", *rows(30))
    message = run("fit", tmp_path / "*.csv", "y ~ x")[2]
    assert "60 rows" in run("fit", tmp_path / "*.csv", "y ~ x", "--no-check", *advice(message))[1]
    with pytest.raises(OptionError, match="not among the files"):
        fitline.fit("y ~ x", [a, b], reading=Reading(skip_lines=["c.csv:2"]))


def test_ranges_of_lines(tmp_path):
    path = save_lines(tmp_path / "t.csv", "y,x", *rows(30))
    for skipped in (["12-20", "21-"], ["12-31"], [range(12, 32)], ["t.csv:12,13-"]):
        same_fit(fitline.fit("y ~ x", path, reading=Reading(skip_lines=skipped)), clean_fit(10))


def test_a_hint_can_be_followed(tmp_path):
    path = save_lines(tmp_path / "t.csv", "y,J-D", *(f"{i},{i % 3}" for i in range(20)), "1,abc")
    with pytest.raises(DataError, match="'abc'") as raised:
        fitline.fit("y ~ `J-D`", path)
    [hint] = shlex.split(re.search(r"write (\S+) in the formula", str(raised.value))[1])
    assert fitline.fit(f"y ~ {hint}", path).stats.rank == 4


@pytest.mark.parametrize("level", ["Ü", "é", "✓", "°", "Ж", "中"])
@pytest.mark.parametrize("n", [8, 400])
def test_valid_utf8_is_utf8(tmp_path, level, n):
    lines = (f"{i % 5},{level if i % 6 == 1 else 'A'}" for i in range(n))
    model = fitline.fit("y ~ g", save_lines(tmp_path / "t.csv", "y,g", *lines))
    assert model.coefficients["term"][1] == "g" + level


def test_redirected_predictions_are_utf8_under_any_code_page(tmp_path):
    path = save_lines(tmp_path / "t.csv", "y,x,town", *(f"{row},Łódź" for row in rows(9)))
    model = fitline.fit("y ~ x", path)
    close(slope(model), 2, 0.1)
    model.save(tmp_path / "m.json")
    command = [sys.executable, "-m", "fitline", "predict", tmp_path / "m.json", path]
    done = subprocess.run(
        command, capture_output=True, check=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert done.stdout.decode().count("Łódź") == 9


@SIZES
@pytest.mark.parametrize("sep", ["\t", "|"])
def test_spaces_and_empty_cells_do_not_make_a_file_an_aligned_one(tmp_path, n, sep):
    def path(heading, line):
        lines = (line(i, row).replace(",", sep) for i, row in enumerate(rows(n), 1))
        return save_lines(tmp_path / "t.txt", heading.replace(",", sep), *lines)

    for heading, line in (
        ("id,y,x,dose", lambda i, row: f"{i},{row},5 mg"),
        ("site,y,x", lambda i, row: f"Site {i % 3},{row}"),
        ("y,x,lag,id", lambda i, row: f"{row},{i - 1 or ''},{i}"),
    ):
        same_fit(fitline.fit("y ~ x", path(heading, line)), clean_fit(n))


@pytest.mark.parametrize(
    ("heading", "line"),
    [
        ("site        y   x", lambda i: f"Plot {'AB'[i % 2]}    {i:3} {i % 7:3}"),
        ("                  x   y", lambda i: f"2024-01-{i:02} 05:00:00 {i % 7:3}"),
        (" id   y    dose   x", lambda i: f"{i:3} {i % 7:3}   >= 50 {i % 5:3}"),
        ("  y   x", lambda i: f"{i:3} {i % 7:3} {'kg' if i % 2 else 'g'}"),
        ("  y   x", lambda i: f"{i:3} {i % 7:3}{' million' * (i % 2)}"),
    ],
)
def test_no_part_of_an_aligned_cell_is_dropped(tmp_path, heading, line):
    with pytest.raises(DataError, match=r"Line 2 .* cells, but the header has"):
        fitline.fit("y ~ x", save_lines(tmp_path / "t.txt", heading, *map(line, range(1, 20))))


@SIZES
def test_a_row_that_is_commented_out_is_not_fitted(tmp_path, run, n):
    lines = [f"{i},{row}" for i, row in enumerate(rows(n))]
    lines[-9:-9] = ["# 5,900,900", "#6,900,900"]
    path = save_lines(tmp_path / "t.csv", "id,y,x", *lines)
    skipped = advice(run("fit", path, "y ~ x")[2])[1:]
    same_fit(fitline.fit("y ~ x", path, reading=Reading(skip_lines=skipped)), clean_fit(n))
    ranked = (f"#{i},{row}" for i, row in enumerate(rows(n)))
    same_fit(fitline.fit("y ~ x", save_lines(path, "rank,y,x", *ranked)), clean_fit(n))
