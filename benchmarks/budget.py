"""--slo-plan and --slo-budget, for 10 models on 4 virtual phones.

The plan is taken after one run. Before any run it guesses far more, because it expects a real phone's launches.
"""

import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import Figure
from tests import models
from tests.project import Outcome, Project
from tests.rack.virtual import VirtualRack

MODELS, PHONES = 10, 4


def run(folder: Path) -> Iterator[Figure]:
    project = Project(folder)
    project.write("devices.yaml", "discover: true\nreadiness: {settle_s: 0}")
    for number in range(MODELS):
        project.write(f"m{number}.onnx", models.layers(2 + 2 * number, 128, rows=32, seed=number))
        project.write(
            f"m{number}.slo.yaml", f"model: m{number}.onnx\nproviders: cpu\nthreads: 1\nmax: {{latency_p90_ms: 900}}"
        )

    def timed(*args: str) -> tuple[Outcome, float]:
        started_s = time.monotonic()
        return project.pytest("--devices=android", *args), time.monotonic() - started_s

    with VirtualRack(phones=PHONES) as rack:
        os.environ.update(rack.environment, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
        guessed_s = _likely_s(timed("--slo-plan")[0])
        assert timed()[0].status == 0
        likely_s, (_, second_s) = _likely_s(timed("--slo-plan")[0]), timed()
        note = f"{likely_s} s against {second_s:.0f} s; before any run it guessed {guessed_s} s"
        yield Figure("the plan's likely time over a second run's", likely_s / second_s, "", 1.3, 0.7, note)
        cut, cut_s = timed(f"--slo-budget={likely_s / 2}s")
    timeouts = sum(record["causes"] == ["timeout"] for record in cut.records)
    yield Figure("with half as the budget, the run took", cut_s, "s", at_most=likely_s / 2)
    yield Figure("its exit status", cut.status, at_least=1)
    yield Figure("its results", len(cut.records), at_least=MODELS * PHONES, note=f"{timeouts} are error / timeout")


def _likely_s(plan: Outcome) -> int:
    found = re.search(r"The run: likely (?:(\d+) min )?(\d+) s", plan.stdout)
    assert found, plan
    return 60 * int(found[1] or 0) + int(found[2])
