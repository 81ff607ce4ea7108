"""A battery with a known truth, as a runner's monitor would sample it."""

import functools
import math
import random
from dataclasses import dataclass, field

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

from phonerack.devices.android.rails import rails_during

IDLE_MW, LOAD_MW, VOLTS, CAPACITY_MAH = 600, 2000, 4.0, 4000
RAILS = ("S2M_VDD_CPUCL2", "VSYS_PWR_DISPLAY")
ORIGIN_BOOTTIME_MS = 86_400_000


@dataclass
class Gauge:
    period_ms: int = 200
    """How often its reading changes. With 0 it is frozen."""
    units_per_ma: float = -1000
    """Vendors differ in the unit and the sign of the current."""
    wobble_mw: float = 1
    cells: int = 1
    is_plugged: bool = False
    has_rails: bool = False
    voltage_mv: float = VOLTS * 1000
    """What it reports, whatever the truth is."""
    failing_traces: int = 0
    """How many of the next power traces are lost."""
    load_mw: float = LOAD_MW
    """What calls without a pause add, as far as its sensors see."""
    noise_mw: float = 0
    """The standard deviation of each reading of the gauge, and of each 250 ms of the rails."""
    has_charge: bool = True
    chance: random.Random = field(default_factory=lambda: random.Random(0))
    slows_by: float = 0
    """The share by which an inference takes longer at the end of a load than at its start."""

    def monitor(self, asked, inference_ms, pace_ms=0):
        """At a pace, the load draws its power only for the share of the time in which a call runs."""
        needed_ms = (
            min(asked["min_changes"] * (self.period_ms or math.inf), asked["max_ms"]) if asked.get("max_ms") else 0
        )
        asked = asked | {window: max(asked[window], needed_ms) for window in ("idle_ms", "load_ms")}
        idle_ms, end_ms = asked["idle_ms"], asked["idle_ms"] + asked["load_ms"]
        load_mw = self.load_mw * inference_ms / max(pace_ms, inference_ms)
        noise_mw = functools.cache(lambda update: self.chance.gauss(0, self.noise_mw))
        samples, runs, run_end_ms, busy_ms = [], 0, idle_ms, 0
        for now_ms in range(0, end_ms + 1, asked["sample_ms"]):
            run_ms = inference_ms * (1 + self.slows_by * (now_ms - idle_ms) / asked["load_ms"])
            step_ms = max(run_ms, pace_ms)
            ended = int(max(now_ms - run_end_ms, 0) / step_ms) if now_ms > idle_ms else 0
            runs, run_end_ms, busy_ms = runs + ended, run_end_ms + ended * step_ms, busy_ms + ended * run_ms
            times = {"t_ns": now_ms * 10**6, "runs": runs, "last_run_end_ns": round(run_end_ms * 1e6)}
            samples.append(
                times | {"busy_ns": round(busy_ms * 1e6)} | self._reading(now_ms, idle_ms, load_mw, noise_mw)
            )
        load = {"load_start_ns": idle_ms * 10**6, "load_end_ns": end_ms * 10**6, "runs": max(runs, 1)}
        dropped_each = math.ceil(inference_ms / pace_ms) - 1 if pace_ms else 0
        load |= {"overruns": runs if dropped_each else 0, "dropped": runs * dropped_each}
        monitor = load | {"samples": samples, "marks": [], "origin_boottime_ns": ORIGIN_BOOTTIME_MS * 10**6}
        if not (asked["counters"] and self.has_rails):
            return monitor
        if self.failing_traces:
            self.failing_traces -= 1
            return monitor | {"rails_error": "the trace is cut short or damaged"}
        rails, drift_uj = rails_during(monitor, rail_trace(idle_ms, end_ms, load_mw=load_mw)), 0
        for row in rails[RAILS[1]]:
            drift_uj += round(250 * self.chance.gauss(0, self.noise_mw))
            row[1] += drift_uj
        return monitor | {"rails": rails}

    def _reading(self, now_ms, idle_ms, load_mw, noise_mw):
        update = now_ms // self.period_ms if self.period_ms else 0
        drawn_mw = IDLE_MW + (load_mw if update * self.period_ms > idle_ms else 0) + update % 3 * self.wobble_mw
        drawn_mw += noise_mw(update)
        charge = {"charge": CAPACITY_MAH * 800 * self.has_charge, "level_percent": 80, "plugged": self.is_plugged}
        current = round(drawn_mw / VOLTS / self.cells * self.units_per_ma)
        return charge | {"current": current, "voltage_mv": self.voltage_mv, "temperature_c": 30.0}


def rail_trace(start_ms, end_ms, idle_mw=IDLE_MW, load_mw=LOAD_MW, poll_ms=250, phase_ms=70, names=RAILS):
    """A synthetic Perfetto trace of a load from `start_ms` to `end_ms`, with other work before the rest and after."""

    def spent_uj(at_ms, of_idle, of_load):
        loaded_ms = min(max(at_ms, start_ms), end_ms) - start_ms
        other_ms = min(at_ms, start_ms // 4) + max(at_ms - end_ms, 0)
        return round(10**9 + of_idle * idle_mw * at_ms + of_load * (load_mw * loaded_ms + 9000 * other_ms))

    trace = Trace()
    for tick_ms in range(phase_ms - 1000, end_ms + 1000, poll_ms):
        rails = trace.packet.add(timestamp=(ORIGIN_BOOTTIME_MS + tick_ms) * 10**6).power_rails
        for index, (name, shares) in enumerate(zip(names, ((0.25, 1), (0.75, 0)), strict=True)):
            if len(trace.packet) == 1:
                rails.rail_descriptor.add(index=index, rail_name=name)
            at_ms = tick_ms + 7 * index
            rails.energy_data.add(index=index, timestamp_ms=ORIGIN_BOOTTIME_MS + at_ms, energy=spent_uj(at_ms, *shares))
    return trace.SerializeToString()
