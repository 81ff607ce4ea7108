"""What each runner's timed loop adds to an inference, over a bare loop in the same process."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import Figure
from benchmarks.java import rows_of
from device_apps.linux.runner.backends.ort import OnnxRuntime
from device_apps.linux.runner.timing import run_phase
from device_apps.linux.runner.workloads import workload_for
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.keys.test import make_case
from phonerack.subjects.model.protocol.request import Phase, RunPlan, Session, StagedPaths, make_request
from phonerack.subjects.model.subject import prepare
from phonerack.support.json_type import Json
from tests import models

RUNS, ROUNDS, WARMUP_ROUNDS = 10_000, 60, 20


def run(folder: Path) -> Iterator[Figure]:
    (folder / "m.onnx").write_bytes(models.square().SerializeToString())
    workload = prepare(make_case("m", {"model": "m.onnx"}, Origin("bench", folder)))
    plan = RunPlan(Phase(0, 0), Phase(0, 0), 1)
    request = make_request(
        workload.request_fields(),
        StagedPaths(str(workload.model.path), (), str(workload.inputs)),
        Session(threads=1),
        plan,
    )
    java = rows_of("LoopOverhead", request, folder, RUNS, ROUNDS)
    for language, rounds in ("Python", _python(request)), ("Java, on a desktop JVM", java):
        ours, bare = zip(*rounds[WARMUP_ROUNDS:], strict=True)
        added_us = statistics.median(np.subtract(ours, bare)) / 1000
        ours_ns, bare_ns = statistics.median(ours), statistics.median(bare)
        note = f"{ours_ns / bare_ns:.3f} times a bare {bare_ns / 1000:.2f} µs"
        yield Figure(language, added_us, "µs", at_most=1, note=note)


def _python(request: Json) -> list[tuple[float, ...]]:
    backend, feeds, names = OnnxRuntime(request), {"x": np.zeros(3, np.float32)}, ["y"]
    session = backend.loader(feeds)()
    backend.use(session)
    infer = workload_for(request, backend, feeds).run
    rounds: list[tuple[float, ...]] = []
    for _ in range(ROUNDS):
        start = time.perf_counter_ns()
        run_phase(infer, RUNS, RUNS, 0)
        middle = time.perf_counter_ns()
        for _ in range(RUNS):
            session.run(names, feeds)
        rounds.append(((middle - start) / RUNS, (time.perf_counter_ns() - middle) / RUNS))
    return rounds
