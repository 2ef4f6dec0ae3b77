"""Mangled formulas, model files and tables may only work, or raise our own error."""

import contextlib
import json
import os
import random
import time

import pytest
from conftest import ROOT
from helpers import simulated

import fitline
from fitline.model.saving.archive import _checksum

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


@contextlib.contextmanager
def only_our_errors(given):
    try:
        yield
    except fitline.FitlineError:
        pass
    except Exception as error:
        raise AssertionError(f"{given!r} raised {error!r}") from error


def test_formulas():
    table = simulated(60)
    for r in draws(1500):
        with only_our_errors(formula := mangled(r.choice(SEEDS), r, WORDS)):
            model = fitline.fit(formula, table)
            assert str(model) and len(model.predict(table, "prediction")) == 60


def test_files(tmp_path):
    clean = simulated(12).round(2).to_csv(index=False).encode()
    words = [bytes([byte]) for byte in b'",;\t\r\n\0 .-%$e9\xff\xc3'] + [
        b"NA",
        b"1/2/2020",
        b"\xef\xbb\xbf",
        b"\x1f\x8b",
    ]
    for r in draws(400):
        (tmp_path / "t.csv").write_bytes(content := mangled(clean, r, words))
        with only_our_errors(content):
            assert fitline.fit("y ~ x + h", tmp_path / "t.csv").stats.n <= 15


def test_model_files(tmp_path):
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
    for r in draws(600):
        text = r.choice(SAVED).read_text()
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
            text = json.dumps(document | {"sha256": _checksum(document["model"])})
        (tmp_path / "m.json").write_text(text)
        with only_our_errors(change):
            assert str(fitline.load(tmp_path / "m.json"))
