"""The readings of a program's energy windows. A program has no sampler of ours, so they come from outside it."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator

from phonerack.devices.android import rails
from phonerack.devices.android.phone import Phone
from phonerack.devices.base import Device
from phonerack.measure.launch import Monitor
from phonerack.support.json_type import Json


@contextlib.contextmanager
def recording(device: Device, energy: Monitor, deadline_s: float) -> Iterator[Callable[[str], Json]]:
    """Yields a function that turns a launch's marks into its `monitor`. On a phone, Perfetto records meanwhile."""
    if not isinstance(device, Phone) or (device.info.api_level or 0) < rails.MIN_API_LEVEL:
        yield monitor_of
        return

    def with_trace(marks: str) -> Json:
        monitor = monitor_of(marks)
        monitor |= recorder.readings_during(monitor)
        battery = device.state().battery
        steady = {
            "voltage_mv": 1000 * (battery.voltage_v or 0),
            "charge": battery.charge_uah,
            "level_percent": battery.level_percent,
            "plugged": bool(before.plugged or battery.plugged),
        }
        return monitor | {"samples": [sample | steady for sample in recorder.currents_during(monitor)]}

    before = device.state().battery
    with rails.RailRecorder(device.lease, round(1000 * deadline_s), energy.sample_ms, with_current=True) as recorder:
        yield with_trace


def monitor_of(marks: str) -> Json:
    found = re.findall(r"^mark ([\d.]+)\n((?:rapl .*\n)*)", marks, re.MULTILINE)
    origin_ns, *_ = times_ns = [round(float(seconds) * 1e9) for seconds, _ in found]
    edges = [{"t_ns": at - origin_ns, "counters": text} for at, (_, text) in zip(times_ns, found, strict=True)]
    return {
        "origin_boottime_ns": origin_ns,
        "load_start_ns": edges[1]["t_ns"],
        "load_end_ns": edges[2]["t_ns"],
        "runs": int(marks.split()[-1]),
        "marks": edges,
        "samples": [],
    }
