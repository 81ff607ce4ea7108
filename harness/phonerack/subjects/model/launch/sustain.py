"""Latency, memory, temperature and battery over a long unbroken run."""

from __future__ import annotations

import statistics
from dataclasses import replace

from phonerack.devices.base import Device
from phonerack.errors import Unavailable
from phonerack.measure.launch import Monitor
from phonerack.measure.power import (
    NOMINAL_VOLTAGE_V,
    NoReading,
    drawn_mw,
    has_power,
    has_whole_volts,
    milliamps_per_unit,
    rails_over_time_mw,
)
from phonerack.spec.metrics import BYTES_PER_MB, LATE
from phonerack.subjects.model.protocol.metrics import held_bytes
from phonerack.subjects.model.protocol.request import Phase, RunPlan
from phonerack.subjects.model.protocol.transcript import Samples
from phonerack.subjects.model.subject import ModelSubject
from phonerack.subjects.model.workloads.stream import RESTART_AFTER
from phonerack.support.json_type import Json

_POINTS = 300
_ENDS = 0.1
_MAX_MEMORY_STEPS = 60
_READINGS = ("temperature_c", "level_percent", "voltage_mv", "thermal_status")


def sustained_monitor(sustain_s: float, reads_rails: bool) -> Monitor:
    # Each reading of memory collects the garbage, so they are few. An even count of steps puts one in the middle.
    memory_steps = min(2 * max(int(sustain_s / 2), 1), _MAX_MEMORY_STEPS)
    return Monitor(0, round(sustain_s * 1000), max(100, round(sustain_s * 1000 / _POINTS)), reads_rails, memory_steps)


def timeline(monitor: Json, cells: int = 1) -> list[Json]:
    """Returns a point for each sample by which more runs had ended, with those runs' mean latency."""
    points = []
    discharging = [sample for sample in monitor["samples"] if has_power(sample) and not sample.get("plugged")]
    to_ma = milliamps_per_unit(discharging) if discharging else 0
    runs = busy_ns = 0
    for sample in monitor["samples"]:
        if sample["runs"] > runs:
            end_ns = sample["last_run_end_ns"]
            # A stored job may lack it, but its runner never slept either.
            total_ns = sample.get("busy_ns", end_ns - monitor["load_start_ns"])
            latency_ms = (total_ns - busy_ns) / (sample["runs"] - runs) / 1e6
            runs, busy_ns = sample["runs"], total_ns
            times = {"t_s": (end_ns - monitor["load_start_ns"]) / 1e9, "latency_ms": latency_ms}
            total_mw = drawn_mw(sample, to_ma, cells) if has_power(sample) and not sample.get("plugged") else None
            points.append(times | {name: sample.get(name) for name in _READINGS} | {"total_power_mw": total_mw})
            if has_whole_volts(sample):
                points[-1] |= {"voltage_mv": None, "assumed_voltage_v": NOMINAL_VOLTAGE_V}
    return points


def with_rails(points: list[Json], monitor: Json) -> list[Json]:
    """Adds the rails' summed power over each point's runs. Raises NoReading if the rails were not recorded."""
    edges_ns = [monitor["load_start_ns"] + round(t_s * 1e9) for t_s in (0, *(point["t_s"] for point in points))]
    powers_mw = rails_over_time_mw(monitor, edges_ns)
    return [point | {"rails_power_mw": power_mw} for point, power_mw in zip(points, powers_mw, strict=True)]


def with_memory(points: list[Json], monitor: Json) -> list[Json]:
    """Gives each reading of memory to the point that is nearest in time. The points in between have None."""
    points = [point | {"memory_mb": None} for point in points]
    for reading in monitor.get("memory", ()):
        distances_s = [abs(point["t_s"] - reading["elapsed_ns"] / 1e9) for point in points]
        if distances_s:
            points[distances_s.index(min(distances_s))]["memory_mb"] = held_bytes(reading) / BYTES_PER_MB
    return points


def memory_growth_mb(monitor: Json) -> float | None:
    """Leaves out the first half, in which arenas and caches fill. Returns None without a reading near the middle."""
    if not monitor.get("memory") or monitor["runs"] < 4:
        return None
    readings, last = monitor["memory"], monitor["memory"][-1]
    middle = min(readings, key=lambda reading: abs(reading["elapsed_ns"] - last["elapsed_ns"] / 2))
    if not 0 < middle["runs"] < last["runs"]:
        return None
    return (held_bytes(last) - held_bytes(middle)) / BYTES_PER_MB


def why_growth_is_hidden(samples: Samples, subject: ModelSubject) -> str | None:
    """A reset frees the memory of a state that grows, so the readings on either side of it show nothing."""
    were_reset = [samples.was_reset, *(other.get("was_reset") for other in samples.alongside)]
    for one, was_reset in zip((subject, *subject.others), were_reset, strict=True):
        if was_reset and (stream := one.workload).state:
            return (
                f"the state of {stream.model.name} ({', '.join(map(repr, stream.state))}) kept growing, so the runner"
                " reset it, which hides any growth of memory. Bound the state's length in the model. If it stops"
                f" growing after more than {RESTART_AFTER} calls, set 'runs' above that number"
            )
    return None


def slowdown_percent(points: list[Json]) -> float | None:
    """Compares the last tenth of the run with the first. Returns None if too few runs ended to tell."""
    if len(points) < 4:
        return None
    count = max(1, round(len(points) * _ENDS))
    start_ms, end_ms = (statistics.median(p["latency_ms"] for p in end) for end in (points[:count], points[-count:]))
    return float(100 * (end_ms / start_ms - 1))


def sustained_metrics(samples: Samples, points: list[Json], subject: ModelSubject) -> dict[str, float]:
    is_hidden = why_growth_is_hidden(samples, subject) is not None
    found = {
        "sustained_slowdown_percent": slowdown_percent(points),
        "memory_growth_mb": None if is_hidden else memory_growth_mb(samples.monitor or {}),
        LATE: subject.workload.metrics(samples).get(LATE),
    }
    return {name: value for name, value in found.items() if value is not None}


def points_of(monitor: Json, device: Device, reads_rails: bool) -> list[Json]:
    """Returns the field `sustained` of a result."""
    points = with_memory(timeline(monitor, device.battery_cells), monitor)
    try:
        return with_rails(points, monitor) if reads_rails else points
    except NoReading as reason:
        raise Unavailable(f"{device.name} gave no power for its sustained run: {reason}. Run again.") from None


def sustained_plan(plan: RunPlan, sustain_s: float, reads_rails: bool = False) -> RunPlan:
    monitor = sustained_monitor(sustain_s, reads_rails)
    return replace(plan, timed=Phase(1, 1), steady=None, monitor=monitor, stream_calls=plan.timed.min_runs)
