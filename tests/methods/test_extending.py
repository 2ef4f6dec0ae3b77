"""A way to fit, and a kind of term, each take one class and one line in a table."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from helpers import close, same_fit, simulated

import fitline
from fitline.formula.bases import TERM_FUNCTIONS
from fitline.formula.bases.basis import Basis
from fitline.methods.fitting import OBJECTIVES
from fitline.methods.method import Objective


@dataclass(frozen=True, eq=False)
class Hinges(Basis):
    count: int
    knots: np.ndarray | None = None

    SETTINGS: ClassVar = {"count": int}

    @classmethod
    def of_call(cls, arguments, settings):
        return cls(
            f"hinges({arguments[0].name}, {settings['count']})", arguments, settings["count"]
        )

    def learned(self, sample):
        low, high = sample.survey.ranges[self.argument_texts[0]]
        return replace(self, knots=np.linspace(low, high, self.count + 1)[:-1])

    @property
    def labels(self):
        return [str(1 + place) for place in range(self.count)]

    def columns(self, arguments, centred, exact):
        return [np.maximum(arguments[0] - knot, 0.0) for knot in self.knots]

    def save(self, record):
        record.setdefault("knots", {})[self.text] = self.knots

    def restored(self, record):
        return replace(self, knots=record["knots"][self.text])


def test_a_new_kind_of_term_works_with_everything_else(monkeypatch, tmp_path):
    monkeypatch.setitem(TERM_FUNCTIONS, "hinges", Hinges)
    table = simulated()
    table["a"], table["b"] = (
        np.maximum(table.x - knot, 0) for knot in np.linspace(table.x.min(), table.x.max(), 3)[:2]
    )
    model = fitline.fit("y ~ hinges(x, 2) * g + poly(z) + hinges(x, 2):z", table, se="HC3")
    by_hand = fitline.fit("y ~ (a + b) * g + poly(z) + (a + b):z", table, se="HC3")
    assert "hinges(x, 2)2:gc" in model.coefficients["term"]
    assert len(model.check()) == 8 and len(model.anova()) == 6 and model.plot()

    model.refit(se="classic").save(tmp_path / "m.json")
    for own in (model, fitline.load(tmp_path / "m.json").update(table)):
        close(own.predict(table)["fit"], by_hand.predict(table)["fit"])
    by_group = fitline.fit("y ~ hinges(x, 2)", table, by="g")
    same_fit(by_group["a"], fitline.fit("y ~ hinges(x, 2)", table[table.g == "a"]))


class UpperExpectile(Objective):
    iterates = True

    def working_rows(self, part):
        return part.rows.with_targets(part.residuals, np.where(part.residuals > 0, 0.9, 0.1))

    def words(self, fit):
        return "the 90% expectile"


def test_a_new_objective_goes_round_the_one_loop_with_or_without_a_penalty(monkeypatch):
    monkeypatch.setitem(OBJECTIVES, "huber", UpperExpectile())
    table = simulated()
    for options in ({}, {"penalty": "lasso"}):
        model = fitline.fit("y ~ x + z + g", table, loss="huber", **options)
        residuals = table.y - model.predict(table)["fit"]
        close(0.9 * residuals[residuals > 0].sum(), -0.1 * residuals[residuals < 0].sum())
        assert "The 90% expectile" in str(model)
