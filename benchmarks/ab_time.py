"""A whole pytest run with an A/B of an unchanged small CNN on `host`, against pytest-benchmark on both sides."""

import json
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import Figure
from benchmarks.overhead import PYTEST, wall_s
from tests.slo.make_models import mobilenet

ROUNDS = 5
PEER = """
import numpy, onnxruntime, pytest

@pytest.mark.parametrize("model", ["m.onnx", "copy.onnx"])
def test_cnn(benchmark, model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    benchmark(session.run, None, {"image": numpy.random.rand(1, 3, 112, 112).astype("f")})
"""


def run(folder: Path) -> Iterator[Figure]:
    peer_folder = folder / "peer"
    install = (sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", peer_folder)
    subprocess.run([*install, "pytest-benchmark==5.3.1", "py-cpuinfo2>=10.1"], check=True)
    for name in "m.onnx", "copy.onnx":
        (folder / name).write_bytes(mobilenet(size_px=112).SerializeToString())
    (folder / "test_peer.py").write_text(PEER)
    yield _figure("the A/B", folder, peer_folder, "", at_most=3)
    yield _figure("at a threshold of 1 %", folder, peer_folder, "regression: {latency_p50_ms: 1}", None)


def _figure(name: str, folder: Path, peer_folder: Path, keys: str, at_most: float | None) -> Figure:
    (folder / "m.slo.yaml").write_text(f"model: m.onnx\nthreads: 1\nbaseline: {{model: copy.onnx}}\n{keys}")
    rounds = []
    for _ in range(1 + ROUNDS):  # the first fills the caches
        ours_s = wall_s(folder, *PYTEST, "m.slo.yaml", "--devices=host", "--slo-results=out")
        peer_s = wall_s(folder, "env", f"PYTHONPATH={peer_folder}", *PYTEST, "test_peer.py")
        latency = json.loads((folder / "out/results.jsonl").read_text())["comparisons"][0]
        rounds.append((ours_s / peer_s, ours_s, peer_s, latency["pairs"], latency["new"]))
    ratio, ours_s, peer_s, _, latency_ms = map(statistics.median, zip(*rounds[1:], strict=True))
    pairs = ", ".join(str(one[3]) for one in rounds[1:])
    note = f"{ours_s:.1f} s against {peer_s:.1f} s, for a CNN of {latency_ms:.2f} ms; pairs: {pairs}"
    return Figure(name, ratio, "times", at_most=at_most, note=note)
