"""A phone's clocks, temperature and latency over one unbroken load. Times count from its coming to the front."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field

from phonerack.devices.android.dumps import parse_battery, parse_thermal
from phonerack.subjects.model.launch.sustain import timeline
from phonerack.support.json_type import Json


@dataclass(frozen=True)
class Reading:
    """What the shell saw at one moment. Clocks are by core."""

    t_s: float
    now_khz: dict[str, int] = field(default_factory=dict)
    limit_khz: dict[str, int] = field(default_factory=dict)
    top_khz: dict[str, int] = field(default_factory=dict)
    temperature_c: float | None = None
    """The skin's, or without that sensor the battery's, as for readiness."""
    thermal_status: int | None = None


@dataclass(frozen=True)
class Load:
    readings: list[Reading]
    latencies: list[tuple[float, float]]
    """Pairs of a time in seconds, and the mean latency in ms of the runs that had ended since the pair before."""


def parse_reading(text: str, front_unix_s: float) -> Reading | None:
    """`text` has a line with the phone's time, lines of `PATH:KHZ`, and perhaps the thermal and battery dumps."""
    time = re.search(r"^time (\d+(?:\.\d+)?)", text, re.MULTILINE)
    if time is None:
        return None
    clocks: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for core, name, khz in re.findall(r"/(cpu\d+)/cpufreq/(\w+):([1-9]\d{0,9})\b", text):
        clocks[name][core] = int(khz)
    thermal = parse_thermal(text)
    return Reading(
        float(time[1]) - front_unix_s,
        clocks["scaling_cur_freq"],
        clocks["scaling_max_freq"],
        clocks["cpuinfo_max_freq"],
        thermal.skin_c or thermal.battery_c or parse_battery(text).temperature_c,
        thermal.status,
    )


def load_of(result: Json, polls: list[str]) -> Load:
    """Puts the runner's result and the shell's polls on one clock, and drops the polls from outside the load."""
    front_s, monitor = result["began_unix_ms"] / 1000, result["monitor"]
    end_s = result["ended_unix_ms"] / 1000 - front_s
    start_s = end_s - (monitor["load_end_ns"] - monitor["load_start_ns"]) / 1e9
    readings = [reading for text in polls if (reading := parse_reading(text, front_s)) and 0 <= reading.t_s <= end_s]
    return Load(readings, [(start_s + point["t_s"], point["latency_ms"]) for point in timeline(monitor)])
