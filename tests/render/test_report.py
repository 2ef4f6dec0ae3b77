"""The report in a real browser, and users' text in pages, plots and terminals."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from conftest import unavailable
from helpers import simulated
from playwright.sync_api import sync_playwright

import fitline
from fitline.render.page import page as page_of
from fitline.render.text import rounded_text

SCRIPT = "<script>document.title='ran'</script>"
FORMULA = f"`$a$` ~ `{SCRIPT}` + `[bold]`"


@pytest.fixture(scope="module")
def hostile():
    table = simulated().replace(
        {"g": {"a": r"$\frac{$", "b": "<img src=x onerror=alert(1)>", "c": "\x1b[31mred"}}
    )
    return table.rename(columns={"y": "$a$", "x": SCRIPT, "g": "[bold]"})


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        unavailable("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def test_the_page_is_whole_safe_and_fits_a_phone(hostile, browser, tmp_path):
    fitline.fit(FORMULA, hostile).report(tmp_path / "report.html")
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url[:5]))
    page.goto((tmp_path / "report.html").as_uri())
    assert page.title() == FORMULA
    assert page.locator("script").count() == 0
    assert [url for url in requests if url != "data:"] == ["file:"]
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth > 0).length") == 7
    text = page.inner_text("main")
    assert text.index("The plan") < text.index("Coefficients") < text.index("Non-linearity")
    assert "<img src=x" in page.locator("table").nth(1).inner_text()
    for width in (1280, 375):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_text_stays_text_in_terminals_notebooks_and_plots(hostile, tmp_path):
    model = fitline.fit(FORMULA, hostile)
    assert "\x1b" not in str(model) + str(model.check()) + str(model.coefficients)
    assert "[bold]" in str(model)
    for view in (model, model.check(), model.coefficients):
        assert "<script" not in view._repr_html_() and "<img" not in view._repr_html_()
    figure = model.plot("effects", "qq", path=tmp_path / "plot.png")
    assert [(axes.get_ylabel(), axes.yaxis.label.get_parse_math()) for axes in figure.axes[:2]] == [
        ("`$a$`", False)
    ] * 2


def test_the_page_leads_with_effects_and_rounds_but_keeps_the_digits():
    model = fitline.fit("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]})
    text = page_of(replace(model._describe(), effects=["x < y"]), None, [])
    assert text.index("x &lt; y") < text.index("Coefficients")
    se = float(model.coefficients["se"][1])
    assert f'data-value="{se!r}" title="{se!r}">0.283<' in text and ">0.60</dd>" in text


def test_dates_are_written_as_dates():
    days = np.datetime64("1949-01-01") + np.arange(5)
    model = fitline.fit("y ~ day", {"day": days, "y": [1, 2.01, 3, 3.99, 5]})
    assert model.predict({"day": days + 9})["note"][0].endswith("outside 1949-01-01 to 1949-01-05")
    (row,) = model.invert(10.5)
    assert row["x"] == "1949-01-10" and row["note"].endswith("1949-01-01 to 1949-01-05")


def test_rounding_keeps_the_digits_that_an_error_supports():
    pairs = (1.00584, 0.0003), (2000.314, 0.02), (12345.6, 900), (0.61873, 0.2), (3.0, 1e-16)
    assert [rounded_text(*pair) for pair in pairs] == [
        "1.0058",
        "2,000.31",
        "12,346",
        "0.619",
        "3.00",
    ]


def test_the_name_of_a_class_does_not_change_the_rounding():
    table = simulated().assign(tier=lambda rows: np.where(rows.y > 40, "tier2", "tier1"))
    model = fitline.classify("tier ~ t", table, method="logistic")
    slope = model.coefficients["log_odds_tier2"][1]
    assert f">{rounded_text(slope)}</td>" in page_of(model._describe_for_report(), None, [])
