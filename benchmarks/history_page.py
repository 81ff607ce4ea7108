"""A simulated year of 240 tests: the steps that are found in it, its flaky phone, and what its page costs.

Each night is the median of five launches on the noise model. Half of the tests have one step of 10 %, up or down. One
of the eight phones misses a night in twenty, and as often gives an error or needs a retry.
"""

import json
import math
import random
import statistics
import sys
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import numpy as np

from benchmarks import Figure
from benchmarks.noise import SimulatedTest, iteration_terms
from phonerack.spec.metrics import METRICS, Metric
from phonerack.subjects.command.script import split_usage
from tests.browser import chromium, opened
from tests.nights import FIRST_NIGHT, write_history
from tests.project import Project

NIGHTS, PHONES, FLAKY = 365, [f"phone{number}" for number in range(8)], "phone5"
OF_A_MODEL = [name for name in METRICS if name.endswith(("_ms", "_mb"))][:18]
OF_A_PROGRAM = [f"Step/{number}.real_time_ms" for number in range(50)]


def run(folder: Path) -> Iterator[Figure]:
    project = Project(folder)
    planted = _simulate(folder / "year", 30, OF_A_MODEL)
    yield from _steps(project, planted)
    ranked = json.loads(project.phonerack("history", "show", "year", "--devices", "--json").stdout)["devices"]
    yield Figure("the flaky phone's place", 1 + [one["device"] for one in ranked].index(FLAKY), at_most=1)
    _simulate(folder / "tenth", 3, OF_A_MODEL)
    tenth_s, year = _write(project, "tenth")[0], _write(project, "year")
    yield Figure("the page is written in", year[0], "s", at_most=15)
    yield Figure("and in", year[1], "MB of memory", at_most=500)
    yield Figure("240 tests against 24", year[0] / tenth_s, "times", at_most=12)
    yield from _opening(folder / "year/report.html", "the page")
    _simulate(folder / "programs", 3, OF_A_PROGRAM)
    yield Figure("24 tests of 50 metrics are written in", _write(project, "programs")[0], "s", at_most=15)
    yield from _opening(folder / "programs/report.html", "their page")


def _simulate(folder: Path, cases: int, metrics: list[str]) -> dict[str, int | None]:
    """Returns the first night of each test's step."""
    chance, pool = random.Random(1), np.median(iteration_terms(2000), axis=1).tolist()
    tests = {(f"case{case}", phone): SimulatedTest(chance, pool) for case in range(cases) for phone in PHONES}
    steps = {key: (chance.randrange(7, NIGHTS - 7), chance.choice((1.1, 1 / 1.1))) for key in list(tests)[::2]}
    gated = metrics if metrics is OF_A_PROGRAM else metrics[:2]
    usual = {
        "comparisons": [{"metric": name, "threshold_percent": 5} for name in gated],
        "metric_definitions": {name: Metric(name, name).definition() for name in metrics if name not in METRICS},
    }

    def nights() -> Iterator[tuple]:
        for night in range(NIGHTS):
            is_missing = chance.random() < 0.05
            for (case, phone), test in tests.items():
                test.new_night()
                first, size = steps.get((case, phone), (0, 1))
                level = 10 * statistics.median(test.launch(size if night >= first else 1) for _ in range(5))
                values = {
                    name: level * (1 + index * math.exp(chance.gauss(0, 0.02))) for index, name in enumerate(metrics)
                }
                fields, rate = usual | {"metrics": values}, 0.05 if phone == FLAKY else 0.003
                if chance.random() < rate:
                    fields |= {"verdict": "error", "causes": ["device"], "message": "it went offline", "metrics": {}}
                elif chance.random() < rate:
                    fields |= {"retries": [{"cause": "device"}]}
                if not (is_missing and phone == FLAKY):
                    yield case, phone, night, fields

    write_history(folder, nights())
    return {f"m.slo.yaml::{case}[{phone}-cpu]": steps.get((case, phone), [None])[0] for case, phone in tests}


def _steps(project: Project, planted: dict[str, int | None]) -> Iterator[Figure]:
    found = json.loads(project.phonerack("history", "show", "year", "--steps", "--json").stdout)["steps"]
    places = [
        (one["test"], one["metric"], (datetime.fromisoformat(one["first_night"]) - FIRST_NIGHT).days) for one in found
    ]
    stepped = {test: night for test, night in planted.items() if night is not None}
    hit = {
        test for test, metric, night in places if metric == OF_A_MODEL[0] and abs(night - stepped.get(test, -9)) <= 2
    }
    false = {test for test, _, _ in places} - stepped.keys()
    yield Figure("steps of 10 % found within two nights", 100 * len(hit) / len(stepped), "%", at_least=90)
    yield Figure("unchanged tests with a step", 100 * len(false) / (len(planted) - len(stepped)), "%", at_most=5)


def _write(project: Project, name: str) -> tuple[float, float]:
    """Returns the seconds and the peak memory in MB."""
    written = project.run("toybox", "time", "-v", Path(sys.executable).with_name("phonerack"), "report", name)
    assert written.status == 0, written
    usage = split_usage(written.output)[1]
    return usage["wall_ms"] / 1000, usage["peak_memory_mb"]


def _opening(path: Path, name: str) -> Iterator[Figure]:
    yield Figure(f"{name} has", path.stat().st_size / 1e6, "MB", at_most=15)
    with chromium() as browser:
        started = time.perf_counter()
        page, trouble = opened(browser, path)
        page.evaluate("new Promise(requestAnimationFrame)")
        assert not trouble, trouble
        yield Figure(f"{name} opens in", time.perf_counter() - started, "s", at_most=3)
