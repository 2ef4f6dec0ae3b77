"""One table, saved in any format, size and locale, gives one fit and one set of predictions."""

import csv
import gzip
import io
import os
import unicodedata

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import xlsxwriter
from helpers import close, same_fit

import fitline

pytestmark = pytest.mark.usefixtures("small_chunks")
FORMULA = "price ~ area + share + day + town + C(version)"
SEEDS = range(int(os.environ.get("TABLE_SEEDS", "3")))
# The separator, the decimal mark, that of thousands, and the forms of a date and of a price.
LOCALES = {
    "plain": (",", ".", "", "%Y-%m-%d", "{}"),
    "en_US": (",", ".", ",", "%m/%d/%Y", "${}"),
    "en_GB": ("\t", ".", ",", "%d/%m/%y", "£{}"),
    "de_DE": (";", ",", ".", "%d.%m.%Y", "{} €"),
    "es_ES": ("\t", ",", ".", "%d-%m-%Y", "{}"),
    "fr_FR": (";", ",", "\xa0", "%d/%m/%Y", "{} €"),
    "pt_BR": (",", ",", ".", "%d/%m/%Y", "{}"),
    "de_CH": ("|", ".", "'", "%d %b %Y", "{}"),
}


def made_up_table(random, n):
    """Half the time, what shows the decimal mark, the date order and the codes comes only late."""
    late = np.arange(n) >= random.choice([0, n - 12])
    days = {"year": 2020, "month": random.integers(1, 13, n), "day": random.integers(1, 13, n)}
    table = pd.DataFrame(
        {
            "price": random.integers(1000, 90_000, n) + 0.25 * late,
            "area": random.integers(500, 5000, n) + 0.5 * late,
            "share": random.integers(1, 99, n).astype(float),
            "day": pd.to_datetime(days | {"day": days["day"] + 15 * late}),
            "town": random.choice(["Orléans", "Köln", "Oslo"], n),
            "version": np.where(late & (np.arange(n) % 3 == 0), "v", random.choice(["1", "2"], n)),
        }
    )
    table.loc[random.integers(0, n - 12, 3), "area"] = np.nan
    return table.assign(version=table.version.map({"1": "1.1", "2": "1.2", "v": "1.10"}))


def as_text(table, locale, random):
    separator, decimal, thousands, date, money = LOCALES[locale]
    marks = str.maketrans({".": decimal, ",": thousands})
    missing = random.choice(["", "NA", "n/a", "-", "#N/A"])

    def number(value):
        return missing if np.isnan(value) else f"{value:,}".removesuffix(".0").translate(marks)

    text = io.StringIO()
    text.write(random.choice(["", "Sales report\n\n", "# made up\n# for a test\n"]))
    quoting = random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(
        text,
        delimiter=separator,
        quoting=int(quoting),
        lineterminator=str(random.choice(["\n", "\r\n"])),
    )
    writer.writerow(table.columns)
    for price, area, share, day, *codes in table.itertuples(index=False):
        writer.writerow(
            [
                money.format(number(price)),
                number(area),
                f"{number(share)}%",
                f"{day:{date}}",
                *codes,
            ]
        )
    encoding = random.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    form = "NFC" if encoding == "cp1252" else str(random.choice(["NFC", "NFD"]))
    content = unicodedata.normalize(form, text.getvalue()).encode(encoding)
    return gzip.compress(content, 1) if random.random() < 0.2 else content


def save_workbook(table, path):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        sheet = book.add_worksheet()
        sheet.set_column(2, 2, None, book.add_format({"num_format": "0%"}))
        sheet.write_row(0, 0, table.columns)
        cells = table.assign(share=table.share / 100).astype(object).where(table.notna(), None)
        for row, values in enumerate(cells.itertuples(index=False), 1):
            sheet.write_row(row, 0, values)


TYPED = {
    "xlsx": save_workbook,
    "parquet": lambda table, path: table.to_parquet(path, row_group_size=900),
    "parquet folder": lambda table, path: table.to_parquet(path, partition_cols=["town"]),
    "stata": lambda table, path: table.to_stata(
        path, write_index=False, version=118, convert_dates={"day": "td"}
    ),
    "spss": lambda table, path: pyreadstat.write_sav(table, str(path)),
    "sas": lambda table, path: pyreadstat.write_xport(table, str(path)),
}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("n", [60, 3000])
@pytest.mark.parametrize("form", [*LOCALES, *TYPED])
def test_one_fit(tmp_path, form, n, seed):
    random = np.random.default_rng([seed, n, *form.encode()])
    table, path = made_up_table(random, n), tmp_path / "table"
    if form in LOCALES:
        path.write_bytes(as_text(table, form, random))
    else:
        TYPED[form](table, path)
    model, expected = fitline.fit(FORMULA, path), fitline.fit(FORMULA, table)
    same_fit(model, expected)
    assert model.stats.rank == 8
    model.save(tmp_path / "m.json")
    predictions = fitline.load(tmp_path / "m.json").predict(path)["fit"]
    close(np.sort(predictions), np.sort(expected.predict(table)["fit"]))
    same_fit(model.update(path), fitline.fit(FORMULA, pd.concat([table, table])))


def test_an_ods_workbook(tmp_path):
    table = made_up_table(np.random.default_rng(0), 60)
    table.to_excel(tmp_path / "table.ods", index=False)
    same_fit(fitline.fit(FORMULA, tmp_path / "table.ods"), fitline.fit(FORMULA, table))
