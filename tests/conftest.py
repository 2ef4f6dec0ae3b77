import json
import os
from pathlib import Path

import pytest

from fitline.cli.main import main
from fitline.core.classify import perceptron_passes
from fitline.core.classify.neighbours import index
from fitline.core.runtime import shuffling
from fitline.core.solvers.lasso import gram as lasso
from fitline.core.solvers.newton import objective
from fitline.core.summary import rows, summarise

ROOT = Path(__file__).parent.parent
R_CASES = [
    "airquality_missing",
    "chickweight_cluster",
    "dnase_weighted",
    "lakehuron_ar1",
    "longley_collinear",
    "mtcars_aliased",
    "prestige_interaction",
    "stackloss_outliers",
    "toothgrowth_cell_means",
    "trees_no_intercept",
    "uspop_poly",
    "warpbreaks_factorial",
]


def unavailable(reason):
    """Skip, except in CI, where everything must run."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def reference():
    folder = ROOT.parent / "shared" / "reference"
    if not folder.is_dir():
        unavailable("the reference answers are not at ../shared/reference")
    return folder


@pytest.fixture(params=R_CASES)
def r_case(request, reference):
    case = json.loads((reference / "r" / f"{request.param}.json").read_text())
    tolerance = 1e-6 if request.param == "longley_collinear" else 1e-8
    return case | {"path": reference / "r" / case["csv"], "tolerance": tolerance}


@pytest.fixture(scope="session")
def penguins():
    return ROOT / "examples" / "penguins.csv"


JIT_BUDGETS = (
    rows.COLUMN_JIT_BUDGET,
    summarise.FAST_JIT_BUDGET,
    summarise.EXACT_JIT_BUDGET,
    lasso.JIT_BUDGET,
    index.JIT_BUDGET,
    perceptron_passes.JIT_BUDGET,
    shuffling.JIT_BUDGET,
    objective.JIT_BUDGET,
)


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    """Tests run the compiled kernels whatever ran before, unless they call this with False."""

    def choose(wanted):
        for budget in JIT_BUDGETS:
            monkeypatch.setattr(budget, "left", 0 if wanted else float("inf"))

    choose(True)
    return choose


@pytest.fixture
def run(capsys):
    """Run the command line; gives the exit status, standard output and standard error."""

    def command(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return command


@pytest.fixture
def small_chunks(monkeypatch):
    """So that a file of some thousand lines is read as a large one is."""
    monkeypatch.setattr("fitline.tables.read.text_file.CHUNK_BYTES", 60_000)


@pytest.fixture
def r_model(reference):
    """A case of `r-models` by name, with the `path` of its table."""

    def case(name):
        path = reference / "r-models" / f"{name}.csv"
        return json.loads(path.with_suffix(".json").read_text()) | {"path": path}

    return case
