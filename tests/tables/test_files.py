"""Files as people save them give the result of the clean file, or a message that names the
cause.
"""

import csv
import gzip
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import close, same_fit, simulated

import fitline
from fitline import Reading
from fitline.cli import predicting
from fitline.errors import DataError
from fitline.tables.read import text_file

FORMULA = "price ~ share + día + town"


def clean_table(n):
    t = simulated(n)
    table = pd.DataFrame(
        {
            "price": (t.y * 100).round(2),
            "share": (t.x - 2).round(1),
            "día": pd.Timestamp("2024-01-01") + pd.to_timedelta(t.t % 300, "D"),
            "town": t.g.map({"a": "None", "b": "Zürich", "c": "Köln"}),
        }
    )
    table.loc[[3, n - 2], "share"] = np.nan
    return table


def text(table, sep=",", **formats):
    cells = table.assign(
        **{name: table[name].map(form, na_action="ignore") for name, form in formats.items()}
    )
    return cells.to_csv(index=False, sep=sep)


def european(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


SAVED = {
    "semicolons and decimal commas": lambda t: t.to_csv(index=False, sep=";", decimal=","),
    "european thousands": lambda t: text(t, ";", price=european, share=european),
    "tabs": lambda t: text(t, "\t"),
    "aligned": lambda t: t.to_string(index=False),
    "signs": lambda t: text(t, price="${:,.2f}".format, share="{}%".format),
    "accounting": lambda t: text(
        t, share=lambda v: f"({-v})" if v < 0 else str(v), price="{:_.2f} €".format
    ).replace("_", "\xa0"),
    "bom": lambda t: text(t).encode("utf-8-sig"),
    "utf-16": lambda t: text(t, "\t").encode("utf-16"),
    "windows-1252": lambda t: text(t).encode("cp1252"),
    "crlf": lambda t: text(t).replace("\n", "\r\n"),
    "cr": lambda t: text(t).replace("\n", "\r"),
    "gzip": lambda t: gzip.compress(text(t).encode()),
    "titles": lambda t: "Price report,,,\nExported,2025-01-01\n\n" + text(t),
    "empty rows": lambda t: text(t).replace("Köln\n", "Köln\n\n,,,\n") + "\n\n",
    "padding": lambda t: text(t).replace(",", " , "),
    "quoted with spaces": lambda t: t.to_csv(index=False, quoting=csv.QUOTE_ALL).replace(
        '","', '", "'
    ),
    "header case": lambda t: text(t.rename(columns=str.upper)),
    "an index and a note of two lines": lambda t: t.assign(note='5" tall,\nor so').to_csv(),
    "row names from R": lambda t: (
        t.to_csv(index_label=False, sep="\t", na_rep="NA")
        .replace("\n0\t", "\nfirst\t")
        .replace("\n1\t", "\nsecond\t")
    ),
    **{
        f"missing as {word}": lambda t, word=word: t[["share", "price", "día", "town"]].to_csv(
            index=False, na_rep=word
        )
        for word in ("NA", "n/a", "?", "#N/A", "#DIV/0!", "-")
    },
    **{
        f"dates as {form}": lambda t, form=form: t.to_csv(index=False, date_format=form)
        for form in (
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%Y",
            "%d %b %Y",
            "%B %d, %Y",
            "%Y-%m-%dT%H:%M:%SZ",
        )
    },
}


def write(tmp_path, content):
    path = tmp_path / "data.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("n", [60, 5000])
@pytest.mark.parametrize("form", SAVED)
def test_the_same_as_the_clean_table(form, n, tmp_path, monkeypatch):
    monkeypatch.setattr(text_file, "CHUNK_BYTES", 60_000)
    table = clean_table(n)
    model = fitline.fit(FORMULA, write(tmp_path, SAVED[form](table)))
    same_fit(model, fitline.fit(FORMULA, table))
    assert (model.rows.total, model.rows.dropped) == (n, 2)
    assert "days since 1970" in str(model)


def test_workbooks(tmp_path):
    table, path = clean_table(60), tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        table[:30].to_excel(book, sheet_name="first", index=False)
        table.to_excel(book, sheet_name="all", index=False, startrow=2, startcol=1)
    model = fitline.fit(FORMULA, path, reading=Reading(sheet="all"))
    same_fit(model, fitline.fit(FORMULA, table))
    assert model.influence()["line"][0] == 4
    assert "Read sheet 'first'" in str(fitline.fit(FORMULA, path))
    with pytest.raises(DataError, match="Did you mean 'all'"):
        fitline.fit(FORMULA, path, reading=Reading(sheet="al"))


ROWS = "".join(f"{i % 7},{i * i % 11},{'ab'[i % 2]}\n" for i in range(12))


@pytest.mark.parametrize(
    ("content", "message", "reading"),
    [
        (
            'y,x,g\n1,"1,234",a\n' + ROWS,
            "line 2.*could be 1234 or 1.234.*--decimal",
            Reading(decimal="."),
        ),
        ("y;x;g\n1;1.234;a\n" + ROWS.replace(",", ";"), "line 2.*--decimal", Reading(decimal=",")),
        (
            "y,x,g\n" + "".join(f"{i},0{i}/04/2025,{'ab'[i % 2]}\n" for i in range(1, 9)),
            "line 2.*--date-order",
            Reading(date_order="dmy"),
        ),
        (
            "y,x,g\nkg,cm,\n" + ROWS,
            "line 2.*'kg' is not a number.*--skip-lines 2",
            Reading(skip_lines=[2]),
        ),
        (
            "y,x,g\n" + ROWS + "31,44,Total\n",
            "Line 14.*totals.*--skip-lines 14",
            Reading(skip_lines=[14]),
        ),
        ("y,x,g\n" + ROWS + "31,44,\n", "Line 14.*sums of those above", Reading(keep_totals=True)),
        ("y,x,g\n" + ROWS + "Source: a survey\n", "Line 14.*1 cell", Reading(skip_lines=[14])),
        (
            "y,x,g\n" + ROWS + "1,2,A\n",
            "'a' and, at line 14.*'A'.*--level-case",
            Reading(level_case="merge"),
        ),
        ("y,x,g\n" + ROWS + "1,tbd,a\n", "line 14.*--missing tbd", Reading(missing=["tbd"])),
        ("y,x,g\n" + ROWS + "1,5%,a\n", "line 14.*another unit", None),
        ("y,x,g\n" + ROWS + '1,2,"a\n' + ROWS, "Line 14.*quote", None),
        ("y,x,x,g\n1,2,3,a\n", "2 columns", None),
        ("", "is empty", None),
        (bytes(range(256)) * 4, "not text", None),
    ],
)
def test_an_ambiguous_file_names_the_line_and_the_option(content, message, reading, tmp_path):
    path = write(tmp_path, content)
    with pytest.raises(DataError, match=message):
        fitline.fit("y ~ x + g", path)
    if reading:
        assert fitline.fit("y ~ x + g", path, reading=reading).stats.rank == 3


def test_surprises_far_into_a_file(tmp_path):
    body = "y,x,g\n" + ROWS * 60_000
    model = fitline.fit(
        "y ~ x + g", write(tmp_path, (body + "#N/A,1,a\n3,2.7,é\n").encode("cp1252"))
    )
    assert (model.rows.dropped, model.coefficients["term"][-1]) == (1, "gé")
    close(model.predict({"x": [2.7], "g": ["é"]})["fit"], [3])
    with pytest.raises(DataError, match=r"line 720002.*'oops'"):
        fitline.fit("y ~ x + g", write(tmp_path, body + "1,oops,a\n" + ROWS))
    with pytest.raises(DataError, match=r"Line 720002.*totals"):
        fitline.fit("y ~ x + g", write(tmp_path, body + "1,2,TOTAL\n"))


def test_several_files_and_standard_input(tmp_path):
    table = clean_table(90).sort_values("town")
    table[:40].to_csv(tmp_path / "part2.csv", index=False)
    table[40:70].iloc[:, ::-1].rename(columns=str.title).to_csv(
        tmp_path / "part10.csv", index=False, sep=";", decimal=","
    )
    table[70:].to_parquet(tmp_path / "part11.parquet")
    model = fitline.fit(FORMULA, str(tmp_path / "part*"))
    same_fit(model, fitline.fit(FORMULA, table))
    assert model.influence()["file"][0].endswith("part2.csv")
    piped = subprocess.run(
        [sys.executable, "-m", "fitline", "fit", "-", FORMULA],
        input=text(table).encode(),
        capture_output=True,
        check=True,
    )
    assert f"{model.stats.r2:.6g}" in piped.stdout.decode()


def test_text_stays_text_in_a_spreadsheet(run, tmp_path):
    fitline.fit("y ~ x", simulated()).save(tmp_path / "m.json")
    path = write(tmp_path, 'x,=name,fit\n-1.5,=1+1,a\n2,@SUM(A1),"b,c"\n3,-2+3,d\n')
    rows = list(csv.reader(io.StringIO(run("predict", tmp_path / "m.json", path)[1])))
    assert [row[:3] for row in rows] == [
        ["x", "'=name", "fit_input"],
        ["-1.5", "'=1+1", "a"],
        ["2", "'@SUM(A1)", "b,c"],
        ["3", "'-2+3", "d"],
    ]


def test_an_interrupt_leaves_no_half_written_output(run, tmp_path, monkeypatch):
    def interrupted(parts):
        yield b"half"
        raise KeyboardInterrupt

    fitline.fit("y ~ x", simulated()).save(tmp_path / "m.json")
    (tmp_path / "out.csv").write_text("earlier")
    monkeypatch.setattr(predicting, "csv_pieces", interrupted)
    assert (
        run("predict", tmp_path / "m.json", write(tmp_path, "x\n1\n"), "-o", tmp_path / "out.csv")[
            0
        ]
        == 130
    )
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 3


def test_many_levels_equal_a_fit_within_levels():
    r = np.random.default_rng(0)
    table = simulated(20_000).assign(g=r.integers(300, size=20_000))
    model = fitline.fit("y ~ x + C(g)", table)
    within = table[["x", "y"]] - table.groupby("g")[["x", "y"]].transform("mean")
    close(model.coefficients["estimate"][1], within.x @ within.y / (within.x @ within.x), 1e-10)
    close(
        model.influence()["hat"],
        1 / table.groupby("g").x.transform("size") + within.x**2 / (within.x @ within.x),
    )
    assert not model.check()["autocorrelation"].flagged


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x\n1,5\n2,25\n", [1.5, 2.25]),
        ("x\n1 500\n2 250\n", [1500, 2250]),
        ("x\n1\n\n3\n\n", [1, np.nan, 3]),
        ("id,x\n7,2\n,\n5,3\n,\n", [2, np.nan, 3]),
    ],
)
def test_predictions_line_up_with_the_rows_of_a_file(content, expected, tmp_path):
    close(
        fitline.fit("y ~ x", {"x": [1, 2, 3], "y": [1, 2, 3]}).predict(write(tmp_path, content))[
            "fit"
        ],
        expected,
    )


