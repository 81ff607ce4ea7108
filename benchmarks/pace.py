"""Each runner's paced loop, against a bare paced loop in the same process.

The peer sleeps until each call is due. The figures are medians of 450 calls, in rounds that alternate with the peer.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks import Figure
from benchmarks.java import rows_of
from device_apps.linux.runner.backends.ort import OnnxRuntime
from device_apps.linux.runner.pace import run_paced
from device_apps.linux.runner.workloads import workload_for
from phonerack.spec.yaml_file import Origin
from phonerack.subjects.model.keys.test import make_case
from phonerack.subjects.model.protocol.request import Phase, RunPlan, Session, StagedPaths, make_request
from phonerack.subjects.model.subject import prepare
from phonerack.support.json_type import Json
from tests.slo.make_models import mobilenet

PERIOD_MS, CALLS, ROUNDS, WARMUP_ROUNDS = 33.3, 15, 32, 2


def run(folder: Path) -> Iterator[Figure]:
    (folder / "m.onnx").write_bytes(mobilenet().SerializeToString())
    workload = prepare(make_case("m", {"model": "m.onnx", "period_ms": PERIOD_MS}, Origin("bench", folder)))
    plan = RunPlan(Phase(0, 0), Phase(0, 0), 1)
    request = make_request(
        workload.request_fields(),
        StagedPaths(str(workload.model.path), (), str(workload.inputs)),
        Session(threads=1),
        plan,
    )
    java = rows_of("PacedLoop", request, folder, CALLS, ROUNDS)
    for language, calls in ("Python", _python(request)), ("Java, on a desktop JVM", java):
        columns = zip(*calls[WARMUP_ROUNDS * CALLS :], strict=True)
        ours_ms, our_lag_ms, bare_ms, bare_lag_ms = (statistics.median(column) / 1e6 for column in columns)
        yield Figure(
            f"{language}: latency", ours_ms / bare_ms, "times", 1.1, 0.9, f"the bare loop's is {bare_ms:.2f} ms"
        )
        note = f"the bare loop's starts {bare_lag_ms:.3f} ms after it is due"
        yield Figure(f"{language}: a call starts later by", our_lag_ms - bare_lag_ms, "ms", at_most=0.2, note=note)


def _python(request: Json) -> list[tuple[float, ...]]:
    """Returns a latency and a lag of the runner's, and then the bare loop's, in each row."""
    backend, feeds = OnnxRuntime(request), {"image": np.zeros((1, 3, 160, 160), np.float32)}
    session = backend.loader(feeds)()
    backend.use(session)
    infer, rows = workload_for(request, backend, feeds).run, []
    for _ in range(ROUNDS):
        ours = run_paced(infer, request["period_ns"], CALLS, CALLS, 0)
        bare = _bare_loop(lambda: session.run(["logits"], feeds), request["period_ns"])
        rows += [
            (latency, lag, *one) for latency, lag, one in zip(ours["latencies_ns"], ours["lags_ns"], bare, strict=True)
        ]
    return rows


def _bare_loop(infer: Callable[[], object], period_ns: int) -> list[tuple[int, int]]:
    calls, due_ns = [], time.perf_counter_ns()
    for _ in range(CALLS):
        due_ns += period_ns
        time.sleep(max(due_ns - time.perf_counter_ns(), 0) / 1e9)
        start_ns = time.perf_counter_ns()
        infer()
        calls.append((time.perf_counter_ns() - start_ns, start_ns - due_ns))
    return calls
