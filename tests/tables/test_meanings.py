"""A column's meaning is settled once, and holds for every later row, file, update and predict."""

import datetime
import unicodedata

import numpy as np
import pandas as pd
import pytest
from helpers import close, same_fit, save_lines, slope

import fitline
from fitline import Reading
from fitline.errors import DataError, OptionError
from fitline.passes.model_frame import ModelFrame
from fitline.tables.parse.evidence import Evidence

pytestmark = pytest.mark.usefixtures("small_chunks")
SIZES = pytest.mark.parametrize("n", [40, 12_000])


def line_through(tmp_path, cells, values, name="t.csv", sep=","):
    """A file in which y is twice the value that the cell in x stands for, give or take."""
    pairs = enumerate(zip(cells, values, strict=True))
    rows = [
        f"{2 * round(value) + (i % 3 - 1) * (len(cells) > 3)}{sep}{cell}"
        for i, (cell, value) in pairs
    ]
    return save_lines(tmp_path / name, f"y{sep}x", *rows)


def reopened(model, tmp_path):
    model.save(tmp_path / "m.json")
    return fitline.load(tmp_path / "m.json")


def levels(model):
    return [term[4:] for term in model.coefficients["term"][1:]]


def in_groups(tmp_path, cells, name="t.csv"):
    return save_lines(tmp_path / name, "y,g", *(f"{i % 7},{cell}" for i, cell in enumerate(cells)))


@SIZES
@pytest.mark.parametrize("sep", ["\t", ";", "|"])
@pytest.mark.parametrize("shown_by", [0, 1, 2])
def test_a_late_decimal_comma_settles_the_points_before_it(tmp_path, n, sep, shown_by):
    x = 1000 + np.arange(n) * 7 % 8000
    rows = [[str(2 * v + v % 3), f"{v:,}".replace(",", "."), "5"] for v in x]
    rows[-2][shown_by] += ",0"
    path = save_lines(tmp_path / "t.txt", f"y{sep}x{sep}unused", *map(sep.join, rows))
    same_fit(fitline.fit("y ~ x", path), fitline.fit("y ~ x", {"x": x, "y": 2 * x + x % 3}))


def test_the_decimal_mark_is_remembered(tmp_path):
    values = np.arange(1000.5, 1400, 10)
    path = line_through(tmp_path, [str(v).replace(".", ",") for v in values], values, sep="\t")
    model = reopened(fitline.fit("y ~ x", path), tmp_path)
    expected = model.predict({"x": [1317.0]})["fit"]
    close(model.predict(save_lines(tmp_path / "new.tsv", "x\tid", "1.317\ta"))["fit"], expected)
    close(model.predict(save_lines(tmp_path / "new.tsv", "x", "1.317"))["fit"], expected)
    # A file that shows its own mark is read by that.
    own = model.predict(save_lines(tmp_path / "new.csv", "x,id", "1317.0,a"))
    close(own["fit"], expected)
    with pytest.raises(DataError, match=r"could be 1.317 or 1317"):
        model.predict(save_lines(tmp_path / "new.csv", "x,id", "1.317,a"))


@SIZES
@pytest.mark.parametrize("order", [1, -1])
def test_codes_that_are_equal_as_numbers_stay_apart(tmp_path, n, order):
    cells = (["1.1", "1.2"] * n + ["1.10"] * 5)[::order]
    model = reopened(fitline.fit("y ~ C(g)", in_groups(tmp_path, cells)), tmp_path)
    means = pd.Series(np.arange(len(cells)) % 7).groupby(cells).mean()
    for new in (["1.10"], ["1.1"], ["1.2", "1.10", "1.1"]):
        close(model.predict(in_groups(tmp_path, new, "new.csv"))["fit"], means[new])


