"""What the charts of a regression hold."""

import numpy as np
from helpers import close, simulated

import fitline
from fitline.render.chart import Bars, Line, Points


def layers(chart, kind):
    return [layer for layer in chart.layers if isinstance(layer, kind)]


def test_an_interaction_has_bars_at_the_cell_means_and_none_for_an_empty_cell():
    data = simulated().query("g != 'c' or h != 'v'")
    chart = fitline.fit("y ~ g * h", data)._charts()[0]
    means = data.groupby(["h", "g"]).y.mean().unstack()
    assert [bars.label for bars in layers(chart, Bars)] == ["u", "v"]
    close([bars.middle for bars in layers(chart, Bars)], means)


def test_a_numeric_partner_stands_at_three_quantiles():
    data = simulated()
    model = fitline.fit("y ~ x * w", data)
    lines = layers(model._charts()[0], Line)
    for line, w in zip(lines, np.quantile(data.w, [0.1, 0.5, 0.9], method="nearest"), strict=True):
        close(line.y, model.predict({"x": line.x, "w": np.full(len(line.x), w)})["fit"])


def test_a_binary_predictor_has_two_bars_and_a_yes_no_response_is_pooled_in_tenths():
    r = np.random.default_rng(0)
    data = {"x": np.arange(400) % 20, "d": r.integers(0, 2, 400), "y": r.integers(0, 2, 400)}
    curve, bars = fitline.fit("y ~ x + d", data, family="binomial")._charts()[:2]
    assert len(layers(curve, Points)[0].x) == 10
    assert bars.x_ticks == ["0", "1"] and len(layers(bars, Bars)[0].x) == 2


def test_the_leverage_axis_of_a_balanced_design_starts_at_zero():
    model = fitline.fit("y ~ g", {"g": list("ab") * 10, "y": np.sin(np.arange(20))})
    close(model.plot("leverage").axes[0].get_xlim(), [0, 0.11])
