import io
import json
import subprocess
import sys

import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import close

import fitline

MAIN_JOB = "body_mass_g ~ poly(flipper_length_mm) + species + sex"


def test_the_main_job(run, penguins):
    status, out, _ = run("fit", penguins, MAIN_JOB)
    assert status == 0
    for expected in (
        "body_mass_g = ",
        "chosen by BIC",
        "speciesGentoo",
        "adjusted R2",
        "Dropped 11 of 344 rows",
    ):
        assert expected in out


def test_json_agrees_with_statsmodels(run, penguins):
    result = json.loads(run("fit", "--json", penguins, "body_mass_g ~ species + bill_length_mm")[1])
    expected = smf.ols("body_mass_g ~ species + bill_length_mm", pd.read_csv(penguins)).fit()
    close([row["estimate"] for row in result["coefficients"]], expected.params)
    close(result["stats"]["r2"], expected.rsquared)


def test_predict_keeps_every_row_and_column(run, penguins, tmp_path):
    run("fit", penguins, MAIN_JOB, "--save", tmp_path / "m.json")
    arguments = "predict", tmp_path / "m.json", penguins, "--interval", "prediction"
    printed = pd.read_csv(io.StringIO(run(*arguments)[1]))
    original = pd.read_csv(penguins)
    assert printed[original.columns].equals(original)
    assert printed.fit.isna().sum() == printed.note.notna().sum() == 11
    for name, read in (("p.csv", pd.read_csv), ("p.parquet", pd.read_parquet)):
        run(*arguments, "-o", tmp_path / name)
        close(read(tmp_path / name).high, printed.high)
    assert json.loads(run(*arguments, "--json")[1])["predictions"][3]["fit"] is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["body_mass ~ sex"], "Did you mean 'body_mass_g'"),
        (["body_mass_g ~ sex", "--se", "HC9"], "se must be one of"),
        (["body_mass_g ~ sex", "--save", "no/such/folder/m.json"], "folder does not exist"),
        (["body_mass_g"], "must be a formula"),
    ],
)
def test_bad_input_gives_one_message(run, penguins, arguments, message):
    status, out, err = run("fit", penguins, *arguments)
    assert (status, out) == (1, "")
    assert message in err


def test_a_small_fit_imports_nothing_heavy(penguins):
    script = (
        f"from fitline.cli.main import main; import sys; main(['fit', {str(penguins)!r}, "
        f"{MAIN_JOB!r}]); print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"numba", "sklearn", "pandas", "scipy.stats", "matplotlib", "pyarrow"} & set(loaded)


@pytest.mark.parametrize("copies", [1, 5000])
@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_predict_copies_awkward_cells_from_any_file(ending, copies, run, tmp_path):
    fitline.fit("y ~ x", {"x": [1, 2, 4], "y": [2, 4, 8]}).save(tmp_path / "m.json")
    table = pd.DataFrame(
        {
            "x": [1.0, None, -2.5, 3.0],
            "whole": [-1, 2, 3, 4],
            "text": ['say "é", twice', None, "-inf", "=1+1"],
            "day": pd.to_datetime(["2025-01-01 10:00:00"] * 4),
        }
    )
    table, path = pd.concat([table] * copies, ignore_index=True), tmp_path / f"new.{ending}"
    getattr(table, f"to_{ending}")(path, index=False)
    status, out, _ = run("predict", tmp_path / "m.json", path)
    assert status == 0 and out.splitlines()[:5] == [
        "x,whole,text,day,fit,note",
        '1.0,-1,"say ""é"", twice",2025-01-01 10:00:00,2.0,',
        ",2,,2025-01-01 10:00:00,,missing x",
        "-2.5,3,'-inf,2025-01-01 10:00:00,-5.0,extrapolation: x is outside 1 to 4",
        "3.0,4,'=1+1,2025-01-01 10:00:00,6.0,",
    ]
    assert out.splitlines()[1:] == out.splitlines()[1:5] * copies
    assert run("predict", tmp_path / "m.json", path, "-o", tmp_path / "out.parquet")[0] == 0
    close(pd.read_parquet(tmp_path / "out.parquet").fit, 2 * table.x)


def test_predict_loses_no_cell_of_files_that_differ(run, tmp_path):
    fitline.fit("y ~ x", {"x": [1, 2, 4], "y": [2, 4, 8]}).save(saved := tmp_path / "m.json")
    first = {"x": [1], "code": [5], "size": [1], "late": [None], "id": [12345678901.0]}
    pd.DataFrame(first).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"X": [2], "size": [1.5], "late": [True]}).to_parquet(tmp_path / "b.parquet")
    (tmp_path / "c.csv").write_text("x,code,,,code\n3,007,p,q;=1+1,-$12\n")
    arguments = "predict", saved, *(tmp_path / name for name in ("a.parquet", "b.parquet", "c.csv"))
    assert run(*arguments, "-o", "-")[1].splitlines() == [
        "x,code,size,late,id,,_2,code_2,fit,note",
        "1,5,1.0,,12345678901.0,,,,2.0,",
        "2,,1.5,True,,,,,4.0,",
        "3,007,,,,p,q;'=1+1,-$12,6.0,",
    ]
    run(*arguments, "-o", tmp_path / "out.parquet")
    written = pd.read_parquet(tmp_path / "out.parquet")
    assert written.code[2] == "007" and written["size"][1] == 1.5 and written.late[1]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_large_file_ends_and_pads_as_a_small_one_does(newline, run, tmp_path):
    fitline.fit("y ~ x", {"x": [1, 2, 4], "y": [2, 4, 8]}).save(saved := tmp_path / "m.json")
    for rows in (2, 20_000):
        (path := tmp_path / "new.csv").write_text(
            "x,t\n" + "1, a\n" * rows + "\n\n", newline=newline
        )
        assert run("predict", saved, path)[1] == "x,t,fit,note\n" + "1,a,2.0,\n" * rows
        tally = fitline.fit("x ~ 1", path).rows
        assert (tally.total, tally.blank_lines) == (rows, 2)


def test_a_table_that_ends_in_a_label_and_a_note_is_not_overwritten(run, penguins, tmp_path):
    run("fit", penguins, "body_mass_g ~ sex", "--no-check", "--save", tmp_path / "m.json")
    (own := tmp_path / "labels.csv").write_text(text := "id,label,note\n1,cat,blurred\n")
    status, _, err = run("predict", tmp_path / "m.json", penguins, "-o", own)
    assert status == 1 and "was not overwritten" in err and own.read_text() == text


def test_predict_replaces_round_predictions_beside_an_escaped_heading(run, tmp_path):
    (table := tmp_path / "t.csv").write_text("x,+/-,y\n1,1,3\n2,1,5\n3,1,7\n4,1,9\n")
    run("fit", table, "y ~ x", "--save", saved := tmp_path / "m.json")
    for _ in range(2):
        assert run("predict", saved, table, "-o", tmp_path / "p.csv")[0] == 0
