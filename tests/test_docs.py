"""Every example in the README, the docs and the docstrings runs."""

import doctest
import inspect
import os
import re
import shlex
import shutil

import numpy as np
import pytest
import reference_page
from conftest import ROOT
from sklearn import linear_model, neighbors

import fitline

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run_and_links_lead_somewhere(page, penguins, run, tmp_path, monkeypatch):
    shutil.copy(penguins, tmp_path)
    shutil.copytree(penguins.parent, tmp_path / "examples")
    (tmp_path / "pictures").mkdir()
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(), {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, namespace)
        for command in re.findall(r"^(?:\$ )?fitline (.*)", code, re.MULTILINE):
            status, out, _ = run(*shlex.split(command))
            assert status == 0
            if language == "console":
                assert set(code.splitlines()[1:]) - {"..."} <= set(out.splitlines())
    if os.environ.get("KEEP_PICTURES"):
        shutil.copytree(tmp_path / "pictures", ROOT / "docs" / "pictures", dirs_exist_ok=True)
    for link in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / link).exists()


CALLABLES = [name for name in fitline.__all__ if name not in ("errors", "FitlineError")]


@pytest.mark.parametrize("name", CALLABLES)
def test_each_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner, names = doctest.DocTestRunner(), {"np": np, "fitline": fitline}
    for test in doctest.DocTestFinder().find(getattr(fitline, name), name, extraglobs=names):
        runner.run(test)
    assert runner.tries and not runner.failures


@pytest.mark.parametrize("name", CALLABLES)
def test_every_public_member_and_parameter_is_described(name):
    public = getattr(fitline, name)
    if inspect.isclass(public):
        ours = [kind for kind in public.__mro__ if kind.__module__.startswith("fitline")]
        members = {m for kind in ours for m in vars(kind) if not m.startswith(("_", "set_"))}
        members -= getattr(public, "__dataclass_fields__", {}).keys()
        assert [m for m in members if not inspect.getdoc(getattr(public, m))] == []
    if hasattr(public, "get_params") or name in ("fit", "classify", "Reading"):
        entries = re.findall(r"^(\w[\w, ]*?)(?: :.*)?$", inspect.getdoc(public), re.MULTILINE)
        described = {word for entry in entries for word in entry.split(", ")}
        assert inspect.signature(public).parameters.keys() <= described


def test_every_parameter_of_a_namesake_is_taken():
    for name in fitline.__all__:
        if namesake := getattr(linear_model, name, None) or getattr(neighbors, name, None):
            theirs, ours = (
                inspect.signature(c).parameters for c in (namesake, getattr(fitline, name))
            )
            current = {p for p in theirs if str(theirs[p].default) != "deprecated"}
            assert current <= ours.keys()


def test_the_reference_is_that_of_the_docstrings():
    assert reference_page.PAGE.read_text(encoding="utf-8") == reference_page.text(), (
        "make reference"
    )
