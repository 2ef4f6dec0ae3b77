"""No output replaces a user's file, no update is lost, and printed advice runs as it stands."""

import os
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from helpers import simulated

import fitline
from fitline.errors import OptionError

COMMAND = [sys.executable, "-m", "fitline"]


@pytest.fixture
def tables(tmp_path):
    paths = [tmp_path / name for name in ("jan.csv", "feb.csv")]
    for seed, path in enumerate(paths):
        simulated(40, seed).to_csv(path, index=False)
    fitline.fit("y ~ x", paths[0]).save(tmp_path / "m.json")
    return *paths, tmp_path / "m.json"


def test_a_command_replaces_only_its_own_kind(run, tables, tmp_path):
    jan, feb, saved = tables
    before = jan.read_bytes(), saved.read_bytes()
    for arguments in (
        ("fit", "--save", jan, feb, "y ~ x"),
        ("fit", "--report", jan, feb, "y ~ x"),
        ("fit", "--report", saved, feb, "y ~ x"),
        ("classify", "--save", jan, feb, "g ~ x"),
        ("update", saved, "--save", jan, feb),
        ("predict", saved, "-o", jan, feb),
    ):
        status, _, err = run(*arguments)
        assert status == 1 and "was not overwritten" in err
    assert (jan.read_bytes(), saved.read_bytes()) == before

    (tmp_path / "c.json").touch()
    for _ in range(2):
        assert (
            run("classify", feb, "g ~ x", "--method", "neighbors", "--save", tmp_path / "c.json")[0]
            == 0
        )
        assert (
            run("predict", tmp_path / "c.json", feb, "--neighbors", "-o", tmp_path / "p.csv")[0]
            == 0
        )
        assert (
            run("predict", saved, feb, "--interval", "prediction", "-o", tmp_path / "p.csv")[0] == 0
        )
        assert run("predict", saved, feb, "-o", tmp_path / "p.parquet")[0] == 0


def test_python_replaces_only_its_own_kind(tables, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = fitline.fit("y ~ x", "jan.csv")
    monkeypatch.chdir(tmp_path.parent)
    (page := tmp_path / "notes.html").write_text("<!doctype html><body>mine")
    (settings := tmp_path / "settings.json").write_text('{"format": "mine"}')
    for write in (model.save, model.report):
        for path in (tables[0], page, settings):
            with pytest.raises(
                OptionError, match="input" if path == tables[0] else "is not a fitline"
            ):
                write(path)
    model.report(tmp_path / "r.html")
    model.report(tmp_path / "r.html")


def test_a_redirected_input_is_not_replaced(run, tables, tmp_path):
    run("predict", tables[2], tables[0], "-o", scored := tmp_path / "scored.csv")
    before = scored.read_bytes()
    with scored.open() as stream:
        done = subprocess.run(
            [*COMMAND, "predict", tables[2], "-", "-o", scored], stdin=stream, capture_output=True
        )
    assert b"is an input" in done.stderr and scored.read_bytes() == before


def test_updates_at_once_all_count(tables):
    _, feb, saved = tables
    runs = [
        subprocess.Popen([*COMMAND, "update", saved, feb], stdout=subprocess.DEVNULL)
        for _ in range(4)
    ]
    assert [run.wait(60) for run in runs] == [0] * 4
    assert fitline.load(saved).stats.n == 5 * 40
    assert sorted(os.listdir(saved.parent)) == ["feb.csv", "jan.csv", "m.json"]


def test_a_run_fails_only_if_it_saved_nothing(run, tables, tmp_path):
    _, feb, saved = tables
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run([*COMMAND, "update", saved, feb], stdout=writer).returncode == 0
    os.close(writer)
    assert fitline.load(saved).stats.n == 80
    status, _, error = run("fit", feb, "y ~ z", "--save", saved, "--report", tmp_path / ("r" * 300))
    assert status == 1 and "name too long" in error
    assert fitline.load(saved).formula == "y ~ x"


def in_a_shell(command, folder):
    """The words that bash makes of a command."""
    done = subprocess.run(
        ["bash", "-c", f"printf '%s\\0' {command}"], cwd=folder, capture_output=True, check=True
    )
    return done.stdout.decode().split("\0")[:-1]


@pytest.mark.skipif(not shutil.which("bash"), reason="it needs bash")
@pytest.mark.parametrize(
    "cell",
    ["it's $(echo RAN)", "`echo RAN`", "-x-", "a\\b*", "é\tb'\x1b[0m!", "long " * 30 + "$HOME"],
)
def test_advice_runs_as_it_stands(cell, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = simulated()[["y", "x"]].astype(object)
    table.loc[5, "x"] = cell
    table.to_csv("-it's.csv", index=False)
    arguments = "fit", "./-it's.csv", "y ~ x"
    advice = in_a_shell(
        re.search(r"with (--missing.*?) \(in Python", run(*arguments)[2])[1], tmp_path
    )
    status, out, _ = run(*arguments, *advice)
    assert status == 0 and "Used 299 rows" in out
    remedy = in_a_shell(re.search(r"fitline (fit .*)", out)[1], tmp_path)
    assert "Used 299 rows" in run(*remedy)[1]


@pytest.mark.parametrize(
    "text",
    [
        "shoe,fit,note\nboot,tight,keep me\n",
        "shoe,fit,note\nboot,4.5,\n",
        "x,fit,note\n1,4,\n",
        "x,fit,note\n1,0.1234567890123,checked by me\n",
        "id,label,share_price,note\n1,cat,12.5,\n",
        "1.5,2.5\n",
    ],
)
@pytest.mark.parametrize("name", ["mine.csv", "mine.parquet"])
def test_a_table_with_the_headings_of_predictions_is_kept(text, name, run, tables, tmp_path):
    (own := tmp_path / name).write_text(text)
    if name.endswith("parquet"):
        pd.read_csv(own).to_parquet(own)
    before = own.read_bytes()
    status, _, error = run("predict", tables[2], tables[0], "-o", own)
    assert status == 1 and "was not overwritten" in error and own.read_bytes() == before


@pytest.mark.parametrize("name", ["p.csv", "p.parquet"])
def test_round_predictions_with_notes_are_replaced(name, run, tmp_path):
    fitline.fit("y ~ log2(x) + g", {"x": [1, 2, 4], "y": [1, 2, 4], "g": list("aab")}).save(
        saved := tmp_path / "m.json"
    )
    (rows := tmp_path / "t.csv").write_text("x,g,fit\n2,a,1\n8,a,1\n-1,a,1\n,b,1\n1,c,1\n")
    assert [run("predict", saved, rows, "-o", tmp_path / name)[0] for _ in range(2)] == [0, 0]
