"""What is particular to workbooks, Parquet, statistical programs' files and data frames."""

import datetime
import re
import shlex
import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from helpers import close, same_fit, save_lines, simulated, slope

import fitline
from fitline import Reading
from fitline.errors import DataError

X = np.arange(1, 25)
Y = 2.0 * X + X % 3
PLAIN = {"y": Y, "x": X}


def workbook(path, columns, change=None):
    book = openpyxl.Workbook()
    for row in [list(columns), *zip(*columns.values(), strict=True)]:
        book.active.append(row)
    if change:
        change(book.active)
    book.save(path)
    return path


def formatted(number_format):
    def change(sheet):
        for cell in sheet["B"][1:]:
            cell.number_format = number_format

    return change


@pytest.mark.parametrize(("shown", "stored"), [("0%", X / 100), ("0.0%", X / 100), ('0"%"', X)])
def test_percentages_are_as_the_sheet_shows_them(tmp_path, shown, stored):
    book = workbook(tmp_path / "t.xlsx", {"y": Y, "x": stored}, formatted(shown))
    text = save_lines(tmp_path / "t.csv", "y,x", *(f"{y},{x}%" for y, x in zip(Y, X, strict=True)))
    model = fitline.fit("y ~ x", text)
    same_fit(fitline.fit("y ~ x", book), model)
    close(model.predict(book)["fit"], model.predict(text)["fit"])


def test_the_first_visible_sheet_is_read_and_the_others_are_mentioned(tmp_path, run):
    def add_sheets(sheet):
        for place, name in ((0, "old"), (2, "more data")):
            other = sheet.parent.create_sheet(name, place)
            for row in [["y", "z"], *zip(-Y, X, strict=True)]:
                other.append(row)
        sheet.parent["old"]["B1"], sheet.parent["old"].sheet_state = "x", "hidden"
        sheet.parent.active = 1

    path = workbook(tmp_path / "t.xlsx", PLAIN, add_sheets)
    same_fit(fitline.fit("y ~ x", path), fitline.fit("y ~ x", PLAIN))
    hint = re.search("--sheet .*", run("fit", path, "y ~ z")[2])[0]
    assert run("fit", path, "y ~ z", "--no-check", *shlex.split(hint))[0] == 0


def test_merged_cells_hold_the_value_shown(tmp_path):
    def merge(sheet):
        for top in (2, 10, 18):
            sheet.merge_cells(f"C{top}:C{top + 7}")

    table = PLAIN | {"g": np.repeat(list("abc"), 8).tolist()}
    model = fitline.fit("y ~ x + g", workbook(tmp_path / "t.xlsx", table, merge))
    same_fit(model, fitline.fit("y ~ x + g", table))
    assert "21 merged cells" in str(model)


def test_durations_of_more_than_a_day(tmp_path):
    durations = [datetime.timedelta(hours=5 * int(x), minutes=1) for x in X]
    path = workbook(tmp_path / "t.xlsx", {"y": Y, "x": durations}, formatted("[h]:mm:ss"))
    close(slope(fitline.fit("y ~ x", path)) * 5 * 3600, slope(fitline.fit("y ~ x", PLAIN)))


def test_formulas_that_were_never_computed(tmp_path):
    formulas = [f"=C{row}" for row in range(2, 26)]
    workbook(tmp_path / "empty.xlsx", {"y": Y, "x": formulas, "z": X})
    for name, values in (("zero", 0 * X), ("computed", X)):
        with xlsxwriter.Workbook(tmp_path / f"{name}.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, "yxz")
            for row, (y, formula, value, z) in enumerate(
                zip(Y, formulas, values, X, strict=True), 1
            ):
                sheet.write_row(row, 0, [y, None, z])
                sheet.write_formula(row, 1, formula, None, value)
    for name in ("empty", "zero"):
        with pytest.raises(DataError, match=r"'x', line 2.*never been computed"):
            fitline.fit("y ~ x", tmp_path / f"{name}.xlsx")
        assert fitline.fit("y ~ z", tmp_path / f"{name}.xlsx").rows.used == 24
    same_fit(fitline.fit("y ~ x", tmp_path / "computed.xlsx"), fitline.fit("y ~ x", PLAIN))


@pytest.mark.parametrize("pattern", ["t", "t/", "t/*/*/*.parquet"])
def test_a_folder_of_parquet_files_has_its_partition_columns(tmp_path, pattern):
    table = simulated(200)[["y", "x", "g"]].assign(year=2020 + np.arange(200) % 4)
    table["g"] = table.g.replace({"a": "New York"})
    table.to_parquet(tmp_path / "t", partition_cols=["g", "year"])
    (tmp_path / "t" / "_SUCCESS").touch()
    same_fit(fitline.fit("y ~ .", f"{tmp_path}/{pattern}"), fitline.fit("y ~ .", table))


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(["mid", "high", "low"] * 1000, ["low", "mid", "high"]),
        pd.Categorical(["mid", "high", "low"] * 1000, ["low", "mid", "high"], ordered=True),
        pd.Categorical([1, 5, 20] * 1000),
        pd.period_range("1800-01", periods=3000, freq="M"),
        [None] * 1500 + list("abc") * 500,
    ],
)
def test_parquet_keeps_what_the_frame_had(tmp_path, column):
    table = pd.DataFrame({"y": simulated(3000).y, "x": column})
    table.to_parquet(tmp_path / "t.parquet", row_group_size=700)
    same_fit(fitline.fit("y ~ x", tmp_path / "t.parquet"), fitline.fit("y ~ x", table))


