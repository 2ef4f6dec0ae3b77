"""Time contenders in turn, check that their answers agree, and print a row for each peer."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

FITLINE = str(Path(sys.executable).with_name("fitline"))
_ROUNDS, _SECONDS_PER_ROUND, _PATIENCE = 3, 0.4, 2.5


def near(ours: Any, theirs: Any, tolerance: float = 1e-6) -> bool:
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    return bool(np.abs(ours - theirs).max() <= tolerance * np.abs(theirs).max())


@dataclass
class Peer:
    name: str
    run: Callable[[], Any]
    target: float = 1.0
    agrees: Callable[[Any, Any], bool] = near


@dataclass
class Race:
    """`ours` and each peer return an answer, which the peer's `agrees` compares."""

    ours: Callable[[], Any]
    peers: list[Peer] = field(default_factory=list)
    remark: Callable[[], str] = str


CASES: dict[str, Callable[[], Race]] = {}


def case(name: str, build: Callable[..., Race], *arguments: Any, **options: Any) -> None:
    CASES[name] = lambda: build(*arguments, **options)


def _round(run: Callable[[], Any]) -> tuple[list[float], Any]:
    time.sleep(0.15)  # the last contender's threads spin for a while after it returns
    times: list[float] = []
    while sum(times) < _SECONDS_PER_ROUND:
        start = time.perf_counter()
        answer = run()
        times.append(time.perf_counter() - start)
    return times, answer


class Outcome(NamedTuple):
    """Times are in seconds, each the best of the medians of the rounds."""

    peer: Peer
    ours: float
    theirs: float
    agreed: bool

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def run_race(race: Race) -> list[Outcome]:
    runs = [race.ours, *(peer.run for peer in race.peers)]
    race.ours()
    best, answers = [np.inf] * len(runs), [None] * len(runs)
    for turn in range(_ROUNDS):
        for place, run in enumerate(runs):
            if turn == 0 or best[place] < _PATIENCE or (turn == 1 and best[place] < 4 * _PATIENCE):
                times, answers[place] = _round(run)
                best[place] = min(best[place], float(np.median(times)))
    return [
        Outcome(peer, best[0], seconds, peer.agrees(answers[0], answer))
        for peer, seconds, answer in zip(race.peers, best[1:], answers[1:], strict=True)
    ]


def rows(name: str) -> Iterator[tuple[str, bool]]:
    """Rows of a Markdown table, each with whether the answers agreed."""
    race = CASES[name]()
    for outcome in run_race(race):
        peer, ours, theirs, agreed = outcome
        missed = outcome.ratio < peer.target
        remarks = ["missed" * missed, "ANSWERS DIFFER" * (not agreed), race.remark()]
        cells = name, _ms(ours), peer.name, _ms(theirs), f"{outcome.ratio:.2f}", f"{peer.target:g}"
        yield f"| {' | '.join(cells)} | {'; '.join(filter(None, remarks))} |", agreed


def _ms(seconds: float) -> str:
    return f"{1000 * seconds:,.0f}" if seconds >= 0.1 else f"{1000 * seconds:.3g}"


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="fitline-bench-")


def scratch(name: str) -> str:
    return os.path.join(_scratch().name, name)


def process(*command: str) -> str:
    """Run a whole process with bytecode caching on, as users have it."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    return subprocess.run(
        command, env=environment, check=True, capture_output=True, text=True
    ).stdout


def script(code: str) -> str:
    return process(sys.executable, "-c", code)


def peak_megabytes(*command: str) -> float:
    """Measured from a small process, because a child starts with its parent's peak."""
    code = (
        f"import resource, subprocess; subprocess.run({command!r}, check=True, "
        "capture_output=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(script(code)) / (1e6 if sys.platform == "darwin" else 976.6)
