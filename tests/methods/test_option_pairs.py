"""Each option, alone and in pairs, changes the result or is refused, through every door."""

import inspect
import json
from itertools import combinations

import pandas as pd
import pytest
from conftest import ROOT
from helpers import same_fit, simulated

import fitline
from fitline.cli.main import main
from fitline.errors import OptionError
from fitline.methods.options import RULES

FORMULA = "y ~ poly(x) + z + g"
OPTIONS = [
    {"weights": "w"},
    {"se": "HC2"},
    {"cluster": "g"},
    {"lag": 2},
    {"order": "t"},
    {"errors": "ar1"},
    {"loss": "huber"},
    {"penalty": "elasticnet"},
    {"alpha": 0.1},
    {"l1_ratio": 0.9},
    {"solver": "gd"},
    {"by": "h"},
    {"criterion": "cv"},
    {"max_degree": 1},
]
PAIRS = [(a, b) for a, b in combinations([{}, *OPTIONS], 2)]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    simulated(120).to_csv(path := tmp_path_factory.mktemp("pairs") / "t.csv", index=False)
    return path


def outcome(path, options):
    """Everything that a user could see of a fit."""
    model = fitline.fit(FORMULA, path, **options)
    single = model["u"] if "by" in options else model
    return model.to_dict(), single.to_dict(), single.check(remedies=False).to_dict()


CLASHES = [
    {"se", "cluster"},
    {"se", "lag"},
    {"cluster", "lag"},
    *({"penalty", other} for other in ("se", "cluster", "lag", "errors")),
    {"errors", "loss"},
    {"solver", "errors"},
    {"solver", "loss"},
]


def is_refused(options):
    lacks_penalty = options.keys() & {"alpha", "l1_ratio"} and "penalty" not in options
    return bool(lacks_penalty) or set(options) in CLASHES


@pytest.mark.parametrize(("first", "second"), PAIRS, ids=lambda options: "".join(options))
def test_a_pair_is_refused_by_the_table_or_both_options_count(first, second, path, run, tmp_path):
    options, saved = first | second, tmp_path / "m.json"
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    status, out, error = run("fit", path, FORMULA, *flags, "--json", "--no-check", "--save", saved)
    if is_refused(options):
        with pytest.raises(OptionError, match="does not go with") as refusal:
            fitline.fit(FORMULA, path, **options)
        assert status == 1 and str(refusal.value) in error
        assert any(str(rule) in error for rule in RULES)
        return
    both = outcome(path, options)
    for alone in (first, second) if first else (first,):
        assert is_refused(alone) or both != outcome(path, alone)
    assert json.loads(out) == both[0] == fitline.load(saved).to_dict()


def test_the_table_is_in_the_help_the_docstring_and_the_manual(capsys):
    with pytest.raises(SystemExit):
        main(["fit", "--help"])
    shown, manual = capsys.readouterr().out, (ROOT / "docs" / "formulas.md").read_text()
    for rule in RULES:
        assert str(rule) in shown and str(rule) in fitline.fit.__doc__
        assert f"| `{rule.option}` | `{rule.other}" in manual
    for option in OPTIONS:
        assert option.keys() <= inspect.signature(fitline.fit).parameters.keys()


def test_a_misspelt_option_is_named(path):
    with pytest.raises(OptionError, match=r"not an option of fit\. Did you mean 'weights'"):
        fitline.fit(FORMULA, path, wieghts="w")


CLASSIFYING = [{"method": m} for m in ("least-squares", "perceptron", "neighbors")]