def test_codes_stay_apart_between_files(tmp_path):
    a = in_groups(tmp_path, ["1.1", "1.2"] * 9, "a.csv")
    b = in_groups(tmp_path, ["1.10", "1.11"] * 9, "b.csv")
    keep, merge = Reading(level_case="keep"), Reading(level_case="merge")
    for paths in ([a, b], [b, a]):
        with pytest.raises(DataError, match=r"'1\.10'.*--level-case"):
            fitline.fit("y ~ C(g)", paths)
        assert fitline.fit("y ~ C(g)", paths, reading=keep).stats.rank == 4
        assert fitline.fit("y ~ C(g)", paths, reading=merge).stats.rank == 3
    assert np.isnan(fitline.fit("y ~ C(g)", a).predict(b)["fit"]).all()
    with pytest.raises(DataError, match="--level-case"):
        fitline.fit("y ~ C(g)", a).update(b)
    assert fitline.fit("y ~ C(g)", a).update(b, reading=merge).stats.rank == 3


def test_codes_keep_their_exact_spelling(tmp_path):
    model = fitline.fit("y ~ C(g)", in_groups(tmp_path, ["1.1", "1.10", "2.0"] * 5))
    assert levels(model) == ["1.10", "2.0"]
    assert np.isfinite(model.predict(in_groups(tmp_path, ["2.0"]))["fit"]).all()


@pytest.mark.parametrize("order", [1, -1])
def test_true_is_one(tmp_path, order):
    first, later = ([True, False] * 9, [1, 0] * 9)[::order]
    y = np.arange(18) % 7
    for data in (in_groups(tmp_path, later), {"y": y, "g": later}):
        model = fitline.fit("y ~ C(g)", {"y": y, "g": first})
        close(model.predict(data)["fit"], model.predict({"g": first})["fit"])
        assert model.update(data).stats.rank == 2


def test_padded_numbers_are_levels_by_value(tmp_path):
    model = fitline.fit("y ~ C(g)", in_groups(tmp_path, ["0.50", "0.25", "1.00"] * 5))
    assert levels(model) == ["0.5", "1"]
    assert np.isfinite(model.predict({"g": [0.5, 1.0]})["fit"]).all()


def test_unicode_forms_are_one_level(tmp_path):
    forms = [unicodedata.normalize(form, "Orléans") for form in ("NFC", "NFD")]
    cells = [*forms, "Graz"] * 6
    for data in (in_groups(tmp_path, cells), {"y": np.arange(18) % 7, "g": cells}):
        model = fitline.fit("y ~ g", data)
        assert model.stats.rank == 2
        close(*model.predict({"g": forms})["fit"])


@pytest.mark.parametrize("twins", [(">50K", ">50K."), ("ABC", "ＡＢＣ"), ("Male", "male")])
def test_twins_must_be_merged_or_kept(tmp_path, twins):
    path = in_groups(tmp_path, [*twins, "other"] * 6)
    with pytest.raises(DataError, match="--level-case merge"):
        fitline.fit("y ~ g", path)
    assert fitline.fit("y ~ g", path, reading=Reading(level_case="keep")).stats.rank == 3
    merged = reopened(fitline.fit("y ~ g", path, reading=Reading(level_case="merge")), tmp_path)
    assert merged.stats.rank == 2
    close(*merged.predict({"g": twins})["fit"])


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        ("${}".format, "{} €".format, "other unit signs"),
        ("{}%".format, "${}".format, "other unit signs"),
        ("{}%".format, lambda v: v / 100, "was in percent|other unit signs"),
        (lambda v: v / 100, "{}%".format, "percent signs"),
    ],
)
def test_one_unit_through_every_door(tmp_path, first, later, message):
    values = range(5, 60)
    a = line_through(tmp_path, list(map(first, values)), values, "a.csv")
    b = line_through(tmp_path, list(map(later, values)), values, "b.csv")
    model = reopened(fitline.fit("y ~ x", a), tmp_path)
    for door in (model.predict, model.update, lambda path: fitline.fit("y ~ x", [a, path])):
        with pytest.raises(DataError, match=message):
            door(b)
    assert model.rows.used == len(values)
    with pytest.raises(DataError, match=message):
        model.predict({"x": list(map(later, values))})


