"""A program's time and memory beside a direct measurement, what a launch adds, and a real Google Benchmark's A/B."""

import contextlib
import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import phonerack
from benchmarks import Figure
from phonerack.subjects.command.script import split_usage
from tests import programs
from tests.project import Project, verdict_of
from tests.rack.virtual import VirtualPhone, VirtualRack

ROUNDS = 30
WORK = {"command": ["./work", 100, 100], "files": "work"}


def run(folder: Path) -> Iterator[Figure]:
    project = Project(folder)
    project.write("work", programs.work()).chmod(0o755)
    project.write("old/bench", programs.google_benchmark())
    project.write("new/bench", programs.google_benchmark(slowed=7))
    with VirtualRack(phones=1) as rack, contextlib.chdir(folder):
        os.environ.update(rack.environment)
        (phone,) = rack.phones
        rack.adb("-s", phone.serial, "push", folder / "work", "/data/local/tmp/work")
        for label, name in {"host": "host", "a virtual phone": phone.serial}.items():
            with phonerack.Rack().open(name) as device:
                yield from _beside_direct(label, device, project, None if name == "host" else phone)
                yield _one_among_ten(label, device)


def _beside_direct(
    label: str, device: phonerack.OnDevice, project: Project, phone: VirtualPhone | None
) -> Iterator[Figure]:
    def direct() -> dict[str, float]:
        command = "toybox time -v ./work 100 100"
        said = phone.shell(f"cd /data/local/tmp; {command}") if phone else project.run(*command.split()).output
        return split_usage(said)[1]

    def ours() -> dict[str, float]:
        return device.measure(**WORK, launches=1).metrics

    rounds = [{way: way() for way in (ours, direct)[:: 1 if index % 2 else -1]} for index in range(ROUNDS)]
    for metric in "wall_ms", "peak_memory_mb":
        mine, theirs = (statistics.median(one[way][metric] for one in rounds) for way in (ours, direct))
        yield Figure(f"{label}, {metric} against {theirs:.4g}", mine / theirs, "times", at_most=1.05, at_least=0.95)
    started_s, result = time.monotonic(), device.measure(**WORK, launches=ROUNDS)
    added_s = (time.monotonic() - started_s) / ROUNDS - result.wall_ms / 1000
    yield Figure(f"{label}, a launch adds", added_s, "s", at_most=0.3)
    yield Figure(f"{label}, pushed again", result.as_dict()["pushed_bytes"], "bytes", at_most=0)


def _one_among_ten(label: str, device: phonerack.OnDevice) -> Figure:
    keys = {"command": ["./bench", "--benchmark_min_time=0.02"], "read": "google-benchmark"}
    result = verdict_of(device.check, **keys, files="new/bench", baseline={"files": "old/bench"})
    failed = [one["metric"] for one in result.comparisons if one["verdict"] == "fail"]
    note = f"{failed}, in {result.as_dict()['duration_s']:.0f} s"
    return Figure(f"{label}, only the slowed benchmark fails", failed == ["Step/7.real_time_ms"], at_least=1, note=note)
