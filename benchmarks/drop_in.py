"""Run scikit-learn's own test files, where they are installed, against fitline's estimators.

    python -m benchmarks.drop_in [--per-test 6] [--only ridge] [--details results.json]

Each test module's names for the namesakes are pointed at ours, and nothing else is changed, except
that the Poisson and gamma estimators borrow the private `_get_loss`, with which a fixture makes
its expected answers. A case counts if it makes one of our estimators. Of a test with more cases
than `--per-test`, a seeded sample is run; by default all are. Failures are sorted by
`drop_in_failures.csv`, whose kinds are model-labelled. One that it does not account for makes the
run fail.
"""

import argparse
import csv
import fnmatch
import functools
import json
import os
import random
import signal
import sys
import types
from collections import Counter, defaultdict
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest
import sklearn.linear_model
import sklearn.neighbors

import fitline

PACKAGES = (sklearn.linear_model, sklearn.neighbors)
NAMESAKES = {
    name: package for package in PACKAGES for name in package.__all__ if name in fitline.__all__
}
FILES = {
    sklearn.linear_model: "base common coordinate_descent logistic perceptron ransac ridge "
    "sparse_coordinate_descent",
    sklearn.neighbors: "neighbors neighbors_pipeline",
}
SECONDS_A_CASE = 60  # enough to compile the kernels


def test_files() -> list[str]:
    paths = [
        Path(package.__file__).parent / "tests" / f"test_{name}.py"
        for package, names in FILES.items()
        for name in names.split()
    ]
    paths.append(Path(sklearn.linear_model.__file__).parent / "_glm/tests/test_glm.py")
    return [str(path) for path in paths]


class Swap:
    """A pytest plugin that swaps the estimators in, samples the cases and keeps the outcomes."""

    def __init__(self, per_test: int) -> None:
        self.per_test = per_test
        self.touched = False
        self.outcomes: dict[str, str | None] = {}  # what went wrong, or None for a pass

    def pytest_sessionstart(self) -> None:
        # Only the public names change, so scikit-learn's own code keeps its own classes.
        for name, package in NAMESAKES.items():
            ours = getattr(fitline, name)
            ours.__init__ = self._watched(ours.__init__)
            ours.fit = self._watched(ours.fit)
            if hasattr(getattr(package, name), "_get_loss"):
                ours._get_loss = getattr(package, name)._get_loss
            setattr(package, name, ours)
        glm = types.ModuleType("sklearn.linear_model._glm")
        vars(glm).update(vars(sys.modules[glm.__name__]))
        vars(glm).update({name: getattr(fitline, name) for name in NAMESAKES if name in vars(glm)})
        sys.modules[glm.__name__] = glm

    def _watched(self, method: Any) -> Any:
        @functools.wraps(method)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            self.touched = True
            return method(*arguments, **keywords)

        return watched

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        by_test = defaultdict(list)
        for item in items:
            by_test[item.module.__name__, item.originalname].append(item)
            for name in NAMESAKES.keys() & vars(item.module).keys():  # from private modules
                setattr(item.module, name, getattr(fitline, name))
        items.clear()
        for (_, test), cases in by_test.items():
            if 0 < self.per_test < len(cases):
                cases = random.Random(test).sample(cases, self.per_test)
            items.extend(cases)

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.outcomes[report.nodeid] = f"not collected: {report.longreprtext[-200:]}"

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, Any, Any]:
        self.touched = False
        signal.signal(signal.SIGALRM, _out_of_time)
        signal.alarm(SECONDS_A_CASE)
        try:
            return (yield)
        finally:
            signal.alarm(0)

    def pytest_runtest_makereport(self, item: Any, call: Any) -> None:
        failure = call.excinfo
        if not self.touched or not (failure or call.when == "call"):
            return
        if failure and failure.errisinstance((pytest.skip.Exception, pytest.xfail.Exception)):
            return
        if failure and item.get_closest_marker("xfail"):
            return
        problem = None
        if failure:
            lines = [entry for entry in failure.traceback if entry.path == item.path]
            where = f"line {lines[-1].lineno + 1}: " if lines else ""
            problem = where + " ".join(failure.exconly().split())
        self.outcomes[f"{item.path.stem}::{item.name}"] = problem


def _out_of_time(*_: object) -> None:
    raise TimeoutError(f"The case took over {SECONDS_A_CASE} s.")


def kind_of(case: str, problem: str, rules: list[dict[str, str]]) -> str:
    """A rule must match the error too, so that a test cannot fail anew behind an old excuse."""
    test = case.partition("::")[2].partition("[")[0]
    for rule in rules:
        if fnmatch.fnmatch(test, rule["test"]) and rule["error"] in problem:
            return rule["kind"]
    return "unexplained"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--per-test", type=int, default=0, help="cases of each test; 0 for all")
    parser.add_argument("--only", default="", help="an expression for pytest's -k")
    parser.add_argument("--details", type=Path, help="write each case's outcome to this file")
    options = parser.parse_args()

    swap = Swap(options.per_test)
    quiet = ["-qq", "--tb=no", "--no-summary", "-p", "no:cacheprovider", "--assert=plain"]
    quiet += ["--disable-warnings", "--continue-on-collection-errors"]
    pytest.main([*test_files(), *quiet, "-c", os.devnull, "-k", options.only], plugins=[swap])
    if options.details:
        options.details.write_text(json.dumps(swap.outcomes, indent=1))

    with Path(__file__).with_name("drop_in_failures.csv").open() as file:
        rules = list(csv.DictReader(file))
    kinds = {
        case: "passed" if problem is None else kind_of(case, problem, rules)
        for case, problem in swap.outcomes.items()
    }
    for case, kind in kinds.items():
        if kind == "unexplained":
            print(case, str(swap.outcomes[case])[:240])
    counts = Counter(kinds.values())
    sample = f"a seeded sample of {options.per_test}" if options.per_test else "all the cases"
    print(f"scikit-learn {sklearn.__version__}, {sample} of each test: {len(kinds)} cases")
    for kind, count in counts.most_common():
        print(f"{kind:12} {count:5} {count / len(kinds):6.1%}")
    return int(counts["unexplained"] > 0 or counts["passed"] < max(0.75 * len(kinds), 1))


if __name__ == "__main__":
    sys.exit(main())
