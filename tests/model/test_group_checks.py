"""The checks of each group of `by`."""

import json

import numpy as np
import pandas as pd
import pytest

import fitline
from fitline.cli.main import main


@pytest.fixture
def data():
    r = np.random.default_rng(0)
    x, g = r.uniform(0, 4, 181), np.repeat(["a", "bent", "c", "lost"], [60, 60, 60, 1])
    y = np.where(g == "lost", np.nan, x + 3 * (g == "bent") * x**2 + r.normal(size=181))
    return pd.DataFrame({"g": g, "x": x, "y": y})


def test_each_group_is_checked_as_if_alone_up_to_the_limit(data):
    groups = fitline.fit("y ~ x", data, by="g")
    alone = [fitline.fit("y ~ x", data[data.g == name]) for name in ("a", "bent", "c")]
    flagged = [", ".join(model.check(remedies=False).flagged) for model in alone]
    assert groups.check()["flagged"].tolist() == [*flagged, ""]
    assert groups.check()["note"][3].startswith("No model")
    assert groups.check(limit=1).rows()[1]["note"].startswith("Only the first 1 ")


def test_the_command_says_which_groups_are_flagged(data, tmp_path, capsys):
    data.to_csv(tmp_path / "d.csv", index=False)

    def printed(*flags):
        main(["fit", str(tmp_path / "d.csv"), "y ~ x", "--by", "g", *flags])
        return capsys.readouterr().out

    assert "bent: non-linearity" in printed("--report", str(tmp_path / "r.html"))
    assert "<b>bent:</b> non-linearity" in (tmp_path / "r.html").read_text()
    assert "nonlinearity" in json.loads(printed("--json"))["checks"]["bent"]["flagged"]
    assert "flagged" not in printed("--no-check")
