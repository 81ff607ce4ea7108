"""What the plugin adds: to a warm test on `host`, and to a run that does not use it.

Each figure is a median of rounds that alternate with the peer, which is the test's launches as bare scripts. The test
has a far limit, so it makes two short launches, beside which starting the plugin and writing the reports are large.
"""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import Figure
from tests.slo.make_models import mobilenet

PYTEST = (sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider")
WITHOUT_US = ("-p", "no:phonerack.plugin")
BARE = """
import sys, time, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession("m.onnx", options)
feeds = {"image": numpy.random.rand(1, 3, 160, 160).astype("f")}
for _ in range(int(sys.argv[1])):
    session.run(None, feeds)
"""


def wall_s(folder: Path, *argv: str) -> float:
    start = time.perf_counter()
    subprocess.run(argv, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def run(folder: Path) -> Iterator[Figure]:
    (folder / "test_plain.py").write_text("def test_sum(): assert 1 + 1 == 2")
    pairs = [(wall_s(folder, *PYTEST), wall_s(folder, *PYTEST, *WITHOUT_US)) for _ in range(31)][1:]
    start_s = statistics.median(without for _, without in pairs)
    added_ms = 1000 * statistics.median(ours - without for ours, without in pairs)
    yield Figure("an idle plugin adds", added_ms, "ms", at_most=30, note=f"to pytest's {1000 * start_s:.0f} ms")

    (folder / "m.onnx").write_bytes(mobilenet().SerializeToString())
    (folder / "bare.py").write_text(BARE)
    for name, keys in {"adaptive run counts": "", "only 20 runs a launch": "warmup: 3\nruns: 20"}.items():
        (folder / "m.slo.yaml").write_text(f"model: m.onnx\nthreads: 1\nmax: {{latency_p50_ms: 1000}}\n{keys}")
        ratios = [_ratio(folder) for _ in range(16)][1:]  # the first fills the cache
        note = "against its launches as bare scripts, after pytest's own start"
        yield Figure(
            f"a warm host test, {name}", statistics.median(ratios), "times", at_most=None if keys else 1.3, note=note
        )


def _ratio(folder: Path) -> float:
    start_s = wall_s(folder, *PYTEST, "test_plain.py", *WITHOUT_US)
    ours_s = wall_s(folder, *PYTEST, "m.slo.yaml", "--devices=host", "--slo-results=out")
    launches = json.loads((folder / "out/results.jsonl").read_text())["launches"]
    counts = [1 + launch["warmup_runs"] + len(launch["latencies_ns"]) for launch in launches]
    return (ours_s - start_s) / sum(wall_s(folder, sys.executable, "bare.py", str(count)) for count in counts)
