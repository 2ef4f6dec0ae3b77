"""Several models at once: `table` and `compare`."""

import numpy as np
import pytest
from helpers import close, simulated

import fitline
from fitline.errors import OptionError


def test_the_table_has_each_models_errors_smooths_and_effects():
    data = simulated()
    robust = fitline.fit("y ~ x + z", data, se="HC3")
    others = fitline.fit("y ~ x | g", data, cluster="g"), fitline.fit("y ~ s(x)", data)
    lines = fitline.table(robust, *others).to_markdown().splitlines()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if "|" in line]
    named, place = {row[0]: row[1:] for row in rows}, [row[0] for row in rows].index("x")
    close(float(named["x"][0]), robust.coefficients["estimate"][1], 5e-3)
    close(float(rows[place + 1][1].strip("()")), robust.coefficients["se"][1], 5e-3)
    assert named["Standard errors"] == ["HC3", "clustered by g", "classic"]
    assert named["Absorbed g"] == ["", "yes", ""]
    assert named["Smooth s(x)"][2].startswith("edf")


def test_names_stay_text_in_every_format():
    table = fitline.table(fitline.fit("y ~ x", simulated()), names=["<b>|\\x{$_%&\x1b\né中"])
    markdown, html, latex = table.to_markdown(), table.to_html(), table.to_latex()
    assert "\x1b" not in str(table) + markdown + html + latex
    assert r"\<b\>\|\\x\{\$\_%\&\\x1b\\né中" in markdown
    assert "&lt;b&gt;" in html and "<b>" not in html
    assert r"\textbar{}\textbackslash{}x\{\$\_\%\&" in latex and "é{[}U+4E2D{]}" in latex
    with pytest.raises(OptionError, match="one name for each"):
        fitline.table(fitline.fit("y ~ x", simulated()), names=["a", "b"])


@pytest.mark.parametrize("options", [{}, {"se": "HC3"}])
def test_each_model_is_tested_against_the_next_smaller_that_it_contains(options):
    formulas = "y ~ x + z + w + h", "y ~ x", "y ~ g", "y ~ 1"
    large, line, other, mean = (fitline.fit(own, simulated(), **options) for own in formulas)
    result = fitline.compare(large, line, other, mean)
    pairs = (line, large), (mean, line), (mean, other)
    close(result["p"][:3], [fitline.compare(*pair)["p"][1] for pair in pairs])
    assert result["note"][0].endswith("against y ~ x") and np.isnan(result["p"][3])


def test_two_coefficients_of_one_name_each_have_a_row():
    model = fitline.fit("y ~ g + gb", simulated().rename(columns={"x": "gb"}))
    names, estimates = zip(*fitline.table(model).estimates[::2], strict=True)
    assert list(names) == model.coefficients["term"].tolist()
    close(list(map(float, estimates)), model.coefficients["estimate"], 5e-3)
