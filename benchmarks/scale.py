"""32 virtual phones beside one, with launches that sleep; our cost for each launch; and collection."""

import base64
import hashlib
import json
import os
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import Figure
from benchmarks.transfer import seconds
from tests import models
from tests.project import Project
from tests.rack.virtual import VirtualPhone, VirtualRack

PHONES, LAUNCHES, LAUNCH_S = 32, 12, 10
SLO = "model: m.onnx\nproviders: cpu\ncheck_outputs: false\n"
# Notes when each worker begins its test, with its CPU time so far, and when it ends it.
CONFTEST = """
import time, pytest
@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    began, cpu_s = time.time(), time.process_time()
    yield
    print(began, cpu_s, time.time(), file=open("times", "a"))
"""


def replay(phone: VirtualPhone, launch_s: float) -> None:
    result = json.dumps(
        {"load_ns": 1, "first_inference_ns": 1, "latencies_ns": [10**8] * 100, "in_front": True}
    ).encode()
    messages = (
        {"event": "chunk", "blob": "result", "index": 0, "data": base64.b64encode(result).decode()},
        {"event": "end", "blobs": {"result": {"chunks": 1, "sha256": hashlib.sha256(result).hexdigest()}}},
    )
    text = "".join(
        f"INSTRUMENTATION_STATUS: phonerack={json.dumps(m)}\nINSTRUMENTATION_STATUS_CODE: 0\n" for m in messages
    )
    phone.shell(f"echo '{text}INSTRUMENTATION_CODE: -1' >/data/vphone/replay")
    phone.set(replay_s=launch_s)


def timed(project: Project, devices: str, launches: int) -> tuple[float, float, float]:
    """Seconds from the first test's start to the last one's end, the rest of the run, and a worker's CPU until then."""
    project.write("m.slo.yaml", f"{SLO}launches: {launches}")
    project.write("times", "")
    wall_s = seconds(lambda: project.pytest(f"--devices={devices}"))
    assert {record["verdict"] for record in project.records()} == {"pass"}, project.records()
    began, cpu_s, ended = zip(
        *(map(float, line.split()) for line in (project.dir / "times").read_text().splitlines()), strict=True
    )
    return max(ended) - min(began), wall_s - (max(ended) - min(began)), statistics.median(cpu_s)


def run(folder: Path) -> Iterator[Figure]:
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # other plugins' imports are not ours
    project = Project(folder)
    project.write("m.onnx", models.square())
    project.write("conftest.py", CONFTEST)
    with VirtualRack(phones=PHONES) as rack:
        os.environ.update(rack.environment)
        first = rack.phones[0]
        replay(first, 0)
        few_s, many_s = [timed(project, first.serial, launches)[0] for launches in (2, 2, 102)][1:]
        yield Figure(
            "our cost for a launch", 10 * (many_s - few_s), "ms", at_most=150, note="the stand-ins' time included"
        )
        for phone in rack.phones:
            replay(phone, LAUNCH_S)
        (one_s, _, _), (all_s, start_s, cpu_s) = (
            timed(project, devices, LAUNCHES) for devices in (first.serial, "all")
        )
        yield Figure(f"{PHONES} phones against one", all_s / one_s, "times", at_most=1.15, note=f"one: {one_s:.0f} s")
        yield Figure(
            "a worker's start-up", cpu_s, "s of CPU", at_most=0.6, note=f"{start_s:.1f} s of wall time for all"
        )

    (folder / "m.slo.yaml").unlink()
    times_s = []
    for tests in 500, 5000:
        for number in range(tests // 10):
            project.write(f"suite/m{number}.slo.yaml", SLO + "cases:\n" + "".join(f"  c{n}: {{}}\n" for n in range(10)))
        argv = (sys.executable, "-m", "pytest", "-p", "phonerack.plugin", "--devices=host", "--collect-only", "-q")
        assert f"{tests} tests collected" in project.run(*argv).stdout
        times_s.append(seconds(lambda argv=argv: project.run(*argv)))
    yield Figure(
        "collecting 5,000 tests against 500", times_s[1] / times_s[0], "times", at_most=12, note=f"{times_s[1]:.1f} s"
    )
