"""Mangled formulas, model files and tables give a right answer, or raise our own error."""

import hashlib
import json
import os
import random
import time
from contextlib import contextmanager

import numpy as np
import pytest
from conftest import ROOT
from helpers import close, same_fit, simulated

import fitline
from fitline.errors import DataError, FormulaError, ModelFileError

pytestmark = pytest.mark.filterwarnings("default::RuntimeWarning")
SAVED = sorted((ROOT / "tests" / "saved_models").glob("*.model.json"))
WORDS = [
    *"xzwgh+-:*^()().,~`01239/ \"'=é\0\n",
    "**",
    "poly(",
    "C(",
    "I(",
    "log(",
    "exp(",
    "raw=True",
    "degree=",
    "base=",
    "1e400",
    ".5",
    " + ",
    "y",
]
SEEDS = [
    "y ~ x + g",
    "log(y) ~ poly(x) * g - 1",
    "y ~ (x + z + h)^2",
    "y ~ I(x / z - 2) + C(g, base='b')",
    "y ~ poly(x, w, degree=2):h + x^3",
    "y ~ . - t",
]


def draws(count):
    """A fixed number, or as many as fit in FUZZ_SECONDS."""
    deadline, seed = time.monotonic() + float(os.environ.get("FUZZ_SECONDS", 0)), 0
    while seed < count or time.monotonic() < deadline:
        yield random.Random(seed := seed + 1)


def mangled(text, r, words):
    for _ in range(r.randint(1, 3)):
        place = r.randint(0, len(text))
        text = (
            text[:place]
            + r.choice([text[:0], r.choice(words)])
            + text[place + r.choice([0, 0, 1, 3]) :]
        )
    return text


@contextmanager
def naming(given):
    try:
        yield
    except Exception as error:
        raise AssertionError(f"{given!r} raised {error!r}") from error


def attempt(refusals, call, *arguments):
    """The result, or None if it is refused. Only this step may be refused, not what follows it."""
    try:
        return call(*arguments)
    except refusals:
        return None


def assert_share(accepted, low, high):
    """Neither refusing everything nor accepting everything passes."""
    assert low < np.mean(accepted) < high


def test_a_mangled_formula_is_refused_or_fitted_by_least_squares():
    table, fitted = simulated(60), []
    responses = {"y": table.y, "log(y)": np.log(table.y)}
    for r in draws(1500):
        with naming(formula := mangled(r.choice(SEEDS), r, WORDS)):
            model = attempt((FormulaError, DataError), fitline.fit, formula, table)
            fitted.append(model is not None)
            if model is None:
                continue
            assert "Used all 60 rows" in str(model) and model.stats.n == 60
            band = model.predict(table, "prediction")
            assert (band["low"] <= band["fit"]).all() and (band["fit"] <= band["high"]).all()
            same_fit(fitline.fit(model.formula, table), model)
            if (y := responses.get(formula.partition("~")[0].strip())) is not None:
                residuals = y - band["fit"]
                close(residuals @ residuals, model.stats.rss, 1e-8, 1e-15)
                close(residuals @ band["fit"] / (y @ y), 0, atol=1e-10)
    assert_share(fitted, 0.17, 0.25)  # measured: 0.20


def test_a_mangled_file_is_refused_or_its_whole_lines_are_read_rightly(tmp_path):
    table, path, fitted = simulated(12).round(2), tmp_path / "t.csv", []
    clean = table.to_csv(index=False, lineterminator="\n").encode()
    words = [bytes([byte]) for byte in b'",;\t\r\n\0 .-%$e9\xff\xc3'] + [
        b"NA",
        b"1/2/2020",
        b"\xef\xbb\xbf",
        b"\x1f\x8b",
    ]
    for r in draws(400):
        path.write_bytes(content := mangled(clean, r, words))
        with naming(content):
            model = attempt(DataError, fitline.fit, "y ~ x + h", path)
            fitted.append(model is not None)
            if model is None:
                continue
            lines = content.splitlines()
            whole = table[[line in lines for line in clean.splitlines()[1:]]]
            assert len(whole) <= model.stats.n < len(lines)
            used = model.influence()
            read = np.c_[used["fitted"] + used["residual"], used["fitted"]]
            for row in np.c_[whole.y, model.predict(whole)["fit"]]:
                assert np.isclose(read, row, 0, 1e-9 * np.abs(read).max()).all(axis=1).any()
    assert_share(fitted, 0.33, 0.47)  # measured: 0.40


def test_a_mangled_model_is_refused_or_loads_whole(tmp_path):
    odd = [
        None,
        -1,
        10**30,
        1.5,
        "",
        "x",
        [],
        {},
        [[]],
        True,
        {"$float": "nan"},
        {"$array": ["<f8", [10**6, 10**6], ""]},
        {"$twofold": [1, 2]},
    ]
    originals = {path: fitline.load(path) for path in SAVED}
    path, loaded = tmp_path / "m.json", []
    for r in draws(600):
        text = (saved := r.choice(SAVED)).read_text()
        if r.random() < 0.3:
            text, change = mangled(text, r, WORDS), "text"
        else:  # a right checksum, as if another program wrote the file
            document = parent = json.loads(text)
            key, change = "model", []
            while (
                isinstance(parent[key], dict | list)
                and parent[key]
                and (not change or r.random() < 0.8)
            ):
                parent = parent[key]
                change.append(
                    key := r.choice(
                        list(parent) if isinstance(parent, dict) else range(len(parent))
                    )
                )
            parent[key] = r.choice(odd)
            compact = json.dumps(document["model"], separators=(",", ":")).encode()
            text = json.dumps(document | {"sha256": hashlib.sha256(compact).hexdigest()})
        path.write_text(text)
        with naming((saved.name, change)):
            model = attempt(ModelFileError, fitline.load, path)
            loaded.append(model is not None)
            if model is None:
                continue
            assert type(model) is type(originals[saved])
            assert str(model.formula) in str(model)
            if change == "text":  # the checksum lets through only what changes nothing
                assert model.to_dict() == originals[saved].to_dict()
    assert_share(loaded, 0.15, 0.33)  # measured: 0.24