@pytest.mark.parametrize("method", CLASSIFYING, ids=lambda options: options["method"])
@pytest.mark.parametrize(
    "more", [{"k": 4}, {"metric": "chebyshev"}, {"k": 4, "metric": "cosine"}], ids=str
)
def test_options_of_classify(method, more, path, run):
    flags = [f"--{name}={value}" for name, value in (method | more).items()]
    status, out, error = run("classify", path, "g ~ x + y + z", *flags, "--json")
    if method["method"] != "neighbors":
        assert status == 1 and "k and metric go with" in error
        return

    def shares(**options):
        table = simulated(200)  # on noise every calibrated rule gives the same shares
        table = table.assign(g=table.g.where(table.x > table.x.median(), "b"))
        model = fitline.classify("g ~ x + y + z", table, **options)
        return model.predict(simulated(50, seed=1))["share_b"].tolist()

    assert json.loads(out) == fitline.classify("g ~ x + y + z", path, **method, **more).to_dict()
    for name in more:
        fewer = {key: value for key, value in more.items() if key != name}
        assert shares(**method, **more) != shares(**method, **fewer)


# Each of these spoils a clean file in one way, and names the option that reads it again.
AMBIGUITIES = {
    "date_order": ("mdy", lambda t: t.assign(d=[f"{d[5:7]}/{d[8:]}/{d[:4]}" for d in t.d])),
    "missing": (["-999"], lambda t: t.assign(y=t.y.fillna(-999), c=t.c.fillna(-999))),
    "level_case": ("merge", lambda t: t.assign(g=t.g.where(t.index % 2 == 0, t.g.str.upper()))),
    "skip_lines": ([2], lambda t: pd.concat([t[:1].map(lambda _: "unit"), t])),
    "keep_totals": (True, lambda t: t.assign(id=[*["a"] * (len(t) - 1), "Total"])),
    "encoding": ("cp1250", lambda t: t),
    "decimal": (",", lambda t: t.map(lambda v: str(v).replace(".", ","), na_action="ignore")),
}


@pytest.mark.parametrize("names", [*combinations(AMBIGUITIES, 2)], ids="+".join)
def test_reading_options_through_every_command(names, run, tmp_path):
    table = simulated(60)[["x", "y", "g"]].round(3).replace({"g": {"a": "čaj"}})
    table["d"] = [f"2025-{1 + i % 12:02}-{1 + i % 7:02}" for i in range(60)]
    table["c"] = [1.0, 2.0, 3.0, 2.0, None] * 12
    table.loc[7, "y"] = None
    table.to_csv(clean := tmp_path / "clean.csv", index=False)
    for name in names:
        table = AMBIGUITIES[name][1](table)
    options = {name: AMBIGUITIES[name][0] for name in names}
    table.to_csv(odd := tmp_path / "odd.csv", index=False, encoding=options.get("encoding"))
    flags = [
        f"--{name.replace('_', '-')}"
        + ("" if v is True else f"={v[0] if isinstance(v, list) else v}")
        for name, v in options.items()
    ]
    formula, saved = "y ~ x + d + g + C(c)", tmp_path / "m.json"
    expected = fitline.fit(formula, clean)
    same_fit(fitline.fit(formula, odd, reading=fitline.Reading(**options)), expected)
    expected.save(saved)
    for command, key in (
        (("fit", "{}", formula, "--no-check"), "coefficients"),
        (("classify", "{}", "g ~ x + y + d", "--method=least-squares"), "confusion"),
        (("predict", saved, "{}"), "predictions"),
        (("update", saved, "{}", "--save", tmp_path / "new.json"), "coefficients"),
    ):
        got, wanted = (
            json.loads(
                run(*(file if word == "{}" else word for word in command), *own, "--json")[1]
            )
            for file, own in ((odd, flags), (clean, []))
        )
        assert got[key] == wanted[key]


def test_reading_options_on_typed_tables(run, tmp_path):
    table = simulated(40).assign(c=[1, 2, 2, -999] * 10)
    reading = fitline.Reading(missing=[-999])
    model = fitline.fit("y ~ C(c)", table, reading=reading)
    assert model.rows.used == 30
    table.to_parquet(file := tmp_path / "t.parquet")
    model.save(saved := tmp_path / "m.json")
    assert "encoding has no effect" in run("fit", file, "y ~ x", "--encoding=cp1250")[1]
    assert "keep_totals has no effect" in run("predict", saved, file, "--keep-totals")[2]
    with pytest.raises(OptionError, match=r"fitline\.Reading"):
        model.predict(table, reading={"decimal": ","})
