"""How often the checks flag clean data, find a planted problem, and mend it. Data are simulated.

Run `python -m benchmarks.false_alarms`. Every draw is seeded.
"""

from collections.abc import Callable

import numpy as np

import fitline

FORMULA = "y ~ a + b + c"
Data = dict[str, np.ndarray]


def draw(problem: str, n: int, seed: int) -> Data:
    """y = 1 + a + b + c + standard normal noise, with one problem planted. `mean` is the truth."""
    r = np.random.default_rng([seed, n])
    a, b, c, noise = r.standard_normal((4, n))
    bend = np.zeros(n)
    if problem == "nonlinearity":
        bend = 0.7 * (a**2 - 1)
    elif problem == "autocorrelation":
        for series in (noise, a):
            for t in range(1, n):
                series[t] = 0.6 * series[t - 1] + 0.8 * series[t]
    elif problem == "heteroscedasticity":
        noise *= np.exp(0.6 * a)
    elif problem == "outliers":
        noise[r.choice(n, n // 50, replace=False)] += 10
    elif problem == "leverage":
        a[n // 2] = 1.5 * n**0.5
    elif problem == "collinearity":
        b = a + 0.05 * b
    mean = 1 + a + b + c + bend
    time = {"week": np.arange(n)} if problem in ("", "autocorrelation") else {}
    return {**time, "a": a, "b": b, "c": c, "mean": mean, "y": mean + noise}


def false_alarms(n: int, draws: int) -> float:
    fits = (fitline.fit(FORMULA, draw("", n, seed)) for seed in range(draws))
    return float(np.mean([bool(model.check(remedies=False).flagged) for model in fits]))


def needless_plans(n: int, draws: int) -> float:
    fits = (fitline.fit(FORMULA, draw("", n, seed)) for seed in range(draws))
    return float(np.mean([model.check().plan is not None for model in fits]))


def _coverage(model: fitline.Model, data: Data) -> float:
    return float(model.coefficients["ci_low"][1] <= 1 <= model.coefficients["ci_high"][1])


def _error(model: fitline.Model, data: Data) -> float:
    return float(np.mean((model.predict(data)["fit"] - data["mean"]) ** 2) ** 0.5)


MEASURES: dict[str, tuple[str, Callable[[fitline.Model, Data], float]]] = {
    "nonlinearity": ("error of the fitted mean", _error),
    "autocorrelation": ("coverage of a's 95% interval", _coverage),
    "heteroscedasticity": ("coverage of a's 95% interval", _coverage),
    "outliers": ("error of the fitted mean", _error),
    "leverage": (
        "the planted row is named first",
        lambda m, d: m.check()["leverage"].rows[:1] == [len(d["y"]) // 2],
    ),
    "collinearity": ("spread of the first slope", lambda m, d: m.coefficients["estimate"][1]),
}


def planted(problem: str, n: int, draws: int) -> tuple[float, float, float]:
    """The share of draws flagged, and the problem's measure before and after the remedy."""
    found, before, after, measure = [], [], [], MEASURES[problem][1]
    for seed in range(draws):
        data = draw(problem, n, seed)
        model = fitline.fit(FORMULA, data)
        finding = model.check(remedies=False)[problem]
        found.append(finding.flagged)
        before.append(measure(model, data))
        after.append(measure(model.refit(**finding.remedy), data) if finding.remedy else before[-1])
    summarise = np.std if problem == "collinearity" else np.mean
    return float(np.mean(found)), float(summarise(before)), float(summarise(after))


if __name__ == "__main__":
    print("| Rows | Draws | Any flag | A plan |\n|--:|--:|--:|--:|")
    for rows, count in (
        (40, 1000),
        (100, 1000),
        (300, 500),
        (1000, 500),
        (10_000, 200),
        (1_000_000, 20),
    ):
        shares = false_alarms(rows, count), needless_plans(rows, count)
        print(f"| {rows:,} | {count:,} | {shares[0]:.1%} | {shares[1]:.1%} |", flush=True)
    print("\n| Problem | Found | Measure | Before | After the remedy |\n|---|--:|---|--:|--:|")
    for name, (title, _) in MEASURES.items():
        share, old, new = planted(name, 200, 300)
        print(f"| {name} | {share:.1%} | {title} | {old:.2f} | {new:.2f} |", flush=True)
