"""Reads how AndroidJUnitRunner's tests ended, and the results that androidx.benchmark wrote."""

from __future__ import annotations

import json
import re

from phonerack.devices.android.instrument import Instrumentation
from phonerack.errors import DeviceError, InputError, Unavailable
from phonerack.subjects.command.readers import Readout
from phonerack.subjects.instrument.keys import OUTPUT_ARGUMENT, is_signed
from phonerack.support.json_type import Json

_STARTED, _FAILED, _LEFT_OUT = 1, (-1, -2), (-3, -4)
_REFUSED = re.compile(r"ERRORS \(not suppressed\): *([A-Z][A-Z0-9_ ,-]*)")
_OF_THE_BUILD = {
    "DEBUGGABLE": "Build the APKs with debuggable off.",
    "CODE-COVERAGE": "Build the APKs without code coverage.",
    "NOT-PROFILEABLE": 'Add <profileable android:shell="true"/> to the app\'s manifest.',
    "ACTIVITY-MISSING": "Use AndroidBenchmarkRunner as the instrumentation.",
}
_OF_THE_PHONE = {
    "EMULATOR": "Use a physical phone.",
    "ENG-BUILD": "Use a phone with a user build of Android.",
    "UNLOCKED": "The phone is rooted, so lock its clocks with Gradle's task lockClocks.",
    "LOW-BATTERY": "Charge the phone.",
}


def failures(run: Instrumentation, device: str, where: str) -> list[str]:
    """Returns a text for each test that failed. Raises HarnessError if that was not the app's fault."""
    found = []
    for code, status in run.statuses:
        if code in _FAILED and "test" in status:
            stack = status.get("stack", "").strip()
            _require_fault_of_app(stack, device, where)
            found.append(f"{_test_name(status)} failed:\n" + "\n".join(stack.splitlines()[:12]))
    return found


def unfinished_test(run: Instrumentation) -> str | None:
    """Names the test that had started and not ended."""
    outcomes = [(code, status) for code, status in run.statuses if code <= _STARTED and "test" in status]
    return _test_name(outcomes[-1][1]) if outcomes and outcomes[-1][0] == _STARTED else None


def left_out(run: Instrumentation) -> list[str]:
    """Names the tests that were ignored, or whose assumptions did not hold."""
    return [_test_name(status) for code, status in run.statuses if code in _LEFT_OUT]


def _test_name(status: dict[str, str]) -> str:
    return f"{status.get('class', '').strip().rpartition('.')[2]}.{status.get('test', '').strip()}"


def _require_fault_of_app(stack: str, device: str, where: str) -> None:
    if refused := _REFUSED.search(stack):
        names = re.findall(r"[\w-]+", refused[1])
        fixes = " ".join(
            (_OF_THE_BUILD | _OF_THE_PHONE).get(name, f"Its message says how to mend {name}.") for name in names
        )
        text = f"androidx.benchmark refused to measure, because of {' and '.join(names)}. {fixes}\n{stack[:1500]}"
        raise InputError(f"{where}: {text}") if _OF_THE_BUILD.keys() & names else Unavailable(f"{device}: {text}")
    first_line = stack.partition("\n")[0]
    if re.search(
        r"ClassNotFoundException|Failed loading specified test class|No tests found matching", first_line
    ) and ("Failed loading" in stack or "TestLoader" in stack or "No tests found" in stack):
        raise InputError(f"{where}: the APKs have no such benchmark: {first_line}\nCheck 'class'.")
    if OUTPUT_ARGUMENT in stack:
        raise DeviceError(
            f"{device}: the benchmark could not write its results. Check the phone's storage.\n{stack[:600]}"
        )


def read_benchmarks(readout: Readout, text: str) -> None:
    """Each value is androidx's own median or percentile. The runs of one launch are not independent, so none vote."""
    try:
        for benchmark in json.loads(text)["benchmarks"]:
            _read_benchmark(readout, benchmark)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        readout.problems[""] = "its benchmarkData.json is cut short, or is not androidx.benchmark's"


def _read_benchmark(readout: Readout, benchmark: Json) -> None:
    test = f"{benchmark['className'].rpartition('.')[2]}.{benchmark['name']}"
    found = {f"{test}.{name}": (one["runs"], one["median"]) for name, one in benchmark["metrics"].items()}
    for name, one in benchmark.get("sampledMetrics", {}).items():
        samples = [sample for run in one["runs"] for sample in run]
        found |= {f"{test}.{name}.{rank}": (samples, one[rank]) for rank in one if re.fullmatch(r"P\d+", rank)}
    for name, (samples, value) in found.items():
        if name in readout.values:
            readout.problems[""] = f"two benchmarks are named {test}. Rename one, or choose one with 'class'"
        readout.add(name, list(map(float, samples)), float(value), is_signed(name))
