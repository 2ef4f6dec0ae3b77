"""Every example in the README, the docs and the docstrings runs."""

import doctest
import inspect
import os
import re
import shlex
import shutil

import numpy as np
import pytest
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


@pytest.mark.parametrize("name", fitline.__all__)
def test_docstring_examples(name):
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(getattr(fitline, name), name, extraglobs={"np": np}):
        runner.run(test)
    assert not runner.failures


def test_every_parameter_that_is_not_taken_is_listed():
    rows = (ROOT / "docs" / "migrating.md").read_text().splitlines()
    for name in fitline.__all__:
        if namesake := getattr(linear_model, name, None) or getattr(neighbors, name, None):
            theirs, ours = (
                inspect.signature(c).parameters for c in (namesake, getattr(fitline, name))
            )
            row = next(
                row for row in rows if row.startswith("|") and f"`{name}`" in row.split("|")[1]
            )
            current = {p for p in theirs if str(theirs[p].default) != "deprecated"}
            assert all(f"`{parameter}`" in row for parameter in current - ours.keys())