def test_a_model_remembers_what_values_mean(tmp_path):
    path = write(tmp_path, "x,y\n1,2\n2,4\n-999.0,3\n3,7\n")
    fitline.fit("y ~ x", path, reading=Reading(missing=["-999"])).save(tmp_path / "m.json")
    model = fitline.load(tmp_path / "m.json")
    assert model.update(path).stats.n == 6
    assert np.isnan(model.predict(path)["fit"][2])
    (tmp_path / "percent.csv").write_text("x,y\n20%,1\n30%,2\n")
    with pytest.raises(DataError, match="percent signs"):
        model.predict(tmp_path / "percent.csv")
    with pytest.raises(DataError, match="unit signs"):
        fitline.fit("y ~ x", [path, tmp_path / "percent.csv"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n25/12/65,1\n25/12/69,3\n25/12/71,4\n", "century"),
        ("g,x,y\na,1,2\nb,2,4\nc,3,7\nTotal,6,13\nSource: me,,\n", "Line 5.*totals"),
        ("x y\nNew York 1\nLos Angeles 2\n", "Line 2.*3 cells"),
    ],
)
def test_traps_are_refused(content, message, tmp_path):
    with pytest.raises(DataError, match=message):
        fitline.fit("y ~ x", write(tmp_path, content))


def test_months_intervals_and_version_numbers():
    months = pd.period_range("2020-01", periods=30, freq="M")
    table = simulated(30).assign(
        a=months, b=months.astype(str), c=months.strftime("%b %Y"), v=["1.1", "1.10", "2"] * 10
    )
    close(*(fitline.fit(f"y ~ {name}", table).stats.rss for name in "ab"))
    close(*(fitline.fit(f"y ~ {name}", table).stats.rss for name in "ac"))
    terms = fitline.fit(
        "y ~ C(v) + band", table.assign(band=pd.cut(table.x, [0, 3, 9]))
    ).coefficients["term"]
    assert list(terms[1:]) == ["C(v)1.10", "C(v)2", "band(3, 9]"]