def test_a_currency_first_seen_late_is_remembered(tmp_path):
    values = range(12_000)
    path = line_through(tmp_path, [*map(str, values[:-1]), "$11999"], values)
    model = reopened(fitline.fit("y ~ x", path), tmp_path)
    close(model.predict({"x": ["$7"]})["fit"], model.predict({"x": [7]})["fit"])
    with pytest.raises(DataError, match="other unit signs"):
        model.predict({"x": ["£7"]})


def days_from(year, n):
    return [datetime.date(year, 1, 1) + datetime.timedelta(i) for i in range(n)]


def test_a_year_of_two_digits_may_come_first(tmp_path):
    days = days_from(2024, 366)
    path = line_through(tmp_path, [f"{day:%y-%m-%d}" for day in days], range(366))
    with pytest.raises(DataError, match="--date-order ymd"):
        fitline.fit("y ~ x", path)
    model = reopened(fitline.fit("y ~ x", path, reading=Reading(date_order="ymd")), tmp_path)
    close(slope(model), 2, 1e-3)
    close(model.predict({"x": ["24-02-03"]})["fit"], model.predict({"x": days[33:34]})["fit"])


@SIZES
def test_a_late_date_settles_the_order_and_it_is_remembered(tmp_path, n):
    days = [datetime.date(2020, 1 + i % 12, 1 + i // 12 % 12) for i in range(n)]
    days.append(datetime.date(2020, 3, 25))
    path = line_through(tmp_path, [f"{d:%d/%m/%Y}" for d in days], [d.toordinal() for d in days])
    model = reopened(fitline.fit("y ~ x", path), tmp_path)
    close(slope(model), 2, 1e-2)
    close(model.predict({"x": ["03/04/2020"]})["fit"], model.predict({"x": ["2020-04-03"]})["fit"])


def test_months_before_1900(tmp_path):
    months = [datetime.date(1749 + i // 12, 1 + i % 12, 1) for i in range(60)]
    path = line_through(tmp_path, [f"{m:%Y-%m}" for m in months], [m.toordinal() for m in months])
    close(slope(fitline.fit("y ~ x", path)), 2, 1e-3)


def test_the_century_of_a_birth_is_not_guessed(tmp_path):
    year = (datetime.date.today().year + 8) % 100
    path = line_through(tmp_path, [f"{13 + i}/06/{year - i:02}" for i in range(9)], range(9))
    with pytest.raises(DataError, match=r"line 2.*this century or the last"):
        fitline.fit("y ~ x", path)


@SIZES
def test_minutes_beside_hours(tmp_path, n):
    seconds = [600 + 7 * i % 600 for i in range(n)] + [3610]
    path = line_through(
        tmp_path, [f"{s // 60}:{s % 60:02}" for s in seconds[:-1]] + ["1:00:10"], seconds
    )
    with pytest.raises(DataError, match="--clock m:s"):
        fitline.fit("y ~ x", path)
    model = reopened(fitline.fit("y ~ x", path, reading=Reading(clock="m:s")), tmp_path)
    close(slope(model), 2, 1e-3)
    close(*model.predict({"x": ["12:30", "0:12:30"]})["fit"])


def test_a_code_for_no_time_is_no_time(tmp_path):
    path = line_through(tmp_path, [f"{h}:30" for h in range(20)] + ["99:99"], range(21))
    with pytest.raises(DataError, match=r"line 22 .*'99:99'.*--missing 99:99"):
        fitline.fit("y ~ x", path)
    assert fitline.fit("y ~ x", path, reading=Reading(missing=["99:99"])).rows.used == 20


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("zones", [("Asia/Tokyo", None), (None, "Asia/Tokyo"), ("UTC", None)])
def test_times_with_and_without_a_zone_do_not_mix(tmp_path, zones, as_text):
    def table(zone):
        times = pd.Series(pd.date_range("2024-03-01 01:00", periods=30, freq="h", tz=zone))
        return pd.DataFrame({"y": np.arange(30) % 7, "x": times.astype(str) if as_text else times})

    model = reopened(fitline.fit("y ~ x", table(zones[0])), tmp_path)
    for door in (model.predict, model.update):
        with pytest.raises(DataError, match="time zone"):
            door(table(zones[1]))


@SIZES
def test_declaring_one_missing_value_does_not_quietly_make_na_a_level(tmp_path, run, n):
    rows = [
        f"{i % 7},{'tbd' if i == 5 else i},{'NA' if i == n - 2 else 'ab'[i % 2]}" for i in range(n)
    ]
    path = save_lines(tmp_path / "t.csv", "y,x,g", *rows)
    model = fitline.fit("y ~ x + g", path, reading=Reading(missing=["tbd"]))
    assert "'NA' is a level of 'g'" in str(model)
    if n < 1000:
        assert "--missing tbd --missing NA" in run("fit", path, "y ~ x + g")[2]


@pytest.mark.parametrize("n", [6, 1500])
def test_the_kind_of_a_column_does_not_depend_on_its_head(tmp_path, n):
    cells = ["1", "2"] * 4 * n + ["a", "b", "c"] * 4 * n
    for order in (1, -1):
        assert fitline.fit("y ~ g", in_groups(tmp_path, cells[::order])).stats.rank == 5


def test_codes_do_not_settle_the_decimal_mark(tmp_path):
    def file(name, sep, end=""):
        rows = (f"{i % 7}{sep}{1 + i % 3}.1{i:02}{end}{sep}1.{1 + i % 2}" for i in range(20))
        return save_lines(tmp_path / name, sep.join(["y", "x", "version"]), *rows)

    for paths in ([file("a", ";")], [file("b", "\t"), file("c", "\t", ",5")]):
        with pytest.raises(DataError, match=r"could be 1\.1 or 1100"):
            fitline.fit("y ~ x", paths)


def test_printed_predictions_go_on_after_a_late_surprise(tmp_path, run):
    values = range(30_000)
    path = line_through(tmp_path, [*map(str, values[:-1]), "$29999"], values)
    model = fitline.fit("y ~ x", path)
    model.save(tmp_path / "m.json")
    status, printed, _ = run("predict", tmp_path / "m.json", path)
    assert status == 0
    close(
        [float(line.split(",")[2]) for line in printed.splitlines()[1:]], model.predict(path)["fit"]
    )


@pytest.mark.parametrize("dtype", ["<f8", ">f8", np.longdouble])
def test_both_zeros_are_one_level(dtype):
    codes = np.resize([0.0, -0.0, 1.0], 30).astype(dtype)
    frame = ModelFrame.of_formula("y ~ C(k)", {"y": np.arange(30), "k": codes}, {}, None)
    assert frame.survey.levels["k"] == {"0": 20, "1": 10}


@pytest.mark.parametrize(
    "column",
    [
        [f"{hour}:00:00" for hour in range(24)],
        pd.to_timedelta(range(24), "h"),
        [True, False] * 12,
        ["TRUE", "FALSE"] * 12,
    ],
)
def test_a_missing_zero_is_neither_midnight_nor_false(column):
    data = {"x": column, "y": 1 + np.arange(24) % 5}
    declared = fitline.fit("y ~ I(2 * x)", data, reading=Reading(missing=np.array([0, -9])))
    same_fit(declared, fitline.fit("y ~ I(2 * x)", data))


def test_missing_takes_a_list():
    with pytest.raises(OptionError, match="take lists"):
        Reading(missing=-999)


def test_merged_levels_keep_their_declared_order():
    sizes = pd.Categorical(["Low", "Mid", "High"] * 5, ["Low", "Mid", "High"])
    model = fitline.fit("y ~ g", {"y": range(15), "g": sizes}, reading=Reading(level_case="merge"))
    assert model.coefficients["term"][1:].tolist() == ["gmid", "ghigh"]


def test_a_late_time_of_day_counts_in_any_order_of_dates():
    days = pd.date_range("2000-01-01", periods=5000).strftime("%m/%d/%Y")
    cells = dict.fromkeys([*days, "12/31/2020 09:30"], 1)
    assert Evidence.of_all([cells], Reading()).kind == "seconds"
