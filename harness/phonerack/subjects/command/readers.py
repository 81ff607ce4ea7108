"""Reads the values that a program reports. Such programs can fail and still exit with 0, so every value is doubted."""

from __future__ import annotations

import json
import math
import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from phonerack.measure.launch import Launch
from phonerack.measure.launcher import EarlyVerdict, Launcher
from phonerack.subjects.command.keys import CPU_TIME, REAL_TIME
from phonerack.support.json_type import Json
from phonerack.support.printable import COLOUR
from phonerack.verdict.evidence import Finding

MAX_METRICS = 2000
_KEPT_SAMPLES = 200
_NEVER_ZERO = re.compile(r".*(_[mun]?s|[a-z][MN]s(\.P\d+)?)")
"""The names of times and of rates."""
_MS_PER_UNIT = {"ns": 1e-6, "us": 1e-3, "ms": 1.0, "s": 1e3}


@dataclass
class Readout:
    """What one launch reported."""

    values: dict[str, float] = field(default_factory=dict)
    samples: dict[str, list[float]] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    """A sentence for each metric that should be there, and is not. One under the empty name is about them all."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The same for a metric that the program left out on purpose."""

    def add(self, name: str, samples: Sequence[float], value: float | None = None, is_signed: bool = False) -> None:
        """`value` is the program's own summary of the samples, if it has one."""
        value = statistics.median(samples) if value is None else value
        if odd := [one for one in (*samples, value) if not math.isfinite(one) or (one < 0 and not is_signed)]:
            self.problems[name] = f"{name} was reported as {odd[0]:g}, which is no amount"
        elif value == 0 and _NEVER_ZERO.fullmatch(name) and not is_signed:
            self.problems[name] = f"{name} was reported as 0, so nothing was timed"
        else:
            self.values[name], self.samples[name] = value, list(samples[:: 1 + len(samples) // _KEPT_SAMPLES])

    def into(self, launch: Launch, launcher: Launcher, is_old_side: bool, said: str) -> Launch:
        """Returns the launch with these values. Raises EarlyVerdict for a problem, unless an old side has it."""
        if len(self.values) > MAX_METRICS:
            self.problems[""] = f"it reported over {MAX_METRICS} metrics. Run fewer benchmarks in one test"
        if "" in self.problems or (self.problems and not is_old_side):
            texts = "; ".join(list(dict.fromkeys(self.problems.values()))[:10])
            ending = f" The end of its output:\n{said}" if said else ""
            message = f"{launcher.leased.device.name}: {launcher.label}: {texts}.{ending}"
            raise EarlyVerdict(Finding("error", "unavailable", message))
        launcher.why_missing |= self.problems | self.skipped
        reading = replace(launch.reading, raw=launch.reading.raw | {"samples": self.samples})
        return replace(launch, reading=reading).with_metrics(self.values)


def read_patterns(readout: Readout, expressions: Mapping[str, str], output: str) -> None:
    text = COLOUR.sub("", output.replace("\r\n", "\n"))
    for name, expression in expressions.items():
        words = [found[1] for found in re.finditer(expression, text, re.MULTILINE)]
        if not words:
            readout.problems[name] = f"nothing in its output matches '{expression}', the pattern of {name}"
        elif odd := [word for word in words if not _is_number(word)]:
            readout.problems[name] = f"the pattern of {name} found '{(odd[0] or '')[:40]}', which is no number"
        else:
            readout.add(name, list(map(float, words)))


def _is_number(word: str | None) -> bool:
    try:
        float(word or "")
    except ValueError:
        return False
    return True


def read_google_benchmark(readout: Readout, text: str) -> None:
    try:
        rows: dict[str, list[Json]] = {}
        for row in json.loads(text)["benchmarks"]:
            rows.setdefault(str(row.get("run_name") or row["name"]), []).append(row)
        for name, own in rows.items():
            _read_benchmark(readout, name, own)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        readout.problems[""] = (
            "its results are cut short, or are not Google Benchmark's"
            if text.strip()
            else "it wrote no results. Check that it is a Google Benchmark, and that its filter matches something"
        )
    if not (readout.values or readout.problems):
        readout.problems[""] = "it ran no benchmark. Check that its filter matches something"


def _read_benchmark(readout: Readout, name: str, rows: list[Json]) -> None:
    """The rows of a fit of its complexity are neither repetitions nor a median, and so give nothing."""
    names = {name + REAL_TIME: "real_time", name + CPU_TIME: "cpu_time"}
    repetitions = [row for row in rows if row.get("run_type", "iteration") == "iteration"]
    timed = repetitions or [row for row in rows if row.get("aggregate_name") == "median"]
    if failed := next((row for row in rows if row.get("error_occurred")), None):
        readout.problems |= dict.fromkeys(names, f"{name} reported an error: {failed.get('error_message')}")
    elif skipped := next((row for row in rows if row.get("skipped")), None):
        readout.skipped |= dict.fromkeys(names, f"{name} was skipped: {skipped.get('skip_message')}")
    elif timed:
        for metric, key in names.items():
            readout.add(metric, [float(row[key]) * _MS_PER_UNIT[row["time_unit"]] for row in timed])
