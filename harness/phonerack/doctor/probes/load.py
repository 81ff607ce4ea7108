"""Loads a phone while its shell watches the clocks and the temperature, for the checks `boost` and `heat`.

Times count from the moment at which the runner came to the front.
"""

from __future__ import annotations

import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field

from phonerack.devices.android.dumps import cpufreq_command, parse_battery, parse_cpufreq, parse_thermal
from phonerack.doctor.probed_device import LAUNCH_DEADLINE_S, ProbedDevice
from phonerack.errors import HarnessError, NotReady
from phonerack.measure.launch import Monitor
from phonerack.subjects.model.launch.sustain import timeline
from phonerack.subjects.model.protocol.request import Phase, RunPlan, Session
from phonerack.support.json_type import Json

_SAMPLE_MS = 100
_CLOCKS = cpufreq_command("scaling_cur_freq", "scaling_max_freq", "cpuinfo_max_freq")
# The shell's own variable, because `date` on Android 7 has no fractions of a second.
CLOCKS_AND_TIME = f"echo time $EPOCHREALTIME; {_CLOCKS}"


@dataclass(frozen=True)
class Snapshot:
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
    snapshots: list[Snapshot]
    latencies: list[tuple[float, float]]
    """Pairs of a time in seconds, and the mean latency in ms of the runs that had ended since the pair before."""


def watched_load(probed: ProbedDevice, session: Session, load_s: float, script: str, poll_s: float) -> Load:
    plan = RunPlan(Phase(0, 0), Phase(1, 1), LAUNCH_DEADLINE_S, monitor=Monitor(0, round(load_s * 1000), _SAMPLE_MS))
    polls: list[str] = []
    done = threading.Event()

    def watch() -> None:
        while not done.wait(poll_s):
            with suppress(HarnessError):  # the launch says what happened to the link
                polls.append(probed.link.shell(script, "reporting its clocks").stdout)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        samples = probed.launch(probed.stamped_request(session, plan)).samples()
    finally:
        done.set()
        watcher.join()
        probed.answers.append({"command": script, "polls": polls})
    if not samples.in_front:
        raise NotReady("the runner was not the top app throughout the load. Leave its screen alone, and run again.")
    return load_of(samples.as_sent, polls)


def parse_snapshot(text: str, front_unix_s: float) -> Snapshot | None:
    """`text` has a line with the phone's time, lines of `PATH:KHZ`, and perhaps the thermal and battery dumps."""
    time = re.search(r"^time (\d+(?:\.\d+)?)", text, re.MULTILINE)
    if time is None:
        return None
    clocks, thermal = parse_cpufreq(text), parse_thermal(text)
    return Snapshot(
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
    snapshots = [
        snapshot for text in polls if (snapshot := parse_snapshot(text, front_s)) and 0 <= snapshot.t_s <= end_s
    ]
    return Load(snapshots, [(start_s + point["t_s"], point["latency_ms"]) for point in timeline(monitor)])