def test_odd_frames():
    expected = fitline.fit("y ~ x", PLAIN)
    mixed = pd.Series([*X[:12].tolist(), *map(str, X[12:]), pd.NA], dtype=object)
    for table in (
        pd.DataFrame({"y": [*Y, 1], "x": mixed}),
        pl.DataFrame(PLAIN).with_columns(pl.col("x").cast(pl.Int128)),
        pd.DataFrame(PLAIN | {"npartitions": X}),
    ):
        same_fit(fitline.fit("y ~ x", table), expected)
    by_day = pd.DataFrame({"y": Y}, index=pd.period_range("1970-01-02", periods=24, name="x"))
    same_fit(fitline.fit("y ~ x", {"y": Y, "x": by_day.index}), expected)
    with pytest.raises(DataError, match="reset_index"):
        fitline.fit("y ~ x", by_day)


SURVEY = pd.DataFrame(PLAIN | {"g": X % 4 % 3 + 1.0})
LABELS = {1: "low", 2: "mid", 3: "high"}
WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav}


@pytest.mark.parametrize("kind", WRITERS)
def test_value_labels_make_a_category_in_the_order_of_its_codes(tmp_path, kind):
    path = str(tmp_path / f"t.{kind}")
    WRITERS[kind](SURVEY, path, variable_value_labels={"g": LABELS, "x": {24: "24 or more"}})
    named = SURVEY.assign(g=pd.Categorical(SURVEY.g.map(LABELS), LABELS.values()))
    model = fitline.fit("y ~ x + g", path)
    same_fit(model, fitline.fit("y ~ x + g", named))
    assert "24 = 24 or more" in str(model)
    close(model.predict(path)["fit"], model.predict(named)["fit"])
    same_fit(fitline.fit("g ~ x", path), fitline.fit("g ~ x", SURVEY))
    assert fitline.fit("y ~ g", path, reading=Reading(missing=["3"])).rows.missing["g"] == 6


def test_a_sas_transport_file(tmp_path):
    pyreadstat.write_xport(SURVEY, str(tmp_path / "t.xpt"))
    same_fit(fitline.fit("y ~ x", tmp_path / "t.xpt"), fitline.fit("y ~ x", PLAIN))


def test_without_the_extra_the_message_says_how_to_get_it(tmp_path, monkeypatch):
    SURVEY.to_stata(tmp_path / "t.dta")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(DataError, match=r"is a Stata file.*pip install.*\[stats\]"):
        fitline.fit("y ~ x", tmp_path / "t.dta")


@pytest.mark.parametrize("banner", [2021, "Source: a survey"])
def test_a_cell_merged_across_the_table_is_no_row_of_data(tmp_path, banner):
    table = {"g": ["a"] * 24 + [banner], "y": [*Y, None], "x": [*X, None]}
    path = workbook(tmp_path / "t.xlsx", table, lambda sheet: sheet.merge_cells("A26:C26"))
    same_fit(fitline.fit("y ~ x", path), fitline.fit("y ~ x", PLAIN))


def test_labels_that_are_numbers_are_the_values(tmp_path):
    table = SURVEY.assign(g=10 * SURVEY.g**2)
    labels = {"g": {1: "10", 2: "40", 3: "90"}}
    pyreadstat.write_dta(SURVEY, path := str(tmp_path / "t.dta"), variable_value_labels=labels)
    model = fitline.fit("y ~ g", table)
    close(model.predict(path)["fit"], model.predict(table)["fit"])
    same_fit(fitline.fit("g ~ y", path), fitline.fit("g ~ y", table))


def test_a_model_of_codes_takes_the_codes_of_a_labelled_file(tmp_path):
    pyreadstat.write_sav(
        SURVEY, path := str(tmp_path / "t.sav"), variable_value_labels={"g": LABELS}
    )
    assert fitline.fit("y ~ C(g)", SURVEY).update(path).stats.rank == 3


def test_dates_before_1900_in_a_workbook_are_not_read_as_midnight(tmp_path):
    path = workbook(tmp_path / "t.xlsx", {"y": Y, "x": [datetime.date(1890 + x, 5, 1) for x in X]})
    with pytest.raises(DataError, match="before 1900"):
        fitline.fit("y ~ x", path)
