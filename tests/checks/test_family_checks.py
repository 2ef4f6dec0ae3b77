"""The checks of a family find what was planted, on simulated data, and little else."""

import numpy as np
import pytest
from helpers import close, with_outcomes

import fitline
from fitline.checks import serial_correlation

SOUND = [
    ("event ~ x + z + g", {"family": "binomial"}),
    ("share ~ x + z + g", {"family": "binomial", "weights": "trials"}),
    ("count ~ x + z + g + offset(log(w))", {"family": "poisson"}),
    ("spread ~ x + z + g", {"family": "negative-binomial"}),
    ("amount ~ x + z + g", {"family": "gamma"}),
]


@pytest.mark.parametrize(("formula", "options"), SOUND, ids=lambda own: str(own)[:6])
def test_sound_models_are_seldom_flagged(formula, options):
    models = [fitline.fit(formula, with_outcomes(seed=seed), **options) for seed in range(25)]
    assert sum(bool(model.check(remedies=False).flagged) for model in models) <= 2


def test_a_check_that_does_not_apply_is_not_shown_as_passed():
    findings = fitline.fit("event ~ x", with_outcomes(), family="binomial").check()
    for name in ("normality", "heteroscedasticity", "overdispersion", "excess_zeros"):
        assert findings[name].status == "not run" and not findings[name].applies
    assert "Normality" not in str(findings) and "Calibration" in str(findings)


def test_overdispersion_leads_to_the_negative_binomial():
    model = fitline.fit("spread ~ x + z + g", with_outcomes(), family="poisson")
    assert model.check()["overdispersion"].remedy == {"family": "negative-binomial"}
    assert model.refit(se="HC1").check()["overdispersion"].status == "handled"


def test_excess_zeros_a_bend_and_a_wild_count_are_found():
    table, r = with_outcomes(1000), np.random.default_rng(0)
    table["zeros"] = r.poisson(2 * table.x) * (r.random(1000) < 0.8)
    table["bent"] = r.logistic(size=1000) < (table.x - 3) ** 2 - 1 + table.x / 2
    table["wild"] = np.where(table.index == 17, 40, r.poisson(np.exp(table.x / 3)))

    def findings(response, family):
        return fitline.fit(f"{response} ~ x", table, family=family).check(remedies=False)

    assert findings("zeros", "poisson")["excess_zeros"].flagged
    assert {"nonlinearity", "calibration"} <= set(findings("bent", "binomial").flagged)
    assert findings("wild", "poisson")["outliers"].rows == [17]


def test_absorbed_effects_use_up_degrees_of_freedom_as_dummies_do():
    table = with_outcomes().assign(firm=np.arange(300) // 4, spread=lambda t: t.spread + 1)
    absorbed, dummies = (
        fitline.fit(formula, table, family="poisson").check(remedies=False)["overdispersion"]
        for formula in ("spread ~ x | firm", "spread ~ x + C(firm)")
    )
    close(list(absorbed.statistics.values()), list(dummies.statistics.values()), 1e-6)


def test_a_long_series_with_separated_rows_has_the_statistics_of_a_short_one(monkeypatch):
    table = with_outcomes(1200).assign(count=lambda t: t["count"] * (t.g != "c"))
    model = fitline.fit("count ~ x + g", table, family="poisson", order="t")
    short = model.check(remedies=False)["autocorrelation"].statistics
    monkeypatch.setattr(serial_correlation, "_MOMENT_ROWS", 0)
    long = model.refit().check(remedies=False)["autocorrelation"].statistics
    close(long["breusch_godfrey"], short["breusch_godfrey"])
